"""Which columns of an edge list hold the nodes and the weight, going by their names."""

import re
from collections.abc import Sequence

from jaxeda.problems.formats.spreadsheets import Sheet

CURE = "Give columns= (--columns) with the two nodes and, optionally, the weight"

_PAIRS = [
    pair.split()
    for pair in (
        *("source target", "src dst", "from to", "source destination", "origin destination"),
        *("node1 node2", "vertex1 vertex2", "row col", "row column", "start end", "tail head"),
        *("u v", "i j", "a b", "x y"),
    )
]
WEIGHT = re.compile(
    r"(edge[ _]?)?(weights?|w|wt|value|val|cost|coupling|coeff?|coefficient|bias|strength"
    r"|capacity|distance|length|score|count)",
    re.I,
)
_INDEX = re.compile(r"|#|unnamed: \d+|index|idx|key|edge|(edge[ _]?)?id", re.I)
_NO_WEIGHT = re.compile(r"year|date|time(stamp)?|type|label|group|colou?r|(source|target).+", re.I)


def named_ends(names: Sequence[str]) -> list[int]:
    """Return the two columns whose names make a pair such as source and target, or else none."""
    words = [re.sub(r"[ _.]|(?<=..)(node)?[ _]?id$|(?<=..)node$", "", n.lower()) for n in names]
    pair = next((pair for pair in _PAIRS if set(pair) <= set(words)), [])
    return sorted(map(words.index, pair))


def given_columns(sheet: Sheet, names: Sequence[str], wanted: Sequence[str | int]) -> list[int]:
    """Find the columns that the user asked for, by name or by position."""
    places = [names.index(c) if isinstance(c, str) and c in names else c for c in wanted]
    found = [int(p) for p in places if str(p).isdecimal() and int(p) < sheet.width]
    if len(set(found)) < len(wanted):
        have = f"the names {list(names)} or " if names else ""
        cause = f"columns must be different ones of {have}the positions 0 to {sheet.width - 1}"
        raise sheet.lines.error(f"{cause}, got {list(wanted)}")
    return found


def find_columns(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """Return the columns of the two nodes and, if there is one, of the weight."""
    if not names:
        columns, is_sure = list(range(min(sheet.width, 3))), sheet.width <= 3
    else:
        columns, is_sure = _by_name(sheet, names)
    if len(columns) < 2:
        raise sheet.lines.error("an edge list needs two columns of nodes")
    if not is_sure:
        one, other, *weight = (repr(names[i]) if names else str(i) for i in columns)
        weighed = f"{weight[0]} as the weight" if weight else "none as the weight"
        cause = f"the columns {one} and {other} were taken as the nodes, and {weighed}"
        sheet.lines.doubt(cause, CURE)
    return columns


def _by_name(sheet: Sheet, names: Sequence[str]) -> tuple[list[int], bool]:
    """Return the columns, and whether the names leave no doubt of them."""
    rows = [row for _, row in sheet.head[1:]] or [[""] * sheet.width]
    weights = [i for i, name in enumerate(names) if WEIGHT.fullmatch(name)]
    others = [i for i in range(sheet.width) if i not in weights]
    unknown = [i for i in others if not _INDEX.fullmatch(names[i])]
    if ends := named_ends(names):
        is_sure = sum(i < ends[0] for i in unknown) < 2
    elif len(unknown) == 2 and (weights or len(others) == 2):
        ends, is_sure = unknown, unknown[1] == unknown[0] + 1
    else:
        is_indexed = sheet.width > 2 and not names[0] and bool(names[1])
        places = [i for i in others if i or not is_indexed]
        ends = places[:2] if len(places) > 1 else list(range(is_indexed, sheet.width))[:2]
        # Three columns fall into place if only the last can be the weight.
        last = [row[-1] for row in rows]
        is_plain = not all(sheet.is_number(rows[0][i]) for i in ends) or not all(
            cell.isdecimal() for cell in last
        )
        is_sure = sheet.width - is_indexed == 2 or (
            sheet.width - is_indexed == 3 and is_plain and set(ends) <= set(unknown)
        )
        is_sure |= list(names[is_indexed:]) in (["0", "1", "2"], ["V1", "V2", "V3"], ["", "", "0"])
    weights = [i for i in weights if i not in ends]
    weights = [i for i in weights if "weight" in names[i].lower()] or weights
    if not weights:
        spare = [i for i in range(sheet.width) if i not in ends and i in unknown]
        spare += [i for i in range(ends[-1] + 1, sheet.width) if not names[i]]
        weights = [i for i in spare if any(re.match(r"\W{0,2}\d", row[i]) for row in rows)]
        is_sure &= all(i == ends[-1] + 1 and not _NO_WEIGHT.fullmatch(names[i]) for i in weights)
    if len(weights) > 1:
        choices = ", ".join(repr(names[i]) for i in weights[:5])
        raise sheet.lines.error(f"the weight may be any of the columns {choices}. {CURE}")
    return ends + weights, is_sure
