"""Sequences of XOR maps. The map `(j, k)` is `y[j] ^= y[k]`; `(j, j)` is idle padding."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.jit import by_platform
from jaxeda.bits.counting import popcount
from jaxeda.bits.fusion import in_one_kernel, materialise
from jaxeda.bits.packed import SHIFTS, Packed, gather, in_groups, num_words, pack_last_axis, put

_BLOCK = 16  # Maps, which name a word's worth of rows.


class Columns(NamedTuple):
    """Points as uint32 `[W, n]`, in which one variable is compared with all the others quickly."""

    words: Array

    @staticmethod
    def of(points: Packed) -> "Columns":
        """Lay `points` out as columns."""
        return Columns(points.words.T)

    def points(self, size: int) -> Packed:
        """Return the `size` points in their usual layout."""
        return Packed(self.words.T, size)

    def mapped(self, j: Array, k: Array) -> tuple["Columns", Array]:
        """Apply `y[j] ^= y[k]`. Also returns the new `y[j]`'s row `[n]` of `pair_distances`."""
        column = materialise(gather(self.words.T, j) ^ gather(self.words.T, k))
        words = put(self.words, np.s_[:, j], column)
        return Columns(words), popcount(words ^ column[:, None], 0)


class Differences(NamedTuple):
    """As `Columns`, for points whose variable 0 is zero. An accelerator maps them in one kernel.

    Each row of uint32 `[n, W]` is held XORed with the variable that changed last, so that row 0 is
    that variable, and a row's popcount is its distance.
    """

    words: Array

    @staticmethod
    def of(points: Packed) -> "Differences":
        """Pad short rows to a power of two, which XLA sums in the kernel that writes them."""
        width = points.words.shape[1]
        spare = 2 ** (width - 1).bit_length() - width if width < 32 else 0
        return Differences(jnp.pad(points.words, ((0, 0), (0, spare))))

    def points(self, size: int) -> Packed:
        """Return the `size` points in their usual layout."""
        return Packed((self.words ^ self.words[0])[:, : num_words(size)], size)

    def mapped(self, j: Array, k: Array) -> tuple["Differences", Array]:
        """As `Columns.mapped`."""
        rows, places = jnp.indices(self.words.shape, jnp.int32)

        def row(index: Array | int) -> Array:  # Looked up word by word, it needs no kernel.
            return gather(self.words.ravel(), index * places.shape[1] + places)

        words = jnp.where(rows == j, 0, self.words ^ row(0) ^ row(j) ^ row(k))
        return materialise((Differences(words), popcount(words)))


def apply_maps(maps: Array, points: Packed) -> Packed:
    """Apply int32 `maps` `[m, 2]`, first to last."""
    pairs = maps.astype(jnp.uint32)
    words = by_platform(pairs, points.words, cpu=one_by_one, default=block_by_block)
    return points.replace(words=words)


def undo_maps(maps: Array, points: Packed) -> Packed:
    """Invert `apply_maps`: each map is its own inverse, so apply them last to first."""
    return apply_maps(maps[::-1], points)


def one_by_one(maps: Array, words: Array) -> Array:
    """Apply each map as one row operation."""

    def apply(words: Array, pair: Array) -> tuple[Array, None]:
        row = materialise(gather(words, pair[0]) ^ gather(words, pair[1]) * (pair[0] != pair[1]))
        return lax.dynamic_update_index_in_dim(words, row, pair[0], 0), None

    return in_one_kernel(lambda: lax.scan(apply, words, maps)[0])


def block_by_block(maps: Array, words: Array) -> Array:
    """Apply several maps with each kernel, as one small matrix over the rows that they name."""
    named = in_groups(maps, _BLOCK).reshape(-1, 2 * _BLOCK)
    targets, sources = named[:, ::2, None], named[:, 1::2, None]
    changes = materialise(pack_last_axis((named[:, None] == targets) & (targets != sources)))
    # Bit i of a row's `uses` says whether it goes into the new value of the block's i-th row.
    uses = jnp.uint32(1) << SHIFTS
    for step in range(_BLOCK):
        is_used = ((uses >> 2 * step) ^ (uses >> 2 * step + 1)) & 1
        uses = (uses & ~changes[:, step]) | (changes[:, step] * is_used)

    def apply(words: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        rows, uses = block
        terms = gather(words, rows) * ((uses >> SHIFTS[::2, None]) & 1)[..., None]
        new = lax.reduce(terms, np.uint32(0), lax.bitwise_xor, [1])
        return words.at[rows[::2]].set(new, mode="promise_in_bounds"), None

    return lax.scan(apply, words, (named, materialise(uses)), unroll=8)[0]
