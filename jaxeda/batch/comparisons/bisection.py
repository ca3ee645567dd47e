"""The smallest population that works, for one problem or at each of several sizes."""

import bisect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core import checks, extras
from jaxeda.algorithms import Algorithm
from jaxeda.algorithms.base import check_algorithm
from jaxeda.batch.comparisons.sweeps import Family, at_each_size, solve_in_sweep, summary_row
from jaxeda.loop.result import Result
from jaxeda.problems import Problem

_LIKELY_POPULATION = 4096  # That a bisection reaches.


class Bisection(NamedTuple):
    """The smallest good `population_size`, its `result`, and the success of each size `tried`."""

    population_size: int
    result: Result
    tried: dict[int, float]


class _NoPopulation(ValueError):
    """No population up to the largest succeeds often enough."""


def bisect_population(
    problem: Problem | Family | Mapping[str, Problem | Family],
    algorithm: Algorithm | Mapping[str, Algorithm],
    *,
    sizes: Sequence[int] | None = None,
    success_rate: float = 0.95,
    smallest: int = 32,
    largest: int = 1_000_000,
    precision: float = 0.1,
    seeds: int | Sequence[int] = 40,
    **options: Any,
) -> Any:
    """Find the smallest population at which at least `success_rate` of the runs reach the target.

    It doubles the size from `smallest` until that holds, and then halves the gap to the last size
    that failed until it is within `precision`, as a share. `seeds` and `options` are as in
    `solve`; use a budget in generations.

    With `sizes`, `problem` is a function of a size, and each search starts its doubling near the
    answer for the size before. Problems and algorithms may also be dictionaries, as in `compare`.

    Returns:
        A `Bisection`; or, with `sizes` or a dictionary, a DataFrame with `compare`'s statistics at
        each `population_size`, and `largest_failed`, the next smaller one tried. That is NaN if
        `smallest` succeeded. A search that fails gives a warning, and a row of NaN.

    Raises:
        ValueError: if there is no target, or if `largest` fails too and the answer is no table.
    """
    wanted = checks.ratio("success_rate", success_rate)
    precision = checks.ratio("precision", precision)
    smallest = checks.integer("smallest", smallest, maximum=checks.integer("largest", largest))
    budget, shared = options.get("max_evaluations") or math.inf, min(_LIKELY_POPULATION, largest)
    if sizes is not None and not any(map(callable, _by_name(problem).values())):
        raise TypeError("With sizes, give a function of a size, such as problems.onemax.")
    problems, algorithms = at_each_size(_by_name(problem), sizes), _by_name(algorithm)
    for each in algorithms.values():
        if not hasattr(check_algorithm(each), "population_size"):
            raise TypeError(f"{type(each).__name__} has no population_size to search for.")
    if options.get("target") is None and not all(np.all(p.has_optimum) for _, p in problems):
        raise ValueError("This problem's optimum is unknown: give a target.")

    def search(problem: Problem, algorithm: Algorithm, guess: int) -> Bisection:
        def solve(size: int) -> Result:
            sized = algorithm.replace(population_size=size)
            return solve_in_sweep(problem, sized, shared, seeds=seeds, **options)

        doublings = [max(smallest, getattr(algorithm, "num_selected", None) or 1)]
        while doublings[-1] < min(largest, budget):  # A generation must fit in the budget.
            doublings.append(int(min(2 * doublings[-1], largest, budget)))
        return _bisect(solve, doublings, guess, wanted, precision)

    if sizes is None and isinstance(problem, Problem) and isinstance(algorithm, Algorithm):
        return search(problem, algorithm, 0)
    return _tabulate(search, problems, algorithms)


def _bisect(
    solve: Callable[[int], Result],
    doublings: list[int],
    guess: int,
    wanted: float,
    precision: float,
) -> Bisection:
    """Find two neighbours in `doublings` that fail and succeed, from below `guess`, and bisect."""
    results: dict[int, Result] = {}

    def succeeds(size: int) -> bool:
        if size not in results:
            results[size] = solve(size)
        return bool(results[size].success.mean() >= wanted)

    # A budget in evaluations can starve large populations, so the skipped ones get a try too.
    start = max(bisect.bisect_left(doublings, guess) - 1, 0)
    high = next(filter(succeeds, doublings[start:] + doublings[:start]), None)
    if high is None:
        rate = results[doublings[-1]].success.mean()
        raise _NoPopulation(
            f"Even a population of {doublings[-1]:,} succeeds in only {rate:.0%} of runs."
        )
    low = high
    for low in reversed(doublings[: doublings.index(high)]):
        if not succeeds(low):
            break
        high = low
    while high - low > max(1, precision * low):
        middle = (low + high) // 2
        low, high = (low, middle) if succeeds(middle) else (middle, high)
    tried = {size: float(results[size].success.mean()) for size in sorted(results)}
    return Bisection(high, results[high], tried)


def _tabulate(
    search: Callable[[Problem, Algorithm, int], Bisection],
    problems: list[tuple[dict[str, Any], Problem]],
    algorithms: Mapping[str, Algorithm],
) -> Any:
    """Return a row for each search. Once there is work to lose, an error only gives a warning."""
    pandas = extras.require("pandas", "A table of bisections")
    rows: list[dict[str, Any]] = []
    guesses: dict[tuple[str, str], int] = {}
    for labels, problem in problems:
        for name, algorithm in algorithms.items():
            row = labels | {"algorithm": name, "population_size": np.nan, "largest_failed": np.nan}
            curve = labels["problem"], name
            try:
                size, result, tried = search(problem, algorithm, guesses.get(curve, 0))
            except ValueError as error:  # Such as a population that does not fit in memory.
                if not rows and not isinstance(error, _NoPopulation):
                    raise
                warnings.warn(f"{name} on {curve[0]}, n = {labels['n']}: {error}", stacklevel=3)
            else:
                failed = max((each for each in tried if each < size), default=np.nan)
                row |= {"population_size": size, "largest_failed": failed} | summary_row(result)
                guesses[curve] = size
            rows.append(row)
    return pandas.DataFrame(rows)


def _by_name(given: Any) -> Mapping[str, Any]:
    """Return a dictionary as it is, and name anything else after its function or class."""
    if isinstance(given, Mapping):
        return given
    return {getattr(given, "__name__", type(given).__name__): given}
