"""A table that is a square matrix, perhaps with the nodes' names above it and beside it."""

from typing import NamedTuple

import numpy as np

from jaxeda.problems.formats.columns import CURE
from jaxeda.problems.formats.spreadsheets import Sheet
from jaxeda.problems.structured.graphs import Graph, as_graph

EMPTY = "", "NA"


class Margins(NamedTuple):
    """How many rows of names there are, and how many columns: 0 or 1."""

    top: int
    left: int


def margins(sheet: Sheet, header: bool | None) -> Margins:
    """Find the names around a matrix."""
    first, *rest = (row for _, row in sheet.head)
    beside = sheet.first_column[1:]
    is_text = [cell not in EMPTY and not sheet.is_number(cell) for cell in first]
    if rest and header is not False:
        is_named = beside == first[1:] and sheet.width > 2 and bool(header or is_text[0])
        is_named &= all(cell in EMPTY or sheet.is_number(cell) for cell in rest[-1][1:])
        is_counted = sheet.width > 3 and all(is_text) and _counts(beside, sheet.width - 1)
        if (beside[0] and not first[0]) or is_named or (is_counted and first[0] in ("id", "index")):
            return Margins(1, 1)
    if header is None:
        is_extra = len(beside) == sheet.width and (any(is_text) or first == _count(0, sheet.width))
        header = bool(rest) and (all(is_text) or is_extra)
    has_names = len(beside) + 2 == sheet.width > 3 and is_text[0] and not any(is_text[1:])
    return Margins(int(header), int(has_names and not header))


def read_matrix(sheet: Sheet, header: bool | None) -> Graph:
    """Read the entries that are not zero. One triangle, and the diagonal, may be left empty."""
    top, left = margins(sheet, header)
    side, height = sheet.width - left, len(sheet.first_column) - top
    # The last row of a triangle without its diagonal is empty, and so was skipped.
    is_strict = height == side - 1 > 0 and not any(sheet.first_column[top:])
    if height != side and not is_strict:
        count = sum(map(len, sheet.chunks(top)))
        cause = f"a matrix must be square, but there are {count:,} rows of {side:,} numbers"
        cure = "If the first names the columns, give header=True (--header)"
        cure = cure if count == side + 1 and not top else f"Is it an edge list? {CURE}"
        raise sheet.lines.error(f"{cause}. {cure}")
    blocks, is_empty = [], np.ones((side, side), bool)
    numbers: list[int] = []
    for chunk in sheet.chunks(top):
        for number, row in chunk:
            is_empty[len(numbers)] = False
            if any(mark in row for mark in EMPTY):
                is_empty[len(numbers)] = [cell in EMPTY for cell in row[left:]]
                row[:] = ["0" if cell in EMPTY else cell for cell in row]
            numbers.append(number)
        blocks.append(sheet.numbers(chunk, slice(left, None)))
    _check_gaps(sheet, is_empty, numbers)
    values = np.concatenate([*blocks, np.zeros(side * is_strict)]).reshape(side, side)
    return as_graph(values, False)._replace(labels=_labels(sheet, top, left))


def _check_gaps(sheet: Sheet, is_empty: np.ndarray, line_numbers: list[int]) -> None:
    """Refuse empty cells, unless they make up a triangle or the diagonal."""
    lower = np.tri(len(is_empty), k=-1, dtype=bool)
    for part in lower, lower.T, np.eye(len(is_empty), dtype=bool):
        if is_empty[part].all():
            is_empty = is_empty & ~part
    if is_empty.any():
        number = line_numbers[min(int(is_empty.any(1).argmax()), len(line_numbers) - 1)]
        cause = "a weight is missing; only a whole triangle, or the diagonal, may be empty"
        raise sheet.lines.error(cause, number)


def _labels(sheet: Sheet, top: int, left: int) -> tuple[str, ...] | None:
    above, beside = sheet.head[0][1][left:], sheet.first_column[top:]
    if top and left and above != beside:
        are_numbered = _counts(beside, len(above)) and not all(map(sheet.is_number, above))
        if not are_numbered:  # As R and pandas number rows that have no names.
            raise sheet.lines.error(
                "a matrix's rows and columns must have the same names, in order"
            )
    if top and not left and above == _count(0, len(above)):
        return None
    return tuple(above) if top else tuple(beside) if left else None


def _count(start: int, length: int) -> list[str]:
    return list(map(str, range(start, start + length)))


def _counts(cells: list[str], length: int) -> bool:
    return cells in (_count(0, length), _count(1, length))
