"""A study's measurements, in SQLite."""

import contextlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxeda._core.saved_format import Destination

VERSION = 1
_APPLICATION = int.from_bytes(b"jxed")
_WAIT_SECONDS = 10  # For a lock, while no other connection commits anything.
_TRY_SECONDS = 0.1  # SQLite's own wait is deaf to Ctrl-C, so it is short, and repeated.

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
                self._name, timeout=_TRY_SECONDS, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._database.close)
            self._open(settings)
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self._name} cannot be opened as a study: {error}.") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other connections out, and commit all of the block or none of it."""
        with self._lock, self._database:  # That rolls back after an error.
            self._run("BEGIN EXCLUSIVE")
            yield
            self._run("COMMIT")

    def read(self, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all positions `[rows, length]`, values and statuses, oldest first."""
        rows = self._run("SELECT point, value, status FROM measurements ORDER BY id")
        points, values, statuses = zip(*rows, strict=True) if rows else ((), (), ())
        positions = np.frombuffer(b"".join(points), "<i4").reshape(-1, length)
        return positions, np.array(values, np.float64), np.array(statuses, str)

    def add(self, position: np.ndarray, value: float | None, status: str) -> None:
        """Add a row."""
        insert = "INSERT INTO measurements (point, value, status) VALUES (?, ?, ?)"
        self._run(insert, _blob(position), value, status)

    def holds(self, position: np.ndarray) -> bool:
        """Whether any row has this point."""
        return bool(self._run("SELECT 1 FROM measurements WHERE point = ?", _blob(position)))

    def drop_pending(self, position: np.ndarray) -> bool:
        """Remove the point's pending row. Returns whether it had one."""
        delete = "DELETE FROM measurements WHERE point = ? AND status = ?"
        self._run(delete, _blob(position), PENDING)
        return self._run("SELECT changes()") != [(0,)]

    def _run(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Return a statement's rows, once other connections let it run. Errors name the file."""
        deadline, last_write = 0.0, None
        while True:
            try:
                with self._lock:
                    return self._database.execute(statement, parameters).fetchall()
            except sqlite3.OperationalError as error:
                outcome = "This call changed nothing, and may be made again"
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise OSError(f"{self._name} cannot be used: {error}. {outcome}.") from error
            if (written := os.path.getmtime(self._name)) != last_write:
                deadline, last_write = time.monotonic() + _WAIT_SECONDS, written
            elif time.monotonic() > deadline:
                raise TimeoutError(
                    f"{self._name} is locked by another connection, such as a database viewer or "
                    f"an open cursor. {outcome} once that is closed."
                )

    def _open(self, settings: dict[str, str]) -> None:
        run, tables = self._run, "SELECT 1 FROM sqlite_master"
        if not run(tables):
            with self.transaction():
                if not run(tables):  # Another process may have been first.
                    self._create(settings)
        if run("PRAGMA application_id") != [(_APPLICATION,)]:
            raise ValueError(
                f"{self._name} is a database, but not a study. It has been left as it is."
            )
        if (version := run("PRAGMA user_version")[0][0]) > VERSION:
            raise ValueError(f"{self._name} has format version {version}: it needs a newer jaxeda.")
        for name, value in run("SELECT name, value FROM settings"):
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
            self._run(statement)
        for setting in settings.items():
            self._run("INSERT INTO settings VALUES (?, ?)", *setting)


def _blob(position: np.ndarray) -> bytes:
    return position.astype("<i4").tobytes()
