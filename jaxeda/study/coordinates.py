"""A study's points as float64 `[rows, V]`: each value's position or, in an `Interval`, itself."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jaxeda.spaces import Encoding, Interval, frames
from jaxeda.spaces.encoding import Points
from jaxeda.spaces.values import position_of


class Coordinates:
    """Converts them to and from an `encoding`'s points and positions.

    Attributes:
        intervals: by the index of the variable.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._names = encoding, encoding.column_names
        kinds = enumerate(encoding.variables.values())
        self.intervals = {index: kind for index, kind in kinds if isinstance(kind, Interval)}

    def of(self, points: Points) -> np.ndarray:
        """Check one point or a batch, and return its rows."""
        if not len(points):
            return np.zeros((0, len(self._names)))
        rows = np.array(self._encoding.to_positions(points), float).reshape(-1, len(self._names))
        for index in self.intervals:
            name = self._names[index]
            rows[:, index] = points[name] if hasattr(points, "keys") else [p[name] for p in points]
        return rows

    def of_some(self, values: Mapping[Hashable, object]) -> np.ndarray:
        """Return `[V]` for some variables' values, with NaN for the others."""
        row, variables = np.full(len(self._names), np.nan), self._encoding.variables
        kinds = list(variables.values())
        indices = {name: i for names in (self._names, variables) for i, name in enumerate(names)}
        for name, value in values.items():
            if (index := indices.get(name)) is None:
                raise ValueError(f"There is no variable {name!r}, among {list(self._names[:20])}.")
            position = position_of(name, kinds[index], value)
            row[index] = value if index in self.intervals else position
        return row

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Return the rows at `positions` `[..., V]`."""
        rows = positions.astype(float)
        for index, interval in self.intervals.items():
            rows[..., index] = interval.at(positions[..., index])
        return rows

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Return the nearest positions, as int32."""
        rows = rows.copy()
        for index, interval in self.intervals.items():
            rows[..., index] = interval.nearest(rows[..., index])
        return rows.astype(np.int32)

    def points(self, rows: np.ndarray) -> Points:
        """Undo `of`, giving a batch."""
        if self._encoding.names is None:
            return self.positions(rows)
        return frames.records(self.columns(rows))

    def columns(self, rows: np.ndarray) -> dict[Hashable, list[Any]]:
        """As `Encoding.columns`."""
        exact = {self._names[index]: rows[:, index].tolist() for index in self.intervals}
        return self._encoding.columns(self.positions(rows)) | exact
