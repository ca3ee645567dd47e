"""Formats whose body is lines of `i j weight`: Max-Cut, QUBO and Ising instances."""

import re

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.formats.dimacs import read_graph
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.numbers import Field, Numbers, count_of, is_float, parse, size_in
from jaxeda.problems.structured.graphs import Graph
from jaxeda.problems.structured.quadratic import ising, maxcut, qubo


def read_maxcut(lines: Lines) -> Problem:
    """Gset, rudy and Biq Mac: `n m`, then m edges. Nodes count from 1. Or a DIMACS graph."""
    if lines.head(1)[0][1][0] == "p":
        return maxcut(read_graph(lines))
    if stated_offset(lines) is not None:
        raise lines.error("with an ObjectiveOffset the format is biqmac_sparse, not maxcut")
    body = Numbers(lines)
    n, m = body.take_line(size_in("nodes"), count_of("edges"))
    return maxcut(_triples(body, n, m, "edges", base=1))


def read_biqmac_sparse(lines: Lines) -> Problem:
    """Biq Mac and QOBLIB: `n m`, then m entries of a symmetric matrix, to be minimised."""
    return qubo(_triangle(Numbers(lines)), "min", offset=stated_offset(lines) or 0)


def read_orlib_bqp(lines: Lines, instance: int) -> Problem:
    """OR-Library: a count, then that many blocks as in Biq Mac's files, but to be maximised."""
    count = count_instances(body := Numbers(lines), instance)
    graphs = [_triangle(body, is_last=index == count - 1) for index in range(count)]
    return qubo(graphs[instance - 1], "max")


def read_qbsolv(lines: Lines) -> Problem:
    """qbsolv: `p qubo topology n diagonals couplers`, then entries that count once, from 0."""
    body, counts = Numbers(lines, "p qubo topology"), (count_of("nodes"), count_of("couplers"))
    n, diagonals, couplers = body.take_line(size_in("variables"), *counts)
    graph = _triples(body, n, diagonals + couplers, "entries", base=0)
    if (found := np.sum(graph.pairs[:, 0] == graph.pairs[:, 1])) != diagonals:
        raise body.error(f"the header promises {diagonals:,} nodes, but {found:,} follow", 0)
    return qubo(graph, "min")


def read_ising_dsmga(lines: Lines) -> Problem:
    """DSMGA-II: n, the ground-state energy per spin, then 2n bonds. Spins count from 1."""
    body = Numbers(lines)
    (n,), (energy,) = body.take_line(size_in("spins")), body.take_line(Field("the energy per spin"))
    graph = _triples(body, n, 2 * n, "bonds", base=1)
    whole = np.all(graph.weights % 1 == 0)
    return ising(graph, optimum=round(energy * n) if whole else energy * n)


def read_ising_p3(lines: Lines) -> Problem:
    """P3: the ground-state energy and its bits, m, then m bonds. Spins count from 0."""
    ((number, words),) = lines.head(1)
    if len(words) != 2 or words[1].strip("01"):
        raise lines.error("expected the energy and a string of zeros and ones", number)
    body = Numbers(lines)
    energy = body.take(Field("the energy")).item()
    body.position += 1
    (m,) = body.take_line(count_of("bonds"))
    return ising(_triples(body, len(words[1]), m, "bonds", base=0), optimum=energy)


def count_instances(body: Numbers, instance: int) -> int:
    """Take the number of instances that a file starts with."""
    count = body.take(count_of("instances", 1)).item()
    if instance > count:
        raise ValueError(f"the file holds {count:,} instances, so there is no instance {instance}")
    return count


def stated_offset(lines: Lines) -> float | None:
    """Return the constant that QOBLIB's `.qs` files give in a comment."""
    found = re.search(r"^#\s*ObjectiveOffset\b[ \t:=]*(\S*)", lines.preamble(), re.I | re.M)
    if found and not is_float(found[1]):
        raise lines.error(f"the ObjectiveOffset must be a number, found {found[1]!r}")
    return parse([found[1]]).item() if found else None


def _triples(body: Numbers, n: int, m: int, things: str, base: int, is_last: bool = True) -> Graph:
    node = Field("a node", (base, n - 1 + base))
    i, j, weights = body.take_lines(m, things, node, node, Field("the weight"))
    if is_last:
        body.finish(things)
    return Graph(n, np.stack([i, j], 1, dtype=np.int32) - base, weights)


def _triangle(body: Numbers, is_last: bool = True) -> Graph:
    """Take `n m` and one triangle of a symmetric matrix: entries off the diagonal count twice."""
    n, m = body.take_line(size_in("variables"), count_of("entries"))
    start, graph = body.position, _triples(body, n, m, "entries", 1, is_last)
    side = np.sign(graph.pairs[:, 1] - graph.pairs[:, 0])
    if (side > 0).any() and (side < 0).any():
        cause = "entries must all lie on one side of the diagonal, since each counts twice"
        raise body.error(cause, start + 3 * int(max(side.argmax(), side.argmin())))
    return graph._replace(weights=graph.weights * (1 + np.abs(side)))
