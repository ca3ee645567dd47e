"""Keeping away from where evaluations fail, or break constraints that only they reveal."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda.algorithms.search.surrogate.window import Targets

_RARE = 0.12  # Up to this share of infeasible rows, caution costs more than they do.

LAST_RESORT = -1e12
"""A logarithmic acquisition value below that of any point which is safe to try."""


class Feasibility(NamedTuple):
    """How to read the feasibility model's predictions.

    Weighting by the chance of feasibility is not enough: a failure never lowers the objective's
    model, so an optimum among failures would attract for ever. So doubtful points are barred.

    Attributes:
        tolerance: the predicted infeasibility up to which a point counts as feasible.
        margin: as in `Targets`. A jump is harder to locate than a zero, and needs more caution.
        is_common: whether enough rows are infeasible to bar a point for mere doubt.
    """

    tolerance: Array
    margin: Array
    is_common: Array

    @classmethod
    def of(cls, targets: Targets, fitted: Array, noise: Array) -> Self:
        """Take the model's mean `[T]` at the rows, and the deviation of its noise.

        Failures that strike at random are noise, and must not rule out the whole space.
        """
        variance = jnp.var(targets.values[-1], where=targets.is_measured[-1])
        safest = jnp.min(fitted, where=targets.is_feasible, initial=1) * targets.is_feasible.any()
        tolerance = safest + 1.2 * noise * jnp.fmin(noise**2 / variance, 1)
        share = jnp.mean(~targets.is_feasible, where=targets.is_measured[-1])
        return cls(jnp.maximum(tolerance, -targets.margin / 2), targets.margin, share > _RARE)

    def safety(self, mean: Array, deviation: Array) -> Array:
        """Return by how many deviations each point is predicted to be feasible."""
        return (self.tolerance - mean) / deviation

    def weighted(self, values: Array, mean: Array, deviation: Array, is_batch: Array) -> Array:
        """Weight logarithmic acquisition `values`. In a batch, only one point may test the edge."""
        caution = deviation / 2 + 0.3 * self.margin * is_batch
        risk = mean + self.is_common * caution - self.tolerance
        chance = jax.nn.log_sigmoid(1.7 * self.safety(mean, deviation))  # Close to the normal's.
        return jnp.where(risk > 0, LAST_RESORT * (2 + risk), jnp.fmax(values, LAST_RESORT) + chance)
