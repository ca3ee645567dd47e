"""One run in three pure pieces, `begin`, `generation` and `conclude`, so a host can pause it."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.counter import to_ints
from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import Score
from jaxeda.algorithms import Algorithm, Info, State
from jaxeda.algorithms.base import Allowance, check_algorithm, check_initial_bits
from jaxeda.loop.limits import Budget, Target
from jaxeda.loop.result import Result, Status
from jaxeda.problems.base import Problem, check_problem

_INIT_STREAM = np.uint32(2**32 - 1)  # Folded into the key for `init`; no generation gets so far.


class Plan(Pytree):
    """Everything that defines a run but its key."""

    problem: Problem
    algorithm: Algorithm
    budget: Budget
    target: Target
    initial_bits: Array | None
    history_length: int = static()
    keep_state: bool = static()
    resumable: bool = static(default=False)

    @classmethod
    def of(
        cls,
        problem: Any,
        algorithm: Any,
        *,
        max_generations: Any = None,
        max_evaluations: Any = None,
        target: Any = None,
        initial_bits: Any = None,
        history: Any = False,
        keep_state: Any = False,
    ) -> Self:
        """Validate the arguments of `run` or `solve`."""
        num_bits = check_problem(problem).num_bits
        budget = Budget.of(max_generations, max_evaluations, check_algorithm(algorithm), num_bits)
        return cls(
            problem,
            algorithm,
            budget,
            Target.of(target, problem),
            check_initial_bits(initial_bits, num_bits),
            budget.history_length(history),
            checks.switch("keep_state", keep_state),
        )

    def has_ended(self, state: State) -> Array:
        """Whether a run is over, whatever its budget."""
        return self.is_reached(state.record.best) | self.algorithm.has_converged(state)

    def is_reached(self, best: Score) -> Array:
        """Whether a point is a success."""
        return self.target.is_reached(best, self.problem.tolerance)


class Progress(Pytree):
    """A run so far.

    Attributes:
        history: `Info` with a leading axis, or None.
        before: the state a generation earlier, in a resumable plan whose budget can cut one short.
    """

    state: State
    history: Info | None
    running: Array
    before: State | None


def begin(key: Array, plan: Plan) -> Progress:
    """Return a run that has evaluated nothing."""
    problem = plan.problem
    key = jax.random.fold_in(key, _INIT_STREAM)
    state = plan.algorithm.init(
        key, problem.num_bits, problem.sense, problem.dtype, plan.initial_bits, problem.constrained
    )
    history = None
    if plan.history_length:
        history = jax.tree.map(
            lambda x: jnp.zeros(plan.history_length, x.dtype), state.record.info()
        )
    can_be_cut = plan.resumable and plan.algorithm.generation_size(problem.num_bits) is None
    return Progress(state, history, jnp.bool_(True), state if can_be_cut else None)


def generation(key: Array, plan: Plan, progress: Progress) -> Progress:
    """Run generation g with `fold_in(key, g)`. A run that has ended stays as it is."""
    before, history, index = progress.state, progress.history, progress.state.generations
    allowed = jnp.where(progress.running, plan.budget.remaining(before.record), 0)
    allowance = Allowance(allowed, plan.is_reached)
    state, info = plan.algorithm.advance(
        jax.random.fold_in(key, index), before, plan.problem, allowance
    )
    if history is not None:
        history = jax.tree.map(lambda log, x: log.at[index].set(x, mode="drop"), history, info)
    running = ~plan.has_ended(state) & (plan.budget.remaining(state.record) > 0)
    after = Progress(state, history, running, progress.before and before)
    return choose(progress.running, after, progress)


def conclude(plan: Plan, progress: Progress) -> Result:
    """Return the result, with its counts of evaluations still held in `Counter`s."""
    state, record = progress.state, progress.state.record
    success, best = plan.is_reached(record.best), record.best
    reasons = [success, ~best.valid, plan.algorithm.has_converged(state), jnp.bool_(True)]
    entries = jnp.minimum(jnp.arange(plan.history_length), record.generations - 1)
    return Result(
        **{name: value for name, value in vars(record).items() if name != "best"},
        best_fitness=best.fitness,
        feasible=best.feasible,
        violation=jnp.float32(0) if best.violation is None else best.violation,
        sense=best.sense,
        success=success,
        status=jnp.select(reasons, [np.int32(status) for status in list(Status)[:4]]),
        has_target=plan.target.enabled,
        capped=plan.algorithm.is_capped(state),
        history=jax.tree.map(lambda log: log[entries], progress.history),
        state=state if plan.keep_state else None,
    )


def with_int_counts(result: Result) -> Result:
    """Turn the `Counter`s of a concluded result into integers. Its state keeps its own."""
    return to_ints(result.replace(state=None)).replace(state=result.state)
