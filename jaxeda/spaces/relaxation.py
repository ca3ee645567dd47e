"""A space's points as corners of a box of real vectors, in which gradients are taken.

A relaxed point is float `[V, W]`. A category has a one-hot row. A bit or an ordered variable has
its position in the first column, and zeros in any others; or its level, if those are uneven.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda.bits.ranking import largest


class Relaxation:
    """That of a product of variables with these `counts`, of which some are `one_hot`.

    Both are `[V]`, or single if all are alike. The methods take arrays `[..., V, W]`.

    Attributes:
        shape: `(V, W)`.
        upper: the box's upper bounds, broadcast from `[V or 1, W]`. The lower ones are 0.
    """

    def __init__(self, length: int, counts: Any = 2, one_hot: Any = False) -> None:
        counts, self._one_hot = (x.reshape(-1, 1) for x in np.broadcast_arrays(counts, one_hot))
        self._columns = np.arange(counts.max(initial=1, where=self._one_hot), dtype=np.int32)
        upper = np.where(self._one_hot, self._columns < counts, (self._columns == 0) * (counts - 1))
        self.shape, self.upper = (length, len(self._columns)), upper.astype(np.float32)

    def relax(self, positions: Array) -> Array:
        """Return the relaxed points of `positions` `[..., V]`."""
        column = positions[..., None]
        rows = jnp.where(self._one_hot, column == self._columns, column * (self._columns == 0))
        return rows.astype(float)

    def round(self, x: Array) -> Array:
        """Return the positions `[..., V]` of the nearest points."""
        nearest = jnp.round(jnp.clip(x, 0, self.upper)[..., 0]).astype(jnp.int32)
        if not self._one_hot.any():
            return nearest
        return jnp.where(self._one_hot[:, 0], jnp.int32(self._real(x).argmax(-1)), nearest)

    def threshold(self, x: Array) -> Array:
        """Return the level that parts the entries which round to 1 from their rivals; else 1/2."""
        if not self._one_hot.any():
            return jnp.float32(0.5)
        x = self._real(x)
        middle = _between(x, x.argmax(-1, keepdims=True) == self._columns, -1)
        return jnp.where(self._one_hot & jnp.isfinite(middle), middle, 0.5)

    def boundary(self, x: Array) -> tuple[Array, Array | float]:
        """Return the midpoint of the two values on either side of each entry, and their gap."""
        return jnp.clip(jnp.floor(x), 0, jnp.maximum(self.upper - 1, 0)) + 0.5, 1

    def _real(self, x: Array) -> Array:
        return jnp.where(self.upper > 0, x, -jnp.inf)


class UnevenRelaxation(Relaxation):
    """That of `length` ordered variables whose values lie at `levels`, with a mean gap of 1."""

    def __init__(self, length: int, levels: tuple[float, ...]) -> None:
        super().__init__(length, len(levels))
        self._levels = np.array(levels, np.float32)
        self._middles = (self._levels[1:] + self._levels[:-1]) / 2

    def relax(self, positions: Array) -> Array:
        return jnp.asarray(self._levels, float)[positions[..., None]]

    def round(self, x: Array) -> Array:
        return _place(self._middles, x[..., 0])

    def boundary(self, x: Array) -> tuple[Array, Array]:
        below = _place(self._levels[1:-1], x)
        return jnp.asarray(self._middles)[below], jnp.asarray(np.diff(self._levels))[below]


class SubsetRelaxation(Relaxation):
    """That of `length` bits, of which the `size` largest round to 1."""

    def __init__(self, length: int, size: int) -> None:
        super().__init__(length)
        self._size = size

    def round(self, x: Array) -> Array:
        def members(row: Array) -> Array:
            indices = largest([fitness_rules.rank_keys(row, "max")], self._size)
            return jnp.zeros(len(row), jnp.int32).at[indices].set(1)

        return jnp.vectorize(members, signature="(n)->(n)")(x[..., 0])

    def threshold(self, x: Array) -> Array:
        return _between(x, self.round(x)[..., None] > 0, -2)


def _place(ascending: np.ndarray, x: Array) -> Array:
    return jnp.int32(jnp.searchsorted(ascending, x, method="scan_unrolled"))


def _between(x: Array, is_chosen: Array, axis: int) -> Array:
    """Return the middle of the gap between the chosen entries and the others."""
    lowest = x.min(axis, keepdims=True, where=is_chosen, initial=jnp.inf)
    return (lowest + x.max(axis, keepdims=True, where=~is_chosen, initial=-jnp.inf)) / 2
