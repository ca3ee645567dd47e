"""Tabu search on pairs with equal costs, such as a colouring's, where most moves change nothing.

It is TabuCol (Hertz and de Werra, 1987) with the tenure of Galinier and Hao (1999): one variable
that is in conflict takes its best value, and may not go back for a while. Axes as in `heat_bath`.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.pytree import Pytree
from jaxeda.bits import materialise, random_words
from jaxeda.bits.packed import gather
from jaxeda.models.inference import colouring
from jaxeda.models.inference.factors.heat_bath import Occurrences, TableEnergy

_PLACES = 16  # Bits that number a move, below its change in one integer.
_BARRED = 2**13  # More than any move can change.
_MOST_SLOTS = 2**21
_TENURE, _TENURE_PER_CONFLICT = 10, 0.6


class Tabu(Pytree):
    """A sum of conflicts.

    Attributes:
        linear: int32 `[V, C]`, those of single variables, and `_BARRED` past their counts.
        neighbours: `[V, D]`, and the `occurrences` of those in their terms with each variable.
    """

    linear: Array
    neighbours: Array
    occurrences: Occurrences

    @staticmethod
    def suits(energy: TableEnergy) -> bool:
        """Whether it has only pairs, all of whose costs are 0 or one other, and is not too large."""
        own, degree = energy.occurrences, energy.degrees.max()
        fits = energy.linear.size <= 2**_PLACES and 0 < degree < _BARRED // 2
        if not fits or own.others.shape[1] > 1 or degree * len(energy.counts) > _MOST_SLOTS:
            return False
        costs = {*np.unique(energy.entries) * own.weights[0], *np.unique(energy.linear)}
        return np.ptp(own.weights) == 0 and len(costs - {0, np.inf}) == 1

    @classmethod
    def of(cls, energy: TableEnergy) -> Self:
        """Arrange an energy that `suits`."""
        own, length = energy.occurrences, len(energy.counts)
        order = np.argsort(own.others[:, 0], kind="stable")
        slots = colouring.lay_out(energy.degrees, np.arange(length), 1, energy.degrees.max(), 1)[1]
        listed = energy.variables, *own._replace(weights=np.ones(len(order)))
        neighbours, *parts = (colouring.fill(slots[..., 0], np.int32(x[order])) for x in listed)
        linear: Any = np.int32(np.where(np.isinf(energy.linear), _BARRED, energy.linear > 0))
        return cls(linear, neighbours, Occurrences(*parts))

    def search(self, key: Array, x: Array, record: Array, entries: Array, steps: int) -> Array:
        """Move the positions `x` `[V]`. Return the last, or the best if it beats the `record`."""
        length, count = self.linear.shape
        entries, values = materialise(jnp.int8(entries > 0)), np.arange(count, dtype=np.int32)

        def effects(variable: Array, value: Array) -> Array:
            """Return `[D, C]`: the conflicts that this value gives to each of its neighbours'."""
            return self.occurrences.take(variable).costs(entries, value[None, None], count)[:, 0]

        def conflicts(x: Array) -> tuple[Array, Array]:
            """Return those `[V, C]` that each value would have, and their total."""

            def add(variable: Array, fields: Array) -> Array:
                return fields.at[self.neighbours[variable]].add(effects(variable, x[variable]))

            fields = lax.fori_loop(np.int32(0), np.int32(length), add, self.linear)
            return fields, jnp.sum((x[:, None] == values) * (fields + self.linear), dtype="i4") // 2

        def step(carry: tuple[Array, ...], drawn: tuple[Array, Array]) -> tuple[Any, None]:
            (x, fields, until, total, best, least), (now, word) = carry, drawn
            own = materialise(jnp.take_along_axis(fields, x[:, None], 1, mode="promise_in_bounds"))
            changes = fields - own
            is_tabu = (until > now) & (total + changes >= least)
            is_open = (own > 0) & (x[:, None] != values) & ~is_tabu
            moves = jnp.arange(fields.size, dtype=jnp.int32).reshape(fields.shape)
            ties = jnp.int32(word % 2**_PLACES)
            chosen = jnp.min(jnp.where(is_open, changes, _BARRED) << _PLACES | (moves ^ ties))
            change, (variable, new) = chosen >> _PLACES, divmod(chosen % 2**_PLACES ^ ties, count)
            old = gather(x, variable)
            new, total = jnp.where(
                change < _BARRED // 2, jnp.array([new, total + change]), jnp.array([old, total])
            )
            tenure = jnp.int32(word >> _PLACES) % _TENURE + jnp.int32(
                _TENURE_PER_CONFLICT * jnp.sum(own > 0, dtype=jnp.float32)
            )
            update = effects(variable, new) - effects(variable, old)
            fields = fields.at[gather(self.neighbours, variable)].add(
                update, mode="promise_in_bounds"
            )
            x, until = x.at[variable].set(new), until.at[variable, old].set(now + 1 + tenure)
            best = jnp.where(total < least, x, best)
            return (x, fields, until, total, best, jnp.minimum(least, total)), None

        (fields, total), goal = conflicts(x), conflicts(record)[1]
        times = jnp.arange(steps, dtype=jnp.int32)
        start = x, fields, jnp.zeros_like(fields), total, x, goal
        x, *_, best, least = lax.scan(step, start, (times, random_words(key, times)))[0]
        return jnp.where(least < goal, best, x)
