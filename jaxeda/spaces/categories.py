"""The space of variables with any numbers of values, ordered or not."""

from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import when
from jaxeda._core.pytree import static
from jaxeda.bits import Packed, random_words
from jaxeda.bits.packed import gather
from jaxeda.spaces.plain_bits import Bits
from jaxeda.spaces.product import Product
from jaxeda.spaces.relaxation import Relaxation, UnevenRelaxation


class Categories(Product, tag="categories"):
    """A move gives a category another value, or steps an ordered variable by a power of two.

    If all are ordered and share values that are unevenly spaced, those lie at `levels`.
    """

    counts: tuple[int, ...] = static(default=())
    ordered: tuple[bool, ...] = static(default=())
    levels: tuple[float, ...] | None = static(default=None, kw_only=True)

    @property
    def relaxation(self) -> Relaxation:
        if self.levels:
            return UnevenRelaxation(len(self.counts), self.levels)
        ordered = np.array(self.ordered[:1] if len(set(self.ordered)) == 1 else self.ordered)
        return Relaxation(len(self.counts), self.radices, ~ordered & (not self.is_binary))

    @property
    def num_moves(self) -> int:
        return len(self._moves()) * self._repeats

    def sample(self, key: Array, size: int) -> Packed:
        return self.write(self.sample_positions(key, size))

    def legal(self, key: Array, points: Packed) -> Packed:
        """Redraw each spare code, so that uniformly random bits become uniformly random points."""
        if not np.any((counts := self.radices) & (counts - 1)):
            return points
        codes = self.codes(self._unpacked(points))

        def redrawn(points: Packed) -> Packed:
            fresh = self.sample_positions(key, points.size)
            return self.write(jnp.where(codes >= counts, fresh, codes))

        return when((codes >= counts).any(), redrawn, points)

    def move(self, positions: Array, moves: Array) -> Array:
        repeat, rows = jnp.divmod(moves, len(table := self._moves()))
        variable, is_step, amount, last = (gather(jnp.asarray(c), rows) for c in table.T)
        new = jnp.where(last == 1, 1 - positions, jnp.clip(is_step * positions + amount, 0, last))
        variables = jnp.arange(len(self.counts), dtype=jnp.int32)
        return jnp.where(variables == variable + repeat, new, positions)

    def sweep(self, key: Array) -> Array:
        """Start at a random variable's first move."""
        table, word = self._moves(), random_words(key, jnp.int32(0))
        firsts = jnp.asarray(np.unique(table[:, 0], return_index=True)[1], jnp.int32)
        return gather(firsts, word % len(firsts)) + jnp.int32(word % self._repeats) * len(table)

    def permuted(self, sources: Sequence[int]) -> Self:
        counts, ordered = self.counts, self.ordered
        return type(self)(tuple(counts[s] for s in sources), tuple(ordered[s] for s in sources))

    def _stride(self) -> int:
        return 1  # A variable's moves stay together, its largest steps first.

    @property
    def _repeats(self) -> int:
        """V if all variables are alike, and `_moves` then lists only the first one's; else 1."""
        return len(self.counts) if len(self.radices) == len(set(self.ordered)) == 1 else 1

    def _moves(self) -> np.ndarray:
        """Return int32 `[moves, 4]`: the variable, whether it steps, by or to what, its maximum."""
        moves = []
        for variable in range(len(self.counts) // self._repeats):
            count, is_ordered = self.counts[variable], self.ordered[variable]
            if count <= 2:
                amounts = [0] * (count - 1)
            elif is_ordered:
                powers = reversed(range((count - 1).bit_length()))
                amounts = [sign * 2**power for power in powers for sign in (1, -1)]
            else:
                amounts = list(range(count))
            moves += [(variable, is_ordered, amount, count - 1) for amount in amounts]
        return np.array(moves, np.int32)


def product_space(counts: Sequence[int], ordered: Sequence[bool] | None = None) -> Product:
    """Return the space of variables with these numbers of values, by default unordered."""
    if set(counts) == {2}:
        return Bits(len(counts))
    return Categories(tuple(counts), tuple(ordered or [False] * len(counts)))
