"""Weighted partial MaxSAT."""

from typing import Any

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.factor_graphs import FactorGraph, by_length
from jaxeda.problems.structured.graphs import MAX_NODES
from jaxeda.problems.structured.rounding import summed_fields
from jaxeda.problems.structured.terms import summable


class MaxSat(FactorGraph, tag="MaxSat"):
    """See `maxsat`. A clause is false where the conjunction of its negated literals holds."""


def maxsat(
    clauses: Any,
    weights: Any = None,
    *,
    num_bits: int | None = None,
    optimum: float | None = None,
    tolerance: float | None = None,
) -> Problem:
    """Minimise the weight of the clauses that have no true literal.

    Args:
        clauses: lists of literals, as in DIMACS: v holds when `x[v - 1]` is 1, and -v when it is 0.
            Zeros at the end of a clause are ignored, so a padded array works. In a SciPy sparse
            matrix `[clauses, num_bits]`, the sign of an entry is that of its literal.
        weights: one for each clause; by default 1. Infinity makes a clause hard: a point's
            violation is then the number of hard clauses that it falsifies.
        num_bits: by default the largest variable named.
        optimum: the least weight, if known.
        tolerance: as in `qubo`.

    >>> problem = maxsat([[1, 2], [-1], [-2]], weights=[float("inf"), 3, 5])
    >>> points = [[0, 0], [1, 0], [0, 1]]
    >>> problem.evaluate(points).tolist(), problem.violation(points).tolist()
    ([0, 3, 5], [1.0, 0.0, 0.0])
    """
    if hasattr(clauses, "tocsr"):
        matrix = clauses.tocsr().sign()
        matrix.eliminate_zeros()
        literals, lengths = matrix.data * (matrix.indices + np.int64(1)), np.diff(matrix.indptr)
        num_bits = num_bits or matrix.shape[1]
    else:
        literals, lengths = _flatten(clauses)
    return from_literals(literals, lengths, weights, num_bits, optimum, tolerance)


def from_literals(
    literals: np.ndarray,
    lengths: np.ndarray,
    weights: Any,
    num_bits: Any,
    optimum: float | None = None,
    tolerance: float | None = None,
) -> MaxSat:
    """As `maxsat`, given all `literals` in a row, and how many of them each clause has."""
    largest = int(np.abs(literals).max(initial=1))
    n = checks.integer("num_bits", largest if num_bits is None else num_bits, maximum=MAX_NODES)
    if largest > n:
        raise ValueError(f"A clause names variable {largest}, but num_bits is {n}.")
    weights = fitness_rules.host_numbers(
        "Weights", np.ones(len(lengths)) if weights is None else weights
    )
    if weights.shape != lengths.shape:
        raise ValueError(
            f"Expected a weight for each of {len(lengths)} clauses, got {weights.shape}."
        )
    is_hard = weights == np.inf
    costs = summable("Weights", weights[~is_hard])
    rows = np.where(literals > 0, literals - 1 + n, -literals - 1)
    return MaxSat(
        soft=by_length(rows, lengths, costs, ~is_hard, n),
        hard=by_length(rows, lengths, np.ones(is_hard.sum(), np.int32), is_hard, n),
        constrained=bool(is_hard.any()),
        **summed_fields(n, "min", costs, optimum, tolerance),
    )


def _flatten(clauses: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        given = [list(clause) for clause in clauses]
    except TypeError:
        raise TypeError("clauses must be lists of literals, such as [[1, -2], [2, 3]].") from None
    for index, clause in enumerate(given):
        while clause and clause[-1] == 0:
            clause.pop()
        if 0 in clause:
            raise ValueError(f"Clause {index} has the literal 0, but variables count from 1.")
    literals = fitness_rules.host_numbers("Literals", [v for clause in given for v in clause])
    if (wrong := (literals != literals // 1) | (abs(literals) > MAX_NODES)).any():
        raise ValueError(f"Literals must be whole, up to {MAX_NODES:,}, got {literals[wrong][0]}.")
    return literals.astype(np.int64), np.array(list(map(len, given)), np.int64)
