"""A study's file when it is full or locked, and studies of large spaces."""

import contextlib
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from jaxeda import Encoding, Study
from jaxeda.study import table
from tests.saved.jobs import RECIPE


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


@pytest.fixture
def study(path):
    (study := Study(3, path=path)).tell([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [1, 2, 3])
    return study


@pytest.fixture
def cursor(study, path):
    """Another connection, in the middle of reading."""
    connection = sqlite3.connect(path, check_same_thread=False)
    yield connection.execute("SELECT * FROM measurements")
    connection.close()


def test_sqlite_gets_its_options_by_keyword(monkeypatch):
    """Python 3.15 takes them no other way."""
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda name, **options: connect(name, **options))
    assert len(Study(4).ask(2)) == 2


def test_a_full_disk_is_named_and_loses_nothing(study, path):
    points, limits = np.ones((2000, 3), int), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    try:
        with pytest.raises(OSError, match=re.escape(str(path)) + ".*changed nothing"):
            study.tell(points, np.zeros(2000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Study(3, path=path).to_dataframe().fitness.tolist() == [1, 2, 3]
    study.tell(points, np.zeros(2000))
    assert len(study.to_dataframe()) == 2003


def test_format_1_is_upgraded_by_the_first_change_and_a_kill_undoes_that_wholly(path):
    def layout():
        with contextlib.closing(sqlite3.connect(path)) as database:
            columns = database.execute("SELECT * FROM measurements").description
            return database.execute("PRAGMA user_version").fetchone()[0], len(columns)

    code = f"""
import os, sys
from jaxeda import Encoding, Study
study = Study(Encoding({dict(RECIPE.variables)}), path=sys.argv[1])
study._table._database.execute("PRAGMA cache_size = 0")
study._table._database.set_trace_callback(lambda sql: "others BLOB" in sql and os._exit(9))
study.ask(1)
"""
    content = Path(shutil.copy(Path(__file__).parent / "saved" / "study-1.db", path)).read_bytes()
    before = (study := Study(RECIPE, path=path)).to_dataframe()
    assert path.read_bytes() == content
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert study.to_dataframe().equals(before) and layout() == (1, 4)
    Study(RECIPE, path=path).ask(1)
    assert study.to_dataframe()[:-1].equals(before) and layout() == (2, 6)


def test_an_open_cursor_ends_in_a_clear_error(study, path, cursor, monkeypatch):
    monkeypatch.setattr(table, "_WAIT_SECONDS", 0)
    with pytest.raises(TimeoutError, match=re.escape(str(path)) + " is locked by another"):
        study.tell([1, 1, 1], 9)
    assert study.best_fitness == 3
    cursor.close()
    study.tell([1, 1, 1], 9)
    assert study.to_dataframe().fitness.tolist() == [1, 2, 3, 9]


def test_a_lock_is_waited_for(study, cursor):
    threading.Timer(0.3, cursor.close).start()
    study.tell([1, 1, 1], 9)
    assert study.best_fitness == 9


def test_ctrl_c_ends_the_wait(study, cursor):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    (rescue := threading.Timer(5, cursor.close)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.15)
            study.tell([1, 1, 1], 9)
        assert cursor.fetchone() and study.best_fitness == 3
    finally:
        rescue.cancel()
        signal.signal(signal.SIGALRM, before)


def test_connections_that_tell_at_once_lose_nothing(path):
    def tell(worker):
        study = Study(3, path=path)
        for value in range(10 * worker, 10 * worker + 10):
            study.tell([1, 1, 1], value), study.pending

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tell, range(4)))
    assert sorted(Study(3, path=path).to_dataframe().fitness) == [*range(40)]


def test_asking_of_a_large_space_does_not_list_it():
    study = Study(Encoding.subset(400, 2))
    tracemalloc.start()
    points, peak = study.ask(1), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert points.sum() == 2 and peak < 2**20
