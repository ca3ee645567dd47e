"""Reading problems from files."""

import os
from collections.abc import Callable

from jaxeda import _checks, _fitness
from jaxeda._fitness import Sense
from jaxeda.problems.base import Problem
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.maxcut import read_maxcut

FORMATS: dict[str, Callable[[Lines, int, Sense | None], Problem]] = {"maxcut": read_maxcut}


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    instance: int = 1,
    sense: Sense | None = None,
) -> Problem:
    """Read a problem from a UTF-8 text file.

    Args:
        path: the file.
        format: "maxcut". It must be given: QUBO files have the same grammar and another objective.
        instance: which problem to take from a file of several, from 1.
        sense: "max" or "min", in place of the format's own.

    Raises:
        ValueError: if the file is damaged, naming the line and the cause.
    """
    instance = _checks.integer("instance", instance)
    sense = None if sense is None else _fitness.check_sense(sense)
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        if format not in FORMATS:
            cause = (
                "its content does not settle its format"
                if format is None
                else f"unknown format {format!r}"
            )
            raise ValueError(f"{path}: {cause}. Give the format, one of: {', '.join(FORMATS)}.")
        return FORMATS[format](Lines(os.fspath(path), file), instance, sense)
