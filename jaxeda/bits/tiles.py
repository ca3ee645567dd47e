"""Applying a function of plain bits to a packed population, without unpacking all of it at once."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jaxeda._core.jit import by_platform
from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import SHIFTS, Packed, in_groups, num_words, unpack_last_axis
from jaxeda.bits.sums import with_sliced_sums

TileFunction = Callable[[Array, Array], Array]
"""Maps int32 `[n, individuals]`, and their uint32 positions in the population, to a value each."""

_FEW_WORDS = 32


def map_tiles(function: TileFunction, points: Packed) -> Array:
    """Return `function`'s value `[size, ...]` for each individual. It may see zero padding too."""
    if points.words.shape[1] <= _FEW_WORDS:
        positions = jnp.arange(points.size, dtype=jnp.uint32)
        return function(unpack_last_axis(points.words)[:, : points.size], positions)
    cpu, other = partial(by_bits, function), partial(by_words, function)
    return by_platform(points.words, cpu=cpu, default=other)[: points.size]


def tile_size(size: int) -> int:
    """Return the most individuals that `map_tiles` unpacks at once."""
    return 32 * _tile_words(num_words(size))


def by_bits(function: TileFunction, words: Array) -> Array:
    """Take one bit of every word at a time. Unpacking is then a shift, which a CPU vectorises."""
    firsts = 32 * jnp.arange(words.shape[1], dtype=jnp.uint32)

    def of_bit(shift: Array) -> Array:
        bits = ((words >> shift) & 1).astype(jnp.int32)
        return materialise(with_sliced_sums(function, bits, firsts + shift))

    values = lax.map(of_bit, SHIFTS)
    return materialise(values.swapaxes(0, 1)).reshape(-1, *values.shape[2:])


def by_words(function: TileFunction, words: Array) -> Array:
    """Take all bits of some words at a time, so that an accelerator reads each word once."""
    tiles = in_groups(words.T, _tile_words(words.shape[1])).swapaxes(1, 2)
    positions = jnp.arange(32 * tiles[:, 0].size, dtype=jnp.uint32).reshape(len(tiles), -1)
    values = lax.map(lambda tile: function(unpack_last_axis(tile[0]), tile[1]), (tiles, positions))
    return values.reshape(-1, *values.shape[2:])[: 32 * words.shape[1]]


def _tile_words(words: int) -> int:
    """Split the words evenly into at most 16 tiles, with no more tiles than is worthwhile."""
    return -(-words // min(16, -(-words // _FEW_WORDS)))
