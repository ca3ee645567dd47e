"""Writing what the command saves: a row for each run, and a plot."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxeda import Result, plots
from jaxeda._core import extras
from jaxeda.cli.report import plain
from jaxeda.spaces.frames import records

_SUFFIXES = {"--output": (".csv", ".json"), "--plot": (".png", ".svg", ".pdf")}


def check_destination(flag: str, path: Path, taken: Sequence[str | None]) -> None:
    """Refuse, before any work is done, a file that could not or should not be written."""
    if path.suffix.lower() not in _SUFFIXES[flag]:
        raise ValueError(f"{flag} must end in {' or '.join(_SUFFIXES[flag])}, got {path}.")
    if any(other and path.resolve() == Path(other).resolve() for other in taken):
        raise ValueError(f"{flag} would overwrite the problem or the checkpoint, {path}.")
    if flag == "--plot":
        extras.require("matplotlib.figure", flag)
    is_new = not path.exists()
    path.open("a").close()
    if is_new:
        path.unlink()


def write_plot(path: Path, result: Result, title: str) -> None:
    """Draw the convergence, without a display."""
    figure = extras.require("matplotlib.figure", "--plot").Figure(layout="constrained")
    plots.convergence(result, figure.subplots()).set_title(title, parse_math=False)
    figure.savefig(path)


def write_runs(path: Path, result: Result) -> None:
    """Write the columns of `Result.to_dataframe`, and the sense."""
    columns = {
        name: list(map(plain, values)) if isinstance(values, np.ndarray) else values
        for name, values in result.to_columns().items()
    }
    as_json = path.suffix.lower() == ".json"
    # Spreadsheets and pandas would read an unbroken string of bits as a number, and spoil it.
    spell: Any = list if as_json else lambda numbers: " ".join(map(str, numbers))
    columns["sense"] = [result.sense] * len(columns["seed"])
    for name in filter(columns.__contains__, ("best_point", "best_bits")):
        columns[name] = [spell(map(int, row)) for row in columns.pop(name)]
    with path.open("w", newline="", encoding="utf-8") as file:
        if as_json:
            json.dump(records(columns), file)
        else:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
