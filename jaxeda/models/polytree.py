"""The polytree of PADA2, with both of its samplers."""

import math
from dataclasses import KW_ONLY
from itertools import combinations
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks, graphs
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import materialise, split_key
from jaxeda.bits.fusion import whole_vectors
from jaxeda.bits.packed import gather
from jaxeda.models.base import Data
from jaxeda.models.categorical import CategoricalParams, for_pair_search, widest_tables
from jaxeda.models.domains import BITS, Domains
from jaxeda.models.inference.junction_tree import JunctionTree
from jaxeda.models.inference.messages import fit_apart, fit_on_tour, pairs_within
from jaxeda.models.inference.proportional_fitting import Fit, fit_table
from jaxeda.models.learning import orientation
from jaxeda.models.learning.skeleton import (
    break_ties,
    dependence,
    seems_independent,
    spanning_tree,
    without_noise,
)
from jaxeda.models.network import MAX_PARENTS, Network, NetworkModel, families
from jaxeda.models.tables import empirical_tables, uniform_tables
from jaxeda.spaces import Space
from jaxeda.spaces.permutation import inverse

_MOST_ENTRIES = 2**13  # In a table over categories. Each sweep of IPF goes over it for every pair.


class PolytreeParams(Pytree, graphs.HasParents, tag="polytree-params"):
    """A polytree over n variables, and its junction tree.

    Attributes:
        parents: int32 `[n, k]`, each variable's parents; -1 is padding.
        junction_tree: has a clique for each variable, which lists it and then its parents. Where
            their numbers of values differ, those with more come first.
        tables: float32 `[n, entries]`, the cliques' distributions: `2 ** (k + 1)` entries on bits.
        error: the most by which a pair's marginal in them is off; 0 for "pls".
        network: the form in which it is sampled.
        capped: on categories, whether the limit on a table's size has cost any fit a parent.
    """

    parents: Array
    junction_tree: JunctionTree
    tables: Array
    error: Array
    network: Network | CategoricalParams
    capped: Array | None = None


