"""How far a sum of float weights may lie from its exact value: the default tolerance."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.pytree import Pytree
from jaxeda.problems.base import Problem, on_device


class Rounding(Pytree):
    """The error of `constant` plus a sum, for a good point. All are scalars in the fitness dtype.

    Attributes:
        absolute: what the terms that cancel, and the constant, contribute.
        relative: the share of the sum itself that may be lost.
        stated: the `tolerance` that the problem was given from this. Any other is the user's.
    """

    absolute: Array
    relative: Array
    constant: Array
    stated: Array

    @classmethod
    def of(cls, dtype: Any, cancelled: Any, count: Any, value: Any, constant: Any = 0.0) -> Self:
        """Describe sums of `count` terms, of which a magnitude of `cancelled` in all cancels.

        The tolerance that is stated is the one at the fitness `value`.
        """
        eps = float(jnp.finfo(dtype).eps)
        # Terms are added in blocks or rows of about the root of their count, and the errors within
        # each make a random walk.
        absolute, relative = eps * (cancelled + 1.5 * abs(constant)), eps * (1 + count**0.25)
        parts = absolute, relative, constant, absolute + relative * abs(value - constant)
        return cls(*(on_device(part, dtype) for part in parts))

    @classmethod
    def of_weights(cls, weights: np.ndarray, optimum: float | None) -> Self | None:
        """Describe sums of any of the `weights` `[m]`. Those of integers are exact: None."""
        if not fitness_rules.is_float(weights.dtype):
            return None
        gains, losses = (np.maximum(sign * weights, 0).sum(dtype=float) for sign in (1, -1))
        value = max(gains, losses) if optimum is None else optimum
        return cls.of(weights.dtype, 2 * min(gains, losses), len(weights), value)


class Summed(Problem):
    """A problem whose fitness is a sum of weights. Its default tolerance follows the target."""

    rounding: Rounding | None = dataclasses.field(default=None, kw_only=True)

    def _tolerance_at(self, target: Array, tolerance: Array) -> Array:
        if (rounding := self.rounding) is None:
            return tolerance
        error = rounding.absolute + rounding.relative * abs(target - rounding.constant)
        return jnp.where(tolerance == rounding.stated, error, tolerance)

    def _rounded(self, rounding: Rounding | None, tolerance: float | None) -> Self:
        """Return it with a user's `tolerance`, or for None that of its `rounding`."""
        if tolerance is None:
            stated = self.tolerance if rounding is None else rounding.stated
            return self.replace(rounding=rounding, tolerance=stated)
        if np.ndim(tolerance := checks.rate("tolerance", tolerance)):
            raise ValueError("tolerance must be a single number.")
        if rounding is None:  # Whether the weights are whole is up to the data, so it is no error.
            tolerance = fitness_rules.convert("tolerance", tolerance // 1, self.dtype, "max")[0]
        else:
            rounding = rounding.replace(stated=on_device(-1, self.dtype))
        return self.replace(rounding=rounding, tolerance=on_device(tolerance, self.dtype))
