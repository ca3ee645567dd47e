"""DIMACS formats: graphs, and clauses that end in 0, in CNF and both weighted forms."""

import re

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.numbers import Field, Numbers, count_of, exact, size_in
from jaxeda.problems.structured.clauses import from_literals
from jaxeda.problems.structured.graphs import MAX_NODES, Graph, once_each

_SIZES = size_in("variables"), count_of("clauses")
GRAPH_KINDS = "edge", "edges", "col"
_EDGE = re.compile(r"^[ \t]*e(?=[ \t])", re.MULTILINE)
_DESCRIPTOR = re.compile(r"^[ \t]*([ndvxf])[ \t]", re.MULTILINE)


def read_graph(lines: Lines) -> Graph:
    """`p edge n m`, then m lines `e i j`. Each edge counts once, and a loop not at all."""

    def without_letters(first: int, block: str) -> str:
        if found := _DESCRIPTOR.search(block):
            cause = (
                f"nodes' weights, colours and geometry, as in this {found[1]} line, are not read"
            )
            raise lines.error(cause, first + block.count("\n", 0, found.start()))
        return _EDGE.sub("", block)

    ((_, words),) = lines.head(1)
    kind = next((kind for kind in GRAPH_KINDS if kind in words), "edge")
    body = Numbers(lines, f"p {kind}", edit=without_letters)
    n, m = body.take_line(size_in("nodes"), count_of("edges"))
    node, listed = Field("a node", (1, n)), -((body.position - len(body.values)) // 2)
    pairs = np.stack(body.take_lines(listed, "edges", node, node), 1) - 1
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    graph = once_each(Graph(n, pairs, np.ones(len(pairs), int)))
    if m not in (listed, len(graph.pairs), 2 * len(graph.pairs)):  # Some count both directions.
        raise body.error(f"the header promises {m:,} edges, but the file lists {listed:,}")
    return graph


def read_cnf(lines: Lines) -> Problem:
    """`p cnf n m`, then m clauses."""
    body = Numbers(lines, "p cnf", clauses=True)
    n, m = body.take_line(*_SIZES)
    starts, ends = _bounds(body, body.values[body.position :] == 0, m, weighted=False)
    return from_literals(_literals(body, n, ends), ends - starts, None, n)


def read_wcnf(lines: Lines) -> Problem:
    """`p wcnf n m [top]`, then m clauses that start with a weight. From `top` on, it is hard."""
    ((_, words),), body = lines.head(1), Numbers(lines, "p wcnf", clauses=True)
    n, m, *top = body.take_line(*_SIZES, *[Field("top")] * (len(words) > 4))
    return _weighted(body, n, m, top[0] if top else np.inf)


def read_wcnf2022(lines: Lines) -> Problem:
    """No header; each clause starts with a weight, or with `h` if it is hard."""
    return _weighted(Numbers(lines, clauses=True), None, None, np.inf)


def _weighted(body: Numbers, n: int | None, m: int | None, top: float) -> Problem:
    # Zeros in a row after a clause's end are, in turn, a weight and the end of an empty clause.
    zero = body.values[body.position :] == 0
    index = np.arange(len(zero), dtype=np.int32)
    run = index - np.maximum.accumulate(np.where(zero, -2, index))
    starts, ends = _bounds(body, zero & (run % 2 == 1), m, weighted=True)
    is_hard = body.values[starts] >= top
    weights = np.where(is_hard, np.inf, exact(np.where(is_hard, 0, body.values[starts])))
    literals = _literals(body, n or MAX_NODES, np.concatenate([starts, ends]))
    return from_literals(literals, ends - starts - 1, weights, n)


def _bounds(
    body: Numbers, is_end: np.ndarray, count: int | None, weighted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each clause starts and ends. The last of a known `count` may lack its 0."""
    if len(faults := np.flatnonzero((body.values != body.values) | (body.values == -np.inf))):
        raise body.error(f"found {body.values[faults[0]]}", faults[0])
    size, starts = len(body.values), body.position + np.append(0, np.flatnonzero(is_end) + 1)
    if len(starts) == count and size > starts[-1] + weighted:
        starts = np.append(starts, size + 1)
    if count is not None and len(starts) > count and size > starts[count]:
        raise body.error("more clauses than the header promises", starts[count])
    if size > starts[-1]:
        raise body.error("the file ends within a clause, which lacks its final 0")
    if count is not None and len(starts) <= count:
        raise body.error(f"the file ends after {len(starts) - 1:,} of {count:,} clauses")
    return starts[:-1], starts[1:] - 1


def _literals(body: Numbers, n: int, others: np.ndarray) -> np.ndarray:
    size = len(body.values)
    positions = np.delete(np.arange(size, dtype=np.int32), others[others < size])
    return body.check(Field("a literal", (-n, n)), positions[body.position :])
