"""The space of the subsets of one size."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import when
from jaxeda._core.pytree import static
from jaxeda.bits import Packed, materialise, pack, random_words, unpack
from jaxeda.bits.counting import sum_bits
from jaxeda.bits.packed import copies
from jaxeda.spaces.base import MOST_LISTED, Generator, Space
from jaxeda.spaces.relaxation import SubsetRelaxation

_FEW_TO_SORT = 1024  # Members. `top_k` sorts them, and rounding finds the same ones without.


class Subset(Space, tag="subset"):
    """`length` bits, of which exactly `size` are 1. A move swaps a member for a non-member.

    Moves are numbered in int32, so beyond 2^30 swaps, each member has only some of its partners.
    """

    length: int = static()
    size: int = static()

    is_binary = True

    @property
    def counts(self) -> tuple[int, ...]:
        return (2,) * self.length

    @property
    def num_points(self) -> int:
        return math.comb(self.length, min(self.size, self.length - self.size, 64))

    @property
    def num_moves(self) -> int:
        return self.size * min(self.length - self.size, 2**30 // self.size)

    def sample(self, key: Array, size: int) -> Packed:
        return self._resized(key, copies(jnp.zeros(self.length, bool), size))

    def legal(self, key: Array, points: Packed) -> Packed:
        is_wrong = (sum_bits(points) != self.size).any()
        return when(is_wrong, lambda points: self._resized(key, points), points)

    def _resized(self, key: Array, points: Packed) -> Packed:
        """Add or drop random members until each subset has its size."""
        bits = unpack(points)
        noise = random_words(key, jnp.arange(bits.size).reshape(bits.shape)) >> 9
        priorities = materialise(((bits << 23) + noise.astype(jnp.int32)).astype(jnp.float32))
        if self.size > _FEW_TO_SORT:
            return pack(self.relaxation.round(priorities[..., None]))
        members = lax.top_k(priorities, self.size)[1]
        return pack(jnp.zeros_like(bits).at[np.arange(len(bits))[:, None], members].set(1))

    @property
    def relaxation(self) -> SubsetRelaxation:
        return SubsetRelaxation(self.length, self.size)

    def nearest(self, key: Array, chances: Array) -> Array:
        return self.relaxation.round(jnp.float32(chances)[:, None])

    def move(self, positions: Array, moves: Array) -> Array:
        enters, leaves = jnp.divmod(moves, self.size)
        enters = (enters + leaves * (self.num_moves // self.size)) % (self.length - self.size)
        ones = jnp.cumsum(positions, -1, dtype=jnp.int32)
        zeros = jnp.arange(self.length, dtype=jnp.int32) - ones
        return jnp.where(positions > 0, ones != leaves + 1, zeros == enters).astype(jnp.int32)

    def check(self, positions: np.ndarray) -> None:
        if len(wrong := np.extract(positions.sum(-1) != self.size, positions.sum(-1))):
            raise ValueError(
                f"A point of Encoding.{self} must have {self.size} ones, not {wrong[0]}."
            )

    def random_point(self, rng: Generator) -> np.ndarray:
        return (rng.random(self.length).argsort() < self.size).astype(np.int32)

    def listing(self) -> np.ndarray:
        subsets = itertools.combinations(range(self.length), self.size)
        members = np.array(sorted(subsets, key=lambda subset: subset[::-1]))
        listing = np.zeros((len(members), self.length), bool)
        np.put_along_axis(listing, members, True, 1)
        return listing

    def index(self, points: Packed) -> Array:
        """Use the combinatorial number system: the r-th member, at place i, counts C(i, r)."""
        places, ranks = range(self.length), range(self.size + 1)
        table = np.array([[min(math.comb(i, r), MOST_LISTED) for r in ranks] for i in places])
        bits = unpack(points)
        terms = jnp.asarray(table, jnp.int32)[np.array(places), jnp.cumsum(bits, 1)]
        return jnp.sum(bits * terms, 1, dtype=jnp.int32)

    def __str__(self) -> str:
        return f"subset({self.length}, {self.size})"
