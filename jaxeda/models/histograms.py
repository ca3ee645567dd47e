"""A model of permutations: which item stands where, and which follows which."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxeda._core import checks
from jaxeda._core.padding import Count, capacity_of
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.scatter import scatter_sum
from jaxeda.bits import Packed, random_words, unpack
from jaxeda.bits.sampling import fractions
from jaxeda.models.base import Data, Model
from jaxeda.spaces import Permutation, Space
from jaxeda.spaces.encoding import ArrayEncoding

_LEAST_WEIGHT = 1e-12  # Where none of the items that are left has been seen, all are alike.


class HistogramsParams(Pytree, tag="histograms-params"):
    """Two float32 tables `[n, n]`: the shares of the points, plus the bias.

    Attributes:
        nodes: at `[place, item]`, of those that have this item there.
        edges: at `[item, next]`, of those in which `next` follows it. The first follows the last.
        variables: the space.
    """

    nodes: Array
    edges: Array
    variables: Permutation = static()

    def weights(self, place: Array, before: Array, by_edges: Array) -> Array:
        """Return `[..., n]`: each item's weight at a `place`, after the items `before` `[...]`."""
        return jnp.where(by_edges[..., None] & (place > 0), self.edges[before], self.nodes[place])

    def redrawn(self, key: Array, orders: Array, is_free: Array, by_edges: Array) -> Array:
        """Deal out again the items of `orders` `[size, n]` whose places are free `[size, n]`.

        `by_edges` `[size]` says which of the histograms each point draws from.
        """
        rows, items = np.arange(len(orders))[:, None], jnp.arange(orders.shape[1], dtype=jnp.int32)
        labels = jnp.arange(orders.size).reshape(orders.shape)

        def draw(carry: tuple[Array, Array], column: tuple[Array, ...]) -> tuple[tuple, Array]:
            (before, is_left), (place, kept, redraws) = carry, column
            words = random_words(key, labels + orders.size * place)
            waits = -jnp.log((jnp.float32(words >> 9) + 0.5) / 2**23)  # The first to come wins.
            drawn = jnp.where(is_left, self.weights(place, before, by_edges) / waits, -1).argmax(1)
            item = jnp.where(redraws, jnp.int32(drawn), kept)
            return (item, is_left & (items != item[:, None])), item

        is_left = jnp.zeros_like(is_free).at[rows, orders].set(is_free)
        return lax.scan(draw, (orders[:, 0], is_left), (items, orders.T, is_free.T))[1].T


class Histograms(Model):
    """Node and edge histograms (Tsutsui, 2002; Tsutsui, Pelikan and Goldberg, 2006).

    A point fills its places in turn, from one of the two. An item's chance is in proportion to how
    often it stands there, or to how often it follows the item before. `fit` needs
    `encoding=Encoding.permutation(n)`.

    Args:
        edge_share: the chance that a point draws from the edge histogram.
        bias: added to every entry of both histograms, as a share of the mean entry.

    >>> import jax, jaxeda
    >>> space = jaxeda.Encoding.permutation(3)
    >>> params = Histograms(bias=0).fit(jax.random.key(0), [[0, 1, 2], [0, 2, 1]], encoding=space)
    >>> params.nodes.round(2).tolist()
    [[1.0, 0.0, 0.0], [0.0, 0.5, 0.5], [0.0, 0.5, 0.5]]
    """

    edge_share: float | Array = 0.5
    bias: float | Array = 0.05

    _takes_categories = True

    def __post_init__(self) -> None:
        share = checks.rate("edge_share", self.edge_share, maximum=1)
        self._set(edge_share=share, bias=checks.rate("bias", self.bias))

    def draw_kinds(self, key: Array, size: int) -> Array:
        """Return bool `[size]`: which points are to draw from the edge histogram."""
        return fractions(random_words(key, ~jnp.arange(size))) < self.edge_share

    def init(self, key: Array, blank: Data) -> HistogramsParams:
        n = (space := _permutations(blank.space)).length
        even = jnp.full((n, n), 1 / n, jnp.float32)
        return HistogramsParams(even, even, space)

    def fit_packed(self, key: Array, data: Data) -> HistogramsParams:
        n = (space := _permutations(data.space)).length
        orders = space.read(data.points)
        counted = unpack(data.members)[:, 0] if data.weights is None else data.weights

        def histogram(rows: Array | np.ndarray, columns: Array) -> Array:
            counts = scatter_sum(counted.repeat(n), (n * rows + columns).ravel(), n * n)
            shares = jnp.float32(counts).reshape(n, n) / data.total
            return jnp.maximum(shares + jnp.float32(self.bias) / n, _LEAST_WEIGHT)

        nodes, edges = histogram(np.arange(n), orders), histogram(jnp.roll(orders, 1, 1), orders)
        return HistogramsParams(nodes, edges, space)

    def sample_packed(self, key: Array, params: HistogramsParams, count: Count) -> Packed:
        space, size = params.variables, capacity_of(count)
        orders = jnp.tile(jnp.arange(space.length, dtype=jnp.int32), (size, 1))
        return space.write(params.redrawn(key, orders, orders >= 0, self.draw_kinds(key, size)))

    def log_prob(self, params: HistogramsParams, bits: ArrayLike) -> Array:
        def from_one(order: Array, by_edges: Array) -> Array:
            places, befores = jnp.arange(len(order)), jnp.roll(order, 1)
            weights = jax.vmap(params.weights, (0, 0, None))(places, befores, by_edges)[:, order]
            return jnp.log(weights.diagonal() / jnp.triu(weights).sum(1)).sum()

        orders = jnp.asarray(ArrayEncoding(params.variables).to_positions(bits))[..., None, :]
        both = jnp.vectorize(from_one, signature="(n),()->()")(orders, jnp.array([True, False]))
        return jax.nn.logsumexp(both, -1, jnp.float32([self.edge_share, 1 - self.edge_share]))

    def _likelihood_order(self, params: HistogramsParams, samples: Array) -> Array:
        return self.log_prob(params, params.variables.positions(samples))

    def _bytes_on(self, space: Space) -> int:
        return 32 * len(space.counts) ** 2


def _permutations(space: Space | None) -> Permutation:
    if not isinstance(space, Permutation):
        raise TypeError("Histograms model orders, and need an Encoding.permutation(n).")
    return space
