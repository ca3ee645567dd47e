"""The one loop. Nothing else in the package calls an objective in a search.

    while running:
        member = the one whose turn it is        # most algorithms are their own only member
        state = prepare(member, state)           # the costly work between two phases
        while it has a batch: propose, cut to the budget, assess, record, learn

It is pure, and can pause between any two batches. Under `vmap` all runs take each trip, and those
that are not `active` stay as they are. Randomness depends only on a run's own counts.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose, while_any
from jaxeda._core.pytree import ArrayTree
from jaxeda.algorithms import Algorithm, Info, State, batches
from jaxeda.algorithms.turns import take_turn, whose_turn
from jaxeda.bits import split_key
from jaxeda.bits.fusion import bundled
from jaxeda.bits.sampling import advance_key
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress, Tally

Keys = Callable[[Array], Array]
"""Gives the key of generation g."""

Carry = tuple[Progress, Array]
"""A run, and the work done so far: the rows of all batches, as a uint32 that runs share."""

HasTime = Callable[[Array], Array | bool]
"""Says whether to go on after so much work."""


def _always(work: Array) -> bool:
    return True


def advance(
    keys: Keys,
    plan: Plan,
    progress: Progress,
    has_time: HasTime = _always,
    is_busy: Callable[[Array], Array] = lambda running: running,
    only: int | None = None,
) -> Carry:
    """Run to the end, or pause as soon as `has_time(work)` or `is_busy(running)` is false.

    With `only`, the program holds just that member of a portfolio, and pauses at another's turn.
    """

    def is_due(progress: Progress) -> Array:
        if only is None:
            return progress.running
        return progress.running & (whose_turn(plan.schedule, plan.context, progress.state) == only)

    def goes_on(carry: Carry) -> Array:
        return is_due(carry[0]) & is_busy(carry[0].running) & has_time(carry[1])

    def phase(member: Algorithm, active: Array, own: State, rest: Carry) -> tuple[State, Carry]:
        carry = rest[0].replace(state=own), rest[1]
        progress, work = _phase(keys, plan, member, active, has_time, carry)
        return progress.state, (progress.replace(state=None), work)

    def next_turn(carry: Carry) -> Carry:
        before, rest = carry[0], (carry[0].replace(state=None), carry[1])
        state, (after, work) = take_turn(
            plan.schedule, plan.context, phase, is_due(before), before.state, rest, only
        )
        return after.replace(state=state, running=before.running & plan.goes_on(state)), work

    return while_any(goes_on, next_turn, (progress, jnp.uint32(0)))


def one_generation(key: Array, plan: Plan, state: State) -> tuple[State, Info]:
    """Run a plan whose budget ends with the next generation."""
    progress = Progress(state, None, jnp.bool_(True), Tally.empty(plan.context.dtype))
    if plan.algorithm.is_phased:
        progress, _ = advance(lambda _: key, plan, progress)
    else:  # With no loop, an accelerator never waits for the host.
        carry = progress, jnp.uint32(0)
        progress, _ = _phase(lambda _: key, plan, plan.algorithm, progress.running, _always, carry)
    assert progress.tally is not None
    return progress.state, progress.tally.info(progress.state)


def _phase(
    keys: Keys, plan: Plan, member: Algorithm, active: Array, has_time: HasTime, carry: Carry
) -> Carry:
    """Enter the member's next phase, unless the run paused within one, and run its batches."""
    (progress, work), state = carry, carry[0].state
    is_idle = state.memory.is_idle if member.is_phased else jnp.bool_(True)
    key, sizes = keys(state.generations - ~is_idle), member.sizes(plan.context)
    is_logged = active & plan.limits_for(member).is_search

    phase_key = advance_key(key, ~state.record.evaluations.low)
    state = batches.prepare(phase_key, member, plan.context, state, active)
    tally = progress.tally
    if tally is not None:
        tally = choose(is_logged & is_idle, Tally.empty(plan.context.dtype), tally)
    progress = progress.replace(state=state, tally=tally)

    batch = functools.partial(_batch, key, plan, member)
    if not member.is_phased:
        return batch(active, progress).logged(is_logged), work + sizes.rows

    def has_batch(progress: Progress) -> Array:
        return active & progress.running & progress.state.memory.has_batch

    def goes_on(carry: tuple[ArrayTree, Array]) -> Array:
        return has_batch(unbundled(carry[0])) & has_time(carry[1])

    def next_batch(carry: tuple[ArrayTree, Array]) -> tuple[ArrayTree, Array]:
        progress = unbundled(carry[0])
        return bundled(batch(has_batch(progress), progress))[0], carry[1] + sizes.rows

    bundle, unbundled = bundled(progress)
    bundle, work = while_any(goes_on, next_batch, (bundle, work), sizes.stride)
    return unbundled(bundle).logged(is_logged), work


def _batch(
    key: Array, plan: Plan, member: Algorithm, active: Array, progress: Progress
) -> Progress:
    """Propose a batch, cut it to the budget, assess it, record it and learn from it."""
    context, limits, before = plan.context, plan.limits_for(member), progress.state
    propose_key, noise_key, learn_key = _batch_keys(key, member, progress)

    points, state = batches.propose(propose_key, member, context, before)
    wanted = batches.wanted(member, state, points.size)
    cut = progress.cut(wanted, limits.budget.remaining(before.record), active)
    assess = functools.partial(plan.problem.assess, noise_key, points)
    batch, progress = progress.evaluated(assess, cut, active)
    told = batches.absorb(learn_key, member, context, state, batch, cut.new)
    if not limits.is_search:
        told = told.replace(record=before.record.with_counts_of(told.record))

    # A batch that is cut short must be proposed again just as it was, which depends on `seen`.
    record = told.record.replace(seen=before.record.seen)
    untold = before.replace(record=record) if member.is_phased else before
    state, tally = choose(active & cut.is_whole, told, untold), progress.tally
    if tally is not None:
        tally = choose(active & limits.is_search, tally.after(batch.score, cut.is_whole), tally)
    goes_on = cut.has_more & ~limits.is_reached(state.record) & ~state.record.is_exhausted
    running = jnp.where(active, goes_on, progress.running)
    return progress.replace(state=state, tally=tally, running=running)


def _batch_keys(key: Array, member: Algorithm, progress: Progress) -> tuple[Array, Array, Array]:
    """Derive from a generation's key those for a batch's `propose`, `assess` and `learn`."""
    if not member.is_phased:
        propose_key, learn_key = split_key(key)
        return propose_key, key, learn_key
    recorded = 0 if progress.recorded is None else progress.recorded
    key = advance_key(key, progress.state.record.evaluations.low - jnp.uint32(recorded))
    return key, key, split_key(key)[0]
