"""Sequences of XOR maps. The map `(j, k)` is `y[j] ^= y[k]`; `(j, j)` is idle padding."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits.counting import popcount
from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import SHIFTS, Packed, gather, in_groups, put

_BLOCK = 8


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

    def map_in_place(self, j: Array, k: Array) -> tuple["Columns", Array]:
        """Apply `y[j] ^= y[k]`. Also returns the new `y[j]`'s row `[n]` of `pair_distances`."""
        column = gather(self.words.T, j) ^ gather(self.words.T, k)
        words = put(self.words, np.s_[:, j], column)
        return Columns(words), popcount(words ^ column[:, None], 0)

    def map_whole(self, j: Array, k: Array, is_j: Array) -> tuple["Columns", Array]:
        """As `map_in_place`, writing all columns. `is_j` `[n]` marks variable j."""
        words = materialise(self.words ^ jnp.where(is_j, gather(self.words.T, k)[:, None], 0))
        return Columns(words), materialise(popcount(words ^ gather(words.T, j)[:, None], 0))


def apply_maps(maps: Array, points: Packed) -> Packed:
    """Apply int32 `maps` `[m, 2]`, first to last."""
    pairs = maps.astype(jnp.uint32)
    words = lax.platform_dependent(pairs, points.words, cpu=one_by_one, default=block_by_block)
    return points.replace(words=words)


def undo_maps(maps: Array, points: Packed) -> Packed:
    """Invert `apply_maps`: each map is its own inverse, so apply them last to first."""
    return apply_maps(maps[::-1], points)


def one_by_one(maps: Array, words: Array) -> Array:
    """Apply each map as one row operation."""

    def apply(words: Array, pair: Array) -> tuple[Array, None]:
        target, source = gather(words, pair)
        row = target ^ jnp.where(pair[0] == pair[1], np.uint32(0), source)
        return words.at[pair[0]].set(row, mode="promise_in_bounds"), None

    return lax.scan(apply, words, maps)[0]


def block_by_block(maps: Array, words: Array) -> Array:
    """Apply several maps with each kernel, as one small matrix over the rows that they name."""
    named = in_groups(maps, _BLOCK).reshape(-1, 2 * _BLOCK)
    # Bit i of a recipe says whether the block's i-th row goes into that row's new value.
    recipes = jnp.broadcast_to(np.uint32(1) << SHIFTS[: 2 * _BLOCK], named.shape)
    for j in range(0, 2 * _BLOCK, 2):
        changes = (named == named[:, j, None]) & (named[:, j] != named[:, j + 1])[:, None]
        recipes = jnp.where(changes, (recipes[:, j] ^ recipes[:, j + 1])[:, None], recipes)

    def apply(words: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        rows, recipes = block
        terms = gather(words, rows) * ((recipes[::2, None] >> SHIFTS[: 2 * _BLOCK]) & 1)[..., None]
        new = lax.reduce(terms, np.uint32(0), lax.bitwise_xor, [1])
        return words.at[rows[::2]].set(new, mode="promise_in_bounds"), None

    return lax.scan(apply, words, (named, recipes))[0]
