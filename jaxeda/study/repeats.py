"""Which points that a study is told it has already, though their numbers may come back rounded."""

import math
from collections import defaultdict
from decimal import Decimal

import numpy as np

from jaxeda.study.coordinates import Coordinates
from jaxeda.study.sheets import Row
from jaxeda.study.table import PENDING, Measurements

_SIX_DIGITS = 5e-6  # The most that a spreadsheet's rounding changes a number, as a share of it.
_FLOAT32 = 2**-23  # The most that a DataFrame's does.
_SETTING = 0.01  # The most that an experimenter's does, as a share of the interval.


def are_new(
    rows: list[Row], points: np.ndarray, held: Measurements, space: Coordinates, is_strict: bool
) -> np.ndarray:
    """Mark the `rows`, at `points` `[m, V]`, that are not among those `held`.

    A measurement accounts for one row with its point and value, so a replicate beside it is new.
    If `is_strict`, refuse rows that may as well be old as new.
    """
    reals, is_spare = list(space.intervals), held.statuses != PENDING
    groups: dict[bytes, list[int]] = defaultdict(list)
    for index, discrete in enumerate(np.delete(held.points, reals, 1)):
        groups[discrete.tobytes()].append(index)
    is_new, statuses = np.ones(len(rows), bool), {row.status for row in rows} - {""}
    earlier, positions = [], space.positions(held.points)
    for point, position in zip(points, space.positions(points), strict=True):
        group = np.array(groups[np.delete(point, reals).tobytes()], int)
        distances = np.abs(positions[group] - position)
        earlier.append(group[_round_to(held.points[group], point, distances, space)])
    for is_exact in True, False:  # A row that was not rounded has the first claim.
        for index in np.flatnonzero(is_new).tolist():
            group = earlier[index]
            fits = is_spare[group] & _is_saved_as(held.values[group], rows[index].values)
            if is_exact:
                fits &= _is_saved_as(held.points[group], points[index])
            if fits.any():
                is_spare[group[fits][0]] = is_new[index] = False
    if is_strict and not statuses:
        if np.sum(~is_new) > 1:
            cause = f"{rows[is_new.argmin()].place}: the study holds this row, and others of these"
            raise ValueError(f"{cause}. Give all_new=True for replicates, or else all_new=False.")
        return np.ones(len(rows), bool)
    is_whole = len(set().union(*earlier)) == len(held.points) > 1
    is_own_sheet = len(statuses) > 1 or is_whole or not is_new.all()
    if is_strict and is_own_sheet:
        for row, group, is_added in zip(rows, earlier, is_new, strict=True):
            values = held.values[group[is_spare[group]]]
            if is_added and row.status and not np.isnan(values).any(1).all():
                both = (np.squeeze(each).tolist() for each in (values, row.values))
                cause = "{}: the study holds {} for this point, not {}".format(row.place, *both)
                raise ValueError(f"{cause}. Give all_new=False to add a replicate, or remove it.")
    return is_new


def as_asked(points: np.ndarray, pending: np.ndarray, space: Coordinates) -> np.ndarray:
    """Replace each of the `points` `[m, V]` by a `pending` one of which it is a rounding."""
    points, asked, is_open = points.copy(), space.positions(pending), np.ones(len(pending), bool)
    for point, position in zip(points, space.positions(points), strict=True):
        distances = np.abs(asked - position)
        fits = is_open & (_round_to(pending, point, distances, space) | ~distances.any(1))
        if fits.any():
            nearest = np.where(fits, distances.sum(1), np.inf).argmin()
            point[:], is_open[nearest] = pending[nearest], False
    return points


def _round_to(
    held: np.ndarray, point: np.ndarray, distances: np.ndarray, space: Coordinates
) -> np.ndarray:
    """Mark the rows `[m, V]` that are the `point`, but for some rounding of its real values.

    The `distances` `[m, V]` are those between their positions.
    """
    reach = [_SETTING * len(space.intervals.get(index, ())) for index in range(len(point))]
    slack = np.maximum(list(map(_half_unit, point)), _FLOAT32 * np.abs(point))
    return ((distances <= reach) & (np.abs(held - point) <= slack)).all(1)


def _is_saved_as(held: np.ndarray, told: np.ndarray) -> np.ndarray:
    """Mark the rows `[m, n]` that are `told` `[n]`, but for rounding to six digits or more."""
    with np.errstate(invalid="ignore"):
        slack = np.minimum(list(map(_half_unit, told)), _SIX_DIGITS * np.abs(held))
        is_close = np.abs(held - told) <= slack + 1e-14 * np.abs(held)
    return np.where(np.isfinite(held), is_close, ~np.isfinite(told)).all(1)


def _half_unit(number: float) -> float:
    """Return how far rounding to its last decimal digit can have moved a number."""
    if not math.isfinite(number):
        return 0
    return 10.0 ** min(int(Decimal(str(number)).normalize().as_tuple().exponent), 300) / 2
