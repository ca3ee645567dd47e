"""What defines a run, how it starts, and how its result is read off."""

import operator
from typing import Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.counter import to_ints
from jaxeda._core.pytree import ArrayTree, Pytree, host_only, is_built_in, static
from jaxeda.algorithms import Algorithm, State, batches
from jaxeda.algorithms.archive import Archive
from jaxeda.algorithms.base import check_algorithm, check_starts
from jaxeda.algorithms.portfolio import all_members
from jaxeda.bits import unpack
from jaxeda.loop.answers import Kept
from jaxeda.loop.limits import DEFAULT_HISTORY, Budget, Limits, Target, has_converged, is_infinite
from jaxeda.loop.progress import Progress, Tally
from jaxeda.loop.result import Result, Status
from jaxeda.loop.tracking import Track, Tracker
from jaxeda.problems.base import Problem, check_problem
from jaxeda.spaces import Context, Encoding
from jaxeda.spaces.encoding import Labels, Points

_START_STREAM = np.uint32(2**32 - 1)  # Folded into the key for `start`; no generation gets so far.
_NOT_REPORTED = "best", "seen", "archive"
MOST_KEPT = 4096


class Plan(Pytree):
    """Everything that defines a run but its key. No program depends on its host-only fields.

    Attributes:
        problem: without its `encoding`'s values and its `labels`, which are kept beside it.
        history_capacity: the generations that the program can log. Unless there is a `track`,
            whose values may be large, that does not depend on the budget.
        tallies: whether it finds each generation's mean without a log, for its caller to keep.
        resumable: whether the run goes into a checkpoint.
        keep_best: the archive's capacity, or 0.
        reserved: the evaluations that `budget` leaves out, for a `RacingPlan`'s race.
        generator: JAX's default one, which makes keys of seeds. Its caches do not notice a change.
        history: as the user gave it.
        budget_source: "default", "endless" for `max_evaluations=math.inf` alone, or else None.
    """

    problem: Problem
    algorithm: Algorithm
    context: Context
    budget: Budget
    target: Target
    initial_bits: Array | None = None
    history_capacity: int = static(default=0)
    keep_state: bool = static(default=False)
    resumable: bool = static(default=False)
    keep_best: int = static(default=0)
    reserved: int = static(default=0)
    tallies: bool = static(default=False)
    generator: str | None = static(default=None)
    track: Tracker | None = None
    history: int | bool = host_only()
    budget_source: str | None = host_only()
    encoding: Encoding | None = host_only()
    labels: Labels | None = host_only()
    spins: bool = host_only()

    @classmethod
    def of(
        cls,
        problem: Problem,
        algorithm: Algorithm,
        *,
        max_generations: int | None = None,
        max_evaluations: float | None = None,
        target: ArrayLike | None = None,
        initial_bits: Points = None,
        history: int | bool = False,
        track: Track | None = None,
        keep_state: bool = False,
        keep_best: int | None = None,
        reserved: int = 0,
    ) -> Self:
        """Validate the arguments of `run` or `solve`."""
        (algorithm, context), ready = set_up(problem, algorithm), problem.for_program()
        algorithm._try_out(context)
        budget = Budget.of(max_generations, max_evaluations, algorithm, context, reserved)
        if length := budget.history_length(history, track is not None):
            fitness_rules.require_one(problem.sense, "history" if track is None else "track")
        source = "default" if max_evaluations is None else None
        source = "endless" if is_infinite(max_evaluations) else source
        plan = cls(
            ready,
            algorithm,
            context,
            budget,
            Target.of(target, ready),
            starts_for(initial_bits, problem, algorithm),
            DEFAULT_HISTORY if length and isinstance(history, bool | np.bool_) else length,
            checks.switch("keep_state", keep_state),
            keep_best=checks.optional_integer("keep_best", keep_best, 1, MOST_KEPT) or 0,
            reserved=reserved,
            generator=jax.config.jax_default_prng_impl,  # type: ignore[attr-defined]
            history=history,
            budget_source=None if max_generations else source,
            encoding=problem.encoding,
            labels=problem.labels,
            spins=problem.spins,
        )
        if track is None:
            return plan
        tracker = Tracker.for_state(track, jax.eval_shape(_first_state, plan.without_objective()))
        return plan.replace(track=tracker, history_capacity=length)

    # On the host.

    @property
    def history_length(self) -> int:
        """The generations of the history that the user gets."""
        return self.budget.history_length(self.history, self.track is not None)

    def require_an_end(self) -> None:
        """Refuse a run that nothing would stop."""
        if self.budget_source == "endless" and not checks.may_hold(self.target.stops):
            raise ValueError(
                "max_evaluations=math.inf needs a target or, in solve, max_seconds. "
                "No target ends a noisy run."
            )

    def named(self, result: Result) -> Result:
        """Return `result` with `tracked` set apart, and the names that its program lacked."""
        if self.track is not None:
            history, leaves = cast(ArrayTree, result.history)
            result = result.replace(history=history, tracked=self.track.structure.unflatten(leaves))
        names = {"_labels": self.labels, "_spins": bool(self.spins), "_encoding": self.encoding}
        return result.replace(algorithm=type(self.algorithm).__name__, **names)

    def without_objective(self) -> Self:
        """Return what the search knows, which is the same for any objective of a kind."""
        own = self.problem
        problem = Problem(
            num_bits=own.num_bits,
            sense=own.sense,
            optimum=own.optimum,
            has_optimum=own.has_optimum,
            tolerance=self.limits.tolerance,
            calls_python=own.calls_python and self.resumable,
        )
        return self.replace(problem=problem)

    def at_capacity(self, capacity: int) -> Self:
        """Return a plan of the same runs whose population is data, if the algorithm allows it."""
        algorithm, context = self.algorithm, self.context
        is_own = is_built_in(type(algorithm)) and is_built_in(type(context.space))
        if is_own and isinstance(context.sense, str):  # Padding would add to fronts' crowding.
            algorithm, context = algorithm._at_capacity(context, capacity)
        return self.replace(algorithm=algorithm, context=context)

    # In the program.

    def instance(self, index: Array) -> Self:
        """Return the plan of one instance of a stack. A single problem is its own instance."""
        if not self.problem.batch_shape:
            return self
        stacked = self.problem, self.target, self.context.coefficients
        problem, target, coefficients = jax.tree.map(operator.itemgetter(index), stacked)
        context = self.context.replace(coefficients=coefficients)
        return self.replace(problem=problem, target=target, context=context)

    @property
    def schedule(self) -> Algorithm:
        """What the loop runs."""
        return self.algorithm

    @property
    def members(self) -> list[Algorithm]:
        """The algorithms that take turns in that."""
        return all_members(self.schedule, self.context)

    @property
    def limits(self) -> Limits:
        """Those of the search."""
        tolerance = self.problem._tolerance_at(self.target.value, self.problem.tolerance)
        return Limits(self.budget, self.target, tolerance)

    def limits_for(self, member: Algorithm) -> Limits:
        """Return those of one of the `members`."""
        return self.limits

    def key(self, seed: Array | int) -> Array:
        """Return the key of the run of a seed."""
        return jax.random.key(seed, impl=self.generator)

    def start(self, key: Array) -> Progress:
        """Return a run that has evaluated nothing."""
        key = jax.random.fold_in(key, _START_STREAM)
        state = batches.start(key, self.schedule, self.context, self.initial_bits)
        if archive := self._empty_archive():
            state = state.replace(record=state.record.replace(archive=archive))
        return self.progress_from(state)

    def progress_from(self, state: State) -> Progress:
        """Return a run that goes on from `state`, with an empty history."""
        progress = Progress(state, None, jnp.bool_(True))
        if self.history_capacity or self.tallies:
            progress = progress.replace(tally=Tally.empty(self.context.dtype))
        if capacity := self.history_capacity:
            entry = self.entry(progress)
            history = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), entry)
            progress = progress.replace(history=history)
        if not (self.resumable and self.algorithm.is_phased):
            return progress
        sizes = {member.sizes(self.context).rows for member in self.members}
        paid = {rows: self.context.empty_batch(rows) for rows in sizes if self.problem.calls_python}
        return progress.replace(recorded=jnp.int32(0), paid=paid or None)

    def resumed(self, state: State) -> State:
        """Return a checkpoint's state, ready to go on under a budget that may have grown."""
        return state

    def goes_on(self, state: State) -> Array:
        """Whether the run has more to evaluate."""
        return self.limits.allow(self.algorithm, state)

    def is_searching(self, state: State) -> Array | bool:
        """Whether the next turn is that of the user's algorithm, and so goes into the history."""
        return True

    def entry(self, progress: Progress) -> ArrayTree:
        """Return what the history logs of a generation: `Info`, paired with any tracked leaves."""
        if self.track is None:
            return progress.info()
        return progress.info(), self.track.leaves(self.search_state(progress.state))

    def search_state(self, state: State) -> State:
        """Return the state of the user's algorithm, given that of the `schedule`."""
        return state

    def conclude(self, progress: Progress) -> Result:
        """Return the result, with counts still in `Counter`s and a history of whole entries."""
        state, record = self.search_state(progress.state), progress.state.record
        success, best = self.limits.is_reached(record), record.best
        status = jnp.where(has_converged(self.algorithm, state), Status.CONVERGED, Status.BUDGET)
        own = self.algorithm.status(state)
        status = jnp.where(own.lacks_gradient, Status.NO_GRADIENT, status)
        some_valid = record.num_valid > 0
        thinned = record.archive and record.archive.thinned
        status = jnp.where(some_valid | best.informative, status, Status.NO_VALID_POINT)

        return Result(
            **{name: value for name, value in vars(record).items() if name not in _NOT_REPORTED},
            best_fitness=best.values,
            feasible=best.feasible,
            violation=jnp.float32(0) if best.violation is None else best.violation,
            sense=best.sense,
            success=success,
            status=jnp.where(success, Status.TARGET, status).astype(jnp.int32),
            has_target=self.target.enabled,
            capped=jnp.bool_(own.capped) | (thinned is not None and thinned),
            history=progress.filled_history(),
            state=state if self.keep_state else None,
            archive=self._kept(record.archive),
        )

    def _empty_archive(self) -> Archive | None:
        if not self.keep_best:
            return None
        return Archive(self.context.empty_batch(self.keep_best), is_noisy=self.target.is_noisy)

    def _kept(self, archive: Archive | None) -> Kept | None:
        """Return the points of the archive that the user asked for: the best k, or a front."""
        if archive is None or not (self.keep_best or isinstance(self.context.sense, tuple)):
            return None
        points, score = archive.members.points, archive.members.score
        bits = unpack(points).astype(jnp.int8) * score.valid[:, None]
        kept = Kept(bits, score.values, score.valid)
        kept = jax.tree.map(lambda leaf: leaf[: self.keep_best or None], kept)
        return kept.replace(thinned=archive.thinned)


def _first_state(plan: Plan) -> State:
    return plan.search_state(plan.instance(jnp.uint32(0)).start(plan.key(0)).state)


def set_up(problem: Problem, algorithm: Algorithm) -> tuple[Algorithm, Context]:
    """Check both, and return the algorithm for this problem, and what it may know of it."""
    context = check_problem(problem).require_precision().context
    if check_algorithm(algorithm).reads_gradients and not problem.differentiable:
        raise TypeError(
            f"{type(algorithm).__name__} needs a JAX function with differentiable=True, neither "
            f"shuffled nor scrambled, and {problem!r} has no gradient."
        )
    algorithm = algorithm._for_problem(problem)
    return algorithm, context.replace(coefficients=algorithm.read_coefficients(problem))


def starts_for(initial_bits: Points, problem: Problem, algorithm: Algorithm) -> Array | None:
    """Return a user's starting points for a problem as int32 `[k, num_bits]`, or None."""
    return check_starts(initial_bits, problem.point_encoding, algorithm, problem.context)


def with_int_counts(result: Result) -> Result:
    """Turn the `Counter`s of a concluded result into integers. Its state keeps its own."""
    return to_ints(result.replace(state=None)).replace(state=result.state)
