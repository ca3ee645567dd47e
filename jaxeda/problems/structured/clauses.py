"""Weighted partial MaxSAT."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda.bits.packed import Packed, join_rows
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.graphs import MAX_NODES
from jaxeda.problems.structured.rounding import Summed, summed_fields
from jaxeda.problems.structured.terms import Terms, summable

Clauses = dict[int, Terms]
"""Clauses by their class of length: class c has those of up to `4 ** c` literals."""


class MaxSat(Summed, tag="MaxSat"):
    """See `maxsat`. Terms read from n rows of bits, n of their negations, and one of ones."""

    soft: Clauses
    hard: Clauses

    def score(self, points: Packed) -> Array:
        return _falsified(self.soft, points, self.dtype)

    def score_violation(self, points: Packed) -> Array:
        return _falsified(self.hard, points, np.dtype(np.int32)).astype(np.float32)

    def working_bytes(self, size: int) -> int:
        return (128 + self.num_bits // 4) * size

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        soft, hard = _align([p.soft for p in problems]), _align([p.hard for p in problems])
        parts = zip(problems, soft, hard, strict=True)
        return [p.replace(soft=s, hard=h, constrained=bool(h)) for p, s, h in parts]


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
    # The row that is set where a literal is false. That of an empty clause always is.
    rows = np.append(np.where(literals > 0, literals - 1 + n, -literals - 1), 2 * n)
    starts = np.where(lengths > 0, np.cumsum(lengths) - lengths, len(literals))
    ones = np.ones(is_hard.sum(), np.int32)
    return MaxSat(
        _by_length(rows, starts[~is_hard], lengths[~is_hard], costs),
        _by_length(rows, starts[is_hard], lengths[is_hard], ones),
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


def _by_length(
    rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray, weights: np.ndarray
) -> Clauses:
    """Group clauses of similar length, so that a long one does not widen all the others."""
    lengths = np.maximum(lengths, 1)
    classes = np.searchsorted(4 ** np.arange(1, 20), lengths) + 1

    def group(chosen: np.ndarray) -> Terms:
        places = np.minimum(np.arange(lengths[chosen].max()), lengths[chosen, None] - 1)
        return Terms.of(rows[starts[chosen, None] + places], weights[chosen])

    return {int(c): group(classes == c) for c in np.unique(classes)}


def _falsified(clauses: Clauses, points: Packed, dtype: np.dtype) -> Array:
    literals = join_rows(points, ~points.padded(0, 1))
    totals = (terms.total(points, lambda rows: literals[rows].all()) for terms in clauses.values())
    return sum(totals, jnp.zeros(points.size, dtype))


def _align(instances: list[Clauses]) -> list[Clauses]:
    aligned: list[Clauses] = [{} for _ in instances]
    for c, example in {c: terms for each in instances for c, terms in each.items()}.items():
        empty = jax.tree.map(lambda leaf: leaf[:0], example)
        lists = Terms.align([each.get(c, empty) for each in instances])
        for clauses, terms in zip(aligned, lists, strict=True):
            clauses[c] = terms
    return aligned
