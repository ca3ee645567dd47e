"""Choosing among a noisy search's candidates, and then measuring the winner afresh."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree, static
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.state import State, mean_dtype
from jaxeda.bits import Packed, pack, unpack
from jaxeda.bits.scored import Scored
from jaxeda.spaces import Context

CANDIDATES, _ROUNDS = 8, 3
MEASURING = STARTS + 1 + _ROUNDS
"""The last phase, after those of the rounds."""
LUCKY = 4
"""So many candidates are the archive's best; the others come from its `recent_mean`."""


class RaceState(Pytree, tag="field"):
    """The candidates' `bits` `[8, n]`, leaders first, and their measurements since the last reset.

    Sums are of differences from an `origin`, so that an offset in the fitness costs no precision.
    """

    bits: Array
    origin: Array
    counts: Array
    sums: Array
    squares: Array
    is_out: Array


_State = State[None, Cursor[RaceState]]


class Race(Phased):
    """Successive halving with half of `evaluations`. The other half then measures only the winner.

    So its mean is unbiased. It runs once, after a search, on that search's record. Its cursor is
    never idle before it ends, so that it opens no generation.
    """

    evaluations: int = static()

    def sizes(self, context: Context) -> Sizes:
        return Sizes(min(64, self.evaluations))

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Cursor[RaceState]]:
        bits = jnp.zeros((CANDIDATES, context.num_bits), jnp.int32)
        zeros = jnp.zeros(CANDIDATES, mean_dtype(context.dtype))
        search = RaceState(bits, zeros[0], zeros, zeros, zeros, zeros > 0)
        return None, Cursor.idle(search, None).enter(STARTS, 0, search)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, search = state.memory, state.memory.search
        search = choose(cursor.phase == STARTS, self._entered(key, context, state), search)
        # The rounds that are done. With too few evaluations for any, all are skipped.
        skipped = 0 if self._round else _ROUNDS
        done = jnp.where(cursor.phase > STARTS, cursor.phase - STARTS, skipped)
        sign = 1 if context.sense == "max" else -1
        has_raced = jnp.arange(CANDIDATES) < (2 * CANDIDATES) >> done
        means = jnp.where(search.counts > 0, sign * search.sums / search.counts, -jnp.inf)
        order = jnp.lexsort((-means, search.is_out, ~has_raced))
        ranked = jax.tree.map(lambda leaf: leaf[order] if leaf.ndim else leaf, search)
        zeros = jnp.zeros_like(search.sums)
        afresh = ranked.replace(counts=zeros, sums=zeros, squares=zeros)
        ranked = choose(done == _ROUNDS, afresh, ranked)
        size = jnp.where(done < _ROUNDS, self._round, self.evaluations - _ROUNDS * self._round)
        following = cursor.enter(STARTS + 1 + done, size, ranked)
        closed = cursor.enter(IDLE, 0, search)
        return state.replace(memory=choose(done > _ROUNDS, closed, following))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        runners = _runners(state.memory, self.sizes(context).rows)
        return pack(state.memory.search.bits[runners]), state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, search = state.memory, state.memory.search
        score, rows = batch.score, batch.points.size
        own = (_runners(cursor, rows) == np.arange(CANDIDATES)[:, None]) & cursor.wanted(rows)
        differences = score.fitness.astype(search.sums.dtype) - search.origin
        values = jnp.where(own & score.valid, differences, 0)
        repaired = unpack(batch.points)[own.argmax(1)]
        search = RaceState(
            jnp.where(own.any(1)[:, None], repaired, search.bits),
            search.origin,
            search.counts + jnp.sum(own & score.valid, 1, search.counts.dtype),
            search.sums + values.sum(1),
            search.squares + jnp.sum(values**2, 1),
            search.is_out | (own & score.informative & ~score.feasible).any(1),
        )
        return state.replace(memory=cursor.advanced(rows, search))

    def _entered(self, key: Array, context: Context, state: _State) -> RaceState:
        """Choose the candidates. With too few evaluations to race them, the luckiest leads.

        They are the latest points' consensus, that with its 1, 2 and 4 least sure bits flipped, and
        the luckiest points.
        """
        archive, search = state.record.archive, state.memory.search
        assert archive is not None and archive.recent_mean is not None
        lucky, mean = archive.members.take(jnp.arange(LUCKY)), archive.recent_mean
        certainty = jnp.argsort(jnp.argsort(jnp.abs(mean - 0.5)))
        guesses = pack((mean > 0.5) ^ (certainty < np.array([0, 1, 2, 4])[:, None]))
        luckiest = jnp.where(lucky.score.valid[:, None], unpack(lucky.points), state.best_bits)
        bits = [unpack(context.space.legal(key, guesses)), luckiest]
        origin = jnp.nan_to_num(state.best_fitness.astype(search.origin.dtype), posinf=0, neginf=0)
        search = jax.tree.map(jnp.zeros_like, search)  # A resumed run may have raced before.
        candidates = jnp.concatenate(bits if self._round else bits[::-1])
        return search.replace(bits=candidates, origin=origin)

    @property
    def _round(self) -> int:
        """The evaluations of each round of halving: the same number for every candidate."""
        return self.evaluations // (2 * _ROUNDS * CANDIDATES) * CANDIDATES


def verdict(cursor: Cursor[RaceState]) -> tuple[Array, Array, Array]:
    """Return the leader's bits, and the mean and standard error of its fresh values, or NaN."""
    search = cursor.search
    count = search.counts[0] * (cursor.is_idle | (cursor.phase == MEASURING))
    mean = jnp.where(count > 0, search.sums[0] / count, jnp.nan)
    variance = jnp.maximum(search.squares[0] - count * mean**2, 0) / (count - 1)
    error = jnp.where(count > 1, jnp.sqrt(variance / count), jnp.nan)
    return search.bits[0], search.origin + mean, error


def _runners(cursor: Cursor[RaceState], rows: int) -> Array:
    """Return int32 `[rows]`: the candidate that each row of the next batch evaluates."""
    left = CANDIDATES >> jnp.clip(cursor.phase - STARTS - 1, 0, _ROUNDS)
    return cursor.indices(rows) % left
