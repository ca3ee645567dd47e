"""How a sum of weights rounds: its default tolerance, and whether 32 bits serve it."""

import dataclasses
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.precision import as_leaf
from jaxeda._core.pytree import Pytree, static
from jaxeda.problems.base import Problem, common_fields
from jaxeda.spaces import Encoding

# Float32 fails if a good point's sum is `_HUGE` times the weights' `_detail`, and so is one weight,
# or many are `_LARGE` times that.
_LARGE, _HUGE = 2**8, 2**12
_FLOAT32_RANGE = 1e-30, 1e37
_LEAST_EPS = 2**-49  # In float64, the user's own sum for a target has rounded as much as ours.


class Rounding(Pytree):
    """What sets the error of `constant` plus a sum. All are scalars.

    Attributes:
        cancelled: the size of the terms that may cancel unseen, and of the constant.
        count, typical: the number of weights, and their mean size.
        stated: the `tolerance` that the problem was given from this. Any other is the user's.
    """

    cancelled: Array
    count: Array
    typical: Array
    constant: Array
    stated: Array | np.float64

    def error_at(self, value: Any, dtype: np.dtype) -> Any:
        """Estimate the error in `dtype` of a point whose fitness is `value`."""
        xp: ModuleType = jnp if checks.has_tracers((self, value)) else np
        total = abs(value - self.constant)
        # Terms are added in blocks or rows of about the root of their count, and the errors within
        # each make a random walk.
        terms = xp.minimum(self.count, total / self.typical)
        eps = max(float(jnp.finfo(dtype).eps), _LEAST_EPS)
        return eps * (self.cancelled + total * (1 + terms**0.25))


class Summed(Problem):
    """A problem whose fitness is a sum of weights. Its default tolerance follows the target.

    Attributes:
        is_benchmark: whether it was generated, to compare black-box algorithms on.
    """

    rounding: Rounding | None = dataclasses.field(default=None, kw_only=True)
    is_benchmark: bool = static(default=False, kw_only=True)

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        return [problem.replace(is_benchmark=problems[0].is_benchmark) for problem in problems]

    def _error_at(self, value: Array) -> Array | float:
        return 0 if self.rounding is None else self.rounding.error_at(value, self.dtype)

    def _tolerance_at(self, target: Array, tolerance: Array) -> Array:
        if self.rounding is None:
            return tolerance
        return jnp.where(tolerance == self.rounding.stated, self._error_at(target), tolerance)


