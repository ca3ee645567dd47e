"""Matrices, graphs and dictionaries, all read as lists of weighted pairs."""

import numbers
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core import checks
from jaxeda.problems.structured.terms import finite

MAX_NODES = 10_000_000


class Graph(NamedTuple):
    """`pairs` `[m, 2]` of nodes counted from 0, their `weights` `[m]`, and the nodes' names."""

    num_nodes: int
    pairs: np.ndarray
    weights: np.ndarray
    labels: tuple[Hashable, ...] | None = None


def as_graph(
    source: Any, undirected: bool, nodes: Iterable[Hashable] = (), labels: Any = None
) -> Graph:
    """Read what a user has. A `Graph` keeps its edges as they are.

    Args:
        source: a square matrix, dense or SciPy sparse; a NetworkX graph; or `{(i, j): weight}`.
        undirected: whether (i, j) and (j, i) in a matrix or a dictionary name one edge.
        nodes: further nodes that a dictionary need not name.
        labels: as in `qubo`.
    """
    if isinstance(source, Graph):
        return with_labels(source, labels)
    if hasattr(source, "is_directed"):
        if undirected and source.is_directed():
            raise ValueError("The graph must be undirected: use graph.to_undirected().")
        edges = list(source.edges(data="weight", default=1))
        graph = _labelled(source, [edge[:2] for edge in edges], [edge[2] for edge in edges])
        return with_labels(added_up(graph) if source.is_multigraph() else graph, labels)
    if is_dictionary(source):
        graph = _from_dictionary(source, nodes, labels)
    elif hasattr(source, "tocoo"):
        graph = _from_sparse(source)
    else:
        return with_labels(_from_dense(source, undirected), labels)
    return with_labels(once_each(graph) if undirected else graph, labels)


def is_dictionary(source: object) -> bool:
    """Whether it is a mapping, but not one of SciPy's matrices."""
    return isinstance(source, Mapping) and not hasattr(source, "tocoo")


def is_pair(key: object) -> bool:
    """Whether it could name an edge."""
    return isinstance(key, tuple) and len(key) == 2


def lists_nodes(labels: object) -> bool:
    """Whether the keyword `labels` gives the nodes themselves."""
    return labels is not None and not isinstance(labels, bool | np.bool_)


def with_labels(graph: Graph, labels: object) -> Graph:
    """Put named nodes in the order that `labels` lists, or give its names to a matrix's rows."""
    if not lists_nodes(labels):
        return graph
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be True, False or a list of the nodes, got {labels!r}.")
    names = tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
    bit = {name: index for index, name in enumerate(names)}
    if twice := [name for index, name in enumerate(names) if bit[name] != index]:
        raise ValueError(f"labels lists {twice[0]!r} twice.")
    if graph.labels is None:
        if len(names) != graph.num_nodes:
            raise ValueError(f"Expected {graph.num_nodes:,} labels, got {len(names):,}.")
        return graph._replace(labels=names)
    if missing := [name for name in graph.labels if name not in bit]:
        raise ValueError(f"labels must list every node, but {missing[0]!r} is missing.")
    places = np.array([bit[name] for name in graph.labels], np.int64)
    return Graph(len(names), places[graph.pairs], graph.weights, names)


def added_up(graph: Graph) -> Graph:
    """Join the edges that are repeated in the same direction."""
    tails, heads = graph.pairs.astype(np.int64).T
    _, first, edge = np.unique(tails * graph.num_nodes + heads, True, True)
    weights = np.zeros(len(first), graph.weights.dtype)
    np.add.at(weights, edge, graph.weights)
    return graph._replace(pairs=graph.pairs[first], weights=weights)


