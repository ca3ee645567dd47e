"""What a comparison's table shows: which differences are significant, and how costs scale."""

import itertools
from typing import Any

import numpy as np

from jaxeda.batch.comparisons import tables
from jaxeda.batch.comparisons.tables import ALGORITHM, NAMES, PROBLEM, groups

_FLAGS = ["success", "feasible", "has_target", "noisy"]
_PAIR = *ALGORITHM, "other", "other_population_size", "ranked_by", "effect", "p_uncorrected"


def rank_test(runs: Any, *, by: str | None = None) -> Any:
    """Test each pair of algorithms, on each problem and size, by the two-sided Mann-Whitney U test.

    Each population size of an algorithm is tested as another algorithm. A stack's runs are pooled.

    Args:
        runs: the table of `compare(..., per_run=True)`, or several concatenated.
        by: "evaluations" ranks by those spent to reach the target, with all failures tied for
            last. "fitness" ranks by `best_fitness` in its sense, or by `recommended_fitness` if
            there is one, with infeasible and invalid runs tied for last. The default is
            "evaluations" where every run has a target and no noise.

    Returns:
        A DataFrame with `problem`, `n`, `num_bits`, `algorithm`, `population_size`, `other`,
        `other_population_size`, `ranked_by`, `effect`, `p_uncorrected` and `p_value`. `effect` is
        Vargha and Delaney's A: the probability that a run of `algorithm` beats one of `other`,
        with a tie as half. `p_value` has Holm's correction over all the rows.
    """
    from scipy import stats

    _check_runs(runs, by)
    rows = []
    for labels, cell in groups(runs, PROBLEM):
        stops = cell["has_target"].all() and not cell["noisy"].any()
        if by == "evaluations" and not stops:
            raise ValueError(f"{labels['problem']!r} has noise or no target: rank it by fitness.")
        measure = by or ("evaluations" if stops else "fitness")
        samples = groups(cell.assign(rank=_ranks(cell, measure)), ALGORITHM)
        for (one, ours), (other, theirs) in itertools.combinations(samples, 2):
            a, b = ours["rank"], theirs["rank"]
            wins, p = stats.mannwhitneyu(b, a)  # U counts the pairs in which b's rank is higher.
            p = 1.0 if len({*a, *b}) == 1 else p
            values = *one.values(), *other.values(), measure, wins / (len(a) * len(b)), p
            rows.append(labels | dict(zip(_PAIR, values, strict=True)))
    if not rows:
        raise ValueError("rank_test needs two algorithms that ran on the same problem and size.")
    table = type(runs)(rows)
    ascending = table["p_uncorrected"].sort_values()
    return table.assign(p_value=(ascending * np.arange(len(table), 0, -1)).cummax().clip(upper=1))


def _check_runs(runs: Any, by: str | None) -> None:
    if by not in (None, "evaluations", "fitness"):
        raise ValueError(f"by must be 'evaluations', 'fitness' or None, got {by!r}.")
    identity = ["seed", "instance", *NAMES]
    needed = [*identity, *_FLAGS, "sense", "best_fitness", "evaluations_to_best"]
    tables.require_columns(runs, needed, "a row for each run, from compare(..., per_run=True)")
    if not runs[_FLAGS].isin([True, False]).all(axis=None):
        raise ValueError(f"The columns {_FLAGS} must hold True or False in every row.")
    if not runs["sense"].isin(["max", "min"]).all():
        raise ValueError("rank_test needs one objective, whose sense is 'max' or 'min'.")
    if (repeats := runs["algorithm"][runs.duplicated(identity)]).size:
        raise ValueError(
            f"{repeats.iloc[0]!r} has the same seed twice on one problem: give different "
            "algorithms and problems different names, and further runs new seeds."
        )


def _ranks(runs: Any, by: str) -> Any:
    """Return the ranks `[runs]` on one problem, the best lowest. Integers are compared exactly."""
    if by == "evaluations":
        ranks = runs["evaluations_to_best"].rank().where(runs["success"].astype(bool))
    else:
        is_raced = "recommended_fitness" in runs and runs["recommended_fitness"].notna().any()
        fitness = runs["recommended_fitness" if is_raced else "best_fitness"]
        ranks = fitness.rank(ascending=runs["sense"].iloc[0] == "min")
        ranks = ranks.where(runs["feasible"].astype(bool))
    return ranks.fillna(len(runs) + 1).to_numpy()


def scaling_exponents(table: Any, *, x: str = "num_bits", y: str | None = None) -> Any:
    """Fit y = c x^k by least squares on logarithms, for each problem and algorithm.

    The arguments and the points are those of `plots.scaling`.

    Returns:
        A DataFrame with `problem`, `algorithm`, the `exponent` k, which takes two sizes, and its
        `standard_error`, which takes three. They are NaN with fewer.
    """
    points, y = scaling_points(table, x, y)
    curves = groups(points, ["problem", "algorithm"])
    return type(points)([labels | fit_power_law(rows[x], rows[y]) for labels, rows in curves])


def scaling_points(table: Any, x: str, y: str | None) -> tuple[Any, str]:
    """Return the row to draw for each problem, size and algorithm, and the column of its cost."""
    cost = "evaluations_per_success"
    is_bisection = "largest_failed" in getattr(table, "columns", ())
    y = y or ("population_size" if is_bisection else cost)
    for axis, column, allowed in ("x", x, ("num_bits", "n")), ("y", y, ("population_size", cost)):
        if column not in allowed:
            raise ValueError(f"{axis} must be one of {allowed}, got {column!r}.")
    table = tables.summarised(table, x, y).reset_index(drop=True)
    keys = [name for name in (*PROBLEM, "algorithm") if name in table]
    if is_bisection and table.duplicated(keys).any():
        raise ValueError("Two bisections have the same names: pass dictionaries that name them.")
    if not is_bisection:
        table = table.sort_values(cost).drop_duplicates(keys).sort_index()
        table[y] = table[y].where(np.isfinite(table[cost]))
    return table.astype({y: float}), y


def fit_power_law(sizes: Any, costs: Any) -> dict[str, float]:
    """Return the `exponent` and its `standard_error`, from the `costs` that are not NaN."""
    from scipy import stats

    sizes, costs = sizes[costs.notna()], costs.dropna()
    if sizes.nunique() < 2:
        return {"exponent": np.nan, "standard_error": np.nan}
    fit = stats.linregress(np.log(sizes), np.log(costs))
    return {"exponent": fit.slope, "standard_error": fit.stderr if len(sizes) > 2 else np.nan}
