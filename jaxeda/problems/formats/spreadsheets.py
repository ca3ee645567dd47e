"""A table's cells as text, whether commas, semicolons, tabs or spaces separate them."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxeda.problems.formats.lines import REMARK, Lines
from jaxeda.problems.formats.numbers import Field, is_number, parse

Row = tuple[int, list[str]]

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
"""Narrower than `float`, which would take the names `1_11` and `Nan`."""

_QUOTED = re.compile(r'(?<![^\s,;])"[^"]*"')
_ATTRIBUTES = re.compile(r"(?<=[\s,;])\{(?:.*'weight': (?:np\.\w+\()?([^,)}]+).*|'.*)?\}\s*$")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_CHUNK_CELLS = 2**16
_HEAD_ROWS = 20


class Sheet:
    """Rows of equal width. It takes no view of what they mean.

    Attributes:
        delimiter: a space stands for any run of blanks.
        width: the cells in a row, without an empty first column or empty last ones.
        head: the first few rows.
        first_column: its cells, for enough rows to tell whether the table is square.
        preamble: the comments above the first row.
    """

    def __init__(self, lines: Lines, comments: bool | None = None) -> None:
        self.lines, self._comments = lines, comments
        self._marks: tuple[str, ...] = () if comments is False else ("#",)
        self.delimiter = _delimiter(self._sample(("#", "%")) or self._sample(self._marks))
        if self.delimiter == " " and self._marks:
            self._marks = "#", "%"
        skipped: list[tuple[str, int]] = []
        rows = self._records(lambda *comment: skipped.append(comment))
        self.head = list(itertools.islice(rows, _HEAD_ROWS))
        if not self.head:
            cure = " but comments; see comments= (--no-comments)" if self._sample(()) else ""
            raise lines.error(f"the file has no data{cure}")
        top, first = self.head[0]
        rest = itertools.islice(rows, max(len(first) + 2 - _HEAD_ROWS, 0))
        sides = [(*row[:2], row[-1]) for _, row in itertools.chain(self.head, rest)]
        # An empty first column is a margin, unless it is part of an empty triangle.
        is_margin = len(sides) > 1 and not any(cells[0] for cells in sides)
        self._start = int(is_margin and all(cells[1] for cells in sides[1:]))
        self.first_column = [cells[self._start] for cells in sides]
        filled = max(i for _, row in self.head[:2] for i, cell in enumerate(row, 1) if cell)
        # A triangle fills its last column only in its last row.
        self._end = max(filled, len(first) * any(cells[-1] for cells in sides))
        self.width = self._end - self._start
        self.preamble = [text.strip() for text, number in skipped if number < top]
        self._first_rows = [row[self._start :] for _, row in self.head[1:4] or self.head]
        for comment in skipped:
            self._check_comment(*comment)
        self.head = [self._fitted(row) for row in self.head]

    def chunks(self, skip: int) -> Iterator[list[Row]]:
        """Yield the rows after the first `skip`, many at a time."""
        rows = itertools.islice(map(self._fitted, self._records(self._check_comment)), skip, None)
        while chunk := list(itertools.islice(rows, 1 + _CHUNK_CELLS // self.width)):
            yield chunk

    def is_number(self, cell: str) -> bool:
        """Whether a cell plainly holds a number."""
        return bool(NUMBER.fullmatch(self._with_point(cell)))

    def numbers(self, chunk: list[Row], columns: slice) -> np.ndarray:
        """Return the weights in these `columns`, row after row."""
        for number, row in chunk if self.delimiter == ";" else ():
            if cell := next(filter(_THOUSANDS.fullmatch, row[columns]), None):
                cause = f"between semicolons, the point in {cell} may mark thousands or decimals"
                raise self.lines.error(f"{cause}: leave it out, or write a comma", number)
        cells = [self._with_point(cell) for _, row in chunk for cell in row[columns]]
        weight = Field("a weight")
        try:
            faults = weight.faults(values := parse(cells))
        except ValueError:
            faults = ~np.array(list(map(is_number, cells)))
        if faults.any():
            index = int(faults.argmax())
            number, _ = chunk[index // (len(cells) // len(chunk))]
            raise self.lines.error(weight.complaint(repr(cells[index][:60])), number)
        return values

    def split(self, comment: str) -> list[str]:
        """Return the cells that a comment would have, without its mark."""
        text = self._plain(comment.lstrip()[1:])[: csv.field_size_limit()]
        return [cell.strip() for row in self._reader(iter([text])) for cell in row]

    def _sample(self, marks: tuple[str, ...]) -> list[str]:
        texts = (t for _, t in self.lines if t.strip() and not t.lstrip().startswith(marks))
        sample = "\n".join(map(_with_weight, itertools.islice(texts, 20)))
        return _QUOTED.sub("q", sample).split("\n")[:5] if sample else []

    def _reader(self, texts: Iterator[str]) -> Iterator[list[str]]:
        return csv.reader(texts, delimiter=self.delimiter, skipinitialspace=True)

    def _plain(self, text: str) -> str:
        text = _with_weight(text)
        if self.delimiter != " ":
            return text
        return (REMARK.sub("", text) if self._marks else text).replace("\t", " ").strip()

    def _records(self, on_comment: Callable[[str, int], None]) -> Iterator[Row]:
        """Yield the rows that are not empty. A quoted cell may span lines."""
        start = 0  # The line on which the unfinished row began.

        def texts() -> Iterator[str]:
            nonlocal start
            for number, text in self.lines:
                if not start and text.lstrip().startswith(self._marks):
                    on_comment(text, number)
                    continue
                self.lines.check_text(text, number)
                start = start or number
                yield self._plain(text) + "\n"
            if start:
                raise self.lines.error("a quotation mark is never closed", start)

        try:
            for row in self._reader(texts()):
                number, start = start, 0
                if any(row := [cell.strip() for cell in row]):
                    yield number, row
        except csv.Error as error:
            raise self.lines.error(str(error), start) from None

    def _fitted(self, line: Row) -> Row:
        number, row = line
        if len(row) < self._end or any(row[self._end :]):
            raise self.lines.error(f"expected {self._end:,} cells, found {len(row):,}", number)
        if self._start and row[0]:
            raise self.lines.error("the first cell should be empty, as in the rows above", number)
        return number, row[self._start : self._end]

    def _check_comment(self, text: str, number: int) -> None:
        """Doubt a comment that has a row's width, and numbers wherever the rows have them."""
        if self._comments or len(cells := self.split(text)) != self.width:
            return
        rows = [row for row in self._first_rows if len(row) >= self.width]
        numeric = [i for i in range(1, self.width) if all(self.is_number(r[i]) for r in rows)]
        is_name = bool(text.lstrip()[1:2].strip())  # As in #jax, and unlike "# a remark".
        if self.width > 2 and numeric:
            is_row = self.is_number(cells[numeric[-1]])
        else:
            is_row = is_name or all(map(self.is_number, cells))
        if is_row:
            cause = f"{text.strip()[:60]!r} was skipped as a comment, but looks like a row"
            self.lines.doubt(cause, "comments", number)

    def _with_point(self, cell: str) -> str:
        """Spreadsheets separate cells by semicolons where the decimal mark is a comma."""
        return cell.replace(",", ".") if self.delimiter == ";" else cell


def _delimiter(sample: Sequence[str]) -> str:
    """Take the mark that every line has or, so that the error is about the odd line, most do."""
    for marks, least in ("\t;,", len(sample)), (";,", len(sample) / 2):
        for mark in marks:
            if sum(mark in text for text in sample) >= least:
                return mark
    return " "


def _with_weight(text: str) -> str:
    """Put the weight in place of the attributes that `networkx.write_edgelist` ends a line with."""
    return _ATTRIBUTES.sub(lambda found: found[1] or "1", text, 1) if "}" in text else text
