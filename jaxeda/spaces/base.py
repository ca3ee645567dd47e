"""What every search space is: discrete variables, held as bits, with a neighbourhood.

Axes: `V` variables, `size` points. A variable's *position* is the index of its value, and its bits
are that position in Gray code, highest bit first.
"""

import abc
import math
from collections.abc import Sequence
from typing import ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import Pytree
from jaxeda.bits import Packed, materialise, pack, random_words, unpack
from jaxeda.spaces.relaxation import Relaxation

MOST_LISTED = 4096
"""The most points in a space whose runs mark those evaluated, and end when none is left."""

Ints = TypeVar("Ints", np.ndarray, Array)
Generator = np.random.Generator | np.random.RandomState


class Space(Pytree, abc.ABC):
    """A set of points. Its fields are all static, so it is hashable and has no leaves.

    A kind of space defines the abstract members, and has a `tag`, by which saved files know it.
    """

    is_product: ClassVar[bool] = False
    """Whether every combination of the variables' values is a point."""

    @property
    @abc.abstractmethod
    def counts(self) -> tuple[int, ...]:
        """Each variable's number of values."""

    @property
    @abc.abstractmethod
    def num_points(self) -> int:
        """The size of the space. Above 2^63, it may be any number that is above that too."""

    @property
    @abc.abstractmethod
    def num_moves(self) -> int:
        """The size of a point's neighbourhood."""

    @abc.abstractmethod
    def sample(self, key: Array, size: int) -> Packed:
        """Draw `size` points uniformly."""

    @abc.abstractmethod
    def legal(self, key: Array, points: Packed) -> Packed:
        """Turn any bits into points of the space, leaving those that already are."""

    @abc.abstractmethod
    def move(self, positions: Array, moves: Array) -> Array:
        """Return `positions` `[..., V]` after the numbered `moves`: one, or `[..., 1]`."""

    @abc.abstractmethod
    def listing(self) -> np.ndarray:
        """Return every point of a small space, as bool `[num_points, num_bits]`."""

    def check(self, positions: np.ndarray) -> None:
        """Refuse a user's `positions` `[..., V]` that are each in range, but are no point."""

    # The layout of the bits. These take NumPy or JAX arrays, and work along the last axis.

    @property
    def ordered(self) -> tuple[bool, ...]:
        """Whether each variable's neighbouring values are alike."""
        return (False,) * len(self.counts)

    @property
    def radices(self) -> np.ndarray:
        """`counts` as int32 `[V]`; or `[1]` if all are equal, so no program holds a long table."""
        counts = self.counts
        return np.array(counts[:1] if counts.count(counts[0]) == len(counts) else counts, np.int32)

    @property
    def widths(self) -> np.ndarray:
        """`[V]`: the bits that each variable takes."""
        return np.broadcast_to(np.frexp(self.radices - 1)[1], len(self.counts))

    @property
    def num_bits(self) -> int:
        """The bits of a point."""
        return int(self.widths.sum())

    @property
    def owners(self) -> np.ndarray:
        """`[num_bits]`: the variable of each bit."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.widths)

    @property
    def is_binary(self) -> bool:
        """Whether each variable is one bit."""
        return bool(np.all(self.radices == 2))

    @property
    def is_plain(self) -> bool:
        """Whether any bits are a point, each bit is a variable, and a move flips one."""
        return self.is_product and self.is_binary

    def codes(self, bits: Ints) -> Ints:
        """Return int32 `[..., V]`. A code is a position, or else spare: the count or more."""
        widths = self.widths[:, None]
        places = np.arange(widths.max(), dtype=np.int32)
        if widths.min() == len(places):
            digits = bits.reshape(*bits.shape[:-1], len(widths), len(places)) << places[::-1]
        else:
            sources = np.maximum(np.cumsum(widths)[:, None] - 1 - places, 0)
            digits = (bits[..., sources] * (places < widths)) << places
        codes = digits.sum(-1, dtype=np.int32)
        for step in range(int(places[-1]).bit_length()):
            codes = codes ^ (codes >> 2**step)
        return codes

    def positions(self, bits: Ints) -> Ints:
        """Return int32 `[..., V]`. Spare codes count back down from the last value."""
        if self.is_binary:
            return bits
        codes, counts = self.codes(bits), self.radices
        return codes - (codes >= counts) * (2 * (codes - counts) + 1)

    def bits(self, positions: Ints) -> Ints:
        """Return int32 `[..., num_bits]`."""
        if self.is_binary:
            return positions
        codes, widths = positions ^ (positions >> 1), self.widths
        if widths.min() == widths.max():
            digits = codes[..., None] >> np.arange(widths[0], dtype=np.int32)[::-1]
            return digits.reshape(*codes.shape[:-1], self.num_bits) & 1
        places = np.cumsum(widths)[self.owners] - 1 - np.arange(self.num_bits)
        return (codes[..., self.owners] >> places.astype(np.int32)) & 1

    def read(self, points: Packed) -> Array:
        """Return the positions `[size, V]` of packed points."""
        return materialise(self.positions(self._unpacked(points)))

    def _unpacked(self, points: Packed) -> Array:
        """Return bits for `codes`, in memory only if it has to gather them."""
        return unpack(points) if len(self.radices) == 1 else materialise(unpack(points))

    def write(self, positions: Array) -> Packed:
        """Undo `read`."""
        return materialise(pack(self.bits(materialise(positions))))

    # These follow from the abstract members. A kind of space may have quicker ways.

    @property
    def relaxation(self) -> Relaxation:
        """The real vectors among which its points lie, for a search that follows gradients."""
        return Relaxation(len(self.counts), self.radices, not self.is_binary)

    def nearest(self, key: Array, chances: Array) -> Array:
        """Return the int32 bits of a point that is close to `chances` `[num_bits]`."""
        return unpack(self.legal(key, pack(chances[None] > 0.5)))[0]

    def sample_positions(self, key: Array, size: int) -> Array:
        """As `sample`, giving positions `[size, V]`."""
        return self.read(self.sample(key, size))

    def random_point(self, rng: Generator) -> np.ndarray:
        """Draw the positions `[V]` of one point, on the host."""
        return np.asarray(self.sample_positions(jax.random.key(int(rng.random() * 2**31)), 1))[0]

    def index(self, points: Packed) -> Array:
        """Return int32 `[size]`: each point's row in `listing`."""
        return (unpack(points)[:, None] == self.listing()).all(2).argmax(1).astype(jnp.int32)

    def sweep(self, key: Array) -> Array:
        """Draw an order in which to try every move once. Here it is an int32, the first move."""
        return (random_words(key, jnp.int32(0)) % self.num_moves).astype(jnp.int32)

    def neighbours(self, points: Packed, sweep: Array, step: Array) -> tuple[Packed, Array]:
        """Make move number `step` of a `sweep`. Also returns bool `[size]`: which points change."""
        old = self.read(points)
        new = self.move(old, (sweep + step * self._stride()) % self.num_moves)
        return self.write(new), (new != old).any(1)

    def permuted(self, sources: Sequence[int]) -> Self:
        """Return the space whose variable i is this one's `sources[i]`; here all are alike."""
        return self

    def _stride(self) -> int:
        """Return a step coprime to `num_moves`, which scatters a sweep and still misses none."""
        count = self.num_moves
        longest = max(1, min(int(0.618 * count), (2**31 - 1) // count - 1))
        return next(stride for stride in range(longest, 0, -1) if math.gcd(stride, count) == 1)
