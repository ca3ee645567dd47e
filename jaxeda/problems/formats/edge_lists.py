"""A table whose rows are edges: whether it has a header, and how its nodes become bits."""

import array
import re
from collections.abc import Hashable, Sequence
from decimal import Decimal

import numpy as np

from jaxeda.problems.formats.columns import WEIGHT, find_columns, given_columns, named_ends
from jaxeda.problems.formats.spreadsheets import NUMBER, Sheet
from jaxeda.problems.structured.graphs import MAX_NODES, Graph

_NODE_COLUMN = re.compile(
    r"(source|target|src|dst|from|to|node|vertex|row|col|column)([ _]\w+|\d|id)?|[uvij]", re.I
)
_INTEGER = re.compile(r"0|-?[1-9]\d*")
_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0+|-?\d\.\d+e[-+]\d\d")


def read_edges(
    sheet: Sheet, header: bool | None, columns: Sequence[str | int] | None, labels: bool | None
) -> Graph:
    """Read every row as it stands. The arguments are `read`'s."""
    first = sheet.head[0][1]
    if header is None and any(isinstance(c, str) and not c.isdecimal() for c in columns or ()):
        header = not _commented_header(sheet)
    skip = _looks_like_header(sheet) if header is None else header
    names = first if skip else _commented_header(sheet)
    places = given_columns(sheet, names, columns) if columns else find_columns(sheet, names)
    nodes, pairs, weights = _read_rows(sheet, int(skip), places)
    if header is None:
        _doubt_first_row(sheet, skip, places, nodes, pairs)
    ordered, bits = _as_bits(sheet, nodes, pairs, labels)
    return Graph(len(ordered), bits[pairs], weights, ordered)


def _read_rows(
    sheet: Sheet, skip: int, columns: list[int]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the nodes as they appear, the pairs `[m, 2]` of their positions, and the weights."""
    (one, other, *weight), ends, weights = columns, array.array("i"), []
    nodes: dict[str, int] = {}
    for chunk in sheet.chunks(skip):
        ends.extend(nodes.setdefault(row[i], len(nodes)) for _, row in chunk for i in (one, other))
        if "" in nodes:
            number = next(number for number, row in chunk if "" in (row[one], row[other]))
            raise sheet.lines.error("a node's name is missing", number)
        if len(nodes) > MAX_NODES:
            raise sheet.lines.error(f"more than {MAX_NODES:,} nodes", chunk[-1][0])
        if weight:
            weights.append(sheet.numbers(chunk, slice(weight[0], weight[0] + 1)))
        else:
            weights.append(np.ones(len(chunk)))
    if not nodes:
        raise sheet.lines.error("no edge follows the header; see header= (--no-header)")
    return list(nodes), np.asarray(ends).reshape(-1, 2), np.concatenate(weights)


def _looks_like_header(sheet: Sheet) -> bool:
    """Whether the first row is words above numbers, or words that stand for nodes."""
    first = sheet.head[0][1]
    has_numbers = [any(map(sheet.is_number, row)) for _, row in sheet.head[:2]]
    if not first[0] or has_numbers == [False, True]:
        return True
    ends = named_ends(first) if sheet.width > 2 else ()
    is_named = all(_NODE_COLUMN.fullmatch(first[i]) for i in ends or range(min(sheet.width, 2)))
    return is_named and not any(map(sheet.is_number, first[2:]))


def _commented_header(sheet: Sheet) -> list[str]:
    """Return the columns' names from the comment that `numpy.savetxt` makes of a header."""
    names = sheet.split(sheet.preamble[-1]) if sheet.preamble else []
    is_header = len(names) == sheet.width and not any(map(sheet.is_number, names))
    is_weighed = sheet.width == 2 or any(map(WEIGHT.fullmatch, names)) or names[:1] == ["id"]
    return names if is_header and is_weighed and named_ends(names) else []


def _doubt_first_row(
    sheet: Sheet, skipped: bool, columns: list[int], nodes: list[str], pairs: np.ndarray
) -> None:
    """Hold the guess about the first row against the whole graph, and doubt it if need be."""
    number, first = sheet.head[0]
    ends, weight = [first[i] for i in columns[:2]], [first[i] for i in columns[2:]]
    are_words = all(map(_NODE_COLUMN.fullmatch, ends))
    if skipped:
        recurs = any(end in nodes for end in ends)
        if not first[0]:  # Above an index, unless it is an edge that lacks a node.
            is_position = first[-1] in ("0", str(sheet.width - 2))
            is_doubtful = sheet.is_number(first[-1]) and not is_position
        elif sheet.width > 3 or (sheet.width == 3 and any(map(WEIGHT.fullmatch, first))):
            is_doubtful = False
        else:
            is_doubtful = recurs or not (weight or are_words or named_ends(first))
    else:
        is_apart = len(pairs) > 1 and not (pairs[1:] <= pairs[0].max()).any()
        is_text = not any(map(sheet.is_number, ends))
        is_doubtful = (
            (is_apart and is_text and weight in ([], ["0"]))
            or (len(pairs) > 1 and first == list(map(str, range(sheet.width))))  # pandas's names
            or (sheet.delimiter in " \t" and _states_the_size(first, len(nodes), len(pairs) - 1))
        )
    if is_doubtful:
        reading = "a header, but may be an edge" if skipped else "an edge, but may be a header"
        cause = f"{sheet.delimiter.join(first)[:60]!r} was read as {reading}"
        sheet.lines.doubt(cause, "header", number)


def _states_the_size(row: list[str], nodes: int, edges: int) -> bool:
    """Whether a row may be `n m` or `n n m`, as many formats begin."""
    is_size = len(set(row[:-1])) == 1 and row[0].isdecimal() and row[-1] == str(edges)
    return is_size and int(row[0]) >= nodes - 2


def _as_bits(
    sheet: Sheet, names: list[str], pairs: np.ndarray, as_text: bool | None
) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """Return the labels, and the bit of each of the `names`. Whole numbers are put in order."""
    text = tuple(names), np.arange(len(names), dtype=np.int32)
    values = [] if as_text else [_whole_number(name) for name in names]
    if as_text is False and None in values:
        name = names[values.index(None)]
        raise sheet.lines.error(f"with labels=False, nodes must be whole numbers, found {name!r}")
    if as_text or None in values:
        return text
    labels, first, bits = np.unique(np.array(values, np.int64), True, True)
    numbers = tuple(labels.tolist()), bits.astype(np.int32)
    if as_text is False:
        return numbers
    is_float = np.array([bool(_FLOAT.fullmatch(name)) for name in names])
    are_plain = all(map(_INTEGER.fullmatch, np.array(names, object)[~is_float]))
    if len(labels) == len(names):
        return numbers if are_plain else (tuple(names[i] for i in first), numbers[1])
    if not are_plain:
        return text
    # pandas writes 1 in a column of integers, and 1.0 in one of floats.
    merged = bool(is_float[pairs[0]].sum() == 1 and (is_float[pairs] == is_float[pairs[0]]).all())
    twin = int(np.flatnonzero(first[bits] != np.arange(len(names)))[0])
    cause = f"{names[first[bits[twin]]]!r} and {names[twin]!r} were read as "
    sheet.lines.doubt(cause + ("one node" if merged else "two nodes"), "labels")
    return numbers if merged else text


def _whole_number(name: str) -> int | None:
    if not NUMBER.fullmatch(name) or len(name) > 40:
        return None
    if abs(rough := float(name)) > 2**62 or rough % 1:
        return None
    exact = int(rough) if abs(rough) < 2**53 else Decimal(name)
    return int(exact) if exact % 1 == 0 else None
