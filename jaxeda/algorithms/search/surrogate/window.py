"""The measurements that a surrogate knows, and the targets that its Gaussian processes fit.

Axes: `T` rows, `K` objectives. There are `K + 1` models: the last is the feasibility model.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.models.gaussian_process import standardised

RANDOM_POINTS = 10
"""Until so many have been measured, suggestions are random."""


class Targets(NamedTuple):
    """What each model fits, and which rows `is_feasible`.

    Attributes:
        values: float32 `[K + 1, T]`. Each objective is standardised, and the more the better. Last
            comes the infeasibility, which is above 0 for rows that failed or broke a constraint.
        is_measured: bool `[K + 1, T]`: which rows have such a value.
        is_needed: bool `[K + 1]`: which models have anything to tell.
        is_early: whether the rows are too few for any model.
        margin: 0 if the infeasibility is a signed amount. Otherwise it jumps from -1 to 1 or more,
            and this is 1.
    """

    values: Array
    is_measured: Array
    is_needed: Array
    is_feasible: Array
    is_early: Array
    margin: Array


class Window(Pytree, tag="window"):
    """What the model knows: `positions` `[T, V]`, their `score`, and which rows are `used`.

    A row that `is_pending` is being evaluated. Any other without a valid score has failed. Here a
    violation may be negative: the slack of a feasible point, where that is known.
    """

    positions: Array
    score: Score
    used: Array
    is_pending: Array

    def forgotten(self) -> "Window":
        """Free every row: one that only lost its score would count as a failure."""
        return self.replace(score=self.score.forgotten(), used=jnp.zeros_like(self.used))

    def targets(self, has_rule: bool) -> Targets:
        """Return what the models are to fit. If it `has_rule`, violations need no model."""
        score, is_done = self.score, self.used & ~self.is_pending
        is_valid = is_done & score.valid
        amounts = jnp.zeros_like(is_done, "f") if score.violation is None else score.violation
        is_feasible = is_valid & (amounts <= 0)
        is_done &= (amounts <= 0) | (not has_rule)
        infeasibility, margin = _infeasibility(amounts, is_done, is_feasible)
        pairs = zip(score.objectives, fitness_rules.each_sense(score.sense), strict=True)
        gains = [standardised(_gains(Score(x, is_valid, None, s)), is_valid) for x, s in pairs]
        return Targets(
            jnp.stack([*gains, infeasibility]),
            jnp.stack([is_valid] * len(gains) + [is_done]),
            jnp.stack([is_feasible.any()] * len(gains) + [(is_done & ~is_feasible).any()]),
            is_feasible,
            jnp.sum(is_valid | (is_done & score.informative)) < RANDOM_POINTS,
            margin,
        )


def _gains(score: Score) -> Array:
    """Return float32 `[T]`: the gains over the median, which fit whatever the offset and units."""
    middle = jnp.argsort(~score.gains()[0])[score.valid.sum() // 2]
    losses = score.losses(score.take(middle))
    if losses.dtype == np.float64:
        sizes = jnp.where(score.valid & (losses != 0), jnp.abs(losses), jnp.nan)
        losses /= jnp.nan_to_num(jnp.nanmedian(sizes), nan=1)
    return -jnp.nan_to_num(jnp.float32(losses))


def _infeasibility(amounts: Array, is_done: Array, is_feasible: Array) -> tuple[Array, Array]:
    """Scale the violations. Without slacks, a margin sets the feasible rows apart from the rest."""
    is_known = is_done & jnp.isfinite(amounts) & (is_feasible | (amounts > 0))
    amounts /= jnp.max(jnp.abs(amounts), where=is_known, initial=1e-30)
    margin = jnp.where((is_known & (amounts < 0)).any() | ~is_feasible.any(), np.float32(0), 1)
    return jnp.where(is_known, amounts + jnp.where(is_feasible, -margin, margin), 1), margin
