"""From a table or an array to a QUBO, a Max-Cut problem or an Ising model."""

import re

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.formats.arrays import is_array, read_array
from jaxeda.problems.formats.columns import is_edge_header
from jaxeda.problems.formats.edge_lists import Options, read_edges
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.matrices import Matrix
from jaxeda.problems.formats.numbers import exact
from jaxeda.problems.formats.spreadsheets import Sheet
from jaxeda.problems.structured.graphs import MAX_NODES, Graph, added_up, once_each
from jaxeda.problems.structured.quadratic import ising, maxcut, qubo

OBJECTIVES = "qubo", "maxcut", "ising"
LAYOUTS = "matrix", "edges"

_COO = re.compile(r"\d+ \d+ -?\d+\.\d{6}")  # A line as dimod writes it.


def read_coefficients(lines: Lines, format: str | None, options: Options) -> Problem:
    """Build the problem that `format` names, or else the only one that the content allows."""
    (objective, _, layout), is_text = (format or "").partition("_"), not is_array(lines)
    if vartype := is_text and re.search(r"vartype[:=]\s*(SPIN|BINARY)", lines.preamble()):
        stated = "ising" if vartype[1] == "SPIN" else "qubo"
        if objective not in ("", stated):
            raise lines.error(f"with {vartype[0]} the format is {stated}, not {format}")
        objective, layout, options = stated, "edges", options._replace(header=False)
    elif is_text and (head := lines.head(20)) and all(_COO.fullmatch(" ".join(w)) for _, w in head):
        layout = layout or "edges"
        if objective == "ising" and options.fields is None:
            cause = "dimod's energy has the opposite sign: if it wrote the file, begin that with"
            raise lines.ambiguous(f"{cause} '# vartype=SPIN', and if not", "fields", head[0][0])
    is_header = is_edge_header if options.header is None else lambda _: False
    sheet = Sheet(lines, is_header, options.comments, options.decimal) if is_text else None
    if not (found := _read_table(sheet, layout, options) if sheet else read_array(lines, layout)):
        objectives = [objective] if objective else OBJECTIVES
        raise lines.unsettled([f"{name}_{layout}" for layout in LAYOUTS for name in objectives])
    layout, graph = found
    if graph.num_nodes > MAX_NODES:
        raise lines.error(f"more than {MAX_NODES:,} nodes")
    objective = objective or _only_objective(lines, layout, graph)
    graph = graph._replace(weights=exact(graph.weights))
    if options.fields is not None and objective != "ising":
        raise lines.error(f"fields= (--fields) is for the format ising, not {objective}")
    if objective == "qubo":
        return qubo(graph)
    if vartype:  # dimod's energy has the opposite sign, and its repeats all add up.
        return _ising(graph._replace(weights=-graph.weights), fields=True)
    loops = np.flatnonzero((graph.pairs[:, 0] == graph.pairs[:, 1]) & (graph.weights != 0))
    if objective == "ising" and options.fields is None and len(loops):
        # The rows are the edges or the spins, counted from the end since a header may come first.
        spin, cause = graph.pairs[loops[0], 0], "a spin's coupling to itself may be its field"
        row = loops[0] - len(graph.pairs) if layout == "edges" else spin - graph.num_nodes
        raise lines.ambiguous(cause, "fields", [n for n, _ in sheet.rows()][row] if sheet else None)
    graph = once_each(added_up(graph))
    return maxcut(graph) if objective == "maxcut" else _ising(graph, options.fields)


def _read_table(sheet: Sheet, layout: str, options: Options) -> tuple[str, Graph] | None:
    """As `read_array`, for text."""
    if options.columns and layout == "matrix":
        raise sheet.lines.error("columns= (--columns) is for edge lists, not matrices")
    matrix = Matrix(sheet, options.header)
    if (layout := layout or ("edges" if options.columns else matrix.layout())) == "matrix":
        return layout, matrix.graph()
    return (layout, read_edges(sheet, options)) if layout else None


def _only_objective(lines: Lines, layout: str, graph: Graph) -> str:
    """Edges with no weights are to be cut, and a matrix that cannot be a graph's is a QUBO."""
    if layout == "edges" and graph.weights.dtype == bool:
        return "maxcut"
    if layout == "matrix":
        if (graph.pairs[:, 0] == graph.pairs[:, 1]).any():
            return "qubo"
        try:
            once_each(graph)
        except ValueError:
            return "qubo"
    raise lines.unsettled([f"{name}_{layout}" for name in OBJECTIVES])


def _ising(graph: Graph, fields: bool | None) -> Problem:
    """Take the diagonal as the fields, or as a constant."""
    is_loop = graph.pairs[:, 0] == graph.pairs[:, 1]
    diagonal = np.zeros(graph.num_nodes, graph.weights.dtype)
    np.add.at(diagonal, graph.pairs[is_loop, 0], graph.weights[is_loop])
    bonds = graph._replace(pairs=graph.pairs[~is_loop], weights=graph.weights[~is_loop])
    return ising(bonds, diagonal) if fields else ising(bonds, offset=-diagonal.sum())
