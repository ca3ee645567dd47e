"""What plain bits and categories share: each variable takes its values independently."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda.bits import Packed, random_words
from jaxeda.spaces.base import Generator, Space


class Product(Space):
    """The Cartesian product of its variables' values."""

    is_product = True

    @property
    def num_points(self) -> int:
        return math.prod(itertools.islice((count for count in self.counts if count > 1), 64))

    def sample_positions(self, key: Array, size: int) -> Array:
        labels = jnp.arange(size * len(self.counts)).reshape(size, -1)
        counts = self.radices.astype(np.uint32)
        first, second = random_words(key, labels), random_words(key, ~labels)
        # Words above the last whole multiple of a count would bias the remainder: draw them again.
        words = jnp.where(first >= np.uint32(2**32 - 1) // counts * counts, second, first)
        return (words % counts).astype(jnp.int32)

    def random_point(self, rng: Generator) -> np.ndarray:
        return (rng.random(len(self.counts)) * self.counts).astype(np.int32)

    def listing(self) -> np.ndarray:
        return self.bits(np.array(list(np.ndindex(*self.counts)), np.int32)) > 0

    def index(self, points: Packed) -> Array:
        strides = self.num_points // np.cumprod(self.counts)
        return jnp.sum(self.read(points) * strides.astype(np.int32), 1, dtype=jnp.int32)

    def __str__(self) -> str:
        counts = self.counts
        return f"categorical({len(counts)}, {counts if len(set(counts)) > 1 else counts[0]})"
