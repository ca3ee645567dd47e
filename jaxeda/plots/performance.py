"""How runs went: from results, and from the tables of `jaxeda.compare`."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxeda._core import extras
from jaxeda.loop.result import Result
from jaxeda.plots.axes import or_new, plain

Results = Result | Mapping[str, Result]


def convergence(results: Results, ax: Any = None, *, band: tuple[float, float] = (0.1, 0.9)) -> Any:
    """Plot the median best fitness over the runs against evaluations, with a `band` of quantiles.

    `results` are one, several by name, or the table of `compare`, and need a `history`. A run
    counts as the worst until it is feasible.
    """
    ax = or_new(ax)
    for label, result in _named(results):
        if (history := result.history) is None:
            raise ValueError("convergence needs a history: solve with history=True.")
        worst = -np.inf if result.sense == "max" else np.inf
        # Past the history, only the end of a run is known.
        spent = np.column_stack([history.evaluations, result.evaluations])
        fitness = np.column_stack([history.best_fitness, result.best_fitness]).astype(float)
        fitness[~np.column_stack([history.feasible, result.feasible])] = worst
        grid = np.unique(spent[spent > 0])
        grid = grid[np.unique(np.linspace(0, len(grid) - 1, min(500, len(grid))).astype(int))]
        runs = zip(spent, fitness, strict=True)
        values = [np.append(worst, f)[np.searchsorted(s, grid, "right")] for s, f in runs]
        low, middle, high = np.quantile(values, [band[0], 0.5, band[1]], 0, method="inverted_cdf")
        (line,) = ax.plot(grid, middle, label=label, drawstyle="steps-post")
        ax.fill_between(grid, low, high, step="post", color=line.get_color(), alpha=0.2, lw=0)
    ax.xaxis.set_major_formatter(extras.require("matplotlib.ticker", "A plot").EngFormatter(sep=""))
    return _finish(ax, xlabel="evaluations", ylabel="best fitness")


def front(results: Results, ax: Any = None, *, objectives: tuple[int, int] = (0, 1)) -> Any:
    """Plot the Pareto front of one result, or of several by name, in two of its `objectives`."""
    ax = or_new(ax)
    for label, result in _named(results):
        ax.plot(*result.front()[1].T[list(objectives)], "o", label=label, markersize=4, alpha=0.8)
    x, y = (f"objective {index} ({result.sense[index]})" for index in objectives)
    return _finish(ax, xlabel=x, ylabel=y)


def runtime_distribution(results: Results, ax: Any = None) -> Any:
    """Plot the share of runs that had reached the target, against evaluations: their ECDF."""
    ax, named = or_new(ax), _named(results)
    first = max(1, min(result.evaluations_to_best.min() for _, result in named))
    last = max(result.evaluations.max() for _, result in named)
    for label, result in named:
        if not result.has_target.any():
            raise ValueError("runtime_distribution needs a target, or a known optimum.")
        times = np.sort(result.evaluations_to_best[result.success])
        shares = np.append(np.arange(len(times) + 1), len(times)) / result.success.size
        ax.plot([first, *times, last], shares, label=label, drawstyle="steps-post")
    return _finish(
        ax, xlabel="evaluations", ylabel="share of runs solved", xscale="log", ylim=(-0.03, 1.03)
    )


def success(table: Any, ax: Any = None) -> Any:
    """Plot the success rate against population size, from `jaxeda.compare`, with 95% intervals."""
    ax = _curves(or_new(ax), table, "population_size", "success_rate", ["problem", "num_bits"])
    return _finish(ax, xlabel="population size", ylabel="success rate", ylim=(-0.03, 1.03))


def scaling(table: Any, ax: Any = None) -> Any:
    """Plot evaluations per success against bits, from `jaxeda.compare`, with 95% intervals.

    Of several population sizes, it takes the best. A size without a success is left out.
    """
    cost = "evaluations_per_success"
    best = table.sort_values(cost).drop_duplicates(["algorithm", "problem", "num_bits"])
    ax = _curves(or_new(ax), best.sort_index(), "num_bits", cost, ["problem"])
    return _finish(ax, xlabel="bits", ylabel="evaluations per success", yscale="log")


def _named(results: Results) -> list[tuple[str | None, Result]]:
    if hasattr(results, "columns"):
        results = _results_in(results)
    named: Mapping[Any, Any] = results if isinstance(results, Mapping) else {None: results}
    if not all(isinstance(result, Result) for result in named.values()):
        raise TypeError("Expected a Result, or a dictionary of them by name.")
    pooled = {name: jax.device_get(result).pooled() for name, result in named.items()}
    return [(name if name is None else plain(name), result) for name, result in pooled.items()]


def _curves(ax: Any, table: Any, x: str, y: str, others: list[str]) -> Any:
    """Draw a line for each algorithm, and for each value of the `others` that vary."""
    names = ["algorithm", *(name for name in others if table[name].nunique() > 1)]
    for values, rows in table.dropna(subset=x).groupby(names, sort=False):
        rows = rows.sort_values(x)
        parts = zip(names, values, strict=True)
        label = ", ".join(f"{v} bits" if name == "num_bits" else plain(v) for name, v in parts)
        (line,) = ax.plot(rows[x], rows[y], "o-", label=label)
        ax.vlines(rows[x], rows[f"{y}_low"], rows[f"{y}_high"], color=line.get_color(), alpha=0.5)
    ticks = sorted(map(int, table[x].dropna().unique()))
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xticks([], minor=True)
    return ax


def _finish(ax: Any, **properties: Any) -> Any:
    ax.set(**properties)
    ax.grid(alpha=0.25)
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def _results_in(table: Any) -> dict[str, Result]:
    """Name the rows of a comparison by what tells them apart."""
    if "result" not in table:
        raise ValueError("The table holds no results: compare with history=True.")
    names = [
        name for name in ("problem", "num_bits", "population_size") if table[name].nunique() > 1
    ]
    labels = table[["algorithm", *names]].astype(object).to_numpy().tolist()
    return {", ".join(map(str, label)): r for label, r in zip(labels, table["result"], strict=True)}
