"""Formats that hold sums of tables: weighted constraint networks, and UAI's graphical models."""

import math
import re
from collections.abc import Iterator

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.formats.lines import Lines, plain_suffix
from jaxeda.problems.formats.numbers import MAX_TERMS, Field, Numbers, count_of, exact, size_in
from jaxeda.problems.structured.tables import factor_graph
from jaxeda.spaces.encoding import MAX_CATEGORIES

_COUNT, _ARITY = Field("a number of values", (1, MAX_CATEGORIES)), Field("an arity", (0, 32))
_NAME = re.compile(r"\A((?:\s|#.*\n)*)\S+")
_KEYWORD = re.compile(r"(?<!\S)-1\s+([A-Za-z<>=]\S*)")


def read_wcsp(lines: Lines) -> Problem:
    """`name n largest_count m top`, n counts, then m tables as a default and its exceptions."""

    def without_words(first: int, block: str) -> str:
        block = _NAME.sub(r"\1", block) if first == 1 else block
        if "-1" in block and (found := _KEYWORD.search(block)):
            cause = (
                f"global and intensional cost functions, such as {found[1][:60]!r}, are not read"
            )
            raise lines.error(cause, first + block.count("\n", 0, found.start()))
        return block

    def refuse_negative(things: str, count: int = 1) -> None:
        if len(places := np.flatnonzero(body.values[body.position :][:count] < 0)):
            cause = f"a negative number here marks {things}, which are not read"
            raise body.error(cause, body.position + places[0])

    def factors() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        size = 0
        for _ in range(m):
            refuse_negative("shared tables")
            scope = _scope(body, n)
            if (size := size + math.prod(shape := counts[scope].tolist())) > MAX_TERMS:
                cause = f"in full, the tables pass the limit of {MAX_TERMS:,} entries"
                raise body.error(cause, body.position - 1)
            refuse_negative("global and intensional cost functions")
            default = body.take(Field("a default cost"))
            refuse_negative("shared tables")
            fields = [*(Field("a value", (0, count - 1)) for count in shape), Field("a cost")]
            *values, costs = body.take_rows(body.take(count_of("tuples")).item(), "tuples", fields)
            is_hard = (costs := np.append(default, costs)) >= top
            costs = np.where(is_hard, np.inf, exact(np.where(is_hard, 0, costs)))
            table = np.full(shape, costs[0], costs.dtype)
            table.flat[np.ravel_multi_index(values, shape) if shape else slice(1)] = costs[1:]
            yield scope, table
        body.finish("tables")

    body = Numbers(lines, edit=without_words)
    header = size_in("variables"), Field("the largest count"), count_of("tables"), Field("top")
    n, _, m, top = (column.item() for column in body.take_rows(1, "headers", header))
    refuse_negative("interval domains", n)
    counts = body.take(_COUNT, n, "numbers of values")
    return factor_graph(factors(), counts=counts.tolist())


def read_uai(lines: Lines) -> Problem:
    """`MARKOV` or `BAYES`, n, n counts, m, m scopes, then each table's size and entries."""
    ((number, (kind, *_)),) = lines.head(1)
    if other := {".lg": "LG files of logarithms", ".evid": "evidence"}.get(
        plain_suffix(lines.name)
    ):
        raise lines.error(f"only UAI's models are read, and not {other}")
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise lines.error(f"expected MARKOV or BAYES, found {kind[:60]!r}", number)
    body = Numbers(lines, kind)
    n = body.take(size_in("variables")).item()
    counts, factors = body.take(_COUNT, n, "numbers of values"), []
    for scope in [_scope(body, n) for _ in range(body.take(count_of("tables")).item())]:
        size = math.prod(shape := counts[scope].tolist())
        if (stated := body.take(count_of("entries")).item()) != size:
            cause = f"a table of shape {shape} has {size:,} entries, but {stated:,} are promised"
            raise body.error(cause, body.position - 1)
        entries = body.take(Field("an entry"), size, "entries").astype(float)
        if entries.min() < 0:
            cause = "an entry is negative; tables of logarithms, as in LG files, are not read"
            raise body.error(cause, body.position - size + int(entries.argmin()))
        with np.errstate(divide="ignore"):
            factors.append((scope, -np.log(entries).reshape(shape)))
    body.finish("numbers (evidence is not read)")
    return factor_graph(factors, counts=counts.tolist())


def _scope(body: Numbers, n: int) -> np.ndarray:
    arity = body.take(_ARITY, 1, "further scopes").item()
    return body.take(Field("a variable", (0, n - 1)), arity, "variables of a scope")
