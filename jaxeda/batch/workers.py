"""Runs are vmapped in chunks, and a finished run's slot in its chunk is refilled by a waiting run.

Returning to the host between slices of batches also lets the job report, save and stop, with no
callback in the compiled program.
"""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Iterator

import numpy as np

from jaxeda._core.precision import is_own_x64, is_x64, own_x64, x64_mode
from jaxeda.batch.compiling.program import (
    KEEP,
    OUTGROWN,
    RESUME,
    RUNNING,
    START,
    VACATE,
    Calls,
    Program,
    Slice,
)
from jaxeda.batch.ledger import Ledger
from jaxeda.loop.plan import Plan

SLICE_SECONDS = 0.2


class Workers:
    """Shares some `runs` of a `ledger` among threads, each of which calls `work` until a `stop`.

    Attributes:
        deadline: on `time.perf_counter`.
        has_news: set with each slice.
    """

    def __init__(
        self,
        plan: Plan,
        program: Program,
        ledger: Ledger,
        runs: np.ndarray,
        seeds: np.ndarray,
        slice_seconds: float,
        calls: Calls,
    ) -> None:
        self.program, self.stop, self.deadline, self.has_news = program, calls.stop, math.inf, False
        self.calls_python = plan.problem.calls_python
        self._shares_time, self._slice_seconds = plan.budget_source == "endless", slice_seconds
        self._ledger, self._seeds, self._calls = ledger, seeds, calls
        self._runs = self._waiting = runs
        self._served, self._lock = np.zeros(len(ledger.stages), bool), threading.Lock()
        self._chunks: dict[int, tuple[np.ndarray, Slice]] = {}
        self._mode = own_x64 if is_own_x64() else functools.partial(x64_mode, is_x64())

    @property
    def left(self) -> np.ndarray:
        """The runs that have neither ended nor had their share of the time."""
        return self._runs[~self._served[self._runs]]

    def work(self, worker: int, threads: int) -> None:
        """Advance one of `threads` chunks until no run is left, time is up or the job stops."""
        with self._mode():
            self._work(worker, threads)

    def _work(self, worker: int, threads: int) -> None:
        program, ledger = self.program, self._ledger
        runs, until = np.full(program.size, -1), np.zeros(program.size)
        orders = np.full((program.size, 3), [0, 0, VACATE], np.uint32)
        progress = program.place()
        while time.perf_counter() < self.deadline and not self.stop.is_set():
            with self._lock:
                share = -(-len(self._runs) // threads) - np.sum(runs >= 0)  # Leave some to others.
                free = np.flatnonzero(runs < 0)[: min(len(self._waiting), share)]
                runs[free], self._waiting = self._waiting[: len(free)], self._waiting[len(free) :]
                until[free] = self._end_of_share(threads * program.size)
            if (runs < 0).all():
                return
            resumed = ledger.held[runs[free]]
            orders[free, 1], positions = np.divmod(runs[free], len(self._seeds))
            orders[free, 0] = self._seeds[positions]
            orders[free, 2] = np.where(resumed, RESUME, START)
            if resumed.any():
                progress = program.place(ledger.load(runs[free[resumed]], free[resumed], progress))

            while not program.is_ready():
                if self.stop.wait(0.005):
                    return
            seconds = min(self._slice_seconds, until[runs >= 0].min() - time.perf_counter())
            chunk = program(orders, progress, seconds, len(self._waiting) > 0, self._calls)

            is_over = np.asarray(chunk.stage) != RUNNING
            expired = (until <= time.perf_counter()) & (runs >= 0) & ~is_over
            done = np.flatnonzero(is_over & (runs >= 0) | expired)
            if not self._commit(worker, runs, done, chunk):
                if self._calls.error is not None:
                    raise self._calls.error
                return
            progress, orders[:, 2] = chunk.progress, np.where(expired, VACATE, KEEP)

    def _end_of_share(self, slots: int) -> float:
        """Return when runs that begin now must leave their slots to those still waiting."""
        if not self._shares_time:
            return self.deadline
        now, rounds = time.perf_counter(), 1 + math.ceil(len(self._waiting) / slots)
        return now + (self.deadline - now) / rounds

    def _commit(self, worker: int, runs: np.ndarray, done: np.ndarray, chunk: Slice) -> bool:
        """Accept a slice and free its `done` slots, unless an objective was stopped in it."""
        with self._lock:
            if self.stop.is_set() and self.calls_python:
                self._ledger.aborted = runs, chunk
                return False
            if len(done):
                self._ledger.enter(runs[done], done, chunk)
                self._served[runs[done]] = np.asarray(chunk.stage)[done] != OUTGROWN
            runs[done] = -1
            self._chunks[worker], self.has_news = (runs.copy(), chunk), True
            for journal in self._calls.journals.values():
                journal.recent.clear()
            return True

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Copy the runs under way into the ledger, as of their last slice, and hold it still."""
        with self._lock:
            for runs, chunk in self._chunks.values():
                slots = np.flatnonzero(runs >= 0)
                self._ledger.enter(runs[slots], slots, chunk)
            yield

    def drop_chunks(self) -> None:
        """Let go of the last slices, and so of their memory on the devices."""
        with self.entered():
            self._chunks.clear()

    def work_left(self) -> float:
        """Count the runs that are `left`, each less the share of its budget that is spent."""
        with self._lock:
            shares = [np.asarray(chunk.share)[runs >= 0] for runs, chunk in self._chunks.values()]
            unserved = len(self._runs) - np.count_nonzero(self._served)
            return unserved - float(sum(share.sum() for share in shares))
