"""Problems that weigh the edges whose two bits differ: Max-Cut and spin glasses."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda import _fitness
from jaxeda._fitness import Sense
from jaxeda._pytree import static
from jaxeda.bits import Packed, tally, weighted_tally
from jaxeda.bits.counting import sum_blocks
from jaxeda.problems.base import Problem, common_fields


class EdgeProblem(Problem):
    """A weighted graph on the bits.

    Attributes:
        edges: int32 `[m, 2]`.
        weights: `[m]`, in the fitness dtype. Padding weighs zero.
        unit_weights: whether all weights are -1, 0 or 1, which can be counted and not summed.
    """

    edges: Array
    weights: Array
    unit_weights: bool = static()

    def cut(self, points: Packed) -> Array:
        """Return the total weight `[points.size]` of the edges whose bits differ."""

        def add(block: tuple[Array, Array]) -> Array:
            edges, weights = block
            ends = points.words.at[edges.astype(jnp.uint32)].get(mode="promise_in_bounds")
            differ = ends[:, 0] ^ ends[:, 1]
            if not self.unit_weights:
                return weighted_tally(weights, differ)
            negative = weights[:, None] < 0  # -1 if it differs is 1 if it does not, less 1.
            counted = jnp.where(negative, ~differ, differ * weights[:, None].astype(jnp.uint32))
            return (tally(counted) - negative.sum(dtype=jnp.int32)).astype(self.dtype)

        return sum_blocks(add, (self.edges, self.weights), 255)[: points.size]

    def working_bytes(self, size: int) -> int:
        return 128 * size

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        most = max(len(problem.weights) for problem in problems)
        unit_weights = all(problem.unit_weights for problem in problems)
        return [
            problem.replace(
                edges=jnp.pad(problem.edges, ((0, most - len(problem.edges)), (0, 0))),
                weights=jnp.pad(problem.weights, (0, most - len(problem.weights))),
                unit_weights=unit_weights,
            )
            for problem in problems
        ]


class MaxCut(EdgeProblem):
    """See `maxcut`."""

    def score(self, points: Packed, active: Array) -> Array:
        return self.cut(points)


def maxcut(graph: Any, *, optimum: float | None = None) -> Problem:
    """Maximise the weight of the edges between the nodes set to 0 and those set to 1.

    Whole weights are summed exactly, as integers; others in JAX's default float.

    Args:
        graph: a symmetric or triangular adjacency matrix, dense or SciPy sparse, or an undirected
            NetworkX graph, whose bit i is its i-th node and whose edges weigh "weight" or 1.
        optimum: the best cut, if known.

    >>> int(maxcut([[0, 2, 0], [2, 0, 3], [0, 3, 0]]).evaluate([0, 1, 0]))
    5
    """
    reader = _networkx_edges if hasattr(graph, "is_directed") else _matrix_edges
    return cut_from_edges(*reader(graph), sense="max", optimum=optimum)


def cut_from_edges(
    num_nodes: int, edges: np.ndarray, weights: Any, sense: Sense, optimum: float | None = None
) -> MaxCut:
    """Build a cut problem from node pairs `[m, 2]`, counted from 0, and their weights `[m]`."""
    weights = _edge_weights(weights)
    exact = not _fitness.is_float(weights.dtype)
    rounding = 0 if exact else 8 * np.finfo(weights.dtype).eps * np.abs(weights).sum()
    return MaxCut(
        jnp.asarray(edges.astype(np.int32)),
        jnp.asarray(weights),
        unit_weights=exact and bool(np.all(np.abs(weights) <= 1)),
        **common_fields(num_nodes, sense, weights.dtype, optimum, rounding),
    )


def _edge_weights(weights: Any) -> np.ndarray:
    """Return the weights in a dtype that holds every possible cut."""
    weights = _fitness.host_numbers("Edge weights", weights)
    wide = weights.astype(np.float64)
    if not np.isfinite(wide).all():
        raise ValueError(f"Edge weights must be finite, found {wide[~np.isfinite(wide)][0]}.")
    whole = np.all(wide == np.round(wide))
    dtype = jax.dtypes.canonicalize_dtype(np.int64 if whole else np.float64)
    reach = max(wide[wide > 0].sum(), -wide[wide < 0].sum())
    if reach >= float((np.iinfo if whole else np.finfo)(dtype).max) + 1:
        raise ValueError(
            f"Edge weights add up to {reach:.4g}, more than {dtype} holds. Scale them down, or "
            "turn on x64 (JAX_ENABLE_X64=1)."
        )
    return weights.astype(dtype)


def _networkx_edges(graph: Any) -> tuple[int, np.ndarray, Any]:
    if graph.is_directed():
        raise ValueError("maxcut needs an undirected graph: use graph.to_undirected().")
    bit = {node: index for index, node in enumerate(graph)}
    edges = list(graph.edges(data="weight", default=1))
    pairs = np.array([(bit[u], bit[v]) for u, v, _ in edges], np.int64).reshape(-1, 2)
    return len(bit), pairs, [weight for _, _, weight in edges]


def _matrix_edges(graph: Any) -> tuple[int, np.ndarray, Any]:
    from scipy import sparse  # Slow to import, and needed only here.

    if not sparse.issparse(graph):
        graph = _fitness.host_numbers("The adjacency matrix", graph)
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError(f"An adjacency matrix must be square, got shape {graph.shape}.")
    matrix = sparse.csr_array(graph)
    _edge_weights(matrix.data[~np.isfinite(matrix.data)])  # NaN would pass for asymmetry below.
    upper, lower = sparse.triu(matrix, 1), sparse.tril(matrix, -1).T
    if upper.count_nonzero() and lower.count_nonzero() and (upper != lower).nnz:
        raise ValueError("An adjacency matrix must be symmetric, or filled on one side only.")
    half = upper if upper.count_nonzero() else lower
    return graph.shape[0], np.stack([half.row, half.col], 1), half.data
