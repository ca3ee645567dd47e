"""The Chow-Liu tree: each bit depends on at most one other."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxeda._core import graphs
from jaxeda._core.pytree import Pytree
from jaxeda.models import categorical
from jaxeda.models.base import Data
from jaxeda.models.categorical import CategoricalParams
from jaxeda.models.learning.skeleton import break_ties, dependence, spanning_tree
from jaxeda.models.network import Network, NetworkModel
from jaxeda.models.tables import empirical_tables
from jaxeda.spaces import Space


class TreeParams(Pytree, graphs.HasParents, tag="tree-params"):
    """A tree, as the `network` that is sampled."""

    network: Network

    @property
    def parents(self) -> Array:
        """int32 `[num_bits, 1]`: each variable's parent, or -1."""
        return self.network.contexts


class Tree(NetworkModel):
    """The tree of greatest likelihood (Chow and Liu, 1968), rooted at variable 0.

    Its edges are a maximum spanning tree on mutual information, with ties broken at random.

    Args:
        pseudo_counts, margin: as in `Independent`. They affect the tables, not the edges.

    >>> import jax
    >>> bits = [[0, 0, 0], [1, 1, 1]] * 3 + [[0, 1, 0], [1, 0, 0]]
    >>> sorted(Tree().fit(jax.random.key(0), bits).to_networkx().edges)
    [(0, 2), (2, 1)]
    """

    _takes_categories = True

    def init(self, key: Array, blank: Data) -> Any:
        if blank.space is not None:
            return CategoricalParams.uniform(blank.space, with_parents=True)
        return TreeParams(Network.uniform(blank.points.num_bits, 1))

    def fit_packed(self, key: Array, data: Data) -> Any:
        if data.space is not None:
            return self._fit_categories(key, data, data.space)
        order, links = spanning_tree(break_ties(key, dependence(data)))
        edges = jnp.stack([jnp.arange(len(links), dtype=jnp.int32), links], 1)
        tables = empirical_tables(data, edges, self.pseudo_counts)
        return TreeParams(self._chain_rule(data, order, edges, tables))

    def _fit_categories(self, key: Array, data: Data, space: Space) -> CategoricalParams:
        joint = jnp.einsum("sua,svb->uavb", *categorical.one_hot(data), precision="highest")
        order, links = spanning_tree(break_ties(key, categorical.information(joint)))
        counts = joint[jnp.maximum(links, 0), :, jnp.arange(len(links))]  # [V, parent's, own]
        # The root, and a value of the parent that was never seen, get the variable's own counts.
        is_alone = (links < 0)[:, None, None] | (counts.sum(2, keepdims=True) == 0)
        counts = jnp.where(is_alone, counts.sum(1, keepdims=True), counts)
        tables = categorical.chances(space, counts, self.pseudo_counts)
        tables = categorical.within_margin(space, tables, self.margin)
        return CategoricalParams(space, order, links[:, None], tables)

    def working_bytes(self, num_bits: int) -> int:
        return 12 * num_bits**2
