"""The neighbours of a point: one bit flipped, one variable changed, or one member swapped."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda.bits import Packed, random_words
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
    count, stride = count_moves(variables), 1
    if variables.chosen is not None:
        # A stride without a common factor scatters the swaps, and still comes to each once.
        longest = max(1, min(int(0.618 * count), (2**31 - 1) // count - 1))
        stride = next(s for s in range(longest, 0, -1) if math.gcd(s, count) == 1)
    old = variables.read(points)
    new = _neighbours(variables, old, (first + index * stride) % count)
    return variables.write(new), (new != old).any(1)


def _neighbours(variables: Variables, positions: Array, moves: Array) -> Array:
    """Return `positions` `[..., V]` after the `moves`: one, or `[..., 1]`."""
    everyone = jnp.arange(positions.shape[-1], dtype=jnp.int32)
    if variables.chosen is not None:
        enters, leaves = jnp.divmod(moves, variables.chosen)
        ones = jnp.cumsum(positions, -1, dtype=jnp.int32)
        swapped = jnp.where(positions > 0, ones != leaves + 1, everyone - ones == enters)
        return swapped.astype(jnp.int32)
    variable, is_step, amount, last = (gather(jnp.asarray(c), moves) for c in _table(variables).T)
    new = jnp.where(last == 1, 1 - positions, jnp.clip(is_step * positions + amount, 0, last))
    return jnp.where(everyone == variable, new, positions)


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


def random_moves(key: Array, variables: Variables, positions: Array, count: int) -> Array:
    """Return `[size, count, V]`: random neighbours of each of the `positions` `[size, V]`."""
    labels, here = jnp.arange(len(positions) * count).reshape(-1, count, 1), positions[:, None]
    moves = (random_words(key, labels) % count_moves(variables)).astype(jnp.int32)
    return _neighbours(variables, here, moves)
