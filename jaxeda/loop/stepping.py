"""The loop of `engine.py` in pieces, so that the objective can be outside its program.

A run goes round `next_phase`, `propose`, its caller's assessing, and `absorb`. Each piece is that
of one member, and says in the run's `Position` which is to follow.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import ArrayTree
from jaxeda.algorithms.turns import member_paths, opened_member, whose_turn
from jaxeda.loop import engine
from jaxeda.loop.engine import Proposal
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Answer, Progress

NOBODY = -1
ENTER, END, PROPOSE, ABSORB = range(4)
"""What is to follow. `next_phase` is for the first two: `ENTER` has no phase to end first."""

HasTime = Callable[[Progress], Array]


class Position(NamedTuple):
    """Where a stepped run stands. The host reads the first two fields as columns of a bundle.

    Attributes:
        turn: the member that acts next, or `NOBODY` once the run has ended or paused.
        task: what it is to do.
        generations, entry: the run's, when a phase of its search last ended; see `Plan.entry`.
        key: the data of the key of the generation under way.
    """

    turn: Array
    task: Array
    generations: Array
    entry: ArrayTree
    key: Array


def next_phase(
    key: Array, plan: Plan, index: int, has_time: HasTime, position: Position, progress: Progress
) -> tuple[Position, Progress]:
    """End a phase, and enter the next if the run of this `key` goes on with the same member."""
    member, has_ended = plan.members[index], position.task == END
    is_logged = has_ended & plan.limits_for(member).is_search
    line = jnp.int32(progress.state.generations), plan.entry(progress)
    line = choose(is_logged, line, (position.generations, position.entry))
    running = jnp.where(has_ended, plan.goes_on(progress.state), progress.running)
    turn = whose_turn(plan.schedule, plan.context, progress.state)
    turn = jnp.where(running & has_time(progress), turn, NOBODY)

    own, close = _opened(progress.replace(running=running), index)
    keys = functools.partial(jax.random.fold_in, key)
    key, own = engine.enter_phase(keys, plan, member, turn == index, own)
    has_batch = own.state.memory.has_batch if member.is_phased else True
    task = jnp.where(turn == index, jnp.where(has_batch, PROPOSE, END), ENTER)
    return Position(turn, task, *line, jax.random.key_data(key)), close(own)


@functools.partial(jax.jit, static_argnames="index")  # Finding its shapes shares the trace.
def propose(key: Array, plan: Plan, index: int, progress: Progress) -> Proposal:
    """Propose a batch, given a position's `key`. The task is then to `ABSORB` its answer."""
    key, own = jax.random.wrap_key_data(key, impl=plan.generator), _opened(progress, index)[0]
    return engine.propose(key, plan, plan.members[index], jnp.bool_(True), own)


def absorb(
    plan: Plan,
    index: int,
    has_time: HasTime,
    position: Position,
    progress: Progress,
    proposal: Proposal,
    answer: Answer,
) -> tuple[Position, Progress]:
    """Record the answer and learn from it."""
    (own, close), member = _opened(progress, index), plan.members[index]
    key = jax.random.wrap_key_data(position.key, impl=plan.generator)
    own = engine.absorb(key, plan, member, jnp.bool_(True), own, proposal, answer)
    goes_on = member.is_phased and own.running & own.state.memory.has_batch & has_time(own)
    return position._replace(task=jnp.where(goes_on, PROPOSE, END)), close(own)


def _opened(progress: Progress, index: int) -> tuple[Progress, Callable[[Progress], Progress]]:
    """Return the run as a member sees it, and a function that undoes this."""
    own, close = opened_member(progress.state, member_paths(progress.state)[index])
    return progress.replace(state=own), lambda seen: seen.replace(state=close(seen.state))
