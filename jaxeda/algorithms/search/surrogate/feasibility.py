"""Keeping away from where evaluations fail, or break constraints that only they reveal."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda.algorithms.search.surrogate.window import Targets
from jaxeda.models.gaussian_process import Posterior

_LEAST_SKILL = 0.25  # The share of the variance that the model must explain, out of sample.

LAST_RESORT = -1e12
"""A logarithmic acquisition value below that of any point which is safe to try."""


class Feasibility(NamedTuple):
    """How to read the feasibility model's predictions.

    Weighting by the chance of feasibility is not enough: a failure never lowers the objective's
    model, so an optimum among failures would attract for ever. So doubtful points are barred.

    Attributes:
        tolerance: the predicted infeasibility up to which a point counts as feasible.
        margin: as in `Targets`. A jump is harder to locate than a zero, and needs more caution.
        is_predictable: whether infeasibility has a pattern. Accidents bar no point.
    """

    tolerance: Array
    margin: Array
    is_predictable: Array

    @classmethod
    def of(cls, targets: Targets, model: Posterior, fitted: Array) -> Self:
        """Take the model, and its mean `[T]` at the rows.

        Failures that strike at random are noise, and must not rule out the whole space.
        """
        rows, noise = targets.is_measured[-1], model.deviation * model.kernel.noise_variance**0.5
        variance = jnp.var(targets.values[-1], where=rows)
        safest = jnp.min(fitted, where=targets.is_feasible, initial=1) * targets.is_feasible.any()
        tolerance = safest + 1.2 * noise * jnp.fmin(noise**2 / variance, 1)
        skill = 1 - jnp.mean(model.leave_one_out_errors() ** 2, where=rows) / variance
        return cls(
            jnp.maximum(tolerance, -targets.margin / 2), targets.margin, skill > _LEAST_SKILL
        )

    def safety(self, mean: Array, deviation: Array) -> Array:
        """Return by how many deviations each point is predicted to be feasible."""
        return (self.tolerance - mean) / deviation

    def weighted(self, values: Array, mean: Array, deviation: Array, is_batch: Array) -> Array:
        """Weight logarithmic acquisition `values`. In a batch, only one point may test the edge."""
        risk = mean + deviation / 2 + 0.3 * self.margin * is_batch - self.tolerance
        chance = jax.nn.log_sigmoid(1.7 * self.safety(mean, deviation))  # Close to the normal's.
        is_barred = self.is_predictable & (risk > 0)
        return jnp.where(
            is_barred, LAST_RESORT * (2 + risk), jnp.fmax(values, LAST_RESORT) + chance
        )
