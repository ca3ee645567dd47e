"""Sums over categories and pairs of them: the Potts model, and graph colouring."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.padding import padded
from jaxeda._core.precision import as_leaf
from jaxeda.bits import Packed
from jaxeda.bits.counting import sum_blocks
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.graphs import as_graph
from jaxeda.problems.structured.rounding import Summed, summed_fields
from jaxeda.problems.structured.terms import finite, summable
from jaxeda.spaces import Encoding


class Potts(Summed, tag="Potts"):
    """See `potts` and `colouring`.

    Attributes:
        pairs: int32 `[m, 2]`, the variables of each term.
        weights: `[m, C, C]`, its value for each two of theirs; or `[m]`, its value if they agree.
    """

    pairs: Array
    weights: Array

    def score(self, points: Packed) -> Array:
        positions = self.space.read(points).T

        def add(block: tuple[Array, Array]) -> Array:
            (first, second), weights = positions[block[0].T], block[1]
            if weights.ndim == 1:
                return jnp.sum((first == second) * weights[:, None], 0, self.dtype)
            return jnp.sum(weights[np.arange(len(weights))[:, None], first, second], 0, self.dtype)

        return sum_blocks(add, (self.pairs, self.weights), 256)

    def working_bytes(self, size: int) -> int:
        return (4096 + 8 * self.num_bits) * size

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        m = max(len(problem.pairs) for problem in problems)
        return [p.replace(pairs=padded(p.pairs, m), weights=padded(p.weights, m)) for p in problems]


def potts(
    couplings: Any,
    fields: Any = None,
    sense: Sense = "min",
    *,
    optimum: float | None = None,
    tolerance: float | None = None,
) -> Problem:
    """Optimise `sum J[i, j][x[i], x[j]] + sum h[i, x[i]]` over V variables of C values each.

    Args:
        couplings: J, as `{(i, j): table [C, C]}` or an array `[V, V, C, C]`. Each counts once.
        fields: h, `[V, C]`.
        sense: "min" or "max".
        optimum, tolerance: as in `qubo`.

    >>> problem = potts({(0, 1): np.triu(np.full((3, 3), 5))}, [[1, 2, 3], [0, 0, 1]])
    >>> problem.evaluate([0, 2]).item()
    7
    """
    fields = None if fields is None else finite("Fields", fields)
    if isinstance(couplings, Mapping):
        pairs = np.array(checks.subsets(couplings) or np.zeros((0, 2), int))
        tables, count = finite("Couplings", list(couplings.values())), pairs.max(initial=-1) + 1
    else:
        tables = finite("Couplings", couplings)
        if tables.ndim != 4 or tables.shape[0] != tables.shape[1]:
            raise ValueError(f"couplings must be [V, V, C, C], got shape {tables.shape}.")
        pairs, count = np.argwhere(tables.any((2, 3))), len(tables)
        tables = tables[tuple(pairs.T)]
    fields = np.zeros((count, tables.shape[-1]), int) if fields is None else fields
    square = 2 * fields.shape[-1:]
    tables_fit = not len(tables) or (tables.shape[1:], pairs.shape[1]) == (square, 2)
    if fields.ndim != 2 or len(fields) < count or not tables_fit:
        raise ValueError(
            f"Expected fields [V, C] and a table [C, C] for each pair, got fields "
            f"of shape {fields.shape} and tables of shape {tables.shape[1:]} on {count} variables."
        )
    # A field is the table of a variable with itself.
    own = np.repeat(np.arange(len(fields))[:, None], 2, 1)
    diagonals = fields[:, :, None] * np.eye(square[0], dtype=int)
    tables = np.concatenate([tables.reshape(-1, *square), diagonals])
    peaks = summable("Couplings and fields", np.abs(tables).max((1, 2)))
    tables = tables.astype(peaks.dtype if np.all(tables == np.round(tables)) else float)
    encoding = Encoding.categorical(*fields.shape)
    common = summed_fields(encoding, sense, tables.ravel(), optimum, tolerance)
    return Potts(as_leaf(np.concatenate([pairs, own]), np.int32), as_leaf(tables), **common)


def colouring(graph: Any, num_colours: int, *, optimum: float | None = 0) -> Problem:
    """Minimise the weight of the edges whose ends have the same colour.

    Args:
        graph: as `maxcut` takes it. Weights must not be negative; `problem.labels` lists the nodes.
        num_colours: a point gives each node one, from 0.
        optimum: a run succeeds, and stops, at 0 unless a better guess or None is given here.

    >>> colouring({(0, 1): 1, (1, 2): 1, (0, 2): 1}, 3).evaluate([[0, 1, 2], [2, 1, 2]]).tolist()
    [0, 1]
    """
    graph = as_graph(graph, undirected=True)
    if np.any((weights := summable("Weights", graph.weights)) < 0):
        raise ValueError("The weights of a colouring must not be negative.")
    encoding = Encoding.categorical(graph.num_nodes, checks.integer("num_colours", num_colours, 2))
    common = summed_fields(encoding, "min", weights, optimum, None)
    return Potts(as_leaf(graph.pairs, np.int32), as_leaf(weights), labels=graph.labels, **common)
