"""The levels of GOMEA's pyramid, as ring buffers of static size.

A point is a row of `ceil(n / 32)` words here, with variable v in bit `v % 32` of word `v // 32`.
"""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import Pytree
from jaxeda.bits.packed import num_words


class Pyramid(Pytree):
    """Populations of ever better points.

    Attributes:
        rows: uint32 `[levels, capacity, words]`; places not yet used are zero.
        added: int32 `[levels]`, how many points each has ever had. The newest replaces the oldest.
    """

    rows: Array
    added: Array

    @classmethod
    def empty(cls, num_bits: int, levels: int, capacity: int) -> Self:
        """Return a pyramid without points."""
        rows = jnp.zeros((levels, capacity, num_words(num_bits)), jnp.uint32)
        return cls(rows, jnp.zeros(levels, jnp.int32))

    @property
    def sizes(self) -> Array:
        """int32 `[levels]`: how many points each holds."""
        return jnp.minimum(self.added, self.rows.shape[1])

    def add(self, level: Array, rows: Array, wanted: Array) -> Self:
        """Put the `wanted` of the `rows` `[count, words]` in a level, unless any level has them."""
        capacity = self.rows.shape[1]
        in_use = np.arange(capacity) < self.sizes[:, None]
        stored = ((rows[:, None, None] == self.rows).all(-1) & in_use).any((1, 2))
        earlier = wanted & np.tri(len(rows), k=-1, dtype=bool)
        new = wanted & ~stored & ~((rows[:, None] == rows).all(-1) & earlier).any(1)
        places = (self.added[level] + jnp.cumsum(new, dtype=jnp.int32) - 1) % capacity
        return self.replace(
            rows=self.rows.at[level, jnp.where(new, places, capacity)].set(rows, mode="drop"),
            added=self.added.at[level].add(new.sum(dtype=jnp.int32)),
        )
