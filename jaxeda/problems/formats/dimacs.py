"""Formats whose body is clauses that end in 0: DIMACS CNF, and both weighted forms."""

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.numbers import Field, Numbers, count_of, header, size_in
from jaxeda.problems.structured.clauses import from_literals
from jaxeda.problems.structured.graphs import MAX_NODES

_SIZES = size_in("variables"), count_of("clauses")


def read_cnf(lines: Lines) -> Problem:
    """`p cnf n m`, then m clauses."""
    number, words = _problem_line(lines, "cnf")
    n, m = header(lines, (number, words), *_SIZES)
    body = Numbers(lines, number, clauses=True)
    starts, ends = _bounds(body, body.values == 0, m)
    return from_literals(_literals(body, n, ends), ends - starts, None, n)


def read_wcnf(lines: Lines) -> Problem:
    """`p wcnf n m [top]`, then m clauses that start with a weight. From `top` on, it is hard."""
    number, words = _problem_line(lines, "wcnf")
    n, m, *top = header(lines, (number, words), *_SIZES, *[Field("top")] * (len(words) > 2))
    return _weighted(Numbers(lines, number, clauses=True), n, m, top[0] if top else np.inf)


def read_wcnf2022(lines: Lines) -> Problem:
    """No header; each clause starts with a weight, or with `h` if it is hard."""
    ((number, _),) = lines.head(1)
    return _weighted(Numbers(lines, number - 1, clauses=True), None, None, np.inf)


def _problem_line(lines: Lines, kind: str) -> tuple[int, list[str]]:
    ((number, words),) = lines.head(1)
    if words[:2] != ["p", kind]:
        raise lines.error(f"expected 'p {kind} variables clauses'", number)
    return number, words[2:]


def _weighted(body: Numbers, n: int | None, m: int | None, top: float) -> Problem:
    # Zeros in a row after a clause's end are, in turn, a weight and the end of an empty clause.
    zero, index = body.values == 0, np.arange(len(body.values), dtype=np.int32)
    run = index - np.maximum.accumulate(np.where(zero, -2, index))
    starts, ends = _bounds(body, zero & (run % 2 == 1), m)
    weights = body.values[starts]
    literals = _literals(body, n or MAX_NODES, np.concatenate([starts, ends]))
    return from_literals(literals, ends - starts - 1, np.where(weights >= top, np.inf, weights), n)


def _bounds(body: Numbers, is_end: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of each clause's first number and of its final 0."""
    values, ends = body.values, np.flatnonzero(is_end)
    body.require((values != values) | (values == -np.inf), int, lambda i: f"found {values[i]}")
    starts = np.append(0, ends + 1)
    if count is not None and len(ends) >= count and len(values) > starts[count]:
        raise body.error("more clauses than the header promises", starts[count])
    if starts[-1] < len(body.values):
        raise body.error("the file ends within a clause, which lacks its final 0")
    if count is not None and len(ends) < count:
        raise body.error(f"the file ends after {len(ends):,} of {count:,} clauses")
    return starts[:-1], ends


def _literals(body: Numbers, n: int, others: np.ndarray) -> np.ndarray:
    positions = np.delete(np.arange(len(body.values), dtype=np.int32), others)
    return body.check(Field("a literal", (-n, n)), positions)
