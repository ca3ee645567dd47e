"""Clustering bits by how much information they share, for the linkage tree."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import while_any
from jaxeda.bits import Packed, count_ones, materialise, pack
from jaxeda.bits.counting import pair_counts
from jaxeda.bits.packed import gather
from jaxeda.bits.rows import order_by_likeness, single_rows, spread
from jaxeda.bits.sampling import symmetric_words

_FAR = np.int32(2**31 - 1)


WINDOW, MOST_BITS = 512, 1024
"""Beyond `MOST_BITS`, bits are clustered in windows, so that time and memory stay linear."""


def linkage_clusters(key: Array, points: Packed, count: Array) -> Array:
    """Return the clusters `[n, words]` of the bits of the first `count` points; some are empty."""
    n = points.num_bits
    if n <= MOST_BITS:
        return cluster(key, distances(points, count))

    def of_window(variables: Array) -> Array:
        clusters = cluster(key, distances(points.padded(0, 1)[variables], count))
        return spread(clusters, variables, n)

    order = jnp.pad(order_by_likeness(key, points, count), (0, -n % WINDOW), constant_values=n)
    clusters = lax.map(of_window, order.reshape(-1, WINDOW))
    return clusters.reshape(len(order), -1)[:n]


def agreements(positions: Array, count: Array) -> tuple[Packed, Array]:
    """Turn the first `count` of some points `[size, V]` of categories into bits to cluster.

    Each new individual is a pair of points, with a 1 where they agree. Variables that change
    together agree together, and no table grows with their numbers of values. Returns the pairs,
    and how many of them are real.
    """
    gap, first = jnp.divmod(jnp.arange(4 * len(positions), dtype=jnp.int32), jnp.maximum(count, 1))
    real = jnp.minimum(count * (count // 2), len(first))
    second = (first + gap + 1) % jnp.maximum(count, 1)
    agree = gather(positions, first) == gather(positions, second)
    return pack(agree & (jnp.arange(len(first)) < real)[:, None]), real


def distances(points: Packed, count: Array) -> Array:
    """Return float32 `[n, n]`, `2 - (H(i) + H(j)) / H(i, j)`: 0 for copies, 1 if independent.

    Only `count` of the points are real, and the others all zeros. Entropies are sums of whole
    numbers from a table, so that no compiler rounds them differently.
    """
    terms = np.arange(points.size + 1) * np.log(np.maximum(np.arange(points.size + 1), 1))
    table = jnp.asarray(np.round(terms * 2**29 / terms[-1]).astype(np.int32))

    def entropy(*counts: Array) -> Array:
        return gather(table, count) - sum((gather(table, each) for each in counts), jnp.int32(0))

    ones, ((n00, n01), (n10, n11)) = count_ones(points), pair_counts(points, count)
    alone, joint = materialise(entropy(ones, count - ones)), entropy(n00, n01, n10, n11)
    ratio = (alone[:, None] + alone).astype(jnp.float32) / joint.astype(jnp.float32)
    return jnp.where((n01 + n10 == 0) | (n00 + n11 == 0), 0, jnp.clip(2 - ratio, 0, 1))


def cluster(key: Array, distances: Array) -> Array:
    """Return the clusters `[n, words]` of average linkage (UPGMA), as masks; some are empty.

    Each round merges all pairs that are each other's nearest, which gives the same tree as merging
    one at a time. The root is left out, and so is a cluster that merges again at distance 0.
    """
    n = len(distances)
    variables, shift = jnp.arange(n, dtype=jnp.int32), n.bit_length()
    scale = max(1, min(2**16, 2**32 // n**2))  # Whole sums stay exactly symmetric.
    spare = min(max(4, shift - 3), 8)  # With too little noise, many copies take many rounds.
    noise = materialise((symmetric_words(key, n) >> (32 - spare)).astype(jnp.int32))

    def merge(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        sums, sizes, members, nodes, clusters = carry
        # A key holds a mean distance, noise to break its ties, and whose it is.
        shares = materialise(1 / jnp.maximum(sizes, 1).astype(jnp.float32))
        means = sums.astype(jnp.float32) * (shares[:, None] * shares)
        means *= 2 ** (30 - spare - shift) / scale
        keys = (((means.astype(jnp.int32) << spare) + noise) << shift) | variables[:, None]
        is_pair = (sizes[:, None] > 0) & (variables[:, None] != variables)
        keys = jnp.where(is_pair, keys, _FAR).min(0)
        nearest = jnp.where((sizes > 0) & (keys < _FAR), keys & (2**shift - 1), variables)
        partner = materialise(jnp.where(gather(nearest, nearest) == variables, nearest, variables))
        grows, goes = partner > variables, partner < variables

        def added(rows: Array) -> Array:
            return materialise(jnp.where(grows[:, None], rows + gather(rows, partner), rows))

        merged, size = members | gather(members, partner), sizes + gather(sizes, partner)
        # A cluster is stored in the row of the partner that went, and `nodes` remembers which.
        dropped = jnp.where((grows | goes) & (keys >> (shift + spare) == 0), nodes, n)
        clusters = clusters.at[dropped].set(0, mode="drop")
        clusters = jnp.where((goes & (size < n))[:, None], merged, clusters)
        sizes = jnp.where(grows, size, jnp.where(goes, 0, sizes))
        return added(added(sums).T), sizes, merged, jnp.where(grows, partner, nodes), clusters

    sums, singles = materialise(jnp.round(distances * scale).astype(jnp.int32)), single_rows(n)
    sums = jnp.minimum(sums, sums.T)  # Rounding must not leave a ring of nearest neighbours.
    sizes, nodes = jnp.ones(n, jnp.int32), jnp.full(n, n, jnp.int32)
    start: tuple[Array, ...] = sums, sizes, singles, nodes, jnp.zeros_like(singles)
    return while_any(lambda carry: carry[1].max() < n, merge, start, stride=4)[-1]
