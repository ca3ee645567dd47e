"""`Auto`'s search of permutations: iterated local search that learns which kind of move pays.

A climb takes one item at a time, and tries a kind of move from its place to every other. Items
have don't-look bits (Bentley, 1992): one that no move improves rests until it is disturbed.
Axes: `n` items, `K` kinds of move, and the `width` rows that a climber has in a batch.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import choose, when
from jaxeda._core.padding import padded
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.state import State, first_best
from jaxeda.bits import Packed, materialise, random_words
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import fractions, scramble_word
from jaxeda.bits.scored import Scored
from jaxeda.spaces import Context
from jaxeda.spaces.permutation import INSERTION, MOVE_KINDS, inverse, rearranged

CLIMBING = STARTS + 1

TRIED, RESTING, DUE = range(3)
"""An item's moves of one kind all fail at this very point; failed earlier; or are to be tried."""

_ROWS, _BATCHES_PER_ITEM = 8, 8  # The second is the length of a generation.
_REMEMBERED = 2048  # Trials of a kind, after which its counts are halved.
_LEAST_FAVOUR = 0.02
_MOST_KICKS = 8


class Climber(Pytree, tag="climber"):
    """One iterated local search.

    Attributes:
        order, score: where it stands.
        home, home_score: the local optimum that the climb began near.
        stalls: the climbs since that changed.
        status: int8 `[K, n]`, by item: `TRIED`, `RESTING` or `DUE`.
        wins, trials: int32 `[K]`, the recent improvements and evaluations.
        threshold: this climb leaves out the kinds whose `favour` is less.
        kind, place, offset: the moves being tried, from `place` to the others from `offset` on.
        tried: how many of those it has tried; -1 if `order` has yet to be evaluated.
    """

    order: Array
    score: Score
    home: Array
    home_score: Score
    stalls: Array
    status: Array
    wins: Array
    trials: Array
    threshold: Array
    kind: Array
    place: Array
    offset: Array
    tried: Array

    @classmethod
    def at(cls, order: Array, unknown: Score) -> Self:
        """Return a climber that has evaluated nothing."""
        zero, ones = jnp.int32(0), jnp.ones(len(MOVE_KINDS), jnp.int32)
        status = jnp.full((len(MOVE_KINDS), len(order)), DUE, jnp.int8)
        scan = zero, zero, zero, zero - 1
        return cls(order, unknown, order, unknown, zero, status, ones, ones, jnp.float32(0), *scan)

    @property
    def favour(self) -> Array:
        """`[K]`: each kind's rate of success over the best one's, to the fourth power."""
        rates = jnp.float32(self.wins) / jnp.float32(self.trials)
        return jnp.maximum((rates / rates.max()) ** 4, _LEAST_FAVOUR)

    def candidates(self, width: int) -> tuple[Array, Array]:
        """Return the next orders `[width, n]`, and which are worth evaluating."""
        n, steps = len(self.order), self.tried + jnp.arange(width, dtype=jnp.int32)
        others = (self.place + 1 + (self.offset + steps) % (n - 1)) % n
        # A swap or a reversal is the same move from either end.
        is_known = self.status[self.kind, gather(self.order, others)] == TRIED
        is_known &= self.kind != INSERTION
        is_new = self.tried < 0
        others = jnp.where(is_new, self.place, others)
        orders = rearranged(self.order, self.kind, self.place, others[:, None])
        return orders, jnp.where(is_new, steps < 0, (steps < n - 1) & ~is_known)

    def step(self, word: Array, orders: Array, scores: Score, wanted: Array) -> Self:
        """Take the best of the candidates if it improves, and decide what to try next."""
        best, is_new = first_best(scores), self.tried < 0
        order, score = orders[best * scores.informative.any()], scores.take(best)
        improves = ~is_new & score.beats(self.score)
        is_own = (np.array(MOVE_KINDS) == self.kind) & ~is_new
        wins = self.wins + is_own * jnp.int32(improves)
        trials = self.trials + is_own * wanted.sum(dtype=jnp.int32)
        halves = jnp.int32(trials > _REMEMBERED)
        climber = self.replace(
            wins=(wins + halves) >> halves, trials=trials >> halves, tried=self.tried + len(orders)
        )

        def turn(climber: Self) -> Self:
            is_tried = is_own[:, None] & (jnp.arange(len(order)) == self.order[self.place])
            stayed = climber.replace(status=jnp.where(is_tried, TRIED, self.status))
            status = _disturbed(jnp.maximum(self.status, RESTING), self.order, order)
            moved = climber.replace(order=order, score=score, status=status)
            return choose(improves | is_new, moved, stayed)._next_item(word)

        return when(improves | is_new | (climber.tried >= len(order) - 1), turn, climber)

    def _next_item(self, word: Array) -> Self:
        """Draw a kind, by its favour, and an item that is due. With none, the climb is over."""
        n, favour = len(self.order), self.favour[:, None]
        is_due = (self.status == DUE) & (favour >= self.threshold)
        words = scramble_word(word + jnp.arange(is_due.size, dtype=jnp.uint32).reshape(-1, n))
        drawn = jnp.where(is_due, fractions(words) / favour, jnp.inf).argmin()
        kind, item = jnp.divmod(jnp.int32(drawn), n)
        place, offset = jnp.int32((self.order == item).argmax()), jnp.int32(word % (n - 1))
        climber = self.replace(kind=kind, place=place, offset=offset, tried=jnp.int32(0))
        is_home = (self.order == self.home).all() & self.home_score.informative
        return when(~is_due.any() | is_home, lambda c: c._kicked(scramble_word(~word)), climber)

    def _kicked(self, word: Array) -> Self:
        """Settle here if it is no worse than home, or after n stalls. Then make random moves."""
        n, words = len(self.order), scramble_word(word + np.arange(3 + _MOST_KICKS, dtype="uint32"))
        stalls = jnp.where(self.score.beats(self.home_score), 0, self.stalls + 1)
        settles = ~self.home_score.beats(self.score) | (stalls >= n)
        home, score = choose(settles, (self.order, self.score), (self.home, self.home_score))

        def kick(index: Array, order: Array) -> Array:
            first, second = jnp.divmod(jnp.int32(words[3 + index] % n**2), n)
            return rearranged(order, kind, first, jnp.where(index < count, second, first))

        kind = jnp.int32(self.favour.argmax())
        count = 2 + lax.clz(words[0]) + lax.clz(words[0] << 16)  # 4 on average.
        order = lax.fori_loop(0, _MOST_KICKS, kick, home)
        # Moves interact, so a random share of the undisturbed items is looked at again too.
        share, threshold = fractions(words[1:3])
        draws = fractions(scramble_word(words[1] + jnp.arange(n, dtype=jnp.uint32)))
        status = jnp.where(draws < share**3, DUE, jnp.full_like(self.status, RESTING))
        return self.replace(
            order=order,
            home=home,
            home_score=score,
            stalls=stalls % n,
            status=_disturbed(status, home, order),
            threshold=threshold,
            tried=jnp.int32(-1),
        )


