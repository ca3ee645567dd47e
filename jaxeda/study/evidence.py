"""A whole table of measurements on the host, and the window of it that a model gets."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from jaxeda._core.fitness_rules import undominated
from jaxeda._core.padding import padded
from jaxeda._core.score import Score
from jaxeda.algorithms.search.surrogate.window import Window

_SIZES = 128, 256, 512, 768  # A program is compiled for each size of window that a table reaches.
_MOST_FOR_MANY = 512  # With three or four objectives, each of which has a model to pay for.
_BLENDS = 16

Violations = Callable[[np.ndarray], np.ndarray]
"""Maps positions `[size, V]` to float32 `[size]`, which is above 0 where they break a rule."""


class Evidence(NamedTuple):
    """Rows, oldest first.

    Attributes:
        positions: int32 `[rows, V]`.
        gains: float64 `[rows, K]`, the more the better; NaN for a failure or a pending point.
        is_pending: bool `[rows]`.
        excess: `[rows]`, by how much measured constraints were broken; below 0, their slack.
    """

    positions: np.ndarray
    gains: np.ndarray
    is_pending: np.ndarray
    excess: np.ndarray

    @property
    def is_valid(self) -> np.ndarray:
        """`[rows]`: which have a value for every objective."""
        return np.all(self.gains > -np.inf, axis=1)

    @property
    def num_informative(self) -> int:
        """The rows that have those, or broke a constraint by a known amount."""
        return int(np.sum(self.is_valid | (self.excess > 0)))

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows with these indices or marks."""
        return type(self)(*(column[rows] for column in self))

    def with_pending(self, positions: np.ndarray) -> Self:
        """Add points `[count, V]`."""
        blank = np.full((count := len(positions), self.gains.shape[1]), np.nan)
        more = positions, blank, np.ones(count, bool), np.zeros(count)
        return type(self)(*map(np.concatenate, zip(self, more, strict=True)))

    def thinned(self, most: int) -> Self:
        """Return at `most` so many of the rows that are not pending, at even steps."""
        rows = np.flatnonzero(~self.is_pending)
        return self.take(rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)])

    def window(self, violations: Violations | None = None) -> Window:
        """Return the rows for a program. A rule's `violations` stand in for the `excess`.

        Of too many rows, the best fill half, and then the pending and the latest.
        """
        count, num_objectives = self.gains.shape
        sizes = [size for size in _SIZES if num_objectives <= 2 or size <= _MOST_FOR_MANY]
        size, is_best = next((s for s in sizes if s >= count), sizes[-1]), np.zeros(count, bool)
        if count > size:
            feasible = np.flatnonzero(self.is_valid & (self.excess <= 0))
            is_best[feasible[best_first(self.gains[feasible], size // 2)]] = True
        own = self.take(np.lexsort((np.arange(count), self.is_pending, is_best))[-size:])
        excess = violations(own.positions) if violations else own.excess.astype(np.float32)
        first, *others = (padded(_narrowed(gains), size) for gains in own.gains.T)
        sense = ("max",) * num_objectives if others else "max"
        valid = padded(own.is_valid, size)
        score = Score(first, valid, padded(excess, size), sense, tuple(others) or None)
        marks = np.arange(size) < count, padded(own.is_pending, size)
        return Window(padded(own.positions, size), score, *marks)


def front(gains: np.ndarray) -> np.ndarray:
    """Return the indices of the rows `[rows, K]` that none dominates, by the first objective."""
    ties = ((gains == gains[first]).all(1) for first in undominated(-gains))
    return np.array([row for each in ties for row in np.flatnonzero(each)], int)


def best_first(gains: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of up to `count` rows: the best, or the best in blends of objectives."""
    if gains.shape[1] == 1 or len(gains) <= count:
        return np.argsort(-gains[:, 0], kind="stable")[:count]
    ranks = np.argsort(-gains.T, 1).argsort(1)
    blends = np.random.default_rng(0).dirichlet(np.ones(len(ranks)), _BLENDS)[..., None]
    each = count // _BLENDS
    return np.unique([(ranks * blend).max(0).argpartition(each)[:each] for blend in blends])


def in_usual_units(values: np.ndarray) -> np.ndarray:
    """Divide `values` by the median size of those that are finite and not 0."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return values / np.median(sizes.tolist() or [1])


def _narrowed(gains: np.ndarray) -> np.ndarray:
    """Return float32 that holds their differences, whatever their offset and units."""
    if len(finite := gains[np.isfinite(gains)]):
        gains = in_usual_units(gains - np.median(finite))
    return np.nan_to_num(gains).clip(-1e30, 1e30).astype(np.float32)
