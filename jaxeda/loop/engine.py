"""One run in three pure pieces, `begin`, `proceed` and `conclude`, so that a host can pause it."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda import _checks
from jaxeda._counter import to_ints
from jaxeda._pytree import Pytree, static
from jaxeda.algorithms import Algorithm, Info, State
from jaxeda.algorithms.base import check_algorithm, check_initial_bits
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
        size = check_algorithm(algorithm).generation_size(num_bits)
        budget = Budget.of(max_generations, max_evaluations, size)
        return cls(
            problem,
            algorithm,
            budget,
            Target.of(target, problem),
            check_initial_bits(initial_bits, num_bits),
            budget.history_length(history),
            _checks.switch("keep_state", keep_state),
        )


class Progress(Pytree):
    """A run so far. `history` holds `Info` with a leading axis, or None."""

    state: State
    history: Info | None
    running: Array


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
    return Progress(state, history, jnp.bool_(True))


def proceed(key: Array, plan: Plan, progress: Progress, num_generations: Array | int) -> Progress:
    """Go on until the run ends, or for `num_generations`. Generation g uses `fold_in(key, g)`."""
    first = progress.state.generations

    def goes_on(progress: Progress) -> Array:
        return progress.running & (progress.state.generations - first < num_generations)

    def generation(progress: Progress) -> Progress:
        state, index = progress.state, progress.state.generations
        # Under vmap the loop goes on until its last run ends, and discards the others' work.
        budget = jnp.where(goes_on(progress), plan.budget.remaining(state.record), 0)
        state, info = plan.algorithm.advance(
            jax.random.fold_in(key, index), state, plan.problem, budget
        )
        history = progress.history
        if history is not None:
            history = jax.tree.map(lambda log, x: log.at[index].set(x, mode="drop"), history, info)
        stops = _succeeded(plan, state) | plan.algorithm.has_converged(state)
        return Progress(state, history, ~stops & (plan.budget.remaining(state.record) > 0))

    return lax.while_loop(goes_on, generation, progress)


def conclude(plan: Plan, progress: Progress) -> Result:
    """Return the result, with its counts of evaluations still held in `Counter`s."""
    state, record = progress.state, progress.state.record
    success, best = _succeeded(plan, state), record.best
    reasons = [success, ~best.valid, plan.algorithm.has_converged(state), jnp.bool_(True)]
    entries = jnp.minimum(jnp.arange(plan.history_length), record.generations - 1)
    return Result(
        **{name: value for name, value in vars(record).items() if name != "best"},
        best_fitness=best.fitness,
        feasible=best.feasible,
        violation=jnp.float32(0) if best.violation is None else best.violation,
        sense=best.sense,
        success=success,
        status=jnp.select(reasons, [np.int32(status) for status in Status]),
        has_target=plan.target.enabled,
        capped=plan.algorithm.is_capped(state),
        history=jax.tree.map(lambda log: log[entries], progress.history),
        state=state if plan.keep_state else None,
    )


def with_int_counts(result: Result) -> Result:
    """Turn the `Counter`s of a concluded result into integers. Its state keeps its own."""
    return to_ints(result.replace(state=None)).replace(state=result.state)


def _succeeded(plan: Plan, state: State) -> Array:
    return plan.target.is_reached(state.record.best, plan.problem.tolerance)
