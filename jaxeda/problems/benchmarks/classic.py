"""Benchmarks defined by a formula. Each scores 32 individuals per operation."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks
from jaxeda._core.pytree import static
from jaxeda.bits.counting import read_numbers, sum_bits
from jaxeda.bits.packed import Packed, gather
from jaxeda.problems.base import Problem, common_fields

# Thousandths, indexed by a block read as a binary number with its first bit the lowest.
_FIRST_POLYTREE5 = np.array(
    [
        [-1141, 1334, -5353, -1700, 63, -815, -952, -652],
        [-753, 1723, -4964, -1311, 1454, 576, 439, 739],
        [-3527, -1051, -7738, -4085, 1002, 124, -13, 286],
        [-6664, -4189, -10876, -7223, -1133, -2011, -2148, -1849],
    ],
    np.int32,
).ravel()


class OneMax(Problem, tag="OneMax"):
    """See `onemax`."""

    def score(self, points: Packed) -> Array:
        return sum_bits(points)


class LeadingOnes(Problem, tag="LeadingOnes"):
    """See `leading_ones`."""

    def score(self, points: Packed) -> Array:
        _, unbroken = lax.scan(lambda run, row: (run & row, run & row), points[0], points)
        return sum_bits(unbroken)


class AlternatedBits(Problem, tag="AlternatedBits"):
    """See `alternated_bits`."""

    def score(self, points: Packed) -> Array:
        return sum_bits(points[1:] ^ points[:-1])


class Trap(Problem, tag="Trap"):
    """See `trap`."""

    order: int = static()

    def score(self, points: Packed) -> Array:
        slope = self.num_bits // self.order * (self.order - 1) - sum_bits(points)
        return slope + (self.order + 1) * sum_bits(points.blocks(self.order).all())


class Deceptive3(Problem, tag="Deceptive3"):
    """See `deceptive3`."""

    def score(self, points: Packed) -> Array:
        a, b, c = (points[i::3] for i in range(3))
        none, odd, three = ~(a | b | c), a ^ b ^ c, a & b & c
        return _scale(9 * sum_bits(none) + 8 * sum_bits(odd) + 2 * sum_bits(three), 10)


class FirstPolytree5(Problem, tag="FirstPolytree5"):
    """See `first_polytree5`."""

    def score(self, points: Packed) -> Array:
        def add_block(total: Array, block: Packed) -> tuple[Array, None]:
            return total + gather(jnp.asarray(_FIRST_POLYTREE5), read_numbers(block[::-1])), None

        total, _ = lax.scan(add_block, jnp.zeros(points.size, jnp.int32), points.blocks(5))
        return _scale(total, 1000)


def onemax(n: int) -> Problem:
    """Maximise the number of ones. int32; the optimum is `n`."""
    n = checks.integer("n", n)
    return OneMax(**common_fields(n, "max", np.int32, n))


def leading_ones(n: int) -> Problem:
    """Maximise the number of ones before the first zero. int32; the optimum is `n`."""
    n = checks.integer("n", n)
    return LeadingOnes(**common_fields(n, "max", np.int32, n))


def alternated_bits(n: int) -> Problem:
    """Maximise the number of unequal neighbours on an open chain. int32; the optimum is `n - 1`."""
    n = checks.integer("n", n)
    return AlternatedBits(**common_fields(n, "max", np.int32, n - 1))


def trap(n: int, order: int = 5) -> Problem:
    """Maximise a sum of traps over consecutive blocks of `order` bits. int32; the optimum is `n`.

    A block with u ones is worth `order` if u is `order`, and `order - 1 - u` otherwise.
    """
    order = checks.integer("order", order)
    _count_blocks(n, order)
    return Trap(order, **common_fields(n, "max", np.int32, n))


def deceptive3(n: int) -> Problem:
    """Maximise a sum over consecutive triples worth 0.9, 0.8, 0 and 1 for 0 to 3 ones.

    The I-FCA paper's Trap3. float32; the optimum is `n / 3`.
    """
    return Deceptive3(**common_fields(n, "max", np.float32, _count_blocks(n, 3), 0.01))


def first_polytree5(n: int) -> Problem:
    """Maximise the PADA2 paper's FirstPolytree5 over consecutive blocks of five bits.

    float32; the optimum is 1.723 a block, at `1 0 0 1 0`.
    """
    optimum = _count_blocks(n, 5) * int(_FIRST_POLYTREE5.max()) / 1000
    return FirstPolytree5(**common_fields(n, "max", np.float32, optimum, 0.01))


def _count_blocks(n: int, size: int) -> int:
    if checks.integer("n", n) % size:
        raise ValueError(f"n must be a multiple of the block size, {size}, got {n}.")
    return int(n) // size


def _scale(total: Array, denominator: int) -> Array:
    """Turn an exact sum into a float in one step, so that ties stay ties."""
    return total.astype(jnp.float32) / np.float32(denominator)
