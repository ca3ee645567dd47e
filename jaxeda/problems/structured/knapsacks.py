"""The multidimensional knapsack problem."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.score import total_violation
from jaxeda.bits import Packed
from jaxeda.bits.counting import sum_bits
from jaxeda.bits.tiles import map_tiles, tile_size
from jaxeda.problems.base import Problem, common_fields
from jaxeda.problems.structured.terms import finite, for_products, product, rounding, summable

MAX_ENTRIES = 100_000_000
_MOST_DECIMALS = 9


class Knapsack(Problem, tag="Knapsack"):
    """See `knapsack`.

    Attributes:
        profits: `[n]`.
        weights, capacities: `[m, n]` and `[m]`, as multiples of `unit`.
    """

    profits: Array
    weights: Array
    capacities: Array
    unit: Array

    @property
    def constrained(self) -> bool:
        return True

    def score(self, points: Packed) -> Array:
        return sum_bits(points, self.profits)

    def score_violation(self, points: Packed) -> Array:
        def excess(bits: Array, _: Array) -> Array:
            loads = product(self.weights, bits, self.capacities.dtype)
            return total_violation(jnp.maximum(loads.T, self.capacities) - self.capacities)

        return self.unit * map_tiles(excess, points)

    def working_bytes(self, size: int) -> int:
        return 64 * size + 4 * sum(self.weights.shape[-2:]) * tile_size(size)

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        most = max(len(problem.capacities) for problem in problems)
        dtype = jnp.result_type(*(problem.capacities for problem in problems))
        all_fast = all(problem.weights.dtype == np.float32 for problem in problems)

        def padded(problem: Self) -> Self:
            padding = 0, most - len(problem.capacities)
            weights = problem.weights if all_fast else problem.weights.astype(dtype)
            capacities = jnp.pad(problem.capacities.astype(dtype), padding)
            weights = jnp.pad(weights, (padding, (0, 0)))
            return problem.replace(weights=weights, capacities=capacities)

        return [padded(problem) for problem in problems]


def knapsack(
    profits: Any, weights: Any, capacities: Any, *, optimum: float | None = None
) -> Problem:
    """Maximise `profits @ x` subject to `weights @ x <= capacities`.

    A point's violation is its total excess weight. Decimal weights are scaled to integers where
    they fit, so that a knapsack filled exactly is feasible.

    Args:
        profits: `[n]`.
        weights: `[n]`, or `[m, n]` for m constraints, dense or SciPy sparse.
        capacities: a number, or `[m]`.
        optimum: the best profit, if known.

    >>> problem = knapsack([3, 4, 5], [0.1, 0.2, 0.25], 0.3)
    >>> problem.evaluate([1, 1, 0]).item(), problem.violation([1, 1, 0]).item()
    (7, 0.0)
    """
    profits = finite("Profits", profits)
    if hasattr(weights, "toarray"):
        checks.integer("The number of weights", np.prod(weights.shape), maximum=MAX_ENTRIES)
        weights = weights.toarray()
    weights = np.atleast_2d(finite("Weights", weights))
    capacities = np.atleast_1d(finite("Capacities", capacities))
    are_vectors = profits.ndim == capacities.ndim == 1
    if not are_vectors or weights.shape != (len(capacities), len(profits)):
        raise ValueError(
            "Expected profits [n], weights [m, n] and capacities [m], got shapes "
            f"{profits.shape}, {weights.shape} and {capacities.shape}."
        )
    profits = summable("Profits", profits)
    table, unit = _in_whole_units(np.column_stack([weights, -1 * capacities.astype(object)]))
    table = summable("Weights", table)
    return Knapsack(
        jnp.asarray(profits),
        for_products(table[:, :-1]),
        jnp.asarray(-table[:, -1]),
        jnp.float32(unit),
        **common_fields(len(profits), "max", profits.dtype, optimum, rounding(profits)),
    )


def _in_whole_units(table: np.ndarray) -> tuple[np.ndarray, float]:
    """Scale decimals to whole numbers, if their sums then fit an integer. Returns the unit too."""
    wide, limit = table.astype(np.float64), np.iinfo(jax.dtypes.canonicalize_dtype(int)).max
    if np.all(wide == np.round(wide)):
        return table, 1
    for decimals in range(1, _MOST_DECIMALS + 1):
        whole = np.round(wide * 10**decimals)
        if np.abs(whole).sum(-1).max() > limit:
            break
        # Decimals that passed through float32 are still decimals.
        nearest = whole / 10**decimals
        if np.all((np.abs(nearest - wide) <= 1e-14 * abs(wide)) | (np.float32(nearest) == wide)):
            return whole, 10.0**-decimals
    return wide, 1