class Polytree(NetworkModel):
    """A Bayesian network without undirected cycles, learned from the marginals of pairs.

    The skeleton is `Tree`'s. X - Z - Y becomes X -> Z <- Y where X and Y seem independent, the
    least dependent pairs first, and the other edges are directed at random.

    On categories, a family's table has at most 8,192 entries, unless it is a pair: up to 9 values
    allow three parents, and up to 20 allow two. `capped` says when that limit took effect. An edge
    with under 5 points for each pair of values is left out, unless its dependence is beyond chance.

    Args:
        sampler: "mes" gives each family the table of greatest entropy that fits all its pairs, and
            samples along the junction tree. "pls" samples each variable given its parents, with
            the frequencies in the data. In a context that the data lack, a bit gets 1/2, and a
            category its own frequencies.
        max_parents: at most 10.
        threshold: M points show two bits as independent if `2 M MI(X, Y)`, in nats, is below this.
            The default is the 5% level of chi-squared. Variables that show r and c values are
            tested at the same level, with `(r - 1) (c - 1)` degrees of freedom. Weights count as
            numbers of points.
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

    _takes_categories = True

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
        domains = self._domains(blank.space)
        network = self._uniform(blank, width := len(domains.radices[: self.max_parents + 1]))
        parents = jnp.full((len(network.order), width - 1), -1, jnp.int32)
        tree = JunctionTree(families(parents), network.order - 1, domains)
        tables = uniform_tables(tree.cliques, domains)
        capped = None if blank.space is None else jnp.bool_(False)
        return PolytreeParams(parents, tree, tables, jnp.float32(0), network, capped)

    def fit_packed(self, key: Array, data: Data) -> PolytreeParams:
        domains = self._domains(data.space)
        order, links, arcs, capped = self._learn_structure(key, data, domains)
        parents = orientation.list_parents(
            links, arcs, len(domains.radices[1:][: self.max_parents])
        )
        # Families share a variable exactly where the skeleton has an edge, so it is their tree too.
        position, above = inverse(order), gather(links, order)
        cliques = gather(domains.in_order(families(parents)), order)
        tree = JunctionTree(cliques, jnp.where(above < 0, -1, position[above]), domains)
        tables, error = self._fit_cliques(data, tree)
        if self.sampler == "pls":
            order, home = orientation.ancestral_order(links, arcs), position
        else:  # A variable first appears in the family that holds its edge towards the root.
            home = jnp.where(arcs[: len(links)], position[links], position)
        network = self._chain_rule(data, order, gather(tree.cliques, home), gather(tables, home))
        return PolytreeParams(parents, tree, tables, error, network, capped)

    def working_bytes(self, num_bits: int) -> int:
        return 32 * num_bits**2 + (64 * num_bits << self.max_parents)

    def _space(self, space: Space) -> Space:
        return for_pair_search(space)

    def _domains(self, space: Space | None) -> Domains:
        if space is None:
            return BITS
        return widest_tables(space, self.max_parents + 1).limited(_MOST_ENTRIES)

    def _learn_structure(
        self, key: Array, data: Data, domains: Domains
    ) -> tuple[Array, Array, Array, Array | None]:
        """Return the skeleton as `spanning_tree` does, its chosen arcs, and `capped`."""
        tie_key, direction_key = split_key(key)
        scores = dependence(data)
        keys = break_ties(tie_key, scores)
        order, links = spanning_tree(keys)
        costs = jnp.where(seems_independent(data, scores, self.threshold), keys, orientation.NEVER)
        kept, allowed = without_noise(data, scores, links), jnp.int32(self.max_parents)
        arcs = orientation.orient_colliders(kept, costs, allowed)
        capped = None if data.space is None else data.or_capped(jnp.bool_(False))
        if data.space is not None and domains != widest_tables(data.space, self.max_parents + 1):
            allowed = _parents_that_fit(kept, domains)
            capped = data.or_capped(orientation.count_parents(kept, arcs) > allowed)
            arcs = orientation.orient_colliders(kept, costs, allowed)
        return order, links, orientation.orient_rest(direction_key, kept, arcs, allowed), capped

    def _fit_cliques(self, data: Data, tree: JunctionTree) -> Fit:
        cliques, domains = tree.cliques, tree.domains
        if self.sampler == "pls":
            return Fit(empirical_tables(data, cliques, self.pseudo_counts, domains), jnp.float32(0))
        (n, width), pairs = cliques.shape, pairs_within(cliques)
        marginals = empirical_tables(data, pairs, self.pseudo_counts, domains)
        if self.tour:
            return fit_on_tour(tree, pairs, marginals, self.sweeps)
        # A separator is one variable, whose marginal the pairs fix, so messages would add nothing.
        if width > 4:  # The unrolled sweep below is faster, but slow to compile for wide cliques.
            return fit_apart(tree, pairs, marginals, self.sweeps)
        shape, slots = domains.radices[:width], tuple(combinations(range(width), 2))
        wide = jnp.pad(marginals.transpose(1, 2, 0), [(0, 0), (0, 0), (0, whole_vectors(n) - n)])
        each_pair = zip(slots, materialise(wide).reshape(len(slots), *shape[:2], -1), strict=True)
        targets = [marginal[: shape[a], : shape[b]] for (a, b), marginal in each_pair]
        tables, error = fit_table(shape, slots, targets, self.sweeps)
        return Fit(tables[..., :n].reshape(-1, n).T, error)


def _parents_that_fit(links: Array, domains: Domains) -> Array:
    """Return int32 `[n]`: how many of its largest neighbours share a table with each variable."""
    counts, width = np.array(domains.counts, np.int32), len(domains.radices)
    is_linked = links[:, None] == np.arange(len(links))
    largest = lax.top_k(jnp.where(is_linked | is_linked.T, counts, 0), width - 1)[0]
    # Row m of a variable's candidates holds it and its m + 1 largest neighbours, by falling count.
    taken = np.tri(width - 1, width, 1, bool)
    candidates = -jnp.sort(-jnp.column_stack([counts, largest])[:, None] * taken)
    return (candidates <= np.array(domains.radices)).all(2).sum(1, dtype=jnp.int32)
