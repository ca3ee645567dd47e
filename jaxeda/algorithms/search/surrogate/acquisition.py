"""The acquisition function: expected improvement, weighted by the chance of feasibility.

With several objectives, the improvement is the volume of a box that the Pareto front does not
dominate, which is a lower bound on the gain in hypervolume. Axes are as in `window.py`.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import erfc

from jaxeda._core.lockstep import one_by_one
from jaxeda.algorithms.search.surrogate.feasibility import LAST_RESORT, Feasibility
from jaxeda.algorithms.search.surrogate.window import Targets, Window
from jaxeda.models.gaussian_process import Kernel, Posterior, features, product
from jaxeda.spaces import Space

_CORNERS = 32  # Of the front, drawn anew for each point of a batch.
_SPACING = 0.01  # From a pending point, in lost similarity: a twentieth of one variable's range.


class Acquisition(NamedTuple):
    """The `K + 1` `models`, of which some `is_needed`, given the points chosen so far.

    Attributes:
        fitted: `[K, T]`: the objectives' posterior means at the rows, or -inf where infeasible.
        reference: `[K]`: just below the worst of each objective; hypervolume is measured from it.
        is_pending: `[T]`: the rows that await their values.
    """

    models: Posterior
    is_needed: Array
    feasibility: Feasibility
    fitted: Array
    reference: Array
    is_pending: Array

    @classmethod
    def fit(cls, space: Space, kernels: Kernel, window: Window, targets: Targets) -> Self:
        """Fit the models to a window and its targets. Its unused rows are free to `believe`."""
        inputs = features(space, window.positions)

        def fit_one(_: object, kernel: Kernel, *own: Array) -> tuple[Posterior, Array]:
            return Posterior.fit(space, kernel, inputs, *own)

        # The feasibility model leaves out pending points, which are no evidence of safety.
        used = targets.is_measured.at[:-1].set(window.used)
        data = kernels, targets.values, targets.is_measured, used
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(jax.vmap(fit_one), None, *data))
        models, means = one_by_one(fit_one, targets.is_needed, blank, *data)
        return cls(
            models,
            targets.is_needed,
            Feasibility.of(targets, jax.tree.map(lambda x: x[-1], models), means[-1]),
            jnp.where(targets.is_feasible, means[:-1], -jnp.inf),
            jnp.min(means[:-1], 1, where=targets.is_feasible, initial=9) - 0.1,
            window.used & window.is_pending,
        )

    def among(self, rivals: Array) -> Self:
        """Improve only on the rows marked `[T]`. The others keep their order, at the reference."""
        floor = self.reference[:, None]
        return self._replace(
            fitted=jnp.where(rivals, self.fitted, floor + (self.fitted - floor) / 1000)
        )

    def leaders(self, key: Array, count: int) -> tuple[Array, Array]:
        """Return the indices `[count]` of the best rows, and corners `[C, K]` to improve on."""
        if len(self.fitted) == 1:
            return lax.top_k(self.fitted[0], count)[1], self.fitted.max(keepdims=True)
        gains = self.fitted - self.reference[:, None]
        directions = jnp.abs(jax.random.normal(key, (_CORNERS, len(gains), 1), np.float32))
        directions *= gains.max(1, keepdims=True)
        rows = (gains / directions).min(1).argmax(1)  # Chebyshev scalarisations reach any front.
        corners = jax.vmap(_corner, (None, 0, 0))(gains.T, rows, jnp.arange(_CORNERS))
        return rows[:count], self.reference + corners

    def __call__(self, space: Space, positions: Array, corners: Array, optimism: Array) -> Array:
        """Return the logarithm `[size]` of the acquisition value of `positions` `[size, V]`.

        The objectives' deviations are multiplied by the `optimism`. Until a point has proved
        feasible, all that counts is the chance of that.
        """
        inputs, needed = features(space, positions), self.is_needed
        blank = (jnp.ones((len(needed), len(inputs)), np.float32),) * 2
        means, deviations = one_by_one(lambda _, m: m.predict(inputs), needed, blank, self.models)
        sides = log_improvement(means[:-1] - corners[..., None], optimism * deviations[:-1])
        values, infeasibility = sides.sum(1).max(0), (means[-1], deviations[-1])
        weighted = self.feasibility.weighted(values, *infeasibility, self.is_pending.any())
        values = jnp.where(needed[-1], weighted, values)
        values = jnp.where(needed[0], values, self.feasibility.safety(*infeasibility))
        if any(space.ordered):  # Or else a batch may be one point, but for its last digits.
            distances = (1 - product(inputs, self.models.weighted[0].T)) * len(space.counts)
            is_crowded = ((distances < _SPACING) & self.is_pending).any(1)
            # A crowded point comes after the others that are as safe, or as doubtful, as it is.
            values = jnp.where(is_crowded, jnp.minimum(4 * values, LAST_RESORT), values)
        return jnp.fmax(values, -1e30)

    def believe(self, space: Space, row: Array, position: Array) -> Self:
        """The kriging believer: take a point, in a free `row`, to have its predicted values."""
        inputs = features(space, position)
        is_objective = np.arange(len(self.is_needed)) < len(self.fitted)
        believe = jax.vmap(lambda model, counts: model.believe(space, row, inputs, counts))
        models, means = believe(self.models, is_objective)
        is_feasible = ~self.is_needed[-1] | (means[-1] <= self.feasibility.tolerance)
        fitted = self.fitted.at[:, row].set(jnp.where(is_feasible, means[:-1], -jnp.inf))
        is_pending = self.is_pending.at[row].set(True)
        return self._replace(models=models, fitted=fitted, is_pending=is_pending)


def _corner(gains: Array, row: Array, first: Array) -> Array:
    """Lower a `row` of the front, an objective at a time, for as long as none dominates it.

    `gains` are `[T, K]`. It ends at 0 or at an inner corner `[K]` of the front's staircase.
    """
    corner, count = gains[row], gains.shape[1]
    for step in range(count):
        is_lowered = jnp.arange(count) == (first + step) % count
        blocks = ((gains > corner) | is_lowered).all(1, keepdims=True)
        corner = jnp.where(is_lowered, jnp.max(gains, 0, where=blocks, initial=0), corner)
    return corner


def log_improvement(gain: Array, deviation: Array) -> Array:
    """Return the logarithm of the expected excess over 0 of a normal value, far into its tail."""
    u = gain / deviation
    near = jnp.maximum(u, -4)
    expected = near * erfc(-near / 2**0.5) / 2 + jnp.exp(-(near**2) / 2) / (2 * np.pi) ** 0.5
    return jnp.log(deviation * expected) + (near**2 - u**2) / 2
