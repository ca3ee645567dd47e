"""A search whose evaluations happen elsewhere, late, in part and in any order."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.saved_format import Destination
from jaxeda._core.score import total_violation
from jaxeda.problems.functions.tracing import check_function
from jaxeda.spaces import Encoding, frames
from jaxeda.spaces.encoding import Points
from jaxeda.spaces.trees import TreeEncoding
from jaxeda.spaces.values import are_equal, listed
from jaxeda.study import evidence, repeats, sheets
from jaxeda.study.coordinates import Coordinates
from jaxeda.study.predictions import predictions
from jaxeda.study.suggestions import MOST_TRIES, free_part, suggestions
from jaxeda.study.table import FAILED, MEASURED, PENDING, Measurements, Table

MAX_ASK = 10_000


class Study:
    """`SurrogateSearch`'s model over a table of measurements, its whole state, kept in SQLite.

    Each `tell` is one transaction. Processes may share a file, and get different points.
    A batch of points is an array `[count, length]`, or a list of dictionaries for named variables.

    Args:
        space: a number of bits, or an `Encoding` that repeats no category. A file knows its
            categories by their `repr`, so with a `path` those must differ too.
        sense: "max" or "min", or a tuple of them for two to four objectives.
        path: the file to open or create. Without one, the table is in memory.
        seed: with the table, settles what `ask` gives.
        violation: a rule, in cheap Python: `violation(point)` gives a number, or one for each
            constraint. A point with one above 0, or True, is never suggested or ranked, though it
            may be told. The file does not hold the rule, so give it each time.

    >>> study = Study(Encoding(salt=range(4), flour=["rye", "spelt"]))
    >>> study.tell([{"salt": 1, "flour": "rye"}, {"salt": 2, "flour": "rye"}], [6.5, 8])
    >>> study.best_point, study.best_fitness
    ({'salt': 2, 'flour': 'rye'}, 8.0)
    """

    def __init__(
        self,
        space: int | Encoding,
        sense: Senses = "max",
        path: Destination | None = None,
        seed: int = 0,
        *,
        violation: Callable[[Points], Any] | None = None,
    ) -> None:
        if isinstance(space, Mapping):
            raise TypeError("space is a dictionary: give jaxeda.Encoding(space).")
        if not isinstance(space, Encoding):
            space = Encoding.categorical(checks.integer("space", space), 2)
        if isinstance(space, TreeEncoding):
            raise TypeError("A study is a table, and takes no Encoding.like: name its variables.")
        if violation is not None:
            check_function("violation", violation)
        self._encoding, self._coordinates, self._violation = space, Coordinates(space), violation
        self._path = None if path is None else Path(path).resolve()
        self._sense = fitness_rules.check_senses(sense)
        senses = fitness_rules.each_sense(self._sense)
        self._signs = np.where(np.array(senses) == "max", 1, -1)
        self._seed = checks.integer("seed", seed, minimum=0)
        described = _describe(space, is_saved=path is not None)
        self._table = Table(path, {"space": described, "sense": " ".join(senses)})

    def ask(self, count: int = 1, *, fixed: Mapping[Hashable, object] | None = None) -> Points:
        """Return `count` distinct points that were neither told nor are pending, and mark them so.

        There are fewer if the space runs out. If the rule leaves none that it can find, it raises
        `ValueError`.

        Args:
            count: at most 10,000.
            fixed: the values that they all share, by variable: by name, or else by index.
        """
        count, chosen = checks.integer("count", count, 0, MAX_ASK), list[np.ndarray]()
        space, coordinates = self._encoding.space, self._coordinates
        if not isinstance(fixed := {} if fixed is None else fixed, Mapping):
            raise TypeError(f"fixed must be a dictionary of variables' values, got {fixed!r}.")
        if fixed and not space.is_product:
            raise ValueError(f"fixed needs independent variables, unlike {self._encoding}.")
        is_free = np.isnan(shared := coordinates.of_some(fixed))
        pinned = np.where(is_free, np.int32(-1), coordinates.positions(np.nan_to_num(shared)))

        def is_pinned(positions: np.ndarray) -> np.ndarray:
            return (is_free | (positions == pinned)).all(1)

        def exact(positions: np.ndarray) -> np.ndarray:
            rows = coordinates.at(positions)
            return np.where(is_pinned(positions)[:, None] & ~is_free, shared, rows)

        def violations(positions: np.ndarray) -> np.ndarray:
            return self._violations(exact(positions))

        while (missing := count - len(chosen)) > 0:
            known, rule = self._evidence(), violations if self._violation else None
            found = suggestions([self._seed, len(known.gains)], space, known, missing, rule, pinned)
            with self._table.transaction():  # Another process may have taken some meanwhile.
                new = exact(found[[not self._table.holds(position) for position in found]])
                self._add(new, np.full((len(new), len(self._signs)), np.nan), are_pending=True)
            chosen += list(new)
            if len(found) < missing:
                break
        if count and self._violation and not chosen:
            own = known.positions[is_pinned(known.positions)]
            has_run_out = free_part(space, pinned).num_points <= MOST_TRIES and 0 in violations(own)
            if not has_run_out:
                rules = "violation and fixed" if fixed else "violation"
                raise ValueError(f"ask found no new point that obeys {rules}.")
        return coordinates.points(np.reshape(chosen, (-1, len(shared))))

    def tell(
        self,
        points: Points,
        values: Any = None,
        *,
        all_new: bool | None = None,
        decimal: str | None = None,
    ) -> None:
        """Add a measurement of each point, asked for or not; NaN or None is a failure.

        A point settles the pending one that it equals, or whose real values it has rounded by up
        to a hundredth of their intervals.

        Args:
            points: a batch or one point; or a table, which is a DataFrame with the columns of
                `to_dataframe` or the path of a file such as `to_csv` writes.
            values: one for each point, or a row for several objectives. Those of pandas go with
                a DataFrame by index. Without them, a table's "fitness" is read, and pending rows
                that have none are left out.
            all_new: whether to add even those of a table's rows that the study holds already.
                By default, a table with a "status" adds only what is new.
            decimal: "." or ",", a file's decimal mark, where its content does not settle it.
        """
        rows, coordinates = [], self._coordinates
        *names, _ = sheets.own_names(self._encoding, len(self._signs))
        values = _in_order_of(points, values, names)
        if (is_file := isinstance(points, str | os.PathLike)) or hasattr(points, "columns"):
            table = sheets.read(
                points, self._encoding, decimal, len(self._signs) * (values is None)
            )
            points = [row.point for row in table]
            if values is None:
                rows, values = table, [row.values for row in table]
        told = coordinates.of(points)
        values = _measurements(values, len(told), len(self._signs))
        values[self._signs * values == -np.inf] = np.nan
        may_be_old = is_file or all_new is False or any(row.status for row in rows)
        with self._table.transaction():
            if rows and may_be_old and not all_new:
                is_new = repeats.are_new(rows, told, self._read(), coordinates, all_new is None)
                told, values = told[is_new], values[is_new]
            self._drop_pending(told)
            self._add(told, values, are_pending=False)

    def give_up(self, points: Points) -> None:
        """Forget pending points that will never be measured. `ask` may give them again."""
        rows = np.unique(self._checked(points), axis=0)
        with self._table.transaction():
            if len(others := rows[~self._drop_pending(rows)]):
                raise ValueError(f"{self._coordinates.points(others)[0]} is not pending.")

    @property
    def pending(self) -> Points:
        """The points that were asked for and not yet told."""
        return self._coordinates.points(self._read(only_pending=True).points)

    def top(self, count: int) -> tuple[Points, np.ndarray]:
        """Return the best points by their mean measurement, best first, and those means."""
        fitness_rules.require_one(self._sense, "Unlike front, a ranking")
        points, means = self._means()
        best = evidence.best_first(self._signs * means, checks.integer("count", count))
        return self._coordinates.points(points[best]), means[best, 0]

    @property
    def best_point(self) -> Points:
        """The first of `top`, or None before any measurement."""
        return next(iter(self.top(1)[0]), None)

    @property
    def best_fitness(self) -> float | None:
        """Its mean measurement."""
        return next(iter(self.top(1)[1].tolist()), None)

    def front(self) -> tuple[Points, np.ndarray]:
        """As `top`, giving the Pareto front, and its means `[count, objectives]`."""
        if not isinstance(self._sense, tuple):
            raise ValueError("front needs several objectives: give sense a tuple.")
        points, means = self._means()
        best = evidence.front(self._signs * means)
        return self._coordinates.points(points[best]), means[best]

    def predict(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of the true value, in the units told.

        Each is `[count]` for a batch and `[]` for one point, with a last axis for several
        objectives. A new measurement has its noise on top. It needs two measurements, and until
        two differ the deviation is infinite.
        """
        positions = self._coordinates.positions(self._checked(points))
        means, deviations = predictions(self._encoding.space, self._evidence(), positions)
        is_one = hasattr(points, "keys") if self._encoding.names else np.ndim(points) == 1
        is_batch = not is_one or hasattr(points, "columns") or not len(points)
        shape = (len(means),) * is_batch + fitness_rules.value_shape(self._sense)
        return (self._signs * means).reshape(shape), deviations.reshape(shape)

    def to_dataframe(self) -> Any:
        """Return a row for each measurement, failed and pending ones too. Needs pandas.

        The columns are the variables, by name or as "x0" and so on; then "fitness", or "fitness0"
        and so on for several objectives; and "status".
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
        statuses = self._read().statuses
        counts = ", ".join(f"{np.sum(statuses == s)} {s}" for s in (MEASURED, FAILED, PENDING))
        return f"Study of {self._encoding}: {counts}"

    def _checked(self, points: Points) -> np.ndarray:
        """Return the coordinates of one point, a batch or a DataFrame."""
        if hasattr(points, "columns"):
            points = [row.point for row in sheets.read(points, self._encoding, None, 0)]
        return self._coordinates.of(points)

    def _read(self, only_pending: bool = False) -> Measurements:
        return self._table.read(len(self._encoding.space.counts), len(self._signs), only_pending)

    def _add(self, points: np.ndarray, values: np.ndarray, are_pending: bool) -> None:
        positions, has_reals = self._coordinates.positions(points), self._coordinates.intervals
        for position, point, row in zip(positions, points, values, strict=True):
            status = PENDING if are_pending else FAILED if np.isnan(row).any() else MEASURED
            self._table.add(position, point if has_reals else None, row, status)

    def _drop_pending(self, points: np.ndarray) -> np.ndarray:
        """Remove the pending row of each point, and mark the points that had one."""
        coordinates = self._coordinates
        if coordinates.intervals and len(pending := self._read(only_pending=True).points):
            points = repeats.as_asked(points, pending, coordinates)
        return np.array(list(map(self._table.drop_pending, coordinates.positions(points))), bool)

    def _evidence(self) -> evidence.Evidence:
        points, values, statuses = self._read()
        positions, no_excess = self._coordinates.positions(points), np.zeros(len(points))
        return evidence.Evidence(positions, self._signs * values, statuses == PENDING, no_excess)

    def _violations(self, points: np.ndarray) -> np.ndarray:
        """Return float32 `[count]`, which is 0 for the points that obey any rule."""
        if self._violation is None or not len(points):
            return np.zeros(len(points), np.float32)
        amounts = [self._violation(point) for point in self._coordinates.points(points)]
        return total_violation(
            fitness_rules.host_numbers("violation", amounts).reshape(len(points), -1)
        )

    def _means(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the measured points that obey the rule, oldest first, and their means."""
        rows = self._read()
        points, values = (each[rows.statuses == MEASURED] for each in rows[:2])
        _, first, which, counts = np.unique(points, True, True, True, axis=0)
        np.add.at(totals := np.zeros((len(first), values.shape[1])), which.ravel(), values)
        order = first.argsort()
        order = order[self._violations(points[first[order]]) == 0]
        return points[first[order]], (totals / counts[:, None])[order]

    def _columns(self) -> dict[Any, list[Any]]:
        points, values, statuses = self._read()
        names = sheets.own_names(self._encoding, len(self._signs))
        own = zip(names, (*values.T, statuses), strict=True)
        return self._coordinates.columns(points) | {name: each.tolist() for name, each in own}


