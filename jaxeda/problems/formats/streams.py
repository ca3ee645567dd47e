"""Formats that are a stream of numbers, wherever the lines break."""

import numpy as np

from jaxeda.problems.base import Problem
from jaxeda.problems.benchmarks.nk_landscapes import MAX_K, NK
from jaxeda.problems.formats.lines import Lines
from jaxeda.problems.formats.numbers import Field, Numbers, count_of, size_in
from jaxeda.problems.formats.triples import count_instances
from jaxeda.problems.structured.assignments import assignment
from jaxeda.problems.structured.factor_graphs import tabulated
from jaxeda.problems.structured.knapsacks import knapsack
from jaxeda.problems.structured.rounding import summed_fields
from jaxeda.spaces.permutation import MAX_ITEMS


def read_nk(lines: Lines) -> Problem:
    """DSMGA-II: `n k step`, the tables, the optimum, and a permutation. Windows do not wrap."""
    body = Numbers(lines)
    n, k, step = body.take_line(size_in("bits"), Field("k", (0, MAX_K)), count_of("steps", 1))
    count = -(-n // step)
    tables = body.take(Field("an entry"), count * 2 ** (k + 1), "table entries").reshape(count, -1)
    optimum = body.take(Field("the optimum")).item()
    order = body.take(Field("an index", (0, n - 1)), n, "indices")
    body.finish("numbers")
    if len(np.unique(order)) < n:
        raise body.error("the permutation repeats an index")
    tables = tables.astype(float)
    windows = [order[start : start + k + 1] for start in range(0, n, step)]
    # A window that is cut short reads the first entries of its table.
    cubes = (t[: 2 ** len(w)].reshape([2] * len(w)) for w, t in zip(windows, tables, strict=True))
    lookups, distinct = tabulated(zip(map(list, windows), cubes, strict=True))
    fields = summed_fields(n, "max", tables.ravel(), optimum, None)
    if fields["tolerance"] < 1e-9 * count:  # Files have nine decimals.
        fields = summed_fields(n, "max", tables.ravel(), optimum, 1e-9 * count)
    return NK.of_tables(lookups, np.concatenate(distinct), **fields)


def read_mknap(lines: Lines, instance: int) -> Problem:
    """OR-Library: a count, then for each `n m optimum`, profits, weights and capacities."""
    ((number, words),) = lines.head(1)
    if len(words) == 2 or not words[0].isdecimal():
        other = "OR-Library's mknap2 layout (m n, profits, capacities, weights, optimum)"
        raise lines.error(f"expected the number of instances; {other} is not read", number)
    body = Numbers(lines)
    for index in range(1, count_instances(body, instance) + 1):
        n, m = body.take(size_in("items")).item(), body.take(size_in("constraints")).item()
        optimum = body.take(Field("the optimum")).item()
        profits = body.take(Field("a profit"), n, "profits")
        weights = body.take(Field("a weight"), m * n, "weights").reshape(m, n)
        capacities = body.take(Field("a capacity"), m, "capacities")
        if index == instance:
            problem = knapsack(profits, weights, capacities, optimum=optimum or None)
    body.finish("numbers")
    return problem


def read_qaplib(lines: Lines) -> Problem:
    """QAPLIB: n, and two matrices of that size."""
    body = Numbers(lines)
    n = body.take(Field("the number of items", (2, MAX_ITEMS))).item()
    a, b = (
        body.take(Field("an entry"), n * n, f"entries of the {which} matrix")
        for which in ("first", "second")
    )
    body.finish("numbers")
    return assignment(a.reshape(n, n), b.reshape(n, n))
