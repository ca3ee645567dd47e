"""The other layout, for a few points that change often: each is a row of `ceil(n / 32)` words.

Variable v is bit `v % 32` of word `v // 32`. A set of variables is a row too, called a mask.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import (
    ALL_ONES,
    Packed,
    gather,
    in_groups,
    num_words,
)
from jaxeda.bits.sampling import scramble_word


def empty_rows(num_bits: int, *shape: int) -> Array:
    """Return zeros `[*shape, words]`."""
    return jnp.zeros((*shape, num_words(num_bits)), jnp.uint32)


def single_rows(num_bits: int) -> Array:
    """Return `[n, words]`: the mask of each variable alone."""
    variables = jnp.arange(num_bits, dtype=jnp.uint32)[:, None]
    words = jnp.arange(num_words(num_bits), dtype=jnp.uint32)
    return (variables >> 5 == words).astype(jnp.uint32) << (variables & 31)


def to_rows(points: Packed) -> Array:
    """Return `[size, words]`."""
    return _transposed(points.words, points.size)


def from_rows(rows: Array, num_bits: int) -> Packed:
    """Undo `to_rows`."""
    return Packed(materialise(_transposed(rows, num_bits)), len(rows))


def _transposed(words: Array, width: int) -> Array:
    """Transpose a small matrix of bits, whose rows hold `width` of them, in one kernel."""
    places = np.arange(min(32, width), dtype=np.uint32)
    groups = in_groups(words, min(32, len(words)))  # [group, row, word]
    bits = (groups[..., None] >> places) & 1
    shifts = np.arange(groups.shape[1], dtype=np.uint32)[:, None, None]
    return jnp.sum(bits << shifts, 1, dtype=jnp.uint32).reshape(len(groups), -1)[:, :width].T


def copy_from_donors(
    salt: Array, rows: Array, donors: Array, num_donors: Array, mask: Array
) -> tuple[Array, Array]:
    """Give each of the `rows` the bits in `mask` of a random donor that differs from it there.

    Only the first `num_donors` of the `donors` `[capacity, words]` count, and the uint32 `salt`
    settles the draw. A row without such a donor has those bits flipped.

    Returns:
        The new rows, and bool `[count]`: which of them had a donor.
    """
    places = jnp.arange(len(donors), dtype=jnp.uint32)
    last = np.uint32(2 ** (len(donors) - 1).bit_length() - 1)
    differs = ((rows.T[:, :, None] ^ donors.T[:, None]) & mask[:, None, None]).max(0) > 0
    labels = places + len(donors) * jnp.arange(len(rows), dtype=jnp.uint32)[:, None]
    # A ticket is random in its high bits and names its donor in the low ones.
    tickets = (scramble_word(salt + labels) & ~last) | np.uint32(2**31) | places
    drawn = jnp.where(differs & (places < num_donors.astype(jnp.uint32)), tickets, 0).max(1)
    change = jnp.where(drawn[:, None] > 0, rows ^ gather(donors, drawn & last), ALL_ONES)
    return materialise(rows ^ (change & mask)), drawn > 0
