"""The packed layout, and moving individuals into, out of and around it.

Axes: `n` variables, `size` individuals, `W = ceil(size / 32)` words.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.padding import padded
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits.fusion import unrolled_scan

SHIFTS = np.arange(32, dtype=np.uint32)  # The position of each bit in a word.
ALL_ONES = np.uint32(0xFFFFFFFF)
_LONG = 4096  # Bits. A few points this long are not padded to a word's 32 and transposed.


class Packed(Pytree, tag="packed"):
    """A population with individual `i` in bit `i % 32` of word `i // 32` of every variable's row.

    Indexing picks rows, and `&`, `|`, `^` and `~` work on all individuals at once, so that
    `x[1:] ^ x[:-1]` says where neighbours differ. A row can also stand for a set of individuals.

    Attributes:
        words: uint32 `[n, W]`, or `[..., W]` for other shapes of rows. Bits past `size` are zero.
        size: the number of individuals.
    """

    words: Array
    size: int = static()

    @property
    def num_bits(self) -> int:
        """The number of variables, `n`."""
        return self.words.shape[-2]

    __iter__ = None  # Iterating by index would never end: JAX does not check bounds.

    def __getitem__(self, index: Any) -> "Packed":
        """Pick rows as from an array. A JAX array of indices must be in range."""
        words = gather(self.words, index) if isinstance(index, Array) else self.words[index]
        return Packed(words, self.size)

    def __and__(self, other: "Packed") -> "Packed":
        return Packed(self.words & other.words, self.size)

    def __or__(self, other: "Packed") -> "Packed":
        return Packed(self.words | other.words, self.size)

    def __xor__(self, other: "Packed") -> "Packed":
        return Packed(self.words ^ other.words, self.size)

    def __invert__(self) -> "Packed":
        return Packed(self.words ^ occupied(self.size), self.size)

    def where(self, kept: Array, other: "Packed") -> "Packed":
        """Return these individuals where `kept` `[size]`, and elsewhere the `other`'s."""
        mask = pack_last_axis(kept)
        return Packed((self.words & mask) | (other.words & ~mask), self.size)

    def with_rows(self, index: Any, rows: "Packed") -> "Packed":
        """Return a copy with `rows` at `index`. Those that fall past the end are dropped."""
        return Packed(self.words.at[index].set(rows.words, mode="drop"), self.size)

    def padded(self, before: int, after: int) -> "Packed":
        """Add variables that are always 0 at either end."""
        return Packed(jnp.pad(self.words, ((before, after), (0, 0))), self.size)

    def blocks(self, length: int) -> "Packed":
        """Group consecutive variables, into rows `[n / length, length]`."""
        return Packed(self.words.reshape(self.num_bits // length, length, -1), self.size)

    def all(self) -> "Packed":
        """From rows `[m, k]`, return rows `[m]` that are set where all k are."""
        return Packed(lax.reduce(self.words, ALL_ONES, lax.bitwise_and, [1]), self.size)

    def split_by(self, row: "Packed") -> "Packed":
        """Split sets `[...]` into `[2, ...]`: their members with a 0 in `row`, and with a 1."""
        return Packed(jnp.stack([self.words & ~row.words, self.words & row.words]), self.size)


def num_words(size: Any) -> Any:
    """Return how many words hold `size` bits, which is an int or an array."""
    return -(-size // 32)


def occupied(size: int) -> np.ndarray:
    """Return uint32 `[W]`, with the first `size` bits set."""
    filled = np.clip(size - 32 * np.arange(num_words(size)), 0, 32)
    return ((1 << filled) - 1).astype(np.uint32)


def in_groups(array: Array, group: int) -> Array:
    """Reshape `[m, ...]` to `[ceil(m / group), group, ...]`, padding with zeros."""
    groups = -(-len(array) // group)
    return padded(array, groups * group).reshape(groups, group, *array.shape[1:])


def gather(array: Array, indices: Array) -> Array:
    """Return `array[indices]` for indices known to be in range, skipping the checks."""
    return array.at[indices.astype(jnp.uint32)].get(mode="promise_in_bounds")


def put(array: Array, index: Any, values: Array | bool) -> Array:
    """Return `array` with `values` at an `index` known to be in range, skipping the checks."""
    return array.at[index].set(values, mode="promise_in_bounds", wrap_negative_indices=False)


def pack_last_axis(bits: Array) -> Array:
    """Turn zeros and ones `[..., size]` into uint32 `[..., W]`."""
    size = bits.shape[-1]
    bits = jnp.pad(bits.astype(jnp.uint32), [(0, 0)] * (bits.ndim - 1) + [(0, -size % 32)])
    bits = bits.reshape(*bits.shape[:-1], num_words(size), 32)
    return jnp.sum(bits << SHIFTS, -1, dtype=jnp.uint32)


def unpack_last_axis(words: Array) -> Array:
    """Turn uint32 `[..., W]` into int32 zeros and ones `[..., 32 * W]`."""
    bits = (words[..., None] >> SHIFTS) & 1
    return bits.astype(jnp.int32).reshape(*words.shape[:-1], 32 * words.shape[-1])


def pack(bits: Array) -> Packed:
    """Pack zeros and ones `[size, n]`."""
    if len(bits) < 32 and bits.shape[-1] >= _LONG:
        shifted = bits.astype(jnp.uint32) << SHIFTS[: len(bits), None]
        return Packed(jnp.sum(shifted, 0, dtype=jnp.uint32)[:, None], len(bits))
    return Packed(pack_last_axis(bits.T), len(bits))


def copies(point: Array, size: int) -> Packed:
    """Return `size` individuals that all equal the boolean `point` `[n]`."""
    return Packed(jnp.where(point[..., None], occupied(size), np.uint32(0)), size)


def unpack(points: Packed) -> Array:
    """Return int32 zeros and ones `[size, n]`."""
    if points.size < 32 and points.num_bits >= _LONG:
        return ((points.words.T >> SHIFTS[: points.size, None]) & 1).astype(jnp.int32)
    return unpack_last_axis(points.words)[:, : points.size].T


def transpose(points: Packed) -> Packed:
    """Swap variables and individuals: row `i` of the result holds individual `i`'s bits."""
    blocks = in_groups(points.words, 32)  # [n / 32, variable, W]
    swapped = transpose_blocks(blocks.swapaxes(0, 1).reshape(32, -1))
    rows = swapped.reshape(32, len(blocks), -1).transpose(2, 0, 1).reshape(-1, len(blocks))
    return Packed(rows[: points.size], points.num_bits)


def transpose_blocks(blocks: Array) -> Array:
    """Transpose each column of uint32 `[32, m]` as a 32 x 32 matrix of bits.

    Each of five rounds swaps the off-diagonal quarters of ever smaller squares. It also interleaves
    the two halves of the rows, which lines up the next round and comes full circle after five.
    """

    def swap(blocks: Array, round: Array) -> tuple[Array, None]:
        width, low_half = round
        shifts = SHIFTS[:2, None] * width
        top, bottom = ((half[:, None] >> shifts) & low_half for half in (blocks[:16], blocks[16:]))
        halves = top | (bottom << width)
        return halves.reshape(blocks.shape), None

    widths = np.array([16, 8, 4, 2, 1], np.uint32)
    rounds = np.stack([widths, ALL_ONES // ((np.uint32(1) << widths) + 1)], 1)
    return unrolled_scan(swap, blocks, jnp.asarray(rounds))[0]


def take_one(points: Packed, index: Array) -> Array:
    """Return individual `index` as int32 `[n]`."""
    index = index.astype(jnp.uint32)
    column = lax.dynamic_index_in_dim(points.words, index >> 5, 1, keepdims=False)
    return ((column >> (index & 31)) & 1).astype(jnp.int32)


def take(points: Packed, indices: Array) -> Packed:
    """Return the individuals at `indices` `[count]`, in that order."""
    count, indices = len(indices), indices.astype(jnp.uint32)
    if 4 * count > points.size:  # Then moving whole individuals beats moving single bits.
        return transpose(Packed(gather(transpose(points).words, indices), points.num_bits))
    indices = in_groups(indices, 32)
    columns = gather(points.words.T, indices >> 5)  # [W, 32, n]
    bits = (columns >> (indices & 31)[..., None]) & 1
    words = jnp.sum(bits << SHIFTS[:, None], 1, dtype=jnp.uint32).T
    return Packed(words & occupied(count), count)


def head(points: Packed, count: int) -> Packed:
    """Return the first `count` individuals."""
    return Packed(points.words[:, : num_words(count)] & occupied(count), count)


def replace_at(points: Packed, indices: Array, new: Packed) -> Packed:
    """Replace the individuals at distinct `indices` `[new.size]`. Any past the end are dropped."""
    word, place = indices >> 5, (indices & 31).astype(jnp.uint32)
    old = (points.words[:, word] >> place) & 1
    change = jnp.where(indices < points.size, unpack(new).T.astype(jnp.uint32) - old, 0) << place
    return points.replace(words=points.words.at[:, word].add(change, mode="drop"))


def concatenate(first: Packed, second: Packed) -> Packed:
    """Return the individuals of `first`, then those of `second`."""
    size = first.size + second.size
    start, shift = divmod(first.size, 32)

    def placed(words: Array, start: int) -> Array:
        return jnp.pad(words, ((0, 0), (start, num_words(size))))[:, : num_words(size)]

    words = placed(first.words, 0) | placed(second.words << shift, start)
    if shift:
        words |= placed(second.words >> (32 - shift), start + 1)
    return Packed(words, size)


def join_rows(*parts: Packed) -> Packed:
    """Return the same individuals, with the variables of each of the `parts` in turn."""
    return Packed(jnp.concatenate([part.words for part in parts]), parts[0].size)


def overlay(points: Packed, leaders: Packed, enabled: Array) -> Packed:
    """Replace the first individuals of `points` by `leaders`, if `enabled`."""
    count = num_words(leaders.size)
    mask = jnp.where(enabled, occupied(leaders.size), np.uint32(0))
    head = (points.words[:, :count] & ~mask) | (leaders.words & mask)
    return points.replace(words=points.words.at[:, :count].set(head))
