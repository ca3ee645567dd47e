"""Selection: which evaluated points the model is fitted to."""

import abc
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxeda._core import checks, fitness_rules
from jaxeda._core.padding import Count, capacity_of, reciprocal, value_of
from jaxeda._core.pytree import Pytree, own_changes, static, user_object
from jaxeda._core.score import exceeds, leaders, marked_indices
from jaxeda.algorithms.operators.pareto import ranking
from jaxeda.bits import find_duplicates, largest, random_words
from jaxeda.bits.scored import Scored


class Pool:
    """The points that compete in one generation.

    Attributes:
        scored: the points.
        size: how many they are, but for padding.
        count: how many are informative.
        keys: their ranking, as in `pareto.ranking`. If `distinct`, repeats of an earlier point rank
            just above the points that are not informative.
    """

    def __init__(self, scored: Scored, distinct: bool, size: int | Array) -> None:
        self.scored, self.keys, real = scored, ranking(scored.score), scored.score.informative
        self.size, self.count = size, real.sum(dtype=jnp.int32)
        if distinct:
            self.keys.insert(0, real & ~find_duplicates(scored.points, real))
        self._best: dict[int, Scored] = {}

    def best(self, count: Count) -> Scored:
        """Return the best `count`, with ties going to the earlier. Asking again costs nothing."""
        if (known := capacity_of(count)) not in self._best:
            self._best[known] = self.scored.take(largest(self.keys, count))
        return self._best[known]

    def drawn(self, indices: Array) -> Scored:
        """Return the points at `indices`. Draws beyond the pool's `count` give empty places.

        So repeats never make a few points look like many.
        """
        return self.scored.take(indices).only(jnp.arange(len(indices)) < self.count)


class Selection(Pytree, abc.ABC):
    """A way to choose points from a pool."""

    @abc.abstractmethod
    def select(self, key: Array, pool: Pool, count: Count) -> Scored:
        """Return `count` points, perhaps with repeats or empty places. May consume `key`."""


class Truncation(Selection):
    """Selects the best points."""

    def select(self, key: Array, pool: Pool, count: Count) -> Scored:
        return pool.best(count)


class Tournament(Selection):
    """Selects the winners of random groups of `size`. All points enter about equally many."""

    size: int = static(default=2)

    def __post_init__(self) -> None:
        self._set(size=checks.integer("size", self.size))

    def select(self, key: Array, pool: Pool, count: Count) -> Scored:
        entrants, total = marked_indices(pool.scored.score.informative), jnp.maximum(pool.count, 1)
        keys = [k[entrants] for k in pool.keys]
        places, wanted = jnp.arange(capacity_of(count), dtype=jnp.float32), value_of(count)
        seats = (places + 0.5) * reciprocal(wanted) * total.astype(jnp.float32)
        seats = jnp.where(total < wanted, places, seats).astype(jnp.int32)
        turns = random_words(key, jnp.arange(self.size)) % total.astype(jnp.uint32)
        turns = turns.astype(jnp.int32)

        def challenge(winners: Array, turn: Array) -> tuple[Array, None]:
            rivals = (seats + turn) % total
            wins = exceeds(*([k[who] for k in keys] for who in (rivals, winners)))
            return jnp.where(wins, rivals, winners), None

        return pool.drawn(entrants[lax.scan(challenge, (seats + turns[0]) % total, turns[1:])[0]])


