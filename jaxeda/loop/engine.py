"""The one loop. Nothing else in the package calls an objective in a search.

    while running:
        member = the one whose turn it is        # most algorithms are their own only member
        state = prepare(member, state)           # the costly work between two phases
        while it has a batch: propose, cut to the budget, assess, record, learn

It is pure, and can pause between any two batches. Under `vmap` all runs take each trip, and those
that are not `active` stay as they are. Randomness depends only on a run's own counts.
`stepping.py` takes the same steps, and leaves the assessing to its caller.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose, while_any
from jaxeda.algorithms import Algorithm, Info, State, batches
from jaxeda.algorithms.turns import take_turn
from jaxeda.bits import split_key
from jaxeda.bits.bundles import Bundle, Layout
from jaxeda.bits.sampling import advance_key
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Answer, Progress, Request, Tally
from jaxeda.problems import Problem

Keys = Callable[[Array], Array]
"""Gives the key of generation g."""

Carry = tuple[Progress, Array]
"""A run, and the work done so far: the rows of all batches, as a uint32 that runs share."""

HasTime = Callable[[Array], Array | bool]
"""Says whether to go on after so much work."""


class Proposal(NamedTuple):
    """A `request`, and for each leaf of the state what proposing `changes` it to, or None."""

    request: Request
    changes: list[Array | None]


def _always(work: Array) -> bool:
    return True


def advance(
    keys: Keys,
    plan: Plan,
    progress: Progress,
    has_time: HasTime = _always,
    is_busy: Callable[[Array], Array] = lambda running: running,
) -> Carry:
    """Run to the end, or pause as soon as `has_time(work)` or `is_busy(running)` is false."""

    def goes_on(carry: Carry) -> Array:
        return carry[0].running & is_busy(carry[0].running) & has_time(carry[1])

    def phase(member: Algorithm, active: Array, own: State, rest: Carry) -> tuple[State, Carry]:
        carry = rest[0].replace(state=own), rest[1]
        progress, work = _phase(keys, plan, member, active, has_time, carry)
        return progress.state, (progress.replace(state=None), work)

    def next_turn(carry: Carry) -> Carry:
        before, rest = carry[0], (carry[0].replace(state=None, history=None), carry[1])
        state, (after, work) = take_turn(
            plan.schedule, plan.context, phase, before.running, before.state, rest
        )
        running = before.running & plan.goes_on(state)
        after = after.replace(state=state, history=before.history, running=running)
        if after.history is None:
            return after, work
        is_logged = before.running & plan.is_searching(before.state)
        return after.logged(is_logged, plan.entry(after)), work

    return while_any(goes_on, next_turn, (progress, jnp.uint32(0)))


def one_generation(key: Array, plan: Plan, state: State) -> tuple[State, Info]:
    """Run a plan whose budget ends with the next generation."""
    progress = Progress(state, None, jnp.bool_(True), Tally.empty(plan.context.dtype))
    if plan.algorithm.is_phased:
        progress, _ = advance(lambda _: key, plan, progress)
    else:  # With no loop, an accelerator never waits for the host.
        carry = progress, jnp.uint32(0)
        progress, _ = _phase(lambda _: key, plan, plan.algorithm, progress.running, _always, carry)
    return progress.state, progress.info()


def _phase(
    keys: Keys, plan: Plan, member: Algorithm, active: Array, has_time: HasTime, carry: Carry
) -> Carry:
    """Enter the member's next phase, and run its batches."""
    (key, progress), work = enter_phase(keys, plan, member, active, carry[0]), carry[1]
    sizes = member.sizes(plan.context)

    def batch(active: Array, progress: Progress) -> Progress:
        proposal = propose(key, plan, member, active, progress)
        answer = assess(
            plan.problem, proposal.request, jax.random.key_impl(key), member.reads_gradients
        )
        return absorb(key, plan, member, active, progress, proposal, answer)

    if not member.is_phased:
        return batch(active, progress), work + sizes.rows

    def has_batch(progress: Progress) -> Array:
        return active & progress.running & progress.state.memory.has_batch

    def goes_on(carry: tuple[Bundle, Array]) -> Array:
        return has_batch(layout.unpack(carry[0])) & has_time(carry[1])

    def next_batch(carry: tuple[Bundle, Array]) -> tuple[Bundle, Array]:
        progress = layout.unpack(carry[0])
        return layout.pack(batch(has_batch(progress), progress)), carry[1] + sizes.rows

    layout = Layout(progress)
    bundle, work = while_any(goes_on, next_batch, (layout.pack(progress), work), sizes.stride)
    return layout.unpack(bundle), work


