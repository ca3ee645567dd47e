"""Finding repeated individuals exactly, without sorting."""

import jax.numpy as jnp
from jax import Array, lax

from jaxeda.bits.packed import Packed, gather, transpose
from jaxeda.bits.sampling import scramble_word


def find_duplicates(points: Packed, eligible: Array) -> Array:
    """Mark the `eligible` `[size]` individuals that equal an earlier eligible one.

    Each round hashes the unsettled individuals into a table in which the first to arrive owns a
    slot. Copies share a slot, so comparing with its owner settles them together. Those that met a
    different owner go on to a round with another hash; three rounds are typical.
    """
    rows = transpose(points).words
    index = jnp.arange(points.size, dtype=jnp.uint32)
    num_slots = 4 << points.size.bit_length()

    def settle(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        unsettled, repeated, salt = carry
        salts = scramble_word(salt + jnp.arange(rows.shape[1], dtype=jnp.uint32))
        hashes = jnp.sum(scramble_word(rows.T ^ salts[:, None]), 0, dtype=jnp.uint32)
        slot = hashes & (num_slots - 1)
        claim = jnp.where(unsettled, index, index[-1])
        table = jnp.full(num_slots, index[-1]).at[slot].min(claim, mode="promise_in_bounds")
        owner = gather(table, slot)
        same = jnp.all(gather(rows, owner) == rows, 1)
        return unsettled & ~same, repeated | (unsettled & same & (owner != index)), salts[-1]

    start = eligible, jnp.zeros_like(eligible), jnp.uint32(1)
    return lax.while_loop(lambda carry: carry[0].any(), settle, start)[1]
