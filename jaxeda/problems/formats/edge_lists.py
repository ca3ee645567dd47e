"""A table whose rows are edges: whether it has a header, and how its nodes become bits."""

import array
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from jaxeda.problems.formats.columns import WEIGHT, find_columns, given_columns, named_ends
from jaxeda.problems.formats.numbers import NODE, parse
from jaxeda.problems.formats.spreadsheets import MISSING, Sheet, is_number
from jaxeda.problems.structured.graphs import Graph
from jaxeda.spaces.encoding import Labels

_NODE_COLUMN = re.compile(
    r"(source|target|src|dst|from|to|node|vertex|row|col|column)([ _]\w+|\d|id)?|[uvij]", re.I
)
_CHUNK_CELLS = 2**16
_PLAIN = re.compile(r"-?(0|[1-9]\d*)([.,]0+)?|-?\d[.,]\d+[eE][-+]\d\d")


class Options(NamedTuple):
    """What the user said of a table: see `read`. None leaves it to the content."""

    header: bool | None
    columns: Sequence[str | int] | None
    comments: bool | None
    labels: bool | None
    fields: bool | None
    decimal: str | None


def read_edges(sheet: Sheet, options: Options) -> Graph:
    """Read every row as it stands; without a column of weights, each is True."""
    header, columns, labels = options.header, options.columns, options.labels
    # `numpy.savetxt` makes a comment of the header.
    comment = sheet.split(sheet.lines.preamble().rpartition("\n")[2][1:])
    names = comment if len(comment) == sheet.width and named_ends(comment) else []
    if header is None and any(isinstance(c, str) and not c.isdecimal() for c in columns or ()):
        header = not names
    if skip := _looks_like_header(sheet) if header is None else header:
        names = sheet.head[0][1]
    places = given_columns(sheet, names, columns) if columns else find_columns(sheet, names)
    nodes, pairs, weights = _read_rows(sheet, int(skip), places, labels)
    for number, row in sheet.title:
        if (not skip or all(row[: sheet.width])) and nodes.keys() & {*row, *row[0].split()[:1]}:
            cause = "it names a node, so it may be an edge; if it is a title, begin it with '# '"
            raise sheet.lines.error(f"{cause}, and if no row is, give header=False", number)
    if header is None and _is_first_row_in_doubt(sheet, skip, places, nodes, pairs):
        cause = f"{sheet.delimiter.join(sheet.head[0][1])[:60]!r} may be a header or an edge"
        raise sheet.lines.ambiguous(cause, "header", sheet.head[0][0])
    ordered, bits = _as_bits(sheet, list(nodes), labels)
    return Graph(len(ordered), bits[pairs], weights, ordered)


