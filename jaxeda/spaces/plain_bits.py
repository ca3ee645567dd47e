"""The space of all bit strings of one length."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.pytree import static
from jaxeda.bits import Packed, uniform
from jaxeda.bits.packed import copies
from jaxeda.spaces.product import Product


class Bits(Product, tag="bits"):
    """`length` bits that stand for themselves. A move flips one."""

    length: int = static()

    is_binary = True

    @property
    def counts(self) -> tuple[int, ...]:
        return (2,) * self.length

    @property
    def num_bits(self) -> int:
        return self.length

    num_moves = num_bits

    def sample(self, key: Array, size: int) -> Packed:
        return uniform(key, self.length, size)

    def legal(self, key: Array, points: Packed) -> Packed:
        return points

    def move(self, positions: Array, moves: Array) -> Array:
        return positions ^ (jnp.arange(self.length) == moves)

    def sweep(self, key: Array) -> Array:
        """Draw int32 `[length]`: the bits in a random order."""
        return jax.random.permutation(key, jnp.arange(self.length, dtype=jnp.int32))

    def neighbours(self, points: Packed, sweep: Array, step: Array) -> tuple[Packed, Array]:
        flips = copies(jnp.arange(self.length) == sweep[step], points.size)
        return points ^ flips, jnp.ones(points.size, bool)
