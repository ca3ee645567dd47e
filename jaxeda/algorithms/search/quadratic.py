"""Testing whether a black box is a QUBO, estimating its coefficients, and annealing them."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import Score
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.state import State
from jaxeda.bits import Packed, pack, uniform, unpack
from jaxeda.bits.packed import gather
from jaxeda.bits.scored import Scored
from jaxeda.models import MarkovNetworkParams
from jaxeda.models.markov_network import cool
from jaxeda.spaces import Context

TESTING, MEASURING, SAMPLING = range(STARTS + 1, STARTS + 4)
REFUTED = np.int32(2**31 - 1)
"""The stage after a failed test."""

_FIRST_SWEEPS = 16
_MOST_UPDATES = 2**17  # Of single bits, in one annealing.


class QuadraticState(Pytree, tag="survey"):
    """What is known of the objective.

    Attributes:
        stage: 0 before the test, then the number of the next annealing, or `REFUTED`.
        bits: int8 `[count, n]`, the points of a test or an annealing.
        base_bits, base: the point whose neighbours are measured, and its score. Without one, as
            after `forget_best`, the next generation is a test.
        scores: those of the phase's points.
    """

    stage: Array
    bits: Array
    base_bits: Array
    base: Score
    scores: Score


_State = State[MarkovNetworkParams, Cursor[QuadraticState]]


class QuadraticSearch(Phased):
    """Its first generation tests whether the objective is quadratic and, if so, estimates it.

    The coefficients come from flipping each bit and each pair of bits. Each later generation
    anneals that surrogate, `state.params`, doubling the schedule, and evaluates the chains' ends.

    Args:
        num_chains: at least 32. The test takes as many points, and at least 64.
    """

    _: KW_ONLY
    num_chains: int = static(default=32)

    def sizes(self, context: Context) -> Sizes:
        return Sizes(self.ask_size or max(64, context.num_bits), 20 * context.num_bits**2)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[MarkovNetworkParams, Cursor[QuadraticState]]:
        n, count = context.num_bits, max(64, self.num_chains)
        bits, scores = jnp.zeros((count, n), jnp.int8), context.no_scores(max(count, _flips(n)))
        base = jnp.zeros(n, jnp.int32), context.no_scores()
        search = QuadraticState(jnp.int32(0), bits, *base, scores)
        return MarkovNetworkParams.flat(n), Cursor.idle(search, starts)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, search, n = state.memory, state.memory.search, context.num_bits
        ended, stage, cubes = cursor.phase, search.stage, len(search.bits) // 8
        opens = ended <= STARTS
        tests, samples = opens & ~search.base.valid, opens & search.base.valid
        measures = (ended == TESTING) & is_quadratic(search.scores.take(jnp.arange(8 * cubes)))
        energy = when(ended == MEASURING, lambda _: coefficients(search), state.params)

        sweeps = jnp.minimum(_FIRST_SWEEPS << jnp.clip(stage - 1, 0, 20), _MOST_UPDATES // n)
        chains = unpack(cool(key, energy, self.num_chains, samples * sweeps, 0.7, 0.1, 2))
        spare = (0, len(search.bits) - len(chains)), (0, 0)
        corners = cube_corners(key, n, len(search.bits))
        bits = jnp.where(tests, corners, jnp.pad(chains, spare)).astype(jnp.int8)

        stage = ~tests * stage + ((ended >= MEASURING) & (stage != REFUTED))
        stage = jnp.where((ended == TESTING) & ~measures, REFUTED, stage)
        base = search.base_bits, search.base
        base = choose(ended == TESTING, (state.best_bits, state.record.best), base)
        search = QuadraticState(stage, bits, *base, search.scores)
        phase = IDLE + tests * TESTING + measures * MEASURING + samples * SAMPLING
        size = tests * 8 * cubes + measures * _flips(n) + samples * self.num_chains
        return state.replace(params=energy, memory=cursor.enter(phase, size, search))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        """Measurement k flips bit `k % n` of the base, and the one `k // n` further on."""
        cursor, search, n = state.memory, state.memory.search, context.num_bits
        at, variables = cursor.indices(self.sizes(context).rows), jnp.arange(n, dtype=jnp.int32)
        flips = (at[:, None] % n == variables) | ((at + at // n)[:, None] % n == variables)
        listed = gather(search.bits, jnp.minimum(at, len(search.bits) - 1))
        bits = jnp.where(cursor.phase == MEASURING, search.base_bits ^ flips, listed)
        return pack(bits), state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, search, rows = state.memory, state.memory.search, batch.points.size
        search = search.replace(scores=search.scores.put(cursor.indices(rows), batch.score))
        return state.replace(memory=cursor.advanced(rows, search))


def cube_corners(key: Array, n: int, count: int) -> Array:
    """Return `[count, n]`: corner 0 of `count // 8` cubes, then corner 1, and so on; then zeros.

    A cube is spanned by flipping three random, disjoint sets of bits of a random point.
    """
    base, low, high = unpack(uniform(key, n, 3 * (count // 8))).reshape(3, -1, n)
    flips = (jnp.arange(8, dtype=jnp.int32)[:, None, None] >> (low + 2 * high)) & 1
    return jnp.pad((base ^ flips).reshape(-1, n), ((0, count % 8), (0, 0)))


def is_quadratic(score: Score) -> Array:
    """Whether the values at `cube_corners` are those of a polynomial of degree 1 or 2.

    With alternating signs, such values add up to 0 on each cube.
    """
    sums = score.losses(score.take(jnp.int32(0))).reshape(8, -1)
    for _ in range(3):
        sums = sums[::2] - sums[1::2]
    rounding: Any = 0
    if fitness_rules.is_float(score.fitness.dtype):
        rounding = 32 * jnp.finfo(score.fitness.dtype).eps * jnp.abs(score.fitness).max()
    varies = (score.fitness != score.fitness[0]).any()
    return score.valid.all() & varies & (jnp.abs(sums).max() <= rounding)


def coefficients(search: QuadraticState) -> MarkovNetworkParams:
    """Find the energy from the scores of each flip of one or two bits of the base.

    A coefficient that needs an invalid score is 0.
    """
    n, scores = len(search.base_bits), search.scores
    worse = scores.losses(search.base).astype(jnp.float32)
    known = (scores.valid & jnp.isfinite(worse))[: _flips(n)]
    worse = jnp.where(known, worse[: _flips(n)], 0)
    # As whole numbers, they add up the same in any order.
    worse = jnp.round(worse / jnp.maximum(jnp.abs(worse).max(), 1e-30) * (2**29 // n))
    i, j = jnp.indices((n, n), jnp.int32)
    both = jnp.minimum((j - i) % n * n + i, (i - j) % n * n + j)
    pairs, alone = gather(worse.astype(jnp.int32), both), worse[:n].astype(jnp.int32)
    measured = (i != j) & gather(known, both) & known[:n, None] & known[:n]
    together = jnp.where(measured, pairs - (alone[:, None] + alone), 0)
    # A flip is (1 - b s) / 2, where b is the base's spin and s the new one.
    spins = 2 * search.base_bits - 1
    couplings = together * spins[:, None] * spins
    fields = -spins * (2 * alone + together.sum(0, dtype=jnp.int32))
    return MarkovNetworkParams.of(jnp.float32(couplings), jnp.float32(fields), jnp.bool_(False))


def _flips(n: int) -> int:
    return n * (n + 1) // 2
