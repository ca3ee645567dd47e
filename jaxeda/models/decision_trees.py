"""hBOA's Bayesian network, with a decision tree for each variable."""

from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import Packed, count_ones, materialise
from jaxeda.bits.packed import copies, gather
from jaxeda.bits.patterns import all_patterns
from jaxeda.models.base import Data
from jaxeda.models.bayesian_network import BayesianNetworkParams
from jaxeda.models.learning.edge_search import add_parent, grow, split_cost, split_scorer
from jaxeda.models.network import MAX_PARENTS, Network, NetworkModel


class DecisionTreesParams(BayesianNetworkParams, tag="decision-trees-params"):
    """A network whose tables repeat one entry for each leaf.

    Attributes:
        capped: whether a tree reached `max_parents` or `max_splits`, in this fit or an earlier one.
        leaves: int32 `[n, 2 ** max_parents]`, the leaf that each pattern of the parents leads to.
    """

    leaves: Array


class _Forest(Pytree):
    """n trees of up to m leaves, while they grow.

    Attributes:
        parents, leaves: as in `DecisionTreesParams`.
        sizes: int32 `[n]`, how many leaves each has.
        masks: sets `[n, m]`, the points in each leaf.
        gains: int32 `[n, m, n]`, from splitting each leaf on each variable.
    """

    parents: Array
    leaves: Array
    sizes: Array
    masks: Packed
    gains: Array


class DecisionTrees(NetworkModel):
    """A network grown by repeatedly splitting the leaf that most raises the K2 score.

    Args:
        max_parents: the most variables that a tree tests; at most 10.
        max_splits: in each tree.
        penalty: a split costs this many times half of log2 M bits, for M points.
        pseudo_counts, margin: as in `Independent`. They affect the leaves, not the splits.

    >>> copies = [[x, y, x] for x in (0, 1) for y in (0, 1)] * 10
    >>> list(DecisionTrees().fit(jax.random.key(0), copies).to_networkx().edges)
    [(2, 0)]
    """

    _: KW_ONLY
    max_parents: int = static(default=10)
    max_splits: int = static(default=23)
    penalty: float | Array = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            max_parents=checks.integer("max_parents", self.max_parents, maximum=MAX_PARENTS),
            max_splits=checks.integer("max_splits", self.max_splits),
            penalty=checks.rate("penalty", self.penalty),
        )

    def init(self, key: Array, blank: Data) -> DecisionTreesParams:
        network = Network.uniform(blank.points.num_bits, self.max_parents)
        leaves = jnp.zeros(network.probabilities.shape, jnp.int32)
        return DecisionTreesParams(network, jnp.bool_(False), leaves)

    def fit_packed(self, key: Array, data: Data) -> DecisionTreesParams:
        points = data.unweighted("DecisionTrees")
        forest, order = self._grow(data)
        total, ones = count_ones(forest.masks), count_ones(forest.masks & points[:, None])
        volumes = jax.vmap(lambda row: jnp.bincount(row, length=total.shape[1]))(forest.leaves)
        prior = jnp.float32(self.pseudo_counts) * volumes.astype(jnp.float32)
        prior /= 2 ** (self.max_parents + 1)
        chances = self.chance_of_one((total - ones) + prior, ones + prior)
        probabilities = jnp.take_along_axis(chances, forest.leaves, 1)
        network = Network(order, forest.parents, probabilities, self._is_constant(data))
        capped = (forest.parents[:, -1] >= 0) | (forest.sizes > self.max_splits)
        return DecisionTreesParams(network, data.or_capped(capped), forest.leaves)

    def working_bytes(self, num_bits: int) -> int:
        return 8 * (self.max_splits + 3) * num_bits**2 + (32 * num_bits << self.max_parents)

    def _grow(self, data: Data) -> tuple[_Forest, Array]:
        points = data.points
        n, cost = points.num_bits, split_cost(data, self.penalty)
        split_gains = split_scorer(points)
        variables, patterns = jnp.arange(n, dtype=jnp.int32), all_patterns([2] * self.max_parents)

        def split(forest: _Forest, child: Array, parent: Array) -> tuple[_Forest, Array]:
            """Split the child's best leaf: its points in which `parent` is 1 form a new one."""
            inside = jnp.minimum(child, n - 1)
            gains, new = materialise((gather(forest.gains, inside), gather(forest.sizes, inside)))
            leaf = gather(gains.T, parent).argmax().astype(jnp.int32)
            parents, slot = add_parent(gather(forest.parents, inside), parent)
            leaves, mask = gather(forest.leaves, inside), forest.masks[inside, leaf]
            moves = (leaves == leaf) & (gather(jnp.asarray(patterns.T), slot.argmax()) == 1)
            # In memory first: if a later kernel still read the old masks, all would be copied.
            halves = materialise(mask.split_by(points[parent]))
            both = jnp.stack([leaf, new])
            gains = gains.at[both].set(split_gains(inside, halves) - cost, mode="drop")
            forest = _Forest(
                forest.parents.at[child].set(parents, mode="drop"),
                forest.leaves.at[child].set(jnp.where(moves, new, leaves), mode="drop"),
                forest.sizes.at[child].add(1, mode="drop"),
                forest.masks.with_rows((child, both), halves),
                forest.gains.at[child].set(gains, mode="drop"),
            )
            has_slot = (parents[-1] < 0) | (variables == parents[:, None]).any(0)
            return forest, jnp.where(has_slot & (new < self.max_splits), gains.max(0), 0)

        roots = data.members
        gains = jax.lax.map(lambda child: split_gains(child, roots) - cost, variables)
        stumps = _Forest(
            jnp.full((n, self.max_parents), -1, jnp.int32),
            jnp.zeros((n, len(patterns)), jnp.int32),
            jnp.ones(n, jnp.int32),
            copies(jnp.tile(jnp.arange(self.max_splits + 1) == 0, (n, 1)), points.size) & roots,
            jnp.pad(gains, ((0, 0), (0, self.max_splits), (0, 0))),
        )
        return grow(stumps, gains[:, 0], split)
