"""A rough descent on a quadratic function, which shows what is summed at its good points.

Penalties are most of the weight of many problems, and a good point pays few of them. The sum of all
weights then says nothing of the rounding near the optimum.
"""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxeda._core import checks

_MOST_ROUNDS = 60


@jax.default_matmul_precision("highest")
def good_sums(matrix: Any, cut: bool) -> tuple[Any, Any, Any]:
    """Return the value of a good point, and the magnitude and number of the terms that it sums.

    Args:
        matrix: `[n, n]`, in NumPy, SciPy or traced. The sum to be minimised is `x' M x`.
        cut: the sum is `x' M (1 - x)` instead, for a symmetric M with an empty diagonal.
    """
    traced = checks.is_traced(matrix)
    xp: ModuleType = jnp if traced else np
    n, sizes, present = matrix.shape[0], abs(matrix), (matrix != 0).astype(matrix.dtype)
    # RandomState's stream is frozen, so a checkpoint finds the same tolerance again.
    coins, phase, stride = np.random.RandomState(0).rand(3, n, 1).astype(matrix.dtype)

    def total(weights: Any, x: Any) -> Any:
        return (x * (weights @ (1 - x if cut else x))).sum(0)

    def among(weights: Any, x: Any) -> Any:
        """For each bit, the weight that joins it to the other bits that are set in x."""
        if cut:
            return 2 * (weights @ x)
        return weights @ x + weights.T @ x - 2 * weights.diagonal()[:, None] * x

    def flip_some(state: tuple[Any, ...]) -> tuple[Any, ...]:
        step, _, x, best, least = state
        value = total(matrix, x)
        best, least = xp.where(value < least, x, best), xp.minimum(value, least)
        slope = matrix @ (1 - 2 * x) if cut else matrix.diagonal()[:, None] + among(matrix, x)
        gain = xp.maximum((2 * x - 1) * slope, 0)
        eager = (gain > 0).astype(x.dtype)
        # Bits flip together, each the less likely the more its neighbours' flips could undo it.
        rivals = xp.minimum(among(sizes, eager) / (gain + (1 - eager)), among(present, eager))
        flips = eager * ((phase + step * stride) % 1 * (1 + rivals) < 1).astype(x.dtype)
        goes_on = (step < _MOST_ROUNDS) & (8 * gain.sum(0) > total(sizes, x)).any()
        return step + 1, goes_on, abs(x - flips), best, least

    # From all ones, the descent keeps the large terms that cancel only when set together.
    starts = np.hstack([coins < 0.5, coins < 1]).astype(matrix.dtype)
    state = matrix.dtype.type(0), np.True_, starts, starts, np.full(2, np.inf, matrix.dtype)
    if traced:
        state = lax.while_loop(lambda state: state[1], flip_some, state)
    while not traced and state[1]:
        state = flip_some(state)
    best, value = state[3], xp.minimum(state[4].min(), 0)
    # A point that beats all zeros cannot sum more than twice the weights that are in its favour.
    favourable = (sizes - matrix).sum() / (4 if cut else 2)
    magnitude = xp.minimum(total(sizes, best).max(), 2 * favourable + value)
    return value, xp.maximum(magnitude, -value), total(present, best).max()
