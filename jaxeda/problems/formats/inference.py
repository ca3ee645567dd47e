"""Which formats a file's content allows."""

import itertools
import re

from jaxeda.problems.formats.dimacs import GRAPH_KINDS
from jaxeda.problems.formats.lines import Lines, plain_suffix
from jaxeda.problems.formats.numbers import is_float
from jaxeda.problems.formats.triples import stated_offset

_BY_PROBLEM_LINE = {"cnf": ["cnf"], "wcnf": ["wcnf"], "qubo": ["qbsolv"]}
_BY_PROBLEM_LINE |= {kind: ["colouring", "maxcut"] for kind in GRAPH_KINDS}
_BY_SUFFIX = {".wcsp": "wcsp", ".uai": "uai", ".lg": "uai", ".evid": "uai"}
_BY_FIELD_COUNTS = {
    (1, 1, 3): ["ising_dsmga"],
    (1, 2): ["orlib_bqp"],
    (1, 3): ["mknap"],
    (2, 1): ["ising_p3"],
    (2, 3): ["maxcut", "biqmac_sparse"],
}
_SAMPLE_LINES = 100


def possible_formats(lines: Lines, format: str | None) -> list[str] | None:
    """Return those that the first lines allow, or None for a table. `format` is an objective."""
    head = [words for _, words in lines.head(_SAMPLE_LINES)]
    if format is None and (by_suffix := _BY_SUFFIX.get(plain_suffix(lines.name))):
        return [by_suffix]
    if any(re.match(r"problem \w+\.dat", " ".join(words[:2]).lower()) for words in head):
        return ["mknap"]  # OR-Library's mknap2, amid its prose.
    is_csv = plain_suffix(lines.name) in (".csv", ".tsv")
    if is_csv or not head or re.search("[,;]", " ".join(head[0])):
        return None
    if format is None and _has_two_matrices(lines, head):
        return ["qaplib"]
    n = len(head[-1])  # Biq Mac's dense files have n above the matrix.
    if head[0] == [str(n)] and list(map(len, head[1:])) == [n] * min(n, _SAMPLE_LINES - 1):
        return None
    if (formats := _text_formats(lines, head)) and (format is None or "wcnf2022" not in formats):
        return formats
    if any(re.search('[,;|{"]', "".join(words)) for words in head[:5]):
        return None
    if len(head[0]) <= 2 and any(map(is_float, head[0])) and all(map(is_float, head[:2][-1])):
        return None if list(map(len, head[:3])) in ([2, 2], [2, 2, 2]) else []  # Edges, or sizes.
    return None if format or n == (len(head[-2]) if len(head) > 1 else 3) else []


def _has_two_matrices(lines: Lines, head: list[list[str]]) -> bool:
    """Whether a size n is followed by rows that wrap, or by more rows of n than one matrix has."""
    if len(head) < 3 or len(head[0]) > 1 or not head[0][0].isdecimal():
        return False
    n, width = int(head[0][0]), len(head[1])
    return 3 < width < n or (width == len(head[2]) == n and len(lines.head(2 * n + 2)) == 2 * n + 1)


def _text_formats(lines: Lines, head: list[list[str]]) -> list[str]:
    first, counts = head[0], tuple(map(len, head[:3]))
    if first[0] == "p":
        return _BY_PROBLEM_LINE.get("".join(first[1:2]), [])
    if first[0] in ("MARKOV", "BAYES") and all(map(str.isdecimal, first[1:])):
        return ["uai"]
    is_named = counts[0] == 5 and not is_float(first[0]) and first[0] != "h" and len(head) > 1
    if is_named and first[1] == str(counts[1]) and "".join(first[1:] + head[1]).isdecimal():
        return ["wcsp"]
    if not all(map(is_float, first[first[0] == "h" :])):
        return []
    if plain_suffix(lines.name) == ".wcnf":
        return ["wcnf2022"]
    if stated_offset(lines) is not None:
        return ["biqmac_sparse"]
    if first[0] == "h" or (max(counts) > 2 and all(words[-1] == "0" for words in head[:3])):
        return _clause_formats(head)
    if len(head) > 1 and counts[1] > 3 and (counts[0] == 3 or len(head[-1]) < counts[0] == 2):
        return ["nk" if counts[0] == 3 else "mknap"]
    return _BY_FIELD_COUNTS.get(counts) or _BY_FIELD_COUNTS.get(counts[:2], [])


def _clause_formats(rows: list[list[str]]) -> list[str]:
    """Tell clauses from a matrix or an edge list whose first lines happen to end in 0."""
    is_regular = len(rows) > 1 and len(set(map(len, rows))) == 1
    are_clauses = all(row[-1] == "0" and "0" not in row[1:-1] for row in rows)
    if set(itertools.chain(*rows)) <= {"0", "1"} or (is_regular and not are_clauses):
        return []
    if all(row[0] != "h" and len(row) == len(rows) for row in rows):
        return ["wcnf2022", "qubo_matrix"]
    # A negative weight may be a literal, in CNF that has lost its problem line.
    return ["wcnf2022", "cnf"] if any(row[0].startswith("-") for row in rows) else ["wcnf2022"]
