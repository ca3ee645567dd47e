"""The body of a file as a stream of numbers: parsed in bulk, and traced to their lines on error."""

import itertools
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from jaxeda.problems.formats.lines import COMMENT, FileError, Lines
from jaxeda.problems.structured.graphs import MAX_NODES

MAX_TERMS = 100_000_000

_LONE_PERCENT = re.compile(r"^[ \t]*%[ \t]*$", re.MULTILINE)
_HARD = re.compile(r"^[ \t]*h(?=\s)", re.MULTILINE)


class Field(NamedTuple):
    """What a number stands for. One with `bounds` must be whole, and within them."""

    name: str
    bounds: tuple[float, float] | None = None

    def faults(self, values: np.ndarray) -> np.ndarray:
        """Mark the values that it cannot take."""
        wide = values.astype(np.float64, copy=False)
        if self.bounds is None:
            return ~np.isfinite(wide)
        return ~((wide >= self.bounds[0]) & (wide <= self.bounds[1]) & (wide == np.round(wide)))

    def complaint(self, found: Any) -> str:
        """Say why `found` will not do."""
        found = f"{found:.15g}" if isinstance(found, float) else found
        if self.bounds is None:
            return f"{self.name} must be a finite number, found {found}"
        low, high = self.bounds
        return f"{self.name} must be a whole number from {low:,} to {high:,}, found {found}"


NODE = Field("a node", (-(2**62), 2**62))
"""A node whose number is its name."""


def count_of(things: str, minimum: int = 0) -> Field:
    """Describe how many edges, clauses or the like a header promises."""
    return Field(f"the number of {things}", (minimum, MAX_TERMS))


def size_in(things: str) -> Field:
    """Describe a header's number of bits."""
    return Field(f"the number of {things}", (1, MAX_NODES))


def parse(words: Sequence[str]) -> np.ndarray:
    """Return numbers as float64 or, if that would round a 64-bit integer, as Python objects."""
    values = np.fromiter(map(float, words), np.float64, len(words))
    if large := np.flatnonzero((np.abs(values) >= 2**53) & (np.abs(values) <= 2**64)).tolist():
        values = values.astype(object)
        values[large] = [round(Decimal(words[index])) for index in large]
    return values


def exact(values: np.ndarray) -> np.ndarray:
    """Return coefficients as float64 or, if they are whole and a sum could round, as integers."""
    wide = values.astype(np.float64, copy=False)
    is_wide = np.abs(wide).sum() >= 2**53 and np.abs(wide).max() <= 2**64
    return np.frompyfunc(int, 1, 1)(values) if is_wide and not (wide % 1).any() else wide


def is_float(word: str) -> bool:
    """Whether `parse` takes it."""
    try:
        float(word)
    except ValueError:
        return False
    return True


class Numbers:
    """A file's numbers, taken from the front. A `problem_line` such as "p cnf" comes before them.

    `edit(first_line, text)` may take words out of each block of lines, before it is parsed.

    Attributes:
        values: all of them. With `clauses`, an `h` that starts a line reads as infinity, and a `%`
            on a line of its own ends the file.
        position: how many have been taken.
    """

    def __init__(
        self,
        lines: Lines,
        problem_line: str = "",
        clauses: bool = False,
        edit: Callable[[int, str], str] = lambda _, block: block,
    ) -> None:
        self._lines, self.position = lines, 0
        keywords = problem_line.split()
        ((top, words),) = lines.head(1) if keywords else [(0, [])]
        if words[: len(keywords)][:2] != keywords[:2]:
            raise lines.error(f"expected '{problem_line}' and the sizes", top)
        values, lengths = [], []
        for first, block in lines.blocks():
            block = edit(first, block)
            block, *ended = _LONE_PERCENT.split(block, 1) if clauses and "%" in block else [block]
            if any(mark in block for mark in "#%c"):
                block = COMMENT.sub("", block)
            if clauses and "h" in block:
                block = _HARD.sub("inf", block)
            rows = list(map(str.split, block.removesuffix("\n").split("\n")))
            if 0 <= top - first < len(rows):
                del rows[top - first][: len(keywords)]
            try:
                values.append(parse(list(itertools.chain.from_iterable(rows))))
            except ValueError:
                pairs = ((number, word) for number, row in enumerate(rows, first) for word in row)
                number, word = next(pair for pair in pairs if not is_float(pair[1]))
                raise lines.error(f"expected a number, found {word[:60]!r}", number) from None
            lengths.append(np.fromiter(map(len, rows), np.int32, len(rows)))
            if ended:
                break
        self.values = np.concatenate(values)
        self._line_ends = np.cumsum(np.concatenate(lengths), dtype=np.int32)

    def take(self, field: Field, count: int = 1, things: str = "numbers") -> np.ndarray:
        """Take `count` numbers of one kind, wherever the lines break."""
        return self.take_rows(count, things, [field])[0]

    def take_line(self, *fields: Field) -> list[Any]:
        """Take one line that holds these `fields`."""
        return [column.item() for column in self.take_lines(1, "lines of its header", *fields)]

    def take_lines(self, count: int, things: str, *fields: Field) -> list[np.ndarray]:
        """Take `count` lines that each hold these `fields`, and return a column for each."""
        first = np.searchsorted(self._line_ends, self.position, "right")
        last = np.searchsorted(self._line_ends, self.position + count * len(fields))
        lengths = np.diff(self._line_ends[first : last + 1], prepend=np.int32(self.position))
        if len(wrong := np.flatnonzero((lengths != 0) & (lengths != len(fields)))):
            expected = f"expected {len(fields)} fields ({', '.join(f.name for f in fields)})"
            raise self._lines.error(f"{expected}, found {lengths[wrong[0]]}", first + wrong[0] + 1)
        return self.take_rows(count, things, fields)

    def finish(self, things: str) -> None:
        """Refuse whatever is left."""
        if self.position < len(self.values):
            raise self.error(f"more {things} than the header promises", self.position)

    def check(self, field: Field, positions: np.ndarray) -> np.ndarray:
        """Return the numbers at `positions`, if they are of this kind."""
        values = self.values[positions]
        if (faults := field.faults(values)).any():
            raise self.error(field.complaint(values[faults][0]), positions[faults][0])
        return exact(values) if field.bounds is None else values.astype(np.int64)

    def error(self, cause: str, position: int | None = None) -> FileError:
        """Return the exception for a fault in the number at `position`, by default the last."""
        position = len(self.values) - 1 if position is None else position
        return self._lines.error(cause, int(self._line_ends.searchsorted(position, "right")) + 1)

    def take_rows(self, count: int, things: str, fields: Sequence[Field]) -> list[np.ndarray]:
        """As `take_lines`, wherever the lines break."""
        if (found := (len(self.values) - self.position) // len(fields)) < count:
            raise self.error(f"the file ends after {found:,} of {count:,} {things}")
        start, self.position = self.position, self.position + count * len(fields)
        rows = np.arange(start, self.position, len(fields), dtype=np.int32)
        return [self.check(field, rows + column) for column, field in enumerate(fields)]
