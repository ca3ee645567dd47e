"""DEUM's Markov network: an Ising energy fitted to the fitness, and sampled by annealing."""

from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxeda._core import checks, graphs
from jaxeda._core.padding import Count, reciprocal, value_of
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import Score
from jaxeda.bits import (
    Packed,
    count_ones,
    largest,
    pack,
    pair_distances,
    split_key,
    uniform,
    unpack,
)
from jaxeda.bits.packed import join_rows
from jaxeda.bits.patterns import all_patterns
from jaxeda.models.base import Data, Model
from jaxeda.models.inference.annealing import GIBBS, Dense, anneal
from jaxeda.models.learning.skeleton import dependence

MAX_EXACT_BITS = 20


class MarkovNetworkParams(Pytree, tag="markov-network-params"):
    """The energy `unit * (s' couplings s / 2 + fields' s)` of spins `s = 2 x - 1`.

    Attributes:
        couplings: float32 `[n, n]`, symmetric; 0 where there is no edge.
        fields: float32 `[n]`.
        unit: makes the typical local field on a spin 1.
        capped: whether `max_edges` left edges out, in this fit or an earlier one.
    """

    couplings: Array
    fields: Array
    unit: Array
    capped: Array

    @classmethod
    def flat(cls, num_bits: int) -> Self:
        """Return the energy that is 0 everywhere."""
        zeros = jnp.zeros((num_bits, num_bits), jnp.float32)
        return cls(zeros, zeros[0], jnp.float32(0), jnp.bool_(False))

    @classmethod
    def of(cls, couplings: Array, fields: Array, capped: Array) -> Self:
        """Scale coefficients to whole numbers, whose sums are exact in any order and any batch."""
        n, terms = len(fields), jnp.concatenate([couplings, fields[None]])
        terms /= jnp.maximum(jnp.abs(terms).max(), 1e-30)
        grid, coarse = 2**24 // (n + 1), min(2**20, 2**31 // (n + 1) ** 2)
        squares = jnp.round(terms**2 * coarse).astype(jnp.int32).sum(dtype=jnp.int32)
        typical = grid * jnp.sqrt(squares.astype(jnp.float32) / (coarse * n))
        terms = jnp.round(terms * grid)
        return cls(terms[:n], terms[n], jnp.where(typical > 0, 1 / typical, 0), capped)

    def energy(self, bits: ArrayLike) -> Array:
        """Return the energy `[...]` of `bits` `[..., n]`. Better points have less."""
        spins = (2 * checks.bits("bits", bits, len(self.fields)) - 1).astype(jnp.float32)
        local_fields = jnp.matmul(spins, self.couplings, precision="highest") / 2 + self.fields
        return self.unit * jnp.sum(spins * local_fields, -1)

    def to_networkx(self) -> Any:
        """Return a `Graph` whose edges have their coupling as `weight`."""
        return graphs.networkx().from_numpy_array(np.array(graphs.one_run(self.couplings, 2)))


