"""Problems that weigh pairs of bits: QUBO, Max-Cut and the Ising model."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.precision import as_leaf
from jaxeda.bits import Packed
from jaxeda.bits.tiles import map_tiles, tile_size
from jaxeda.problems.base import Problem
from jaxeda.problems.energy import Energy
from jaxeda.problems.structured import graphs, spins, terms
from jaxeda.problems.structured.graphs import Graph, as_graph, lists_nodes, with_labels
from jaxeda.problems.structured.rounding import Summed, is_squared_sum, summed_fields
from jaxeda.problems.structured.terms import Terms, are_units, finite, for_products, summable
from jaxeda.spaces import Encoding

# The share of a matrix's entries above which a product beats a list: counting is the faster list.
_DENSE_SHARE = {"unit": 1 / 2, "weighted": 1 / 8}
_MAX_TRACED_BITS = 2**14
_BLOCK = 2**20  # NumPy copies indices to 64 bits.


class Quadratic(Summed):
    """Weights on pairs: `Terms` if they are sparse, else a matrix, symmetric for a graph."""

    pairs: Terms | Array

    def weigh(self, points: Packed, unequal: bool) -> Array:
        """Return the weight `[size]` of the pairs whose bits are both 1, or else are `unequal`."""
        if isinstance(pairs := self.pairs, Terms):
            holds = operator.xor if unequal else operator.and_
            return pairs.total(points, lambda ends: holds(points[ends[:, 0]], points[ends[:, 1]]))

        def of_tile(x: Array, _: Array) -> Array:
            partners = terms.product(pairs, 1 - x if unequal else x, self.dtype)
            return jnp.sum(x.astype(self.dtype) * partners, 0, dtype=self.dtype)

        return map_tiles(of_tile, points)

    def coefficients(self) -> Energy:
        n, sign = self.num_bits, 1 if self.sense == "min" else -1
        if checks.has_tracers(self.pairs) and n > _MAX_TRACED_BITS:
            raise ValueError(
                f"Traced coefficients become a dense matrix, of at most {_MAX_TRACED_BITS:,} bits. "
                "Close over the problem instead of passing it through jit or vmap."
            )
        pairs, diagonal = terms.symmetric(self.pairs, n + isinstance(self, Ising))
        if isinstance(self, Qubo):
            return Energy(sign * pairs, sign * diagonal)
        # x + y - 2 x y cuts an edge. An Ising bond counts double; a matrix has each edge twice.
        scale = sign * (1 + isinstance(self, Ising)) / (1 if isinstance(self.pairs, Terms) else 2)
        return Energy(-2 * scale * pairs[:n, :n], scale * pairs.sum(1)[:n])

    def working_bytes(self, size: int) -> int:
        return 128 * size if isinstance(self.pairs, Terms) else 8 * self.num_bits * tile_size(size)

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        problems = super().align(problems)
        forms = {getattr(problem.pairs, "dtype", Terms) for problem in problems}
        if Terms not in forms and len(forms) == 1:
            return problems
        lists = Terms.align([problem._as_terms() for problem in problems])
        return [p.replace(pairs=pairs) for p, pairs in zip(problems, lists, strict=True)]

    def _in_order(self, labels: tuple[Hashable, ...]) -> Self:
        bit = {label: index for index, label in enumerate(labels)}
        # An Ising model's further spin stays last.
        places = [bit[label] for label in self.labels or ()] + [len(bit)] * isinstance(self, Ising)
        if isinstance(pairs := self.pairs, Terms):
            moved = pairs.replace(rows=jnp.asarray(np.array(places, np.int32))[pairs.rows])
            return self.replace(pairs=moved, labels=labels)
        order = np.argsort(places)
        return self.replace(pairs=pairs[order][:, order], labels=labels)

    def _as_terms(self) -> Terms:
        if isinstance(self.pairs, Terms):
            return self.pairs
        matrix = np.asarray(self.pairs).astype(self.optimum.dtype)
        matrix = matrix if isinstance(self, Qubo) else np.triu(matrix)
        return Terms.of(np.argwhere(matrix), matrix[matrix != 0])


class Qubo(Quadratic, tag="Qubo"):
    """See `qubo`.

    Attributes:
        offset: a constant that is added, or None.
    """

    offset: Array | None = None

    def score(self, points: Packed) -> Array:
        total = self.weigh(points, unequal=False)
        return total if self.offset is None else self.offset + total

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        if any(problem.offset is not None for problem in problems):
            zero = as_leaf(0, problems[0].optimum.dtype)
            problems = [p.replace(offset=zero) if p.offset is None else p for p in problems]
        return super().align(problems)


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


def qubo(
    matrix: Any,
    sense: Sense = "min",
    *,
    ones: int | None = None,
    optimum: float | None = None,
    offset: float = 0,
    tolerance: float | None = None,
    labels: Any = None,
) -> Problem:
    """Optimise `x' Q x + offset`, in which every entry of Q counts once.

    So the diagonal is linear, and a symmetric Q counts each pair twice. Whole weights are summed
    exactly, as integers; others in float32, or in float64 if their scales call for it.

    Args:
        matrix: a square matrix, dense (which may be traced) or SciPy sparse; a dictionary
            `{(i, j): weight}`; or a NetworkX graph, whose edges weigh "weight" or 1. Nodes with
            names become bits in the order in which they appear, and `problem.labels` lists them.
        sense: "min" or "max".
        ones: if given, every point has exactly so many ones, as in `Encoding.subset`.
        optimum: the best value, if known.
        offset: a constant, such as the one that expanding a squared penalty leaves.
        tolerance: how far short of a target still counts as reaching it. By default, the rounding
            of the terms that a good point sums, which is 0 for whole weights.
        labels: True if a dictionary's numbers are names, and False if they are positions, as they
            are by default. Or all the nodes, in the order of the bits; these name a matrix's rows.

    >>> qubo({(0, 0): -1, (1, 1): -1, (0, 1): 3}).evaluate([[0, 1], [1, 1]]).tolist()
    [-1, 1]
    """
    graph = _read(matrix, False, labels)
    weights, constant = _summable(graph.weights, offset)
    pairs = _pairs(graph._replace(weights=weights), undirected=False)
    added = as_leaf(constant) if checks.is_traced(offset) or offset != 0 else None
    common = _fields(
        graph, pairs, 1 if sense == "min" else -1, sense, weights, optimum, tolerance, constant
    )
    if ones is not None:
        n = graph.num_nodes
        common["encoding"] = Encoding.subset(n, checks.integer("ones", ones, 1, n - 1))
    return Qubo(pairs, added, **common)


def maxcut(
    graph: Any, *, optimum: float | None = None, tolerance: float | None = None, labels: Any = None
) -> Problem:
    """Maximise the weight of the edges between the nodes set to 0 and those set to 1.

    Args:
        graph: in any of `qubo`'s forms. Each edge counts once, whether a matrix or a dictionary
            has it on one side or on both.
        optimum: the best cut, if known.
        tolerance, labels: as in `qubo`.

    >>> int(maxcut([[0, 2, 0], [2, 0, 3], [0, 3, 0]]).evaluate([0, 1, 0]))
    5
    """
    graph = _read(graph, True, labels)
    weights, _ = _summable(graph.weights, 0)
    pairs = _pairs(graph._replace(weights=weights), undirected=True)
    common = _fields(graph, pairs, 1, "max", weights, optimum, tolerance)
    return MaxCut(pairs, **common)


def ising(
    couplings: Any,
    fields: Any = None,
    *,
    optimum: float | None = None,
    offset: float = 0,
    tolerance: float | None = None,
    labels: Any = None,
) -> Problem:
    """Minimise `offset - sum J s s' - sum h s`, where `s = 2 x - 1` and each bond counts once.

    dimod has the opposite signs, and the fields first: give its models to `from_dimod`.

    Args:
        couplings: J, as `maxcut` takes a graph.
        fields: h, as `{node: field}`, a pandas Series over the nodes, or a vector. A vector's entry
            i belongs to node i if the nodes are 0 to n - 1 and `labels` does not list them;
            otherwise it belongs to bit i.
        optimum: the ground-state energy, if known.
        offset, tolerance, labels: as in `qubo`.

    >>> ising({(0, 1): 2}, fields=[1, 0]).evaluate([[1, 1], [0, 0], [0, 1]]).tolist()
    [-3, -1, 3]
    """
    spins.refuse_dimod_order(couplings, fields, labels)
    nodes = spins.further_spins(couplings, fields)
    if isinstance(couplings, Mapping) and labels is None and np.ndim(fields) == 1 and not nodes:
        labels = False  # A vector of fields shows that numbers are positions.
    graph = _read(couplings, True, labels, nodes)
    spins.warn_of_loops(graph)
    if isinstance(couplings, Mapping) and graph.labels is None:  # The last spins may lack bonds.
        graph = graph._replace(num_nodes=max(graph.num_nodes, np.size(fields)))
    if fields is not None:
        is_ordered = lists_nodes(labels) or isinstance(couplings, Graph)
        fields = spins.field_vector(graph, fields, couplings, is_ordered)
    bonds = spins.with_fields(graph, fields)
    weights, constant = _summable(bonds.weights, offset, both_signs=True)
    energy = constant - weights.sum(dtype=weights.dtype)
    pairs = _pairs(bonds._replace(weights=weights), undirected=True)
    common = _fields(graph, pairs, -1, "min", 2 * weights, optimum, tolerance, constant, energy)
    return Ising(pairs, as_leaf(energy), **common)


def _read(source: Any, undirected: bool, labels: Any, nodes: Any = ()) -> Graph:
    """As `as_graph`. Which entries of a traced matrix are zero is unknown, so all are listed."""
    if not checks.is_traced(source):
        return as_graph(source, undirected, nodes, labels)
    side = graphs.check_square(source)
    if undirected:
        source = jnp.where((source == 0) & (source.T != 0), source.T, source)
    pairs = np.argwhere(np.tri(side).T if undirected else np.ones((side, side)))
    return with_labels(Graph(side, pairs, source[pairs[:, 0], pairs[:, 1]]), labels)


def _summable(weights: Any, offset: Any, both_signs: bool = False) -> tuple[Any, Any]:
    """Return the weights `[m]` and the offset in the fitness dtype."""
    offset = offset if checks.is_traced(offset) else finite("offset", offset)
    if offset.ndim:
        raise ValueError(f"offset must be a single number, got shape {offset.shape}.")
    if checks.is_traced(weights) or checks.is_traced(offset):
        weights, offset = (
            x if checks.is_traced(x) else summable("Weights", x) for x in (weights, offset[None])
        )
        kind = float if any(fitness_rules.is_float(x.dtype) for x in (weights, offset)) else int
        return jnp.asarray(weights, kind), jnp.asarray(offset, kind)[0]
    if offset == 0:
        weights = summable("Weights", weights, both_signs)
        return weights, weights.dtype.type(0)
    both = summable("Weights and offset", np.append(weights, offset), both_signs)
    return both[:-1], both[-1]


def _pairs(graph: Graph, undirected: bool) -> Terms | Array:
    """Return the pairs, whose weights are in the fitness dtype, in the form that scores faster."""
    n, (rows, columns), weights = graph.num_nodes, graph.pairs.T, graph.weights
    if checks.is_traced(weights):
        traced = jnp.zeros((n, n), weights.dtype).at[rows, columns].set(weights)
        return traced + traced.T if undirected else traced
    with jax.ensure_compile_time_eval():  # Under jit too, the host can then read them.
        if len(weights) <= n * n * _DENSE_SHARE["unit" if are_units(weights) else "weighted"]:
            return Terms.of(graph.pairs, weights)
        matrix = np.zeros((n, n), weights.dtype)
        for block in (slice(at, at + _BLOCK) for at in range(0, len(weights), _BLOCK)):
            np.add.at(matrix, (rows[block], columns[block]), weights[block])
        if undirected:
            np.fill_diagonal(matrix, 0)
        return for_products(matrix + matrix.T if undirected else matrix)


def _fields(graph: Graph, pairs: Terms | Array, sign: int, *arguments: Any) -> dict[str, Any]:
    """As `summed_fields`, for a graph whose `pairs` have this `sign` if they are a penalty."""
    fields = summed_fields(graph.num_nodes, *arguments)
    if isinstance(pairs, np.ndarray) and pairs.dtype.kind == "f":
        fields["needs_x64"] |= is_squared_sum(pairs, sign)
    return fields | {"labels": graph.labels}