def _read_rows(
    sheet: Sheet, skip: int, columns: list[int], as_text: bool | None
) -> tuple[dict[str, int], np.ndarray, np.ndarray]:
    """Return the nodes' positions as they appear, the pairs `[m, 2]` of those, and the weights."""
    (one, other, *weight), ends, weights = columns, array.array("i"), []
    nodes, rows, gaps = dict[str, int](), sheet.rows(skip), {}
    for i in one, other:  # In a column of numbered nodes, a word such as NA is no name.
        cells = {row[i] for _, row in sheet.head[skip:]} - MISSING
        gaps[i] = MISSING if cells and not as_text and all(map(is_number, cells)) else {""}
    while chunk := list(itertools.islice(rows, 1 + _CHUNK_CELLS // sheet.width)):
        ends.extend(nodes.setdefault(row[i], len(nodes)) for _, row in chunk for i in (one, other))
        for (number, row), i in itertools.product(chunk, gaps) if nodes.keys() & MISSING else ():
            if row[i] in gaps[i]:
                cure = f". If {row[i]!r} is a name, give labels=True (--labels)" if row[i] else ""
                raise sheet.lines.error(f"a node's name is missing{cure}", number)
        if weight:
            weights.append(sheet.numbers([r[weight[0]] for _, r in chunk], [n for n, _ in chunk]))
    if not nodes:
        raise sheet.lines.error("no edge follows the header; see header= (--no-header)")
    pairs = np.asarray(ends).reshape(-1, 2)
    return nodes, pairs, np.concatenate(weights or [np.ones(len(pairs), bool)])


def _looks_like_header(sheet: Sheet) -> bool:
    """Whether the first row is words above numbers, or words that stand for nodes."""
    first, second = sheet.head[0][1], sheet.head[:2][-1][1]
    has_values = any(is_number(cell) or (cell and cell in MISSING) for cell in first)
    if not first[0] or (not has_values and any(map(is_number, second))):
        return True
    ends = named_ends(first) if sheet.width > 2 else ()
    is_named = all(_NODE_COLUMN.fullmatch(first[i]) for i in ends or range(min(sheet.width, 2)))
    return is_named and not any(map(is_number, first[2:]))


def _is_first_row_in_doubt(
    sheet: Sheet, skipped: bool, columns: list[int], nodes: dict[str, int], pairs: np.ndarray
) -> bool:
    """Hold the guess about the first row against the whole graph."""
    first = sheet.head[0][1]
    ends, weight = [first[i] for i in columns[:2]], [first[i] for i in columns[2:]]
    if skipped and not first[0]:  # Above an index, unless it is an edge that lacks a node.
        return is_number(first[-1]) and first[-1] not in ("0", str(sheet.width - 2))
    if skipped:
        is_named = sheet.width > 2 or named_ends(first) or all(map(_NODE_COLUMN.fullmatch, ends))
        is_apart = not nodes.keys() & ends and (is_named or all(map(is_number, nodes)))
        return not (is_apart or (sheet.width > 2 and any(map(WEIGHT.fullmatch, first))))
    is_odd = not is_number(ends[1]) or not is_number(sheet.head[:2][-1][1][columns[1]])
    is_apart = is_odd and not is_number(ends[0]) and not (pairs[1:] <= pairs[0].max()).any()
    are_positions = first == list(map(str, range(sheet.width)))  # As pandas names columns.
    # Many formats begin with `n m` or `n n m`.
    is_size = len(set(first[:-1])) == 1 and first[-1] == str(len(pairs) - 1)
    is_size &= sheet.delimiter in " \t" and first[0].isdecimal() and int(first[0]) >= len(nodes) - 2
    return len(pairs) > 1 and ((is_apart and weight in ([], ["0"])) or are_positions or is_size)


def _as_bits(sheet: Sheet, names: list[str], as_text: bool | None) -> tuple[Labels, np.ndarray]:
    """Return the labels, and the bit of each of the `names`. Whole numbers are put in order."""
    words = [n.replace(",", ".") if is_number(n) and n.isascii() else "nan" for n in names]
    faults = NODE.faults(values := parse(words))
    if faults.any() and as_text is False:
        name = names[faults.argmax()]
        raise sheet.lines.error(f"with labels=False, nodes must be whole numbers, found {name!r}")
    are_numbers = not (faults.any() or as_text)
    are_plain = are_numbers and (as_text is False or all(map(_PLAIN.fullmatch, names)))
    seen: dict[object, str] = {}
    for name, value in zip(names, values.tolist(), strict=True) if as_text is None else ():
        is_word = len(name) > 1 and value != value and name not in MISSING
        key = value if are_plain else normalize("NFKC", name).casefold() if is_word else name
        if seen.setdefault(key, name) != name:
            cause = f"{seen[key]!r} and {name!r} may be one node or two: spell them alike"
            number = next(number for number, row in sheet.rows() if name in row)
            raise sheet.lines.error(f"{cause}, or give labels= (--labels, --no-labels)", number)
    if are_numbers:
        labels, first, bits = np.unique(values.astype(np.int64), True, True)
        if are_plain or len(labels) == len(names):
            ordered = labels.tolist() if are_plain else [names[index] for index in first]
            return tuple(ordered), bits.astype(np.int32)
    return tuple(names), np.arange(len(names), dtype=np.int32)
