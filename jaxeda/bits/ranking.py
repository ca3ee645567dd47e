"""Finding the largest keys without sorting.

It is exact for keys of any width, where `lax.top_k` is fast only for float32.
"""

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.jit import by_platform
from jaxeda._core.padding import Count, capacity_of, value_of
from jaxeda.bits.counting import popcount
from jaxeda.bits.fusion import in_one_kernel, materialise
from jaxeda.bits.packed import (
    ALL_ONES,
    gather,
    in_groups,
    occupied,
    pack_last_axis,
    transpose_blocks,
)

_DIGIT = 4  # Bits.
_FEW_TO_SORT = 512


def largest(keys: Sequence[Array], count: Count) -> Array:
    """Return the indices `[count]` of the entries with the largest keys, not sorted.

    Args:
        keys: boolean or unsigned arrays `[size]`. Later ones break the ties of earlier ones, and
            the lowest index breaks the rest.
        count: at most `size`. If it is padded, the indices past it mean nothing.
    """
    words = by_platform(
        list(keys),
        cpu=functools.partial(split_by_halves, count=value_of(count)),
        default=functools.partial(split_by_digits, count=value_of(count)),
    )
    positions = first_ones(materialise(words).ravel(), capacity_of(count))
    indices = jnp.where(positions < 16 * words.size, positions, positions - 16 * words.size)
    return jnp.minimum(indices, len(keys[0]) - 1)


