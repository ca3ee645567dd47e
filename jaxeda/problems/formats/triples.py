"""Formats whose body is lines of `i j weight`: Max-Cut, QUBO and Ising instances."""

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.numbers import Field, Numbers, count_of, header, size_in
from jaxeda.problems.structured.graphs import Graph
from jaxeda.problems.structured.quadratic import ising, maxcut, qubo

_MATRIX_HEADER = size_in("variables"), count_of("entries")


def read_maxcut(lines: Lines) -> Problem:
    """Gset, rudy and Biq Mac: `n m`, then m edges. Nodes count from 1."""
    (first,) = lines.head(1)
    n, m = header(lines, first, size_in("nodes"), count_of("edges"))
    return maxcut(_whole_body(Numbers(lines, first[0]), n, m, "edges", base=1))


def read_biqmac_sparse(lines: Lines) -> Problem:
    """Biq Mac: `n m`, then m entries of one triangle of a symmetric matrix, to be minimised."""
    (first,) = lines.head(1)
    n, m = header(lines, first, *_MATRIX_HEADER)
    body = Numbers(lines, first[0])
    graph = _triangle(body, n, m)
    body.finish("entries")
    return qubo(graph, "min")


def read_orlib_bqp(lines: Lines, instance: int) -> Problem:
    """OR-Library: a count, then that many blocks as in Biq Mac's files, but to be maximised."""
    body, count = counted_instances(lines, instance)
    for index in range(1, count + 1):
        n, m = body.take_lines(1, f"headers of instance {index}", *_MATRIX_HEADER)
        graph = _triangle(body, n.item(), m.item())
        if index == instance:
            chosen = graph
    body.finish("data")
    return qubo(chosen, "max")


def read_qbsolv(lines: Lines) -> Problem:
    """qbsolv: `p qubo topology n diagonals couplers`, then entries that count once, from 0."""
    ((number, words),) = lines.head(1)
    if words[:2] != ["p", "qubo"]:
        raise lines.error("expected 'p qubo topology maxNodes nNodes nCouplers'", number)
    counts = size_in("variables"), count_of("nodes"), count_of("couplers")
    n, diagonals, couplers = header(lines, (number, words[3:]), *counts)
    graph = _whole_body(Numbers(lines, number), n, diagonals + couplers, "entries", base=0)
    if (found := np.sum(graph.pairs[:, 0] == graph.pairs[:, 1])) != diagonals:
        raise lines.error(f"the header promises {diagonals:,} nodes, but {found:,} follow", number)
    return qubo(graph, "min")


def read_ising_dsmga(lines: Lines) -> Problem:
    """DSMGA-II: n, the ground-state energy per spin, then 2n bonds. Spins count from 1."""
    first, second = _two_lines(lines)
    (n,) = header(lines, first, size_in("spins"))
    (energy,) = header(lines, second, Field("the energy per spin"))
    graph = _whole_body(Numbers(lines, second[0]), n, 2 * n, "bonds", base=1)
    whole = np.all(graph.weights % 1 == 0)
    return ising(graph, optimum=round(energy * n) if whole else energy * n)


def read_ising_p3(lines: Lines) -> Problem:
    """P3: the ground-state energy and its bits, m, then m bonds. Spins count from 0."""
    (number, words), second = _two_lines(lines)
    if len(words) != 2 or words[1].strip("01"):
        raise lines.error("expected the energy and a string of zeros and ones", number)
    fields = Field("the energy"), size_in("spins")
    energy, n = header(lines, (number, [words[0], str(len(words[1]))]), *fields)
    (m,) = header(lines, second, count_of("bonds"))
    return ising(_whole_body(Numbers(lines, second[0]), n, m, "bonds", base=0), optimum=energy)


def counted_instances(lines: Lines, instance: int) -> tuple[Numbers, int]:
    """Read a file that starts with how many instances it holds."""
    ((number, words),) = lines.head(1)
    (count,) = header(lines, (number, words[:1]), count_of("instances", 1))
    if instance > count:
        raise lines.error(f"the file holds {count:,} instances, so there is no instance {instance}")
    body = Numbers(lines)
    body.position = 1
    return body, count


def _two_lines(lines: Lines) -> list[tuple[int, list[str]]]:
    if len(head := lines.head(2)) < 2:
        raise lines.error("the file ends within its header", head[0][0])
    return head


def _triples(body: Numbers, n: int, m: int, things: str, base: int) -> Graph:
    node = Field("a node", (base, n - 1 + base))
    i, j, weights = body.take_lines(m, things, node, node, Field("the weight"))
    return Graph(n, np.stack([i, j], 1, dtype=np.int32) - base, weights)


def _whole_body(body: Numbers, n: int, m: int, things: str, base: int) -> Graph:
    graph = _triples(body, n, m, things, base)
    body.finish(things)
    return graph


def _triangle(body: Numbers, n: int, m: int) -> Graph:
    """Take one triangle of a symmetric matrix: entries off the diagonal count twice."""
    start, graph = body.position, _triples(body, n, m, "entries", base=1)
    side = np.sign(graph.pairs[:, 1] - graph.pairs[:, 0])
    if side.any():
        cause = "entries must all lie on one side of the diagonal, since each counts twice"
        body.require(side == -side[np.abs(side).argmax()], lambda i: start + 3 * i, lambda _: cause)
    return graph._replace(weights=graph.weights * (1 + np.abs(side)))
