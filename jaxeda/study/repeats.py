"""Which of a table's rows a study has been told before."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from jaxeda.study.sheets import Row
from jaxeda.study.table import PENDING


def are_new(
    rows: list[Row], positions: np.ndarray, held: Sequence[np.ndarray], is_strict: bool
) -> np.ndarray:
    """Mark the `rows`, at `positions` `[m, V]`, that a `Table` which `held` those does not have.

    A measurement accounts for one row with its point and value, so a replicate beside it is new.
    If `is_strict`, refuse rows that may as well be old as new.
    """
    spare: dict[bytes, list[float]] = defaultdict(list)
    for position, value, status in zip(*held, strict=True):
        spare[position.tobytes()] += [float(value)] * (status != PENDING)
    earlier = [spare[position.tobytes()] for position in positions.astype("<i4")]
    is_new, statuses = np.ones(len(rows), bool), {row.status for row in rows} - {""}
    for index, (row, values) in enumerate(zip(rows, earlier, strict=True)):
        if same := [value for value in values if _is_saved_as(value, row.value)]:
            values.remove(same[0])
            is_new[index] = False
    if is_strict and not statuses:
        if np.sum(~is_new) > 1:
            cause = f"{rows[is_new.argmin()].place}: the study holds this row, and others of these"
            raise ValueError(f"{cause}. Give all_new=True for replicates, or else all_new=False.")
        return np.ones(len(rows), bool)
    if is_strict and (len(statuses) > 1 or not is_new.all()):  # The study wrote this table.
        for row, values, is_added in zip(rows, earlier, is_new, strict=True):
            if is_added and row.status and not np.isnan(values).all():
                cause = f"{row.place}: the study holds {values} for this point, not {row.value}"
                raise ValueError(f"{cause}. Give all_new=False to add a replicate, or remove it.")
    return is_new


def _is_saved_as(held: float, told: float) -> bool:
    """Whether they are equal, but for a spreadsheet's rounding to six digits or more."""
    if not (math.isfinite(held) and math.isfinite(told)):
        return math.isfinite(held) == math.isfinite(told)
    roundings = (float(f"{held:.{digits}g}") for digits in range(6, 16))
    return math.isclose(held, told, rel_tol=1e-14) or told in roundings
