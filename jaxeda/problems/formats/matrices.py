"""A table as a square matrix, perhaps with the nodes' names above it and beside it."""

import itertools
import re

import numpy as np

from jaxeda.problems.formats.columns import CURE, WEIGHT, is_edge_header, named_ends
from jaxeda.problems.formats.spreadsheets import Sheet, is_number
from jaxeda.problems.structured.graphs import Graph, as_graph

_EMPTY = "", "NA"
_NO_NODE = re.compile(r"-[\d.,]+|\d*[.,]\d*[1-9]0*")


class Matrix:
    """Finds the row of names at the top and the column of them on the left: 0 or 1 of each."""

    def __init__(self, sheet: Sheet, header: bool | None) -> None:
        self._sheet, self._header, first = sheet, header, sheet.head[0][1]
        column = [row[0] for _, row in itertools.islice(sheet.rows(), sheet.width + 3)]
        is_text = [cell not in _EMPTY and not is_number(cell) for cell in first]
        shared = set(map(str.lower, column[1:3])) & set(map(str.lower, filter(None, first[1:])))
        is_corner = header is not False and bool(header or is_text[0] or not first[0])
        has_weights = any(is_number(cell) for _, row in sheet.head[1:3] for cell in row[1:])
        self._is_named = is_corner and len(shared) == 2 and has_weights
        is_index = not first[0] or (first[0].lower() in ("id", "index") and _counts(column[1:]))
        is_extra = len(column) == sheet.width + 1 and (any(is_text) or _counts(first, 0))
        has_both = self._is_named or (is_corner and is_index and any(column[1:2]))
        is_header = len(column) > 1 and (all(is_text) or is_extra) if header is None else header
        is_beside = len(column) + 1 == sheet.width > 3 and is_text[0] and sum(is_text) == 1
        self._top, self._left = int(has_both or is_header), int(has_both or is_beside)
        self._above, self._beside = first[self._left :], column[self._top :]

    def layout(self) -> str:
        """Return "matrix", "edges" for a table that is none, or "" if it may be either."""
        head, side, height = self._sheet.head, len(self._above), len(self._beside)
        first, rows = head[0][1], [row[self._left :] for _, row in head[self._top :]]
        is_numeric = any(all(cell in _EMPTY or is_number(cell) for cell in row) for row in rows)
        is_narrow, has_ends = side in (2, 3), is_edge_header(first)
        # pandas numbers an edge list's rows and columns as it does a matrix's.
        is_numbered = is_narrow and not first[0] and is_number(first[-1]) and _counts(self._beside)
        is_sized = [str(side)] in (row for _, row in self._sheet.title)
        # Where one row more or less would make a square, -2 and 0.5 are coefficients, not nodes.
        is_misshapen = abs(height - side) == 1 and is_numeric and not has_ends
        is_misshapen &= any(_NO_NODE.fullmatch(cell) for row in rows for cell in row[:2])
        if (self._is_named and not is_numbered) or is_sized or is_misshapen:
            return "matrix"
        has_weight = any(len(name) > 1 and WEIGHT.fullmatch(name) for name in first)
        if not is_numeric or (has_ends and (is_narrow or has_weight)):
            return "edges"
        may_be_edges = is_narrow or has_weight or has_ends or (height > side and named_ends(first))
        is_triangle = not rows[-1][0]
        return "matrix" if is_triangle or not may_be_edges else "" if height == side else "edges"

    def graph(self) -> Graph:
        """Read the entries that are not zero. One triangle, and the diagonal, may be left empty."""
        sheet, side, first = self._sheet, len(self._above), self._sheet.head[0][0]
        # The last row of a triangle without its diagonal is empty, and so was skipped.
        is_strict = len(self._beside) == side - 1 > 0 and not any(self._beside)
        if len(self._beside) != side and not is_strict:
            count = sum(1 for _ in sheet.rows(self._top))
            cause = f"the matrix is not square: there are {count:,} rows of {side:,} cells"
            cure = "If the first names the columns, give header=True (--header)"
            cure = cure if count == side + 1 and not self._top else f"Is it an edge list? {CURE}"
            raise sheet.lines.error(f"{cause}. {cure}", first)
        values, is_empty, numbers = [], np.ones((side, side), bool), list[int]()
        for number, row in sheet.rows(self._top):
            cells, is_empty[len(numbers)] = row[self._left :], False
            if any(mark in cells for mark in _EMPTY):
                is_empty[len(numbers)] = [cell in _EMPTY for cell in cells]
                cells = ["0" if cell in _EMPTY else cell for cell in cells]
            values.append(sheet.numbers(cells, [number] * side))
            numbers.append(number)
        may_be_weights = self._left and all(map(is_number, self._above)) and not sheet.head[0][1][0]
        if (
            may_be_weights
            and not (self._header or _counts(self._above, 0))
            and is_empty.diagonal().all()
        ):
            cause = "this row may be names, or weights beside an empty diagonal"
            raise sheet.lines.ambiguous(cause, "header", first)
        lower = np.tri(side, k=-1, dtype=bool)
        for part in lower, lower.T, np.eye(side, dtype=bool):
            is_empty = is_empty & ~part if is_empty[part].all() else is_empty
        if is_empty.any():
            cause = "a weight is missing; only a whole triangle, or the diagonal, may be empty"
            raise sheet.lines.error(cause, numbers[: is_empty.any(1).argmax() + 1][-1])
        matrix = np.vstack(values + [np.zeros(side)] * is_strict)
        return as_graph(matrix, False)._replace(labels=self._labels())

    def _labels(self) -> tuple[str, ...] | None:
        names, beside = self._above if self._top else self._beside, self._beside
        if not self._left and (not self._top or _counts(names, 0)):
            return None
        # R and pandas number the rows that have no names.
        are_numbered = not self._left or (_counts(beside) and not all(map(is_number, names)))
        are_same = list(map(str.lower, names)) == list(map(str.lower, beside))
        if not (are_numbered or are_same) or len(set(names) - {""}) < len(names):
            cause = "a matrix's rows and columns must have the same names, in order, each once"
            raise self._sheet.lines.error(cause, self._sheet.head[0][0])
        if self._left and re.fullmatch(r"(grand )?(totals?|sum)", beside[-1].lower()):
            raise self._sheet.lines.error(f"{beside[-1]!r} holds totals: remove it, or rename it")
        return tuple(names)


def _counts(cells: list[str], start: int | None = None) -> bool:
    """Whether the cells count up from `start`, by default 0 or 1."""
    start = int(cells[:1] == ["1"]) if start is None else start
    return cells == list(map(str, range(start, start + len(cells))))
