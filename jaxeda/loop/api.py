"""The pure ways in: one generation at a time, or one whole run."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.counter import Counter, to_ints
from jaxeda._core.jit import bounded_jit, with_derivative
from jaxeda._core.lockstep import choose
from jaxeda._core.precision import TURN_ON_X64
from jaxeda._core.pytree import ArrayTree
from jaxeda.algorithms import Algorithm, Info, State, batches
from jaxeda.algorithms.base import check_state
from jaxeda.loop import engine
from jaxeda.loop.limits import ENDLESS, Budget, Target, is_infinite
from jaxeda.loop.plan import Plan, set_up, starts_for, with_int_counts
from jaxeda.loop.recommendation import make_plan
from jaxeda.loop.result import Result
from jaxeda.loop.tracking import Track
from jaxeda.problems.base import Problem, check_problem, score_bits
from jaxeda.spaces import Context
from jaxeda.spaces.encoding import Points

_NOISE_STREAM = np.uint32(2**32 - 2)  # Folded into the key for a gradient; no generation uses it.


def init(
    key: Array, problem: Problem, algorithm: Algorithm, *, initial_bits: Points = None
) -> State:
    """Return the state before the first generation. Evaluates nothing, and consumes `key`.

    `initial_bits` `[k, num_bits]` lead the first generation; the rest of it is random.
    """
    _check_one_instance(problem)
    algorithm, context = set_up(problem, algorithm)
    algorithm._try_out(context)
    starts = starts_for(initial_bits, problem, algorithm)
    return batches.start(checks.key(key), algorithm, context, starts)


def step(key: Array, state: State, problem: Problem, algorithm: Algorithm) -> tuple[State, Info]:
    """Run one generation, whatever the state: there is no target and no budget. Consumes `key`.

    `info.best_fitness` has a gradient, as in `run`.
    """
    _check_one_instance(problem)
    (algorithm, context), state = set_up(problem, algorithm), check_state(state)
    held = state.context
    kinds = [(c.num_bits, c.sense, str(c.dtype), c.constrained) for c in (held, context)]
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"The state has (num_bits, sense, dtype, constrained) {kinds[0]}, "
            f"and the problem {kinds[1]}."
        )
    if str(held.space) != str(context.space):  # Which variables are ordered does not matter.
        raise ValueError(f"The state is not one of the problem's encoding, {problem.encoding}.")
    context = held.replace(coefficients=context.coefficients)
    key, problem, algorithm = checks.key(key), problem.for_program(), algorithm._continuing(state)
    state, info = _step(key, *_detached((state, problem, algorithm, context)))
    best = _differentiable(info.best_fitness, state.best_bits, problem, key)
    return state, info.replace(best_fitness=best)


def run(
    key: Array,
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
    recommend: int | None = None,
) -> Result:
    """Run until the target is reached, the model converges or the budget is spent.

    Pure: jit it, or vmap it over keys, problems, targets or an algorithm's rates.

    Under `jax.grad`, `best_fitness` has the objective's gradient at the best point, or zero if none
    was valid; `recommended_fitness` likewise. With noise it is that of one fresh evaluation. All
    other results, the history and the state included, have a gradient of zero.

    Args:
        key: consumed. Generation g is `step(jax.random.fold_in(key, g), ...)`.
        problem: one instance.
        algorithm: its settings.
        max_generations, max_evaluations: Python ints; the random population counts. With neither,
            an algorithm with a `population_size` gets 100 generations, and it runs only whole ones.
            The others take any budget: `Auto`, `GOMEA` and `HillClimber` default to 4,000
            evaluations for each bit, and the annealers and `SurrogateSearch` state their own.
        target: stop on reaching this fitness; by default the known optimum. Infinity, of either
            sign, turns it off. Under noise it stops no run, and only `recommend` can reach it.
        initial_bits: `[k, num_bits]` points to evaluate first; k is at most the population size.
        history: keep `Info` for the first k generations; a run that has stopped repeats its last
            entry. True means the whole budget, up to 1,000 generations.
        track: a JAX function from a `State` to a pytree of arrays, whose value after each
            generation of the history goes into `result.tracked`. Alone, it implies `history=True`.
        keep_state: fill `result.state`, to inspect the model or to go on with `step`.
        keep_best: keep so many of the best distinct feasible points, up to 4,096, for `result.top`.
            With several objectives, it is the capacity of `result.front`; by default 256.
        recommend: for a noisy problem, keep so many evaluations of the budget to fill
            `result.recommended_*`. The known optimum is then no target.

    >>> import jaxeda
    >>> keys = jax.random.split(jax.random.key(0), 3)
    >>> problem, algorithm = jaxeda.problems.onemax(12), jaxeda.UMDA()
    >>> jax.vmap(lambda key: run(key, problem, algorithm))(keys).best_fitness.tolist()
    [12, 12, 12]
    """
    if _check_one_instance(problem).calls_python and problem.rounds(target):
        raise ValueError(f"float32 cannot hold the target {target!r}. Use solve, or {TURN_ON_X64}.")
    plan = make_plan(
        problem,
        algorithm,
        max_generations=max_generations,
        max_evaluations=max_evaluations,
        target=target,
        initial_bits=initial_bits,
        history=history,
        track=track,
        keep_state=keep_state,
        keep_best=keep_best,
        recommend=recommend,
    )
    plan.require_an_end()
    most, countable = plan.budget.evaluations.to_int(), int(jnp.iinfo(jnp.result_type(int)).max)
    if (most == ENDLESS and max_evaluations is None) or is_infinite(max_evaluations):
        budget = Budget.of(max_generations, countable, algorithm, plan.context, plan.reserved)
        plan = plan.replace(budget=budget)
    elif most > countable:
        raise ValueError(
            f"A budget of {most:,} evaluations is more than run can count in int32. Lower it, use "
            f"solve, or {TURN_ON_X64}."
        )
    result = _run(key := checks.key(key), _detached(plan))
    for name in "best", "recommended":
        if (bits := getattr(result, f"{name}_bits")) is not None:
            fitness = _differentiable(getattr(result, f"{name}_fitness"), bits, plan.problem, key)
            result = result.replace(**{f"{name}_fitness": fitness})
    if plan.history_length < plan.history_capacity:
        wanted = jax.tree.map(lambda log: _head(log, plan.history_length), result.history)
        result = result.replace(history=wanted)
    return plan.named(result)


def _detached(tree: ArrayTree) -> ArrayTree:
    """Stop the gradients of a search's inputs, so that its loop is never differentiated."""
    return jax.tree.map(lambda x: lax.stop_gradient(x) if checks.is_traced(x) else x, tree)


