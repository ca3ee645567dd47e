"""A search whose evaluations happen elsewhere, late, in part and in any order."""

import csv
import json
import re
from typing import Any

import numpy as np

from jaxeda._core import checks, extras, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda.batch.suggestions import suggestions
from jaxeda.batch.table import FAILED, MEASURED, PENDING, Table
from jaxeda.problems import Encoding

MAX_ASK = 10_000


class Study:
    """`SurrogateSearch` over a table of measurements, which is its whole state and lives in SQLite.

    Each `tell` is one transaction. Processes may share a file, and get different points.
    A batch of points is an array `[count, length]`, or a list of dictionaries for named variables.

    Args:
        space: a number of bits, or an `Encoding`.
        sense: "max" or "min".
        path: the file to open or create. Without one, the table is in memory.
        seed: with the table, settles what `ask` gives.

    >>> study = Study(Encoding(salt=range(4), flour=["rye", "spelt"]))
    >>> study.tell([{"salt": 1, "flour": "rye"}, {"salt": 2, "flour": "rye"}], [6.5, 8])
    >>> study.best_point, study.best_fitness
    ({'salt': 2, 'flour': 'rye'}, 8.0)
    """

    def __init__(self, space: Any, sense: Sense = "max", path: Any = None, seed: int = 0) -> None:
        if not isinstance(space, Encoding):
            space = Encoding.categorical(checks.integer("space", space), 2)
        self._encoding, self._layout = space, space._layout
        self._sign = 1 if fitness_rules.check_sense(sense) == "max" else -1
        self._seed = checks.integer("seed", seed, minimum=0)
        described = json.dumps(space._to_save()["named"]) if space._is_named else repr(space)
        self._table = Table(path, {"space": re.sub(r" at 0x\w+", "", described), "sense": sense})

    def ask(self, count: int = 1) -> Any:
        """Return `count` distinct points that were neither told nor are pending, and mark them so.

        There are fewer if the space runs out. Of over 1,024 rows, the model sees best and latest.
        """
        count, chosen = checks.integer("count", count, 0, MAX_ASK), list[np.ndarray]()
        while len(chosen) < count:
            positions, values, statuses = self._read()
            gains, seed = self._sign * values, [self._seed, len(values)]
            found = suggestions(
                seed, self._layout, positions, gains, statuses == PENDING, count - len(chosen)
            )
            if not len(found):
                break
            with self._table.transaction():  # Another process may have taken some meanwhile.
                for position in found:
                    if not self._table.holds(position):
                        self._table.add(position, None, PENDING)
                        chosen.append(position)
        return self._points(np.array(chosen, np.int32))

    def tell(self, points: Any, values: Any = None) -> None:
        """Add a measurement of each point, asked for or not; NaN or None is a failure.

        `points` may also be one point, or a DataFrame with the columns of `to_dataframe`. Its
        "fitness" stands in for `values`, and its pending rows are then left out.
        """
        if values is None and hasattr(points, "columns") and self._column("fitness") in points:
            if (status := self._column("status")) in points:
                points = points[points[status] != PENDING]
            values = points[self._column("fitness")]
        elif values is None:
            raise TypeError("tell needs the points' values. Give NaN for a failure.")
        positions = self._positions(points)
        if hasattr(values, "to_numpy"):
            values = values.astype(object).where(values.notna(), None)
        listed = [np.nan if value is None else value for value in np.ravel(values).tolist()]
        values = fitness_rules.host_numbers("values", listed).astype(np.float64)
        if len(values) != len(positions):
            raise ValueError(
                f"Expected a value for each of {len(positions)} points, got {len(values)}."
            )
        with self._table.transaction():
            for position, value in zip(positions, values.tolist(), strict=True):
                self._table.drop_pending(position)
                is_valid = self._sign * value > -np.inf
                self._table.add(position, *((value, MEASURED) if is_valid else (None, FAILED)))

    def give_up(self, points: Any) -> None:
        """Forget pending points that will never be measured. `ask` may give them again."""
        with self._table.transaction():
            for position in np.unique(self._positions(points), axis=0):
                if not self._table.drop_pending(position):
                    raise ValueError(f"{self._points(position[None])[0]} is not pending.")

    @property
    def pending(self) -> Any:
        """The points that were asked for and not yet told."""
        positions, _, statuses = self._read()
        return self._points(positions[statuses == PENDING])

    def top(self, count: int) -> tuple[Any, np.ndarray]:
        """Return the best points by their mean measurement, best first, and those means."""
        positions, values, statuses = self._read()
        measured = statuses == MEASURED
        points, first, which = np.unique(positions[measured], True, True, axis=0)
        means = np.bincount(which.ravel(), values[measured]) / np.bincount(which.ravel())
        best = np.lexsort((first, -self._sign * means))[: checks.integer("count", count)]
        return self._points(points[best]), means[best]

    @property
    def best_point(self) -> Any:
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
        pandas = extras.require("pandas", "to_dataframe")
        return pandas.DataFrame(
            {
                name: pandas.Series(
                    column, dtype=object if len(set(map(type, column))) > 1 else None
                )
                for name, column in self._columns().items()
            }
        )

    def to_csv(self, path: Any) -> None:
        """Write `to_dataframe`'s table. What a spreadsheet would compute gets a leading `'`."""

        def cell(value: Any) -> Any:
            if isinstance(value, int | float | np.number):
                return value if value == value else ""
            return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", str(value))

        columns = self._columns()
        with open(path, "w", newline="", encoding="utf-8-sig") as file:
            rows = [list(columns), *zip(*columns.values(), strict=True)]
            csv.writer(file).writerows([cell(value) for value in row] for row in rows)

    def __repr__(self) -> str:
        statuses = self._read()[2]
        counts = ", ".join(
            f"{np.sum(statuses == each)} {each}" for each in (MEASURED, FAILED, PENDING)
        )
        return f"Study of {self._encoding}: {counts}"

    def _read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._table.read(len(self._layout.counts))

    def _points(self, positions: np.ndarray) -> Any:
        return self._encoding._values_at(
            positions.reshape(-1, len(self._layout.counts)).astype(np.int32)
        )

    def _positions(self, points: Any) -> np.ndarray:
        if hasattr(points, "columns"):
            if missing := [name for name in self._names() if name not in points]:
                raise ValueError(f"The DataFrame has no column {missing[0]!r}.")
            points = points[self._names()]
        if not len(points):
            return np.zeros((0, len(self._layout.counts)), np.int32)
        return self._layout.positions(
            self._encoding.encode(points).reshape(-1, self._layout.num_bits)
        )

    def _names(self) -> list[Any]:
        names = self._encoding.variables
        return list(names) if self._encoding._is_named else [f"x{name}" for name in names]

    def _column(self, name: str) -> str:
        """Return the name of one of the table's own columns, which no variable has."""
        return self._column(name + "_") if name in self._encoding.variables else name

    def _columns(self) -> dict[Any, list[Any]]:
        positions, values, statuses = self._read()
        kinds = zip(self._names(), self._encoding.variables.values(), positions.T, strict=True)
        columns = {name: [kind[at] for at in column.tolist()] for name, kind, column in kinds}
        return columns | {
            self._column("fitness"): values.tolist(),
            self._column("status"): statuses.tolist(),
        }
