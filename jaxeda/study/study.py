"""A search whose evaluations happen elsewhere, late, in part and in any order."""

import itertools
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.saved_format import Destination
from jaxeda.spaces import Encoding, frames
from jaxeda.spaces.encoding import Points
from jaxeda.spaces.trees import TreeEncoding
from jaxeda.spaces.values import are_equal
from jaxeda.study import repeats, sheets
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
        if isinstance(space, TreeEncoding):
            raise TypeError("A study is a table, and takes no Encoding.like: name its variables.")
        self._encoding, self._space = space, space.space
        self._path = None if path is None else Path(path).resolve()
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

    def tell(
        self,
        points: Points,
        values: Any = None,
        *,
        all_new: bool | None = None,
        decimal: str | None = None,
    ) -> None:
        """Add a measurement of each point, asked for or not; NaN or None is a failure.

        Args:
            points: a batch or one point; or a table, which is a DataFrame with the columns of
                `to_dataframe` or the path of a file such as `to_csv` writes.
            values: one for each point. A Series goes with a DataFrame by index. Without them, a
                table's "fitness" is read, and pending rows that have none are left out.
            all_new: whether to add even those of a table's rows that the study holds already.
                By default, a table with a "status" adds only what is new.
            decimal: "." or ",", a file's decimal mark, where its content does not settle it.
        """
        rows, values = [], _in_order_of(points, values)
        if (is_file := isinstance(points, str | os.PathLike)) or hasattr(points, "columns"):
            table = sheets.read(points, self._encoding, decimal, results=values is None)
            points = [row.point for row in table]
            if values is None:
                rows, values = table, [row.value for row in table]
        positions = self._positions(points)
        values = _measurements(values, len(positions))
        may_be_old = is_file or all_new is False or any(row.status for row in rows)
        with self._table.transaction():
            if rows and may_be_old and not all_new:
                is_new = repeats.are_new(rows, positions, self._read(), is_strict=all_new is None)
                positions, values = positions[is_new], values[is_new]
            for position, value in zip(positions, values.tolist(), strict=True):
                self._table.drop_pending(position)
                is_valid = self._sign * value > -np.inf
                self._table.add(position, *((value, MEASURED) if is_valid else (None, FAILED)))

    def give_up(self, points: Points) -> None:
        """Forget pending points that will never be measured. `ask` may give them again."""
        if hasattr(points, "columns"):
            points = [row.point for row in sheets.read(points, self._encoding, None, results=False)]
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

        Text that a spreadsheet would compute gets a leading `'`. If writing fails, any earlier
        file stays as it was.
        """
        if (file := Path(path).resolve()) == self._path or (file.exists() and not file.is_file()):
            raise ValueError(f"{path} is the study's own file, a folder or a device: name another.")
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
        if not len(points):
            return np.zeros((0, len(self._space.counts)), np.int32)
        return self._encoding.to_positions(points).reshape(-1, len(self._space.counts))

    def _columns(self) -> dict[Any, list[Any]]:
        positions, values, statuses = self._read()
        own = zip(sheets.own_names(self._encoding), (values, statuses), strict=True)
        return self._encoding.columns(positions) | {name: each.tolist() for name, each in own}


def _in_order_of(points: Points, values: Any) -> Any:
    """Match pandas's values to a DataFrame's rows by their index."""
    is_indexed = all(hasattr(each, "loc") for each in (points, values)) and points.ndim == 2
    if not is_indexed or values.index.equals(points.index):
        return values
    if not values.index.is_unique or Counter(values.index) != Counter(points.index):
        raise ValueError("Give values the same index as the points, or give values.to_numpy().")
    return values.loc[points.index]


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
