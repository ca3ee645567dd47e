"""Runs are vmapped in chunks, and a finished run's slot in its chunk is refilled by a waiting run.

Returning to the host between slices of batches also lets the job report, save and stop, with no
callback in the compiled program.
"""

import math
import threading
import time
from collections.abc import Callable

import jax
import numpy as np

from jaxeda._core.jit import x64_mode
from jaxeda.batch.compiling.program import Program
from jaxeda.batch.compiling.slots import KEEP, RESUME, RUNNING, START, VACATE, Slice
from jaxeda.batch.ledger import Ledger
from jaxeda.problems.functions.journal import Supervisor

SLICE_SECONDS = 0.2


class _Pace:
    """Sizes slices, in rows of batches, to last about `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._rate, self._most = seconds, 0.0, 1

    def next_work(self, seconds_left: float) -> int:
        return max(1, min(int(self._rate * min(self._seconds, seconds_left)), self._most))

    def note(self, ordered: int, worked: int, seconds: float) -> None:
        if worked >= ordered or seconds > self._seconds:  # One that ended early shows nothing.
            self._rate = max(1, worked) / seconds
            self._most = min(max(self._most, 4 * worked), 2**30)


class Workers:
    """Shares the waiting runs of a `ledger` among threads, each of which calls `work`.

    `identify` gives runs' seeds and instances `[runs, 2]`. Hold the `lock` to read the ledger.

    Attributes:
        deadline: on `time.perf_counter`.
        shares_time: whether a run gives up its slot after its share of the time.
        has_news: set with each slice.
        served: bool `[runs]`, those that have ended here, or have had their share of the time.
        aborted: the runs and the slice that the supervisor stopped, if it has.
    """

    def __init__(
        self,
        program: Program,
        ledger: Ledger,
        waiting: np.ndarray,
        identify: Callable[[np.ndarray], np.ndarray],
        slice_seconds: float,
        supervisor: Supervisor,
    ) -> None:
        self.lock, self.deadline, self.shares_time = threading.Lock(), math.inf, False
        self.program, self.supervisor, self.has_news = program, supervisor, False
        self.served = np.zeros(len(ledger.stages), bool)
        self.aborted: tuple[np.ndarray, Slice] | None = None
        self._ledger, self._identify, self._slice_seconds = ledger, identify, slice_seconds
        self._waiting, self._total, self._finished = waiting, len(waiting), 0
        self._chunks: dict[int, tuple[np.ndarray, Slice]] = {}
        self._x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def work(self, worker: int, threads: int) -> None:
        """Advance one of `threads` chunks until no run is left, time is up or the job stops."""
        with x64_mode(self._x64):
            self._work(worker, threads)

    def _work(self, worker: int, threads: int) -> None:
        program, ledger = self.program, self._ledger
        runs, until = np.full(program.size, -1), np.zeros(program.size)
        orders = np.full((program.size, 3), [0, 0, VACATE], np.uint32)
        progress, chunk, only, pace = program.place(), None, None, _Pace(self._slice_seconds)
        while time.perf_counter() < self.deadline and not self.supervisor.is_stopped:
            with self.lock:
                free = np.flatnonzero(runs < 0)[: len(self._waiting)]
                runs[free], self._waiting = self._waiting[: len(free)], self._waiting[len(free) :]
                until[free] = self._end_of_share(threads * program.size)
            if (runs < 0).all():
                return
            resumed = ledger.held[runs[free]]
            orders[free, :2] = self._identify(runs[free])
            orders[free, 2] = np.where(resumed, RESUME, START)
            if resumed.any():
                progress = program.place(ledger.load(runs[free[resumed]], free[resumed], progress))

            only = program.choose(orders, chunk, only)
            while not program.has(only):
                if self.supervisor.is_stopped:
                    return
                time.sleep(0.005)
            started = time.perf_counter()
            work = pace.next_work(until[runs >= 0].min() - started)
            chunk = program(only, orders, progress, work, len(self._waiting) > 0)
            worked, now = int(np.asarray(chunk.work).max()), time.perf_counter()
            pace.note(work, worked, now - started)

            is_over = np.asarray(chunk.stage) != RUNNING
            expired = (until <= now) & (runs >= 0) & ~is_over
            done = np.flatnonzero(is_over & (runs >= 0) | expired)
            if not self._commit(worker, runs, done, chunk):
                return
            progress, orders[:, 2] = chunk.progress, np.where(expired, VACATE, KEEP)
            if only is not None:
                program.review((now - started) / threads, self.runs_done() / self._total)

    def _end_of_share(self, slots: int) -> float:
        """Return when runs that begin now must leave their slots to those still waiting."""
        if not self.shares_time:
            return self.deadline
        now, rounds = time.perf_counter(), 1 + math.ceil(len(self._waiting) / slots)
        return now + (self.deadline - now) / rounds

    def _commit(self, worker: int, runs: np.ndarray, done: np.ndarray, chunk: Slice) -> bool:
        """Accept a slice and free its `done` slots, unless an objective was stopped in it."""
        with self.lock:
            if self.supervisor.is_stopped and self.program.calls_python:
                self.aborted = runs, chunk
                return False
            if len(done):
                self._ledger.enter(runs[done], done, chunk)
                self.served[runs[done]] = True
            runs[done], self._finished = -1, self._finished + len(done)
            self._chunks[worker], self.has_news = (runs.copy(), chunk), True
            for journal in self.supervisor.journals.values():
                journal.commit()
            return True

    def enter_unfinished(self) -> None:
        """Copy the runs that are under way into the ledger, as of their last slice."""
        for runs, chunk in self._chunks.values():
            slots = np.flatnonzero(runs >= 0)
            self._ledger.enter(runs[slots], slots, chunk)

    def drop_chunks(self) -> None:
        """Let go of the last slices, and so of their memory on the devices."""
        self._chunks.clear()

    def runs_done(self) -> float:
        """Count the finished runs, and each of the others by the share of its budget spent."""
        with self.lock:
            shares = [np.asarray(chunk.share)[runs >= 0] for runs, chunk in self._chunks.values()]
            return self._finished + float(sum(share.sum() for share in shares))
