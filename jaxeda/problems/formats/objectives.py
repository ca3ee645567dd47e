"""From a table or an array to a QUBO, a Max-Cut problem or an Ising model."""

import warnings

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.formats.arrays import Array
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.tables import Table
from jaxeda.problems.structured.graphs import Graph, added_up, once_each
from jaxeda.problems.structured.quadratic import ising, maxcut, qubo

OBJECTIVES = "qubo", "maxcut", "ising"
LAYOUTS = "matrix", "edges"

_BY_VARTYPE = {"BINARY": "qubo", "SPIN": "ising"}


def read_coefficients(
    lines: Lines, source: Table | Array, format: str | None, fields: bool | None
) -> Problem:
    """Build the problem that `format` names, or else the only one that the content allows."""
    objective, _, layout = (format or "").partition("_")
    if source.vartype:
        stated = _BY_VARTYPE[source.vartype]
        if objective not in ("", stated):
            raise lines.error(f"with vartype={source.vartype} the format is {stated}, not {format}")
        objective = stated
    layouts = [layout] if layout else source.layouts()
    objectives = [objective] if objective else OBJECTIVES
    choices = [f"{objective}_{layout}" for layout in layouts for objective in objectives]
    if len(layouts) > 1:
        raise lines.unsettled(choices)
    graph = source.graph(layouts[0])
    if not objective:
        if layouts == ["edges"] and source.unweighted:
            objective = "maxcut"
        elif layouts == ["matrix"] and not _is_adjacency(graph):
            objective = "qubo"
        else:
            raise lines.unsettled(choices)
    if fields is not None and objective != "ising":
        raise lines.error(f"fields= (--fields) is for the format ising, not {objective}")
    if objective == "qubo":
        return qubo(graph)
    if source.vartype:  # dimod's energy has the opposite sign, and its repeats all add up.
        return _with_fields(graph._replace(weights=-graph.weights))
    graph = once_each(added_up(graph))
    return maxcut(graph) if objective == "maxcut" else _ising(lines, graph, fields, source.like_coo)


def _is_adjacency(graph: Graph) -> bool:
    """Whether a matrix has an empty diagonal, and no pair with two different weights."""
    if (graph.pairs[:, 0] == graph.pairs[:, 1]).any():
        return False
    try:
        once_each(graph)
    except ValueError:
        return False
    return True


def _ising(lines: Lines, graph: Graph, fields: bool | None, like_coo: bool) -> Problem:
    if fields:
        return _with_fields(graph)
    if fields is None and like_coo:
        cause = "the energy is -sum J s s', but if dimod wrote the file, it meant the opposite sign"
        cure = "Begin the file with '# vartype=SPIN' if so, and otherwise give fields= (--fields)"
        lines.doubt(cause, cure)
    if fields is None and graph.weights[graph.pairs[:, 0] == graph.pairs[:, 1]].any():
        cause = "a spin is coupled to itself, which was read as a constant, but may be its field"
        lines.doubt(cause, "fields")
    with warnings.catch_warnings(action="ignore"):  # Its advice on the diagonal is not for files.
        return ising(graph)


def _with_fields(graph: Graph) -> Problem:
    """Take the diagonal as the fields."""
    is_field = graph.pairs[:, 0] == graph.pairs[:, 1]
    fields = np.zeros(graph.num_nodes, np.result_type(graph.weights, np.int64))
    np.add.at(fields, graph.pairs[is_field, 0], graph.weights[is_field])
    bonds = Graph(graph.num_nodes, graph.pairs[~is_field], graph.weights[~is_field])
    return ising(bonds, fields).replace(labels=graph.labels)
