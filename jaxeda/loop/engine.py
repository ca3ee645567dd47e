"""The one loop: ask, evaluate, tell. Nothing else in the package calls an objective in a search.

It is pure, and can pause between any two batches. Under `vmap` all runs take each trip, and those
that are not `active` stay as they are. Randomness depends only on a run's own counts.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.counter import Counter
from jaxeda._core.lockstep import any_run, choose, own_run, when, while_any
from jaxeda.algorithms import Algorithm, Info, State
from jaxeda.algorithms.search.sequential import Sequential
from jaxeda.bits import split_key
from jaxeda.bits.counting import running_count
from jaxeda.bits.fusion import bundled
from jaxeda.bits.sampling import advance_key
from jaxeda.loop.limits import ENDLESS, Budget, Target
from jaxeda.loop.plan import Plan, Progress, Tally
from jaxeda.problems import Problem

Keys = Callable[[Array], Array]
"""Gives the key of generation g."""

_RACE_STREAM: Any = np.uint32(2**32 - 2)  # No generation gets so far.
_UNLIMITED = Counter.of(ENDLESS)

Carry = tuple[Progress, Array]
"""A run, and the work done so far: the rows of all batches, as a uint32 that runs share."""


def advance(
    keys: Keys,
    plan: Plan,
    progress: Progress,
    most_work: Array | None = None,
    is_busy: Callable[[Array], Array] = lambda running: running,
    only: int | None = None,
) -> Carry:
    """Run to the end, or pause: after `most_work` rows, or once `is_busy(running)` is false.

    With `only`, the program holds just that member of a portfolio, and pauses at another's turn.
    """
    if progress.race is not None:
        return _with_race(keys, plan, progress, most_work, is_busy)
    algorithm: Any = plan.algorithm
    members = plan.members()
    indices = range(len(members)) if only is None else [only]

    def has_time(work: Array) -> Array | bool:
        return True if most_work is None else work < most_work

    def is_due(progress: Progress, index: int | None) -> Array:
        if index is None or len(members) == 1:
            return progress.running
        return progress.running & (algorithm.turn(progress.state) == index)

    def take_turn(index: int, active: Array, carry: Carry) -> Carry:
        run = functools.partial(_phase, keys, plan, members[index], own_run(active), has_time)
        if members[index] is algorithm:
            return run(carry)
        state = carry[0].state
        progress, work = run((carry[0].replace(state=algorithm.hand_over(state, index)), carry[1]))
        return progress.replace(state=algorithm.take_back(state, index, progress.state)), work

    def take_turns(carry: Carry) -> Carry:
        for index in indices:
            active = is_due(carry[0], index)
            turn = functools.partial(take_turn, index, active)
            if len(indices) == 1:
                return turn(carry)
            carry = lax.cond(any_run(active) & has_time(carry[1]), turn, lambda c: c, carry)
        return carry

    def goes_on(carry: Carry) -> Array:
        return is_due(carry[0], only) & is_busy(carry[0].running) & has_time(carry[1])

    return while_any(goes_on, take_turns, (progress, jnp.uint32(0)))


def _with_race(
    keys: Keys,
    plan: Plan,
    progress: Progress,
    most_work: Array | None,
    is_busy: Callable[[Array], Array],
) -> Carry:
    """Advance the search, and the races of those runs whose search has ended."""
    race, racing = progress.race, plan.racing()
    progress, work = advance(keys, plan, progress.replace(race=None), most_work, is_busy)
    key, is_due = keys(_RACE_STREAM), race.running & ~progress.running
    entered = racing.algorithm.entered(key, race.state, progress.state.record)  # type: ignore[attr-defined]
    ready = race.replace(
        state=choose(race.state.generations == 0, entered, race.state), running=is_due
    )
    after, more = advance(lambda _: key, racing, ready, most_work)
    running = jnp.where(is_due, after.running, race.running)
    return progress.replace(race=after.replace(running=running)), work + more


def one_generation(
    key: Array,
    state: State,
    problem: Problem,
    algorithm: Algorithm,
    evaluations: Counter = _UNLIMITED,
) -> tuple[State, Info]:
    """Run the next generation with no target, after any that a budget cut short."""
    budget = Budget(state.generations + 1, evaluations)
    plan = Plan(problem, algorithm, budget, Target(problem.optimum, jnp.bool_(False)))
    start = plan.resume(state).replace(tally=Tally.empty(problem.dtype))
    if _has_phases(algorithm):
        end = advance(lambda _: key, plan, start.replace(running=plan.has_budget(state)))[0]
    else:
        end = _whole_generation(key, plan, algorithm, jnp.bool_(True), start)
    return end.state, _info(end)


def _has_phases(algorithm: Algorithm) -> TypeGuard[Sequential]:
    return isinstance(algorithm, Sequential)


def _phase(
    keys: Keys,
    plan: Plan,
    algorithm: Algorithm,
    active: Array,
    has_time: Callable[[Array], Array | bool],
    carry: Carry,
) -> Carry:
    """Run a generation of one batch, or a phase of a sequential algorithm's, and log it."""
    (progress, work), state = carry, carry[0].state
    if not _has_phases(algorithm):
        progress = _whole_generation(keys(state.generations), plan, algorithm, active, progress)
        work += algorithm.ask_rows(plan.problem.num_bits)
    else:
        key = keys(state.generations - ~state.memory.is_idle)
        progress = _prepared(key, algorithm, active, progress)
        progress, work = _batches(key, plan, algorithm, active, has_time, (progress, work))
    state, history = progress.state, progress.history
    if history is not None:
        entry = jnp.where(active, state.generations - 1, plan.history_room)
        history = jax.tree.map(
            lambda log, x: log.at[entry].set(x, mode="drop"), history, _info(progress)
        )
    running = jnp.where(active, ~plan.has_ended(state) & plan.has_budget(state), progress.running)
    return progress.replace(history=history, running=running), work


