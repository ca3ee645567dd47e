"""Calling a user's Python functions on rows of bits: in parallel, and once for each point."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.score import total_violation


class Supervisor:
    """Takes an objective's exception, which JAX would log and wrap, and stops its further calls.

    Once it `is_stopped`, objectives give false values at once: their slice must be thrown away.
    """

    def __init__(self) -> None:
        self.is_stopped = False
        self.error: BaseException | None = None

    def stop(self, error: BaseException | None = None) -> None:
        """Stop the job. Only the first cause counts."""
        if not self.is_stopped:
            self.error, self.is_stopped = error, True


@dataclasses.dataclass(eq=False)
class HostObjective:
    """The arguments of `from_python`, and the `supervisor` of the job that is calling it."""

    f: Callable[..., Any]
    violation: Callable[..., Any] | None
    repair: Callable[..., Any] | None
    batched: bool
    executor: Executor | None
    cache: dict[bytes, Any] | None
    dtype: np.dtype
    sense: Sense
    supervisor: Supervisor | None = None
    _lock: Any = dataclasses.field(default_factory=threading.RLock)  # Devices call at once.

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `rows` `[count, n]` as repaired, their fitness, and their violation."""
        try:
            with self._lock:
                self._check()
                if self.repair is not None:
                    rows = self._repaired(self._apply(self.repair, rows), rows.shape)
                return rows, self._fitness(rows), self._violation(rows)
        except BaseException as error:
            if self.supervisor is None:
                raise
            self.supervisor.stop(error)
            return rows, np.zeros(len(rows), self.dtype), np.zeros(len(rows), np.float32)

    def _check(self) -> None:
        if self.supervisor is not None and self.supervisor.is_stopped:
            raise InterruptedError("The job has stopped.")

    def _apply(self, function: Callable[..., Any], rows: np.ndarray) -> Any:
        rows = rows.copy()  # A function may write to its argument.
        return function(rows) if self.batched else list(map(function, rows))

    def _violation(self, rows: np.ndarray) -> np.ndarray:
        if self.violation is None:
            return np.zeros(len(rows), np.float32)
        amounts = fitness_rules.host_numbers("violation", self._apply(self.violation, rows))
        return total_violation(_one_each("violation", amounts, rows, any_shape=True))

    def _until_stopped(self, values: Iterator[Any]) -> Iterator[Any]:
        for value in values:
            yield value
            self._check()

    def _repaired(self, bits: Any, shape: tuple[int, ...]) -> np.ndarray:
        if np.shape(bits) != shape:
            raise TypeError(f"repair must return {shape[1]} bits for each point that it gets.")
        return checks.host_bits("What repair returns", bits).astype(np.int32)

    def _fitness(self, rows: np.ndarray) -> np.ndarray:
        if self.cache is None:
            values = list(self._values(rows))
        else:
            keys = [row.tobytes() for row in np.packbits(rows, 1)]
            new = {key: index for index, key in enumerate(keys) if key not in self.cache}
            if new:  # Each value is stored as it comes, and so survives a later exception.
                self.cache.update(zip(new, self._values(rows[list(new.values())]), strict=True))
            values = [self.cache[key] for key in keys]
        fitness, valid = fitness_rules.convert(
            "The objective's values", values, self.dtype, self.sense
        )
        if not (fitness_rules.is_float(self.dtype) or valid.all()):
            raise ValueError(f"The objective gave NaN or infinity, which {self.dtype} cannot hold.")
        return _one_each("The objective", fitness, rows)

    def _values(self, rows: np.ndarray) -> Iterator[Any]:
        rows, each = rows.copy(), map if self.executor is None else self.executor.map
        if not self.batched:
            yield from self._until_stopped(each(self.f, rows))
            return
        workers = 1 if self.executor is None else os.cpu_count() or 1
        batches = np.array_split(rows, min(workers, len(rows)))
        for batch, values in zip(batches, self._until_stopped(each(self.f, batches)), strict=True):
            numbers = fitness_rules.host_numbers("The objective's values", values)
            yield from _one_each("The objective", numbers, batch).tolist()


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


def _one_each(name: str, values: np.ndarray, rows: np.ndarray, any_shape: bool = False) -> Any:
    """Return `values` if there is one for each row: a number or, if `any_shape`, a vector."""
    if values.shape[: 1 if any_shape else None] != (len(rows),):
        raise TypeError(
            f"{name} must return one number for each point, but {len(rows)} points "
            f"gave an array of shape {values.shape}."
        )
    return values.reshape(len(rows), -1) if any_shape else values
