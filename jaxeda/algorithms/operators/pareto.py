"""Comparing points by several objectives: dominance, fronts and crowding."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.lockstep import while_any
from jaxeda._core.score import Score

MOST_TO_RANK = 2**14


def covers(first: Score, second: Score) -> Array:
    """Return bool `[a, b]`: whether point a is feasible, and nowhere worse than point b."""
    pairs = zip(first.gains(), second.gains(), strict=True)
    no_worse = (a[:, None] >= b for a, b in pairs)
    return functools.reduce(jnp.logical_and, no_worse, first.feasible[:, None])


def ranking(score: Score) -> list[Array]:
    """As `score.keys()`. With several objectives, it is by front, and then by least crowding.

    That is NSGA-II's ranking (Deb and others, 2002).
    """
    if score.others is None:
        return score.keys()
    if (size := len(score.valid)) > MOST_TO_RANK:
        raise ValueError(f"Fronts are found among at most {MOST_TO_RANK:,} points, not {size:,}.")
    dominates = (covering := covers(score, score)) & ~covering.T

    def peel(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        left = carry[0] & (dominates & carry[0][:, None]).any(0)
        return left, carry[1] - left

    start = score.feasible, score.feasible * jnp.uint32(size)
    fronts = while_any(lambda carry: carry[0].any(), peel, start)[1]
    distances = lax.bitcast_convert_type(crowding(score, fronts), jnp.uint32)
    return [*score.keys()[: 1 + (score.violation is not None)], fronts, distances]


def crowding(score: Score, fronts: Array) -> Array:
    """Return float32 `[size]`: the gaps around each point in its front, infinite at its ends."""
    total = jnp.zeros(len(fronts), jnp.float32)
    for values in scaled(score, score.feasible):
        order = jnp.lexsort((values, fronts))
        gaps = jnp.where(jnp.diff(fronts[order]) == 0, jnp.diff(values[order]), jnp.inf)
        gaps = jnp.pad(gaps, 1, constant_values=jnp.inf)
        total = total.at[order].add(gaps[1:] + gaps[:-1])
    return total


def scaled(score: Score, marks: Array, reference: Score | None = None) -> list[Array]:
    """Return each objective as float32, from 0 for the worst to 1 for the best of those marked.

    The marks are of the `reference`, by default the same points.
    """

    def signed(own: Array, known: Array, sense: Sense) -> Array:
        """Measure from a marked point, so that float32 holds the differences at any offset."""
        origin = jnp.where(marks.any(), known[marks.argmax()], 0)
        if fitness_rules.is_float(own.dtype):
            wide = jnp.promote_types(own.dtype, jnp.float32)
            own, origin = (jnp.nan_to_num(x.astype(wide)) / 4 for x in (own, origin))
            return (own - origin) * (1 if sense == "max" else -1)
        own, origin = (fitness_rules.rank_keys(x, sense) for x in (own, origin))
        return jnp.where(own < origin, -jnp.float32(origin - own), jnp.float32(own - origin))

    result, senses, reference = [], fitness_rules.each_sense(score.sense), reference or score
    for own, known, sense in zip(score.objectives, reference.objectives, senses, strict=True):
        values, known = signed(own, known, sense), signed(known, known, sense)
        low, high = known.min(where=marks, initial=0), known.max(where=marks, initial=0)
        span = jnp.where(high > low, high - low, 1)
        result.append(jnp.float32(jnp.clip((values - low) / span, -1e30, 1e30)))
    return result


def isolation(score: Score, marks: Array) -> Array:
    """Return float32 `[size]`: each marked point's squared distances to its two nearest, added.

    The nearest counts most. The best in an objective is infinitely far, and the unmarked get -1.
    """
    columns, others = scaled(score, marks), marks & ~np.eye(len(marks), dtype=bool)
    squares = jnp.where(others, sum((x[:, None] - x) ** 2 for x in columns), 9)
    nearest = squares.min(1)
    second = jnp.where(np.arange(len(marks)) == squares.argmin(1)[:, None], 9, squares).min(1)
    ends = jnp.stack([jnp.where(marks, x, -1).argmax() for x in columns])
    return jnp.where(marks, (2 * nearest + second).at[ends].set(jnp.inf), -1)


def thinned(score: Score, marks: Array, capacity: int) -> Array:
    """Repeatedly unmark the most crowded point, until `capacity` are left."""

    def drop(marks: Array) -> Array:
        crowded = jnp.where(marks, isolation(score, marks), jnp.nan)
        return marks.at[jnp.nanargmin(crowded)].min(marks.sum() <= capacity)

    return while_any(lambda marks: marks.sum() > capacity, drop, marks)
