"""A study's measurements, in SQLite."""

import contextlib
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from jaxeda._core.saved_format import Destination

VERSION = 1
_APPLICATION = int.from_bytes(b"jxed")
_WAIT_SECONDS = 600

PENDING, MEASURED, FAILED = "pending", "measured", "failed"


class Table:
    """Rows of a point, as its positions in little-endian int32, a value and a status.

    Opening a file checks that its `settings` are these, and changes nothing in it.
    """

    def __init__(self, path: Destination | None, settings: dict[str, str]) -> None:
        self._name = ":memory:" if path is None else os.path.abspath(path)
        self._lock = threading.RLock()
        try:
            self._database = sqlite3.connect(
                self._name, _WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._database.close)
            self._open(settings)
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self._name} cannot be opened as a study: {error}.") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other writers out, and commit all of the block or none of it."""
        with self._lock, self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def read(self, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all positions `[rows, length]`, values and statuses, oldest first."""
        with self._lock:
            select = "SELECT point, value, status FROM measurements ORDER BY id"
            rows = self._database.execute(select).fetchall()
        points, values, statuses = zip(*rows, strict=True) if rows else ((), (), ())
        positions = np.frombuffer(b"".join(points), "<i4").reshape(-1, length)
        return positions, np.array(values, np.float64), np.array(statuses, str)

    def add(self, position: np.ndarray, value: float | None, status: str) -> None:
        """Add a row."""
        insert = "INSERT INTO measurements (point, value, status) VALUES (?, ?, ?)"
        self._database.execute(insert, (_blob(position), value, status))

    def holds(self, position: np.ndarray) -> bool:
        """Whether any row has this point."""
        select = "SELECT 1 FROM measurements WHERE point = ?"
        return self._database.execute(select, (_blob(position),)).fetchone() is not None

    def drop_pending(self, position: np.ndarray) -> bool:
        """Remove the point's pending row. Returns whether it had one."""
        delete = "DELETE FROM measurements WHERE point = ? AND status = ?"
        return self._database.execute(delete, (_blob(position), PENDING)).rowcount > 0

    def _open(self, settings: dict[str, str]) -> None:
        run = self._database.execute
        tables = "SELECT 1 FROM sqlite_master"
        if not run(tables).fetchall():
            with self.transaction():
                if not run(tables).fetchall():  # Another process may have been first.
                    self._create(settings)
        if run("PRAGMA application_id").fetchall() != [(_APPLICATION,)]:
            raise ValueError(
                f"{self._name} is a database, but not a study. It has been left as it is."
            )
        if (version := run("PRAGMA user_version").fetchall()[0][0]) > VERSION:
            raise ValueError(f"{self._name} has format version {version}: it needs a newer jaxeda.")
        for name, value in run("SELECT name, value FROM settings").fetchall():
            if value != settings[name]:
                raise ValueError(
                    f"{self._name} is a study with another {name}: {value[:500]}, and not "
                    f"{settings[name][:500]}. Undo that, or use another path."
                )

    def _create(self, settings: dict[str, str]) -> None:
        for statement in (
            f"PRAGMA application_id = {_APPLICATION}",
            f"PRAGMA user_version = {VERSION}",
            "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
            "CREATE TABLE measurements "
            "(id INTEGER PRIMARY KEY, point BLOB NOT NULL, value REAL, status TEXT NOT NULL)",
            "CREATE INDEX by_point ON measurements (point)",
        ):
            self._database.execute(statement)
        self._database.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())


def _blob(position: np.ndarray) -> bytes:
    return position.astype("<i4").tobytes()
