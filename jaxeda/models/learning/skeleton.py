"""The Chow-Liu skeleton: a maximum spanning tree on mutual information."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits import count_ones, label_of_largest, materialise, unpack
from jaxeda.bits.counting import pair_counts
from jaxeda.bits.fusion import unrolled_scan, whole_vectors
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import symmetric_words
from jaxeda.models.base import Data
from jaxeda.models.categorical import ENTROPY_UNIT, chance_information, digits, entropy_terms

_TIE = 1e-5  # Scores this close, as a share, count as tied: float32 rounding is well below it.


def dependence(data: Data) -> Array:
    """Return the G statistic `2 M MI(X, Y)` of each pair, float32 `[n, n]`, in nats.

    M is the number of points, or their total weight. A constant variable scores exactly 0.
    """
    if data.space is not None:
        return _categorical_dependence(data, len(digits(data.space).counts))
    n = data.points.num_bits
    wide = data.replace(points=data.points.padded(0, whole_vectors(n) - n))
    (n00, n01), (n10, n11) = cells = _weighed_pairs(wide)
    rows, columns = (n00 + n01, n10 + n11), (n00 + n10, n01 + n11)
    excess = n00 * n11 - n01 * n10  # M times how far each cell is from independence.

    def term(x: int, y: int) -> Array:
        lift = (excess if x == y else -excess) / (rows[x] * columns[y])
        return jnp.where((cells[x][y] > 0) & (lift > -1), cells[x][y] * jnp.log1p(lift), 0)

    total = (term(0, 0) + term(1, 1)) + (term(0, 1) + term(1, 0))
    return materialise(jnp.maximum(2 * total, 0))[:n, :n]


def seems_independent(data: Data, scores: Array, threshold: float | Array) -> Array:
    """Return bool `[n, n]`: the G-test of the `scores`, at the level of `threshold` on two bits.

    Variables that show r and c values have `(r - 1) (c - 1)` degrees of freedom.
    """
    if data.space is None:
        return scores < threshold
    free = _values_seen(data) - 1
    degrees = jnp.maximum(free[:, None] * free, 1).astype(jnp.float32)
    level = lax.erfc(jnp.sqrt(jnp.float32(threshold) / 2))
    p_values = lax.igammac(degrees / 2, scores / 2)  # The tail of the chi-squared distribution.
    return (scores < threshold) | (p_values > level)


def without_noise(data: Data, scores: Array, links: Array) -> Array:
    """Cut the `links` `[n]` with under 5 points to a cell, whose `scores` chance could explain.

    Sampling from such tables would mostly copy the points. Bits keep their links.
    """
    if data.space is None:
        return links
    size = jnp.maximum(data.total, data.count)  # Weights that add up to 1 make no table sparse.
    own, information = _values_seen(data), scores[np.arange(len(links)), links] / (2 * data.total)
    is_weak = information < chance_information(own, own[links], size, deviations=3)
    return jnp.where((size < 5 * own * own[links]) & is_weak, -1, links)


def break_ties(key: Array, scores: Array) -> Array:
    """Turn symmetric `scores` `[n, n]` into int32 keys of the same order, with ties at random.

    Letting the first of equals win would grow stars around the lowest variables.
    """
    noise = symmetric_words(key, len(scores))
    nudge = (noise >> 8).astype(jnp.int32).astype(jnp.float32) * (_TIE / 2**24)
    return lax.bitcast_convert_type(scores + nudge * (scores + 1), jnp.int32)


def spanning_tree(keys: Array) -> tuple[Array, Array]:
    """Find the tree with the largest non-negative `keys` `[n, n]`, by Prim's algorithm.

    Returns:
        The variables `[n]` in the order in which they joined, starting with 0; and the earlier
        variable that each is linked to `[n]`, which is -1 for the first.
    """
    variables = jnp.arange(len(keys), dtype=jnp.int32)

    def join(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        best, links = carry  # Each variable's best key to the tree: positive until it joins.
        newest = label_of_largest(best, variables)
        best, row = jnp.where(variables == newest, 0, best), gather(keys, newest) + 2
        better = (best > 0) & (row > best)
        return (jnp.where(better, row, best), jnp.where(better, newest, links)), newest

    start = jnp.ones_like(variables), jnp.full_like(variables, -1)
    (_, links), order = unrolled_scan(join, start, length=len(keys))
    return order, links


def _values_seen(data: Data) -> Array:
    """Return int32 `[V]`: how many of each variable's values the points show."""
    assert data.space is not None
    counted = data if data.weights is None else data.replace(real=data.weights > 0)
    is_seen = count_ones(counted.value_sets) > 0
    return is_seen.reshape(len(digits(data.space).counts), -1).sum(1, dtype=jnp.int32)


def _categorical_dependence(data: Data, num_variables: int) -> Array:
    both = _weighed_pairs(data.replace(points=data.value_sets))[1][1]
    joint = both.reshape(2 * (num_variables, len(both) // num_variables))
    entropies = entropy_terms(joint, data.total).sum((1, 3), dtype=jnp.int32)
    shared = jnp.maximum(entropies.diagonal()[:, None] + entropies.diagonal() - entropies, 0)
    return materialise(shared.astype(jnp.float32) * (2 * ENTROPY_UNIT * data.total))


def _weighed_pairs(data: Data) -> list[list[Array]]:
    """Return float32 `[n, n]` for each value of the row's variable and of the column's."""
    if data.weights is not None:
        bits = unpack(data.points).astype(jnp.float32)
        sides = [1 - bits, bits]
        weighed = [side.T * data.weights for side in sides]
        return [[jnp.matmul(x, y, precision="highest") for y in sides] for x in weighed]
    cells = pair_counts(data.points, data.count)
    return [[cell.astype(jnp.float32) for cell in row] for row in cells]
