"""BOA's Bayesian network, with a full table for each variable."""

from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks, graphs
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits.patterns import pattern_masks
from jaxeda.models.base import Data
from jaxeda.models.learning.edge_search import add_parent, grow, split_cost, split_scorer
from jaxeda.models.network import MAX_PARENTS, Network, NetworkModel, families
from jaxeda.models.tables import empirical_tables


class BayesianNetworkParams(Pytree, graphs.HasParents, tag="bayesian-network-params"):
    """The `network`, and whether this fit or an earlier one was `capped` by `max_parents`."""

    network: Network
    capped: Array

    @property
    def parents(self) -> Array:
        """int32 `[num_bits, max_parents]`: each variable's parents; -1 is padding."""
        return self.network.contexts


class BayesianNetwork(NetworkModel):
    """A network grown from no edges by adding the one that most raises the K2 score.

    Args:
        max_parents: at most 10. Time doubles with each.
        penalty: each further parameter costs this many times half of log2 M bits, for M points.
        pseudo_counts, margin: as in `Independent`. They affect the tables, not the edges.

    >>> both = [[x, y, x & y] for x in (0, 1) for y in (0, 1)] * 50
    >>> model = BayesianNetwork()
    >>> model.log_prob(model.fit(jax.random.key(0), both), [1, 1, 0]).item()
    -inf
    """

    _: KW_ONLY
    max_parents: int = static(default=4)
    penalty: float | Array = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            max_parents=checks.integer("max_parents", self.max_parents, maximum=MAX_PARENTS),
            penalty=checks.rate("penalty", self.penalty),
        )

    def init(self, key: Array, blank: Data) -> BayesianNetworkParams:
        network = Network.uniform(blank.points.num_bits, self.max_parents)
        return BayesianNetworkParams(network, jnp.bool_(False))

    def fit_packed(self, key: Array, data: Data) -> BayesianNetworkParams:
        points = data.unweighted("BayesianNetwork")
        n, cost = points.num_bits, split_cost(data, self.penalty)
        split_gains, members = split_scorer(points), data.members

        def gains(child: Array, parents: Array) -> Array:
            leaves = pattern_masks(points, parents[None])[0] & members
            total = split_gains(child, leaves).sum(0, dtype=jnp.int32)
            return total - (cost << jnp.sum(parents >= 0, dtype=jnp.int32))

        def extend(parents: Array, child: Array, parent: Array) -> tuple[Array, Array]:
            inside = jnp.minimum(child, n - 1)
            own, _ = add_parent(parents[inside], parent)
            row = jnp.where(own[-1] < 0, gains(inside, own[:-1]), 0)
            return parents.at[child].set(own, mode="drop"), row

        orphans = jnp.full((n, self.max_parents), -1, jnp.int32)
        first_gains = jax.lax.map(lambda child: gains(child, orphans[0, :0]), jnp.arange(n))
        parents, order = grow(orphans, first_gains, extend)
        tables = empirical_tables(data, families(parents), self.pseudo_counts)
        network = self._chain_rule(data, order, families(parents), tables)
        return BayesianNetworkParams(network, data.or_capped(parents[:, -1] >= 0))

    def working_bytes(self, num_bits: int) -> int:
        return 12 * num_bits**2 + (64 * num_bits << self.max_parents)
