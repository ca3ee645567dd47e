"""Statistics over seeds."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core import checks

QUANTILES = (0.0, 0.25, 0.5, 0.75, 1.0)


class Summary(NamedTuple):
    """Statistics over seeds: numbers for one problem, arrays `[instances]` for a stack.

    Attributes:
        runs: the number of seeds.
        success_rate: the share that reached the target.
        success_interval: its exact (Clopper-Pearson) 95% interval, `(low, high)`.
        evaluations_per_success: the evaluations that restarts need on average for one success;
            infinite without any. A success counts up to its best point, and a failure in full.
        evaluations_interval: its bootstrap 95% interval.
        fitness_quantiles: `best_fitness` at the levels 0, 0.25, 0.5, 0.75 and 1. Each is the
            value of an actual run; one that ended infeasible counts as the dtype's worst.
    """

    runs: int
    success_rate: Any
    success_interval: tuple[Any, Any]
    evaluations_per_success: Any
    evaluations_interval: tuple[Any, Any]
    fitness_quantiles: dict[float, Any]


def summarise(
    fitness: np.ndarray, success: np.ndarray, evaluations: np.ndarray, to_best: np.ndarray
) -> Summary:
    """Summarise the last axis of a result's fields."""
    quantiles = np.quantile(fitness, QUANTILES, axis=-1, method="inverted_cdf")
    cost, cost_interval = evaluations_per_success(success, np.where(success, to_best, evaluations))
    return Summary(
        success.shape[-1],
        _plain(success.mean(-1)),
        success_interval(success.sum(-1), success.shape[-1]),
        cost,
        cost_interval,
        dict(zip(QUANTILES, map(_plain, quantiles), strict=True)),
    )


def success_interval(successes: Any, runs: Any, confidence: float = 0.95) -> tuple[Any, Any]:
    """Return the exact (Clopper-Pearson) interval of a success rate. Takes arrays too.

    >>> [round(bound, 3) for bound in success_interval(20, 20)]
    [0.832, 1.0]
    """
    from scipy.special import betaincinv  # Slow to import, and needed only here.

    wins, tail = np.asarray(successes), (1 - checks.ratio("confidence", confidence)) / 2
    if np.any((wins < 0) | (wins > runs)):
        raise ValueError(f"successes must be from 0 to runs, got {successes} of {runs}.")
    low = np.where(wins > 0, betaincinv(wins, runs - wins + 1, tail), 0.0)
    high = np.where(wins < runs, betaincinv(wins + 1, runs - wins, 1 - tail), 1.0)
    return _plain(low), _plain(high)


def evaluations_per_success(
    success: Any, evaluations: Any, confidence: float = 0.95
) -> tuple[Any, tuple[Any, Any]]:
    """Return all `evaluations` over all successes, and its bootstrap interval `(low, high)`.

    That is what restarts need on average for one success. Runs lie along the last axis. The
    interval is of percentiles, from 1,999 resamples with a fixed seed.

    >>> evaluations_per_success([True, False, True], [100, 500, 200])[0]
    400.0
    """
    from scipy import stats

    runs = np.asarray(success, np.float64), np.asarray(evaluations, np.float64)
    tail = (1 - checks.ratio("confidence", confidence)) / 2

    def cost(success: np.ndarray, evaluations: np.ndarray, axis: int = -1) -> np.ndarray:
        return evaluations.sum(axis) / success.sum(axis)

    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings(action="ignore"):
        estimate = cost(*runs)
        draws = estimate[..., None]
        if runs[0].shape[-1] > 1:
            draws = stats.bootstrap(
                runs,
                cost,
                n_resamples=1999,
                batch=1 + 2**22 // runs[0].size,
                paired=True,
                axis=-1,
                method="percentile",
                random_state=0,
            ).bootstrap_distribution
    # SciPy's own bounds interpolate, which fails where resamples without a success are infinite.
    low, high = np.quantile(draws, [tail, 1 - tail], axis=-1, method="inverted_cdf")
    return _plain(estimate), (_plain(low), _plain(high))


def _plain(array: Any) -> Any:
    return array if array.ndim else array.item()
