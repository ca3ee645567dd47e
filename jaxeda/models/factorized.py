"""A junction tree whose structure the user knows."""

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
from jaxeda.models.inference.junction_tree import JunctionTree
from jaxeda.models.inference.messages import fit_on_tour, pairs_within
from jaxeda.models.network import Network, NetworkModel
from jaxeda.models.tables import empirical_tables, uniform_tables


class FactorizedParams(Pytree, tag="factorized-params"):
    """A distribution on a junction tree.

    Attributes:
        junction_tree: its C cliques, of up to k bits.
        tables: float32 `[C, 2 ** k]`, the cliques' distributions.
        error: the most by which a pair's marginal or a separator is off; 0 if they are empirical.
        network: the form in which it is sampled.
    """

    junction_tree: JunctionTree
    tables: Array
    error: Array
    network: Network

    def to_networkx(self) -> Any:
        """Return the junction tree's graph."""
        return self.junction_tree.to_networkx()


class Factorized(NetworkModel):
    """A distribution on a junction tree around given sets of variables. Needs NetworkX.

    The sets may overlap and form cycles. The Boltzmann distribution of a sum of functions of them
    has exactly this form.

    Args:
        subsets: the sets of variables, counted from 0. A bit in none is independent. Sets that
            lead to a clique of more than 16 bits are refused.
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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            subsets=checks.subsets(self.subsets),
            max_entropy=checks.switch("max_entropy", self.max_entropy),
            sweeps=checks.integer("sweeps", self.sweeps),
        )
        JunctionTree.covering(self.subsets)

    def init(self, key: Array, blank: Data) -> FactorizedParams:
        n = blank.points.num_bits
        tree = jax.tree.map(jnp.asarray, JunctionTree.covering(self.subsets, n))
        network = Network.uniform(n, tree.cliques.shape[1] - 1)
        return FactorizedParams(tree, uniform_tables(tree.cliques), jnp.float32(0), network)

    def fit_packed(self, key: Array, data: Data) -> FactorizedParams:
        host = JunctionTree.covering(self.subsets, data.points.num_bits)
        tree = jax.tree.map(jnp.asarray, host)
        if self.max_entropy:
            pairs = pairs_within(tree.cliques)
            marginals = empirical_tables(data, pairs, self.pseudo_counts)
            tables, error = fit_on_tour(tree, pairs, marginals, self.sweeps)
        else:
            tables, error = empirical_tables(data, tree.cliques, self.pseudo_counts), jnp.float32(0)
        # Each variable is drawn where it first appears.
        variables, first = np.unique(host.cliques, return_index=True)
        first = first[variables >= 0]
        order, home = jnp.asarray(np.argsort(first), jnp.int32), first // host.cliques.shape[1]
        network = self._chain_rule(data, order, tree.cliques[home], tables[home])
        return FactorizedParams(tree, tables, error, network)

    def working_bytes(self, num_bits: int) -> int:
        return 32 * num_bits << JunctionTree.covering(self.subsets, num_bits).cliques.shape[1]
