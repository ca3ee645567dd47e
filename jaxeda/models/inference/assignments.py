"""Tabu search on a quadratic assignment, with Taillard's (1991) table of all swaps' changes.

Axes: `n` places, or as many items. The local fields are a sum of `T` products of two matrices:
two in general, and one if either of the problem's is symmetric. A swap costs `T n^2` operations.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks, fitness_rules
from jaxeda._core.padding import padded_alike
from jaxeda._core.pytree import Pytree
from jaxeda.bits import materialise, random_words
from jaxeda.bits.packed import gather, put
from jaxeda.bits.ranking import first_least
from jaxeda.bits.sampling import scramble_word
from jaxeda.models.inference.landscape import Landscape, Stage
from jaxeda.problems.energy import Flows
from jaxeda.spaces.permutation import SWAP, rearranged

_STEPS_PER_PLACE, _REPLICAS = 4, 8
_MOST_ENTRIES = 2**29  # That a generation updates; a larger problem gets fewer replicas.
_HOT, _COLD = 0.7, 0.2


class Walk(NamedTuple):
    """A search that stands at `order`.

    Attributes:
        fields: at `[place, item]`, what that item would cost there, beside all the others.
        changes: at `[place, place]`, the change in the cost from their swap.
        left: at `[place, item]`, the step until which it may not go back there.
        until: at `[place, place]`, the step until which their swap is tabu.
        excess: the cost over that of the `best` order so far.
    """

    order: Array
    fields: Array
    changes: Array
    left: Array
    until: Array
    excess: Array
    best: Array


class Swaps(Pytree):
    """The matrices of an assignment, arranged to find the changes from swaps.

    Attributes:
        places, items: `[T, n, n]`. A field is `sum places[t, k, place] items[t, order[k], item]`.
        place_pairs, item_pairs: `[n, n]`, whose product is what the fields miss within a pair.
    """

    places: Array
    items: Array
    place_pairs: Array
    item_pairs: Array

    @classmethod
    def of(cls, flows: Flows) -> "Swaps":
        """Arrange one instance, in its own dtype. Integers may wrap on the way to a change."""
        a, b = flows
        places, items = [a, a.T], [b, b.T]
        if not checks.has_tracers(flows) and (a == a.T).all():
            places, items = [a], [b + b.T]
        elif not checks.has_tracers(flows) and (b == b.T).all():
            places, items = [a + a.T], [b]
        xp: Any = jnp if checks.has_tracers(flows) else np
        pairs = (x.diagonal() + x.diagonal()[:, None] - x - x.T for x in flows)
        return cls(xp.stack(places), xp.stack(items), *pairs)

    def changes(self, order: Array, fields: Array, places: Array) -> Array:
        """Return `[k, n]`: the change from swapping each of the `places` `[k]` with any other."""
        everywhere, rows = lax.iota(np.int32, len(order)), places[:, None]
        own = gather(order, rows)
        gains = _at(fields, rows, order) + _at(fields, everywhere, own)
        losses = _at(fields, rows, own) + _at(fields, everywhere, order)
        return gains - losses + gather(self.place_pairs, places) * _at(self.item_pairs, own, order)

    def search(self, word: Array, order: Array, kicks: Array, steps: int) -> Array:
        """Make `steps` swaps from an `order`, the first `kicks` at random. Return the best."""

        def step(now: Array, walk: Walk) -> Walk:
            n, salts = len(order), 4 * jnp.uint32(now) + np.arange(4, dtype=np.uint32)
            draws = jnp.int32(scramble_word(word + salts) % n)
            pair = materialise(jnp.where(now < kicks, draws[:2], _best_swap(walk, now)))
            return self.swapped(walk, pair, now + 2 + draws[2:])

        return lax.fori_loop(np.int32(0), np.int32(steps), step, self.start(order)).best

    def start(self, order: Array) -> Walk:
        """Return a search at an `order` `[n]`, with nothing tabu."""
        fields = jnp.einsum("tkp,tki->pi", self.places, self.items[:, order], precision="highest")
        changes = self.changes(order, fields, lax.iota(np.int32, len(order)))
        never = jnp.zeros(changes.shape, jnp.int32)
        return Walk(order, fields, changes, never, never, jnp.zeros_like(changes[0, 0]), order)

    def swapped(self, walk: Walk, pair: Array, expiry: Array) -> Walk:
        """Swap the items of a `pair` of places. They may go back at the steps `expiry` `[2]`."""
        places, old = lax.iota(np.int32, len(walk.order)), gather(walk.order, pair)
        order = rearranged(walk.order, SWAP, pair[0], pair[1])
        by_place = self.places[:, pair[0]] - self.places[:, pair[1]]
        by_item = self.items[:, old[1]] - self.items[:, old[0]]
        by_place, by_item, placed = materialise((by_place, by_item, gather(by_item.T, order).T))
        fields, changes = walk.fields, walk.changes
        # Both tables change by outer products, but for the pair's rows and columns of `changes`.
        for u, v, w in zip(by_place, by_item, placed, strict=True):
            fields += u[:, None] * v
            changes -= (u[:, None] - u) * (w[:, None] - w)

        left = put(walk.left, (pair, old), expiry)
        until = jnp.minimum(_at(left, pair[:, None], order), _at(left, places, old[::-1, None]))
        new, until = materialise((self.changes(order, fields, pair), until))
        changes, until = _crossed(changes, pair, new), _crossed(walk.until, pair, until)
        excess = walk.excess + _at(walk.changes, *pair)
        best = jnp.where(excess < 0, order, walk.best)
        return Walk(order, fields, changes, left, until, jnp.maximum(excess, 0), best)


def _best_swap(walk: Walk, now: Array) -> Array:
    """Return the places `[2]` of the best swap that is not tabu, or that leads to a new best."""
    places = lax.iota(np.int32, len(walk.order))
    worst = fitness_rules.worst(walk.changes.dtype, "min")

    def offers(changes: Array, until: Array, own: Array) -> Array:
        is_open = ((until <= now) | (changes < -walk.excess)) & (places != own)
        return jnp.where(is_open, changes, worst)

    first = first_least(offers(walk.changes, walk.until, places[:, None]).min(0))
    second = first_least(offers(gather(walk.changes, first), gather(walk.until, first), first))
    return jnp.stack([first, second])


def _at(table: Array, rows: Array, columns: Array) -> Array:
    return gather(table.ravel(), rows * table.shape[1] + columns)


def _crossed(table: Array, pair: Array, rows: Array) -> Array:
    """Put `rows` `[2, n]` in a `pair` of the rows of a symmetric table, and of its columns."""
    for place, row in zip(pair, rows, strict=True):
        is_own = lax.iota(np.int32, len(table)) == place
        table = jnp.where(is_own, row[:, None], jnp.where(is_own[:, None], row, table))
    return table


class AssignmentLandscape(Landscape[Swaps]):
    """An iterated tabu search. Its temperature is the number of random swaps for each place."""

    most_generations = 512

    @property
    def selections(self) -> int:
        return self.replicas

    @property
    def replica_bytes(self) -> int:
        return 64 * self.couplings.place_pairs.shape[-1] ** 2

    def speedup(self, spread: Array, cooled: Array, length: int) -> Array:
        return jnp.float32(1)

    def move(self, key: Array, x: Array, stage: Stage) -> Array:
        words = random_words(key, jnp.arange(x.shape[1]))
        kicks = len(x) * self.temperature(stage.end)
        search = functools.partial(self.couplings.search, kicks=kicks, steps=self.most_sweeps)
        return jax.vmap(search, (0, 1), 1)(words, x)


def assignment_landscapes(instances: Sequence[Flows]) -> list[Landscape]:
    """Prepare instances of one size."""
    n, rates = len(instances[0].a), np.array([1, _HOT, _COLD], np.float32)
    steps = _STEPS_PER_PLACE * n
    replicas = min(_MOST_ENTRIES // (steps * n**2) or 1, _REPLICAS)
    fields: Any = *rates, np.int32(steps), steps, replicas
    forms = padded_alike(list(map(Swaps.of, instances)))
    return [AssignmentLandscape(swaps, *fields) for swaps in forms]
