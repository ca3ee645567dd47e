"""How many values each variable has, and the shapes that this gives to tables over a few."""

import functools
import math
from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import Pytree, static

MAX_WIDTH = 16
"""The most variables in a table."""

_MOST_CONDITIONALS = 2**18  # For one variable: its chances given each pattern of its context.


class Domains(Pytree, tag="domains"):
    """The default is that of bits.

    A table lists its k variables by falling count, with -1 as padding at the end. All such tables
    have the shape `radices[:k]`, and zeros for values that a variable lacks. Padding has one, 0.

    Attributes:
        counts: each variable's number of values; empty for bits.
        radices: the length of each axis of a table, the longest first.
    """

    counts: tuple[int, ...] = static(default=())
    radices: tuple[int, ...] = static(default=(2,) * MAX_WIDTH)

    @classmethod
    def covering(cls, counts: Sequence[int], cliques: Sequence[Sequence[int]]) -> Self:
        """Return the smallest tables, of at least two axes, that hold each of the `cliques`."""
        radices = np.ones(max(2, *map(len, cliques)), int)
        for clique in cliques:
            own = radices[: len(clique)]
            np.maximum(own, sorted((counts[v] for v in clique), reverse=True), out=own)
        return cls(tuple(counts), tuple(radices.tolist()))

    def limited(self, most: int) -> Self:
        """Shorten or drop the last axes until a table has at most `most` entries. Two stay."""
        radices = list(self.radices[:2])
        for wanted in self.radices[2:]:
            longest = min(wanted, most // math.prod(radices))
            fitting = [count for count in self.counts if count <= longest]
            if not fitting or radices[0] * math.prod(radices) > _MOST_CONDITIONALS:
                break
            radices.append(max(fitting))
        return self.replace(radices=tuple(radices))

    def size(self, width: int) -> int:
        """Return the number of entries in a table over `width` variables."""
        return math.prod(self.radices[:width])

    def counts_of(self, variables: Array) -> Array:
        """Return the number of values of each of `variables` `[...]`."""
        if not self.counts:
            return jnp.where(variables < 0, 1, 2)
        return jnp.asarray((*self.counts, 1), jnp.int32)[variables]

    def shape_of(self, variables: Sequence[int]) -> tuple[int, ...]:
        """As `counts_of`, on the host."""
        return tuple(self.counts[v] if self.counts else 2 for v in variables)

    def sorted(self, variables: Sequence[int]) -> tuple[int, ...]:
        """As `in_order`, on the host."""
        return tuple(sorted(variables, key=lambda v: -self.shape_of([v])[0]))

    def holds(self, variables: Sequence[int]) -> bool:
        """Whether a table has room for these variables."""
        shape = self.shape_of(self.sorted(variables))
        return len(shape) <= len(self.radices) and all(map(int.__le__, shape, self.radices))

    def in_order(self, variables: Array) -> Array:
        """Sort `variables` `[..., k]`, whose padding is at the end, as a table lists them."""
        if len(set(self.counts)) <= 1:
            return variables
        return jnp.take_along_axis(variables, jnp.argsort(-self.counts_of(variables)), -1)


BITS = Domains()


def strides(shape: Sequence[int]) -> np.ndarray:
    """Return int32 `[k]`, so that `all_patterns(shape) @ strides(shape)` counts from 0."""
    return (math.prod(shape) // np.cumprod(shape)).astype(np.int32)


def entry_indices(positions: Array, variables: Array, shape: Sequence[int]) -> Array:
    """Return int32 `[..., size]`: where `positions` `[V, size]` fall in tables over `[..., k]`."""
    places = jnp.where(variables < 0, 0, strides(shape))
    return jnp.sum(positions[variables] * places[..., None], -2, dtype=jnp.int32)


def ordered_sum(table: Array, axis: int) -> Array:
    """As `sum` with `keepdims`, in a fixed order: a reduction's rounding varies with the batch."""
    while (length := table.shape[axis]) > 1:
        parts = length if length <= 8 else 4
        padding = [(0, 0)] * table.ndim
        padding[axis] = 0, -length % parts
        table = functools.reduce(jnp.add, jnp.split(jnp.pad(table, padding), parts, axis))
    return table
