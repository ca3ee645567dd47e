"""eCGA's marginal product model: independent groups of bits, chosen by description length."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, graphs
from jaxeda._core.lockstep import while_any
from jaxeda._core.padding import Table, table_of
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import count_patterns, label_of_largest
from jaxeda.bits.packed import gather
from jaxeda.models.base import Data
from jaxeda.models.domains import MAX_WIDTH
from jaxeda.models.learning.skeleton import dependence
from jaxeda.models.network import Network, NetworkModel
from jaxeda.models.tables import empirical_tables

_SCALE = 256  # Lengths are int32 multiples of 1 / _SCALE bits, the same in any batch.


class MarginalProductParams(Pytree, tag="marginal-product-params"):
    """A partition of n bits, and the `network` in which it is sampled.

    Attributes:
        groups: int32 `[n]`, the lowest variable in each one's group.
        capped: whether a group reached `max_group_size`, in this fit or an earlier one.
    """

    groups: Array
    network: Network
    capped: Array

    def to_networkx(self) -> Any:
        """Return a `Graph` in which each group is a clique."""
        return graphs.from_parents(self.network.contexts).to_undirected()


class MarginalProduct(NetworkModel):
    """From single bits, merges the two groups that most shorten the description of the data.

    For M points, a group of k bits takes `(2 ** k - 1) log2(M + 1)` bits for its table, and M times
    its entropy for the points.

    Args:
        max_group_size: from 2 to 16.
        pseudo_counts, margin: as in `Independent`. They affect the tables, not the groups.

    >>> import jax
    >>> copies = [[x, y, x] for x in (0, 1) for y in (0, 1)] * 10
    >>> MarginalProduct().fit(jax.random.key(0), copies).groups.tolist()
    [0, 1, 0]
    """

    _: KW_ONLY
    max_group_size: int = static(default=8)

    def __post_init__(self) -> None:
        super().__post_init__()
        size = checks.integer("max_group_size", self.max_group_size, 2, MAX_WIDTH)
        self._set(max_group_size=size)

    def init(self, key: Array, blank: Data) -> MarginalProductParams:
        network = Network.uniform(blank.points.num_bits, self.max_group_size - 1)
        return MarginalProductParams(network.order, network, jnp.bool_(False))

    def fit_packed(self, key: Array, data: Data) -> MarginalProductParams:
        groups, members = self._partition(data)
        cliques = gather(members, groups)
        tables = empirical_tables(data, cliques, self.pseudo_counts)
        network = self._chain_rule(data, jnp.arange(len(groups), dtype=jnp.int32), cliques, tables)
        return MarginalProductParams(groups, network, data.or_capped(cliques[:, -1] >= 0))

    def working_bytes(self, num_bits: int) -> int:
        return 12 * num_bits**2 + (64 * num_bits << self.max_group_size)

    def _tables(self) -> tuple[Table, ...] | None:
        return None if super()._tables() is None else (code_lengths,)

    def _partition(self, data: Data) -> tuple[Array, Array]:
        """Return each variable's group `[n]`, and each group's members `[n, k]`, padded with -1."""
        points, width = data.unweighted("MarginalProduct"), self.max_group_size
        n = points.num_bits
        variables, slots = jnp.arange(n, dtype=jnp.int32), jnp.arange(width, dtype=jnp.int32)

        def joined(members: Array, group: Array) -> Array:
            """Return each group's members after those of `group`, as many as fit."""
            own = gather(members, group)
            return jnp.where(own >= 0, own, members[:, (slots - jnp.sum(own >= 0)) % width])

        def merge(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            groups, members, lengths, savings = carry
            best = label_of_largest(savings.ravel(), jnp.arange(n * n, dtype=jnp.int32))
            a, b = jnp.divmod(best, n)
            saving = savings[a, b]
            kept, gone = (variables == a) & (saving > 0), (variables == b) & (saving > 0)
            groups = jnp.where(gather(gone, groups), a, groups)
            others = jnp.where(gone[:, None], -1, members)
            members = jnp.where(kept[:, None], joined(members, a)[b], others)
            lengths = jnp.where(kept, lengths + lengths[b] - saving, lengths)
            sizes = jnp.sum(members >= 0, 1)
            fits = (sizes > 0) & (sizes + sizes[a] <= width) & ~kept
            row = lengths + lengths[a] - description_lengths(data, joined(members, a))
            row = jnp.where(fits, jnp.maximum(row, 0), 0)
            savings = jnp.where(kept[:, None], row, jnp.where(kept, row[:, None], savings))
            return groups, members, lengths, jnp.where(gone[:, None] | gone, 0, savings)

        singles = jnp.where(slots == 0, variables[:, None], -1)
        parameter_bits = data.of_count(lambda count: np.log2(count + 1))
        bits_saved = dependence(data) / np.float32(2 * np.log(2)) - parameter_bits
        savings = jnp.where(np.eye(n), 0, jnp.round(_SCALE * bits_saved).clip(0)).astype(jnp.int32)
        start = variables, singles, description_lengths(data, singles[:, :1]), savings
        return while_any(lambda carry: carry[3].max() > 0, merge, start, stride=4)[:2]


def code_lengths(size: int) -> np.ndarray:
    """Return int32 `[size + 1]`: the length of the code for each count of one pattern."""
    counts = np.arange(size + 1)
    return np.round(_SCALE * counts * np.log2(size / np.maximum(counts, 1))).astype(np.int32)


def description_lengths(data: Data, members: Array) -> Array:
    """Return int32 `[m]`: the length of the table and the data of each group `[m, k]`."""
    points, table = data.points, table_of(data.size, code_lengths)
    seen = count_patterns(points, members).astype(jnp.int32)
    seen -= jnp.where(jnp.arange(seen.shape[1]) == 0, points.size - data.count, 0)
    coded = gather(table, seen).sum(1, dtype=jnp.int32) - gather(table, data.count)
    parameters = (1 << jnp.sum(members >= 0, 1, dtype=jnp.int32)) - 1
    price = data.of_count(lambda count: np.round(_SCALE * np.log2(count + 1)), np.int32)
    return coded + parameters * price
