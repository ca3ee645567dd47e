"""I-FCA's greedy search for XOR maps (Algorithm 1 of the paper), on packed points.

Over S points, call `|S - 2 ones|` a variable's bias. Entropy falls as the bias grows, so the best
map onto `y[j]` uses the partner k for which `y[j] ^ y[k]` has the largest bias. A map changes one
variable, and so one row and one column of the table of those biases.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits import Packed, label_of_largest, materialise, pair_distances
from jaxeda.bits.packed import gather, put
from jaxeda.bits.xor_maps import Columns

Search = tuple[Columns, Array]  # The points so far, and the table `[k, j]` of candidate maps.


def search_maps(points: Packed, max_maps: int, count: Array) -> tuple[Array, Packed]:
    """Apply the map with the largest gain `H(y[j]) - H(y[j] ^ y[k])` while one is positive.

    Ties go to the lowest j, then the lowest k. Only `count` of the points are real, and the others
    all zeros.

    Returns:
        The maps, int32 `[max_maps, 2]`, padded with `(0, 0)`; and the transformed points.
    """
    n, size = points.num_bits, points.size
    # Variable 0 is a constant zero. As a partner it stands for leaving y[j] alone, and it wins
    # ties, so only strict gains count. More zeros at the end fill whole vector registers.
    padded = points.padded(1, -(n + 1) % 8)
    variable = np.arange(padded.num_bits, dtype=np.int32)
    shift = (padded.num_bits - 1).bit_length()
    last = 2**shift - 1
    if max(size, last) << shift >= 2**31:
        raise ValueError(f"{size:,} points of {n:,} bits are more than the map search can take.")
    information = materialise(gather(jnp.asarray(information_table(size)), _stretched(size, count)))

    def candidate(distance: Array, j: Any, k: Any) -> Array:
        """Pack the bias of `y[j] ^ y[k]` with k, so that a plain maximum finds the partner too."""
        bias = jnp.where((j == k) & (k > 0), 0, jnp.abs(count - 2 * distance))
        return (bias << shift) | (last - k)

    def best_map(candidates: Array) -> Array:
        """From the table `[k, j]`, return j and k in one number."""
        best = candidates.max(0)
        gain = gather(information, best >> shift) - gather(information, candidates[0] >> shift)
        return label_of_largest(gain, (variable << shift) | (last - (best & last)))

    def in_place(carry: Search, _: None) -> tuple[Search, Array]:
        (columns, candidates), pair = carry, best_map(carry[1])
        j, k = pair >> shift, pair & last
        columns, distance = columns.map_in_place(j, k)
        candidates = put(candidates, np.s_[:, j], candidate(distance, j, variable))
        candidates = put(candidates, j, candidate(distance, variable, j))
        return (columns, candidates), pair

    down, across = materialise(tuple(jnp.indices((padded.num_bits,) * 2, jnp.int32)))

    def whole_tables(carry: Search, _: None) -> tuple[Search, Array]:
        """The same, writing whole tables: that fuses into half as many kernels."""
        (columns, candidates), pair = carry, best_map(carry[1])

        def is_j(variables: Any) -> Array:  # Comparing with `pair >> shift` would cost a kernel.
            return (variables << shift) ^ pair <= last

        columns, distance = columns.map_whole(pair >> shift, pair & last, is_j(variable))
        new = candidate(jnp.where(is_j(across), distance[:, None], distance), across, down)
        return (columns, jnp.where(is_j(across) | is_j(down), new, candidates)), pair

    candidates = candidate(pair_distances(padded), jnp.asarray(variable), variable[:, None])
    (columns, _), pairs = lax.platform_dependent(
        (Columns.of(padded), candidates),
        cpu=lambda start: lax.scan(in_place, start, length=max_maps),
        default=lambda start: lax.scan(whole_tables, start, length=max_maps, unroll=25),
    )
    maps = jnp.maximum(jnp.stack([pairs >> shift, pairs & last], 1) - 1, 0)
    return maps, columns.points(size)[1 : n + 1]


def _stretched(size: int, count: Array) -> Array:
    """Return int32 `[size + 1]`: each bias among `count` points, as a bias among `size`."""
    count, biases = jnp.maximum(count, 1), jnp.arange(size + 1, dtype=jnp.int32)
    whole, rest = jnp.divmod(size, count)
    coarse = max(0, 2 * size.bit_length() - 31)  # Keeps the product within int32.
    biases = jnp.minimum(biases, count)
    return jnp.minimum(biases * whole + biases * (rest >> coarse) // -(-count >> coarse), size)


def information_table(size: int) -> np.ndarray:
    """Return float32 `[size + 1]`: ln 2 less a variable's entropy, for each bias.

    Unlike the entropy itself, this keeps small biases apart in float32.
    """
    lean = np.arange(size) / size
    information = ((1 + lean) * np.log1p(lean) + (1 - lean) * np.log1p(-lean)) / 2
    return np.append(information, np.log(2)).astype(np.float32)
