"""Problems that weigh pairs of bits: QUBO, Max-Cut and the Ising model."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda.bits import Packed
from jaxeda.bits.tiles import map_tiles, tile_size
from jaxeda.problems.base import Problem, common_fields
from jaxeda.problems.structured.graphs import Graph, as_graph, check_square
from jaxeda.problems.structured.terms import (
    Terms,
    finite,
    for_products,
    product,
    rounding,
    summable,
)

# The share of a matrix's entries above which a product beats a list: counting is the faster list.
_DENSE_SHARE = {"unit": 1 / 2, "weighted": 1 / 8}


class Quadratic(Problem):
    """Weights on pairs: `Terms` if they are sparse, else a matrix, symmetric for a graph."""

    pairs: Terms | Array

    def weigh(self, points: Packed, unequal: bool) -> Array:
        """Return the weight `[size]` of the pairs whose bits are both 1, or else are `unequal`."""
        if isinstance(pairs := self.pairs, Terms):
            holds = operator.xor if unequal else operator.and_
            return pairs.total(points, lambda ends: holds(points[ends[:, 0]], points[ends[:, 1]]))

        def of_tile(x: Array, _: Array) -> Array:
            partners = product(pairs, 1 - x if unequal else x, self.dtype)
            return jnp.sum(x.astype(self.dtype) * partners, 0, dtype=self.dtype)

        return map_tiles(of_tile, points)

    def working_bytes(self, size: int) -> int:
        return 128 * size if isinstance(self.pairs, Terms) else 8 * self.num_bits * tile_size(size)

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        forms = {getattr(problem.pairs, "dtype", Terms) for problem in problems}
        if Terms not in forms and len(forms) == 1:
            return problems
        lists = Terms.align([problem._as_terms() for problem in problems])
        return [p.replace(pairs=terms) for p, terms in zip(problems, lists, strict=True)]

    def _as_terms(self) -> Terms:
        if isinstance(self.pairs, Terms):
            return self.pairs
        matrix = np.asarray(self.pairs).astype(self.dtype)
        matrix = matrix if isinstance(self, Qubo) else np.triu(matrix)
        return Terms.of(np.argwhere(matrix), matrix[matrix != 0])


class Qubo(Quadratic, tag="Qubo"):
    """See `qubo`."""

    def score(self, points: Packed) -> Array:
        return self.weigh(points, unequal=False)


class MaxCut(Quadratic, tag="MaxCut"):
    """See `maxcut`."""

    def score(self, points: Packed) -> Array:
        return self.weigh(points, unequal=True)


class Ising(Quadratic, tag="Ising"):
    """See `ising`. A field couples its spin to a further one, which is always -1.

    Attributes:
        aligned_energy: the energy when no two spins differ.
    """

    aligned_energy: Array

    def score(self, points: Packed) -> Array:
        return self.aligned_energy + 2 * self.weigh(points.padded(0, 1), unequal=True)


def qubo(matrix: Any, sense: Sense = "min", *, optimum: float | None = None) -> Problem:
    """Optimise `x' Q x`, in which every entry of Q counts once.

    So the diagonal is linear, and a symmetric Q counts each pair twice. Whole weights are summed
    exactly, as integers; others in JAX's default float.

    Args:
        matrix: a square matrix, dense (which may be traced) or SciPy sparse; a dictionary
            `{(i, j): weight}`; or a NetworkX graph, whose edges weigh "weight" or 1. Nodes with
            names become bits in the order in which they appear, and `problem.labels` lists them.
        sense: "min" or "max".
        optimum: the best value, if known.

    >>> qubo({(0, 0): -1, (1, 1): -1, (0, 1): 3}).evaluate([[0, 1], [1, 1]]).tolist()
    [-1, 1]
    """
    graph = _read(matrix, undirected=False)
    pairs, weights = _pairs(graph, undirected=False)
    return Qubo(pairs, **_fields(graph, sense, weights, optimum))


def maxcut(graph: Any, *, optimum: float | None = None) -> Problem:
    """Maximise the weight of the edges between the nodes set to 0 and those set to 1.

    Args:
        graph: in any of `qubo`'s forms. Each edge counts once, whether a matrix or a dictionary
            has it on one side or on both.
        optimum: the best cut, if known.

    >>> int(maxcut([[0, 2, 0], [2, 0, 3], [0, 3, 0]]).evaluate([0, 1, 0]))
    5
    """
    graph = _read(graph, undirected=True)
    pairs, weights = _pairs(graph, undirected=True)
    return MaxCut(pairs, **_fields(graph, "max", weights, optimum))


def ising(couplings: Any, fields: Any = None, *, optimum: float | None = None) -> Problem:
    """Minimise `-sum J s s' - sum h s`, where `s = 2 x - 1` and each bond counts once.

    Args:
        couplings: J, as `maxcut` takes a graph.
        fields: h, as a vector or `{node: field}`.
        optimum: the ground-state energy, if known.

    >>> ising({(0, 1): 2}, fields=[1, 0]).evaluate([[1, 1], [0, 0], [0, 1]]).tolist()
    [-3, -1, 3]
    """
    graph = _read(couplings, undirected=True, nodes=fields if isinstance(fields, Mapping) else ())
    if isinstance(couplings, Mapping) and graph.labels is None:  # The last spins may lack bonds.
        graph = graph._replace(num_nodes=max(graph.num_nodes, np.size(fields)))
    pairs, weights = _pairs(_with_fields(graph, fields), undirected=True, both_signs=True)
    energy = jnp.asarray(-weights.sum(dtype=weights.dtype))
    return Ising(pairs, energy, **_fields(graph, "min", weights, optimum))


def _read(source: Any, undirected: bool, nodes: Any = ()) -> Graph:
    """As `as_graph`. Which entries of a traced matrix are zero is unknown, so all are listed."""
    if not checks.is_traced(source):
        return as_graph(source, undirected, nodes)
    side = check_square(source)
    if undirected:
        source = jnp.where(source != 0, source, source.T)
    pairs = np.argwhere(np.tri(side).T if undirected else np.ones((side, side)))
    return Graph(side, pairs, source[pairs[:, 0], pairs[:, 1]])


def _with_fields(graph: Graph, fields: Any) -> Graph:
    """Add the further spin, coupled to each of the others by minus its field."""
    n = graph.num_nodes
    if fields is None:
        return graph._replace(num_nodes=n + 1)
    if isinstance(fields, Mapping):
        nodes = dict.fromkeys(graph.labels or range(n), 0)
        if unknown := [node for node in fields if node not in nodes]:
            raise ValueError(f"There is a field for {unknown[0]!r}, which is not a node.")
        fields = list((nodes | dict(fields)).values())
    fields = fields if checks.is_traced(fields) else finite("Fields", fields)
    if fields.shape != (n,):
        raise ValueError(f"Expected a field for each of {n} spins, got shape {fields.shape}.")
    xp: Any = jnp if checks.is_traced(fields) or checks.is_traced(graph.weights) else np
    fields = fields.astype(int) if fields.dtype.kind in "bu" else fields
    bonds = np.stack([np.arange(n), np.full(n, n)], 1)
    return Graph(n + 1, np.concatenate([graph.pairs, bonds]), xp.append(graph.weights, -fields))


def _pairs(graph: Graph, undirected: bool, both_signs: bool = False) -> tuple[Terms | Array, Any]:
    """Return the pairs in the form that scores faster, and their weights in the fitness dtype."""
    n, (rows, columns), weights = graph.num_nodes, graph.pairs.T, graph.weights
    if checks.is_traced(weights):
        weights = weights.astype(float if fitness_rules.is_float(weights.dtype) else int)
        traced = jnp.zeros((n, n), weights.dtype).at[rows, columns].add(weights)
        return traced + traced.T if undirected else traced, weights
    weights = summable("Weights", weights, both_signs)
    terms = Terms.of(graph.pairs, weights)
    if len(weights) <= n * n * _DENSE_SHARE["unit" if terms.unit else "weighted"]:
        return terms, weights
    matrix = np.zeros((n, n), weights.dtype)
    np.add.at(matrix, (rows, columns), weights)
    if undirected:
        np.fill_diagonal(matrix, 0)
    return for_products(matrix + matrix.T if undirected else matrix), weights


def _fields(graph: Graph, sense: Sense, weights: Any, optimum: Any) -> dict[str, Any]:
    fields = common_fields(graph.num_nodes, sense, weights.dtype, optimum, rounding(weights))
    return fields | {"labels": graph.labels}
