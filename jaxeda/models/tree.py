"""The Chow-Liu tree: each variable depends on at most one other."""

from typing import Any

from jax import Array

from jaxeda._core import graphs
from jaxeda._core.pytree import Pytree
from jaxeda.models.base import Data
from jaxeda.models.categorical import widest_tables
from jaxeda.models.domains import BITS, Domains
from jaxeda.models.learning.skeleton import break_ties, dependence, spanning_tree
from jaxeda.models.network import Network, NetworkModel, families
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
        network = self._uniform(blank, 2)
        return TreeParams(network) if isinstance(network, Network) else network

    def fit_packed(self, key: Array, data: Data) -> Any:
        order, links = spanning_tree(break_ties(key, dependence(data)))
        domains = self._domains(data.space)
        edges = domains.in_order(families(links[:, None]))
        tables = empirical_tables(data, edges, self.pseudo_counts, domains)
        network = self._chain_rule(data, order, edges, tables)
        return TreeParams(network) if isinstance(network, Network) else network

    def _domains(self, space: Space | None) -> Domains:
        return BITS if space is None else widest_tables(space, 2)

    def working_bytes(self, num_bits: int) -> int:
        return 12 * num_bits**2
