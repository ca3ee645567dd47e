"""Laying a sparse graph out, on the host, as tiles of variables that can be updated at once."""

from typing import Any, NamedTuple

import numpy as np

_WIDTHS, _DEPTHS = (1, 2, 4, 8, 16, 32, 64, 256, 1024, 4096), (2, 4, 6, 8, 12, 16, 32)
# What a tile and a further step cost a CPU, and what flipping a row does, in rows read.
_TILE_COST, _STEP_COST, _ROW_COST = 200, 100, 3


class Layout(NamedTuple):
    """Tiles of `width` variables with no edge among them, in rows `[tiles * width]`.

    A tile reads its neighbours `depth` at a time, in the steps from `starts[t]` to `starts[t + 1]`.

    Attributes:
        rows: `[n]`, the row of each variable.
        starts: `[tiles + 1]`.
        neighbours, weights: `[steps, depth, width]`, rows and couplings. Padding weighs zero.
    """

    rows: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray


def colour(graph: Any) -> np.ndarray:
    """Return a colour `[n]` for each node of a symmetric CSR matrix, so that no edge joins equals.

    Each colour is a maximal independent set, which the nodes of highest degree enter first.
    """
    n = graph.shape[0]
    ranks = np.lexsort((np.random.RandomState(0).permutation(n), np.diff(graph.indptr))).argsort()
    tails, heads = graph.nonzero()
    lower, higher = (ends[ranks[tails] < ranks[heads]] for ends in (tails, heads))
    colours = np.full(n, -1)
    while (is_open := colours < 0).any():
        new, low, high = colours.max() + 1, lower, higher
        while is_open.any():
            enters = is_open.copy()
            enters[low] = False
            colours[enters] = new
            is_open[enters], is_open[low[enters[high]]] = False, False
            live = is_open[low] & is_open[high]
            low, high = low[live], high[live]
        live = (colours[lower] < 0) & (colours[higher] < 0)
        lower, higher = lower[live], higher[live]
    return colours


def best_shape(graph: Any, colours: np.ndarray) -> tuple[int, int]:
    """Return the width and depth of the tiles with which a sweep costs least."""
    costs = []
    for width in _WIDTHS:
        degrees = _tiles(graph, colours, width)[1]
        for depth in _DEPTHS:
            steps = np.maximum(1, -(-degrees // depth)).sum()
            tiles = len(degrees) * (_TILE_COST - _STEP_COST + _ROW_COST * width)
            costs.append((float(tiles + steps * (_STEP_COST + width * (depth + 1))), width, depth))
    return min(costs)[1:]


def lay_out(graph: Any, colours: np.ndarray, width: int, depth: int) -> Layout:
    """Cut each colour into tiles, whose variables have like degrees."""
    rows, degrees = _tiles(graph, colours, width)
    starts = np.append(0, np.cumsum(np.maximum(1, -(-degrees // depth))))
    owners = np.repeat(rows, np.diff(graph.indptr))
    nth = np.arange(graph.nnz) - np.repeat(graph.indptr[:-1], np.diff(graph.indptr))
    places = starts[owners // width] + nth // depth, nth % depth, owners % width
    neighbours = np.zeros((starts[-1], depth, width), np.int32)
    weights = np.zeros(neighbours.shape, graph.dtype)
    neighbours[places], weights[places] = rows[graph.indices], graph.data
    return Layout(rows.astype(np.int32), starts.astype(np.int32), neighbours, weights)


def _tiles(graph: Any, colours: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each variable's row, and each tile's highest degree."""
    degrees, sizes = np.diff(graph.indptr), np.bincount(colours)
    order = np.argsort(colours * (degrees.max() + 1) - degrees, kind="stable")
    padding = np.cumsum(-sizes % width) - -sizes % width
    places, rows = np.arange(len(order)) + padding[colours[order]], np.empty_like(order)
    rows[order] = places
    return rows, degrees[order[places % width == 0]]
