"""Calling a user's Python functions on rows of bits: in parallel, and once for each point."""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

import numpy as np

from jaxeda import _checks, _fitness
from jaxeda._fitness import Sense
from jaxeda.problems.scored import total_violation


@dataclasses.dataclass(eq=False)
class HostObjective:
    """The arguments of `from_python`, and the exception that one of its functions last raised."""

    f: Callable[..., Any]
    violation: Callable[..., Any] | None
    repair: Callable[..., Any] | None
    batched: bool
    executor: Executor | None
    cache: dict[bytes, Any] | None
    dtype: np.dtype
    sense: Sense
    error: BaseException | None = None
    is_interrupted: bool = False
    _lock: Any = dataclasses.field(default_factory=threading.RLock)  # Devices call at once.

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `rows` `[count, n]` as repaired, their fitness, and their violation."""
        try:
            with self._lock:
                if self.repair is not None:
                    rows = self._repaired(self._apply(self.repair, rows), rows.shape)
                return rows, self._fitness(rows), self._violation(rows)
        except BaseException as error:  # JAX wraps it in one of its own.
            if self.is_interrupted:  # Nobody will look at these values.
                return rows, np.zeros(len(rows), self.dtype), np.zeros(len(rows), np.float32)
            self.error = error
            raise

    def take_error(self) -> BaseException | None:
        """Return the last exception, and forget it."""
        error, self.error, self.is_interrupted = self.error, None, False
        return error

    def _apply(self, function: Callable[..., Any], rows: np.ndarray) -> Any:
        rows = rows.copy()  # A function may write to its argument.
        return function(rows) if self.batched else list(map(function, rows))

    def _violation(self, rows: np.ndarray) -> np.ndarray:
        if self.violation is None:
            return np.zeros(len(rows), np.float32)
        amounts = _fitness.host_numbers("violation", self._apply(self.violation, rows))
        return total_violation(_one_each("violation", amounts, rows, any_shape=True))

    def _until_interrupted(self, values: Iterator[Any]) -> Iterator[Any]:
        while not self.is_interrupted:
            try:
                yield next(values)
            except StopIteration:
                return
        raise InterruptedError("The job has stopped.")

    def _repaired(self, bits: Any, shape: tuple[int, ...]) -> np.ndarray:
        if np.shape(bits) != shape:
            raise TypeError(f"repair must return {shape[1]} bits for each point that it gets.")
        return _checks.host_bits("What repair returns", bits).astype(np.int32)

    def _fitness(self, rows: np.ndarray) -> np.ndarray:
        if self.cache is None:
            values = list(self._values(rows))
        else:
            keys = [row.tobytes() for row in np.packbits(rows, 1)]
            new = {key: index for index, key in enumerate(keys) if key not in self.cache}
            if new:  # Each value is stored as it comes, and so survives a later exception.
                self.cache.update(zip(new, self._values(rows[list(new.values())]), strict=True))
            values = [self.cache[key] for key in keys]
        fitness, valid = _fitness.convert("The objective's values", values, self.dtype, self.sense)
        if not (_fitness.is_float(self.dtype) or valid.all()):
            raise ValueError(f"The objective gave NaN or infinity, which {self.dtype} cannot hold.")
        return _one_each("The objective", fitness, rows)

    def _values(self, rows: np.ndarray) -> Iterator[Any]:
        rows, each = rows.copy(), map if self.executor is None else self.executor.map
        if not self.batched:
            yield from self._until_interrupted(each(self.f, rows))
            return
        workers = 1 if self.executor is None else os.cpu_count() or 1
        batches = np.array_split(rows, min(workers, len(rows)))
        for batch, values in zip(
            batches, self._until_interrupted(each(self.f, batches)), strict=True
        ):
            numbers = _fitness.host_numbers("The objective's values", values)
            yield from _one_each("The objective", numbers, batch).tolist()


def _one_each(name: str, values: np.ndarray, rows: np.ndarray, any_shape: bool = False) -> Any:
    """Return `values` if there is one for each row: a number or, if `any_shape`, a vector."""
    if values.shape[: 1 if any_shape else None] != (len(rows),):
        raise TypeError(
            f"{name} must return one number for each point, but {len(rows)} points "
            f"gave an array of shape {values.shape}."
        )
    return values.reshape(len(rows), -1) if any_shape else values
