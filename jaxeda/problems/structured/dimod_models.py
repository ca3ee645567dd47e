"""dimod's quadratic models and polynomials, as problems."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from jaxeda._core import extras
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.graphs import Graph
from jaxeda.problems.structured.polynomials import polynomial, spin_polynomial
from jaxeda.problems.structured.quadratic import ising, qubo
from jaxeda.problems.structured.tables import factor_graph
from jaxeda.problems.structured.terms import finite


def from_dimod(
    bqm: Any, *, optimum: float | None = None, tolerance: float | None = None
) -> Problem:
    """Minimise the energy of one of dimod's models, its offset included.

    `problem.labels` are the model's variables, in its order; a polynomial's are sorted. Points are
    in the model's own values, so that `bqm.energy` takes them. In `best_bits`, 1 is spin +1.

    Args:
        bqm: a `BinaryQuadraticModel` or a `BinaryPolynomial`, over bits or over spins, or a
            `DiscreteQuadraticModel`. A term may multiply up to 16 spins, or any number of bits.
        optimum, tolerance: as in `qubo`.
    """
    dimod = extras.require("dimod", "from_dimod")
    kinds = dimod.BinaryQuadraticModel, dimod.BinaryPolynomial, dimod.DiscreteQuadraticModel
    if not isinstance(bqm, kinds):
        raise TypeError(
            "Expected a dimod.BinaryQuadraticModel, BinaryPolynomial or DiscreteQuadraticModel, "
            f"got {type(bqm).__name__}. The first has from_ising(h, J) and from_qubo(Q)."
        )
    if not (labels := tuple(bqm.variables)):
        raise ValueError("The model has no variables.")
    if isinstance(bqm, dimod.BinaryPolynomial):
        order = sorted(labels, key=lambda v: (0, v) if isinstance(v, Integral) else (1, repr(v)))
        if bqm.vartype is dimod.SPIN:
            return spin_polynomial(bqm, order, optimum, tolerance)
        return polynomial(bqm, optimum=optimum, tolerance=tolerance, labels=order)
    if isinstance(bqm, dimod.DiscreteQuadraticModel):
        factors = _tables(bqm, dimod.DiscreteQuadraticModel)
        return factor_graph(factors, optimum=optimum, tolerance=tolerance).replace(labels=labels)
    linear, (rows, columns, quadratic), offset = bqm.to_numpy_vectors(list(labels))
    linear, quadratic = (finite("Biases", biases) for biases in (linear, quadratic))
    pairs = np.stack([rows, columns], 1).astype(np.int64)
    options = {"optimum": optimum, "offset": offset, "tolerance": tolerance}
    if bqm.vartype is dimod.SPIN:
        couplings = Graph(len(labels), pairs, -quadratic, labels)
        return ising(couplings, -linear, **options).replace(spins=True)
    diagonal = np.flatnonzero(linear)
    pairs = np.concatenate([pairs, np.stack([diagonal, diagonal], 1)])
    graph = Graph(len(labels), pairs, np.append(quadratic, linear[diagonal]), labels)
    return qubo(graph, **options)


def _tables(dqm: Any, base: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Yield its factors. The `base` class's methods go by cases' numbers, and not their labels."""
    yield (), dqm.offset
    neighbours = dqm.adj
    for i, u in enumerate(dqm.variables):
        yield (i,), base.get_linear(dqm, u)
        for j in sorted(j for j in map(dqm.variables.index, neighbours[u]) if j > i):
            yield (i, j), base.get_quadratic(dqm, u, dqm.variables[j], array=True)
