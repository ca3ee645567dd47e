"""A text file, compressed or not, as numbered lines, with errors that name file and line."""

import bz2
import contextlib
import gzip
import itertools
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TextIO

MAX_BYTES = 2**30
"""The most text that a file may hold, once unpacked."""

MAX_LINE_LENGTH = 50_000_000

Row = tuple[int, list[str]]
"""A line's number, and its fields."""

COMMENT = re.compile(r"#.*|(?<!\S)%.*|^[ \t]*c.*", re.MULTILINE)

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_BLOCK_LENGTH = 2**20
_NOT_TEXT = (
    "not UTF-8 text. If it is a table, save it as UTF-8 CSV; save other text as UTF-8, and name a "
    "compressed file .bz2, .gz or .xz"
)


class Lines:
    """Reads a file from its start, any number of times."""

    def __init__(self, name: str, file: TextIO) -> None:
        self.name, self._file = name, file

    def binary(self) -> BinaryIO:
        """Return the unpacked bytes, from their start."""
        self._file.seek(0)
        return self._file.buffer

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Yield whole lines, many at a time, each time with the number of the first."""
        self._file.seek(0)
        number = 1
        while block := self._file.read(_BLOCK_LENGTH):
            block += (rest := self._file.readline(MAX_LINE_LENGTH))
            if len(rest) == MAX_LINE_LENGTH:
                last = number + block.count("\n")
                raise self.error(f"longer than {MAX_LINE_LENGTH:,} characters", last)
            if "\0" in block:
                raise self.error(_NOT_TEXT, number + block.count("\n", 0, block.index("\0")))
            yield number, block
            number += block.count("\n")

    def __iter__(self) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks():
            yield from enumerate(block.removesuffix("\n").split("\n"), first)

    def head(self, count: int) -> list[Row]:
        """Return the blank-separated fields of the first lines that have data."""
        rows = ((number, COMMENT.sub("", line).split()) for number, line in self)
        return list(itertools.islice((row for row in rows if row[1]), count))

    def preamble(self) -> str:
        """Return the `#` and `%` comments that the file begins with."""
        texts = filter(None, (text.strip() for _, text in self))
        return "\n".join(itertools.takewhile(lambda text: text[0] in "#%", texts))

    def error(self, cause: str, number: int | None = None) -> "FileError":
        """Return the exception for a fault on the line with this `number`."""
        place = "" if number is None else f", line {number}"
        return FileError(f"{self.name}{place}: {cause.removesuffix('.')}.")

    def unsettled(self, choices: Sequence[str]) -> "FileError":
        """Return the exception for a file that may be in any of these formats."""
        cause = "its content does not settle format= (--format)"
        return self.error(f"{cause}. Give the format, one of: {', '.join(choices)}")

    def ambiguous(self, cause: str, keyword: str, number: int | None) -> "FileError":
        """Return the exception for a line with two readings, which a Boolean `keyword` settles."""
        cure = f"Give {keyword}=True or {keyword}=False (--{keyword} or --no-{keyword})"
        return self.error(f"{cause}. {cure}", number)


class FileError(ValueError):
    """A fault in a file, whose message names it."""


@contextlib.contextmanager
def open_lines(path: str | os.PathLike[str]) -> Iterator[Lines]:
    """Open a file, and put its name on whatever goes wrong with its content."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    with opener(path, "rt", encoding="utf-8-sig") as file:
        lines = Lines(os.fspath(path), file)
        try:
            file.buffer.seek(MAX_BYTES)  # An archive unpacks up to there, and keeps nothing.
            if file.buffer.read(1):
                raise lines.error(f"more than the limit of {MAX_BYTES / 2**30:g} GiB of text")
            yield lines
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if opener is open or getattr(error, "errno", None):  # bz2 raises a bare OSError.
                raise
            raise lines.error(f"the archive is damaged or cut short ({error})") from None
        except UnicodeDecodeError:
            raise lines.error(_NOT_TEXT) from None
        except ValueError as error:
            raise error if isinstance(error, FileError) else lines.error(str(error)) from None


def plain_suffix(name: str) -> str:
    """Return a file's suffix before any that stands for compression."""
    path = Path(name.lower())
    return path.with_suffix("").suffix if path.suffix in _OPENERS else path.suffix
