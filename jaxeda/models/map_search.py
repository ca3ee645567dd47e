"""I-FCA's greedy search for XOR maps (Algorithm 1 of the paper), on packed points.

Over S points, call `|S - 2 ones|` a variable's bias. Entropy falls as the bias grows, so the best
map onto `y[j]` uses the partner k for which `y[j] ^ y[k]` has the largest bias. A map changes one
variable, and so one row and one column of the table of those biases.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits import Packed, label_of_largest, pair_distances, popcount
from jaxeda.bits.packed import gather


def search_maps(points: Packed, max_maps: int) -> tuple[Array, Packed]:
    """Apply the map with the largest gain `H(y[j]) - H(y[j] ^ y[k])` while one is positive.

    Ties go to the lowest j, then the lowest k.

    Returns:
        The maps, int32 `[max_maps, 2]`, padded with `(0, 0)`; and the transformed points.
    """
    n, size = points.num_bits, points.size
    # Variable 0 is a constant zero. As a partner it stands for leaving y[j] alone, and it wins
    # ties, so only strict gains count. More zeros at the end fill whole vector registers.
    words = jnp.pad(points.words, ((1, -(n + 1) % 8), (0, 0)))
    variable = np.arange(len(words), dtype=np.int32)
    shift = (len(words) - 1).bit_length()
    last = 2**shift - 1
    if max(size, last) << shift >= 2**31:
        raise ValueError(f"{size:,} points of {n:,} bits are more than the map search can take.")
    information = jnp.asarray(information_table(size))

    def offer(distance: Array, j: Any, k: Any) -> Array:
        """Pack the bias of `y[j] ^ y[k]` with k, so that a plain maximum finds the partner too."""
        bias = jnp.where((j == k) & (k > 0), 0, jnp.abs(size - 2 * distance))
        return (bias << shift) | (last - k)

    def apply_best(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        columns, offers = carry  # [W, variable] and [k, j]
        best = offers.max(0)
        gain = gather(information, best >> shift) - gather(information, offers[0] >> shift)
        pair = label_of_largest(gain, (variable << shift) | (last - (best & last)))
        j, k = pair >> shift, pair & last

        column = gather(columns.T, j) ^ gather(columns.T, k)
        columns = _put(columns, np.s_[:, j], column)
        distance = popcount(columns ^ column[:, None], 0)
        offers = _put(offers, np.s_[:, j], offer(distance, j, variable))
        offers = _put(offers, j, offer(distance, variable, j))
        return (columns, offers), pair

    offers = offer(pair_distances(Packed(words, size)), jnp.asarray(variable), variable[:, None])
    (columns, _), pairs = lax.scan(apply_best, (words.T, offers), length=max_maps)
    maps = jnp.maximum(jnp.stack([pairs >> shift, pairs & last], 1) - 1, 0)
    return maps, Packed(columns.T[1 : n + 1], size)


def _put(array: Array, index: Any, values: Array) -> Array:
    return array.at[index].set(values, mode="promise_in_bounds", wrap_negative_indices=False)


def information_table(size: int) -> np.ndarray:
    """Return float32 `[size + 1]`: ln 2 less a variable's entropy, for each bias.

    Unlike the entropy itself, this keeps small biases apart in float32.
    """
    lean = np.arange(size) / size
    information = ((1 + lean) * np.log1p(lean) + (1 - lean) * np.log1p(-lean)) / 2
    return np.append(information, np.log(2)).astype(np.float32)
