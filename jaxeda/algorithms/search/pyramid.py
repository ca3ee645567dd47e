"""The levels of GOMEA's pyramid, as ring buffers of static size."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import Pytree
from jaxeda.bits.counting import running_count
from jaxeda.bits.packed import gather
from jaxeda.bits.rows import empty_rows


class Pyramid(Pytree, tag="pyramid"):
    """Populations of ever better points.

    Attributes:
        rows: `[levels, capacity, words]`, as in `bits.rows`; places not yet used are zero.
        added: int32 `[levels]`, how many points each has ever had. The newest replaces the oldest.
    """

    rows: Array
    added: Array

    @classmethod
    def empty(cls, num_bits: int, levels: int, capacity: int) -> Self:
        """Return a pyramid without points."""
        return cls(empty_rows(num_bits, levels, capacity), jnp.zeros(levels, jnp.int32))

    @property
    def sizes(self) -> Array:
        """int32 `[levels]`: how many points each holds."""
        return jnp.minimum(self.added, self.rows.shape[1])

    def next_level(self, lowest: Array) -> tuple[Array, Array]:
        """Return the first level from `lowest` up that has two points, and whether there is one."""
        levels = np.arange(len(self.added), dtype=np.int32)
        first = jnp.where((levels >= lowest) & (self.added > 1), levels, len(levels)).min()
        return jnp.minimum(first, levels[-1]), first < len(levels)

    def add(self, level: Array, rows: Array, wanted: Array) -> Self:
        """Put the `wanted` of the `rows` `[count, words]` in a level, unless any level has them.

        The top level stands for any above it.
        """
        level, capacity = jnp.minimum(level, len(self.added) - 1), self.rows.shape[1]
        in_use = np.arange(capacity) < self.sizes[:, None]
        stored = ((rows[:, None, None] == self.rows).all(-1) & in_use).any((1, 2))
        earlier = wanted & np.tri(len(rows), k=-1, dtype=bool)
        new = wanted & ~stored & ~((rows[:, None] == rows).all(-1) & earlier).any(1)
        places = (gather(self.added, level) + running_count(new) - 1) % capacity
        return self.replace(
            rows=self.rows.at[level, jnp.where(new, places, capacity)].set(rows, mode="drop"),
            added=self.added + (np.arange(len(self.added)) == level) * new.sum(dtype=jnp.int32),
        )
