"""Which formats a file's content allows."""

import numpy as np

from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.spreadsheets import Sheet

CSV_OBJECTIVES = "qubo", "maxcut", "ising"

_BY_PROBLEM_LINE = {"cnf": "cnf", "wcnf": "wcnf", "qubo": "qbsolv"}
_BY_FIELD_COUNTS = {
    (1, 1, 3): ["ising_dsmga"],
    (1, 2): ["orlib_bqp"],
    (1, 3): ["mknap"],
    (2, 1): ["ising_p3"],
    (2, 3): ["maxcut", "biqmac_sparse"],
}


def text_formats(lines: Lines) -> list[str]:
    """Judge by the first lines with data."""
    head = [fields for _, fields in lines.head(3)]
    first, counts = head[0], tuple(map(len, head))
    if first[0] == "p":
        return [_BY_PROBLEM_LINE[kind] for kind in first[1:2] if kind in _BY_PROBLEM_LINE]
    if (len(first) > 2 and all(fields[-1] == "0" for fields in head)) or first[0] == "h":
        return ["wcnf2022"]
    if len(head) > 1 and counts[0] == 3 and counts[1] > 3:
        return ["nk"]
    return _BY_FIELD_COUNTS.get(counts) or _BY_FIELD_COUNTS.get(counts[:2], [])


def csv_formats(sheet: Sheet, objective: str | None) -> list[str]:
    """Judge by the shape and, if no objective is given, by whether the numbers can be a graph's."""
    layouts = sheet.layouts()
    if objective is not None:
        return [f"{objective}_{layout}" for layout in layouts]
    if layouts == ["edges"] and sheet.width == 2:
        return ["maxcut_edges"]
    if layouts == ["matrix"] and not _is_adjacency(sheet):
        return ["qubo_matrix"]
    return [f"{objective}_{layout}" for layout in layouts for objective in CSV_OBJECTIVES]


def _is_adjacency(sheet: Sheet) -> bool:
    """Whether the matrix has an empty diagonal, and no pair with two different weights."""
    graph = sheet.matrix(undirected=False)
    matrix = np.zeros((graph.num_nodes,) * 2)
    matrix[*graph.pairs.T] = graph.weights
    conflicts = (matrix != matrix.T) & (matrix * matrix.T != 0)
    return not matrix.diagonal().any() and not conflicts.any()