def enter_phase(
    keys: Keys, plan: Plan, member: Algorithm, active: Array, progress: Progress
) -> tuple[Array, Progress]:
    """Prepare the next phase, unless the run paused within one. Returns its generation's key."""
    state, tally = progress.state, progress.tally
    is_idle = state.memory.is_idle if member.is_phased else jnp.bool_(True)
    key = keys(state.generations - ~is_idle)
    phase_key = advance_key(key, ~state.record.evaluations.low)
    state = batches.prepare(phase_key, member, plan.context, state, active)
    if tally is not None and plan.limits_for(member).is_search:
        tally = choose(active & is_idle, Tally.empty(plan.context.dtype), tally)
    return key, progress.replace(state=state, tally=tally)


def propose(
    key: Array, plan: Plan, member: Algorithm, active: Array, progress: Progress
) -> Proposal:
    """Propose a batch, and cut it to the budget."""
    (propose_key, noise_key, _), before = _batch_keys(key, member, progress), progress.state
    points, state = batches.propose(propose_key, member, plan.context, before)
    wanted = batches.wanted(member, state, points.size)
    left = plan.limits_for(member).budget.remaining(before.record)
    request = progress.request(jax.random.key_data(noise_key), points, wanted, left, active)
    pairs = zip(jax.tree.leaves(before), jax.tree.leaves(state), strict=True)
    return Proposal(request, [None if new is old else new for old, new in pairs])


def assess(problem: Problem, request: Request, generator: Any, with_gradients: bool) -> Answer:
    """Call the objective. The request's key is one of this `generator` of JAX's."""
    key = jax.random.wrap_key_data(request.key, impl=generator)
    if with_gradients:
        return request.answered(problem.differentiate(key, request.points))
    return request.answered(problem.assess(key, request.points, request.due))


def absorb(
    key: Array,
    plan: Plan,
    member: Algorithm,
    active: Array,
    progress: Progress,
    proposal: Proposal,
    answer: Answer,
) -> Progress:
    """Record the batch that was proposed from this `progress`, and learn from it."""
    limits, before, cut = plan.limits_for(member), progress.state, proposal.request.cut
    leaves, structure = jax.tree.flatten(before)
    pairs = zip(leaves, proposal.changes, strict=True)
    state = jax.tree.unflatten(structure, [old if new is None else new for old, new in pairs])
    learn_key = _batch_keys(key, member, progress)[2]
    told = batches.absorb(learn_key, member, plan.context, state, answer.batch, answer.counted)
    if not limits.is_search:
        told = told.replace(record=before.record.with_counts_of(told.record))

    # A batch that is cut short must be proposed again just as it was, which depends on `seen`.
    record = told.record.replace(seen=before.record.seen)
    untold = before.replace(record=record) if member.is_phased else before
    state, tally = choose(active & cut.is_whole, told, untold), progress.tally
    if tally is not None and limits.is_search:
        tally = choose(active, tally.after(answer, cut.is_whole), tally)
    goes_on = cut.has_more & ~limits.is_reached(state.record) & ~state.record.is_exhausted
    running = jnp.where(active, goes_on, progress.running)
    progress = progress.noted(cut, answer.batch, active)
    return progress.replace(state=state, tally=tally, running=running)


def _batch_keys(key: Array, member: Algorithm, progress: Progress) -> tuple[Array, Array, Array]:
    """Derive from a generation's key those for a batch's `propose`, `assess` and `learn`."""
    if not member.is_phased:
        propose_key, learn_key = split_key(key)
        return propose_key, key, learn_key
    recorded = 0 if progress.recorded is None else progress.recorded
    key = advance_key(key, progress.state.record.evaluations.low - jnp.uint32(recorded))
    return key, key, split_key(key)[0]
