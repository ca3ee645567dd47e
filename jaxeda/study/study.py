"""A search whose evaluations happen elsewhere, late, in part and in any order."""

import itertools
import json
import os
import re
from typing import Any

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.saved_format import Destination
from jaxeda.spaces import Encoding, frames
from jaxeda.spaces.encoding import Points
from jaxeda.spaces.values import are_equal
from jaxeda.study import sheets
from jaxeda.study.suggestions import suggestions
from jaxeda.study.table import FAILED, MEASURED, PENDING, Table

MAX_ASK = 10_000


class Study:
    """`SurrogateSearch`'s model over a table of measurements, its whole state, kept in SQLite.

    Each `tell` is one transaction. Processes may share a file, and get different points.
    A batch of points is an array `[count, length]`, or a list of dictionaries for named variables.

    Args:
        space: a number of bits, or an `Encoding` that repeats no category. A file knows its
            categories by their `repr`, so with a `path` those must differ too.
        sense: "max" or "min".
        path: the file to open or create. Without one, the table is in memory.
        seed: with the table, settles what `ask` gives.

    >>> study = Study(Encoding(salt=range(4), flour=["rye", "spelt"]))
    >>> study.tell([{"salt": 1, "flour": "rye"}, {"salt": 2, "flour": "rye"}], [6.5, 8])
    >>> study.best_point, study.best_fitness
    ({'salt': 2, 'flour': 'rye'}, 8.0)
    """

    def __init__(
        self,
        space: int | Encoding,
        sense: Sense = "max",
        path: Destination | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(space, Encoding):
            space = Encoding.categorical(checks.integer("space", space), 2)
        self._encoding, self._space, self._names = space, space.space, list(space.column_names)
        self._sign = 1 if fitness_rules.check_sense(sense) == "max" else -1
        self._seed = checks.integer("seed", seed, minimum=0)
        described = _describe(space, is_saved=path is not None)
        self._table = Table(path, {"space": described, "sense": sense})

    def ask(self, count: int = 1) -> Points:
        """Return `count` distinct points that were neither told nor are pending, and mark them so.

        There are fewer if the space runs out, and `count` is at most 10,000.
        """
        count, chosen = checks.integer("count", count, 0, MAX_ASK), list[np.ndarray]()
        while len(chosen) < count:
            positions, values, statuses = self._read()
            gains, seed = self._sign * values, [self._seed, len(values)]
            is_pending, missing = statuses == PENDING, count - len(chosen)
            found = suggestions(seed, self._space, positions, gains, is_pending, missing)
            if not len(found):
                break
            with self._table.transaction():  # Another process may have taken some meanwhile.
                for position in found:
                    if not self._table.holds(position):
                        self._table.add(position, None, PENDING)
                        chosen.append(position)
        return self._points(np.array(chosen, np.int32))

    def tell(self, points: Points, values: Any = None) -> None:
        """Add a measurement of each point, asked for or not; NaN or None is a failure.

        `points` may also be one point, a DataFrame with the columns of `to_dataframe`, or the path
        of a file from `to_csv`. A table's "fitness" stands in for `values`, and its pending rows
        that have none are then left out.
        """
        if isinstance(points, str | os.PathLike) or hasattr(points, "columns"):
            positions, values = self._from_table(points, values)
        else:
            positions = self._positions(points)
        values = _measurements(values, len(positions))
        with self._table.transaction():
            for position, value in zip(positions, values.tolist(), strict=True):
                self._table.drop_pending(position)
                is_valid = self._sign * value > -np.inf
                self._table.add(position, *((value, MEASURED) if is_valid else (None, FAILED)))

    def give_up(self, points: Points) -> None:
        """Forget pending points that will never be measured. `ask` may give them again."""
        with self._table.transaction():
            for position in np.unique(self._positions(points), axis=0):
                if not self._table.drop_pending(position):
                    raise ValueError(f"{self._points(position[None])[0]} is not pending.")

    @property
    def pending(self) -> Points:
        """The points that were asked for and not yet told."""
        positions, _, statuses = self._read()
        return self._points(positions[statuses == PENDING])

    def top(self, count: int) -> tuple[Points, np.ndarray]:
        """Return the best points by their mean measurement, best first, and those means."""
        positions, values, statuses = self._read()
        measured = statuses == MEASURED
        points, first, which = np.unique(positions[measured], True, True, axis=0)
        means = np.bincount(which.ravel(), values[measured]) / np.bincount(which.ravel())
        best = np.lexsort((first, -self._sign * means))[: checks.integer("count", count)]
        return self._points(points[best]), means[best]

    @property
    def best_point(self) -> Points:
        """The first of `top`, or None before any measurement."""
        return next(iter(self.top(1)[0]), None)

    @property
    def best_fitness(self) -> float | None:
        """Its mean measurement."""
        return next(iter(self.top(1)[1].tolist()), None)

    def to_dataframe(self) -> Any:
        """Return a row for each measurement, failed and pending ones too. Needs pandas.

        The columns are the variables, by name or as "x0" and so on; then "fitness" and "status".
        """
        return frames.data_frame(self._columns(), "to_dataframe")

    def to_csv(self, path: Destination) -> None:
        """Write `to_dataframe`'s table, which `tell(path)` reads back. Needs no pandas.

        Text that a spreadsheet would compute gets a leading `'`.
        """
        sheets.write(path, self._columns())

    def __repr__(self) -> str:
        statuses = self._read()[2]
        counts = ", ".join(f"{np.sum(statuses == s)} {s}" for s in (MEASURED, FAILED, PENDING))
        return f"Study of {self._encoding}: {counts}"

    def _read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._table.read(len(self._space.counts))

    def _points(self, positions: np.ndarray) -> Points:
        positions = positions.reshape(-1, len(self._space.counts)).astype(np.int32)
        return self._encoding.from_positions(positions)

    def _positions(self, points: Points) -> np.ndarray:
        if hasattr(points, "columns"):
            if missing := [name for name in self._names if name not in points]:
                raise ValueError(f"The DataFrame has no column {missing[0]!r}.")
            points = points[self._names]
        if not len(points):
            return np.zeros((0, len(self._space.counts)), np.int32)
        return self._encoding.to_positions(points).reshape(-1, len(self._space.counts))

    def _from_table(self, table: Any, values: Any) -> tuple[np.ndarray, Any]:
        """Return the positions `[rows, V]` of a DataFrame or a file, and their values."""
        fitness, status = self._column("fitness"), self._column("status")
        if hasattr(table, "columns"):
            positions = self._positions(table)
        else:
            positions = self._positions(self._points_in(table := sheets.read(table)))
            if fitness in table:
                table[fitness] = sheets.numbers(fitness, table[fitness])
        if values is not None or fitness not in table:
            return positions, values
        values = _measurements(table[fitness], len(positions))
        if status not in table:
            return positions, values
        is_told = (np.array(table[status], str) != PENDING) | ~np.isnan(values)
        return positions[is_told], values[is_told]

    def _points_in(self, sheet: dict[str, list[str]]) -> list[Any]:
        if missing := [name for name in self._names if sheets.cell(name) not in sheet]:
            raise ValueError(f"The file has no column {missing[0]!r}.")
        kinds = zip(self._names, self._encoding.variables.values(), strict=True)
        columns = [sheets.values(name, kind, sheet[sheets.cell(name)]) for name, kind in kinds]
        rows = list(zip(*columns, strict=True))
        if self._encoding.names is None:
            return rows
        return [dict(zip(self._names, row, strict=True)) for row in rows]

    def _column(self, name: str) -> str:
        return frames.free_name(name, self._encoding.variables)

    def _columns(self) -> dict[Any, list[Any]]:
        positions, values, statuses = self._read()
        return self._encoding.columns(positions) | {
            self._column("fitness"): values.tolist(),
            self._column("status"): statuses.tolist(),
        }


def _measurements(values: Any, count: int) -> np.ndarray:
    """Return float64 `[count]`, with NaN for None."""
    if values is None:
        raise TypeError("tell needs the points' values. Give NaN for a failure.")
    if hasattr(values, "to_numpy"):
        values = values.astype(object).where(values.notna(), None)
    if np.shape(values)[1:] not in ((), (1,)):
        raise ValueError(f"Expected one value for each point, got shape {np.shape(values)}.")
    listed = [np.nan if value is None else value for value in np.ravel(values).tolist()]
    if len(listed) != count:
        raise ValueError(f"Expected a value for each of {count} points, got {len(listed)}.")
    return fitness_rules.host_numbers("values", listed).astype(np.float64)


def _describe(space: Encoding, is_saved: bool) -> str:
    """Return the text by which a file knows its space. Refuse categories that would be confused."""
    if space.names is None:
        return repr(space)

    def text(plain: Any) -> str:
        return re.sub(r" at 0x\w+", "", json.dumps(plain))  # An address differs in each process.

    named = space.to_saved()["named"]
    for (name, options), (_, plain) in zip(space.variables.items(), named, strict=True):
        alike: dict[str, list[Any]] = {}
        for option, each in () if isinstance(options, range) else zip(options, plain, strict=True):
            alike.setdefault(text(each), []).append(option)
        for description, group in alike.items():
            for first, second in itertools.combinations(group, 2):
                if first is second or are_equal(first, second):
                    raise ValueError(
                        f"A study needs distinct categories: {name} repeats {first!r}."
                    )
                if is_saved:
                    raise ValueError(
                        f"A file cannot tell the categories of {name} apart: several are "
                        f"{description}. List names for them, and look the objects up by name."
                    )
    return text(named)
