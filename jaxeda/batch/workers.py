"""Runs are vmapped in chunks, and a finished run's slot in its chunk is refilled by a waiting run.

Returning to the host between slices of batches also lets the job report, save and stop, with no
callback in the compiled program.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable

import jax
import numpy as np

from jaxeda._core.jit import x64_mode
from jaxeda.batch.compiling.program import (
    KEEP,
    OUTGROWN,
    RESUME,
    RUNNING,
    START,
    VACATE,
    Program,
    Slice,
)
from jaxeda.batch.ledger import Ledger
from jaxeda.problems.functions.journal import Journal

SLICE_SECONDS = 0.2


class Workers:
    """Shares the waiting runs of a `ledger` among threads, each of which calls `work`.

    `identify` gives runs' seeds and instances `[runs, 2]`. Hold the `lock` to read the ledger, and
    set `stop` to stop. A job that calls Python has `journals`: one for each objective, or none.

    Attributes:
        deadline: on `time.perf_counter`.
        shares_time: whether a run gives up its slot after its share of the time.
        has_news: set with each slice.
        served: bool `[runs]`, those that have ended here, or have had their share of the time.
        aborted: the runs and the slice in which a Python objective was stopped, if one was.
    """

    def __init__(
        self,
        program: Program,
        ledger: Ledger,
        waiting: np.ndarray,
        identify: Callable[[np.ndarray], np.ndarray],
        slice_seconds: float,
        stop: threading.Event,
        journals: Iterable[Journal] | None,
    ) -> None:
        self.lock, self.deadline, self.shares_time = threading.Lock(), math.inf, False
        self.program, self.stop, self.journals, self.has_news = program, stop, journals, False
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
        progress = program.place()
        while time.perf_counter() < self.deadline and not self.stop.is_set():
            with self.lock:
                share = -(-self._total // threads) - np.sum(runs >= 0)  # Leave some to the others.
                free = np.flatnonzero(runs < 0)[: min(len(self._waiting), share)]
                runs[free], self._waiting = self._waiting[: len(free)], self._waiting[len(free) :]
                until[free] = self._end_of_share(threads * program.size)
            if (runs < 0).all():
                return
            resumed = ledger.held[runs[free]]
            orders[free, :2] = self._identify(runs[free])
            orders[free, 2] = np.where(resumed, RESUME, START)
            if resumed.any():
                progress = program.place(ledger.load(runs[free[resumed]], free[resumed], progress))

            while not program.is_ready():
                if self.stop.wait(0.005):
                    return
            seconds = min(self._slice_seconds, until[runs >= 0].min() - time.perf_counter())
            chunk = program(orders, progress, seconds, len(self._waiting) > 0)

            is_over = np.asarray(chunk.stage) != RUNNING
            expired = (until <= time.perf_counter()) & (runs >= 0) & ~is_over
            done = np.flatnonzero(is_over & (runs >= 0) | expired)
            if not self._commit(worker, runs, done, chunk):
                if chunk.error is not None:
                    raise chunk.error
                return
            progress, orders[:, 2] = chunk.progress, np.where(expired, VACATE, KEEP)

    def _end_of_share(self, slots: int) -> float:
        """Return when runs that begin now must leave their slots to those still waiting."""
        if not self.shares_time:
            return self.deadline
        now, rounds = time.perf_counter(), 1 + math.ceil(len(self._waiting) / slots)
        return now + (self.deadline - now) / rounds

    def _commit(self, worker: int, runs: np.ndarray, done: np.ndarray, chunk: Slice) -> bool:
        """Accept a slice and free its `done` slots, unless an objective was stopped in it."""
        with self.lock:
            if self.stop.is_set() and self.journals is not None:
                self.aborted = runs, chunk
                return False
            if len(done):
                self._ledger.enter(runs[done], done, chunk)
                self.served[runs[done]] = np.asarray(chunk.stage)[done] != OUTGROWN
            self._finished += self.served[runs[done]].sum()
            runs[done] = -1
            self._chunks[worker], self.has_news = (runs.copy(), chunk), True
            for journal in self.journals or ():
                journal.recent.clear()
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
