"""Choosing among a noisy search's candidates, and then measuring the winner afresh."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree, static
from jaxeda.algorithms.search.sequential import IDLE, STARTS, Cursor, Phased
from jaxeda.algorithms.state import Record, State, mean_dtype
from jaxeda.bits import Packed, pack, unpack
from jaxeda.bits.scored import Scored

CANDIDATES, _ROUNDS = 8, 3
LUCKY = 4
"""So many candidates are the archive's best; the others come from its `leaning`."""


class Field(Pytree, tag="field"):
    """The candidates' `bits` `[8, n]`, leaders first, and their measurements since the last reset.

    Sums are of differences from an `origin`, so that an offset in the fitness costs no precision.
    """

    bits: Array
    origin: Array
    counts: Array
    sums: Array
    squares: Array
    is_out: Array


class Race(Phased):
    """Successive halving with half of `evaluations`. The other half then measures only the winner.

    So its mean is unbiased. It runs for one generation, and is no algorithm for users to pick.
    """

    evaluations: int = static()

    def ask_rows(self, num_bits: int) -> int:
        return min(64, self.evaluations)

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        bits = jnp.zeros((CANDIDATES, len(record.best_bits)), jnp.int32)
        zeros = jnp.zeros(CANDIDATES, mean_dtype(record.best.fitness.dtype))
        field = Field(bits, zeros[0], zeros, zeros, zeros, zeros > 0)
        return State(None, record, Cursor.idle(field, None))

    def entered(self, key: Array, state: State, search: Record) -> State:
        """Return a state that has not begun, with the candidates of a search's record.

        They are the latest points' consensus, that with its 1, 2 and 4 least sure bits flipped, and
        the luckiest points. With too few evaluations to choose, the luckiest is measured.
        """
        lucky, leaning = search.archive.members.take(jnp.arange(LUCKY)), search.archive.leaning
        doubt = jnp.argsort(jnp.argsort(jnp.abs(leaning - 0.5)))
        guesses = (leaning > 0.5) ^ (doubt < np.array([0, 1, 2, 4])[:, None])
        luckiest = jnp.where(lucky.score.valid[:, None], unpack(lucky.points), search.best_bits)
        bits = [unpack(search.legal(key, pack(guesses))), luckiest]
        origin = jnp.nan_to_num(
            search.best.fitness.astype(state.memory.search.origin.dtype), posinf=0, neginf=0
        )
        field = state.memory.search.replace(
            bits=jnp.concatenate(bits if self._round else bits[::-1]), origin=origin
        )
        return state.replace(memory=state.memory.replace(search=field))

    def next_phase(self, key: Array, state: State) -> State:
        cursor, field = state.memory, state.memory.search
        done = jnp.maximum(cursor.phase - STARTS, 0)  # The rounds so far.
        done = jnp.where(done == 0, 0 if self._round else _ROUNDS, done)
        sign = 1 if state.record.best.sense == "max" else -1
        has_raced = jnp.arange(CANDIDATES) < (2 * CANDIDATES) >> done
        means = jnp.where(field.counts > 0, sign * field.sums / field.counts, -jnp.inf)
        order = jnp.lexsort((-means, field.is_out, ~has_raced))
        ranked = jax.tree.map(lambda leaf: leaf[order] if leaf.ndim else leaf, field)
        zeros = jnp.zeros_like(field.sums)
        ranked = choose(
            done == _ROUNDS, ranked.replace(counts=zeros, sums=zeros, squares=zeros), ranked
        )
        size = jnp.where(done < _ROUNDS, self._round, self.evaluations - _ROUNDS * self._round)
        following = cursor.enter(STARTS + 1 + done, size, ranked)
        return state.replace(memory=choose(done > _ROUNDS, cursor.enter(IDLE, 0, field), following))

    def candidates(self, key: Array, state: State) -> tuple[Packed, Cursor]:
        return pack(state.memory.search.bits[self._runners(state.memory)]), state.memory

    def update(self, key: Array, state: State, batch: Scored) -> Cursor:
        cursor, field, score = state.memory, state.memory.search, batch.score
        own = (self._runners(cursor) == np.arange(CANDIDATES)[:, None]) & cursor.wanted(
            len(score.valid)
        )
        values = jnp.where(
            own & score.valid, score.fitness.astype(field.sums.dtype) - field.origin, 0
        )
        field = Field(
            jnp.where(
                own.any(1)[:, None], unpack(batch.points)[own.argmax(1)], field.bits
            ),  # As repaired.
            field.origin,
            field.counts + jnp.sum(own & score.valid, 1, field.counts.dtype),
            field.sums + values.sum(1),
            field.squares + jnp.sum(values**2, 1),
            field.is_out | (own & score.informative & ~score.feasible).any(1),
        )
        return cursor.replace(index=cursor.index + len(score.valid), search=field)

    @staticmethod
    def verdict(state: State) -> tuple[Array, Array, Array]:
        """Return the leader's bits, and its fresh mean and standard error, or NaN."""
        cursor, field = state.memory, state.memory.search
        count = field.counts[0] * (cursor.is_idle | (cursor.phase > STARTS + _ROUNDS))
        mean = jnp.where(count > 0, field.sums[0] / count, jnp.nan)
        variance = jnp.maximum(field.squares[0] - count * mean**2, 0) / (count - 1)
        return (
            field.bits[0],
            field.origin + mean,
            jnp.where(count > 1, jnp.sqrt(variance / count), jnp.nan),
        )

    @property
    def _round(self) -> int:
        """The evaluations of each round of halving: the same number for every candidate."""
        return self.evaluations // (2 * _ROUNDS * CANDIDATES) * CANDIDATES

    def _runners(self, cursor: Cursor) -> Array:
        left = CANDIDATES >> jnp.clip(cursor.phase - STARTS - 1, 0, _ROUNDS)
        return cursor.positions(self.ask_rows(0)) % left
