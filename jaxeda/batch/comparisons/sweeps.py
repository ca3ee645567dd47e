"""Every algorithm on every problem, in one table."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxeda._core import checks, extras, fitness_rules
from jaxeda.algorithms import Algorithm
from jaxeda.algorithms.base import check_algorithm
from jaxeda.batch.api import solve_by
from jaxeda.batch.comparisons.tables import summary_columns
from jaxeda.batch.job import Callback, progress_bar
from jaxeda.loop.limits import population_size
from jaxeda.loop.result import Result
from jaxeda.problems.base import Problem, check_problem
from jaxeda.spaces.frames import records

Family = Callable[[int], Problem]
Populations = Sequence[int] | Callable[[int], int | Sequence[int]] | None


def compare(
    problems: Mapping[str, Problem | Family],
    algorithms: Mapping[str, Algorithm],
    *,
    sizes: Sequence[int] | None = None,
    population_sizes: Populations = None,
    seeds: int | Sequence[int] = 32,
    per_run: bool = False,
    progress: bool = False,
    **options: Any,
) -> Any:
    """Solve every problem with every algorithm, and return a pandas DataFrame with a row for each.

    Args:
        problems: by name: a problem, a stack, whose runs are pooled, or a function of a size.
        algorithms: by name.
        sizes: to call those functions with.
        population_sizes: to try in each algorithm that has one; or a function of `n` that gives
            one size or several.
        seeds, options: as in `solve`.
        per_run: give a row for each run, as `rank_test` needs.
        progress: show a bar over the calls of `solve`.

    Returns:
        Columns `problem`, `n` (one of `sizes`, or a fixed problem's number of variables),
        `num_bits`, `algorithm` and `population_size`. Then `runs`, `success_rate`,
        `evaluations_per_success` (both with `_low` and `_high`, their 95% intervals),
        `median_fitness`, `mean_evaluations` and `seconds`, which includes compilation. With
        `per_run`, instead of those: `instance`, the columns of `Result.to_dataframe` up to
        `best_bits`, `sense`, `has_target` and `noisy`. With a `history`, each row has its
        `result` too, for `plots` and `history_table`.
    """
    pandas, per_run = extras.require("pandas", "compare"), checks.switch("per_run", per_run)
    for name, value in ("problems", problems), ("algorithms", algorithms):
        if not isinstance(value, Mapping):
            raise TypeError(f"{name} must be a dictionary by name, got {type(value).__name__}.")
    cells = []
    for labels, problem in at_each_size(problems, sizes):
        populations = _populations(population_sizes, labels["n"])
        for name, algorithm in algorithms.items():
            for sized in _sized(algorithm, populations):
                size = population_size(sized, problem.context)
                own = {"algorithm": name, "population_size": size}
                cells.append((labels | own, problem, sized, max(populations or [0])))
    rows = []
    with progress_bar(len(cells), progress, "rows") as bar:
        for labels, problem, algorithm, largest in cells:
            started = time.perf_counter()
            result = solve_in_sweep(problem, algorithm, largest, seeds=seeds, **options)
            if per_run:
                rows += [labels | run for run in _run_rows(result, problem)]
            else:
                seconds = time.perf_counter() - started
                rows.append(labels | {"seconds": seconds} | summary_row(result))
            bar.update()
    return pandas.DataFrame(rows)


def at_each_size(
    problems: Mapping[str, Problem | Family], sizes: Sequence[int] | None
) -> list[tuple[dict[str, Any], Problem]]:
    """Return each problem at each size, after the columns that name it."""
    found = []
    for name, given in problems.items():
        if not callable(given):
            found.append((name, len(check_problem(given).space.counts), given))
        elif sizes is None:
            raise ValueError(f"The problem {name!r} is a function of its size: give sizes.")
        else:
            found += [(name, n, check_problem(given(n))) for n in sizes]
    return [({"problem": name, "n": n, "num_bits": p.num_bits}, p) for name, n, p in found]


def solve_in_sweep(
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


def summary_row(result: Result) -> dict[str, Any]:
    """Return the statistics of all the runs, and the result if it has a history."""
    row = summary_columns(result.pooled().summary())
    row["mean_evaluations"] = result.evaluations.mean()
    return row if result.history is None else row | {"result": result}


def _run_rows(result: Result, problem: Problem) -> list[dict[str, Any]]:
    """Return a row for each run. Variables get no columns, since problems have different ones."""
    columns = result.replace(_encoding=None).to_columns()
    columns["has_target"] = np.ravel(result.has_target)
    if result.history is not None:
        columns["result"] = result.pooled()._instances()
    shared = {"sense": ", ".join(fitness_rules.each_sense(result.sense)), "noisy": problem.noisy}
    return [{"instance": 0} | run | shared for run in records(columns)]


def _populations(given: Populations, n: int) -> list[int] | None:
    """Return the distinct population sizes to try on a problem of size `n`."""
    if given is None:
        return None
    sizes: Any = given(n) if callable(given) else given
    each = sizes if np.iterable(sizes) else [sizes]
    return list(dict.fromkeys(checks.integer("Each of population_sizes", size) for size in each))


def _sized(algorithm: Algorithm, sizes: Sequence[int] | None) -> list[Algorithm]:
    if not hasattr(check_algorithm(algorithm), "population_size") or sizes is None:
        return [algorithm]
    return [algorithm.replace(population_size=size) for size in sizes]
