"""I-FCA's greedy search for XOR maps (Algorithm 1 of the paper), on packed points.

Over S points, call `|S - 2 ones|` a variable's bias. Entropy falls as the bias grows, so the best
map onto `y[j]` uses the partner k for which `y[j] ^ y[k]` has the largest bias. A map changes one
variable, and so one row and one column of the table of those biases.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits import Packed, count_ones, pair_distances, popcount


class _Search(NamedTuple):
    words: Array  # uint32 [W, n]: the points so far transformed.
    bias: Array  # int32 [n]
    offers: Array  # int32 [n, n]: entry (k, j) holds the bias of y[j] ^ y[k], then k; see `offer`.


def search_maps(points: Packed, max_maps: int) -> tuple[Array, Packed]:
    """Apply the map with the largest gain `H(y[j]) - H(y[j] ^ y[k])` while one is positive.

    Ties go to the lowest j, then the lowest k.

    Returns:
        The maps, int32 `[max_maps, 2]`, padded with `(0, 0)`; and the transformed points.
    """
    n, size = points.num_bits, points.size
    shift = (n - 1).bit_length()
    if size << shift >= 2**31:
        raise ValueError(
            f"The map search takes under {2**31 >> shift:,} points of {n:,} bits, got {size:,}."
        )
    variable = jnp.arange(n, dtype=jnp.int32)
    information = jnp.asarray(information_table(size))

    def offer(bias: Array, partner: Array) -> Array:
        """Pack both into one int, so that a plain maximum finds the best partner too."""
        return (bias << shift) | (n - 1 - partner)

    def apply_best(search: _Search, _: None) -> tuple[_Search, Array]:
        best = search.offers.max(0)
        new_bias, partner = best >> shift, n - 1 - (best & ((1 << shift) - 1))
        before, after = (
            information.at[b.astype(jnp.uint32)].get(mode="promise_in_bounds")
            for b in (search.bias, new_bias)
        )
        j = jnp.argmax(jnp.where(new_bias > search.bias, after - before, -1)).astype(jnp.int32)
        k, improves = partner[j], new_bias[j] > search.bias[j]

        is_j = variable == j
        column = search.words[:, j] ^ jnp.where(improves, search.words[:, k], np.uint32(0))
        pair_bias = jnp.where(
            is_j, 0, jnp.abs(size - 2 * popcount(search.words ^ column[:, None], 0))
        )
        offers = jnp.where(is_j, offer(pair_bias, variable)[:, None], search.offers)
        search = _Search(
            words=jnp.where(is_j, column[:, None], search.words),
            bias=jnp.where(is_j & improves, new_bias, search.bias),
            offers=jnp.where(is_j[:, None], offer(pair_bias, j), offers),
        )
        return search, jnp.where(improves, jnp.stack([j, k]), 0)

    pair_bias = jnp.where(jnp.eye(n, dtype=bool), 0, jnp.abs(size - 2 * pair_distances(points)))
    start = _Search(
        points.words.T, jnp.abs(size - 2 * count_ones(points)), offer(pair_bias, variable[:, None])
    )
    search, maps = lax.scan(apply_best, start, length=max_maps)
    return maps, points.replace(words=search.words.T)


def information_table(size: int) -> np.ndarray:
    """Return float32 `[size + 1]`: ln 2 less a variable's entropy, for each bias.

    Unlike the entropy itself, this keeps small biases apart in float32.
    """
    lean = np.arange(size) / size
    information = ((1 + lean) * np.log1p(lean) + (1 - lean) * np.log1p(-lean)) / 2
    return np.append(information, np.log(2)).astype(np.float32)
