"""The multidimensional knapsack problem."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxeda._core import checks
from jaxeda._core.padding import padded, padded_alike
from jaxeda._core.precision import as_leaf
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.scatter import scatter_sum
from jaxeda._core.score import total_violation
from jaxeda.bits import Packed
from jaxeda.bits.counting import sum_bits
from jaxeda.bits.packed import in_groups
from jaxeda.bits.tiles import map_tiles, tile_size
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.rounding import Summed, summed_fields
from jaxeda.problems.structured.terms import finite, for_products, product, summable

_MOST_DECIMALS = 9
_DENSE_SHARE = 1 / 16  # Of the entries of a sparse matrix, above which a product is faster.


class Entries(Pytree):
    """A sparse matrix: the int32 `rows` and `columns` `[k]` of its `values` `[k]`."""

    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """List the entries of a dense matrix."""
        rows, columns = np.argwhere(matrix := np.asarray(matrix)).T.astype(np.int32)
        return cls(*map(as_leaf, (rows, columns, matrix[rows, columns])))

    def times(self, bits: Array, num_rows: int) -> Array:
        """Return the product `[num_rows, size]` with `bits` `[n, size]`, a block at a time."""

        def add(loads: Array, block: Entries) -> tuple[Array, None]:
            terms = block.values[:, None] * bits[block.columns].astype(loads.dtype)
            return loads + scatter_sum(terms, block.rows, num_rows), None

        length = max(1, min(len(self.values), num_rows + len(bits)))
        blocks = jax.tree.map(lambda leaf: in_groups(leaf, length), self)
        return lax.scan(add, jnp.zeros((num_rows, bits.shape[1]), self.values.dtype), blocks)[0]


class Knapsack(Summed, tag="Knapsack"):
    """See `knapsack`.

    Attributes:
        profits: `[n]`.
        weights, capacities: `[m, n]`, dense or sparse, and `[m]`, as multiples of `unit`.
    """

    profits: Array
    weights: Array | Entries
    capacities: Array
    unit: Array
    constrained: bool = static(default=True, kw_only=True)

    def score(self, points: Packed) -> Array:
        return sum_bits(points, self.profits)

    def score_violation(self, points: Packed) -> Array:
        def excess(bits: Array, _: Array) -> Array:
            if isinstance(self.weights, Entries):
                loads = self.weights.times(bits, len(self.capacities))
            else:
                loads = product(self.weights, bits, self.capacities.dtype)
            return total_violation(jnp.maximum(loads.T, self.capacities) - self.capacities)

        return self.unit * map_tiles(excess, points)

    def working_bytes(self, size: int) -> int:
        copies = 3 if isinstance(self.weights, Entries) else 1
        rows = self.capacities.shape[-1] + self.num_bits
        return 64 * size + 4 * copies * rows * tile_size(size)

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        most = max(len(problem.capacities) for problem in problems)
        dtype = np.result_type(*(problem.capacities.dtype for problem in problems))
        forms = [problem.weights for problem in problems]
        if any(isinstance(form, Entries) for form in forms):
            lists = [form if isinstance(form, Entries) else Entries.of(form) for form in forms]
            lists = [entries.replace(values=as_leaf(entries.values, dtype)) for entries in lists]
            forms = padded_alike(lists)
        else:
            all_fast = all(getattr(form, "dtype", None) == np.float32 for form in forms)
            forms = jax.tree.map(
                lambda w: padded(w if all_fast else as_leaf(w, dtype), most), forms
            )
        return [
            p.replace(weights=weights, capacities=padded(as_leaf(p.capacities, dtype), most))
            for p, weights in zip(problems, forms, strict=True)
        ]


def knapsack(
    profits: ArrayLike,
    weights: Any,
    capacities: ArrayLike,
    *,
    optimum: float | None = None,
    tolerance: float | None = None,
) -> Problem:
    """Maximise `profits @ x` subject to `weights @ x <= capacities`.

    A point's violation is its total excess weight. Decimal weights are scaled to integers where
    they fit, so that a knapsack filled exactly is feasible.

    Args:
        profits: `[n]`; they may be traced.
        weights: `[n]`, or `[m, n]` for m constraints, dense or SciPy sparse. Sparse ones cost
            time and memory by their entries.
        capacities: a number, or `[m]`.
        optimum: the best profit, if known.
        tolerance: as in `qubo`.

    >>> problem = knapsack([3, 4, 5], [0.1, 0.2, 0.25], 0.3)
    >>> problem.evaluate([1, 1, 0]).item(), problem.violation([1, 1, 0]).item()
    (7, 0.0)
    """
    is_traced = checks.is_traced(profits)
    profits = jnp.asarray(profits, float) if is_traced else finite("Profits", profits)
    if is_sparse := hasattr(weights, "tocoo"):
        weights = weights.tocoo().reshape(-1, weights.shape[-1])
    else:
        weights = np.atleast_2d(finite("Weights", weights))
    capacities = np.atleast_1d(finite("Capacities", capacities))
    are_vectors = profits.ndim == capacities.ndim == 1
    if not are_vectors or weights.shape != (len(capacities), len(profits)):
        raise ValueError(
            "Expected profits [n], weights [m, n] and capacities [m], got shapes "
            f"{profits.shape}, {weights.shape} and {capacities.shape}."
        )
    profits = profits if is_traced else summable("Profits", profits)
    held, limits, unit = (_sparse if is_sparse else _dense)(weights, capacities)
    fields = summed_fields(len(profits), "max", profits, optimum, tolerance)
    fields["needs_x64"] |= limits.dtype == np.int64
    return Knapsack(as_leaf(profits), held, as_leaf(limits), as_leaf(unit, np.float32), **fields)


def _dense(weights: np.ndarray, capacities: np.ndarray) -> tuple[Array, np.ndarray, float]:
    """Return the weights `[m, n]` and the capacities `[m]` in one dtype, and their unit."""
    table, unit = _in_whole_units(np.column_stack([weights, -1 * capacities.astype(object)]))
    table = summable("Weights", table)
    return for_products(table[:, :-1]), -table[:, -1], unit


def _sparse(weights: Any, capacities: np.ndarray) -> tuple[Array | Entries, np.ndarray, float]:
    """As `_dense`, for SciPy's COO matrix. Repeated entries add up."""
    data, count = finite("Weights", weights.data), weights.nnz
    is_wide = max(np.abs(x.astype(float)).max(initial=0) for x in (data, capacities)) >= 2**53
    kind = object if is_wide else float
    rows = np.append(weights.row, np.arange(len(capacities)))
    table, unit = _in_whole_units(np.append(data.astype(kind), -capacities.astype(kind)), rows)
    table = summable("Weights", table, rows=rows)
    if count <= _DENSE_SHARE * weights.shape[0] * weights.shape[1]:
        parts = weights.row.astype(np.int32), weights.col.astype(np.int32), table[:count]
        return Entries(*map(as_leaf, parts)), -table[count:], unit
    matrix = np.zeros(weights.shape, table.dtype)
    np.add.at(matrix, (weights.row, weights.col), table[:count])
    return for_products(matrix), -table[count:], unit


def _in_whole_units(table: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, float]:
    """Scale decimals to whole numbers, if their sums then fit an integer. Returns the unit too.

    The `table` is a matrix, or a list of entries with their `rows`.
    """
    wide, limit = table.astype(np.float64), np.iinfo(jax.dtypes.canonicalize_dtype(int)).max
    if np.all(wide == np.round(wide)):
        return table, 1
    for decimals in range(1, _MOST_DECIMALS + 1):
        whole = np.round(wide * 10**decimals)
        loads = np.abs(whole).sum(-1) if rows is None else np.bincount(rows, np.abs(whole))
        if loads.max() > limit:
            break
        # Decimals that passed through float32 are still decimals.
        nearest = whole / 10**decimals
        if np.all((np.abs(nearest - wide) <= 1e-14 * abs(wide)) | (np.float32(nearest) == wide)):
            return whole, 10.0**-decimals
    return wide, 1
