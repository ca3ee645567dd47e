"""Calling a user's Python functions on rows of bits: in parallel, and never twice for one value."""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.precision import users_mode
from jaxeda._core.score import total_violation
from jaxeda.problems.functions.journal import Journal
from jaxeda.spaces import Encoding

_MISSING = object()
_VALUES = "The objective's values"


class Reply(NamedTuple):
    """Int32 `bits` `[..., n]` as repaired, their `fitness` and `violation`, if `known`."""

    bits: Any
    fitness: Any
    violation: Any
    known: Any


@dataclasses.dataclass(eq=False)
class HostObjective:
    """The arguments of `from_python`."""

    f: Callable[..., Any]
    violation: Callable[..., Any] | None
    repair: Callable[..., Any] | None
    batched: bool
    executor: futures.Executor | None
    cache: dict[bytes, Any] | None
    dtype: np.dtype
    sense: Senses
    encoding: Encoding | None = None
    _first_values: list[Any] = dataclasses.field(default_factory=list)
    _screening_error: BaseException | None = None
    _lock: Any = dataclasses.field(default_factory=threading.RLock)  # Devices call at once.

    def __call__(
        self,
        reply: Reply,
        due: np.ndarray,
        journal: Journal | None,
        stop: threading.Event,
        spares_calls: bool,
    ) -> None:
        """Fill in the rows of the `reply` that are `due`, until `stop` is set.

        If a call raises, the reply still gets every value that has been returned.
        """
        with self._lock, users_mode():
            self.raise_screening_error()
            if not stop.is_set():
                self._constrain(reply, due)
            if spares_calls:
                reply.known[is_spared := due & (reply.violation > 0)] = True
                due = due & ~is_spared
            rows, places = reply.bits[due], np.nonzero(due)
            values = [_MISSING] * len(rows)
            try:
                self._fill(values, rows, journal, stop)
            finally:
                if done := [i for i, value in enumerate(values) if value is not _MISSING]:
                    at, values = tuple(axis[done] for axis in places), [values[i] for i in done]
                    reply.fitness[at] = self._in_dtype(values, reply.fitness.dtype)
                    reply.known[at] = True

    def screen(self, reply: Reply, due: np.ndarray) -> None:
        """Fill in all but the fitness. The next call raises any error, outside JAX's callback."""
        with self._lock, users_mode():
            try:
                if self._screening_error is None:
                    self._constrain(reply, due)
            except BaseException as error:
                self._screening_error = error
            reply.known[due] = True

    def raise_screening_error(self) -> None:
        """Raise, once, what the user's functions raised in `screen`."""
        error, self._screening_error = self._screening_error, None
        if error is not None:
            raise error

    @property
    def workers(self) -> int:
        """How many calls can run at once. An executor that does not say has one a core."""
        if self.executor is None:
            return 1
        return getattr(self.executor, "_max_workers", os.cpu_count() or 1)

    def to_arrays(self, entries: Sequence[tuple[bytes, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """Return points, as rows of bytes, and their values, to save."""
        points = np.array([np.frombuffer(point, np.uint8) for point, _ in entries], np.uint8)
        return points, self._convert([value for _, value in entries]) if entries else np.zeros(0)

    def _apply(self, function: Callable[..., Any], rows: np.ndarray) -> Any:
        if self.batched:
            return function(self._points(rows))
        return [function(point) for point in self._each(rows)]

    def _each(self, rows: np.ndarray) -> list[Any]:
        return (self.encoding.unstacked if self.encoding else list)(self._points(rows))

    def _points(self, rows: np.ndarray) -> Any:
        """Return a batch that a function may write to."""
        points = rows if self.encoding is None else self.encoding.decode(rows)
        return points.astype(np.int64) if getattr(points, "dtype", None) == np.int32 else points

    def _constrain(self, reply: Reply, due: np.ndarray) -> None:
        """Repair the rows that are `due`, and fill in their violation."""
        rows = reply.bits[due]
        if self.repair is not None:
            rows = reply.bits[due] = self._repaired(self._apply(self.repair, rows), rows.shape)
        if self.violation is not None:
            amounts = fitness_rules.host_numbers("violation", self._apply(self.violation, rows))
            _check_count("violation", amounts.shape[:1], amounts.shape, len(rows))
            reply.violation[due] = total_violation(amounts.reshape(len(rows), -1))

    def _repaired(self, bits: Any, shape: tuple[int, ...]) -> np.ndarray:
        bits = bits if self.encoding is None else self.encoding.encode(bits)
        if np.shape(bits) != shape:
            raise TypeError(f"repair must return {shape[1]} bits for each point that it gets.")
        return checks.host_bits("What repair returns", bits).astype(np.int32)

    def _convert(self, values: Any, count: int | None = None) -> np.ndarray:
        fitness, valid = fitness_rules.convert(_VALUES, values, self.dtype, self.sense)
        if not (fitness_rules.is_float(self.dtype) or valid.all()):
            raise ValueError(f"The objective gave NaN or infinity, which {self.dtype} cannot hold.")
        counted = fitness.shape[:-1] if isinstance(self.sense, tuple) else fitness.shape
        _check_count("The objective", counted, fitness.shape, count or len(values))
        return fitness

    def _in_dtype(self, values: list[Any], dtype: np.dtype) -> np.ndarray:
        """Check values, and convert them to a program's `dtype`, which may be narrower."""
        exact = self._convert(values)
        if dtype.itemsize == 8:
            return exact
        if len(self._first_values) < fitness_rules.FIRST_VALUES:
            self._first_values += values
            fitness_rules.refuse_ties(_VALUES, self._first_values, dtype)
        return fitness_rules.convert(_VALUES, values, dtype, self.sense)[0]

    def _fill(
        self, values: list[Any], rows: np.ndarray, journal: Journal | None, stop: threading.Event
    ) -> None:
        """Put each row's value in `values` as it comes: from the cache, the journal or a call."""
        cache = self.cache
        keeps = cache is not None or journal is not None
        points = [row.tobytes() for row in np.packbits(rows, 1)] if keeps else []
        new = self._look_up(values, points, journal) if keeps else list(range(len(rows)))

        def keep(indices: list[int], returned: Any) -> None:
            returned = returned if self.batched else [returned]
            if keeps or self.batched:  # A bad value must not outlive its error.
                self._convert(returned, len(indices))
                returned = np.asarray(returned).tolist()
            for index, value in zip(indices, returned, strict=True):
                values[index] = value
                if cache is not None:
                    cache[points[index]] = value
                elif journal is not None:
                    journal.recent.append((points[index], value))

        try:
            self._call(*self._inputs(new, rows), keep, stop)
        finally:
            if cache is not None:
                values[:] = [cache.get(point, _MISSING) for point in points]

    def _inputs(self, new: list[int], rows: np.ndarray) -> tuple[list[list[int]], list[Any]]:
        """Return the indices that each call is for, and its argument."""
        if not (self.batched and new):
            return [[index] for index in new], self._each(rows[new])
        groups = [each.tolist() for each in np.array_split(new, min(self.workers, len(new)))]
        return groups, [self._points(rows[group]) for group in groups]

    def _look_up(
        self, values: list[Any], points: list[bytes], journal: Journal | None
    ) -> list[int]:
        """Fill in the values that are known, and return the indices to call for."""
        for index, point in enumerate(points):
            if journal is not None and (value := journal.replay(point)) is not None:
                values[index] = value
                if self.cache is not None:
                    self.cache[point] = value
        if self.cache is None:
            return [index for index, value in enumerate(values) if value is _MISSING]
        return list({p: i for i, p in enumerate(points) if p not in self.cache}.values())

    def _call(
        self,
        groups: list[list[int]],
        inputs: list[Any],
        keep: Callable[..., None],
        stop: threading.Event,
    ) -> None:
        """Call `f` on each input until a `stop` or an error. Calls under way are waited for."""
        if self.executor is None or stop.is_set():
            for group, x in zip(groups, inputs, strict=True):
                if not stop.is_set():
                    keep(group, self.f(x))
            return
        tasks = {self.executor.submit(self.f, x): g for g, x in zip(groups, inputs, strict=True)}
        errors = []
        try:
            for task in futures.as_completed(tasks):
                try:
                    if not task.cancelled():
                        keep(tasks[task], task.result())
                except BaseException as error:
                    errors.append(error)
                if errors or stop.is_set():
                    _cancel(tasks)
        finally:  # The wait itself may be interrupted.
            _cancel(tasks)
        if errors:
            raise errors[0]


def _cancel(tasks: Iterable[futures.Future]) -> None:
    for task in tasks:
        task.cancel()


def _check_count(name: str, counted: tuple[int, ...], shape: tuple[int, ...], count: int) -> None:
    if counted != (count,):
        raise TypeError(
            f"{name} must return one number for each point, but {count} points "
            f"gave an array of shape {shape}."
        )
