"""Finding the largest keys without sorting: a radix selection on bit planes.

It is exact for keys of any width, where `lax.top_k` is fast only for float32.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits.counting import popcount
from jaxeda.bits.fusion import materialise, short_scan
from jaxeda.bits.packed import gather, in_groups, occupied, pack_last_axis, transpose_blocks


def largest(keys: Sequence[Array], count: int) -> Array:
    """Return the indices `[count]` of the largest entries, in no particular order.

    Args:
        keys: boolean or unsigned arrays `[size]`. Each breaks the ties of those before it, and
            the lowest index breaks the rest.
        count: at most `size`.
    """
    everyone = jnp.asarray(occupied(len(keys[0])))

    def narrow(sets: tuple[Array, Array], plane: Array) -> tuple[tuple[Array, Array], None]:
        chosen, tied = sets
        ahead = tied & plane
        fits = popcount(chosen | ahead) < count
        return (jnp.where(fits, chosen | ahead, chosen), jnp.where(fits, tied ^ ahead, ahead)), None

    planes = jnp.concatenate([_bit_planes(key) for key in keys])
    chosen, tied = short_scan(narrow, (jnp.zeros_like(everyone), everyone), planes)
    positions = first_ones(jnp.concatenate([chosen, tied]), count)
    return jnp.where(positions < 32 * len(tied), positions, positions - 32 * len(tied))


def label_of_largest(keys: Array, labels: Array) -> Array:
    """Return the lowest of the int32 `labels` `[size]` whose non-negative key is the largest.

    As `argmax`, but what the caller would look up next can ride along in the label.
    """

    def better(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return lax.select(first, a[0], b[0]), lax.select(first, a[1], b[1])

    least = np.zeros((), keys.dtype), np.int32(2**31 - 1)
    return lax.reduce((keys, labels), least, better, [0])[1]


def _bit_planes(key: Array) -> Array:
    """Return uint32 `[bits, W]`: one packed row for each bit of the keys, the highest first."""
    if key.dtype == bool:
        return pack_last_axis(key)[None]
    width = 8 * key.dtype.itemsize
    words = [in_groups((key >> low).astype(jnp.uint32), 32).T for low in range(0, width, 32)]
    return jnp.concatenate([transpose_blocks(word) for word in words])[:width][::-1]


def first_ones(words: Array, count: int) -> Array:
    """Return int32 `[count]`: the positions of the first `count` set bits of `words` `[W]`."""
    ones = lax.population_count(words).astype(jnp.int32)
    ends = jnp.cumsum(ones, dtype=jnp.int32)
    starts = jnp.zeros(count, jnp.int32).at[ends].add(1, mode="drop", wrap_negative_indices=False)
    which = jnp.cumsum(starts, dtype=jnp.int32)
    skip = np.arange(count, dtype=np.int32) - gather(ends - ones, which)
    word, skip = materialise((gather(words, which), skip))
    bit = jnp.zeros(count, jnp.uint32)
    for step in (16, 8, 4, 2, 1):  # Bisect for the last bit with only `skip` ones below it.
        below = lax.population_count(word & ((np.uint32(1) << (bit + step)) - 1))
        bit = jnp.where(below.astype(jnp.int32) <= skip, bit + step, bit)
    return materialise(32 * which + bit.astype(jnp.int32))
