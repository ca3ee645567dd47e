"""The values that a Python objective has returned, and that no saved state holds yet."""

import collections
import threading
from collections.abc import Iterable
from typing import Any


class Journal:
    """A resumed job asks for the `saved` points again, and gets each value once, for no call.

    Attributes:
        recent: the points and values of the slice under way, until its runs' states hold them.
    """

    def __init__(self, saved: Iterable[tuple[bytes, Any]] = ()) -> None:
        self.recent: list[tuple[bytes, Any]] = []
        self._lock = threading.Lock()  # Another thread saves it.
        self._unused: dict[bytes, collections.deque[Any]] = {}
        for point, value in saved:
            self._unused.setdefault(point, collections.deque()).append(value)

    def replay(self, point: bytes) -> Any:
        """Return a value from before the job resumed, or None."""
        with self._lock:
            if not self._unused.get(point):
                return None
            self.recent.append((point, value := self._unused[point].popleft()))
            return value

    def entries(self) -> list[tuple[bytes, Any]]:
        """Return the points and values to save."""
        with self._lock:
            return self.recent + [(p, v) for p, values in self._unused.items() for v in values]
