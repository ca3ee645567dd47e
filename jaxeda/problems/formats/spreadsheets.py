"""A dense matrix or an edge list, saved as CSV by a spreadsheet, pandas or NumPy."""

import array
import csv
import itertools
import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from jaxeda.problems.formats.lines import Lines, plain_suffix
from jaxeda.problems.formats.numbers import Field, is_number, parse
from jaxeda.problems.structured.graphs import MAX_NODES, Graph, added_up, as_graph, once_each

Row = tuple[int, list[str]]

_NODE_COLUMN = re.compile(
    r"(source|target|src|dst|from|to|node|vertex|row|col|column)([ _]\w+|\d|id)?|[uvij]", re.I
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_CHUNK_CELLS = 2**16


def is_csv(lines: Lines) -> bool:
    """Whether the file's name or its first line says so."""
    if plain_suffix(lines.name) in (".csv", ".tsv"):
        return True
    return any(mark in field for field in lines.head(1)[0][1] for mark in ",;")


class Sheet:
    """The cells of a CSV file, without its empty rows, its header, or a first column of names.

    Attributes:
        width: the cells in a row.
        names: the header's, if it certainly is one.
    """

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        sample = list(itertools.islice((text for _, text in self._texts()), 5))
        self._delimiter = next((d for d in "\t;," if all(d in text for text in sample)), ",")
        self._first_row, self._first_column, self._end = 0, 0, None
        head = list(itertools.islice(self._rows(), 2))
        if not head:
            raise lines.error("the file has no data")
        self._end = max(index for _, row in head for index, cell in enumerate(row, 1) if cell)
        self._first_column = int(len(head) > 1 and not head[0][1][0])
        first, *second = (row[self._first_column : self._end] for _, row in head)
        self.width, self.names = self._end - self._first_column, None
        if self._first_column or (second and self._is_header(first, second[0])):
            self._first_row, self.names = 1, tuple(first)

    def layouts(self) -> list[str]:
        """Return which of "matrix" and "edges" the shape allows."""
        if self.width not in (2, 3):
            return ["matrix"]
        rows = [cells for _, cells in itertools.islice(self._rows(), self.width + 2)]
        square = len(self._without_numbering(rows)) == self.width
        return ["matrix", "edges"] if square and all(map(is_number, rows[-1])) else ["edges"]

    def matrix(self, undirected: bool) -> Graph:
        """Read a square table of numbers."""
        values = np.concatenate([self._numbers(chunk, 0) for chunk in self._chunks()])
        values = self._without_numbering(values.reshape(-1, self.width))
        if len(values) != self.width:
            shape = f"{len(values):,} rows of {self.width:,} numbers"
            raise self.lines.error(f"a matrix must be square, but there are {shape}")
        if self._first_column and self.names != tuple(row[0] for _, row in self._rows(0)):
            raise self.lines.error("a matrix's rows and columns must have the same names, in order")
        return as_graph(values, undirected)._replace(labels=self.names)

    def edges(self, undirected: bool) -> Graph:
        """Read rows of two nodes and, optionally, a weight. Numbered nodes become bits in order."""
        if self.width not in (2, 3):
            raise self.lines.error(f"an edge list has 2 or 3 columns, but this has {self.width:,}")
        if self.names and self.width == 3 and _NODE_COLUMN.fullmatch(self.names[2]):
            raise self.lines.error(f"expected the columns node, node, weight, found {self.names}")
        bits: dict[str, int] = {}
        ends, weights = array.array("i"), []
        for chunk in self._chunks():
            ends.extend(bits.setdefault(node, len(bits)) for _, row in chunk for node in row[:2])
            if "" in bits:
                number = next(number for number, row in chunk if "" in row[:2])
                raise self.lines.error("a node's name is missing", number)
            if len(bits) > MAX_NODES:
                raise self.lines.error(f"more than {MAX_NODES:,} nodes", chunk[-1][0])
            weights.append(self._numbers(chunk, 2) if self.width == 3 else np.ones(len(chunk)))
        labels, places = _in_order(list(bits))
        graph = Graph(len(labels), places[ends].reshape(-1, 2), np.concatenate(weights), labels)
        return once_each(added_up(graph)) if undirected else graph

    def _texts(self) -> Iterator[tuple[int, str]]:
        return ((n, text) for n, text in self.lines if text.strip() and text.lstrip()[0] != "#")

    def _rows(self, first_column: int | None = None) -> Iterator[Row]:
        number, start = 0, self._first_column if first_column is None else first_column

        def texts() -> Iterator[str]:
            nonlocal number
            for number, text in self._texts():
                self.lines.check_text(text, number)
                yield text

        reader = csv.reader(texts(), delimiter=self._delimiter, skipinitialspace=True)
        filled = (row for row in ([cell.strip() for cell in row] for row in reader) if any(row))
        try:
            for row in itertools.islice(filled, self._first_row, None):
                if self._end is not None and (len(row) < self._end or any(row[self._end :])):
                    raise self.lines.error(
                        f"expected {self._end:,} cells, found {len(row):,}", number
                    )
                yield number, row[start : self._end]
        except csv.Error as error:
            raise self.lines.error(str(error), number) from None

    def _chunks(self) -> Iterator[list[Row]]:
        rows = self._rows()
        while chunk := list(itertools.islice(rows, 1 + _CHUNK_CELLS // self.width)):
            yield chunk

    def _numbers(self, chunk: list[Row], first_column: int) -> np.ndarray:
        for number, row in chunk if self._delimiter == ";" else ():
            if cell := next(filter(_THOUSANDS.fullmatch, row[first_column:]), None):
                cause = f"between semicolons, the point in {cell} may mark thousands or decimals"
                raise self.lines.error(f"{cause}: leave it out, or write a comma", number)
        cells = [self._with_point(cell) for _, row in chunk for cell in row[first_column:]]
        weight = Field("a weight")
        try:
            faults = weight.faults(values := parse(cells))
        except ValueError:
            faults = ~np.array(list(map(is_number, cells)))
        if faults.any():
            index = int(faults.argmax())
            number, _ = chunk[index // (self.width - first_column)]
            raise self.lines.error(weight.complaint(repr(cells[index][:60])), number)
        return values

    def _with_point(self, cell: str) -> str:
        """Spreadsheets separate cells by semicolons where the decimal mark is a comma."""
        return cell.replace(",", ".") if self._delimiter == ";" else cell

    def _is_header(self, first: list[str], second: list[str]) -> bool:
        above, below = ([is_number(self._with_point(c)) for c in row] for row in (first, second))
        names_nodes = all(map(_NODE_COLUMN.fullmatch, first[:2])) and not above[-1]
        return names_nodes or (any(below) and not any(above))

    def _without_numbering(self, rows: Any) -> Any:
        """Drop a row too many that counts the columns from 0, as pandas writes it."""
        counts = [float(cell) for cell in rows[0] if is_number(cell)] == list(range(self.width))
        return rows[1:] if counts and len(rows) == self.width + 1 else rows


def _in_order(names: list[str]) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """Return the nodes' labels, and the bit of each of the `names`."""
    if all(map(is_number, names)):
        values = parse(names)
        if not Field("a node", (-(2**62), 2**62)).faults(values).any():
            labels, places = np.unique(values.astype(np.int64), return_inverse=True)
            return tuple(labels.tolist()), places.astype(np.int32)
    return tuple(names), np.arange(len(names), dtype=np.int32)
