"""Running a generational algorithm again and again, in batches of any width."""

import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree, static
from jaxeda.algorithms.base import Algorithm
from jaxeda.algorithms.search.sequential import IDLE, STARTS, Cursor, Phased, listed
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import Packed
from jaxeda.bits.packed import copies, replace_at
from jaxeda.bits.scored import Scored

EVALUATING = STARTS + 1


class Attempt(Pytree, tag="attempt"):
    """The `state` since the last restart, its `offspring`, and all ever `spent`, in float32."""

    state: State
    offspring: Scored
    spent: Array


class Restarts(Phased):
    """Starts the `inner` algorithm anew after `patience` generations without a better point.

    `ask_size` cuts its generations into batches; by default each is one.
    """

    inner: Algorithm
    patience: int = static()

    def ask_rows(self, num_bits: int) -> int:
        return self.ask_size or self.inner.ask_rows(num_bits)

    def working_bytes(self, num_bits: int) -> int:
        return self.inner.working_bytes(num_bits)

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        n, size = len(record.best_bits), self.inner.ask_rows(len(record.best_bits))
        nobody = copies(jnp.zeros(n, bool), size)
        offspring = Scored(nobody, record.no_scores(size))
        attempt = Attempt(self.inner.start(key, record.cleared(), None), offspring, jnp.float32(0))
        return State(None, record, Cursor.idle(attempt, starts))

    def next_phase(self, key: Array, state: State) -> State:
        def sample(attempt: Attempt) -> Attempt:
            points, own = self.inner.propose(key, attempt.state)
            return attempt.replace(state=own, offspring=attempt.offspring.replace(points=points))

        def fit(attempt: Attempt) -> Attempt:
            own = self.inner._take_batch(key, attempt.state, attempt.offspring)
            has_stalled = own.generations - own.record.generation_of_best > self.patience
            own = choose(has_stalled, self.inner.start(key, own.record.cleared(), None), own)
            return attempt.replace(state=own, spent=attempt.spent + size)

        cursor, size = state.memory, state.memory.search.offspring.points.size
        is_over = cursor.phase == EVALUATING
        attempt = when(~is_over, sample, when(is_over, fit, cursor.search))
        phase = jnp.where(is_over, IDLE, EVALUATING)
        return state.replace(memory=cursor.enter(phase, ~is_over * size, attempt))

    def candidates(self, key: Array, state: State) -> tuple[Packed, Cursor]:
        cursor, rows = state.memory, self.ask_rows(len(state.best_bits))
        return listed(cursor.search.offspring.points, cursor, rows), cursor

    def update(self, key: Array, state: State, batch: Scored) -> Cursor:
        cursor, held, rows = state.memory, state.memory.search.offspring, batch.points.size
        if rows != held.points.size:
            at = cursor.positions(rows)
            batch = Scored(
                replace_at(held.points, at, batch.points), held.score.put(at, batch.score)
            )
        attempt = cursor.search.replace(offspring=batch)
        return cursor.replace(index=cursor.index + rows, search=attempt)
