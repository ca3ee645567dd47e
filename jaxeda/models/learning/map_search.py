"""I-FCA's greedy search for XOR maps (Algorithm 1 of the paper), on packed points.

Over S points, call `|S - 2 ones|` a variable's bias. Entropy falls as the bias grows, so the best
map onto `y[j]` uses the partner k for which `y[j] ^ y[k]` has the largest bias. A map changes one
variable, and so one row and one column of the table of those biases.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.jit import by_platform
from jaxeda._core.padding import Count, capacity_of, table_of, value_of
from jaxeda.bits import Packed, label_of_largest, materialise, pair_distances
from jaxeda.bits.fusion import unrolled_scan
from jaxeda.bits.packed import gather, put
from jaxeda.bits.xor_maps import Columns, Differences


def search_maps(points: Packed, max_maps: int, count: Array, asked: Count) -> tuple[Array, Packed]:
    """Apply the map with the largest gain `H(y[j]) - H(y[j] ^ y[k])` while one is positive.

    Ties go to the lowest j, then the lowest k. Only `count` of the points that were `asked` for are
    real, and the others all zeros.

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
    information = materialise(gather(table_of(asked, information_table), _stretched(asked, count)))

    def bias(distance: Array) -> Array:
        return jnp.abs(count - 2 * distance)

    def candidate(distance: Array, j: Any, k: Any) -> Array:
        """Pack the bias of `y[j] ^ y[k]` with k, so that a plain maximum finds the partner too."""
        return (jnp.where((j == k) & (k > 0), 0, bias(distance)) << shift) | (last - k)

    def step_in_place(carry: tuple[Columns, Array], _: None) -> tuple[Any, Array]:
        """Apply the best map of the table `[k, j]` of candidates. Returns j and k as one number."""
        columns, candidates = carry
        best = candidates.max(0)
        gain = gather(information, best >> shift) - gather(information, candidates[0] >> shift)
        pair = label_of_largest(gain, (variable << shift) | (last - (best & last)))
        j, k = pair >> shift, pair & last
        columns, distance = columns.mapped(j, k)
        candidates = put(candidates, np.s_[:, j], candidate(distance, j, variable))
        candidates = put(candidates, j, candidate(distance, variable, j))
        return (columns, candidates), pair

    def on_cpu(distances: Array) -> tuple[Array, Packed]:
        start = Columns.of(padded), candidate(distances, jnp.asarray(variable), variable[:, None])
        (columns, _), pairs = unrolled_scan(step_in_place, start, length=max_maps)
        return pairs, columns.points(size)

    def whole_step(carry: tuple[Differences, Array, Array, Array], _: None) -> tuple[Any, Array]:
        """The same in two kernels: one enters the last map's distances and ranks all the pairs."""
        rows, distances, news, pair = carry
        j, k = jnp.indices(distances.shape, jnp.int32)

        def is_new(variables: Array) -> Array:  # `pair >> shift` would cost a kernel.
            return (variables << shift) ^ pair <= last

        own = jnp.where(is_new(j), news[0], distances[:, :1])
        distances = jnp.where(is_new(j), news, jnp.where(is_new(k), news[:, None], distances))
        gain = gather(information, (j != k) * bias(distances)) - gather(information, bias(own))
        pair = label_of_largest(jnp.maximum(gain, 0), (j << shift) | k)
        distances, pair = materialise((distances, pair))
        rows, news = rows.mapped(pair >> shift, pair & last)
        return (rows, distances, news, pair), pair

    def on_accelerator(distances: Array) -> tuple[Array, Packed]:
        start = Differences.of(padded), distances, distances[0], jnp.int32(0)
        (rows, *_), pairs = unrolled_scan(whole_step, start, length=max_maps)
        return pairs, rows.points(size)

    distances = pair_distances(padded)
    pairs, mapped = by_platform(distances, cpu=on_cpu, default=on_accelerator)
    return jnp.maximum(jnp.stack([pairs >> shift, pairs & last], 1) - 1, 0), mapped[1 : n + 1]


def _stretched(asked: Count, count: Array) -> Array:
    """Return each bias among `count` points, as an int32 bias among those that were `asked` for."""
    count, biases = jnp.maximum(count, 1), jnp.arange(capacity_of(asked) + 1, dtype=jnp.int32)
    whole, rest = jnp.divmod(size := jnp.int32(value_of(asked)), count)
    coarse = jnp.maximum(0, 33 - 2 * lax.clz(size))  # Keeps the product within int32.
    biases = jnp.minimum(biases, count)
    return jnp.minimum(biases * whole + biases * (rest >> coarse) // -(-count >> coarse), size)


def information_table(size: int) -> np.ndarray:
    """Return float32 `[size + 1]`: ln 2 less a variable's entropy, for each bias.

    Unlike the entropy itself, this keeps small biases apart in float32.
    """
    lean = np.arange(size) / size
    information = ((1 + lean) * np.log1p(lean) + (1 - lean) * np.log1p(-lean)) / 2
    return np.append(information, np.log(2)).astype(np.float32)
