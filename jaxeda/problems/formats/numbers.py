"""The body of a file as a stream of numbers: parsed in bulk, and traced to their lines on error."""

import itertools
import re
from collections.abc import Callable, Sequence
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


def count_of(things: str, minimum: int = 0) -> Field:
    """Describe how many edges, clauses or the like a header promises."""
    return Field(f"the number of {things}", (minimum, MAX_TERMS))


def size_in(things: str) -> Field:
    """Describe a header's number of bits."""
    return Field(f"the number of {things}", (1, MAX_NODES))


def parse(words: Sequence[str]) -> np.ndarray:
    """Return numbers as float64 or, if that would round an integer, as Python objects."""
    values = np.fromiter(map(float, words), np.float64, len(words))
    large = np.flatnonzero(np.isfinite(values) & (np.abs(values) >= 2**53)).tolist()
    if exact := [index for index in large if words[index].lstrip("+-").isdigit()]:
        values = values.astype(object)
        values[exact] = [int(words[index]) for index in exact]
    return values


def is_number(word: str) -> bool:
    """Whether `parse` takes it."""
    try:
        float(word)
    except ValueError:
        return False
    return True


def header(lines: Lines, line: tuple[int, list[str]], *fields: Field) -> list[Any]:
    """Check one of the first lines, before the rest of the file is read, and return its numbers."""
    number, words = line
    if len(words) != len(fields):
        raise lines.error(_expected(fields, len(words)), number)
    values = []
    for field, word in zip(fields, words, strict=True):
        if not is_number(word) or field.faults(value := parse([word]))[0]:
            raise lines.error(field.complaint(repr(word[:60])), number)
        values.append(value[0] if field.bounds is None else int(value[0]))
    return values


class Numbers:
    """The numbers after a given line, taken from the front.

    Attributes:
        values: all of them. With `clauses`, an `h` that starts a line reads as infinity, and a `%`
            on a line of its own ends the file.
        position: how many have been taken.
    """

    def __init__(self, lines: Lines, after: int = 0, clauses: bool = False) -> None:
        self._lines, self.position = lines, 0
        values, lengths = [np.zeros(0)], []
        for first, block in lines.blocks():
            skipped = min(max(after - first + 1, 0), block.count("\n") + 1)
            rest = "".join(block.split("\n", skipped)[skipped:])
            block = "\n" * min(skipped, block.count("\n")) + rest
            block, *ended = _LONE_PERCENT.split(block, 1) if clauses and "%" in block else [block]
            if any(mark in block for mark in "#%c"):
                block = COMMENT.sub("", block)
            if clauses and "h" in block:
                block = _HARD.sub("inf", block)
            rows = list(map(str.split, block.removesuffix("\n").split("\n")))
            values.append(self._parse(rows, first))
            lengths.append(np.fromiter(map(len, rows), np.int32, len(rows)))
            if ended:
                break
        self.values = np.concatenate(values)
        self._line_ends = np.cumsum(np.concatenate(lengths), dtype=np.int32)
        self._after = after

    @property
    def remaining(self) -> int:
        """How many numbers have not been taken."""
        return len(self.values) - self.position

    def take(self, field: Field, count: int, things: str = "numbers") -> np.ndarray:
        """Take `count` numbers of one kind, wherever the lines break."""
        if count > self.remaining:
            raise self.error(f"the file ends after {self.remaining:,} of {count:,} {things}")
        return self._columns(count, [field])[0]

    def take_one(self, field: Field) -> Any:
        """Take one number, wherever the lines break."""
        if not self.remaining:
            raise self.error(f"the file ends before {field.name}")
        return self._columns(1, [field])[0].tolist()[0]

    def take_lines(self, count: int, things: str, *fields: Field) -> list[np.ndarray]:
        """Take `count` lines that each hold these `fields`, and return a column for each."""
        first = np.searchsorted(self._line_ends, self.position, "right")
        last = np.searchsorted(self._line_ends, self.position + count * len(fields))
        lengths = np.diff(self._line_ends[first : last + 1], prepend=np.int32(self.position))
        if len(wrong := np.flatnonzero((lengths != 0) & (lengths != len(fields)))):
            raise self._lines.error(_expected(fields, lengths[wrong[0]]), first + wrong[0] + 1)
        if (found := self.remaining // len(fields)) < count:
            raise self.error(f"the file ends after {found:,} of {count:,} {things}")
        return self._columns(count, fields)

    def finish(self, things: str) -> None:
        """Refuse whatever is left."""
        if self.remaining:
            raise self.error(f"more {things} than the header promises", self.position)

    def require(self, faults: np.ndarray, position: Callable[[int], int], cause: Any) -> None:
        """Raise for the first of the `faults`, whose index gives its `position` and `cause`."""
        if faults.any():
            index = int(faults.argmax())
            raise self.error(cause(index), position(index))

    def check(self, field: Field, positions: np.ndarray) -> np.ndarray:
        """Return the numbers at `positions`, if they are of this kind."""
        values = self.values[positions]
        self.require(field.faults(values), positions.item, lambda i: field.complaint(values[i]))
        return values if field.bounds is None else values.astype(np.int64)

    def error(self, cause: str, position: int | None = None) -> FileError:
        """Return the exception for a fault in the number at `position`, by default the last."""
        position = len(self.values) - 1 if position is None else position
        line = int(np.searchsorted(self._line_ends, position, "right")) + 1
        return self._lines.error(cause, max(line, self._after))

    def _columns(self, count: int, fields: Sequence[Field]) -> list[np.ndarray]:
        start, self.position = self.position, self.position + count * len(fields)
        rows = np.arange(start, self.position, len(fields), dtype=np.int32)
        return [self.check(field, rows + column) for column, field in enumerate(fields)]

    def _parse(self, rows: list[list[str]], first: int) -> np.ndarray:
        try:
            return parse(list(itertools.chain.from_iterable(rows)))
        except ValueError:
            words = ((number, word) for number, row in enumerate(rows, first) for word in row)
            number, word = next(pair for pair in words if not is_number(pair[1]))
        self._lines.check_text(word, number)
        raise self._lines.error(f"expected a number, found {word[:60]!r}", number)


def _expected(fields: Sequence[Field], found: int) -> str:
    return f"expected {len(fields)} fields ({', '.join(f.name for f in fields)}), found {found}"
