"""Calling a user's Python functions on rows of bits: in parallel, and never twice for one value."""

import contextlib
import dataclasses
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.score import total_violation
from jaxeda.problems.functions.journal import Journal, Supervisor
from jaxeda.spaces import Encoding

_MISSING = object()
_NOISE = 1e-13  # Values that differ by a smaller share are one sum in two orders.


@dataclasses.dataclass(eq=False)
class HostObjective:
    """The arguments of `from_python`, and the `supervisor` of the job that is calling it."""

    f: Callable[..., Any]
    violation: Callable[..., Any] | None
    repair: Callable[..., Any] | None
    batched: bool
    executor: futures.Executor | None
    cache: dict[bytes, Any] | None
    dtype: np.dtype
    sense: Senses
    encoding: Encoding | None = None
    supervisor: Supervisor | None = None
    _best: float | None = None  # As it was returned; NaN once rounding has been warned of.
    _lock: Any = dataclasses.field(default_factory=threading.RLock)  # Devices call at once.

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return `rows` `[count, n]` as repaired, their fitness and violation, and which have them.

        All have, unless the job has stopped.
        """
        fitness = np.zeros((len(rows), *fitness_rules.value_shape(self.sense)), self.dtype)
        known = np.zeros(len(rows), bool)
        violation, values = np.full(len(rows), np.inf, np.float32), [_MISSING] * len(rows)
        with self._lock:
            with self._supervised():
                if self.repair is not None and not self._is_stopped():
                    rows = self._repaired(self._apply(self.repair, rows), rows.shape)
                self._fill(values, rows)
            with self._supervised():
                if done := [i for i, value in enumerate(values) if value is not _MISSING]:
                    fitness[done] = self._convert([values[i] for i in done])
                    self._watch_rounding([values[i] for i in done])
                    violation[done], known[done] = self._violation(rows[done]), True
        return rows, fitness, violation, known

    def to_arrays(self, entries: Sequence[tuple[bytes, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """Return points, as rows of bytes, and their values, to save."""
        points = np.array([np.frombuffer(point, np.uint8) for point, _ in entries], np.uint8)
        return points, self._convert([value for _, value in entries]) if entries else np.zeros(0)

    @contextlib.contextmanager
    def _supervised(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self.supervisor is None:
                raise
            self.supervisor.stop(error)

    def _is_stopped(self) -> bool:
        return self.supervisor is not None and self.supervisor.is_stopped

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

    def _fill(self, values: list[Any], rows: np.ndarray) -> None:
        """Put each row's value in `values` as it comes: from the cache, the journal or a call."""
        cache = self.cache
        journal = None if self.supervisor is None else self.supervisor.journals.get(self)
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
                    journal.note(points[index], value)

        try:
            self._call_for(new, rows, keep)
        finally:
            if cache is not None:
                values[:] = [cache.get(point, _MISSING) for point in points]

    def _call_for(self, new: list[int], rows: np.ndarray, keep: Callable[..., None]) -> None:
        if self.batched and new:
            workers = 1 if self.executor is None else os.cpu_count() or 1
            groups = [each.tolist() for each in np.array_split(new, min(workers, len(new)))]
            self._call(groups, [self._points(rows[group]) for group in groups], keep)
        else:
            self._call([[index] for index in new], list(self._points(rows[new])), keep)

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

    def _call(self, groups: list[list[int]], inputs: list[Any], keep: Callable[..., None]) -> None:
        """Call `f` on each input until the job stops. Calls under way then are waited for."""
        if self.executor is None:
            for group, x in zip(groups, inputs, strict=True):
                if not self._is_stopped():
                    keep(group, self.f(x))
        elif not self._is_stopped():
            tasks = {
                self.executor.submit(self.f, x): g for g, x in zip(groups, inputs, strict=True)
            }
            try:
                for task in futures.as_completed(tasks):
                    with self._supervised():
                        if not task.cancelled():
                            keep(tasks[task], task.result())
                    if self._is_stopped():
                        _cancel(tasks)
            finally:
                _cancel(tasks)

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


@contextlib.contextmanager
def supervising(objectives: Sequence[HostObjective], supervisor: Supervisor) -> Iterator[None]:
    """Put the objectives under `supervisor` for the time of a job."""
    if any(objective.supervisor is not None for objective in objectives):
        raise RuntimeError("Another solve is using this problem: give each its own from_python.")
    for objective in objectives:
        objective.supervisor = supervisor
    try:
        yield
    finally:
        for objective in objectives:
            objective.supervisor = None


def _cancel(tasks: Any) -> None:
    for task in tasks:
        task.cancel()


def _check_count(name: str, counted: tuple[int, ...], shape: tuple[int, ...], count: int) -> None:
    if counted != (count,):
        raise TypeError(
            f"{name} must return one number for each point, but {count} points "
            f"gave an array of shape {shape}."
        )
