"""Which formats a file's content allows."""

import itertools
import re

from jaxeda.problems.formats.lines import COMMENT, REMARK, Lines, plain_suffix
from jaxeda.problems.formats.numbers import is_number

_BY_PROBLEM_LINE = {"cnf": "cnf", "wcnf": "wcnf", "qubo": "qbsolv"}
_BY_FIELD_COUNTS = {
    (1, 1, 3): ["ising_dsmga"],
    (1, 2): ["orlib_bqp"],
    (1, 3): ["mknap"],
    (2, 1): ["ising_p3"],
    (2, 3): ["maxcut", "biqmac_sparse"],
}
_COMMENT_LINE = re.compile(r"\s*([#%]|c\s)")
_SAMPLE_LINES = 100


def is_table(lines: Lines, format: str | None) -> bool:
    """Whether the file is CSV, or rows of words that are in no other format."""
    if plain_suffix(lines.name) in (".csv", ".tsv"):
        return True
    head = _head(lines, 3)
    if head and any(mark in field for field in head[0] for mark in ",;"):
        return True
    if (formats := text_formats(lines)) and (format is None or formats != ["wcnf2022"]):
        return False
    # Unlike `head`, this keeps names such as cat and 50%.
    texts = (text for _, text in lines if text.strip() and not _COMMENT_LINE.match(text))
    rows = [REMARK.sub("", text).split() for text in itertools.islice(texts, 3)]
    is_regular = len(rows) > 1 and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    if is_regular or not rows:
        return True
    if len(rows[0]) <= 2 and any(map(is_number, rows[0])):  # A header of sizes, and damage.
        return False
    return format is not None or any(mark in word for word in rows[0] for mark in ',;{"')


def text_formats(lines: Lines) -> list[str]:
    """Judge by the first lines with data."""
    if not (head := _head(lines, 3)):
        return []
    first, counts = head[0], tuple(map(len, head))
    if first[0] == "p":
        return [_BY_PROBLEM_LINE[kind] for kind in first[1:2] if kind in _BY_PROBLEM_LINE]
    if not all(map(is_number, first[first[0] == "h" :])):
        return []
    if (len(first) > 2 and all(fields[-1] == "0" for fields in head)) or first[0] == "h":
        return ["wcnf2022"] if _are_clauses(lines) else []
    if len(head) > 1 and counts[0] == 3 and counts[1] > 3:
        return ["nk"]
    return _BY_FIELD_COUNTS.get(counts) or _BY_FIELD_COUNTS.get(counts[:2], [])


def doubt_clauses(lines: Lines) -> None:
    """Say so if what was taken for weighted clauses with no header may well be something else."""
    if plain_suffix(lines.name) == ".wcnf":
        return
    rows = _head(lines, _SAMPLE_LINES)
    if all(row[0] != "h" and len(row) == len(rows) for row in rows):
        other = "a square matrix"
    elif any(row[0].startswith("-") for row in rows):
        other = "CNF that lacks its 'p cnf' line, since a weight is negative"
    else:
        return
    lines.doubt(f"it was read as wcnf2022, but may be {other}", "Give format= (--format)")


def _are_clauses(lines: Lines) -> bool:
    """Tell clauses from a matrix or an edge list whose first lines happen to end in 0."""
    rows = _head(lines, _SAMPLE_LINES)
    if plain_suffix(lines.name) == ".wcnf":
        return True
    if all(word in ("0", "1") for row in rows for word in row):
        return False
    if len(rows) == 1 or len(set(map(len, rows))) > 1:
        return True
    return all(row[-1] == "0" and "0" not in row[1:-1] for row in rows)


def _head(lines: Lines, count: int) -> list[list[str]]:
    """As `Lines.head`, for a file that may seem to have no data."""
    rows = (COMMENT.sub("", text).split() for _, text in lines)
    return list(itertools.islice(filter(None, rows), count))
