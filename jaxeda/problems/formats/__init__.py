"""Reading problems from files."""

import functools
import os
from collections.abc import Callable

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda.problems.base import Problem
from jaxeda.problems.formats import dimacs, streams, triples
from jaxeda.problems.formats.inference import CSV_OBJECTIVES, csv_formats, text_formats
from jaxeda.problems.formats.lines import Lines, open_lines
from jaxeda.problems.formats.spreadsheets import Sheet, is_csv
from jaxeda.problems.structured import quadratic


def _read_csv(objective: str, layout: str, lines: Lines) -> Problem:
    graph = getattr(Sheet(lines), layout)(undirected=objective != "qubo")
    return getattr(quadratic, objective)(graph)


_ONE_INSTANCE: dict[str, Callable[[Lines], Problem]] = {
    "maxcut": triples.read_maxcut,
    "biqmac_sparse": triples.read_biqmac_sparse,
    "qbsolv": triples.read_qbsolv,
    "cnf": dimacs.read_cnf,
    "wcnf": dimacs.read_wcnf,
    "wcnf2022": dimacs.read_wcnf2022,
    "ising_dsmga": triples.read_ising_dsmga,
    "ising_p3": triples.read_ising_p3,
    "nk": streams.read_nk,
} | {
    f"{objective}_{layout}": functools.partial(_read_csv, objective, layout)
    for objective in CSV_OBJECTIVES
    for layout in ("matrix", "edges")
}
_MANY_INSTANCES: dict[str, Callable[[Lines, int], Problem]] = {
    "orlib_bqp": triples.read_orlib_bqp,
    "mknap": streams.read_mknap,
}
FORMATS = sorted({*_ONE_INSTANCE, *_MANY_INSTANCES, *CSV_OBJECTIVES})


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    instance: int = 1,
    sense: Sense | None = None,
) -> Problem:
    """Read a problem from a UTF-8 text file, which may be compressed as `.gz` or `.xz`.

    Args:
        path: the file.
        format: "maxcut", "orlib_bqp", "biqmac_sparse", "qbsolv", "cnf", "wcnf", "wcnf2022",
            "ising_dsmga", "ising_p3", "nk" or "mknap". For CSV, "qubo", "maxcut" or "ising", with
            "_matrix" or "_edges" added where both would fit. Needed only where the content does
            not settle it.
        instance: which problem to take from a file of several, from 1.
        sense: "max" or "min", in place of the format's own. A qbsolv file, and a QUBO in CSV,
            state none and are minimised. `problem.sense` says which holds.

    Raises:
        ValueError: if the file is damaged, naming the line and the cause.
    """
    instance = checks.integer("instance", instance)
    sense = None if sense is None else fitness_rules.check_sense(sense)
    if format is not None and format not in FORMATS:
        raise ValueError(f"Unknown format {format!r}: choose from {', '.join(FORMATS)}.")
    with open_lines(path) as lines:
        format = _settle(lines, format)
        if format in _MANY_INSTANCES:
            return _MANY_INSTANCES[format](lines, instance).with_sense(sense)
        if instance != 1:
            raise lines.error(
                f"a {format} file holds one instance, so there is no instance {instance}"
            )
        return _ONE_INSTANCE[format](lines).with_sense(sense)


def _settle(lines: Lines, format: str | None) -> str:
    """Return the one format that the file and the user's word leave."""
    if format in (None, *CSV_OBJECTIVES) and is_csv(lines):
        choices = csv_formats(Sheet(lines), format)
    elif format in ("qubo", "ising"):
        family = "qbsolv", "orlib_bqp", "biqmac_sparse"
        names = family if format == "qubo" else ("ising_dsmga", "ising_p3")
        choices = [name for name in text_formats(lines) if name in names]
    else:
        choices = [format] if format else text_formats(lines)
    if len(choices) == 1:
        return choices[0]
    cause = "its content does not settle its format" if choices else "its format is not recognised"
    raise lines.error(f"{cause}. Give the format, one of: {', '.join(choices or FORMATS)}")
