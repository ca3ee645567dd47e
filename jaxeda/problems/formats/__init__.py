"""Reading problems from files."""

import os
from collections.abc import Callable, Sequence

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda.problems.base import Problem
from jaxeda.problems.formats import dimacs, networks, streams, triples
from jaxeda.problems.formats.arrays import is_array
from jaxeda.problems.formats.edge_lists import Options
from jaxeda.problems.formats.inference import possible_formats
from jaxeda.problems.formats.lines import Lines, open_lines
from jaxeda.problems.formats.objectives import LAYOUTS, OBJECTIVES, read_coefficients
from jaxeda.problems.structured.potts_models import colouring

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
    "qaplib": streams.read_qaplib,
    "wcsp": networks.read_wcsp,
    "uai": networks.read_uai,
}
_MANY_INSTANCES: dict[str, Callable[[Lines, int], Problem]] = {
    "orlib_bqp": triples.read_orlib_bqp,
    "mknap": streams.read_mknap,
}
_LAID_OUT = [f"{objective}_{layout}" for objective in OBJECTIVES for layout in LAYOUTS]
_FAMILIES = {"qubo": ("qbsolv", "orlib_bqp", "biqmac_sparse"), "ising": ("ising_dsmga", "ising_p3")}
FORMATS = sorted({*_ONE_INSTANCE, *_MANY_INSTANCES, *OBJECTIVES, *_LAID_OUT, "colouring"})


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    instance: int = 1,
    sense: Sense | None = None,
    *,
    num_colours: int | None = None,
    header: bool | None = None,
    columns: Sequence[str | int] | None = None,
    comments: bool | None = None,
    labels: bool | None = None,
    fields: bool | None = None,
    decimal: str | None = None,
) -> Problem:
    """Read a problem from UTF-8 text or `.npy`, which may be compressed as `.gz`, `.xz` or `.bz2`.

    The keywords from `header` on are for tables. Left at None, the content decides; a file that
    has two readings is refused, with the keyword that settles it.

    Args:
        path: the file.
        format: "maxcut", "orlib_bqp", "biqmac_sparse", "qbsolv", "cnf", "wcnf", "wcnf2022",
            "ising_dsmga", "ising_p3", "nk", "mknap", "qaplib", "wcsp" or "uai". For a DIMACS graph:
            "colouring" or "maxcut". For a table, Matrix Market or `.npy`: "qubo", "maxcut" or
            "ising", with "_matrix" or "_edges" added where both would fit.
            Needed only where the content does not settle it.
        instance: which problem to take from a file of several, from 1.
        sense: "max" or "min", in place of the format's own. A qbsolv file, and a QUBO in a table,
            state none and are minimised. `problem.sense` says which holds.
        num_colours: how many colours a DIMACS graph may take. It implies "colouring".
        header: whether the first row names the columns.
        columns: those of an edge list's two nodes and, optionally, its weight: by name, or by
            position from 0.
        comments: whether lines that start with `#` are comments.
        labels: whether an edge list's nodes stay text, in the order in which they appear. If
            False, they are whole numbers, however they are spelled.
        fields: whether an Ising model's entries (i, i) are its fields, and not constants.
        decimal: "." or ",", the decimal mark. The other then marks thousands.

    Raises:
        ValueError: if the file is damaged or ambiguous, naming the line and the cause.
    """
    instance = checks.integer("instance", instance)
    sense = None if sense is None else fitness_rules.check_sense(sense)
    if format is not None and format not in FORMATS:
        raise ValueError(f"Unknown format {format!r}: choose from {', '.join(FORMATS)}.")
    if num_colours is not None:
        num_colours, format = checks.integer("num_colours", num_colours, 2), format or "colouring"
    if (format == "colouring") != (num_colours is not None):
        raise ValueError(
            'The format "colouring" needs num_colours= (--num-colours), and no other takes it.'
        )
    switches = {"header": header, "comments": comments, "labels": labels, "fields": fields}
    for name, value in switches.items():
        if value is not None and not isinstance(value, bool):
            raise TypeError(f"{name} must be True, False or None, got {value!r}.")
    if columns is not None and (isinstance(columns, str | int) or len(columns) not in (2, 3)):
        raise ValueError(f"columns must be two nodes and, optionally, a weight, got {columns!r}.")
    columns = None if columns is None else tuple(columns)
    options = Options(header, columns, comments, labels, fields, decimal)
    with open_lines(path) as lines:
        return _read(lines, format, instance, num_colours, options).with_sense(sense)


def _read(
    lines: Lines, format: str | None, instance: int, num_colours: int | None, options: Options
) -> Problem:
    given = [name for name, value in options._asdict().items() if value is not None]
    if is_array(lines) and format in (None, *OBJECTIVES, *_LAID_OUT):
        kind, given = None, [name for name in given if name != "fields"]
    elif (kind := _text_format(lines, format, is_table=bool(given))) is None:
        given = []
    if given:
        what = f"a {kind} file" if kind else "arrays"
        raise lines.error(f"{given[0]}= (--{given[0]}) is for tables, not {what}")
    if kind in _MANY_INSTANCES:
        return _MANY_INSTANCES[kind](lines, instance)
    if instance != 1:
        raise lines.error(f"the file holds one instance, so there is no instance {instance}")
    if num_colours is not None:
        return colouring(dimacs.read_graph(lines), num_colours)
    return _ONE_INSTANCE[kind](lines) if kind else read_coefficients(lines, format, options)


def _text_format(lines: Lines, format: str | None, is_table: bool) -> str | None:
    """Return the one format that the file and the user's word leave, or None for a table."""
    found = possible_formats(lines, format) if format in (None, *OBJECTIVES) else [format or ""]
    if format in _LAID_OUT or found is None or (is_table and not found):
        return None
    if not lines.head(1):
        raise lines.error("the file has no data")
    choices = [name for name in found if name in _FAMILIES.get(format or "", FORMATS)]
    if len(choices) != 1 and format != "maxcut":
        cause = f"its format is not recognised. Give the format, one of: {', '.join(FORMATS)}"
        raise lines.unsettled(choices) if choices else lines.error(cause)
    return "maxcut" if format == "maxcut" else choices[0]