def _differentiable(fitness: Array, bits: Array, problem: Problem, key: Array) -> Array:
    """Return the `fitness` of `bits` `[n]`, with the objective's derivative there (Danskin)."""
    if not (checks.has_tracers(problem) and fitness_rules.is_float(problem.dtype)):
        return fitness
    return with_derivative(lambda fitness, *_: fitness, _evaluated, fitness, bits, problem, key)


def _evaluated(fitness: Array, bits: Array, problem: Problem, key: Array) -> Array:
    if problem.calls_python:
        raise TypeError("A Python objective has no gradient: write it in JAX, for from_function.")
    is_valid = fitness_rules.is_valid(fitness, problem.sense).all()
    # Masking the result alone would leave 0 * NaN in reverse mode.
    problem = choose(is_valid, problem, _detached(problem))
    score = score_bits(problem, bits, jax.random.fold_in(key, _NOISE_STREAM))
    return jnp.where(is_valid, score.values, 0).astype(fitness.dtype)


def _head(log: Array, length: int) -> Array:
    """Return the first entries. JAX would compile a slice for each length."""
    if checks.is_traced(log):
        return log[:length]
    return jax.device_put(np.asarray(log)[:length], log.sharding if log.committed else None)


def _check_one_instance(problem: Problem) -> Problem:
    if shape := check_problem(problem).batch_shape:
        raise ValueError(
            f"Expected one instance, got a stack of shape {shape}: use solve or jax.vmap."
        )
    return problem


@bounded_jit
def _step(
    key: Array, state: State, problem: Problem, algorithm: Algorithm, context: Context
) -> tuple[State, Info]:
    budget = Budget(state.generations + 1, Counter.of(ENDLESS))
    plan = Plan(problem, algorithm, context, budget, Target(problem.optimum, jnp.bool_(False)))
    state, info = engine.one_generation(key, plan, state)
    return state, to_ints(info)


@bounded_jit
def _run(key: Array, plan: Plan) -> Result:
    progress, _ = engine.advance(functools.partial(jax.random.fold_in, key), plan, plan.start(key))
    return with_int_counts(plan.conclude(progress))