class Boltzmann(Selection):
    """Selects points in proportion to `exp(beta * fitness)`, or `exp(-beta * fitness)` to minimise.

    Unlike the others, it depends on the units of the fitness. Infeasible points are chosen only if
    there are no others, and then by their violation. Each point gets its expected number of
    places, rounded up or down.
    """

    beta: float | Array = 1.0

    def __post_init__(self) -> None:
        self._set(beta=checks.rate("beta", self.beta))

    def select(self, key: Array, pool: Pool, count: Count) -> Scored:
        score = pool.scored.score
        eligible = leaders([key for key in pool.keys if key.dtype == bool] + [score.feasible])
        shortfall = score.shortfall(eligible)
        weights = jnp.where(shortfall > 0, jnp.exp(-jnp.float32(self.beta) * shortfall), 1)
        # Integers add up the same in any order, and so in any batch.
        units = jnp.round(jnp.nan_to_num(weights) * eligible * (2**30 // pool.size))
        ends = jnp.cumsum(units.astype(jnp.int32), dtype=jnp.int32)
        offset = jax.random.uniform(key, (), jnp.float32)
        draws = jnp.arange(capacity_of(count), dtype=np.float32) + offset
        total = jnp.maximum(pool.count, 1)
        spread = draws * reciprocal(value_of(count))
        shares = jnp.where(total < value_of(count), draws / total.astype(jnp.float32), spread)
        marks = jnp.minimum((shares * ends[-1].astype(jnp.float32)).astype(jnp.int32), ends[-1] - 1)
        return pool.drawn(jnp.searchsorted(ends, marks, side="right"))


SelectionFunction = Callable[[Array, Array, int], Array]


class OwnSelection(Selection):
    """Selects the indices that a user's `function(key, fitness, count)` gives; see `EDA`."""

    function: SelectionFunction = user_object()

    def select(self, key: Array, pool: Pool, count: Count) -> Scored:
        fitness = _higher_is_better(pool)
        try:
            with own_changes(self.function):
                call = jax.make_jaxpr(
                    lambda k, f: jnp.asarray(self.function(k, f, capacity_of(count)))
                )
                traced = call(key, fitness)
        except Exception as error:
            error.add_note("This is from selection, a JAX function g(key, fitness, count).")
            raise
        (indices,) = jaxpr_as_fun(traced)(key, fitness)
        if indices.shape != (count,) or not jnp.issubdtype(indices.dtype, jnp.integer):
            raise ValueError(
                f"selection must return {count} integer indices, got {indices.dtype} of shape "
                f"{indices.shape}."
            )
        if not traced.effects and not checks.has_tracers(traced.consts):
            _try_out(traced, key, fitness)
        indices = jnp.arange(pool.scored.points.size).at[indices].get(mode="clip")
        is_real = pool.scored.score.informative[indices]
        return pool.drawn(indices[jnp.argsort(~is_real)])


def _try_out(traced: ClosedJaxpr, key: Array, fitness: Array) -> None:
    """Refuse a selection whose indices are out of range, for a made-up fitness of this shape."""
    with jax.core.eval_context():
        made_up = np.arange(1, len(fitness) + 1).astype(fitness.dtype)
        own_key = jax.random.key(0, impl=jax.random.key_impl(key))
        indices = np.asarray(jax.jit(jaxpr_as_fun(traced))(own_key, made_up)[0])
    if wrong := indices[(indices < -len(fitness)) | (indices >= len(fitness))].tolist():
        raise ValueError(f"selection gave the index {wrong[0]}, for {len(fitness)} points.")


def _higher_is_better(pool: Pool) -> Array:
    """Return `[size]`: the fitness, negated to minimise; or ranks from 0, if it is not all."""
    score = pool.scored.score
    is_all = len(pool.keys) == 2  # They are validity and one objective.
    if not is_all or score.fitness.dtype in (np.uint32, np.uint64):  # Those have no negatives.
        order = jnp.lexsort(pool.keys[::-1])
        is_better = jnp.stack([key[order] != jnp.roll(key[order], 1) for key in pool.keys]).any(0)
        return jnp.cumsum(is_better.at[0].set(False), dtype=jnp.float32)[jnp.argsort(order)]
    fitness = -score.losses(score.replace(fitness=jnp.zeros((), score.fitness.dtype)))
    lowest = fitness_rules.worst(fitness.dtype, "max") + 1  # The least integer has no negative.
    return jnp.where(score.valid, fitness, lowest)
