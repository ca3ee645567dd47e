"""A text file as lines of fields, with errors that name the file and the line."""

import math
import re
from collections.abc import Iterator
from typing import TextIO

MAX_LINE_LENGTH = 1_000_000

_COMMENT = re.compile(r"[#%]|^\s*c(\s|$)")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Lines:
    """Iterates over each line's blank-separated fields, skipping empty lines and comments."""

    def __init__(self, name: str, file: TextIO) -> None:
        self.name, self.number = name, 0
        self._file = file

    def __iter__(self) -> Iterator[list[str]]:
        while line := self._file.readline(MAX_LINE_LENGTH + 1):
            self.number += 1
            if len(line) > MAX_LINE_LENGTH:
                raise self.error(f"longer than {MAX_LINE_LENGTH:,} characters")
            text = _COMMENT.split(line, maxsplit=1)[0]
            if "\0" in text or "\ufffd" in text:
                raise self.error("not UTF-8 text; unpack the file, or save it as UTF-8")
            if fields := text.split():
                yield fields

    def error(self, cause: str) -> ValueError:
        """Return the exception for a fault on the current line."""
        place = f", line {self.number}" if self.number else ""
        return ValueError(f"{self.name}{place}: {cause}.")

    def expect(self, fields: list[str], layout: str) -> list[str]:
        """Return `fields` if there is one for each word of `layout`."""
        if len(fields) != layout.count(" ") + 1:
            raise self.error(f"expected '{layout}', found {' '.join(fields)[:60]!r}")
        return fields

    def real(self, name: str, field: str) -> int | float:
        """Parse a finite number, as an int if it is written as one."""
        if not _NUMBER.fullmatch(field) or not math.isfinite(value := float(field)):
            raise self.error(f"{name} must be a finite number, found {field[:60]!r}")
        return int(field) if field.lstrip("+-").isdigit() else value

    def integer(self, name: str, field: str, low: int, high: int) -> int:
        """Parse a whole number from `low` to `high`."""
        value = self.real(name, field)
        if value != int(value) or not low <= value <= high:
            raise self.error(
                f"{name} must be a whole number from {low} to {high:,}, found {field[:60]}"
            )
        return int(value)