def split_by_halves(keys: Sequence[Array], count: int | Array) -> Array:
    """Return packed rows `[2, W]`: entries that are among the largest, and those tied for the rest.

    It bisects the range of each key, which takes few passes for small integers.
    """
    padded = 32 * -(-len(keys[0]) // 32)
    chosen, tied = jnp.zeros(padded, bool), lax.iota(np.int32, padded) < len(keys[0])
    for key in keys:
        key = jnp.where(tied, in_groups(key, 32).ravel(), jnp.zeros((), key.dtype))
        # Those already chosen stay at the top, and those already passed over at the bottom.
        key = materialise(jnp.where(chosen, ~np.zeros((), key.dtype), key))
        cut = _count(key) >= count if key.dtype == bool else _cut(key, count)
        chosen, tied = chosen | (tied & (key > cut)), tied & (key == cut)
    return jnp.stack([pack_last_axis(chosen), pack_last_axis(tied)])


def _cut(keys: Array, count: int | Array) -> Array:
    """Return a value that at least `count` of the unsigned `keys` reach, and at most exceed."""

    def halve(bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = high - (high - low) // 2
        reach = _count(keys >= middle)
        below = middle - (reach < count).astype(keys.dtype)
        return jnp.where(reach >= count, middle, low), jnp.where(reach > count, high, below)

    # Zeros, such as the padding, would stretch the range. Start just below the least of the rest.
    low, high = _fold(jnp.min, keys - 1), _fold(jnp.max, keys)
    start = jnp.minimum(low, high), high
    low = in_one_kernel(lambda: lax.while_loop(lambda b: b[0] < b[1], halve, start)[0])
    return jnp.where(_count(keys >= low) >= count, low, 0)


def split_by_digits(keys: Sequence[Array], count: int | Array) -> Array:
    """As `split_by_halves`, by a radix selection on bit planes, which never waits for the host."""
    everyone = jnp.asarray(occupied(len(keys[0])))
    chosen, alive = jnp.zeros_like(everyone), everyone
    digits = np.arange(2**_DIGIT + 1, dtype=np.uint32)[:, None]
    columns = jnp.indices((len(digits), len(everyone)), jnp.int32)[1]
    for planes in (group for key in keys for group in _digits(key)):
        reaches = ALL_ONES  # Row d is to hold the entries whose digit is at least d.
        for place, plane in enumerate(planes[::-1]):
            reaches = (reaches & plane) | ((reaches | plane) & (((digits >> place) & 1) - 1))
        sets = chosen | (alive & reaches & ((digits < 2 ** len(planes)) * ALL_ONES))
        sets, sizes = materialise((sets, popcount(sets)))
        # Keep the last set that is large enough, and the next. Read by the word, they fuse.
        start = materialise(jnp.sum((sizes[1:] >= count) * len(everyone), dtype=jnp.int32))
        alive, chosen = (gather(sets.ravel(), start + columns + d) for d in (0, len(everyone)))
    return jnp.stack([chosen[0], alive[0] ^ chosen[0]])


def _digits(key: Array) -> Array:
    """Return uint32 `[digits, bits, W]`: each bit of the keys as a row, the highest first."""
    if key.dtype == bool:
        return pack_last_axis(key)[None, None]
    width = 8 * key.dtype.itemsize
    words = [in_groups((key >> low).astype(jnp.uint32), 32).T for low in range(0, width, 32)]
    planes = jnp.concatenate([transpose_blocks(word) for word in words])
    return in_groups(planes[:width][::-1], _DIGIT)


def ascending(keys: Array) -> Array:
    """As `argsort` of integers `[size]`. A few are ranked by counting, which vectorises."""
    if len(keys) > _FEW_TO_SORT:
        return jnp.argsort(keys).astype(jnp.int32)
    keys, places = materialise(keys), lax.iota(np.int32, len(keys))
    is_before = (keys[:, None] < keys) | ((keys[:, None] == keys) & (places[:, None] < places))
    return places.at[is_before.sum(0, dtype=jnp.int32)].set(places, unique_indices=True)


def label_of_largest(keys: Array, labels: Array) -> Array:
    """Return the lowest of the int32 `labels` `[size]` whose non-negative key is the largest.

    As `argmax`, but what the caller would look up next can ride along in the label.
    """
    most = np.int32(2**31 - 1)

    def better(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return lax.select(first, a[0], b[0]), lax.select(first, a[1], b[1])

    def in_one_pass(keys: Array, labels: Array) -> Array:
        least = np.zeros((), keys.dtype), most
        return lax.reduce((keys, labels), least, better, range(keys.ndim))[1]

    def in_two_passes(keys: Array, labels: Array) -> Array:  # A CPU vectorises these.
        if jnp.issubdtype(keys.dtype, jnp.floating):
            keys = lax.bitcast_convert_type(jnp.abs(keys), f"int{8 * keys.dtype.itemsize}")
        keys, labels = materialise(keys).ravel(), labels.ravel()
        return _fold(jnp.min, jnp.where(keys == _fold(jnp.max, keys), labels, most))

    if keys.size <= 16:
        return in_one_pass(keys, labels)
    return by_platform(keys, labels, cpu=in_two_passes, default=in_one_pass)


def _count(flags: Array) -> Array:
    return _fold(functools.partial(jnp.sum, dtype=jnp.int32), flags)


def _fold(reduce: Callable[..., Array], values: Array) -> Array:
    """Reduce `[size]` by rows first, which a CPU does in vector registers."""
    if len(values) <= 32:
        return reduce(values)
    width = 8 * -(-len(values) // 256)
    whole = len(values) // width * width
    rows = reduce(values[:whole].reshape(-1, width), 0)
    return _fold(reduce, materialise(jnp.concatenate([rows, values[whole:]])))


def first_ones(words: Array, count: int) -> Array:
    """Return int32 `[count]`: the positions of the first `count` set bits of `words` `[W]`."""
    ones = lax.population_count(words).astype(jnp.int32)
    ends = jnp.cumsum(ones, dtype=jnp.int32)
    starts = jnp.zeros(count, jnp.int32).at[ends].add(1, mode="drop", wrap_negative_indices=False)
    which = jnp.minimum(jnp.cumsum(starts, dtype=jnp.int32), len(words) - 1)
    skip = np.arange(count, dtype=np.int32) - gather(ends - ones, which)
    word, skip = materialise((gather(words, which), skip))
    bit = jnp.zeros(count, jnp.uint32)
    for step in (16, 8, 4, 2, 1):  # Bisect for the last bit with only `skip` ones below it.
        below = lax.population_count(word & ((np.uint32(1) << (bit + step)) - 1))
        bit = jnp.where(below.astype(jnp.int32) <= skip, bit + step, bit)
    return materialise(32 * which + bit.astype(jnp.int32))


def first_least(values: Array) -> Array:
    """As `argmin` of `[size]`, in two reductions that a CPU vectorises."""
    indices = lax.iota(np.int32, len(values))
    return jnp.where(values == values.min(), indices, len(values) - 1).min()
