"""Keeping lanes busy: a finished run gives its lane to a waiting one.

Returning to the host between slices of generations also lets the job report, save and stop, with no
callback in the compiled program.
"""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from jaxeda.batch.lanes import BEGIN, IDLE, KEEP, RESUME, RUNNING, Program, Slice
from jaxeda.batch.ledger import Ledger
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
        self._chunks: dict[int, tuple[np.ndarray, Slice]] = {}

    def work(self, worker: int) -> None:
        """Advance one chunk until no run is left, time is up or the job is stopped."""
        program, ledger = self._program, self._ledger
        runs, progress, generations = np.full(program.size, -1), program.place(), 1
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

            started = time.perf_counter()
            chunk = program(orders, progress, generations, len(self._waiting) > 0)
            done = np.flatnonzero((np.asarray(chunk.stage) != RUNNING) & (runs >= 0))
            pace = self._slice_seconds / (time.perf_counter() - started)
            if pace < 1 or not len(
                done
            ):  # A slice that ended early does not show what more would take.
                generations = max(1, min(int(generations * min(pace, 4)), 2**30))
            with self.lock:
                if self.supervisor.is_stopped:
                    return
                if len(done):
                    ledger.enter(runs[done], done, chunk)
                runs[done], self._finished = -1, self._finished + len(done)
                self._chunks[worker] = runs.copy(), chunk
            progress, orders[:, 2] = chunk.progress, KEEP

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
