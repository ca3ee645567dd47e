"""Choosing a batch, a point at a time, by hill climbing on the acquisition function."""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import choose, one_by_one
from jaxeda._core.padding import padded
from jaxeda.algorithms.search.surrogate.acquisition import Acquisition
from jaxeda.algorithms.search.surrogate.window import Window
from jaxeda.bits import materialise, random_words
from jaxeda.bits.sampling import advance_key, scramble_word
from jaxeda.models.gaussian_process import Kernel, Tuning, features, tuned
from jaxeda.problems import Problem
from jaxeda.spaces import Space

_CLIMBERS, _MOVES = 6, 32  # In a round, each climber takes the best of so many random moves.
_ROUNDS, _LATER_ROUNDS = 24, 12  # For the first point of a batch, and for each of the others.
_OPTIMISMS = 1, 2, 4  # Each point draws one. A kernel fitted to its own choices is too confident.
_TRIES = 128  # Random points at a time, and as many moves, in the search for a start.

MOST_TRIES = 2**15
"""The random points after which the search for one that obeys a rule gives up."""


class Domain(NamedTuple):
    """Where suggestions may lie: in a `space`, under any `rule`, and with any `fixed` positions.

    Attributes:
        rule: a problem whose constraints are cheap to check. Its objective is never called.
        fixed: `[V]`, with -1 for a variable that is free.
    """

    space: Space
    rule: Problem | None = None
    fixed: Array | np.ndarray | None = None

    def violations(self, positions: Array, due: Array) -> Array:
        """Return `[size]` for the `positions` `[size, V]` that are `due`, and else infinity."""
        if self.rule is None:
            return jnp.where(due, np.float32(0), np.inf)
        score = self.rule.screen(self.space.write(positions), due).score
        return jnp.where(due, cast(Array, score.violation), np.inf)

    def pinned(self, positions: Array) -> Array:
        """Give `positions` `[..., V]` the fixed ones."""
        return positions if self.fixed is None else jnp.where(self.fixed < 0, positions, self.fixed)

    def sample(self, key: Array, size: int) -> Array:
        """Return `[size, V]`: random points, which may break the rule."""
        return self.pinned(self.space.sample_positions(key, size))

    def neighbours(self, key: Array, positions: Array, count: int) -> Array:
        """Return `[size, count, V]`: points one or two random moves from each of `[size, V]`.

        One move alone could not follow the edge of a constraint.
        """
        labels = jnp.arange(2 * len(positions) * count).reshape(2, -1, count, 1)
        moves = (random_words(key, labels) % self.space.num_moves).astype(jnp.int32)
        near = materialise(self.space.move(positions[:, None], moves[0]))
        is_double = np.arange(count)[:, None] < count / 2
        return self.pinned(jnp.where(is_double, self.space.move(near, moves[1]), near))


class _Batch(NamedTuple):
    """The window's `positions` and then those chosen; it `is_stuck` once none is found."""

    positions: Array
    used: Array
    acquisition: Acquisition
    climbers: Array
    num_chosen: Array
    is_stuck: Array


def prior(space: Space, num_objectives: int) -> Tuning:
    """Return the start of each model's tuning, along a leading axis `[K + 1]`."""
    return jax.tree.map(lambda x: jnp.stack([x] * (num_objectives + 1)), Tuning.prior(space))


def tune(domain: Domain, window: Window, tunings: Tuning, steps: Array | int) -> Tuning:
    """Tune the kernel of each model that is needed, for some `steps`."""
    space, targets = domain.space, window.targets(domain.rule is not None)
    inputs = features(space, window.positions)

    def tune_one(_: Tuning, start: Tuning, is_needed: Array, values: Array, used: Array) -> Tuning:
        return tuned(start, space, inputs, used, values, steps * is_needed)

    data = tunings, targets.is_needed, targets.values, targets.is_measured
    return one_by_one(tune_one, targets.is_needed, tunings, *data)


