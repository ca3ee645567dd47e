"""The pure ways in: one generation at a time, or one whole run."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks
from jaxeda._core.counter import INT32_MAX, Counter, to_ints
from jaxeda._core.lockstep import while_any
from jaxeda.algorithms import Algorithm, Info, State
from jaxeda.algorithms.base import Allowance, check_algorithm, check_state
from jaxeda.loop import engine
from jaxeda.loop.limits import ENDLESS
from jaxeda.loop.result import Result
from jaxeda.problems.base import Problem, check_problem


def init(key: Array, problem: Problem, algorithm: Algorithm, *, initial_bits: Any = None) -> State:
    """Return the state before the first generation. Evaluates nothing, and consumes `key`.

    `initial_bits` `[k, num_bits]` lead the first generation; the rest of it is random.
    """
    _check_one_instance(problem)
    return check_algorithm(algorithm).init(
        key, problem.num_bits, problem.sense, problem.dtype, initial_bits, problem.constrained
    )


def step(key: Array, state: State, problem: Problem, algorithm: Algorithm) -> tuple[State, Info]:
    """Run one generation, whatever the state: there is no target and no budget. Consumes `key`."""
    _check_one_instance(problem)
    record = check_state(state).record
    best = record.best
    held = len(record.best_bits), best.sense, str(best.fitness.dtype), best.violation is not None
    needed = problem.num_bits, problem.sense, str(problem.dtype), problem.constrained
    if held != needed:
        raise ValueError(
            f"The state has (num_bits, sense, dtype, constrained) {held}, and the problem {needed}."
        )
    return _step(checks.key(key), state, problem, check_algorithm(algorithm))


def run(
    key: Array,
    problem: Problem,
    algorithm: Algorithm,
    *,
    max_generations: int | None = None,
    max_evaluations: int | None = None,
    target: Any = None,
    initial_bits: Any = None,
    history: int | bool = False,
    keep_state: bool = False,
) -> Result:
    """Run until the target is reached, the model converges or the budget is spent.

    Pure: jit it, or vmap it over keys, problems, targets or an algorithm's rates.

    Args:
        key: consumed. Generation g is `step(jax.random.fold_in(key, g), ...)`.
        problem: one instance.
        algorithm: its settings.
        max_generations, max_evaluations: Python ints; the random population counts. With neither,
            100 generations. Only whole generations are run, except by `Auto`, `GOMEA` and
            `HillClimber`, whose default is 4,000 evaluations for each bit.
        target: stop on reaching this fitness; by default the known optimum. Infinity, of either
            sign, turns it off.
        initial_bits: `[k, num_bits]` points to evaluate first; k is at most the population size.
        history: keep `Info` for the first k generations; a run that has stopped repeats its last
            entry. True means the whole budget, up to 1,000 generations.
        keep_state: fill `result.state`, to inspect the model or to go on with `step`.

    >>> import jaxeda
    >>> keys = jax.random.split(jax.random.key(0), 3)
    >>> problem, algorithm = jaxeda.problems.onemax(12), jaxeda.UMDA()
    >>> jax.vmap(lambda key: run(key, problem, algorithm))(keys).best_fitness.tolist()
    [12, 12, 12]
    """
    _check_one_instance(problem)
    plan = engine.Plan.of(
        problem,
        algorithm,
        max_generations=max_generations,
        max_evaluations=max_evaluations,
        target=target,
        initial_bits=initial_bits,
        history=history,
        keep_state=keep_state,
    )
    most, countable = plan.budget.evaluations.to_int(), int(jnp.iinfo(jnp.result_type(int)).max)
    if most == ENDLESS and max_evaluations is None:
        plan = plan.replace(budget=plan.budget.replace(evaluations=Counter.of(countable)))
    elif most > countable:
        raise ValueError(
            f"A budget of {most:,} evaluations is more than run can count in int32. Lower it, use "
            "solve, or turn on x64 with jax.config.update('jax_enable_x64', True)."
        )
    return _run(checks.key(key), plan)


def _check_one_instance(problem: Any) -> None:
    if shape := check_problem(problem).batch_shape:
        raise ValueError(
            f"Expected one instance, got a stack of shape {shape}: use solve or jax.vmap."
        )


@jax.jit
def _step(key: Array, state: State, problem: Problem, algorithm: Algorithm) -> tuple[State, Info]:
    state, info = algorithm.advance(
        key, state, problem, Allowance(jnp.int32(INT32_MAX), lambda _: jnp.bool_(False))
    )
    return state, to_ints(info)


@jax.jit
def _run(key: Array, plan: engine.Plan) -> Result:
    generation = functools.partial(engine.generation, key, plan)
    progress = while_any(lambda progress: progress.running, generation, engine.begin(key, plan))
    return engine.with_int_counts(engine.conclude(plan, progress))