class MarkovNetwork(Model):
    """Links dependent bits, and fits an Ising energy on them to `-ln f` by least squares.

    `fit` needs `fitness`, which it scales into [1/2, 1]. Each sample is its own Gibbs chain, cooled
    from a random start; equal fitness everywhere gives a flat energy, and so random points.

    `log_prob` is that of the Boltzmann distribution at the final temperature,
    which samples follow only if they cool slowly enough; it takes at most 20 bits.

    Args:
        significance: an edge needs this many times the mean mutual information.
        max_edges: the strongest are kept; by default 10 for each bit.
        sweeps: over all bits, in each chain.
        initial_temperature, final_temperature: in units of the typical local field on a spin.

    >>> bits, model = [[0, 0], [0, 1], [1, 0], [1, 1]], MarkovNetwork()
    >>> params = model.fit(jax.random.key(0), bits, fitness=[2, 3, 0, 1])
    >>> int(params.energy(bits).argmin())
    1
    """

    _: KW_ONLY
    significance: float | Array = 2.0
    max_edges: int | None = static(default=None)
    sweeps: int = static(default=100)
    initial_temperature: float | Array = 1.0
    final_temperature: float | Array = 0.1

    def __post_init__(self) -> None:
        self._set(
            significance=checks.rate("significance", self.significance),
            max_edges=checks.optional_integer("max_edges", self.max_edges),
            sweeps=checks.integer("sweeps", self.sweeps),
            initial_temperature=checks.positive("initial_temperature", self.initial_temperature),
            final_temperature=checks.positive("final_temperature", self.final_temperature),
        )

    def init(self, key: Array, blank: Data) -> MarkovNetworkParams:
        return MarkovNetworkParams.flat(blank.points.num_bits)

    def fit_packed(self, key: Array, data: Data) -> MarkovNetworkParams:
        points = data.unweighted("MarkovNetwork")
        if data.score is None:
            raise ValueError("MarkovNetwork models the fitness: call fit with fitness=.")
        n, (i, j, linked, capped) = points.num_bits, self._edges(data)
        # Each term is -1 where its row is set: the constant, minus each spin, and the products.
        rows = join_rows(points.padded(1, 0), points[i] ^ points[j])
        # A term that never varies would take a share of the constant, with any sign.
        ones = count_ones(rows)[1:]
        varies = (ones > 0) & (ones < data.count)
        used = jnp.concatenate([jnp.ones(1, bool), varies[:n], varies[n:] & linked])
        terms = _least_squares(data.replace(points=rows), used, _energies(data.score))[1:]
        couplings = jnp.zeros((n, n), jnp.float32).at[i, j].set(terms[n:])
        return MarkovNetworkParams.of(couplings + couplings.T, -terms[:n], data.or_capped(capped))

    def sample_packed(self, key: Array, params: MarkovNetworkParams, count: Count) -> Packed:
        sweeps = jnp.where(params.unit > 0, self.sweeps, 0)  # A flat energy needs no annealing.
        return cool(key, params, count, sweeps, self.initial_temperature, self.final_temperature)

    def log_prob(self, params: MarkovNetworkParams, bits: ArrayLike) -> Array:
        if (n := len(params.fields)) > MAX_EXACT_BITS:
            raise ValueError(
                f"Normalising {n} bits is out of reach, and the limit is {MAX_EXACT_BITS}: "
                "use params.energy(bits)."
            )
        total = jax.nn.logsumexp(-params.energy(all_patterns([2] * n)) / self.final_temperature)
        return -params.energy(bits) / self.final_temperature - total

    def _likelihood_order(self, params: MarkovNetworkParams, samples: Array) -> Array:
        return -params.energy(samples)

    def working_bytes(self, num_bits: int) -> int:
        return 24 * (num_bits + self._max_edges(num_bits)) ** 2

    def _max_edges(self, num_bits: int) -> int:
        return min(self.max_edges or 10 * num_bits, num_bits * (num_bits - 1) // 2)

    def _edges(self, data: Data) -> tuple[Array, Array, Array, Array]:
        """Return the ends of the most dependent pairs, which are edges, and if more should be."""
        n = data.points.num_bits
        i, j = jnp.triu_indices(n, 1)
        if n == 1:
            return i, j, jnp.zeros(0, bool), jnp.bool_(False)
        scores = dependence(data)[i, j]
        linked = scores > jnp.float32(self.significance) * scores.mean()
        best = largest([lax.bitcast_convert_type(scores, jnp.uint32)], self._max_edges(n))
        return i[best], j[best], linked[best], linked.sum() > len(best)


def cool(
    key: Array,
    params: MarkovNetworkParams,
    count: Count,
    sweeps: Array,
    hot: float | Array,
    cold: float | Array,
    quenches: int = 0,
) -> Packed:
    """Cool `count` Gibbs chains geometrically from random points; then `quenches` sweeps at 0."""
    (start_key, chain_key), hot, cold = split_key(key), jnp.float32(hot), jnp.float32(cold)
    # Setting a bit changes the energy by 2 (fields + couplings s), where s = 2 x - 1.
    halved = Dense(params.fields - params.couplings.sum(1), 2 * params.couplings)

    def temperature(sweep: Array) -> Array:
        done = (sweep + 1).astype(jnp.float32) / sweeps.astype(jnp.float32)
        return jnp.where(sweep < sweeps, hot * (cold / hot) ** done, 0) / 2 / params.unit

    rows = halved.to_layout(unpack(uniform(start_key, len(params.fields), count)).T)
    rows = anneal(chain_key, halved, rows, (sweeps > 0) * (sweeps + quenches), temperature, GIBBS)
    return pack(halved.from_layout(rows).T)


def _energies(score: Score) -> Array:
    """Return float32 `-ln f`, with f scaled from 1/2 for the worst point to 1 for the best."""
    eligible = jnp.where(score.feasible.any(), score.feasible, score.informative)
    shortfall = score.shortfall(eligible)
    eligible &= jnp.isfinite(shortfall)
    share = shortfall / jnp.maximum(jnp.where(eligible, shortfall, 0).max(), 1e-30)
    return -jnp.log1p(-jnp.where(eligible, share, 1) / 2)


def _least_squares(data: Data, used: Array, energies: Array) -> Array:
    """Fit `energies` in [0, 1), up to a factor, by the `used` `[m]` of the variables of `data`.

    Each is a term that is -1 where it is set, and else 1.
    """
    terms, real = data.points, True if data.real is None else data.real
    grid = jnp.minimum(2**30 // (size := jnp.int32(value_of(data.size))), 2**20)
    gram = 1 - pair_distances(terms).astype(jnp.float32) * data.of_count(lambda count: 2 / count)
    whole = jnp.where(real, jnp.round(energies * grid).astype(jnp.int32), 0)
    whole = jnp.where(real, whole - whole.sum(dtype=jnp.int32) // jnp.maximum(data.count, 1), 0)
    moments = jnp.sum((1 - 2 * unpack(terms).T) * whole, 1, dtype=jnp.int32).astype(jnp.float32)
    # A slight ridge settles terms that the points cannot tell apart.
    gram = jnp.where(used[:, None] & used, gram, 0) + 1e-3 * jnp.eye(len(used), dtype=jnp.float32)
    return jnp.linalg.solve(gram, jnp.where(used, moments, 0) * reciprocal(size * grid))
