"""A junction tree whose structure the user knows."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.pytree import Pytree, static
from jaxeda.models.base import Data
from jaxeda.models.categorical import CategoricalParams, digits
from jaxeda.models.domains import BITS, MAX_WIDTH, Domains
from jaxeda.models.inference.junction_tree import JunctionTree, assemble
from jaxeda.models.inference.messages import fit_on_tour, pairs_within
from jaxeda.models.inference.proportional_fitting import Subsets
from jaxeda.models.network import Network, NetworkModel
from jaxeda.models.tables import empirical_tables, uniform_tables
from jaxeda.spaces import Categories, Space

_MOST_ENTRIES = 2**MAX_WIDTH  # In a table over categories.


class FactorizedParams(Pytree, tag="factorized-params"):
    """A distribution on a junction tree.

    Attributes:
        junction_tree: its C cliques, of up to k variables.
        tables: float32 `[C, entries]`, the cliques' distributions: `2 ** k` entries on bits.
        error: the most by which a pair's marginal or a separator is off; 0 if they are empirical.
        network: the form in which it is sampled.
        capped: on categories, whether the limit on a table's size has made a clique smaller.
    """

    junction_tree: JunctionTree
    tables: Array
    error: Array
    network: Network | CategoricalParams
    capped: Array | None = None

    def to_networkx(self) -> Any:
        """Return the junction tree's graph."""
        return self.junction_tree.to_networkx()


class Factorized(NetworkModel):
    """A distribution on a junction tree around given sets of variables. Needs NetworkX.

    The sets may overlap and form cycles. The Boltzmann distribution of a sum of functions of them
    has exactly this form.

    On categories, a clique's table has at most 65,536 entries. Where one would be larger, variables
    are drawn given fewer of the others, and `capped` says so.

    Args:
        subsets: the sets of variables, counted from 0. One in none is independent. Sets that
            lead to a clique of more than 16 variables are refused.
        max_entropy: give the cliques the tables of greatest entropy that fit all their pairs, by
            IPF and messages along a closed tour. Otherwise they get the frequencies in the data.
        sweeps: how many tours.
        pseudo_counts, margin: as in `Independent`.

    >>> model = Factorized([[0, 1], [1, 2]])
    >>> params = model.fit(jax.random.key(0), [[0, 0, 1], [1, 1, 0], [1, 0, 0], [0, 0, 0]])
    >>> params.junction_tree.marginal(params.tables, [0, 1]).tolist()
    [[0.5, 0.0], [0.25, 0.25]]
    """

    subsets: Sequence[Sequence[int]] = static()
    _: KW_ONLY
    max_entropy: bool = static(default=False)
    sweeps: int = static(default=10)

    _takes_categories = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            subsets=checks.subsets(self.subsets),
            max_entropy=checks.switch("max_entropy", self.max_entropy),
            sweeps=checks.integer("sweeps", self.sweeps),
        )
        JunctionTree.covering(self.subsets)

    def init(self, key: Array, blank: Data) -> FactorizedParams:
        host, capped = _junction_tree(self.subsets, blank.space or blank.points.num_bits)
        tree, network = jax.tree.map(jnp.asarray, host), self._uniform(blank, host.cliques.shape[1])
        tables = uniform_tables(tree.cliques, tree.domains)
        return FactorizedParams(tree, tables, jnp.float32(0), network, jax.device_put(capped))

    def fit_packed(self, key: Array, data: Data) -> FactorizedParams:
        host, capped = _junction_tree(self.subsets, data.space or data.points.num_bits)
        tree = jax.tree.map(jnp.asarray, host)
        if self.max_entropy:
            pairs = pairs_within(tree.cliques)
            marginals = empirical_tables(data, pairs, self.pseudo_counts, tree.domains)
            tables, error = fit_on_tour(tree, pairs, marginals, self.sweeps)
        else:
            tables = empirical_tables(data, tree.cliques, self.pseudo_counts, tree.domains)
            error = jnp.float32(0)
        # Each variable is drawn where it first appears.
        order, homes = np.array(host.first_appearances(), np.int32)
        home = homes[np.argsort(order)]
        network = self._chain_rule(data, jnp.asarray(order), tree.cliques[home], tables[home])
        return FactorizedParams(tree, tables, error, network, jax.device_put(capped))

    def working_bytes(self, num_bits: int) -> int:
        return 32 * num_bits << JunctionTree.covering(self.subsets, num_bits).cliques.shape[1]

    def _domains(self, space: Space | None) -> Domains:
        return BITS if space is None else _junction_tree(self.subsets, space)[0].domains


@functools.lru_cache(maxsize=16)
def _junction_tree(subsets: Subsets, space: Space | int) -> tuple[JunctionTree, bool | None]:
    """Return the tree over a space's `digits`, or over so many bits; and `capped`."""
    if isinstance(space, int):
        return JunctionTree.covering(subsets, space), None
    whole, split = JunctionTree.covering(subsets, counts=space.counts), digits(space)
    alone = (
        digits(Categories((c,), (o,))) for c, o in zip(space.counts, space.ordered, strict=True)
    )
    ends = np.cumsum([0, *(len(each.counts) for each in alone)]).tolist()

    def in_digits(sets: Sequence[Sequence[int]]) -> Subsets:
        return tuple(tuple(d for v in s if v >= 0 for d in range(*ends[v : v + 2])) for s in sets)

    tree = assemble(in_digits(whole.cliques), whole.parents.tolist(), split.counts)
    limited = tree.domains.limited(_MOST_ENTRIES)
    is_capped = limited != tree.domains
    return tree.thinned(limited, in_digits(subsets)) if is_capped else tree, is_capped
