"""The space of the orders of n items. Variable i is a *place*, and its value the item there."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import when
from jaxeda._core.pytree import static
from jaxeda.bits import Packed, materialise, random_words
from jaxeda.spaces.base import Generator, Space

MAX_ITEMS = 2**14  # Moves are numbered in int32.

SWAP, REVERSAL, INSERTION = MOVE_KINDS = range(3)


class Permutation(Space, tag="permutation"):
    """Each of `range(length)` once. A move is a swap, a reversal or an insertion."""

    length: int = static()

    is_binary = False  # Even two items are values, and not bits.

    @property
    def counts(self) -> tuple[int, ...]:
        return (self.length,) * self.length

    @property
    def num_points(self) -> int:
        return math.factorial(min(self.length, 21))

    @property
    def num_moves(self) -> int:
        return 2 * self.length * (self.length - 1)

    def sample(self, key: Array, size: int) -> Packed:
        return self.write(self.sample_positions(key, size))

    def sample_positions(self, key: Array, size: int) -> Array:
        labels = jnp.arange(size * self.length).reshape(size, -1)
        return jnp.int32(random_words(key, labels).argsort(1))

    def legal(self, key: Array, points: Packed) -> Packed:
        """Leave each item in one of the places that claim it, and deal out the missing ones.

        All places are treated alike, so uniformly random bits become uniformly random orders.
        """
        codes = materialise(self.codes(self._unpacked(points)))
        rows, n = np.arange(len(codes))[:, None], self.length
        is_held = jnp.zeros(codes.shape, bool).at[rows, codes].set(True, mode="drop")

        def repaired(points: Packed) -> Packed:
            places, turns = self.sample_positions(key, points.size), jnp.arange(n, dtype=jnp.int32)
            claims = codes[rows, places]
            first = jnp.full_like(codes, n).at[rows, claims].min(turns, mode="drop")
            loses = first.at[rows, claims].get(mode="fill", fill_value=n) != turns
            missing = jnp.int32(is_held.argsort(1))[rows, jnp.cumsum(loses, 1) - 1]
            return self.write(codes.at[rows, places].set(jnp.where(loses, missing, claims)))

        return when(~is_held.all(), repaired, points)

    def move(self, positions: Array, moves: Array) -> Array:
        """Each ordered pair of places has an insertion, and either a swap or a reversal."""
        pair, inserts = jnp.divmod(moves, 2)
        first, offset = jnp.divmod(pair, self.length - 1)
        second = (first + 1 + offset) % self.length
        kind = jnp.where(inserts, INSERTION, jnp.where(first < second, SWAP, REVERSAL))
        return rearranged(positions, kind, first, second)

    def check(self, positions: np.ndarray) -> None:
        ranked = np.sort(positions)
        if len(twice := ranked[..., 1:][np.diff(ranked) == 0]):
            raise ValueError(
                f"A point of Encoding.{self} must hold each item once, but has {twice[0]} twice."
            )

    def random_point(self, rng: Generator) -> np.ndarray:
        return rng.random(self.length).argsort().astype(np.int32)

    def listing(self) -> np.ndarray:
        return self.bits(np.array(list(itertools.permutations(range(self.length))), np.int32)) > 0

    def index(self, points: Packed) -> Array:
        """Use the Lehmer code: each place counts the smaller items after it."""
        x, n = self.read(points), self.length
        weights = np.triu([[math.factorial(n - 1 - place)] * n for place in range(n)], 1)
        return jnp.sum((x[:, :, None] > x[:, None]) * np.int32(weights), (1, 2), jnp.int32)

    def __str__(self) -> str:
        return f"permutation({self.length})"


def rearranged(orders: Array, kind: Array | int, first: Array, second: Array) -> Array:
    """Return `orders` `[..., n]` after a move between two places, which are single or `[..., 1]`.

    An insertion takes the item at `first` to `second`, and shifts those between.
    """
    places = jnp.arange(orders.shape[-1], dtype=jnp.int32)
    is_inside = (places >= jnp.minimum(first, second)) & (places <= jnp.maximum(first, second))
    moves = jnp.where(kind == SWAP, (places == first) | (places == second), is_inside)
    shifted = jnp.where(places == second, first, places + jnp.sign(second - first))
    sources = jnp.where(kind == INSERTION, shifted, first + second - places)
    orders, sources = jnp.broadcast_arrays(orders, jnp.where(moves, sources, places))
    return jnp.take_along_axis(orders, sources, -1, mode="promise_in_bounds")


def inverse(order: Array) -> Array:
    """Return `[n]`: the place of each item of an `order`."""
    places = jnp.arange(len(order), dtype=order.dtype)
    return jnp.zeros_like(order).at[order].set(places, mode="promise_in_bounds")
