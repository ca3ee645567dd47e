"""The neighbours of a point: one bit flipped, one variable changed, or one member swapped."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda.bits import Packed, pack, random_words, unpack
from jaxeda.bits.packed import gather
from jaxeda.bits.variables import Variables


def count_moves(variables: Variables) -> int:
    """Return how many moves make a sweep."""
    if variables.chosen is None:
        return len(_table(variables))
    return variables.chosen * (len(variables.counts) - variables.chosen)


def first_move(key: Array, variables: Variables) -> Array:
    """Draw where a sweep begins: at a random swap, or at a random variable's first move."""
    word = random_words(key, jnp.int32(0))
    if variables.chosen is not None:
        return (word % count_moves(variables)).astype(jnp.int32)
    firsts = np.unique(_table(variables)[:, 0], return_index=True)[1]
    return gather(jnp.asarray(firsts, jnp.int32), word % len(firsts))


def moved(variables: Variables, points: Packed, first: Array, index: Array) -> tuple[Packed, Array]:
    """Make move number `index` of the sweep that began at `first`.

    Returns the new points, and bool `[size]`: which of them differ from the old.
    """
    count = count_moves(variables)
    if variables.chosen is not None:
        # A stride without a common factor scatters the swaps, and still comes to each once.
        longest = max(1, min(int(0.618 * count), (2**31 - 1) // count - 1))
        stride = next(s for s in range(longest, 0, -1) if math.gcd(s, count) == 1)
        enters, leaves = jnp.divmod((first + index * stride) % count, variables.chosen)
        bits = unpack(points)
        ones = jnp.cumsum(bits, 1, dtype=jnp.int32)
        zeros = jnp.arange(1, bits.shape[1] + 1, dtype=jnp.int32) - ones
        swapped = jnp.where(bits > 0, ones != leaves + 1, zeros == enters + 1)
        return pack(swapped), jnp.ones(points.size, bool)
    variable, is_step, amount, last = gather(
        jnp.asarray(_table(variables)), (first + index) % count
    )
    positions = variables.read(points)
    old = positions[:, variable]
    new = jnp.where(last == 1, 1 - old, jnp.clip(is_step * old + amount, 0, last))
    is_changed = jnp.arange(positions.shape[1]) == variable
    return variables.write(jnp.where(is_changed, new[:, None], positions)), new != old


def _table(variables: Variables) -> np.ndarray:
    """Return int32 `[moves, 4]`: the variable, whether it steps, by or to what, its last position.

    A category tries each value. A range steps up and down by each power of two, largest first.
    """
    moves = []
    for index, (count, is_ordered) in enumerate(
        zip(variables.counts, variables.ordered, strict=True)
    ):
        if count <= 2:
            amounts = [0] * (count - 1)
        elif is_ordered:
            amounts = [s * 2**k for k in reversed(range((count - 1).bit_length())) for s in (1, -1)]
        else:
            amounts = list(range(count))
        moves += [(index, is_ordered, amount, count - 1) for amount in amounts]
    return np.array(moves, np.int32)
