"""Writing a row for each run, as CSV or JSON."""

import csv
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxeda import Result
from jaxeda.cli.report import plain


def check_destination(path: Path, source: str) -> None:
    """Refuse, before any work is done, a file that could not or should not be written."""
    if path.suffix.lower() not in (".csv", ".json"):
        raise ValueError(f"--output must end in .csv or .json, got {path}.")
    if not path.exists():
        path.touch()
        path.unlink()
    elif os.path.exists(source) and path.samefile(source):
        raise ValueError(f"--output would overwrite the problem, {source}.")
    else:
        path.open("a").close()


def write_runs(path: Path, result: Result) -> None:
    """Write the columns of `Result.to_dataframe`, and the sense."""
    columns = {
        name: list(map(plain, values)) if isinstance(values, np.ndarray) else values
        for name, values in result.to_columns().items()
    }
    as_json = path.suffix.lower() == ".json"
    # Spreadsheets and pandas would read an unbroken string of bits as a number, and spoil it.
    spell: Any = (lambda bits: list(map(int, bits))) if as_json else " ".join
    columns["sense"] = [result.sense] * len(columns["seed"])
    columns["best_bits"] = list(map(spell, columns.pop("best_bits")))
    rows = list(zip(*columns.values(), strict=True))
    with path.open("w", newline="", encoding="utf-8") as file:
        if as_json:
            json.dump([dict(zip(columns, row, strict=True)) for row in rows], file)
        else:
            csv.writer(file).writerows([columns, *rows])
