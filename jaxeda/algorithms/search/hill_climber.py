"""The baseline that uses no model: first-improvement hill climbing with restarts."""

import jax.numpy as jnp
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.state import State, first_best
from jaxeda.bits import Packed, pack, unpack
from jaxeda.bits.scored import Scored
from jaxeda.spaces import Context

CLIMBING = STARTS + 1


class HillClimberState(Pytree, tag="climbs"):
    """A climb for each row of a batch.

    Attributes:
        bits, score: where each stands, int32 `[rows, n]`.
        untried: how many moves it has yet to try from there; 0 if it needs a new start.
        has_peaked: whether it has reached a local optimum in this generation.
        order: that of the moves, from `Space.sweep`.
    """

    bits: Array
    score: Score
    untried: Array
    has_peaked: Array
    order: Array


_State = State[None, Cursor[HillClimberState]]


class HillClimber(Phased):
    """Flips one bit at a time, going round them in a random order, and keeps strict improvements.

    A generation is one climb, from a random point to a local optimum. The first starts from the
    best of `initial_bits`, if there are any. An invalid start is drawn again, up to n times.
    On an `Encoding` it tries each other category, steps by powers of two in a range, or swaps.

    Args:
        ask_size: the climbs that go side by side; by default 1. One that ends starts again at once,
            and a generation lasts until each has reached a local optimum.

    >>> import jaxeda
    >>> bool(jaxeda.solve(jaxeda.problems.onemax(50), HillClimber()).evaluations[0] <= 51)
    True
    """

    _is_exact = True

    def sizes(self, context: Context) -> Sizes:
        return Sizes(self.ask_size or 1, stride=8)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Cursor[HillClimberState]]:
        fitness_rules.require_one(context.sense, type(self).__name__)
        bits = jnp.zeros((self.sizes(context).rows, context.num_bits), jnp.int32)
        nobody, order = jnp.zeros(len(bits), bool), jnp.zeros_like(context.space.sweep(key))
        search = HillClimberState(bits, context.no_scores(len(bits)), bits[:, 0], nobody, order)
        return None, Cursor.idle(search, starts, nobody)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, search, best = state.memory, state.memory.search, state.record.best
        is_given = (jnp.arange(len(search.bits)) == 0) & (state.generations == 1) & best.informative
        n = context.space.num_moves
        fresh = HillClimberState(
            jnp.where(is_given[:, None], state.best_bits, search.bits),
            choose(is_given, best, search.score),
            jnp.where(is_given | (search.untried > 0), n, jnp.zeros_like(search.untried)),
            jnp.zeros_like(is_given),
            context.space.sweep(key),
        )
        closed, opened = cursor.enter(IDLE, 0, search), cursor.enter(CLIMBING, n, fresh)
        return state.replace(memory=choose(cursor.phase == CLIMBING, closed, opened))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        cursor, search, is_new = state.memory, state.memory.search, state.memory.search.untried == 0
        near, differs = context.space.neighbours(pack(search.bits), search.order, cursor.index)
        points = context.space.sample(key, near.size).where(is_new, near)
        return points, state.replace(memory=cursor.replace(marked=is_new | differs))

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, search, n = state.memory, state.memory.search, context.space.num_moves
        is_new, improves = search.untried == 0, batch.score.beats(search.score)
        again = n - context.space.is_plain  # Flipping the same bit again would only lead back.
        waits = is_new & ~batch.score.informative
        moves = (is_new | improves) & ~waits
        untried = jnp.where(is_new, n, jnp.where(improves, again, search.untried - 1)) * ~waits
        search = search.replace(
            bits=jnp.where(moves[:, None], unpack(batch.points), search.bits),
            score=choose(moves, batch.score, search.score),
            untried=untried,
            has_peaked=search.has_peaked | jnp.where(waits, cursor.index == n - 1, untried == 0),
        )
        index = jnp.where(search.has_peaked.all(), n, (cursor.index + 1) % n)
        return state.replace(memory=cursor.replace(index=index, search=search))

    def current(self, key: Array, state: _State) -> Array:
        return state.memory.search.bits[first_best(state.memory.search.score)]
