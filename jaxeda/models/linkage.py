"""The linkage tree: bits clustered by how much they share, as masks for mixing."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import graphs
from jaxeda._core.lockstep import while_any
from jaxeda._core.pytree import Pytree
from jaxeda.bits import (
    Packed,
    count_ones,
    materialise,
    pack_last_axis,
    random_words,
    unpack_last_axis,
)
from jaxeda.bits.counting import pair_counts
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import symmetric_words

_FAR = np.int32(2**31 - 1)


class Linkage(Pytree):
    """Sets of the n bits, the smallest first.

    Attributes:
        masks: uint32 `[2n, ceil(n / 32)]`; bit v of a row says whether variable v is in the set.
        count: how many rows are in use; the others are empty.
    """

    masks: Array
    count: Array

    @classmethod
    def of(cls, key: Array, clusters: Array) -> Self:
        """Join the single bits and the `clusters` `[n, words]` that are not empty."""
        n = len(clusters)
        masks = jnp.concatenate([_singles(n), clusters])
        sizes = lax.population_count(masks).sum(1, dtype=jnp.uint32)
        luck = random_words(key, jnp.arange(2 * n)) >> n.bit_length()
        order = jnp.argsort((sizes - 1) << (32 - n.bit_length()) | luck)  # Size 0 wraps to the end.
        return cls(gather(masks, order), jnp.sum(sizes > 0, dtype=jnp.int32))

    def sets(self) -> list[tuple[int, ...]]:
        """Return the sets of one run, as tuples of variables."""
        rows = graphs.one_run(unpack_last_axis(jnp.asarray(self.masks)), 2)
        return [tuple(np.flatnonzero(row).tolist()) for row in rows if any(row)]

    def to_networkx(self) -> Any:
        """Return a `DiGraph` of the sets, with an edge from each to the largest ones inside it."""
        graph, top = graphs.networkx().DiGraph(), dict[int, tuple[int, ...]]()
        for members in self.sets():
            graph.add_node(members)
            graph.add_edges_from((members, top[v]) for v in members if v in top)
            top |= dict.fromkeys(members, members)
        return graph


def distances(points: Packed, count: Array) -> Array:
    """Return float32 `[n, n]`, `2 - (H(i) + H(j)) / H(i, j)`: 0 for copies, 1 if independent.

    Only `count` of the points are real, and the others all zeros.
    """
    total = count.astype(jnp.float32)

    def entropy(counts: Array) -> Array:
        counts = counts.astype(jnp.float32)
        return counts * jnp.log(total / jnp.maximum(counts, 1))

    ones, ((n00, n01), (n10, n11)) = count_ones(points), pair_counts(points, count)
    alone = materialise(entropy(ones) + entropy(count - ones))
    joint = (entropy(n11) + entropy(n00)) + (entropy(n01) + entropy(n10))
    copies = (n01 + n10 == 0) | (n00 + n11 == 0)
    return jnp.where(copies, 0, jnp.clip(2 - (alone[:, None] + alone) / joint, 0, 1))


def cluster(key: Array, distances: Array) -> Array:
    """Return the clusters `[n, words]` of average linkage (UPGMA), as masks; some are empty.

    Each round merges all pairs that are each other's nearest, which gives the same tree as merging
    one at a time. The root is left out, and so is a cluster that merges again at distance 0.
    """
    n = len(distances)
    variables, shift = jnp.arange(n, dtype=jnp.int32), n.bit_length()
    scale = max(1, min(2**16, 2**32 // n**2))  # Whole sums stay exactly symmetric.
    noise = materialise((symmetric_words(key, n) >> 28).astype(jnp.int32))

    def merge(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        sums, sizes, members, nodes, clusters = carry
        # A key holds a mean distance, noise to break its ties, and whose it is.
        shares = materialise(1 / jnp.maximum(sizes, 1).astype(jnp.float32))
        means = sums.astype(jnp.float32) * (shares[:, None] * shares) * (2 ** (26 - shift) / scale)
        keys = (((means.astype(jnp.int32) << 4) + noise) << shift) | variables[:, None]
        keys = jnp.where((sizes[:, None] > 0) & (variables[:, None] != variables), keys, _FAR).min(
            0
        )
        nearest = jnp.where((sizes > 0) & (keys < _FAR), keys & (2**shift - 1), variables)
        partner = materialise(jnp.where(gather(nearest, nearest) == variables, nearest, variables))
        grows, goes = partner > variables, partner < variables

        def added(rows: Array) -> Array:
            return materialise(jnp.where(grows[:, None], rows + gather(rows, partner), rows))

        merged, size = members | gather(members, partner), sizes + gather(sizes, partner)
        # A cluster is stored in the row of the partner that went, and `nodes` remembers which.
        dropped = jnp.where((grows | goes) & (keys >> (shift + 4) == 0), nodes, n)
        clusters = jnp.where(
            (goes & (size < n))[:, None], merged, clusters.at[dropped].set(0, mode="drop")
        )
        sizes = jnp.where(grows, size, jnp.where(goes, 0, sizes))
        return added(added(sums).T), sizes, merged, jnp.where(grows, partner, nodes), clusters

    sums, singles = jnp.round(distances * scale).astype(jnp.int32), _singles(n)
    sums = jnp.minimum(sums, sums.T)  # Rounding must not leave a ring of nearest neighbours.
    start: tuple[Array, ...] = (
        sums,
        jnp.ones(n, jnp.int32),
        singles,
        jnp.full(n, n, jnp.int32),
        jnp.zeros_like(singles),
    )
    return while_any(lambda carry: carry[1].max() < n, merge, start, stride=4)[-1]


def _singles(n: int) -> Array:
    return pack_last_axis(jnp.eye(n, dtype=bool))
