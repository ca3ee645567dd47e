"""Users' sums of tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.factor_graphs import FactorGraph, tabulated
from jaxeda.problems.structured.rounding import summed_fields
from jaxeda.problems.structured.terms import summable
from jaxeda.spaces.encoding import MAX_VARIABLES, Encoding


def factor_graph(
    factors: Any,
    sense: Sense = "min",
    *,
    counts: Any = None,
    optimum: float | None = None,
    tolerance: float | None = None,
) -> Problem:
    """Optimise the sum of `table[x[scope]]` over `(scope, table)` pairs.

    A point gives each variable's value, from 0. Whole entries are summed exactly. The worst
    infinity for the `sense` forbids an entry: it adds 1 to the violation, and 0 to the fitness.

    Args:
        factors: the pairs, or `{scope: table}`. A scope lists variables, counted from 0, and its
            table has an axis for each. An empty scope has a single number, a constant.
        sense: "min" or "max".
        counts: each variable's number of values. By default the tables' shapes give them, and a
            variable that is in no scope has two.
        optimum, tolerance: as in `qubo`.

    >>> problem = factor_graph([((0, 1), [[0, 2, 5], [1, np.inf, 0]]), ((1,), [3, 0, 4])])
    >>> points = [[0, 1], [1, 2], [1, 1]]
    >>> problem.evaluate(points).tolist(), problem.violation(points).tolist()
    ([2, 4, 0], [0.0, 0.0, 1.0])
    """
    worst = np.inf if fitness_rules.check_sense(sense) == "min" else -np.inf
    if counts is not None and np.ndim(counts) != 1:
        raise ValueError(f"counts must have a number for each variable, got {counts!r}.")
    known = {} if counts is None else dict(enumerate(counts))
    lookups, tables = tabulated(_checked(factors, known, counts is not None))
    if not known:
        raise ValueError("A factor graph needs at least one variable.")
    # Whole numbers past 2^53 stay exact beside floats, as Python objects.
    is_wide = any(table.dtype.kind != "f" and abs(table).max() >= 2**53 for table in tables)
    kind = object if is_wide else float
    entries = np.concatenate(tables or [np.zeros(0)], dtype=kind, casting="unsafe")
    entries[forbidden := entries == worst] = 0
    if (wrong := ~np.isfinite(wide := entries.astype(float))).any():
        raise ValueError(
            f"A table holds {wide[wrong][0]}. With sense={sense!r}, entries must be finite, "
            f"or {worst} where they are forbidden."
        )
    firsts = np.cumsum([0, *map(len, tables)])[:-1]
    starts = np.concatenate([firsts[:0], *(terms.starts for terms in lookups.values())])
    peaks = np.maximum.reduceat(abs(entries), firsts)[firsts.searchsorted(starts)]
    dtype = summable("The tables' entries", peaks).dtype
    entries = wide if (wide % 1).any() else entries.astype(dtype)
    # A table that several terms share rounds their sum as often.
    repeats = np.delete(peaks, np.unique(starts, return_index=True)[1]).astype(entries.dtype)
    sizes = [known.get(variable, 2) for variable in range(max(known) + 1)]
    space = len(sizes) if set(sizes) == {2} else Encoding.categorical(len(sizes), sizes)
    fields = summed_fields(space, sense, np.append(entries, repeats), optimum, tolerance)
    return FactorGraph.of_tables(lookups, entries, forbidden, **fields)


def _checked(
    factors: Any, counts: dict[int, int], is_complete: bool
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield each scope and its table, and note in `counts` the variables that are new."""
    last = len(counts) - 1 if is_complete else MAX_VARIABLES - 1
    for index, factor in enumerate(factors.items() if isinstance(factors, Mapping) else factors):
        pair = tuple(factor) if isinstance(factor, Iterable) else ()
        if len(pair) != 2 or not isinstance(pair[0], Iterable) or isinstance(pair[0], set):
            raise TypeError(f"Factor {index} must be a scope and a table, such as ((0,), [1, 5]).")
        scope = [checks.integer(f"A variable of factor {index}", v, 0, last) for v in pair[0]]
        table = fitness_rules.host_numbers(f"The entries of factor {index}", pair[1])
        if table.ndim != len(scope) or not table.size:
            raise ValueError(
                f"Factor {index} needs a table with an axis for each of its {len(scope)} "
                f"variables, and none empty, got shape {table.shape}."
            )
        for variable, count in zip(scope, table.shape, strict=True):
            if counts.setdefault(variable, count) != count:
                raise ValueError(
                    f"Variable {variable} has {counts[variable]} values, "
                    f"but the table of factor {index} gives it {count}."
                )
        yield scope, table
