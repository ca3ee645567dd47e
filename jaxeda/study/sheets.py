"""A study's table as CSV that is safe in a spreadsheet, and back."""

import csv
import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxeda._core.saved_format import Destination


def cell(value: object) -> str:
    """Return a value's text. What a spreadsheet would compute gets a leading `'`."""
    if isinstance(value, int | float | np.number):
        return str(value) if value == value else ""
    return re.sub(r"^(?=\s*[=+\-@]|[\t\r'])", "'", str(value))


def write(path: Destination, columns: dict[Any, list[Any]]) -> None:
    """Write a header and the rows."""
    with open(path, "w", newline="", encoding="utf-8-sig") as file:
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        csv.writer(file).writerows(map(cell, row) for row in rows)


def read(path: Destination) -> dict[str, list[str]]:
    """Return the text of each column, by that of its header."""
    with open(path, newline="", encoding="utf-8-sig") as file:
        header, *rows = [row for row in csv.reader(file) if any(row)] or [[]]
    if len(set(header)) < len(header) or any(len(row) != len(header) for row in rows):
        raise ValueError(f"{path} needs a header of distinct names, and as many cells in each row.")
    return {name: [row[index] for row in rows] for index, name in enumerate(header)}


def numbers(name: object, texts: list[str]) -> list[float]:
    """Return a column of measurements, with NaN for an empty cell."""
    try:
        return [float(text.strip() or "nan") for text in texts]
    except ValueError as error:
        raise ValueError(f"The column {name!r} must hold numbers: {error}.") from None


def values(name: object, options: Sequence[Any], texts: list[str]) -> list[Any]:
    """Undo `cell` for a column of a variable that has these `options`."""

    @functools.cache
    def value(text: str) -> Any:
        if isinstance(options, range):
            found = [int(text)] if re.fullmatch(r"\s*-?\d+\s*", text) else []
        else:
            found = [option for option in options if cell(option) == text]
            found = found or [option for option in options if _is_retyped(option, text)]
        if len(found) != 1:
            raise ValueError(f"{text!r} must stand for exactly one of {name}'s values, {options}.")
        return found[0]

    return list(map(value, texts))


def _is_retyped(option: object, text: str) -> bool:
    """Whether a spreadsheet may have saved it so: as TRUE, as 1 for 1.0, or without the `'`."""
    if isinstance(option, bool):
        return text.lower() == str(option).lower()
    if isinstance(option, int | float):
        return bool(re.fullmatch(r"-?\d*\.?\d+([eE][-+]?\d+)?", text)) and float(text) == option
    return text == str(option)