def once_each(graph: Graph) -> Graph:
    """Keep one of each edge that is listed in both directions, whose weights must agree."""
    low, high = np.sort(graph.pairs, 1).astype(np.int64).T
    _, first, edge = np.unique(low * graph.num_nodes + high, True, True)
    if len(differing := np.flatnonzero(graph.weights != graph.weights[first][edge])):
        at, names = differing[0], graph.labels or range(graph.num_nodes)
        raise ValueError(
            f"Weights must be symmetric, or given on one side only: the edge between "
            f"{names[low[at]]!r} and {names[high[at]]!r} has both "
            f"{graph.weights[first[edge[at]]]} and {graph.weights[at]}."
        )
    return graph._replace(pairs=graph.pairs[first], weights=graph.weights[first])


def check_square(matrix: Any) -> int:
    """Return the side of a square matrix."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"The matrix must be square, got shape {matrix.shape}.")
    return checks.integer("The side of the matrix", matrix.shape[0], maximum=MAX_NODES)


def _from_sparse(matrix: Any) -> Graph:
    side, entries = check_square(matrix), matrix.tocoo(copy=True)
    entries.data = finite("Weights", entries.data)
    if entries.data.dtype.kind != "f":  # Repeats could overflow a narrow integer.
        entries.data = entries.data.astype(np.int64)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    return Graph(side, np.stack([entries.row, entries.col], 1), entries.data)


def _from_dense(matrix: Any, undirected: bool) -> Graph:
    values = finite("Weights", matrix)
    labels = tuple(matrix.columns) if hasattr(matrix, "columns") else None
    if labels is not None and tuple(matrix.index) not in (labels, tuple(range(len(values)))):
        raise ValueError("The table's rows and columns must have the same names, in order.")
    side, listed = check_square(values), values != 0
    if undirected:  # What is still listed on both sides differs, and is refused.
        listed &= ~np.tril(values == values.T, -1)
    nodes = np.broadcast_to(np.arange(side, dtype=np.int32), values.shape)
    graph = Graph(side, np.stack([nodes.T[listed], nodes[listed]], 1), values[listed], labels)
    return once_each(graph) if undirected and np.tril(listed, -1).any() else graph


def _from_dictionary(weights: Mapping[Any, Any], nodes: Iterable[Hashable], labels: Any) -> Graph:
    for key in weights:
        if not is_pair(key):
            raise TypeError(f"Each key must be a pair (i, j), got {key!r}.")
    names: dict[Any, None] = dict.fromkeys([*(node for pair in weights for node in pair), *nodes])
    numbered = all(isinstance(name, numbers.Integral) and int(name) >= 0 for name in names)
    if not numbered or lists_nodes(labels) or labels:
        graph = _labelled(names, list(weights), list(weights.values()))
    else:
        count = _count_numbered(names, is_settled=labels is not None)
        pairs = np.array(list(weights), np.int64).reshape(-1, 2)
        graph = Graph(count, pairs, finite("Weights", list(weights.values())))
    nonzero = graph.weights != 0
    return graph._replace(pairs=graph.pairs[nonzero], weights=graph.weights[nonzero])


def _count_numbered(nodes: Mapping[Any, None], is_settled: bool) -> int:
    """Return how many bits there are if each node's number is its bit."""
    count = checks.integer("The number of nodes", int(max(nodes, default=-1)) + 1)
    cause = f"The {len(nodes):,} nodes' numbers are taken as positions, which makes {count:,} bits"
    if count > MAX_NODES:
        raise ValueError(
            f"{cause}, but there can be at most {MAX_NODES:,}. With labels=True they are names."
        )
    if not is_settled and count > max(2 * len(nodes), len(nodes) + 32):
        cure = "Say labels=True if they are names, or labels=False if this is meant."
        warnings.warn(f"{cause}. {cure}", stacklevel=6)
    return count


def _labelled(labels: Iterable[Hashable], pairs: list[Any], weights: list[Any]) -> Graph:
    bit = {label: index for index, label in enumerate(labels)}
    indices = np.array([(bit[u], bit[v]) for u, v in pairs], np.int64).reshape(-1, 2)
    return Graph(len(bit), indices, finite("Weights", weights), tuple(bit))
