"""Which columns of an edge list hold the nodes and the weight, going by their names."""

import re
from collections.abc import Sequence

from jaxeda.problems.formats.spreadsheets import Sheet, is_number

CURE = "Give columns= (--columns) with the two nodes and, optionally, the weight"

_PAIRS = [
    *("source target", "src dst", "from to", "source destination", "origin destination"),
    *("node1 node2", "vertex1 vertex2", "row col", "row column", "start end", "tail head"),
    *("u v", "i j", "a b", "x y"),
]
WEIGHT = re.compile(
    r"(?i)(edge[ _]?)?(weights?|w|wt|value|val|cost|coupling|coeff?|coefficient|bias|strength"
    r"|capacity|distance|length|score|count)"
)
_INDEX = re.compile(r"(?i)#|unnamed: \d+|index|idx|key|edge|(edge[ _]?)?id")
_NO_WEIGHT = re.compile(r"(?i)year|date|time(stamp)?|type|label|group|colou?r|(source|target).+")


def named_ends(names: Sequence[str]) -> list[int]:
    """Return the two columns whose names make a pair such as source and target, or else none."""
    words = [re.sub(r"[ _.]|(?<=..)(node)?[ _]?id$|(?<=..)node$", "", n.lower()) for n in names]
    pair = next((pair for pair in map(str.split, _PAIRS) if set(pair) <= set(words)), [])
    return sorted(map(words.index, pair))


def is_edge_header(row: Sequence[str]) -> bool:
    """Whether a row names an edge's ends. Single letters name a matrix's nodes just as often."""
    return not any(map(is_number, row)) and any(len(row[i]) > 1 for i in named_ends(row))


def given_columns(sheet: Sheet, names: Sequence[str], wanted: Sequence[str | int]) -> list[int]:
    """Find the columns that the user asked for, by name or by position."""
    known = {spelt: i for i, name in enumerate(names) for spelt in (name.lower(), name)}
    places = [known.get(c, known.get(c.lower(), c)) if isinstance(c, str) else c for c in wanted]
    found = [int(p) for p in places if str(p).isdecimal() and int(p) < sheet.width]
    if len(set(found)) < len(wanted):
        have = f"the names {list(names)} or " if names else ""
        cause = f"columns must be different ones of {have}the positions 0 to {sheet.width - 1}"
        raise sheet.lines.error(f"{cause}, got {list(wanted)}")
    return found


def find_columns(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """Return the columns of the two nodes and, if there is one, of the weight."""
    is_indexed = len(names) > 2 and not names[0] and bool(names[1])
    places = list(range(is_indexed, sheet.width))
    # pandas and R number the columns that have no names.
    is_unnamed = "".join(names) in ("", "0", "01", "012", "V1V2", "V1V2V3")
    columns = places if is_unnamed else _by_name(sheet, names, places)
    if len(columns) not in (2, 3):
        cause = "nothing says which of the columns are an edge's two nodes, and which its weight"
        raise sheet.lines.error(f"{cause}. {CURE}", sheet.head[0][0])
    return columns


def _by_name(sheet: Sheet, names: Sequence[str], places: list[int]) -> list[int]:
    """Return the nodes' columns and the possible weights', or none if the names leave a doubt."""
    rows = [row for _, row in sheet.head[1:]]
    weights = [i for i in places if WEIGHT.fullmatch(names[i])]
    spare = [i for i in places if i not in weights and not _INDEX.fullmatch(names[i])]
    ends = named_ends(names) or spare[:2]
    numeric = [i for i in spare if i not in ends and any(re.match(r"\W*\d", r[i]) for r in rows)]
    if named_ends(names):  # The first columns of a wider matrix are often a, b or x, y.
        is_sure = bool(weights) or len(spare) <= 3 or names[ends[0]].lower() not in ("a", "x")
    elif weights:
        is_sure = len(spare) == 2 and spare[1] == spare[0] + 1
    else:  # Three columns fall into place if only the last can be the weight.
        are_whole = all(cell.isdecimal() for row in rows for cell in row[-3:])
        is_sure = spare == places and len(spare) <= (2 if are_whole else 3)
    if not weights:
        is_sure &= all(i == ends[1] + 1 and not _NO_WEIGHT.fullmatch(names[i]) for i in numeric)
    weights = [i for i in weights if "weight" in names[i].lower()] or weights or numeric
    return ends + weights if is_sure and sum(i < min(ends, default=0) for i in spare) < 2 else []
