"""Replacement: which points outlive their generation, and compete with the next."""

import abc

import jax.numpy as jnp
from jax import Array, lax

from jaxeda._core import checks
from jaxeda._core.padding import Count, capacity_of, value_of
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import exceeds
from jaxeda.algorithms.operators.pareto import ranking
from jaxeda.algorithms.operators.selection import Pool
from jaxeda.bits import count_ones, materialise, random_words
from jaxeda.bits.packed import gather, transpose
from jaxeda.bits.scored import Scored

_ROUNDS = 32


class Replacement(Pytree, abc.ABC):
    """A way to join a new population to the survivors of the last."""

    @abc.abstractmethod
    def capacity(self, population_size: Count, num_selected: Count) -> Count:
        """Return how many points survive."""

    @abc.abstractmethod
    def merge(self, key: Array, offspring: Scored, survivors: Scored, size: Count) -> Scored:
        """Return the pool to select from, given `size` offspring. May consume `key`."""

    def keep(self, pool: Pool, capacity: Count) -> Scored:
        """Return the survivors: the best of the pool."""
        is_all = capacity_of(capacity) == pool.scored.points.size
        return pool.scored if is_all else pool.best(capacity)


class Generational(Replacement):
    """Each population replaces the last."""

    def capacity(self, population_size: Count, num_selected: Count) -> Count:
        return 0

    def merge(self, key: Array, offspring: Scored, survivors: Scored, size: Count) -> Scored:
        return offspring


class Elitist(Replacement):
    """The best `num_selected` points compete again with the next population, at no evaluations.

    Offspring win ties, which lets the search drift across plateaus.
    """

    def capacity(self, population_size: Count, num_selected: Count) -> Count:
        return num_selected

    def merge(self, key: Array, offspring: Scored, survivors: Scored, size: Count) -> Scored:
        return offspring.joined(survivors)


class RestrictedTournament(Replacement):
    """Each new point replaces the nearest of `window` random old ones, if it is strictly better.

    That keeps different good solutions alive (Harik, 1995). The new points enter in 32 rounds; of
    those that claim one place in the same round, the best gets it. Empty places fill first.

    Args:
        window: by default the number of bits, or a twentieth of the population if that is less.
    """

    window: int | None = static(default=None)

    def __post_init__(self) -> None:
        self._set(window=checks.optional_integer("window", self.window))

    def capacity(self, population_size: Count, num_selected: Count) -> Count:
        return population_size

    def merge(self, key: Array, offspring: Scored, survivors: Scored, size: Count) -> Scored:
        capacity, everyone = offspring.points.size, offspring.joined(survivors)
        n, count = offspring.points.num_bits, jnp.int32(value_of(size))
        window = self.window or jnp.clip(count // 20, 1, n)
        rivals = jnp.arange(self.window or max(1, min(n, capacity // 20)), dtype=jnp.int32)[:, None]
        rows, keys = transpose(everyone.points), ranking(everyone.score)
        newcomers, is_real = jnp.arange(capacity, dtype=jnp.int32), everyone.score.informative
        is_taken = survivors.score.informative  # Elsewhere the newcomer of that place moves in.

        def enter(members: Array, entrants: Array) -> tuple[Array, None]:
            labels = entrants * window + jnp.minimum(rivals, window - 1)
            places = (random_words(key, labels) % count.astype(jnp.uint32)).astype(jnp.int32)
            holders = materialise(gather(members, places))
            distances = count_ones(materialise(rows[holders]) ^ rows[entrants])
            distances = materialise(jnp.where(gather(is_real, holders), distances, -1))
            place = jnp.take_along_axis(places, distances.argmin(0)[None], 0)[0]
            own, held = ([gather(k, who) for k in keys] for who in (entrants, members[place]))
            wins = exceeds(own, held) & gather(is_taken, entrants)
            for k in (*own, entrants + 1):
                claim = jnp.where(wins, k.astype(jnp.promote_types(k.dtype, "uint8")), 0)
                wins &= claim == jnp.zeros(capacity, claim.dtype).at[place].max(claim)[place]
            return members.at[jnp.where(wins, place, capacity)].set(entrants, mode="drop"), None

        # Rounds are filled up with repeats, which draw the same windows again.
        each = -(-count // _ROUNDS)
        which, seat = jnp.indices((_ROUNDS, -(-capacity // _ROUNDS)), jnp.int32)
        rounds = jnp.minimum(which * each + jnp.minimum(seat, each - 1), count - 1)
        members = jnp.where(is_taken, capacity + newcomers, newcomers)
        return everyone.take(lax.scan(enter, members, rounds)[0])
