"""Laying variables out, on the host, as tiles that share no term, and so can be updated at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxeda._core.padding import padded

_WIDTHS, _DEPTHS = (1, 2, 4, 8, 16, 32, 64, 256, 1024, 4096), (2, 4, 6, 8, 12, 16, 32)
# What a tile and a further step cost a CPU, and what flipping a row does, in rows of bits read.
_TILE_COST, _STEP_COST, _ROW_COST = 200, 100, 3
SHALLOW = 2, 4, 6, 8  # The depths for tables and clauses, whose deeper tiles only compile slower.


def tile_all(
    degrees: Sequence[np.ndarray],
    scopes: Sequence[Sequence[np.ndarray]],
    read: float = 1,
    depths: Sequence[int] = _DEPTHS,
) -> tuple[int, int, list[tuple[np.ndarray, np.ndarray]]]:
    """Tile the instances of a stack alike, given the arguments of `colour` for each.

    Returns:
        The width and depth of the tiles; and for each instance the row of each variable, and the
        variable in each row, which is 0 for padding.
    """
    graphs = [(each, colour(each, own)) for each, own in zip(degrees, scopes, strict=True)]
    width, depth = best_shape(*max(graphs, key=lambda graph: graph[0].sum()), read, depths)
    layouts = []
    for graph in graphs:
        rows = place(*graph, width)
        variables = np.zeros((rows.max() // width + 1) * width, np.int32)
        variables[rows] = np.arange(len(rows))
        layouts.append((rows, variables))
    return width, depth, layouts


def colour(degrees: np.ndarray, scopes: Sequence[np.ndarray]) -> np.ndarray:
    """Return a colour `[n]` for each variable, so that none of the `scopes` `[T, k]` has one twice.

    Each colour is a maximal independent set, which the variables of highest degree enter first.
    """
    n = len(degrees)
    ranks = np.lexsort((np.random.RandomState(0).permutation(n), degrees)).argsort()
    terms, colours = [ranks.astype(np.int32)[each.T.copy()] for each in scopes], np.full(n, -1)
    while (is_open := colours < 0).any():  # Here a variable goes by its rank.
        new, live = colours.max() + 1, (terms := _contested(terms, is_open))
        while is_open.any():
            enters = is_open.copy()
            for each in live:
                enters[each[each < (each * is_open[each]).max(0)]] = False
            colours[enters], is_open[enters] = new, False
            for each in live:
                is_open[each.compress(enters[each].any(0), 1)] = False
            live = _contested(live, is_open)
    return colours[ranks]


def _contested(terms: list[np.ndarray], is_open: np.ndarray) -> list[np.ndarray]:
    return [each.compress(is_open[each].sum(0, np.int32) > 1, 1) for each in terms]


def best_shape(
    degrees: np.ndarray, colours: np.ndarray, read: float, depths: Sequence[int]
) -> tuple[int, int]:
    """Return the cheapest width and depth of tiles, if each term costs so many rows `read`."""
    costs = []
    for width in _WIDTHS:
        deepest = _deepest(degrees, place(degrees, colours, width), width)
        for depth in depths:
            steps = np.maximum(1, -(-deepest // depth)).sum()
            rows = width * (_ROW_COST * len(deepest) + steps * (depth + 1))
            fixed = len(deepest) * (_TILE_COST - _STEP_COST) + steps * _STEP_COST
            costs.append((float(fixed + read * rows), width, depth))
    return min(costs)[1:]


def place(degrees: np.ndarray, colours: np.ndarray, width: int) -> np.ndarray:
    """Return each variable's row `[n]`. Each colour is cut into tiles, of like degrees."""
    order = np.argsort(colours * (degrees.max() + 1) - degrees, kind="stable")
    spare, rows = -np.bincount(colours) % width, np.empty(len(order), np.int32)
    rows[order] = np.arange(len(order)) + (np.cumsum(spare) - spare)[colours[order]]
    return rows


def lay_out(
    degrees: np.ndarray, rows: np.ndarray, width: int, depth: int, fewest_steps: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Spread over steps a list in which the variables, in order, have `degrees` entries each.

    Tile t reads `depth` entries for each row in each step from `starts[t]` to `starts[t + 1]`.

    Returns:
        `starts` `[tiles + 1]`, and the entries' places in the list, `[steps, depth, width]`.
        Padding has -1.
    """
    steps = np.maximum(fewest_steps, -(-_deepest(degrees, rows, width) // depth))
    starts, owners = np.append(0, np.cumsum(steps)).astype(np.int32), np.repeat(rows, degrees)
    entries = np.arange(len(owners), dtype=np.int32)
    nth = entries - np.repeat(np.int32(np.cumsum(degrees) - degrees), degrees)
    slots = np.full((max(starts[-1], 1), depth, width), -1, np.int32)
    slots[starts[owners // width] + nth // depth, nth % depth, owners % width] = entries
    return starts, slots


def fill(slots: np.ndarray, entries: np.ndarray) -> Any:
    """Return the `entries` of a list in their `slots`, and zeros for padding."""
    return padded(entries, len(entries) + 1)[slots]


def _deepest(degrees: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    """Return each tile's highest degree."""
    by_row = np.zeros((rows.max() // width + 1) * width, degrees.dtype)
    by_row[rows] = degrees
    return by_row.reshape(-1, width).max(1)
