"""The columns of a comparison's tables, and how their rows are grouped and named."""

from collections.abc import Iterator, Sequence
from typing import Any

from jaxeda.loop.summary import Summary, summarise

PROBLEM = "problem", "n", "num_bits"
ALGORITHM = "algorithm", "population_size"
NAMES = *PROBLEM, *ALGORITHM

Labels = dict[str, Any]


def require_columns(table: Any, names: Sequence[str], wanted: str) -> None:
    """Refuse anything but a DataFrame with these columns, saying what was `wanted`."""
    if not hasattr(table, "columns"):
        raise TypeError(f"Expected {wanted}, got {type(table).__name__}.")
    if table.empty:
        raise ValueError(f"Expected {wanted}, but this table is empty.")
    if missing := [name for name in names if name not in table]:
        raise ValueError(f"Expected {wanted}, but this table has no column {missing[0]!r}.")


def groups(table: Any, names: Sequence[str] = NAMES) -> Iterator[tuple[Labels, Any]]:
    """Yield the values of those of the columns that the table has, and the rows with them."""
    names = [name for name in names if name in table]
    for values, rows in table.groupby(names, sort=False, dropna=False, observed=True):
        yield dict(zip(names, values, strict=True)), rows


def distinguishing(labels: Sequence[Labels]) -> list[str]:
    """Return "algorithm", and each other column that tells more of the `labels` apart."""
    keys, order = ["algorithm"], ["problem", "num_bits", "n", "algorithm", "population_size"]
    texts = {tuple(str(each.get(key)) for key in order) for each in labels}
    counts = [len({text[:length] for text in texts}) for length in range(len(order) + 1)]
    return keys + [k for i, k in enumerate(order) if counts[i + 1] > counts[i] and k not in keys]


def legend(labels: Labels, keys: Sequence[str]) -> str:
    """Name a group of rows by its values in those columns, leaving out None and NaN."""
    formats = {"num_bits": "{} bits", "n": "n = {}", "population_size": "population {:.0f}"}
    known = [key for key in keys if labels[key] is not None and labels[key] == labels[key]]
    return ", ".join(formats.get(key, "{}").format(labels[key]) for key in known)


def summary_columns(summary: Summary) -> dict[str, Any]:
    """Return a summary as a row."""
    return {
        "runs": summary.runs,
        "success_rate": summary.success_rate,
        "success_rate_low": summary.success_interval[0],
        "success_rate_high": summary.success_interval[1],
        "evaluations_per_success": summary.evaluations_per_success,
        "evaluations_per_success_low": summary.evaluations_interval[0],
        "evaluations_per_success_high": summary.evaluations_interval[1],
        "median_fitness": summary.fitness_quantiles[0.5],
    }


def summarised(table: Any, *needed: str) -> Any:
    """Return a table with the `needed` columns, pooling the runs if it has a row for each."""
    if "success" in getattr(table, "columns", ()):
        fields, rows = ["best_fitness", "success", "evaluations", "evaluations_to_best"], []
        require_columns(table, fields, "a table of compare")
        for labels, runs in groups(table):
            summary = summarise(*(runs[name].to_numpy() for name in fields))
            rows.append(labels | summary_columns(summary))
        table = type(table)(rows).drop(columns="median_fitness")  # It ignored feasibility.
    require_columns(table, ["problem", "algorithm", *needed], "a table of compare")
    return table
