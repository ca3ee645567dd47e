"""Kauffman's NK landscapes, and their exact optima."""

import numpy as np

from jaxeda._core import checks
from jaxeda.problems.base import Problem, common_fields
from jaxeda.problems.structured.factor_graphs import FactorGraph, tabulated

MAX_K = 15
MAX_EXACT_K = 8


class NK(FactorGraph, tag="NK"):
    """See `nk`."""


def nk(n: int, k: int, seed: int = 0) -> Problem:
    """Maximise a sum of `n` random tables, the i-th indexed by bits i to i + k on a ring.

    Entries are uniform in [0, 1), drawn from `seed`; `k` is at most 15. float32. Up to k = 8 the
    optimum is exact; beyond that it is unknown.
    """
    n = checks.integer("n", n)
    k = checks.integer("k", k, minimum=0, maximum=min(n - 1, MAX_K))
    rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    grid = 2 ** (24 - (n - 1).bit_length())  # Every sum on this grid is exact in float32.
    tables = rng.integers(0, grid, (n, 2 ** (k + 1))) / grid
    windows = (np.arange(n)[:, None] + np.arange(k + 1)) % n
    optimum = ring_optimum(tables) if k <= MAX_EXACT_K else None
    cubes = tables.astype(np.float32).reshape(n, *[2] * (k + 1))
    lookups, distinct = tabulated(zip(windows.tolist(), cubes, strict=True))
    fields = common_fields(n, "max", np.float32, optimum, 0.5 / grid)
    return NK.of_tables(lookups, np.concatenate(distinct), is_benchmark=True, **fields)


def ring_optimum(tables: np.ndarray) -> float:
    """Return the largest sum of adjacent `tables` `[n, 2 ** (k + 1)]`, by dynamic programming.

    `best[first, last]` is the most that a path from the first k bits to the last k can collect.
    """
    states = tables.shape[1] // 2
    best = np.where(np.eye(states), 0.0, -np.inf)
    for table in tables:
        best = (np.repeat(best, 2, axis=1) + table).reshape(states, 2, states).max(1)
    return float(best.diagonal().max())
