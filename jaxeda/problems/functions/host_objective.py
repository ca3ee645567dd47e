"""Calling a user's Python functions on rows of bits: in parallel, and never twice for one value."""

import dataclasses
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.score import total_violation
from jaxeda.problems.functions.journal import Journal
from jaxeda.spaces import Encoding

_MISSING = object()
_NOISE = 1e-13  # Values that differ by a smaller share are one sum in two orders.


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
    _best: float | None = None  # As it was returned; NaN once rounding has been warned of.
    _lock: Any = dataclasses.field(default_factory=threading.RLock)  # Devices call at once.

    def __call__(
        self, reply: Reply, due: np.ndarray, journal: Journal | None, stop: threading.Event
    ) -> None:
        """Fill in the rows of the `reply` that are `due`, until `stop` is set.

        If a call raises, the reply still gets every value that has been returned.
        """
        rows, places = reply.bits[due], np.nonzero(due)
        values = [_MISSING] * len(rows)
        with self._lock:
            if self.repair is not None and not stop.is_set():
                rows = reply.bits[due] = self._repaired(self._apply(self.repair, rows), rows.shape)
            try:
                self._fill(values, rows, journal, stop)
            finally:
                if done := [i for i, value in enumerate(values) if value is not _MISSING]:
                    at, values = tuple(axis[done] for axis in places), [values[i] for i in done]
                    reply.fitness[at] = self._convert(values)
                    self._watch_rounding(values)
                    reply.violation[at], reply.known[at] = self._violation(rows[done]), True

    def to_arrays(self, entries: Sequence[tuple[bytes, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """Return points, as rows of bytes, and their values, to save."""
        points = np.array([np.frombuffer(point, np.uint8) for point, _ in entries], np.uint8)
        return points, self._convert([value for _, value in entries]) if entries else np.zeros(0)

    def _apply(self, function: Callable[..., Any], rows: np.ndarray) -> Any:
        points = self._points(rows)
        return function(points) if self.batched else [function(point) for point in points]

    def _points(self, rows: np.ndarray) -> Any:
        """Return a batch that a function may write to."""
        return rows.copy() if self.encoding is None else self.encoding.decode(rows)

    def _violation(self, rows: np.ndarray) -> np.ndarray:
        if self.violation is None:
            return np.zeros(len(rows), np.float32)
        amounts = fitness_rules.host_numbers("violation", self._apply(self.violation, rows))
        _check_count("violation", amounts.shape[:1], amounts.shape, len(rows))
        return total_violation(amounts.reshape(len(rows), -1))

    def _repaired(self, bits: Any, shape: tuple[int, ...]) -> np.ndarray:
        bits = bits if self.encoding is None else self.encoding.encode(bits)
        if np.shape(bits) != shape:
            raise TypeError(f"repair must return {shape[1]} bits for each point that it gets.")
        return checks.host_bits("What repair returns", bits).astype(np.int32)

    def _convert(self, values: Any, count: int | None = None) -> np.ndarray:
        name = "The objective's values"
        fitness, valid = fitness_rules.convert(name, values, self.dtype, self.sense)
        if not (fitness_rules.is_float(self.dtype) or valid.all()):
            raise ValueError(f"The objective gave NaN or infinity, which {self.dtype} cannot hold.")
        counted = fitness.shape[:-1] if isinstance(self.sense, tuple) else fitness.shape
        _check_count("The objective", counted, fitness.shape, count or len(values))
        return fitness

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
            return [[index] for index in new], list(self._points(rows[new]))
        workers = 1 if self.executor is None else os.cpu_count() or 1
        groups = [each.tolist() for each in np.array_split(new, min(workers, len(new)))]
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

    def _watch_rounding(self, values: list[Any]) -> None:
        """Warn, once, if the dtype cannot tell the best value from another."""
        has_warned, has_several = self._best != self._best, isinstance(self.sense, tuple)
        if has_warned or has_several or not fitness_rules.is_float(self.dtype):
            return
        exact = np.array([*values, values[0] if self._best is None else self._best], np.float64)
        if not len(exact := exact[np.isfinite(exact)]):
            return
        self._best = best = float(exact.max() if self.sense == "max" else exact.min())
        tied = exact[exact.astype(self.dtype) == self.dtype.type(best)]
        if len(merged := tied[np.abs(tied - best) > min(0.5, _NOISE * abs(best))]):
            self._best = math.nan
            warnings.warn(
                f"The objective's values {best} and {merged[0]} are equal in {self.dtype}, so the "
                "search cannot tell them apart. Subtract a constant, or turn on x64 with "
                "jax.config.update('jax_enable_x64', True) and give from_python dtype=float.",
                RuntimeWarning,
                stacklevel=2,
            )


def _cancel(tasks: Iterable[futures.Future]) -> None:
    for task in tasks:
        task.cancel()


def _check_count(name: str, counted: tuple[int, ...], shape: tuple[int, ...], count: int) -> None:
    if counted != (count,):
        raise TypeError(
            f"{name} must return one number for each point, but {count} points "
            f"gave an array of shape {shape}."
        )
