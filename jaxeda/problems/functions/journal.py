"""What a job knows about its Python objectives: whether they may go on, and what they have cost."""

import collections
import threading
from collections.abc import Hashable
from typing import Any


class Journal:
    """The values that an objective has returned, and that no saved state holds yet.

    A resumed job asks for their points again, and gets each value back once, in place of a call.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._used: list[tuple[bytes, Any]] = []
        self._unused: dict[bytes, collections.deque[Any]] = {}

    def note(self, point: bytes, value: Any) -> None:
        """Add a value that the slice under way has paid for."""
        with self._lock:
            self._used.append((point, value))

    def replay(self, point: bytes) -> Any:
        """Return a value from before the job resumed, or None."""
        with self._lock:
            if not self._unused.get(point):
                return None
            self._used.append((point, value := self._unused[point].popleft()))
            return value

    def commit(self) -> None:
        """Forget the values of a slice that has ended: its runs' states hold them now."""
        with self._lock:
            self._used.clear()

    def entries(self) -> list[tuple[bytes, Any]]:
        """Return the points and values to save."""
        with self._lock:
            return self._used + [(p, v) for p, values in self._unused.items() for v in values]

    def restore(self, entries: list[tuple[bytes, Any]]) -> None:
        """Take in what `entries` gave."""
        for point, value in entries:
            self._unused.setdefault(point, collections.deque()).append(value)


class Supervisor:
    """Takes an objective's exception, which JAX would log and wrap, and stops its further calls.

    Once it `is_stopped`, points without a value come back as missing, so the states of that slice
    must be thrown away. A job with a checkpoint has `journals`, by objective.
    """

    def __init__(self) -> None:
        self.is_stopped = False
        self.error: BaseException | None = None
        self.journals: dict[Hashable, Journal] = {}

    def stop(self, error: BaseException | None = None) -> None:
        """Stop the job. Only the first cause counts."""
        if not self.is_stopped:
            self.error, self.is_stopped = error, True
