"""The best fitness of each run against its evaluations: as arrays, and as one long table."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxeda._core import extras, fitness_rules
from jaxeda._core.saved_format import Destination
from jaxeda.batch.comparisons import tables
from jaxeda.loop.result import Result
from jaxeda.study import sheets

Results = Result | Mapping[str, Result]


class Runs(NamedTuple):
    """Runs of one algorithm on one instance.

    Attributes:
        labels: their values in a comparison's columns, or just a name as "algorithm".
        result: a `Result` `[runs]`; or, from a table of runs without results, their rows.
    """

    labels: tables.Labels
    instance: int
    result: Any

    @property
    def instance_key(self) -> tuple[Any, ...]:
        """What runs share if they are on the same instance of the same problem."""
        return *map(self.labels.get, tables.PROBLEM), self.instance

    @property
    def sign(self) -> int:
        """The factor that makes a better fitness higher."""
        return 1 if self.result.sense == "max" else -1

    def steps(self, warn: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return rising evaluations `[runs, k]`, and the best fitness, the worst until feasible.

        They are the ends of the history's generations, the run's best point, and its end.
        """
        if (history := getattr(result := self.result, "history", None)) is None:
            raise ValueError("This needs a history: solve or compare with history=True.")
        if warn and np.any(result.evaluations_to_best > history.evaluations[:, -1]):
            message = "Some runs improved after their history ended: raise history to see when."
            warnings.warn(message, stacklevel=2)
        spent = np.column_stack(
            [history.evaluations, result.evaluations_to_best, result.evaluations]
        )
        fitness = np.column_stack([history.best_fitness, *[result.best_fitness] * 2]).astype(float)
        feasible = np.column_stack([history.feasible, *[result.feasible] * 2])
        fitness[~feasible] = -self.sign * np.inf
        order = np.argsort(spent, kind="stable")
        return np.take_along_axis(spent, order, 1), np.take_along_axis(fitness, order, 1)

    def hitting_times(self, targets: np.ndarray | None) -> np.ndarray:
        """Return evaluations `[runs, targets]`, infinite if unreached. None is the runs' own."""
        if targets is None:
            return np.where(self.result.success, self.result.evaluations_to_best, np.inf)[:, None]
        runs = zip(*self.steps(), strict=True)
        if fitness_rules.is_float(dtype := self.result.best_fitness.dtype):
            targets = targets.astype(dtype)  # So 0.7 reaches 0.7 in any precision.
        gains = self.sign * targets.astype(float)
        return np.array(
            [np.append(s, np.inf)[np.searchsorted(self.sign * f, gains)] for s, f in runs]
        )


def by_name(results: Results) -> dict[str | None, Result]:
    """Return results on the host. A single one has no name."""
    named: Mapping[Any, Any] = results if isinstance(results, Mapping) else {None: results}
    if not all(isinstance(result, Result) for result in named.values()):
        raise TypeError("Expected a Result, or a dictionary of them by name.")
    return {name: result._map(jax.device_get) for name, result in named.items()}


def split(results: Results) -> list[Runs]:
    """Split one result, several by name, or a table of `compare`, by algorithm and instance."""
    table: Any = results
    if not hasattr(table, "columns"):
        found = [({"algorithm": name}, 0, result) for name, result in by_name(results).items()]
    else:
        found = [
            ({key: row[key] for key in tables.NAMES if key in row}, row.get("instance", 0), result)
            for row in table.to_dict("records")
            if isinstance(result := row.get("result"), Result)
        ]
        if not found and "success" in table and len(table):
            return [Runs(labels, 0, rows) for labels, rows in tables.groups(table)]
    if not found:
        raise ValueError("There are no results here: a table needs compare's history=True.")
    return [
        Runs(labels, first + index, each.pooled())
        for labels, first, result in found
        for index, each in enumerate(result._instances() if result.status.ndim > 1 else [result])
    ]


def spaced_targets(rivals: list[Runs], count: int) -> np.ndarray:
    """Return fitness values `[count]` from the hardest to the easiest, for runs on one instance."""
    gains = [part.steps(warn=False)[1] * part.sign for part in rivals]
    known = np.concatenate([each[np.isfinite(each)] for each in gains])
    solved = np.concatenate([g[p.result.success, -1] for g, p in zip(gains, rivals, strict=True)])
    hardest = solved.min() if solved.size else max(known, default=0)
    return rivals[0].sign * np.linspace(hardest, known.min(initial=hardest), count)


def history_table(results: Results, path: Destination | None = None) -> Any:
    """Return the runs' histories as one long DataFrame, in the columns that `iohinspector` reads.

    Args:
        results: with a `history`: one, several by name, or a table of `compare`.
        path: a CSV file to write it to. A name that a spreadsheet would compute gets a leading `'`.

    Returns:
        A row for each known improvement of a run's best feasible fitness, and for its end:
        `data_id`, which numbers the runs, `algorithm_name`, `function_name`, `dimension` in bits,
        `instance`, `run_id` (the seed), `sense`, `evaluations` and `raw_y` (the fitness). A run
        that was never feasible has one row, with the worst infinity.
    """
    pandas, parts = extras.require("pandas", "history_table"), split(results)
    keys = [k for k in tables.distinguishing([p.labels for p in parts]) if k in tables.ALGORITHM]
    frames, num_runs = [], 0
    for part in parts:
        (spent, fitness), result = part.steps(), part.result
        is_new = np.insert(fitness[:, 1:] != fitness[:, :-1], 0, True, axis=1)
        run, step = np.nonzero(is_new & np.isfinite(fitness) | (spent == spent[:, -1:]))
        columns = {
            "data_id": num_runs + 1 + run,
            "algorithm_name": tables.legend(part.labels, keys) or result.algorithm or "algorithm",
            "function_name": part.labels.get("problem", "problem"),
            "dimension": result.best_bits.shape[-1],
            "instance": part.instance,
            "run_id": run if result.seed is None else result.seed[run],
            "sense": result.sense,
            "evaluations": spent[run, step],
            "raw_y": fitness[run, step],
        }
        frames.append(pandas.DataFrame(columns))
        num_runs += len(spent)
    table = pandas.concat(frames)
    table = table.drop_duplicates(["data_id", "evaluations"], keep="last", ignore_index=True)
    if path is not None:
        sheets.write(path, table.to_dict("list"))
    return table