def _disturbed(status: Array, old: Array, new: Array) -> Array:
    """Make due the swaps of items in a new place, and other moves of those with new neighbours."""

    def surroundings(order: Array) -> tuple[Array, Array]:
        around, places = jnp.pad(scramble_word(jnp.uint32(order + 1)), 1), inverse(order)
        return places, gather(around[:-2] + around[2:], places)

    moved, rejoined = map(jnp.not_equal, surroundings(old), surroundings(new))
    return jnp.where(jnp.stack([moved, rejoined, rejoined]), DUE, status)


_State = State[None, Cursor[Climber]]


class IteratedLocalSearch(Phased):
    """Climbs to a local optimum, makes a few random moves of the favoured kind, and climbs again.

    An `ask_size` beyond one item's moves is shared by independent climbers.
    """

    def sizes(self, context: Context) -> Sizes:
        return Sizes(self.ask_size or min(_ROWS, len(context.space.counts) - 1), stride=8)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Cursor[Climber]]:
        orders = context.space.sample_positions(key, self._shape(context)[0])
        climbers = jax.vmap(Climber.at)(orders, context.no_scores(len(orders)))
        return None, Cursor.idle(climbers, starts, jnp.zeros(self.sizes(context).rows, bool))

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, climbers = state.memory, state.memory.search
        is_given = (cursor.phase == STARTS) & state.record.best.informative
        given = climbers.order.at[0].set(context.space.positions(state.best_bits))
        climbers = climbers.replace(order=jnp.where(is_given, given, climbers.order))
        opened = cursor.enter(CLIMBING, _BATCHES_PER_ITEM * given.shape[1], climbers)
        closed = cursor.enter(IDLE, 0, climbers)
        return state.replace(memory=choose(cursor.phase == CLIMBING, closed, opened))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        cursor, rows, width = state.memory, self.sizes(context).rows, self._shape(context)[1]
        orders, wanted = jax.vmap(lambda climber: climber.candidates(width))(cursor.search)
        orders = jnp.resize(orders, (rows, orders.shape[-1]))
        marked = materialise(padded(wanted.ravel(), rows))
        return context.space.write(orders), state.replace(memory=cursor.replace(marked=marked))

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, (count, width) = state.memory, self._shape(context)
        told = context.space.read(batch.points), batch.score, cursor.marked
        own = jax.tree.map(lambda x: x[: count * width].reshape(count, width, *x.shape[1:]), told)
        words = random_words(key, jnp.arange(count))
        climbers = jax.vmap(Climber.step)(cursor.search, words, *own)
        return state.replace(memory=cursor.advanced(1, climbers))

    def current(self, key: Array, state: _State) -> Array:
        climbers = state.memory.search
        orders, scores = climbers.home, climbers.home_score
        home = state.space.bits(orders[first_best(scores)])
        return jnp.where(scores.informative.any(), home, state.best_bits)

    def _shape(self, context: Context) -> tuple[int, int]:
        """Return the number of climbers, and the rows of each."""
        rows = self.sizes(context).rows
        count = max(1, rows // (len(context.space.counts) - 1))
        return count, rows // count
