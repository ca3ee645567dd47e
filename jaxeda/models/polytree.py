"""The polytree of PADA2, with both of its samplers."""

import math
from dataclasses import KW_ONLY
from itertools import combinations
from typing import Literal

import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks, graphs
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import split_key
from jaxeda.bits.packed import gather
from jaxeda.models.base import Data
from jaxeda.models.inference.junction_tree import JunctionTree
from jaxeda.models.inference.messages import fit_apart, fit_on_tour, pairs_within
from jaxeda.models.inference.proportional_fitting import Fit, fit_table
from jaxeda.models.learning import orientation
from jaxeda.models.learning.skeleton import break_ties, dependence, spanning_tree
from jaxeda.models.network import MAX_PARENTS, Network, NetworkModel, families, positions_in
from jaxeda.models.tables import empirical_tables, uniform_tables


class PolytreeParams(Pytree, graphs.HasParents, tag="polytree-params"):
    """A polytree over n bits, and its junction tree.

    Attributes:
        parents: int32 `[n, k]`, each variable's parents; -1 is padding.
        junction_tree: has a clique for each variable, which lists it and then its parents.
        tables: float32 `[n, 2 ** (k + 1)]`, the cliques' distributions.
        error: the most by which a pair's marginal in them is off; 0 for "pls".
        network: the form in which it is sampled.
    """

    parents: Array
    junction_tree: JunctionTree
    tables: Array
    error: Array
    network: Network


class Polytree(NetworkModel):
    """A Bayesian network without undirected cycles, learned from the marginals of pairs.

    The skeleton is `Tree`'s. X - Z - Y becomes X -> Z <- Y where X and Y seem independent, the
    least dependent pairs first, and the other edges are directed at random.

    Args:
        sampler: "mes" gives each family the table of greatest entropy that fits all its pairs, and
            samples along the junction tree. "pls" samples each bit given its parents, with the
            frequencies in the data, and 1/2 in a context that the data lack.
        max_parents: at most 10.
        threshold: M points show X and Y as independent if `2 M MI(X, Y)`, in nats, is below this.
            The default is the 5% level of chi-squared. Weights count as numbers of points.
        sweeps: of IPF, for "mes".
        tour: fit the cliques along the paper's closed tour with messages, not all at once. That
            is slower, and converges to the same model.
        pseudo_counts, margin: as in `Independent`. They affect the tables, not the edges.

    >>> import jax
    >>> both = [[x, y, x & y] for x in (0, 1) for y in (0, 1)] * 10
    >>> sorted(Polytree().fit(jax.random.key(0), both).to_networkx().edges)
    [(0, 2), (1, 2)]
    """

    _: KW_ONLY
    sampler: Literal["mes", "pls"] = static(default="mes")
    max_parents: int = static(default=3)
    threshold: float | Array = 3.841
    sweeps: int = static(default=10)
    tour: bool = static(default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampler not in ("mes", "pls"):
            raise ValueError(f"sampler must be 'mes' or 'pls', got {self.sampler!r}.")
        self._set(
            max_parents=checks.integer("max_parents", self.max_parents, maximum=MAX_PARENTS),
            threshold=checks.rate("threshold", self.threshold, maximum=math.inf),
            sweeps=checks.integer("sweeps", self.sweeps),
            tour=checks.switch("tour", self.tour),
        )

    def init(self, key: Array, blank: Data) -> PolytreeParams:
        network = Network.uniform(blank.points.num_bits, self.max_parents)
        tree = JunctionTree(families(network.contexts), network.order - 1)
        tables = uniform_tables(tree.cliques)
        return PolytreeParams(network.contexts, tree, tables, jnp.float32(0), network)

    def fit_packed(self, key: Array, data: Data) -> PolytreeParams:
        order, links, arcs = self._learn_structure(key, data)
        parents = orientation.list_parents(links, arcs, self.max_parents)
        # Families share a variable exactly where the skeleton has an edge, so it is their tree too.
        position, above = positions_in(order), gather(links, order)
        cliques = gather(families(parents), order)
        tree = JunctionTree(cliques, jnp.where(above < 0, -1, position[above]))
        tables, error = self._fit_cliques(data, tree)
        if self.sampler == "pls":
            order, home = orientation.ancestral_order(links, arcs), position
        else:  # A variable first appears in the family that holds its edge towards the root.
            home = jnp.where(arcs[: len(links)], position[links], position)
        network = self._chain_rule(data, order, gather(tree.cliques, home), gather(tables, home))
        return PolytreeParams(parents, tree, tables, error, network)

    def working_bytes(self, num_bits: int) -> int:
        return 32 * num_bits**2 + (64 * num_bits << self.max_parents)

    def _learn_structure(self, key: Array, data: Data) -> tuple[Array, Array, Array]:
        """Return the skeleton as `spanning_tree` does, and which of its arcs are chosen."""
        tie_key, direction_key = split_key(key)
        scores = dependence(data)
        keys = break_ties(tie_key, scores)
        order, links = spanning_tree(keys)
        costs = jnp.where(scores < self.threshold, keys, orientation.NEVER)
        arcs = orientation.orient_colliders(links, costs, self.max_parents)
        return order, links, orientation.orient_rest(direction_key, links, arcs, self.max_parents)

    def _fit_cliques(self, data: Data, tree: JunctionTree) -> Fit:
        if self.sampler == "pls":
            return Fit(empirical_tables(data, tree.cliques, self.pseudo_counts), jnp.float32(0))
        (n, width), pairs = tree.cliques.shape, pairs_within(tree.cliques)
        marginals = empirical_tables(data, pairs, self.pseudo_counts)
        if self.tour:
            return fit_on_tour(tree, pairs, marginals, self.sweeps)
        # A separator is one variable, whose marginal the pairs fix, so messages would add nothing.
        if width > 4:  # The unrolled sweep below is faster, but slow to compile for wide cliques.
            return fit_apart(tree.cliques, pairs, marginals, self.sweeps)
        targets = list(marginals.transpose(1, 2, 0).reshape(-1, 2, 2, n))
        slots = tuple(combinations(range(width), 2))
        tables, error = fit_table((2,) * width, slots, targets, self.sweeps)
        return Fit(tables.reshape(-1, n).T, error)
