"""Benchmarks whose blocks are the bits of larger blocks, level upon level."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda.bits import Packed
from jaxeda.bits.counting import sum_bits
from jaxeda.problems.base import Problem, common_fields


class Hiff(Problem, tag="Hiff"):
    """See `hiff`."""

    def score(self, points: Packed) -> Array:
        every = some = points  # Whether every bit of a block is 1, and whether some bit is.
        total = jnp.full(points.size, self.num_bits, jnp.int32)
        while every.num_bits > 1:
            every, some = every[::2] & every[1::2], some[::2] | some[1::2]
            total += self.num_bits // every.num_bits * sum_bits(every | ~some)
        return total


class HTrap(Problem, tag="HTrap"):
    """See `htrap`."""

    def score(self, points: Packed) -> Array:
        ones = nonzeros = points  # Above the bits, a symbol may be neither 0 nor 1.
        twentieths = jnp.zeros(points.size, jnp.int32)
        while ones.num_bits > 1:
            a, b, c = (ones[i::3] for i in range(3))
            x, y, z = (~nonzeros[i::3] for i in range(3))
            ones, nonzeros = a & b & c, ~(x & y & z)
            single = (a & y & z) | (x & b & z) | (x & y & c)
            half = 9 if ones.num_bits == 1 else 10
            worth = 20 * sum_bits(ones) + 2 * half * sum_bits(~nonzeros) + half * sum_bits(single)
            twentieths += self.num_bits // ones.num_bits * worth
        return twentieths.astype(jnp.float32) / np.float32(20)


def hiff(n: int) -> Problem:
    """Maximise Hierarchical If-and-only-if (Watson, Hornby and Pollack, 1998); n is a power of 2.

    Each aligned block of 1, 2, 4, ... bits is worth its length if they are all equal. int32; the
    optimum is `n (log2 n + 1)`, at all zeros and at all ones.
    """
    return Hiff(**common_fields(n, "max", np.int32, n * (_levels(n, 2) + 1)))


def htrap(n: int) -> Problem:
    """Maximise the hierarchical trap (Pelikan and Goldberg, 2001); n is a power of 3.

    Triples of equal symbols become a symbol of the next level. A triple of symbols with 0 to 3 ones
    is worth 1, 0.5, 0 and 1 (at the top 0.9, 0.45, 0 and 1) for each bit that it spans. float32;
    the optimum is `n log3 n`, at all ones.
    """
    return HTrap(**common_fields(n, "max", np.float32, _levels(n, 3) * n, 0.01))


def _levels(n: int, base: int) -> int:
    levels = round(math.log(checks.integer("n", n), base))
    if base**levels != n:
        raise ValueError(f"n must be a power of {base}, got {n}.")
    return levels
