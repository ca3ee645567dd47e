"""Counting set bits: across individuals (marginals), and within each individual (fitness)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import ALL_ONES, SHIFTS, Packed, in_groups
from jaxeda.bits.sums import sliced_sum


def popcount(words: Array, axis: int = -1) -> Array:
    """Count the set bits of uint32 `words` along `axis`, as int32."""
    return jnp.sum(lax.population_count(words).astype(jnp.int32), axis, dtype=jnp.int32)


def count_ones(points: Packed) -> Array:
    """Return int32 `[n]`: how many individuals have each variable set."""
    return popcount(points.words)


def pair_distances(points: Packed) -> Array:
    """Return int32 `[n, n]`: in how many individuals each pair of variables differs."""

    def of_block(words: Array) -> Array:
        words = materialise(words)
        return sliced_sum(lax.population_count(words[:, :, None] ^ words[:, None, :]))

    return sum_blocks(of_block, points.words.T, 16).astype(jnp.int32)


def pair_counts(points: Packed, size: Array | int) -> list[list[Array]]:
    """Return int32 `[n, n]` at `[x][y]`: the individuals with x at the row and y at the column.

    Only `size` of the individuals are real, and the others all zeros.
    """
    ones, differ = count_ones(points), pair_distances(points)
    both = (ones[:, None] + ones - differ) >> 1
    return [[size - differ - both, ones - both], [ones[:, None] - both, both]]


def running_count(flags: Array) -> Array:
    """As `cumsum` of bool `[size]` in int32, in one kernel for a few."""
    if len(flags) > 64:
        return jnp.cumsum(flags, dtype=jnp.int32)
    return jnp.sum(flags[:, None] & np.tri(len(flags), dtype=bool).T, 0, dtype=jnp.int32)


def overlap_counter(points: Packed) -> Callable[[Packed], tuple[Array, Array]]:
    """Return a function that counts within sets `[a, b]` of these individuals.

    It gives int32 `[a, b, n]`, the members with each variable set, and `[a, b, 1]`, all members.
    """
    n = points.num_bits
    # Variables go last, which vectorises. Further ones, always 1, count whole sets.
    padding = (0, 0), (0, 8 - n % 8)
    columns = materialise(jnp.pad(points.words.T, padding, constant_values=ALL_ONES))

    def count(sets: Packed) -> tuple[Array, Array]:
        blocks = materialise(sets.words).transpose(2, 0, 1)[..., None], columns[:, None, None]
        counts = materialise(sum_blocks(lambda block: popcount(block[0] & block[1], 0), blocks, 32))
        return counts[..., :n], counts[..., n : n + 1]

    return count


def sum_bits(points: Packed, weights: Array | None = None) -> Array:
    """Return `[size]`: each individual's int32 number of ones, or the sum of their `weights`."""
    sums = tally(points.words) if weights is None else weighted_tally(weights, points.words)
    return sums[: points.size]


def read_numbers(points: Packed) -> Array:
    """Return int32 `[size]`: each individual as a binary number, the first variable highest."""
    return as_numbers(points.words)[: points.size]


def sum_terms(
    points: Packed, holds: Callable[[Array], Packed], rows: Array, weights: Array, unit: bool
) -> Array:
    """Return `[size]`: the sum of the `weights` `[m]` of the terms that hold for each individual.

    `holds(block)` gives a row of truth values for each term in a block of `rows` `[m, k]`. If
    `unit`, all weights are -1, 0 or 1, which can be counted and not summed.
    """

    def add(block: tuple[Array, Array]) -> Array:
        true, weights = holds(block[0]).words, block[1]
        if not unit:
            return weighted_tally(weights, materialise(true))
        negative = weights[:, None] < 0  # -1 if it holds is 1 if it does not, less 1.
        counted = jnp.where(negative, ~true, true * weights[:, None].astype(jnp.uint32))
        return (tally(materialise(counted)) - negative.sum(dtype=jnp.int32)).astype(weights.dtype)

    return sum_blocks(add, (rows, weights), 255 * max(1, 8 // points.words.shape[1]))[: points.size]


def tally(words: Array) -> Array:
    """Count, for each individual, the rows of `words` `[m, W]` that have its bit set.

    Returns int32 `[32 * W]`. A word serves as eight 4-bit counters for 15 rows at a time, then as
    four 8-bit counters for 255, so the rows are never unpacked.
    """
    abreast = rows_abreast(words)
    wide = in_groups(words, abreast).reshape(-1, abreast * words.shape[1])
    return sum_blocks(_tally_255, wide, 255).reshape(abreast, -1).sum(0, dtype=jnp.int32)


def rows_abreast(words: Array) -> int:
    """Return how many rows to lay side by side, so that a few words fill a vector register."""
    return max(1, 8 // words.shape[1]) if len(words) > 16 else 1


def _tally_255(words: Array) -> Array:
    groups = in_groups(words, 15)[:, :, None]
    nibbles = jnp.sum((groups >> SHIFTS[:4, None]) & 0x11111111, 1, dtype=jnp.uint32)
    halves = (nibbles[:, None] >> SHIFTS[:8:4, None, None]) & 0x0F0F0F0F
    octets = jnp.sum(halves, 0, dtype=jnp.uint32).reshape(8, -1)  # Byte b, row r: bit 8b + r.
    apart = materialise if words.shape[1] > 16 else lambda array: array
    counts = apart((apart(octets.T)[:, None] >> SHIFTS[::8, None]) & 0xFF)
    return counts.reshape(-1).astype(jnp.int32)


def weighted_tally(weights: Array, words: Array) -> Array:
    """As `tally`, with each row counting for its entry of `weights` `[m]`, and in their dtype."""

    def add(block: tuple[Array, Array]) -> Array:
        weights, words = block
        # The bits keep an axis of their own: merged earlier, a CPU may branch on every bit.
        bits = ((words[..., None] >> lax.iota(np.uint32, 32)) & 1).astype(weights.dtype)
        return jnp.sum(bits * weights[..., None, None], 0, dtype=weights.dtype)

    abreast = rows_abreast(words)
    totals = sum_blocks(add, (in_groups(weights, abreast), in_groups(words, abreast)), 16)
    return totals.sum(0, dtype=weights.dtype).ravel()


def as_numbers(rows: Array) -> Array:
    """Return int32 `[32 * W]`: each individual's bits in `rows` `[k, W]`, the first highest."""
    places = 1 << jnp.arange(len(rows), dtype=jnp.int32)[::-1]
    return materialise(weighted_tally(places, rows))


def sum_blocks(function: Callable[[Any], Array], rows: Any, block: int) -> Array:
    """Sum `function` over blocks of the arrays `rows`, so that memory is one block's.

    The last block is padded with zeros, which must add nothing.
    """
    count = len(jax.tree.leaves(rows)[0])
    if count <= block:
        return function(rows)
    even = -(-count // -(-count // block))
    blocks = jax.tree.map(lambda array: in_groups(array, even), rows)
    total = jax.eval_shape(function, jax.tree.map(lambda array: array[0], blocks))
    return lax.scan(lambda t, b: (t + function(b), None), jnp.zeros_like(total), blocks)[0]
