"""Restarting a generational algorithm when it stalls, in batches of any size."""

import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree, static
from jaxeda.algorithms import batches
from jaxeda.algorithms.base import Algorithm, Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor, listed
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.state import State
from jaxeda.bits import Packed
from jaxeda.bits.packed import replace_at
from jaxeda.bits.scored import Scored
from jaxeda.spaces import Context

EVALUATING = STARTS + 1


class RestartsState(Pytree, tag="attempt"):
    """The inner `state`, its `offspring`, and the float32 evaluations `spent` in all restarts."""

    state: State
    offspring: Scored
    spent: Array


_State = State[None, Cursor[RestartsState]]


class Restarts(Phased):
    """Starts the `inner` algorithm anew after `patience` generations without a better point.

    `ask_size` cuts its generations into batches; by default each is one.
    """

    inner: Algorithm
    patience: int = static()

    def sizes(self, context: Context) -> Sizes:
        inner = self.inner.sizes(context)
        return Sizes(self.ask_size or inner.rows, inner.working_bytes)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Cursor[RestartsState]]:
        own = batches.start(key, self.inner, context, None)
        search = RestartsState(own, context.empty_batch(own.rows), jnp.float32(0))
        return None, Cursor.idle(search, starts)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        def sample(search: RestartsState) -> RestartsState:
            own = batches.prepare(key, self.inner, context, search.state, jnp.bool_(True))
            points, own = batches.propose(key, self.inner, context, own)
            return search.replace(state=own, offspring=search.offspring.replace(points=points))

        def fit(search: RestartsState) -> RestartsState:
            own = batches.absorb(key, self.inner, context, search.state, search.offspring)
            has_stalled = own.generations - own.record.generation_of_best > self.patience
            own = choose(has_stalled, batches.start(key, self.inner, context, None), own)
            return search.replace(state=own, spent=search.spent + size)

        cursor, size = state.memory, state.memory.search.offspring.points.size
        is_over = cursor.phase == EVALUATING
        search = when(~is_over, sample, when(is_over, fit, cursor.search))
        phase = jnp.where(is_over, IDLE, EVALUATING)
        return state.replace(memory=cursor.enter(phase, ~is_over * size, search))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        cursor = state.memory
        return listed(cursor.search.offspring.points, cursor, self.sizes(context).rows), state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, held, rows = state.memory, state.memory.search.offspring, batch.points.size
        if rows != held.points.size:
            at = cursor.indices(rows)
            points = replace_at(held.points, at, batch.points)
            batch = Scored(points, held.score.put(at, batch.score))
        return state.replace(memory=cursor.advanced(rows, cursor.search.replace(offspring=batch)))
