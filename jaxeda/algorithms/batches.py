"""The one path of a batch, which the loop and ask and tell both take.

    state = prepare(...)            if the algorithm has no batch ready
    points, state = propose(...)
    ...                             the caller evaluates the rows that are `wanted`
    state = absorb(...)             record them, then learn

These wrap the algorithm's methods with what all algorithms share: legal points, the record, the
count of generations and, in a phased algorithm, the `initial_bits`. None sees the objective.
"""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose, when
from jaxeda.algorithms.cursor import STARTS, Cursor, PhasedMemory, listed
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import Packed, pack
from jaxeda.bits.sampling import advance_key
from jaxeda.bits.scored import Scored
from jaxeda.spaces import Context

if TYPE_CHECKING:
    from jaxeda.algorithms.base import Algorithm


@jax.jit
def start(key: Array, algorithm: "Algorithm", context: Context, starts: Array | None) -> State:
    """Return the state before the first generation, given int32 `starts` `[k, num_bits]`."""
    params, memory = algorithm.start(key, context, None if starts is None else pack(starts))
    if isinstance(memory, PhasedMemory) != algorithm.is_phased:
        name = type(algorithm).__name__
        raise TypeError(f"{name} must have a Cursor as its memory exactly if it is Phased.")
    rows = algorithm.sizes(context).rows
    return State(params, Record.empty(context), memory, rows, context.space)


def prepare(
    key: Array, algorithm: "Algorithm", context: Context, state: State, active: Array
) -> State:
    """If the run is `active` and has no batch ready, enter its next phase."""

    def next_phase(state: State) -> State:
        cursor = state.memory
        state = state.replace(record=state.record.opened(cursor.is_idle))
        prepared = algorithm.prepare(key, context, state)
        if cursor.starts is None:
            return prepared
        given = state.replace(memory=cursor.enter(STARTS, cursor.starts.size, cursor.search))
        return choose(cursor.is_idle & (state.generations == 1), given, prepared)

    if not algorithm.is_phased:
        return when(active, lambda state: algorithm.prepare(key, context, state), state)
    return when(active & ~state.memory.has_batch, next_phase, state)


def propose(
    key: Array, algorithm: "Algorithm", context: Context, state: State
) -> tuple[Packed, State]:
    """Return a batch of points of the space."""
    before, shape = state.memory, (algorithm.sizes(context).rows, context.num_bits)
    points, state = algorithm.propose(key, context, state)
    if (points.size, points.num_bits) != shape:
        raise ValueError(
            f"{type(algorithm).__name__}.propose must give {shape[0]} points of {shape[1]} bits, "
            f"and gave {points.size} of {points.num_bits}."
        )
    if isinstance(before, Cursor) and before.starts is not None:
        marked = None if before.marked is None else before.indices(points.size) < before.size
        given = listed(before.starts, before, points.size), before.replace(marked=marked)
        points, cursor = choose(before.phase == STARTS, given, (points, state.memory))
        state = state.replace(memory=cursor)
    return context.space.legal(advance_key(key, jnp.uint32(0)), points), state


def wanted(algorithm: "Algorithm", state: State, rows: int) -> Array:
    """Mark the rows of the batch last proposed that need a value: bool `[rows]`, or `[]` if all."""
    return state.memory.wanted(rows) if algorithm.is_phased else jnp.bool_(True)


def absorb(
    key: Array,
    algorithm: "Algorithm",
    context: Context,
    state: State,
    batch: Scored,
    counted: Array | None = None,
) -> State:
    """Add the `counted` rows of an evaluated batch to the record, and learn from the wanted ones.

    By default those are the same.
    """
    marks, record = wanted(algorithm, state, batch.points.size), state.record
    counted = marks if counted is None else counted
    if not algorithm.is_phased:
        marks, record = counted, record.opened(counted.any())
    if record.seen is not None:
        record = record.replace(seen=record.seen.at[context.space.index(batch.points)].max(marks))
    state = state.replace(record=record.with_batch(batch, counted))
    return learn(key, algorithm, context, state, batch.only(marks))


def learn(
    key: Array, algorithm: "Algorithm", context: Context, state: State, batch: Scored
) -> State:
    """Let the algorithm learn. A batch of a phased one's `initial_bits` just moves the cursor."""
    before, state = state.memory, algorithm.learn(key, context, state, batch)
    if not isinstance(before, Cursor) or before.starts is None:
        return state
    search = state.memory.search if algorithm.learns_from_starts else before.search
    moved = before.advanced(batch.points.size, search)
    return state.replace(memory=choose(before.phase == STARTS, moved, state.memory))
