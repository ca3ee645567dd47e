"""Keeping lanes busy: a finished run gives its lane to a waiting one.

Returning to the host between slices of batches also lets the job report, save and stop, with no
callback in the compiled program.
"""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from jaxeda.batch.lanes import BEGIN, IDLE, KEEP, RESUME, RUNNING, Slice
from jaxeda.batch.ledger import Ledger
from jaxeda.batch.program import Program
from jaxeda.problems.functions.host_objective import Supervisor

SLICE_SECONDS = 0.2


class Workers:
    """Shares the waiting runs of a `ledger` among threads, each of which calls `work`.

    `identify` gives runs' seeds and instances `[runs, 2]`. Hold the `lock` to read the ledger.
    """

    def __init__(
        self,
        program: Program,
        ledger: Ledger,
        waiting: np.ndarray,
        identify: Callable[[np.ndarray], np.ndarray],
        slice_seconds: float,
    ) -> None:
        self.lock, self.deadline = threading.Lock(), math.inf
        self.supervisor = Supervisor()
        self._program, self._ledger, self._identify = program, ledger, identify
        self._waiting, self._slice_seconds, self._finished = waiting, slice_seconds, 0
        self._total = len(waiting)
        self._chunks: dict[int, tuple[np.ndarray, Slice]] = {}

    def work(self, worker: int, threads: int) -> None:
        """Advance one of `threads` chunks until no run is left, time is up or the job stops."""
        program, ledger = self._program, self._ledger
        runs, progress, work = np.full(program.size, -1), program.place(), 1
        chunk, only = None, None
        orders = np.full((program.size, 3), [0, 0, IDLE], np.uint32)
        while time.perf_counter() < self.deadline:
            with self.lock:
                free = np.flatnonzero(runs < 0)[: len(self._waiting)]
                runs[free], self._waiting = self._waiting[: len(free)], self._waiting[len(free) :]
            if (runs < 0).all():
                return
            resumed = ledger.held[runs[free]]
            orders[free, :2], orders[free, 2] = (
                self._identify(runs[free]),
                np.where(resumed, RESUME, BEGIN),
            )
            if resumed.any():
                progress = program.place(ledger.load(runs[free[resumed]], free[resumed], progress))

            only, started = program.choose(orders, chunk, only), time.perf_counter()
            chunk = program(only, orders, progress, work, len(self._waiting) > 0)
            done = np.flatnonzero((np.asarray(chunk.stage) != RUNNING) & (runs >= 0))
            pace = self._slice_seconds / (seconds := time.perf_counter() - started)
            worked = int(np.asarray(chunk.work).max())
            if worked >= work or pace < 1:  # A slice that ended early does not show what fits.
                work = max(1, min(int(worked * min(pace, 4)), 2**30))
            with self.lock:
                if self.supervisor.is_stopped:
                    return
                if len(done):
                    ledger.enter(runs[done], done, chunk)
                runs[done], self._finished = -1, self._finished + len(done)
                self._chunks[worker] = runs.copy(), chunk
            progress, orders[:, 2] = chunk.progress, KEEP
            if only is not None:
                program.review(seconds / threads, self.runs_done() / self._total)

    def enter_unfinished(self) -> None:
        """Copy the runs that are under way into the ledger, as of their last slice."""
        for runs, chunk in self._chunks.values():
            lanes = np.flatnonzero(runs >= 0)
            self._ledger.enter(runs[lanes], lanes, chunk)

    def runs_done(self) -> float:
        """Count the finished runs, and each of the others by the share of its budget spent."""
        with self.lock:
            shares = [np.asarray(chunk.share)[runs >= 0] for runs, chunk in self._chunks.values()]
            return self._finished + float(sum(share.sum() for share in shares))
