"""Weighted sums over a few bits at a time: the scoring behind graphs, QUBOs and clauses."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.jit import by_platform
from jaxeda._core.padding import padded
from jaxeda._core.precision import as_leaf, is_x64
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.scatter import scatter_sum
from jaxeda.bits import Packed
from jaxeda.bits.counting import sum_terms

_MOST_BYTES_SUMMED = 2**24  # Signed ones, in an int32.


class Terms(Pytree):
    """A list of m terms, each of which holds or not. Costs time and memory by its length.

    Attributes:
        rows: int32 `[m, k]`, the rows of a packed population that each term reads.
        weights: `[m]`. Padding weighs zero.
        unit: whether all weights are -1, 0 or 1, which can be counted and not summed.
    """

    rows: Array
    weights: Array
    unit: bool = static()

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray) -> Self:
        """Put terms on the device."""
        return cls(as_leaf(rows, np.int32), as_leaf(weights), are_units(weights))

    def total(self, points: Packed, holds: Callable[[Array], Packed]) -> Array:
        """Return the weight `[size]` of the terms that hold: `holds(rows)` says where some do."""
        return sum_terms(points, holds, self.rows, self.weights, self.unit)

    @classmethod
    def align(cls, lists: Sequence[Self]) -> list[Self]:
        """Pad to one shape. A term is widened by reading its last row again."""
        length, width = np.max([terms.rows.shape for terms in lists], 0)
        unit = all(terms.unit for terms in lists)
        wide = [t.rows[:, np.minimum(np.arange(width), t.rows.shape[1] - 1)] for t in lists]
        parts = zip(wide, lists, strict=True)
        return [cls(padded(rows, length), padded(t.weights, length), unit) for rows, t in parts]


def are_units(weights: np.ndarray) -> bool:
    """Whether all are -1, 0 or 1."""
    return weights.dtype.kind == "i" and bool(np.all(np.abs(weights) <= 1))


def for_products(matrix: np.ndarray) -> Array:
    """Put a matrix on the device: as float32, which is fastest, where its rows' sums stay exact."""
    exact = matrix.dtype.kind == "i" and np.abs(matrix).sum(1, np.float64).max(initial=0) <= 2**24
    return as_leaf(matrix, np.float32 if exact else None)


def product(matrix: Array, bits: Array, dtype: np.dtype) -> Array:
    """Return `matrix` `[m, n]` times `bits` `[n, size]` in `dtype`, exactly for whole numbers."""
    if fitness_rules.is_float(matrix.dtype) or len(bits) > _MOST_BYTES_SUMMED:
        return _at_once(matrix, bits).astype(dtype)
    return by_platform(matrix, bits, cpu=_at_once, default=_by_bytes).astype(dtype)


def _at_once(matrix: Array, bits: Array) -> Array:
    return jnp.matmul(matrix, bits.astype(matrix.dtype), precision="highest")


def _by_bytes(matrix: Array, bits: Array) -> Array:
    """Multiply integers by their digits in base 256: matrix units take int8, and nothing wider.

    Digits run from -128 to 127. Steps may wrap, which leaves every sum that fits the dtype exact.
    """
    digits, rest = [], matrix
    for _ in range(matrix.dtype.itemsize):
        digits.append((((rest + 128) & 255) - 128).astype(jnp.int8))
        rest = (rest + 128) >> 8
    sums = jnp.matmul(jnp.vstack(digits), bits.astype(jnp.int8), preferred_element_type=jnp.int32)
    parts = jnp.split(sums.astype(matrix.dtype), len(digits))
    return functools.reduce(lambda high, low: (high << 8) + low, reversed(parts))


def finite(name: str, values: Any) -> np.ndarray:
    """Return host data as an array of finite numbers."""
    values = fitness_rules.host_numbers(name, values)
    if not (good := np.isfinite(wide := values.astype(np.float64, copy=False))).all():
        raise ValueError(f"{name} must be finite, found {wide[~good][0]}.")
    return values


def summable(
    name: str, weights: Any, both_signs: bool = False, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return weights in a dtype that holds every sum along their last axis.

    Whole numbers become integers, int32 if they can, and others float64. With `both_signs`, a
    weight may also be subtracted. With `rows` `[m]`, only the weights in one row are summed.
    """
    weights = finite(name, weights)
    wide = weights.astype(np.float64, copy=False)
    whole = np.all(wide == np.round(wide))
    if rows is None:
        gains, losses = wide.sum(-1, where=wide > 0), -wide.sum(-1, where=wide < 0)
    else:
        gains, losses = (np.bincount(rows, np.maximum(sign * wide, 0)) for sign in (1, -1))
    reach = np.max(gains + losses if both_signs else np.maximum(gains, losses), initial=0)
    if whole and reach < 2**63:
        return weights.astype(np.int32 if reach < 2**31 and not is_x64() else np.int64, copy=False)
    if np.isinf(reach) or (whole and weights.dtype.kind != "f"):
        raise ValueError(f"{name} add up to {reach:.4g}, more than 64 bits hold. Scale them down.")
    return wide


def symmetric(pairs: Terms | Array, side: int) -> tuple[Any, Any]:
    """Return a matrix `[side, side]` plus its transpose, off the diagonal; and its diagonal.

    The first is SciPy's CSR in float64 or, if the weights are traced, a JAX array.
    """
    if checks.has_tracers(pairs):
        if isinstance(pairs, Terms):
            places = side * pairs.rows[:, 0] + pairs.rows[:, 1]
            pairs = scatter_sum(jnp.asarray(pairs.weights), places, side**2).reshape(side, side)
        pairs = pairs.astype(float)
        return jnp.where(jnp.eye(side, dtype=bool), 0, pairs + pairs.T), pairs.diagonal()
    from scipy import sparse  # Slow to import.

    if isinstance(pairs, Terms):
        entries = np.asarray(pairs.weights, np.float64), tuple(np.asarray(pairs.rows).T)
        matrix = sparse.csr_array(entries, (side, side))
    else:
        matrix = sparse.csr_array(np.asarray(pairs, np.float64))
    half = sparse.triu(matrix + matrix.T, 1, "csr")
    return sparse.csr_array(half + half.T), matrix.diagonal()
