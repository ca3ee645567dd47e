"""dimod's binary quadratic models, as problems."""

from typing import Any

import numpy as np

from jaxeda._core import extras
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.graphs import Graph
from jaxeda.problems.structured.quadratic import ising, qubo
from jaxeda.problems.structured.terms import finite


def from_dimod(
    bqm: Any, *, optimum: float | None = None, tolerance: float | None = None
) -> Problem:
    """Minimise the energy of a `dimod.BinaryQuadraticModel`, its offset included.

    `problem.labels` are the model's variables, in its order. Points are in the model's own values,
    so that `bqm.energy` takes them. In `best_bits`, 1 is spin +1.

    Args:
        bqm: the model, over bits or over spins.
        optimum, tolerance: as in `qubo`.
    """
    dimod = extras.require("dimod", "from_dimod")
    if not isinstance(bqm, dimod.BinaryQuadraticModel):
        raise TypeError(
            f"Expected a dimod.BinaryQuadraticModel, got {type(bqm).__name__}. "
            "Its methods from_ising(h, J) and from_qubo(Q) make one."
        )
    if not (labels := tuple(bqm.variables)):
        raise ValueError("The model has no variables.")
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
