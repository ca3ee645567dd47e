"""The baseline that uses no model: first-improvement hill climbing with restarts."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms.search.sequential import IDLE, STARTS, Cursor, Phased
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import Packed, pack, uniform, unpack
from jaxeda.bits.scored import Scored

CLIMBING = STARTS + 1


class Climbs(Pytree, tag="climbs"):
    """A climb for each row of a batch.

    Attributes:
        bits, score: where each stands, int32 `[rows, n]`.
        untried: how many flips it has yet to try from there; 0 if it needs a new start.
        has_peaked: whether it has reached a local optimum in this generation.
        order: int32 `[n]`, in which the bits are flipped.
    """

    bits: Array
    score: Score
    untried: Array
    has_peaked: Array
    order: Array


class HillClimber(Phased):
    """Flips one bit at a time, going round them in a random order, and keeps strict improvements.

    A generation is one climb, from a random point to a local optimum. The first starts from the
    best of `initial_bits`, if there are any. An invalid start is drawn again, up to n times.

    Args:
        ask_size: the climbs that go side by side; by default 1. One that ends starts again at once,
            and a generation lasts until each has reached a local optimum.

    >>> import jaxeda
    >>> bool(jaxeda.solve(jaxeda.problems.onemax(50), HillClimber()).evaluations[0] <= 51)
    True
    """

    _is_exact = True

    def ask_rows(self, num_bits: int) -> int:
        return self.ask_size or 1

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        n = len(record.best_bits)
        bits = jnp.zeros((self.ask_rows(n), n), jnp.int32)
        nobody = jnp.zeros(len(bits), bool)
        climbs = Climbs(bits, record.no_scores(len(bits)), bits[:, 0], nobody, bits[0])
        return State(None, record, Cursor.idle(climbs, starts, nobody))

    def next_phase(self, key: Array, state: State) -> State:
        cursor, best, n = state.memory, state.record.best, len(state.best_bits)
        climbs = cursor.search
        is_given = (jnp.arange(len(climbs.bits)) == 0) & (state.generations == 1) & best.informative
        fresh = Climbs(
            jnp.where(is_given[:, None], state.best_bits, climbs.bits),
            choose(is_given, best, climbs.score),
            jnp.where(is_given | (climbs.untried > 0), n, jnp.zeros_like(climbs.untried)),
            jnp.zeros_like(is_given),
            jax.random.permutation(key, jnp.arange(n, dtype=jnp.int32)),
        )
        closed, opened = cursor.enter(IDLE, 0, climbs), cursor.enter(CLIMBING, n, fresh)
        return state.replace(memory=choose(cursor.phase == CLIMBING, closed, opened))

    def candidates(self, key: Array, state: State) -> tuple[Packed, Cursor]:
        cursor, climbs = state.memory, state.memory.search
        rows, n = climbs.bits.shape
        flipped = climbs.bits ^ (jnp.arange(n) == climbs.order[cursor.index])
        bits = jnp.where(climbs.untried[:, None] > 0, flipped, unpack(uniform(key, n, rows)))
        return pack(bits), cursor.replace(marked=jnp.ones(rows, bool))

    def update(self, key: Array, state: State, batch: Scored) -> Cursor:
        cursor, climbs, n = state.memory, state.memory.search, len(state.best_bits)
        is_new, improves = climbs.untried == 0, batch.score.beats(climbs.score)
        waits = is_new & ~batch.score.informative
        moves = (is_new | improves) & ~waits
        untried = jnp.where(is_new, n, jnp.where(improves, n - 1, climbs.untried - 1)) * ~waits
        climbs = climbs.replace(
            bits=jnp.where(moves[:, None], unpack(batch.points), climbs.bits),
            score=choose(moves, batch.score, climbs.score),
            untried=untried,
            has_peaked=climbs.has_peaked | jnp.where(waits, cursor.index == n - 1, untried == 0),
        )
        index = jnp.where(climbs.has_peaked.all(), n, (cursor.index + 1) % n)
        return cursor.replace(index=index, search=climbs)
