"""How runs went: from results, and from the tables of `compare` and `bisect_population`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxeda._core import checks, extras, fitness_rules
from jaxeda.batch.comparisons.histories import Results, Runs, by_name, spaced_targets, split
from jaxeda.batch.comparisons.statistics import fit_power_law, scaling_points
from jaxeda.batch.comparisons.tables import PROBLEM, distinguishing, groups, legend, summarised
from jaxeda.plots.axes import or_new, plain


def convergence(results: Results, ax: Any = None, *, band: tuple[float, float] = (0.1, 0.9)) -> Any:
    """Plot the median best fitness over the runs against evaluations, with a `band` of quantiles.

    `results` are one, several by name, or a table of `compare`, and need a `history`. A run
    counts as the worst until it is feasible.
    """
    ax = or_new(ax)
    for label, parts in _lines(split(results)).items():
        runs = [run for part in parts for run in zip(*part.steps(warn=False), strict=True)]
        worst = -parts[0].sign * np.inf
        ends = [np.append(p.result.history.evaluations, p.result.evaluations) for p in parts]
        grid = np.setdiff1d(np.concatenate(ends), 0)
        grid = grid[np.unique(np.linspace(0, len(grid) - 1, min(500, len(grid))).astype(int))]
        values = [np.append(worst, f)[np.searchsorted(s, grid, "right")] for s, f in runs]
        low, middle, high = np.quantile(values, [band[0], 0.5, band[1]], 0, method="inverted_cdf")
        (line,) = ax.plot(grid, middle, label=label, drawstyle="steps-post")
        ax.fill_between(grid, low, high, step="post", color=line.get_color(), alpha=0.2, lw=0)
    ax.xaxis.set_major_formatter(extras.require("matplotlib.ticker", "A plot").EngFormatter(sep=""))
    return _finish(ax, xlabel="evaluations", ylabel="best fitness")


def front(results: Results, ax: Any = None, *, objectives: tuple[int, int] = (0, 1)) -> Any:
    """Plot the Pareto front of one result, or of several by name, in two of its `objectives`."""
    ax = or_new(ax)
    for label, result in by_name(results).items():
        points = result.pooled().front()[1].T[list(objectives)]
        ax.plot(*points, "o", label="" if label is None else plain(label), markersize=4, alpha=0.8)
    x, y = (f"objective {index} ({result.sense[index]})" for index in objectives)
    return _finish(ax, xlabel=x, ylabel=y)


def runtime_distribution(
    results: Results,
    ax: Any = None,
    *,
    targets: int | Sequence[float] | None = None,
    pool: bool = False,
) -> Any:
    """Plot the share of (run, target) pairs that had been reached, against evaluations: their ECDF.

    Args:
        results, ax: as in `convergence`.
        targets: by default, each run's own. Others need a `history`: fitness values, or a count of
            them to space evenly on each instance, from the worst first feasible value of any run
            to the value that every success reached, or else the best found. Results by name are
            taken to be of one problem.
        pool: draw one line for each algorithm, over all of a table's problems and sizes.
    """
    ax, parts, times = or_new(ax), split(results), {}
    values = {} if targets is None else _target_values(parts, targets)
    for label, line in _lines(parts, checks.switch("pool", pool)).items():
        if targets is None and not any(part.result.has_target.any() for part in line):
            raise ValueError("runtime_distribution needs a target, a known optimum, or targets.")
        times[label] = np.concatenate([p.hitting_times(values.get(p.instance_key)) for p in line])
    earliest = min(part.result.evaluations_to_best.min() for part in parts)
    first = max(1, min(earliest, *map(np.min, times.values())))
    last = max(part.result.evaluations.max() for part in parts)
    for label, each in times.items():
        reached, counts = np.unique(each[each < np.inf], return_counts=True)
        shares = np.cumsum([0, *counts, 0]) / each.size
        ax.plot([first, *reached, last], shares, label=label, drawstyle="steps-post")
    ylabel = "share of runs solved" if targets is None else "share of (run, target) pairs reached"
    return _finish(ax, xlabel="evaluations", ylabel=ylabel, xscale="log", ylim=(-0.03, 1.03))


def success(table: Any, ax: Any = None) -> Any:
    """Plot the success rate against population size, from `jaxeda.compare`, with 95% intervals."""
    ax, table = or_new(ax), summarised(table, "population_size", "success_rate")
    _curves(ax, table, "population_size", "success_rate", PROBLEM)
    return _finish(ax, xlabel="population size", ylabel="success rate", ylim=(-0.03, 1.03))


def scaling(table: Any, ax: Any = None, *, x: str = "num_bits", y: str | None = None) -> Any:
    """Plot a cost against the problem's size, log-log, with the fitted exponent in the legend.

    Of `compare`'s population sizes, it takes the one with the fewest evaluations per success. A
    size without a success is left out. `jaxeda.scaling_exponents` gives the fit as numbers.

    Args:
        table: that of `compare` or `bisect_population`, or several of one kind concatenated.
        x: "num_bits" or "n".
        y: "evaluations_per_success", with 95% intervals, or "population_size", which is the
            default for a bisection.
    """
    ax, (points, y) = or_new(ax), scaling_points(table, x, y)
    ax.set_yscale("log")  # Before drawing, in case there is no point to draw.
    for line, rows in _curves(ax, points, x, y, ["problem"]):
        if np.isfinite(exponent := fit_power_law(rows[x], rows[y])["exponent"]):
            line.set_label(f"{line.get_label()}, exponent {exponent:.2f}")
    xlabel = "bits" if x == "num_bits" else x
    return _finish(ax, xlabel=xlabel, ylabel=y.replace("_", " "))


def _lines(parts: list[Runs], pool: bool = False) -> dict[str, list[Runs]]:
    """Group runs by their entry in the legend."""
    keys = ["algorithm"] if pool else distinguishing([part.labels for part in parts])
    lines = defaultdict(list)
    for part in parts:
        lines[plain(legend(part.labels, keys))].append(part)
    return lines


def _target_values(parts: list[Runs], targets: int | Sequence[float]) -> dict[Any, np.ndarray]:
    """Return the targets of each instance, which all algorithms share."""
    values, rivals = fitness_rules.host_numbers("targets", targets), defaultdict(list)
    if values.ndim > 1 or not values.size or not np.isfinite(values.astype(float)).all():
        raise ValueError(f"targets must be a count, or a list of finite values, got {targets!r}.")
    for part in parts:
        rivals[part.instance_key].append(part)
    if values.ndim:
        return dict.fromkeys(rivals, values)
    count = checks.integer("A count of targets", targets)
    return {key: spaced_targets(each, count) for key, each in rivals.items()}


def _curves(ax: Any, table: Any, x: str, y: str, others: Sequence[str]) -> list[tuple[Any, Any]]:
    """Draw a line for each algorithm and each value of the `others`. Return them and their rows."""
    curves, lines = list(groups(table.dropna(subset=x), ["algorithm", *others])), []
    keys = distinguishing([labels for labels, _ in curves])
    for labels, rows in curves:
        rows = rows.sort_values(x)
        (line,) = ax.plot(rows[x], rows[y], "o-", label=plain(legend(labels, keys)))
        if f"{y}_low" in rows:
            shown = rows.dropna(subset=y)
            ax.vlines(shown[x], shown[f"{y}_low"], shown[f"{y}_high"], line.get_color(), alpha=0.5)
        lines.append((line, rows))
    ticks = sorted(map(int, table[x].dropna().unique()))
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xticks([], minor=True)
    return lines


def _finish(ax: Any, **properties: Any) -> Any:
    ax.set(**properties)
    ax.grid(alpha=0.25)
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax
