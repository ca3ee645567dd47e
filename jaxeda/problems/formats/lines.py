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

COMMENT = re.compile(r"[#%].*|^[ \t]*c.*", re.MULTILINE)
REMARK = re.compile(r"\s[#%]\s.*")
"""A comment at the end of a line whose words may contain these marks."""

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_BLOCK_LENGTH = 2**20


class Lines:
    """Reads a file from its start, any number of times.

    Attributes:
        doubts: the warnings that the user is owed, one for each way to settle them.
    """

    def __init__(self, name: str, file: TextIO) -> None:
        self.name, self._file = name, file
        self.doubts: dict[str, str] = {}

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
            yield number, block
            number += block.count("\n")

    def __iter__(self) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks():
            yield from enumerate(block.removesuffix("\n").split("\n"), first)

    def head(self, count: int) -> list[tuple[int, list[str]]]:
        """Return the numbers and the blank-separated fields of the first lines that have data."""
        split = ((number, COMMENT.sub("", line).split()) for number, line in self)
        head = list(itertools.islice(((n, fields) for n, fields in split if fields), count))
        for number, fields in head:
            self.check_text(" ".join(fields), number)
        if not head:
            raise self.error("the file has no data")
        return head

    def check_text(self, text: str, number: int) -> None:
        """Refuse data that did not decode. Comments may be in any encoding."""
        if "\0" in text or "\ufffd" in text:
            cause = "not UTF-8 text; save it as UTF-8, or name a compressed file .bz2, .gz or .xz"
            raise self.error(cause, number)

    def error(self, cause: str, number: int | None = None) -> "FileError":
        """Return the exception for a fault on the line with this `number`."""
        place = "" if number is None else f", line {number}"
        return FileError(f"{self.name}{place}: {cause.removesuffix('.')}.")

    def unsettled(self, choices: Sequence[str]) -> "FileError":
        """Return the exception for a file that may be in any of these formats."""
        cause = "its content does not settle its format"
        return self.error(f"{cause}. Give the format, one of: {', '.join(choices)}")

    def doubt(self, cause: str, cure: str, number: int | None = None) -> None:
        """Note a reading that may be wrong. The `cure` is a sentence, or a Boolean keyword."""
        if cure.isidentifier():
            cure = f"Give {cure}=True or {cure}=False (--{cure} or --no-{cure})"
        self.doubts.setdefault(cure, str(self.error(f"{cause}. {cure}", number)))


class FileError(ValueError):
    """A fault in a file, whose message names it."""


@contextlib.contextmanager
def open_lines(path: str | os.PathLike[str]) -> Iterator[Lines]:
    """Open a file, and put its name on whatever goes wrong with its content."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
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
        except ValueError as error:
            fault = error if isinstance(error, FileError) else lines.error(str(error))
            raise FileError(" ".join([str(fault), *lines.doubts.values()])) from None


def plain_suffix(name: str) -> str:
    """Return a file's suffix before any that stands for compression."""
    path = Path(name.lower())
    return path.with_suffix("").suffix if path.suffix in _OPENERS else path.suffix
