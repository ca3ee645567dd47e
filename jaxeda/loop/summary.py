"""Statistics over seeds."""

from typing import Any, NamedTuple

import numpy as np

QUANTILES = (0.0, 0.25, 0.5, 0.75, 1.0)


class Summary(NamedTuple):
    """Statistics over seeds: numbers for one problem, arrays `[instances]` for a stack.

    Attributes:
        runs: the number of seeds.
        success_rate: the share that reached the target.
        success_interval: its exact (Clopper-Pearson) 95% interval, `(low, high)`.
        evaluations_per_success: the evaluations that restarts need on average for one success;
            infinite without any. A success counts up to its best point, and a failure in full.
        fitness_quantiles: `best_fitness` at the levels 0, 0.25, 0.5, 0.75 and 1. Each is the
            value of an actual run; one that ended infeasible counts as the dtype's worst.
    """

    runs: int
    success_rate: Any
    success_interval: tuple[Any, Any]
    evaluations_per_success: Any
    fitness_quantiles: dict[float, Any]


def summarise(
    fitness: np.ndarray, success: np.ndarray, evaluations: np.ndarray, to_best: np.ndarray
) -> Summary:
    """Summarise the last axis of a result's fields."""
    from scipy.special import betaincinv  # Slow to import, and needed only here.

    runs, wins = success.shape[-1], success.sum(-1)
    low = np.where(wins > 0, betaincinv(wins, runs - wins + 1, 0.025), 0.0)
    high = np.where(wins < runs, betaincinv(wins + 1, runs - wins, 0.975), 1.0)
    with np.errstate(divide="ignore"):
        cost = np.where(success, to_best, evaluations).sum(-1, np.float64) / wins
    quantiles = np.quantile(fitness, QUANTILES, axis=-1, method="inverted_cdf")

    def plain(array: Any) -> Any:
        return array if array.ndim else array.item()

    return Summary(
        runs,
        plain(wins / runs),
        (plain(low), plain(high)),
        plain(cost),
        dict(zip(QUANTILES, map(plain, quantiles), strict=True)),
    )
