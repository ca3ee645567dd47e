"""A table's cells as text, whether commas, semicolons, tabs or spaces separate them."""

import contextlib
import csv
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxeda.problems.formats.lines import Lines, Row
from jaxeda.problems.formats.numbers import Field, is_float, parse

MISSING = {"", *str.split("NA na N/A n/a #N/A <NA> NaN nan NAN NULL null None")}
"""What spreadsheets, R and pandas write for a missing value."""

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,\s'])\d{3}((\1\d{3})*((?!\1)[.,]\d+)?)")
_DECIMAL_COMMA = re.compile(r"(?<![^\s;])[-+]?\d+,\d+([eE][-+]?\d+)?(?![^\s;])")
_QUOTED = re.compile(r'(?<![^\s,;])"[^"]*"')
_REMARK = re.compile(r"\s[#%]\s.*")
_ATTRIBUTES = re.compile(
    r"""(?i)(?<=[\s,;])"?\{(?:.*['"]weight['"]+ *: *(?:np\.\w+\()?([^,)}]+).*|['"].*)?\}"?\s*$"""
)
_GIVE_DECIMAL = "Give decimal='.' or decimal=',' (--decimal)"
_HEAD_ROWS = 50


def is_number(cell: str) -> bool:
    """Whether a cell plainly holds a number. `float` would also take the names `1_11` and `Nan`."""
    return bool(_NUMBER.fullmatch(cell))


