"""The linkage tree: bits clustered by how much they share, as masks for mixing."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import graphs
from jaxeda._core.pytree import Pytree
from jaxeda.bits import popcount, random_words, unpack_last_axis
from jaxeda.bits.packed import gather
from jaxeda.bits.ranking import ascending
from jaxeda.bits.rows import single_rows


class Linkage(Pytree, tag="linkage"):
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
        masks = jnp.concatenate([single_rows(n), clusters])
        sizes = popcount(masks).astype(jnp.uint32)
        tiebreak = random_words(key, jnp.arange(2 * n)) >> n.bit_length()
        # Size 0 wraps to the end.
        order = ascending((sizes - 1) << (32 - n.bit_length()) | tiebreak)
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