def _in_order_of(points: Points, values: Any, names: list[str]) -> Any:
    """Match pandas's values to a DataFrame's rows by index, and to the objectives' `names`."""
    if hasattr(values, "loc") and set(values.keys()) == set(names):
        values = values[names]
    is_indexed = all(hasattr(each, "loc") for each in (points, values)) and points.ndim == 2
    if not is_indexed or values.index.equals(points.index):
        return values
    if not values.index.is_unique or Counter(values.index) != Counter(points.index):
        raise ValueError("Give values the same index as the points, or give values.to_numpy().")
    return values.loc[points.index]


def _measurements(values: Any, count: int, width: int) -> np.ndarray:
    """Return float64 `[count, width]`, with NaN for None. One NaN may stand for a whole row."""
    if values is None:
        raise TypeError("tell needs the points' values. Give NaN for a failure.")
    if hasattr(values, "to_numpy"):
        values = values.astype(object).where(values.notna(), None).to_numpy()
    rows = list(values) if isinstance(values, list | tuple) or np.ndim(values) else [values]
    if count == 1 and len(rows) == width > 1 and not any(map(np.ndim, rows)):
        rows = [rows]
    if len(rows) != count:
        raise ValueError(f"Expected a value for each of {count} points, got {len(rows)}.")
    numbers = []
    for row in rows:
        own = [np.nan if value is None else value for value in np.ravel(row).tolist()]
        if len(own) != width and (len(own) != 1 or own[0] == own[0]):
            raise ValueError(
                f"Each point needs a value for each of {width} objectives, got {row!r}."
            )
        numbers += own * (width // len(own))
    return fitness_rules.host_numbers("values", numbers).astype(np.float64).reshape(count, width)


def _describe(space: Encoding, is_saved: bool) -> str:
    """Return the text by which a file knows its space. Refuse categories that would be confused."""
    if space.names is None:
        return repr(space)

    def text(plain: Any) -> str:
        return re.sub(r" at 0x\w+", "", json.dumps(plain))  # An address differs in each process.

    named = space.to_saved()["named"]
    for (name, options), (_, plain) in zip(space.variables.items(), named, strict=True):
        alike: dict[str, list[Any]] = {}
        for option, each in zip(listed(options), plain, strict=False):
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