def summed_fields(
    space: int | Encoding,
    sense: Sense,
    weights: Any,
    optimum: float | None,
    tolerance: float | None,
    offset: Any = 0,
    constant: Any = None,
) -> dict[str, Any]:
    """As `common_fields`, for a `constant` plus any of the `weights` `[m]` that `summable` gave.

    The user's `offset` is all of the constant by default.
    """
    is_float = fitness_rules.is_float(weights.dtype)
    if tolerance is not None and np.ndim(tolerance := checks.rate("tolerance", tolerance)):
        raise ValueError("tolerance must be a single number.")
    fields = common_fields(space, fitness_rules.check_sense(sense), weights.dtype, optimum)
    if not checks.has_tracers((weights, offset)):
        is_wide = _defeat_float32(weights, float(offset)) if is_float else weights.itemsize == 8
        fields["needs_x64"] |= is_wide
    if not is_float:  # Whether the weights are whole is up to the data, so a tolerance is no error.
        whole = fitness_rules.convert("tolerance", (tolerance or 0) // 1, weights.dtype, "max")[0]
        return fields | {"tolerance": as_leaf(whole)}
    rounding, reach = _rounding(weights, offset, constant, fields["num_bits"], sense)
    dtype = weights.dtype if fields["needs_x64"] else jax.dtypes.canonicalize_dtype(weights.dtype)
    stated = rounding.error_at(rounding.constant + reach if optimum is None else optimum, dtype)
    if tolerance is None:
        rounding, tolerance = rounding.replace(stated=stated), stated
    parts = {"rounding": rounding, "tolerance": tolerance}
    return fields | jax.tree.map(lambda part: as_leaf(part, weights.dtype), parts)


def _rounding(
    weights: Any, offset: Any, constant: Any, num_bits: int, sense: Sense
) -> tuple[Rounding, Any]:
    """Return their rounding, and the rough size of their sum at a good point."""
    xp: ModuleType = jnp if checks.has_tracers((weights, offset)) else np
    constant = offset if constant is None else constant
    gains, losses = xp.sum(weights, where=weights > 0), -xp.sum(weights, where=weights < 0)
    count = xp.count_nonzero(weights)
    typical = xp.where(count > 0, (gains + losses) / xp.maximum(count, 1), 1)
    opposed = xp.minimum(weights.max(initial=0), -weights.min(initial=0))
    cancelled = (1 + num_bits**0.25) * opposed + 1.5 * xp.maximum(abs(constant), abs(offset))
    # The more the weights against it prevail, the fewer of those in its favour a good point takes.
    favour, most = gains if sense == "max" else losses, xp.maximum(gains, losses)
    reach = xp.where(favour > 0, favour * (favour / xp.maximum(most, typical)), most)
    reach = xp.minimum(reach, abs(gains - losses) + num_bits**1.5 * typical)  # As in a spin glass.
    return Rounding(cancelled, count, typical, constant, np.float64(-1)), reach


def is_squared_sum(matrix: np.ndarray, sign: int) -> bool:
    """Whether couplings `[n, n]` are those of `sign * (w @ x - c) ** 2`, for unequal floats.

    The good points of such a penalty, or partition, differ by far less than any weight shows.
    """
    nodes = np.unique(np.linspace(0, len(matrix) - 2, 16).astype(int))
    rows, columns = nodes[::2], nodes[1::2]
    block = matrix[np.ix_(rows, columns)] + matrix[np.ix_(columns, rows)].T
    if len(columns) < 3 or not block.all() or np.ptp(abs(block)) == 0:
        return False
    first, second, *_ = np.linalg.svd(block, compute_uv=False)
    corner = matrix[np.ix_(nodes[:3], nodes[:3])]
    triangle = np.sign(corner + corner.T)[[0, 1, 2], [1, 2, 0]].prod()
    return bool(second < 1e-4 * first and triangle == sign)


def _defeat_float32(weights: np.ndarray, offset: float) -> bool:
    """Whether the differences between good points may be lost in float32."""
    sizes = np.abs(weights)
    sizes.sort()
    sizes, offset = sizes[np.searchsorted(sizes, 0, "right") :], abs(offset)
    if not len(sizes):
        return offset > _FLOAT32_RANGE[1]
    peak, total = sizes[-1], sizes.sum() + offset
    if peak < _FLOAT32_RANGE[0] or total > _FLOAT32_RANGE[1]:
        return True
    # A penalty P for other than k ones has weights of P and 2 k P, and sums to k^2 P.
    good_sum = min(peak**2 / sizes[len(sizes) // 2], total - offset) + offset
    detail = _detail(sizes)
    has_scales = (
        max(peak, offset) > _HUGE * detail or sizes[-math.isqrt(len(sizes))] > _LARGE * detail
    )
    if not has_scales or good_sum <= _HUGE * detail:
        return False
    grid = 2.0 ** (math.ceil(math.log2(total)) - 24)  # Sums of its multiples are exact.
    return bool(offset % grid or np.any(sizes % grid))


def _detail(sizes: np.ndarray) -> float:
    """Return the scale on which the sorted `sizes` of weights differ, as costs do under a penalty.

    That is how far they would spread if all the gaps between them were like the smaller ones.
    """
    starts = np.flatnonzero(sizes[1:] > sizes[:-1] * (1 + 1e-15))
    some = starts[:: 1 + len(starts) // 2**12]
    gaps = np.sort(np.append(sizes[some + 1] - sizes[some], sizes[0]))
    spread = (len(starts) + 1) * gaps[len(gaps) // 4]
    # Where most weights are whole, the fractions of the others are there for a reason.
    is_mostly_whole = np.mean(sizes[:: 1 + len(sizes) // 2**12] % 1 == 0) > 0.5
    return min(spread, 1) if is_mostly_whole else spread
