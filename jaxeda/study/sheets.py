"""A study's table as CSV that is safe in a spreadsheet; and its rows, from CSV or a DataFrame."""

import contextlib
import csv
import functools
import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core.saved_format import Destination, replacing
from jaxeda.problems.formats.lines import open_lines
from jaxeda.problems.formats.numbers import is_float, parse
from jaxeda.problems.formats.spreadsheets import MISSING, Sheet
from jaxeda.spaces import Encoding, Interval, frames
from jaxeda.spaces.encoding import Points
from jaxeda.spaces.values import listed, position_of
from jaxeda.study.table import FAILED, MEASURED, PENDING

_STATUSES = {PENDING: PENDING, FAILED: FAILED} | dict.fromkeys((MEASURED, "done", "ok"), MEASURED)


class Row(NamedTuple):
    """A row: its `place`, for errors; its point; its `values` `[K]`, or NaN; its status, or ""."""

    place: str
    point: Points
    values: np.ndarray
    status: str


def own_names(encoding: Encoding, num_objectives: int) -> list[str]:
    """Return the names of the columns of each objective's measurements, and then of statuses."""
    names = [f"fitness{i}" for i in range(num_objectives)] if num_objectives != 1 else ["fitness"]
    return [frames.free_name(name, encoding.variables) for name in (*names, "status")]


def cell(value: object) -> str:
    """Return a value's text. What a spreadsheet would compute gets a leading `'`."""
    if isinstance(value, int | float | np.number):
        return str(value) if value == value else ""
    return re.sub(r"^(?=\s*[=+\-@]|[\t\r'])", "'", str(value))


def write(path: Destination, columns: dict[Hashable, list[object]]) -> None:
    """Write a header and the rows."""
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(text := io.StringIO()).writerows(map(cell, row) for row in rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))


def read(table: Points, encoding: Encoding, decimal: str | None, num_objectives: int) -> list[Row]:
    """Return the rows of a DataFrame or a file, but for those that are still to be filled in.

    With no objectives, only the points are read, and all of them.
    """
    names, kinds = list(encoding.column_names), list(encoding.variables.values())
    if is_file := isinstance(table, str | os.PathLike):
        texts = [cell(option) for kind in kinds for option in listed(kind)]
        verbatim = any(t != unicodedata.normalize("NFC", t.strip()) or "}" in t for t in texts)
        is_header = set(map(_folded, names)).issubset
        with open_lines(table) as lines:
            sheet = Sheet(lines, lambda row: is_header(map(_folded, row)), False, decimal, verbatim)
            body = [(f"{table}, line {number}", row) for number, row in sheet.rows(1)]
        source, header, title = str(table), sheet.head[0][1], sheet.title
    else:
        source, header, title = "The DataFrame", list(table.columns), []
        body = list(zip(map("Row {}".format, table.index), table.to_numpy(object), strict=True))
    plain_number: Callable[[str], str] = sheet.plain_number if is_file else str
    *places, status = _find_columns(source, header, names + own_names(encoding, num_objectives))
    columns, fitness = places[: len(names)], places[len(names) :]
    readers = [_reader(*pair, plain_number, is_file) for pair in zip(names, kinds, strict=True)]

    def is_filled(cells: Sequence[Any], index: int | None) -> bool:
        return index is not None and str(cells[index]).strip() not in MISSING

    def number(content: Any) -> float:
        if isinstance(value := content, str) and not is_float(value := plain_number(value.strip())):
            raise ValueError(f"the fitness column must hold numbers, found {content!r}")
        return float(value)

    def parsed(place: str, cells: Sequence[Any]) -> Row:
        pairs = zip(readers, (cells[index] for index in columns), strict=True)
        values = [reader(each) if isinstance(each, str) else each for reader, each in pairs]
        point = dict(zip(names, values, strict=True)) if encoding.names else values
        state = cells[status] if num_objectives and is_filled(cells, status) else ""
        if state != "" and _folded(state) not in _STATUSES:
            raise ValueError(f"the status must be measured, failed or pending, found {state!r}")
        state = _STATUSES.get(_folded(state), "")
        filled = [i for i in fitness if is_filled(cells, i)]
        if state == FAILED and filled == fitness:  # With a gap it fails anyway, and keeps the rest.
            filled = []
        numbers = [number(cells[index]) if index in filled else np.nan for index in fitness]
        return Row(place, point, np.array(numbers), state)

    rows = []
    for line, cells in title:
        with contextlib.suppress(ValueError, IndexError):
            rows.append(parsed("", cells))
        if rows:
            raise ValueError(f"{table}, line {line}: this row belongs below the header.")
    for place, cells in body:
        try:
            rows.append(parsed(place, cells))
        except ValueError as error:
            raise ValueError(f"{place}: {str(error).removesuffix('.')}.") from None
    unfilled = (PENDING, "") if any(row.status for row in rows) else ()
    return [row for row in rows if row.status not in unfilled or not np.isnan(row.values).any()]


def _folded(value: object) -> str:
    """Return the text that is left without letter case, padding and a spreadsheet's `'`."""
    return unicodedata.normalize("NFC", " ".join(str(value).lstrip("'").split())).casefold()


def _find_columns(source: str, header: list[Any], names: list[Any]) -> list[Any]:
    """Return the place of each name. The last, the status, may have none."""
    spellings = {spelt: name for name in names for spelt in (name, cell(name))}
    places: dict[tuple[bool, Hashable], list[int]] = defaultdict(list)
    for index, text in enumerate(header):
        places[text in spellings, spellings.get(text, _folded(text))].append(index)
    found = [places[True, name] or places.pop((False, _folded(name)), []) for name in names]
    for index, (name, each) in enumerate(zip(names, found, strict=True)):
        if len(each) > 1 or (not each and index < len(names) - 1):
            count = "more than one" if each else "no"
            raise ValueError(f"{source} has {count} column {name!r}, among {header[:20]}.")
    return [each[0] if each else None for each in found]


def _reader(
    name: Hashable, options: Sequence[object], plain_number: Callable[[str], str], is_file: bool
) -> Callable[[str], object]:
    """Return a function from a cell's text to one of a variable's `options`."""

    @functools.cache
    def value(text: str) -> object:
        exact = (cell, text) if is_file else (repr, repr(text))
        for spell, wanted in exact, (str, text), (_folded, _folded(text)):
            if found := [option for option in listed(options) if spell(option) == wanted]:
                break
        if not found and is_float(word := plain_number(text.strip())):
            number = int(n) if (n := parse([word]).item()) % 1 == 0 else n
            position = position_of(name, options, number)
            return float(number) if isinstance(options, Interval) else options[position]
        if isinstance(options, Interval):
            raise ValueError(f"{name} must be a number, found {text!r}")
        if len(found) != 1:
            raise ValueError(f"{text!r} must stand for exactly one of {name}'s values, {options}")
        return found[0]

    return value
