"""The tools of an experiment: a comparison in one table, and the smallest population that works."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core import checks, extras
from jaxeda.algorithms import Algorithm
from jaxeda.algorithms.base import check_algorithm
from jaxeda.batch.api import solve_by
from jaxeda.batch.job import Callback, progress_bar
from jaxeda.loop.limits import population_size
from jaxeda.loop.result import Result
from jaxeda.loop.summary import Summary
from jaxeda.problems import Problem

Family = Callable[[int], Problem]

_LIKELY_POPULATION = 4096  # That a bisection reaches.


def compare(
    problems: Mapping[str, Problem | Family],
    algorithms: Mapping[str, Algorithm],
    *,
    sizes: Sequence[int] | None = None,
    population_sizes: Sequence[int] | None = None,
    seeds: int | Sequence[int] = 32,
    progress: bool = False,
    **options: Any,
) -> Any:
    """Solve every problem with every algorithm, and return a pandas DataFrame with a row for each.

    Args:
        problems: by name: a problem, a stack, whose runs are pooled, or a function of a size.
        algorithms: by name.
        sizes: to call those functions with.
        population_sizes: to try in each algorithm that has one.
        seeds, options: as in `solve`.
        progress: show a bar over the rows.

    Returns:
        Columns `problem`, `num_bits`, `algorithm`, `population_size`, `runs`, `success_rate`,
        `evaluations_per_success` (both with `_low` and `_high`, their 95% intervals),
        `median_fitness`, `mean_evaluations` and `seconds`, which includes compilation. With a
        `history`, each row has its `result` too, and `plots.convergence` takes the table.
    """
    pandas = extras.require("pandas", "compare")
    for name, value in ("problems", problems), ("algorithms", algorithms):
        if not isinstance(value, Mapping):
            raise TypeError(f"{name} must be a dictionary by name, got {type(value).__name__}.")
    instances = [
        (name, p) for name, each in problems.items() for p in _instances(name, each, sizes)
    ]
    sized = [(name, a) for name, each in algorithms.items() for a in _sized(each, population_sizes)]
    cells = list(itertools.product(instances, sized))
    rows, largest = [], max(() if population_sizes is None else population_sizes, default=0)
    with progress_bar(len(cells), progress, "rows") as bar:
        for (problem_name, problem), (algorithm_name, algorithm) in cells:
            started = time.perf_counter()
            result = _solve(problem, algorithm, largest, seeds=seeds, **options)
            labels = {
                "problem": problem_name,
                "num_bits": problem.num_bits,
                "algorithm": algorithm_name,
                "population_size": population_size(algorithm, problem.context),
                "seconds": time.perf_counter() - started,
            }
            kept = {} if result.history is None else {"result": result}
            rows.append(labels | _statistics(result) | kept)
            bar.update()
    return pandas.DataFrame(rows)


class Bisection(NamedTuple):
    """The smallest good `population_size`, its `result`, and the success of each size `tried`."""

    population_size: int
    result: Result
    tried: dict[int, float]


def bisect_population(
    problem: Problem,
    algorithm: Algorithm,
    *,
    success_rate: float = 0.95,
    smallest: int = 32,
    largest: int = 1_000_000,
    precision: float = 0.1,
    seeds: int | Sequence[int] = 40,
    **options: Any,
) -> Bisection:
    """Find the smallest population at which at least `success_rate` of the runs reach the target.

    It doubles the size from `smallest` until that holds, and then halves the gap to the last size
    that failed until it is within `precision`, as a share. `seeds` and
    `options` are as in `solve`; use a budget in generations.

    Raises:
        ValueError: if there is no target, or if `largest` fails too.
    """
    wanted = checks.ratio("success_rate", success_rate)
    precision = checks.ratio("precision", precision)
    high = checks.integer("smallest", smallest, maximum=checks.integer("largest", largest))
    high = max(high, getattr(algorithm, "num_selected", None) or 1)
    if not hasattr(check_algorithm(algorithm), "population_size"):
        raise TypeError(f"{type(algorithm).__name__} has no population_size to search for.")
    if options.get("target") is None and not np.all(problem.has_optimum):
        raise ValueError("This problem's optimum is unknown: give a target.")
    results: dict[int, Result] = {}

    def succeeds(size: int) -> bool:
        sized = algorithm.replace(population_size=size)
        results[size] = _solve(
            problem, sized, min(_LIKELY_POPULATION, largest), seeds=seeds, **options
        )
        return bool(results[size].success.mean() >= wanted)

    low = high
    while not succeeds(high):
        if high >= largest:
            rate = results[high].success.mean()
            raise ValueError(
                f"Even a population of {largest:,} succeeds in only {rate:.0%} of runs."
            )
        low, high = high, min(2 * high, largest)
    while high - low > max(1, precision * low):
        middle = (low + high) // 2
        low, high = (low, middle) if succeeds(middle) else (middle, high)
    tried = {size: float(results[size].success.mean()) for size in sorted(results)}
    return Bisection(high, results[high], tried)


def _solve(
    problem: Problem,
    algorithm: Algorithm,
    largest: int,
    /,
    progress: bool = False,
    callback: Callback | None = None,
    **options: Any,
) -> Result:
    """As `solve`, sharing a program with the populations up to the `largest`, if that is cheap."""
    return solve_by(
        lambda job: job.run(progress, callback), problem, algorithm, largest=largest, **options
    )


def _instances(name: str, given: Problem | Family, sizes: Sequence[int] | None) -> list[Problem]:
    if not callable(given):
        return [given]
    if sizes is None:
        raise ValueError(f"The problem {name!r} is a function of its size: give sizes.")
    return list(map(given, sizes))


def _sized(algorithm: Algorithm, sizes: Sequence[int] | None) -> list[Algorithm]:
    if not hasattr(check_algorithm(algorithm), "population_size") or sizes is None:
        return [algorithm]
    return [algorithm.replace(population_size=size) for size in sizes]


def _statistics(result: Result) -> dict[str, Any]:
    summary: Summary = result.pooled().summary()
    return {
        "runs": summary.runs,
        "success_rate": summary.success_rate,
        "success_rate_low": summary.success_interval[0],
        "success_rate_high": summary.success_interval[1],
        "evaluations_per_success": summary.evaluations_per_success,
        "evaluations_per_success_low": summary.evaluations_interval[0],
        "evaluations_per_success_high": summary.evaluations_interval[1],
        "median_fitness": summary.fitness_quantiles[0.5],
        "mean_evaluations": result.evaluations.mean(),
    }
