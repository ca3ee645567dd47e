"""The scales of a sum of factors: its unit, its temperatures and its penalties."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxeda.models.inference.factors.heat_bath import FORBIDDEN
from jaxeda.models.inference.landscape import unit_of
from jaxeda.problems.energy import Factors

_HOT, _COLD = 0.35, 0.12  # Over the typical local field, and over the smaller costs.
_FIRST_PENALTY = 2  # Over the largest cost.


class Scale(NamedTuple):
    """As in `FactorLandscape`. A sweep `reads` so many costs for each replica."""

    unit: float
    hot: float
    cold: float
    penalties: tuple[float, float]
    reads: int


def in_units(factors: Factors) -> tuple[Scale, Factors]:
    """Return them in a `unit`, with no table below 0, and with finite costs for infinite ones.

    The unit of tables is their largest cost.
    """
    tables, peaks, least = [], [np.zeros(1)], [np.zeros(1)]  # Each term's extreme positive costs.
    for group in factors.tables:
        flat = group.costs.reshape(len(group.costs), -1)
        flat = flat - np.nan_to_num(flat.min(1, keepdims=True), posinf=0)
        high = flat.max(1, where=flat < np.inf, initial=0)
        low = flat.min(1, where=flat > 1e-7 * high[:, None], initial=np.inf)
        tables.append(group._replace(costs=flat.reshape(group.costs.shape)))
        peaks.append(group.weights * high[group.which])
        least.append(group.weights * low[group.which])
    for *_, weights in factors.conjunctions:
        peaks.append(abs(weights[weights < np.inf]))
        least.append(peaks[-1])
    highs, lows = np.concatenate(peaks), np.concatenate(least)
    peak, lows = highs.max() or 1.0, lows[(lows > 0) & (lows < np.inf)]
    unit = unit_of(np.append(highs, peak)) if factors.conjunctions else peak
    penalties = _FIRST_PENALTY * peak / unit, (_FIRST_PENALTY * peak + highs.sum()) / unit

    for index, (*_, weights, costs) in enumerate(tables):
        costs = np.minimum(costs * (weights.max() / unit), FORBIDDEN)
        tables[index] = tables[index]._replace(weights=weights / weights.max(), costs=costs)
    conjunctions = [
        group._replace(weights=np.minimum(group.weights / unit, penalties[1]))
        for group in factors.conjunctions
    ]
    scaled, (n,), reads = Factors(factors.counts, tables, conjunctions), factors.counts.shape, 0

    variances = np.zeros(n)  # Of each variable's local field, at random points.
    for scopes, own in term_variances(scaled, peak / unit):
        variances += np.bincount(scopes.ravel(), own.repeat(scopes.shape[1]), n)
        reads += scopes.size
    cold = _COLD * (np.quantile(lows, 0.1) if len(lows) else peak) / unit
    hot = max(_HOT * np.sqrt(variances).sum() / max(np.count_nonzero(variances), 1), 2 * cold)
    return Scale(unit, hot, cold, penalties, (reads + n) * int(factors.counts.max())), scaled


def term_variances(factors: Factors, peak: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each group's scopes, and its terms' variances if no cost is above the `peak`."""
    for scopes, which, weights, costs in factors.tables:
        cut = np.minimum(costs, peak / weights.min()).reshape(len(costs), -1)
        yield scopes, cut.var(1)[which] * weights**2
    for scopes, _, weights in factors.conjunctions:
        yield scopes, np.minimum(abs(weights), peak) ** 2 / 4
