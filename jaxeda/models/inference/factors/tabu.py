"""Tabu search on pairs with equal costs, such as a colouring's, where most moves change nothing.

It is TabuCol (Hertz and de Werra, 1987) with the tenure of Galinier and Hao (1999): one variable
that is in conflict takes its best value, and may not go back for a while. Axes as in `heat_bath`.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.pytree import Pytree
from jaxeda.bits import materialise, random_words
from jaxeda.bits.packed import gather, put
from jaxeda.bits.sampling import scramble_word
from jaxeda.models.inference import colouring
from jaxeda.models.inference.factors.heat_bath import TableEnergy, rows_at

_MOVE_BITS = 17  # A move's number lies below its change, in one integer.
_MOST_MOVES, _MOST_SLOTS = 2**_MOVE_BITS, 2**22
_BARRED = 2**13  # More than any move can change.
_CANDIDATES = 32  # Near a solution, fewer variables are in conflict.
_TENURE = 10  # At most, plus 3/5 of the variables in conflict.


class _Walk(NamedTuple):
    """At `x`, with a `total` of conflicts. Each value would have `fields`, and is tabu `until`."""

    x: Array
    fields: Array
    until: Array
    total: Array
    best: Array
    least: Array


class Tabu(Pytree):
    """A sum of conflicts.

    Attributes:
        linear: int16 `[V, C]`, those of single variables, and `_BARRED` past their counts.
        neighbours, offsets, strides: `[V, D]`. With a variable's value c, a neighbour's values have
            the `entries` from `offsets + strides * c` on. Those begin with C zeros, for padding.
    """

    linear: Array
    entries: Array
    neighbours: Array
    offsets: Array
    strides: Array

    @staticmethod
    def suits(energy: TableEnergy) -> bool:
        """Whether it is a sum of pairs with a single cost besides 0, and is not too large."""
        own, degree = energy.occurrences, energy.degrees.max()
        fits = energy.linear.size <= _MOST_MOVES and 0 < degree < _BARRED // 2
        if not fits or own.others.shape[1] > 1 or degree * len(energy.counts) > _MOST_SLOTS:
            return False
        costs = {*np.unique(energy.entries) * own.weights[0], *np.unique(energy.linear)}
        return np.ptp(own.weights) == 0 and len(costs - {0, np.inf}) == 1

    @classmethod
    def of(cls, energy: TableEnergy) -> Self:
        """Arrange an energy that `suits`."""
        own, (length, count), degrees = energy.occurrences, energy.linear.shape, energy.degrees
        order = np.argsort(own.others[:, 0], kind="stable")
        slots = colouring.lay_out(degrees, np.arange(length), 1, degrees.max(), 1)[1][..., 0]
        listed = energy.variables, count + own.offsets, own.strides[:, 0]
        linear = np.where(np.isinf(energy.linear), _BARRED, energy.linear > 0)
        fields: Any = np.int16(linear), np.int16(np.pad(energy.entries > 0, (count, 0)))
        return cls(*fields, *(colouring.fill(slots, x[order].astype(np.int32)) for x in listed))

    def search(self, key: Array, x: Array, record: Array, steps: int) -> Array:
        """Move the positions `x` `[V]`. Return the last, or the best if it beats the `record`."""
        (fields, total), goal = self._conflicts(x), self._conflicts(record)[1]
        start = _Walk(x, fields, jnp.zeros(fields.shape, jnp.int32), total, x, goal)
        times = jnp.arange(steps, dtype=jnp.int32)
        end = lax.scan(self._step, start, (times, random_words(key, times)))[0]
        return jnp.where(end.least < goal, end.best, end.x)

    def _step(self, walk: _Walk, drawn: tuple[Array, Array]) -> tuple[_Walk, None]:
        (now, word), (length, count) = drawn, self.linear.shape
        own = gather(walk.fields.ravel(), count * lax.iota(np.int32, length) + walk.x)
        candidates, in_conflict = materialise(_some_of(own > 0, word))

        held, values = gather(walk.x, candidates)[:, None], lax.iota(np.int32, count)
        changes = jnp.int32(gather(walk.fields, candidates) - gather(own, candidates)[:, None])
        is_tabu = (gather(walk.until, candidates) > now) & (walk.total + changes >= walk.least)
        is_open = in_conflict[:, None] & (values != held) & ~is_tabu
        moves, ties = count * candidates[:, None] + values, jnp.int32(word % _MOST_MOVES)
        best = jnp.min(jnp.where(is_open, changes, _BARRED) * _MOST_MOVES + (moves ^ ties))

        change, move = best >> _MOVE_BITS, (best & _MOST_MOVES - 1) ^ ties
        variable, can_move = lax.div(move, np.int32(count)), change < _BARRED // 2
        old = gather(walk.x, variable)
        new = jnp.where(can_move, move - count * variable, old)
        total = walk.total + can_move * change
        tenure = jnp.int32(word >> _MOVE_BITS) % _TENURE + 3 * in_conflict.sum(dtype=np.int32) // 5
        chosen = materialise(jnp.array([variable, old, new, total, tenure]))
        variable, old, new, total, tenure = chosen

        update = self._effects(variable, new) - self._effects(variable, old)
        fields, x = self._added(walk.fields, variable, update), put(walk.x, variable, new)
        until = put(walk.until, (variable, old), now + 1 + tenure)
        best = jnp.where(total < walk.least, x, walk.best)
        return _Walk(x, fields, until, total, best, jnp.minimum(walk.least, total)), None

    def _effects(self, variable: Array, value: Array) -> Array:
        """Return `[D, C]`: the conflicts that this value gives to its neighbours' values."""
        places = gather(self.offsets, variable) + gather(self.strides, variable) * value
        return rows_at(self.entries, materialise(places), self.linear.shape[1])

    def _added(self, fields: Array, variable: Array, effects: Array) -> Array:
        near = gather(self.neighbours, variable).astype(np.uint32)
        return fields.at[near].add(effects, mode="promise_in_bounds")

    def _conflicts(self, x: Array) -> tuple[Array, Array]:
        """Return those `[V, C]` that each value would have, and the total."""

        def add(variable: Array, fields: Array) -> Array:
            return self._added(fields, variable, self._effects(variable, x[variable]))

        fields = lax.fori_loop(np.int32(0), np.int32(len(x)), add, self.linear)
        twice = jnp.take_along_axis(fields + self.linear, x[:, None], 1)
        return fields, twice.sum(dtype=np.int32) // 2


def _some_of(marked: Array, word: Array) -> tuple[Array, Array]:
    """Return a variable from each of some groups, `marked` if it can be, and whether it is."""
    variables = lax.iota(np.int32, len(marked))
    ties = jnp.int32(scramble_word(word) % _MOST_MOVES)
    ranks = jnp.where(marked, 0, _MOST_MOVES) + (variables ^ ties)
    groups = min(_CANDIDATES, len(marked))
    ranks = jnp.pad(ranks, (0, -len(marked) % groups), constant_values=2 * _MOST_MOVES)
    least = ranks.reshape(-1, groups).min(0)
    return (least & _MOST_MOVES - 1) ^ ties, least < _MOST_MOVES