class Sheet:
    """Rows of equal width, below any title. It takes no view of what they mean.

    Args:
        is_header: recognises the header, all above which is a title.
        comments, decimal: as in `read`.
        verbatim: whether cells keep their padding and their Unicode form.

    Attributes:
        delimiter: a space stands for any run of blanks.
        width: the cells in a row, without an empty first column or empty last ones.
        title, head: the rows above the table, and its first few.
    """

    def __init__(
        self,
        lines: Lines,
        is_header: Callable[[list[str]], bool],
        comments: bool | None = None,
        decimal: str | None = None,
        verbatim: bool = False,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise lines.error(f"decimal must be '.', ',' or None, got {decimal!r}")
        self.lines, self._is_header, self._verbatim = lines, is_header, verbatim
        self._decimal, self._comments = decimal, comments
        self._marks: tuple[str, ...] = () if comments is False else ("#", "%")
        self.delimiter = self._find_delimiter()
        self._marks = self._marks if self.delimiter == " " else self._marks[:1]
        self.head: list[Row] = []
        if not (head := list(itertools.islice(self._records(), _HEAD_ROWS))):
            cure = " but comments; see comments= (--no-comments)" if lines.preamble() else ""
            raise lines.error(f"the file has no data{cure}")
        length = _title_length([row for _, row in head], is_header)
        self.title, head, self._top = head[:length], head[length:], head[length][0]
        self._start, self._end = _filled_columns([row for _, row in head])
        self.width = self._end - self._start
        self.head = list(map(self._fitted, head))
        cells = {cell for _, row in self.head for cell in row[:_HEAD_ROWS]}
        plain = "".join(cell for cell in cells if is_number(cell) and not _GROUPED.fullmatch(cell))
        usual, other = ",." if self.delimiter == ";" else ".,"
        is_usual = self.delimiter == "," or other not in plain
        self._decimal_marks = decimal or plain + usual * is_usual

    def rows(self, skip: int = 0) -> Iterator[Row]:
        """Yield the rows after the first `skip`."""
        return map(self._fitted, itertools.islice(self._records(), len(self.title) + skip, None))

    def numbers(self, cells: list[str], line_numbers: Sequence[int]) -> np.ndarray:
        """Return the weights in these `cells`."""
        weight, words, text = Field("a weight"), [], "".join(cells)
        with contextlib.suppress(ValueError):
            values = parse([cell.replace(",", ".") for cell in cells] if "," in text else cells)
            is_plain = all(mark in self._decimal_marks for mark in ".," if mark in text)
            if is_plain and not weight.faults(values).any():
                return values
        for cell, number in zip(cells, line_numbers, strict=True):
            try:
                words.append(self.plain_number(cell))
            except ValueError as error:
                raise self.lines.error(str(error), number) from None
            if not (is_float(words[-1]) and math.isfinite(float(words[-1]))):
                raise self.lines.error(weight.complaint(repr(cell[:60])), number)
        return parse(words)

    def plain_number(self, cell: str) -> str:
        """Spell a cell as `float` reads it."""
        if grouped := _GROUPED.fullmatch(cell := cell.replace("\u2212", "-")):
            mark, is_decimal = grouped[1], grouped[1] in self._decimal_marks
            if grouped[2] or mark not in ".," or (self._decimal and not is_decimal):
                cell = cell.replace(mark, "")
            elif not is_decimal:
                cause = f"the {mark!r} in {cell} may mark thousands or decimals"
                raise ValueError(f"{cause}. {_GIVE_DECIMAL}")
        return cell.replace(",", ".")

    def split(self, text: str, delimiter: str = "") -> list[str]:
        """Return the cells of one line."""
        text = (text if delimiter else self._plain(text))[: csv.field_size_limit()]
        reader = csv.reader([text], delimiter=delimiter or self.delimiter, skipinitialspace=True)
        return [cell.strip() for cell in next(reader)]

    def _find_delimiter(self) -> str:
        """Go by Excel's `sep=` line, or by the header, or else by the mark that most lines have."""
        rows = ((number, text.strip()) for number, text in self.lines if text.strip())
        head = list(itertools.islice((r for r in rows if not r[1].startswith(self._marks)), 20))
        for (_, text), mark in itertools.product(head, ",;\t|"):
            if text.strip('"').lower() == f"sep={mark}" or self._is_header(self.split(text, mark)):
                return mark
        text = _QUOTED.sub("q", "\n".join(_with_weight(text) for _, text in head))
        sample = re.sub(r"(?<=[,;])\t", "", text).split("\n")
        words = _REMARK.sub("", sample[-1]).split()
        if all(map(is_number, words)) and re.search(r"\d +[-+.]?\d", sample[-1]):
            return " "
        bare = [_DECIMAL_COMMA.sub("", row) if ";" in row or "\t" in row else row for row in sample]
        counts = {mark: sum(mark in row for row in bare) for mark in "\t;,|"}
        mark = max(counts, key=counts.__getitem__)
        if mark == "," and len(words) > 2 and "," not in _DECIMAL_COMMA.sub("", text):
            if self._decimal is None and counts[mark] == len(sample):
                cause = f"the comma in {sample[0][:60]!r} may separate cells or mark decimals"
                raise self.lines.error(f"{cause}. {_GIVE_DECIMAL}", head[0][0])
            return "," if self._decimal == "." else " "
        return mark if 2 * counts[mark] >= len(sample) else " "

    def _plain(self, text: str) -> str:
        if not self._verbatim and ("}" in text or not text.isascii()):
            text = unicodedata.normalize("NFC", _with_weight(text))
        if self.delimiter != " ":
            return text
        return (_REMARK.sub("", text) if self._marks else text).replace("\t", " ").strip()

    def _records(self) -> Iterator[Row]:
        """Yield the rows that are not empty. A quoted cell may span lines."""
        start, unfinished = 0, list[str]()

        def texts() -> Iterator[str]:
            nonlocal start
            for number, text in self.lines:
                if not unfinished:
                    start = number
                    if text.lstrip().startswith(self._marks):
                        self._check_comment(text.strip(), number)
                        continue
                unfinished.append(self._plain(text) + "\n")
                yield unfinished[-1]
            if unfinished:
                raise csv.Error

        reader = csv.reader(texts(), delimiter=self.delimiter, skipinitialspace=not self._verbatim)
        try:
            for row in reader:
                if len(unfinished) > 1:  # A later cell's opening quote may have closed it.
                    next(csv.reader(unfinished, reader.dialect, strict=True))
                unfinished.clear()
                if any(cells := list(map(str.strip, row))):
                    yield start, row if self._verbatim else cells
        except csv.Error as error:
            is_open = len(unfinished) > 1 or not error.args
            cause = "a quotation mark is never closed" if is_open else str(error)
            raise self.lines.error(cause, start) from None

    def _fitted(self, line: Row) -> Row:
        number, row = line
        if len(row) < self._end or any(row[self._end :]) or (self._start and row[0]):
            cause = f"expected {self.width:,} cells, found {len(row):,}"
            raise self.lines.error(f"{cause}; the table begins on line {self._top}", number)
        return number, row[self._start : self._end]

    def _check_comment(self, text: str, number: int) -> None:
        """Refuse a comment that has a row's width, and numbers wherever the rows have them."""
        cells = self.split(text) if self.head and not self._comments else []
        if not cells or len(cells) < self.width or any(cells[self.width :]) or len(cells[0]) < 2:
            return
        numeric = [i for i, cell in enumerate(self.head[-1][1]) if i > 1 and is_number(cell)]
        is_name = not (numeric or text[1].isspace()) and all(cells[: self.width])  # As in #jax.
        is_row = is_name or is_number(cells[max(numeric, default=self.width - 1)])
        if is_row and not self._is_header(self.split(text[1:])):
            cause = f"{text[:60]!r} may be a comment or a row"
            raise self.lines.ambiguous(cause, "comments", number)


def _title_length(rows: list[list[str]], is_header: Callable[[list[str]], bool]) -> int:
    """Count the rows above the header, or else the first ones that cannot belong to the table."""
    if headers := [index for index, row in enumerate(rows) if is_header(row)]:
        return min(headers, key=lambda index: len(rows[index]) != len(rows[-1]))
    for index, (row, below) in enumerate(itertools.pairwise(rows)):
        words = list(filter(None, row))
        is_lone = len(words) == 1 and max(map(len, rows)) > (1 if row[0] else 2)
        is_narrow = len(row) != len(below) or len(words) < sum(map(bool, below))
        is_above_names = not any(map(is_number, below)) and any(map(is_number, rows[-1]))
        # R leaves the first cell out of a header, so a row that is one short is no title.
        is_above_numbers = len(below) - len(row) not in (0, 1) and all(map(is_number, below))
        is_title = is_lone or (is_narrow and is_above_names) or is_above_numbers
        if (is_number(words[0]) or not is_title) and row != [str(len(below))]:
            return index
    return len(rows) - 1


def _filled_columns(rows: list[list[str]]) -> tuple[int, int]:
    """Return where the columns start and end, without empty ones that are no part of a triangle."""
    ends = [max(i for i, cell in enumerate(row, 1) if cell) for row in rows]
    is_margin = len(rows) > 1 and all(not row[0] and row[1] for row in rows[1:]) and not rows[0][0]
    is_triangle = len(rows) > 1 and all(a < b for a, b in itertools.pairwise(ends))
    return int(is_margin), len(rows[0]) if is_triangle else min(len(rows[0]), max(ends))


def _with_weight(text: str) -> str:
    """Put the weight in place of the attributes that `networkx.write_edgelist` ends a line with."""
    return _ATTRIBUTES.sub(lambda found: found[1] or "1", text, 1) if "}" in text else text
