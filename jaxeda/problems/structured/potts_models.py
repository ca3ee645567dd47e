"""Sums over categories and pairs of them: the Potts model, and graph colouring."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxeda._core import checks
from jaxeda._core.fitness_rules import Sense
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.factor_graphs import FactorGraph, Lookups, tabulated
from jaxeda.problems.structured.graphs import as_graph
from jaxeda.problems.structured.rounding import summed_fields
from jaxeda.problems.structured.terms import finite, summable
from jaxeda.spaces import Encoding


class Potts(FactorGraph, tag="Potts"):
    """See `potts` and `colouring`."""


def potts(
    couplings: Any,
    fields: Any = None,
    sense: Sense = "min",
    *,
    optimum: float | None = None,
    tolerance: float | None = None,
) -> Problem:
    """Optimise `sum J[i, j][x[i], x[j]] + sum h[i, x[i]]` over V variables of C values each.

    Args:
        couplings: J, as `{(i, j): table [C, C]}` or an array `[V, V, C, C]`. Each counts once.
        fields: h, `[V, C]`.
        sense: "min" or "max".
        optimum, tolerance: as in `qubo`.

    >>> problem = potts({(0, 1): np.triu(np.full((3, 3), 5))}, [[1, 2, 3], [0, 0, 1]])
    >>> problem.evaluate([0, 2]).item()
    7
    """
    fields = None if fields is None else finite("Fields", fields)
    if isinstance(couplings, Mapping):
        pairs = np.array(checks.subsets(couplings) or np.zeros((0, 2), int))
        tables, count = finite("Couplings", list(couplings.values())), pairs.max(initial=-1) + 1
    else:
        tables = finite("Couplings", couplings)
        if tables.ndim != 4 or tables.shape[0] != tables.shape[1]:
            raise ValueError(f"couplings must be [V, V, C, C], got shape {tables.shape}.")
        pairs, count = np.argwhere(tables.any((2, 3))), len(tables)
        tables = tables[tuple(pairs.T)]
    fields = np.zeros((count, tables.shape[-1]), int) if fields is None else fields
    square = 2 * fields.shape[-1:]
    tables_fit = not len(tables) or (tables.shape[1:], pairs.shape[1]) == (square, 2)
    if fields.ndim != 2 or len(fields) < count or not tables_fit:
        raise ValueError(
            f"Expected fields [V, C] and a table [C, C] for each pair, got fields "
            f"of shape {fields.shape} and tables of shape {tables.shape[1:]} on {count} variables."
        )
    # A field is the table of a variable with itself.
    own = np.repeat(np.arange(len(fields))[:, None], 2, 1)
    diagonals = fields[:, :, None] * np.eye(square[0], dtype=int)
    tables = np.concatenate([tables.reshape(-1, *square), diagonals])
    peaks = summable("Couplings and fields", np.abs(tables).max((1, 2)))
    tables = tables.astype(peaks.dtype if np.all(tables == np.round(tables)) else float)
    encoding = Encoding.categorical(*fields.shape)
    common = summed_fields(encoding, sense, tables.ravel(), optimum, tolerance)
    lookups, distinct = tabulated(zip(np.concatenate([pairs, own]).tolist(), tables, strict=True))
    return Potts.of_tables(lookups, np.concatenate(distinct), **common)


def colouring(graph: Any, num_colours: int, *, optimum: float | None = 0) -> Problem:
    """Minimise the weight of the edges whose ends have the same colour.

    Args:
        graph: as `maxcut` takes it. Weights must not be negative; `problem.labels` lists the nodes.
        num_colours: a point gives each node one, from 0.
        optimum: a run succeeds, and stops, at 0 unless a better guess or None is given here.

    >>> colouring({(0, 1): 1, (1, 2): 1, (0, 2): 1}, 3).evaluate([[0, 1, 2], [2, 1, 2]]).tolist()
    [0, 1]
    """
    graph = as_graph(graph, undirected=True)
    if np.any((weights := summable("Weights", graph.weights)) < 0):
        raise ValueError("The weights of a colouring must not be negative.")
    last = checks.integer("num_colours", num_colours, 2) - 1
    encoding = Encoding.categorical(graph.num_nodes, last + 1)
    common = summed_fields(encoding, "min", weights, optimum, None)
    # The one table is indexed by the difference of two colours, so its size is linear in them.
    entries = (np.arange(-last, last + 1) == 0).astype(weights.dtype)
    layout = np.tile(np.array([1, -1, last], np.int32), (len(weights), 1))
    edges = Lookups(np.asarray(graph.pairs, np.int32), layout[:, :2], layout[:, 2], weights)
    return Potts.of_tables({2: edges}, entries, labels=graph.labels, **common)