def suggest(
    key: Array, domain: Domain, window: Window, kernels: Kernel, rows: int, count: Array | int
) -> tuple[Array, Array]:
    """Return `[rows, V]`, and how many of them lead that were found: at most `count`.

    Those differ from one another and from the window's, and obey the rule. If there are too few,
    the next row is the point of least violation. With no rule, it repeats points rather than stop.
    """
    space, size = domain.space, len(window.used)
    window = jax.tree.map(lambda leaf: padded(leaf, size + rows), window)
    targets = window.targets(domain.rule is not None)

    def choose_next(batch: _Batch) -> _Batch:
        index, taken = batch.num_chosen, _digest(batch.positions)
        front_key, start_key, climb_key = (advance_key(key, 3 * index + i) for i in range(3))
        leaders, corners = batch.acquisition.leaders(front_key, _CLIMBERS)
        optimism = jnp.float32(_OPTIMISMS)[random_words(front_key, index) % len(_OPTIMISMS)]

        def is_new(positions: Array) -> Array:
            return ~((_digest(positions)[:, None] == taken) & batch.used).any(1)

        def value(positions: Array) -> Array:
            values = batch.acquisition(space, positions, corners, optimism)
            return jnp.where(is_new(positions), values, -jnp.inf)

        start, is_found = _random_start(start_key, domain, is_new)
        # Later points start where the last climbs ended, unless they must spread along a front.
        climbers = domain.pinned(batch.positions[leaders])
        climbers = choose((index == 0) | (len(corners) > 1), climbers, batch.climbers)
        climbers = climbers.at[(index - 1) % _CLIMBERS].set(start)
        rounds = jnp.where(targets.is_early, 0, jnp.where(index == 0, _ROUNDS, _LATER_ROUNDS))
        climbers, values = _climbed(climb_key, domain, value, climbers, rounds)
        has_climbed = values.max() > -jnp.inf
        point, row = choose(has_climbed, climbers[values.argmax()], start), size + index
        is_found |= has_climbed | (domain.rule is None)
        return _Batch(
            batch.positions.at[row].set(point),
            batch.used.at[row].set(True),
            batch.acquisition.believe(space, row, point),
            climbers,
            index + is_found,
            ~is_found,
        )

    acquisition = Acquisition.fit(space, kernels, window, targets)
    acquisition = acquisition.among((domain.pinned(window.positions) == window.positions).all(1))
    climbers = window.positions[:_CLIMBERS]
    batch = _Batch(window.positions, window.used, acquisition, climbers, jnp.int32(0), jnp.bool_(0))
    batch = lax.while_loop(lambda b: (b.num_chosen < count) & ~b.is_stuck, choose_next, batch)
    return batch.positions[size:], batch.num_chosen


def _climbed(
    key: Array, domain: Domain, value: Callable[[Array], Array], climbers: Array, rounds: Array
) -> tuple[Array, Array]:
    """Return where `climbers` `[C, V]` end, and their values: -inf if none obeyed the rule."""

    def climb(round: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        climbers, heights = carry
        near = domain.neighbours(advance_key(key, round), climbers, _MOVES - 1)
        near = materialise(jnp.concatenate([near, climbers[:, None]], 1))
        values = value(flat := near.reshape(-1, near.shape[2]))
        violations = domain.violations(flat, values > heights.repeat(_MOVES))
        values = jnp.where(violations > 0, -jnp.inf, values).reshape(-1, _MOVES)
        best, moved = values.max(1), near[np.arange(len(near)), values.argmax(1)]
        return choose((best > heights)[:, None], moved, climbers), jnp.maximum(best, heights)

    return lax.fori_loop(
        0, rounds, climb, (climbers, jnp.full(len(climbers), -jnp.inf, np.float32))
    )


def _random_start(
    key: Array, domain: Domain, is_new: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return a new point `[V]` that obeys the rule, or the nearest to one, and whether it is one.

    It draws random points and, in case those are hopeless, descends on the violation as well.
    """
    if domain.rule is None:
        fresh = is_new(points := domain.sample(key, _MOVES))
        return points[fresh.argmax()], fresh.any()

    def goes_on(carry: tuple[Array, Array, Array]) -> Array:
        return (carry[0] < MOST_TRIES) & (carry[2] > 0)

    def try_more(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tries, point, violation = carry
        near = domain.neighbours(advance_key(key, ~tries), point[None], _TRIES)[0]
        drawn = domain.sample(advance_key(key, tries), _TRIES)
        points = materialise(jnp.concatenate([drawn, near]))  # Of equals, a drawn one wins.
        violations = domain.violations(points, is_new(points))
        best = points[violations.argmin()], violations.min()
        return tries + _TRIES, *choose(best[1] <= violation, best, (point, violation))

    carry = jnp.int32(0), domain.sample(key, 1)[0], jnp.float32(jnp.inf)
    _, point, violation = lax.while_loop(goes_on, try_more, carry)
    return point, violation <= 0


def _digest(positions: Array) -> Array:
    """Hash each point `[..., V]` to a word."""
    places = jnp.arange(positions.shape[-1], dtype=jnp.uint32)
    words = scramble_word(positions.astype(jnp.uint32) + scramble_word(places + 1))
    return words.sum(-1, jnp.uint32)
