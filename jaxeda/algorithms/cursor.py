"""Where a run stands in a generation of many batches."""

from typing import Generic, Self, TypeVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxeda._core.pytree import Pytree
from jaxeda.bits import Packed, take

IDLE, STARTS = 0, 1
"""The phases that all have: between two generations, and evaluating `initial_bits`."""

Search = TypeVar("Search")


class PhasedMemory(Pytree):
    """The memory of a phased algorithm: a `Cursor`, or a portfolio's cursors."""

    @property
    def is_idle(self) -> Array:
        """Whether it is between two generations."""
        raise NotImplementedError

    @property
    def has_batch(self) -> Array:
        """Whether it can propose points without further preparation."""
        raise NotImplementedError

    def wanted(self, rows: int) -> Array:
        """Return bool `[rows]`: which of the points last proposed it wants evaluated."""
        raise NotImplementedError


class Cursor(PhasedMemory, Generic[Search], tag="cursor"):
    """A phase, and the progress through it.

    Attributes:
        phase: `IDLE`, `STARTS`, or a larger number of the algorithm's own.
        index, size: how far the phase has got, and where it ends.
        marked: bool `[rows]`, the rows that are wanted. If None, the phase is a list of `size`
            points, and wants those from `index` on.
        starts: the points to evaluate first, if any.
        search: the algorithm's own state.
    """

    phase: Array
    index: Array
    size: Array
    marked: Array | None
    starts: Packed | None
    search: Search

    @classmethod
    def idle(cls, search: Search, starts: Packed | None, marked: Array | None = None) -> Self:
        """Return a cursor before the first generation."""
        return cls(jnp.int32(IDLE), jnp.int32(0), jnp.int32(0), marked, starts, search)

    def enter(self, phase: ArrayLike, size: ArrayLike, search: Search) -> Self:
        """Return the cursor at the start of a phase."""
        phase, size = jnp.int32(phase), jnp.int32(size)
        return self.replace(phase=phase, index=jnp.int32(0), size=size, search=search)

    def advanced(self, steps: ArrayLike, search: Search) -> Self:
        """Return the cursor further on in its phase."""
        return self.replace(index=self.index + steps, search=search)

    def indices(self, rows: int) -> Array:
        """Return int32 `[rows]`: where in the phase's list of points the next batch lies."""
        return self.index[..., None] + jnp.arange(rows, dtype=jnp.int32)

    @property
    def is_idle(self) -> Array:
        return self.phase == IDLE

    @property
    def has_batch(self) -> Array:
        return self.index < self.size

    def wanted(self, rows: int) -> Array:
        return self.indices(rows) < self.size[..., None] if self.marked is None else self.marked


def listed(points: Packed, cursor: Cursor, rows: int) -> Packed:
    """Return the `rows` of a list of `points` that begin at the cursor; the last one pads them."""
    if rows == points.size:
        return points
    return take(points, jnp.minimum(cursor.indices(rows), points.size - 1))