def _whole_generation(
    key: Array, plan: Plan, algorithm: Algorithm, active: Array, progress: Progress
) -> Progress:
    """Ask for a population, evaluate it and tell. The budget is a multiple of its size."""
    ask_key, tell_key = split_key(key)
    points, state = algorithm._propose_legal(ask_key, progress.state)
    scored = plan.problem.assess(key, points, active)
    state = algorithm._take_batch(tell_key, state, scored)
    tally = progress.tally and Tally.empty(plan.problem.dtype).after(scored.score, active)
    return choose(active, progress.replace(state=state, tally=tally), progress)


def _prepared(key: Array, algorithm: Sequential, active: Array, progress: Progress) -> Progress:
    """Enter the next phase, unless the run has paused within one."""
    state, tally = progress.state, progress.tally
    if tally is not None:
        tally = choose(active & state.memory.is_idle, Tally.empty(tally.total.dtype), tally)
    key = advance_key(key, ~state.record.evaluations.low)
    state = when(active & ~state.memory.has_batch, lambda s: algorithm.prepare(key, s), state)
    return progress.replace(state=state, tally=tally)


def _batches(
    key: Array,
    plan: Plan,
    algorithm: Sequential,
    active: Array,
    has_time: Callable[[Array], Array | bool],
    carry: Carry,
) -> Carry:
    """Run what is left of a phase."""
    (bundle, unbundled), rows = bundled(carry[0]), algorithm.ask_rows(plan.problem.num_bits)

    def has_batch(progress: Progress) -> Array:
        return active & progress.running & progress.state.memory.has_batch

    def goes_on(carry: tuple[Any, Array]) -> Array:
        return has_batch(unbundled(carry[0])) & has_time(carry[1])

    def batch(carry: tuple[Any, Array]) -> tuple[Any, Array]:
        progress = unbundled(carry[0])
        progress = _batch(key, plan, algorithm, has_batch(progress), progress)
        return bundled(progress)[0], carry[1] + rows

    bundle, work = while_any(goes_on, batch, (bundle, carry[1]), algorithm._stride)
    return unbundled(bundle), work


def _batch(
    key: Array, plan: Plan, algorithm: Sequential, active: Array, progress: Progress
) -> Progress:
    """Ask for a batch, evaluate the wanted rows that the budget allows, and tell.

    A batch that the budget cuts short is recorded but not told: a larger one asks for it again.
    """
    before, record = progress.state, progress.state.record
    recorded = 0 if progress.recorded is None else progress.recorded
    key = advance_key(key, record.evaluations.low - jnp.uint32(recorded))
    points, state = algorithm._propose_legal(key, before)
    wanted = active & state.memory.wanted(points.size)
    places, left = running_count(wanted) - recorded, plan.budget.remaining(record)
    allowed, is_whole = wanted & (places <= left), places[-1] <= left
    new = allowed if progress.recorded is None else allowed & (places > 0)
    if progress.paid is None:
        scored = plan.problem.assess(key, points, allowed)
    else:
        scored = plan.problem.assess(key, points, new).where(new, progress.paid[points.size])
        paid = when(active & ~is_whole, lambda _: scored, progress.paid[points.size])
        progress = progress.replace(paid=progress.paid | {points.size: paid})
    scored = scored.replace(score=scored.score.only(allowed))
    # What an algorithm proposes may depend on `seen`, so a batch that is cut leaves that alone.
    seen = record.seen_with(scored.points, allowed & is_whole)
    record = record.with_batch(scored, new).replace(seen=seen)
    told = algorithm.learn(key, state.replace(record=record), scored)
    if progress.recorded is not None:
        recorded = jnp.where(active, jnp.where(is_whole, 0, recorded + left), recorded)
        progress = progress.replace(recorded=recorded)
    if progress.tally is not None:
        tally = progress.tally.after(scored.score, is_whole)
        progress = progress.replace(tally=choose(active, tally, progress.tally))
    goes_on = (places[-1] < left) & ~plan.is_reached(record.best) & ~record.is_exhausted
    return progress.replace(
        state=choose(active & is_whole, told, before.replace(record=record)),
        running=jnp.where(active, goes_on, progress.running),
    )


def _info(progress: Progress) -> Info:
    return progress.state.record.info().replace(mean_fitness=progress.tally.mean)  # type: ignore[union-attr]
