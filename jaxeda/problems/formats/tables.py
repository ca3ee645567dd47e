"""A table of text as a source of coefficients: a matrix, or a list of edges."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxeda.problems.formats.columns import WEIGHT, named_ends
from jaxeda.problems.formats.edge_lists import read_edges
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.matrices import EMPTY, margins, read_matrix
from jaxeda.problems.formats.spreadsheets import Sheet
from jaxeda.problems.structured.graphs import Graph

_VARTYPE = re.compile(r"#.*vartype[:=]\s*(SPIN|BINARY)")


class Options(NamedTuple):
    """What the user said of a table: see `read`. None leaves it to the content."""

    header: bool | None = None
    columns: Sequence[str | int] | None = None
    comments: bool | None = None
    labels: bool | None = None


class Table:
    """CSV and its relatives.

    Attributes:
        vartype: "SPIN" or "BINARY", if the file begins as dimod's COO does.
        like_coo: whether its numbers are written as dimod writes them.
    """

    def __init__(self, lines: Lines, options: Options) -> None:
        self._sheet, self._options = Sheet(lines, options.comments), options
        found = filter(None, map(_VARTYPE.match, self._sheet.preamble))
        self.vartype: str | None = next((match[1] for match in found), None)
        rows = (self._sheet.delimiter.join(row) for _, row in self._sheet.head)
        self.like_coo = all(re.fullmatch(r"\d+ \d+ -?\d+\.\d{6}", row) for row in rows)

    def layouts(self) -> list[str]:
        """Return which of "matrix" and "edges" the table may be."""
        sheet = self._sheet
        if self.vartype or self.like_coo or self._options.columns:
            return ["edges"]
        top, left = margins(sheet, self._options.header)
        first, side = sheet.head[0][1], sheet.width - left
        height = len(sheet.first_column) - top
        rows = [row[left:] for _, row in sheet.head[top:]]
        numeric = [all(c in EMPTY or sheet.is_number(c) for c in row) for row in rows] or [False]
        if top and left and sheet.first_column[1:] == first[1:] and numeric[-1]:
            fits = sheet.is_number(first[-1]) and (side in (2, 3) if not first[0] else side == 2)
            return ["matrix", "edges"] if fits else ["matrix"]
        # Single letters name a matrix's nodes as often as an edge list's columns.
        has_ends = any(len(first[i]) > 1 for i in named_ends(first))
        has_weight = any(len(name) > 1 and WEIGHT.fullmatch(name) for name in first)
        if side in (2, 3):
            if rows and not rows[-1][0] and numeric[-1]:
                return ["matrix"]
            is_square = height == side and numeric[-1]
            return ["matrix", "edges"] if is_square and not has_ends else ["edges"]
        if side > 1 and (not any(numeric) or (has_ends and has_weight)):
            return ["edges"]
        if height == side and has_ends:
            return ["matrix", "edges"]
        is_long = top and height > side and named_ends(first)
        return ["edges"] if height != side and (has_ends or has_weight or is_long) else ["matrix"]

    @property
    def unweighted(self) -> bool:
        """Whether, as an edge list, it has nothing but nodes."""
        if self._options.columns:
            return len(self._options.columns) == 2
        return self._sheet.width - (not self._sheet.head[0][1][0]) == 2

    def graph(self, layout: str) -> Graph:
        """Return the entries as the file lists them."""
        header, columns, _, labels = self._options
        if layout == "edges":
            return read_edges(self._sheet, False if self.vartype else header, columns, labels)
        if columns:
            raise self._sheet.lines.error("columns= (--columns) is for edge lists, not matrices")
        return read_matrix(self._sheet, header)
