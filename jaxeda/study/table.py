"""A study's measurements, in SQLite."""

import contextlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxeda._core.saved_format import Destination

VERSION = 2
_APPLICATION = int.from_bytes(b"jxed")
_WAIT_SECONDS = 10  # For a lock, while no other connection commits anything.
_TRY_SECONDS = 0.1  # SQLite's own wait is deaf to Ctrl-C, so it is short, and repeated.

PENDING, MEASURED, FAILED = "pending", "measured", "failed"


class Measurements(NamedTuple):
    """Float64 `points` `[rows, V]`, as in `Coordinates`, `values` `[rows, K]`, and `statuses`."""

    points: np.ndarray
    values: np.ndarray
    statuses: np.ndarray


class Table:
    """Rows of a point, its values and a status; docs/saved-files.md has the format.

    Opening a file checks that its `settings` are these, and changes nothing in it. One of format 1
    is upgraded within the first transaction, so wholly or not at all.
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
            if self._run("PRAGMA user_version") == [(1,)]:
                self._upgrade()
            yield
            self._run("COMMIT")

    def read(self, length: int, num_objectives: int, only_pending: bool = False) -> Measurements:
        """Return the rows, oldest first."""
        where = f"WHERE status = '{PENDING}'" * only_pending
        rows = self._run(f"SELECT * FROM measurements {where} ORDER BY id")
        columns = np.array(rows, object).T.tolist() + [[]] * 6  # Format 1 lacks the last two.
        positions, first, statuses, exact, others = columns[1:6]
        points = (_array(exact, "<f8") if any(exact) else _array(positions, "<i4")).astype(float)
        rest = _array(others if any(others) else [], "<f8").reshape(len(rows), num_objectives - 1)
        values = np.column_stack([np.array(first, np.float64), rest])
        return Measurements(points.reshape(-1, length), values, np.array(statuses, str))

    def add(
        self, position: np.ndarray, exact: np.ndarray | None, values: np.ndarray, status: str
    ) -> None:
        """Add a row, with its `exact` point if the `position` is only near that."""
        self._run(
            "INSERT INTO measurements (point, value, status, exact, others) VALUES (?, ?, ?, ?, ?)",
            _blob(position),
            float(values[0]),  # SQLite stores NaN as NULL.
            status,
            None if exact is None else _blob(exact, "<f8"),
            _blob(values[1:], "<f8") or None,
        )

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
            "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
            "CREATE TABLE measurements "
            "(id INTEGER PRIMARY KEY, point BLOB NOT NULL, value REAL, status TEXT NOT NULL)",
            "CREATE INDEX by_point ON measurements (point)",
        ):
            self._run(statement)
        for setting in settings.items():
            self._run("INSERT INTO settings VALUES (?, ?)", *setting)
        self._upgrade()

    def _upgrade(self) -> None:
        for column in "exact", "others":
            self._run(f"ALTER TABLE measurements ADD COLUMN {column} BLOB")
        self._run(f"PRAGMA user_version = {VERSION}")


def _blob(row: np.ndarray, dtype: str = "<i4") -> bytes:
    return row.astype(dtype).tobytes()


def _array(blobs: list[bytes], dtype: str) -> np.ndarray:
    return np.frombuffer(b"".join(blobs), dtype)
