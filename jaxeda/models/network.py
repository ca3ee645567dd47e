"""What trees, polytrees and junction trees all come down to: each variable given a few others."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxeda._core import checks
from jaxeda._core.padding import Count
from jaxeda._core.pytree import Pytree
from jaxeda.bits import Packed, ancestral, unpack
from jaxeda.models import categorical
from jaxeda.models.base import Data, Model, Params, network_of
from jaxeda.models.categorical import CategoricalParams
from jaxeda.models.domains import BITS, Domains, entry_indices, ordered_sum
from jaxeda.models.independent import Independent
from jaxeda.models.smoothing import Smoothed
from jaxeda.models.tables import project
from jaxeda.spaces import Space
from jaxeda.spaces.permutation import inverse

MAX_PARENTS = 10
_BEAM = 256


class Network(Pytree, tag="network"):
    """A distribution over n bits in the form in which it is sampled.

    Attributes:
        order: int32 `[n]`, the variables as they are drawn.
        contexts: int32 `[n, k]`, the earlier variables that each depends on; -1 is padding.
        probabilities: float32 `[n, 2 ** k]`, the chance that each is 1, for each pattern of its
            context read as a binary number, the first bit highest and padding 0.
        is_collapsed: whether it can only give one point.
    """

    order: Array
    contexts: Array
    probabilities: Array
    is_collapsed: Array

    @classmethod
    def uniform(cls, num_bits: int, width: int) -> "Network":
        """Return the uniform distribution, with capacity for contexts of `width` variables."""
        return cls(
            jnp.arange(num_bits, dtype=jnp.int32),
            jnp.full((num_bits, width), -1, jnp.int32),
            jnp.full((num_bits, 2**width), 0.5, jnp.float32),
            jnp.bool_(False),
        )


class NetworkModel(Smoothed, Model):
    """A model whose parameters hold a `network`."""

    def sample_packed(self, key: Array, params: Params, count: Count) -> Packed:
        if isinstance(network := network_of(params), CategoricalParams):
            return network.sample(key, count)
        return ancestral(key, network.order, network.contexts, network.probabilities, count)

    def log_prob(self, params: Params, bits: ArrayLike) -> Array:
        if isinstance(network := network_of(params), CategoricalParams):
            return network.log_prob(bits)
        contexts, probabilities = network.contexts, network.probabilities
        n, width = contexts.shape
        bits = checks.bits("bits", bits, n)
        given = jnp.where(contexts >= 0, bits[..., contexts], 0)
        patterns = jnp.sum(given << np.arange(width, dtype=np.int32)[::-1], -1)
        p = jnp.asarray(probabilities)[np.arange(n), patterns]
        return jnp.where(bits == 1, jnp.log(p), jnp.log1p(-p)).sum(-1)

    def _mode(self, key: Array, params: Params) -> Array:
        if isinstance(network := network_of(params), CategoricalParams):
            positions = _beam_search(network.order, network.parents, network.tables)
            return unpack(categorical.from_digits(key, network.variables, positions[None]))[0]
        p = network.probabilities.reshape(-1, *[2] * network.contexts.shape[1])
        return _beam_search(network.order, network.contexts, jnp.stack([1 - p, p], -1))

    def is_collapsed(self, params: Any) -> Array:
        return network_of(params).is_collapsed

    def _domains(self, space: Space | None) -> Domains:
        """Return the shapes of its tables on the variables of a `space`, or else on bits."""
        return BITS

    def _bytes_on(self, space: Space) -> int:
        domains = self._domains(space)
        conditionals = domains.radices[0] * domains.size(len(domains.radices) - 1)
        return categorical.pair_bytes(space) + 32 * len(domains.counts) * conditionals

    def _uniform(self, blank: Data, width: int) -> Network | CategoricalParams:
        """Return what `_chain_rule` gives for uniform tables over `width` variables."""
        if blank.space is None:
            return Network.uniform(blank.points.num_bits, width - 1)
        contexts = self._domains(blank.space).radices[: width - 1]
        return CategoricalParams.uniform(blank.space, contexts)

    def _chain_rule(self, data: Data, order: Array, cliques: Array, tables: Array) -> Any:
        """Draw variable v from `tables[v]`, given the members of `cliques[v]` that come earlier.

        Returns a `Network`, or on categories a `CategoricalParams`.
        """
        (n, width), domains = cliques.shape, self._domains(space := data.space)
        position, shape = inverse(order), (domains.radices[0], *domains.radices[: width - 1])

        def with_context(variable: Array, clique: Array, table: Array) -> tuple[Array, Array]:
            others = jnp.where(jnp.cumsum(clique == variable)[:-1] > 0, clique[1:], clique[:-1])
            context = jnp.where(position[others] < position[variable], others, -1)
            joint = project(table, clique, jnp.append(variable, context), domains, shape)
            return context, joint.reshape(shape[0], -1)

        contexts, joints = jax.vmap(with_context)(jnp.arange(n, dtype=jnp.int32), cliques, tables)
        if space is None:
            chances = self.chance_of_one(joints[:, 0], joints[:, 1])
            return Network(order, contexts, chances, self._is_constant(data))
        rows = joints.swapaxes(1, 2)
        # In a context that has no chance, a variable is drawn from its own marginal.
        rows = jnp.where(rows.any(2, keepdims=True), rows, ordered_sum(rows, 1))
        rows = categorical.within_margin(space, categorical.chances(space, rows, 0), self.margin)
        return CategoricalParams(space, order, contexts, rows.reshape(n, *shape[1:], shape[0]))

    def _is_constant(self, data: Data) -> Array:
        """Whether the points are all the same, and smoothing does not bring in others."""
        marginals = Independent(**self.smoothing)
        return marginals.is_collapsed(marginals.fit_marginals(data))


def _beam_search(order: Array, parents: Array, tables: Array) -> Array:
    """Seek the most probable positions `[V]` of a network with `tables` `[V, ..., C]`."""
    *contexts, radix = tables.shape[1:]

    def extend(beam: tuple[Array, Array], variable: Array) -> tuple[tuple[Array, Array], None]:
        rows = entry_indices(beam[0], parents[variable], contexts)
        logs = beam[1][:, None] + jnp.log(tables[variable].reshape(-1, radix)[rows])
        logs, best = lax.top_k(logs.ravel(), _BEAM)
        return (beam[0][:, best // radix].at[variable].set(best % radix), logs), None

    empty = jnp.zeros((len(order), _BEAM), jnp.int32), jnp.log(jnp.eye(1, _BEAM)[0])
    return lax.scan(extend, empty, order)[0][0][:, 0]


def families(parents: Array) -> Array:
    """Put each variable in front of its `parents` `[n, k]`."""
    return jnp.concatenate([jnp.arange(len(parents), dtype=jnp.int32)[:, None], parents], 1)
