"""Every seed on every instance of a plan: set up, watched over, saved and stopped."""

import contextlib
import functools
import gc
import math
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from tqdm import TqdmWarning

from jaxeda._core import checks
from jaxeda.batch.checkpoints.checkpoint import Checkpoint
from jaxeda.batch.compiling.compiler import Compiler
from jaxeda.batch.compiling.program import RUNNING
from jaxeda.batch.compiling.sizing import check_devices, fit_program, is_out_of_memory
from jaxeda.batch.compiling.stepped import Stepped
from jaxeda.batch.compiling.ways import choose_stepping
from jaxeda.batch.hosts import Hosts
from jaxeda.batch.ledger import Ledger
from jaxeda.batch.watch import deferring_sigterm, watch
from jaxeda.batch.workers import SLICE_SECONDS, Workers
from jaxeda.loop.plan import Plan, with_int_counts
from jaxeda.loop.result import Result, Status
from jaxeda.problems.functions.tracing import check_function

Seeds = int | Sequence[int]
Callback = Callable[[Result], object]

MAX_RUNS = 100_000_000
_BYTES_A_SECOND = 2e9  # A slice must outlast the copying of its state.
_DEFAULT_BUDGET = (
    "the default budget ended runs before max_seconds; to use all the time, "
    "give max_evaluations=math.inf"
)


class Job:
    """Making one only checks its arguments, which are `solve`'s. `run` compiles and evaluates.

    A job in a sweep may be told the `largest` population to come, so as to share its program.
    """

    def __init__(
        self,
        plan: Plan,
        seeds: Seeds,
        devices: Any = None,
        chunk_size: int | None = None,
        max_seconds: float | None = None,
        checkpoint: Checkpoint | None = None,
        largest: int = 0,
    ) -> None:
        if len(plan.problem.batch_shape) > 1:
            raise ValueError(f"solve takes one axis of instances, got {plan.problem.batch_shape}.")
        if checks.has_tracers((plan, seeds)):
            raise TypeError("solve runs on the host: under jit or vmap, use jaxeda.run.")
        self.plan, self.seeds = plan.replace(resumable=checkpoint is not None), check_seeds(seeds)
        self.shape = (*plan.problem.batch_shape, len(self.seeds))
        self.num_runs = checks.integer("The number of runs", np.prod(self.shape), maximum=MAX_RUNS)
        self._max_seconds = math.inf
        if is_timed := max_seconds is not None:
            self._max_seconds = checks.rate("max_seconds", max_seconds, math.inf)
        if self._max_seconds == math.inf and checkpoint is None:
            plan.require_an_end()
        self._chunk_size = checks.optional_integer("chunk_size", chunk_size)
        self.hosts = Hosts(check_devices(devices), self.num_runs)
        self._stepping = choose_stepping(plan, self.hosts.devices, self.num_runs, is_timed, largest)
        self._checkpoint, self._is_compiled, self._stop = checkpoint, False, threading.Event()
        self._compilers: list[Compiler] = []
        self._between_saves = math.inf if checkpoint is None else checkpoint.seconds

    def compile(self) -> Self:
        """Compile the first program, and take in any checkpoint, unless that has been done."""
        if self._is_compiled:
            return self
        self.hosts.connect()
        if self._checkpoint is not None:
            self._checkpoint.claim(self.plan, self.seeds)
        with jax.default_device(self.hosts.devices[0]):  # As in the compiler, to share its traces.
            self._fit(len(self.hosts.runs))
            self._ledger = Ledger(self.plan, self.num_runs)
        if self._checkpoint is not None:
            self._checkpoint.restore(self._ledger, self.plan)
        self._is_compiled = True
        return self

    @property
    def evaluations(self) -> int:
        """Those of the runs in the ledger."""
        return int(with_int_counts(self._ledger.results).evaluations.sum())

    @property
    def compile_seconds(self) -> float:
        """Spent on all its programs so far."""
        return sum(compiler.seconds for compiler in self._compilers)

    def run(self, progress: bool = False, callback: Callback | None = None) -> Result:
        """Do every run that is left, with a bar on standard error if `progress`.

        Whatever it raises has the `result` so far.
        """
        own = self.compile().hosts.runs
        self._assign(own[self._ledger.stages[own] == RUNNING])
        try:
            if callback is not None:
                check_function("callback", callback)
            with (
                deferring_sigterm(self._stop.set) if self._checkpoint else contextlib.nullcontext(),
                progress_bar(len(own), progress) as bar,
            ):
                self._finish(bar, callback)
            self.hosts.gather(results := self._so_far())
        except BaseException as error:
            vars(error).setdefault("result", self._result(self._so_far()))
            raise
        result, deadline = self._result(results), self._workers.deadline
        _warn_of_empty_runs(result, time.perf_counter() >= deadline)
        had_time = time.perf_counter() < deadline < math.inf
        if had_time and self.plan.budget_source == "default" and Status.BUDGET in result.status:
            result = result.replace(_remark=_DEFAULT_BUDGET)
        return result

    def _finish(self, bar: Any, callback: Callback | None) -> None:
        """Do the waiting runs, with a smaller chunk if memory runs out, and fused if they last."""
        while len(self._waiting):
            fits, workers = self._try_chunk(bar, callback), self._workers
            left = self._waiting[~workers.served[self._waiting]]
            if not fits:  # Runs under way begin again, unless the ledger holds them.
                seconds = max(0, workers.deadline - time.perf_counter())
                self._max_seconds = min(self._max_seconds, seconds)
                self._stop.clear()
                workers.drop_chunks()
                gc.collect()  # The error's traceback is a cycle, and holds the slots' arrays.
                self._fit(len(self.hosts.runs), self._slots // 2)
            elif self._stop.is_set() or workers.deadline < math.inf or not len(left):
                return
            else:
                self._stepping = None
                self._fit(len(left))
            self._assign(left)

    def _fit(self, runs: int, slots: int | None = None) -> None:
        """Compile a chunk that fits the devices' memory, with at most `slots` on each."""
        self.program, self.threads = fit_program(
            self.plan, self.hosts.devices, max(1, runs), self._chunk_size, self._stepping, slots
        )
        self._compilers.append(self.program.compiler)

    def _assign(self, waiting: np.ndarray) -> None:
        """Make the workers that will take these runs through the program."""
        seconds = min(SLICE_SECONDS, self._between_saves, self._max_seconds / 10)
        if self.hosts.devices[0].platform == "cpu":
            seconds = max(seconds, self.program.device_bytes / _BYTES_A_SECOND)
        self._waiting, identify = waiting, functools.partial(_identify, self.seeds)
        journals = self._checkpoint.journals if self._checkpoint else {}
        if isinstance(self.program, Stepped):
            self.program.stop, self.program.journals = self._stop, journals
        paid = journals.values() if self.plan.problem.calls_python else None
        self._workers = Workers(
            self.program, self._ledger, waiting, identify, seconds, self._stop, paid
        )

    def _try_chunk(self, bar: Any, callback: Callback | None) -> bool:
        """Do the waiting runs. Returns False if memory ran out, and a smaller chunk may do."""
        try:
            self._work(bar, callback)
        except Exception as error:
            # Runs may have to begin again, and a Python objective must not be paid twice.
            is_fixed = self._chunk_size is not None or self.plan.problem.calls_python
            if is_fixed or self._slots == 1 or not is_out_of_memory(error):
                raise
            return False
        return True

    @property
    def _slots(self) -> int:
        return self.program.size // len(self.hosts.devices)

    def _work(self, bar: Any, callback: Callback | None) -> None:
        workers, done_before = self._workers, len(self.hosts.runs) - len(self._waiting)

        def report() -> None:
            if not bar.disable and (more := done_before + workers.runs_done() - bar.n):
                bar.update(more)
            if callback is not None and workers.has_news:
                with workers.lock:
                    workers.has_news = False
                    workers.enter_unfinished()
                    so_far = self._result(jax.tree.map(np.array, self._ledger.results))
                if callback(so_far):
                    self._stop.set()

        self._save()  # A path that cannot be written fails before any work is done.
        workers.deadline = time.perf_counter() + self._max_seconds
        is_endless = self.plan.budget_source == "endless"
        workers.shares_time = is_endless and workers.deadline < math.inf
        watch(workers, self.threads, self._save, self._between_saves, report)

    def _save(self) -> None:
        """Bring the ledger up to date, and write the checkpoint, if there is one."""
        with self._workers.lock:
            self._workers.enter_unfinished()
            if self._checkpoint is None:
                return
            snapshot = self._checkpoint.snapshot(self._ledger, self._result(self._so_far()))
        self._checkpoint.write(snapshot)

    def _so_far(self) -> Result:
        aborted = self._workers.aborted
        return self._ledger.results if aborted is None else self._ledger.with_aborted(*aborted)

    def _result(self, rows: Result) -> Result:
        result = jax.tree.map(lambda x: x.reshape(*self.shape, *x.shape[1:]), rows)
        return self.plan.named(with_int_counts(result)).replace(
            generations=result.generations.astype(np.int64),
            generation_of_best=result.generation_of_best.astype(np.int64),
            seed=np.broadcast_to(self.seeds, self.shape).astype(np.int64),
        )


def _identify(seeds: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Return the seed and the instance `[runs, 2]` of each run."""
    instances, positions = np.divmod(runs, len(seeds))
    return np.stack([seeds[positions], instances], 1)


def _warn_of_empty_runs(result: Result, is_late: bool) -> None:
    def warn(message: str) -> None:
        warnings.warn(message, RuntimeWarning, stacklevel=4)

    runs, has_begun = result.status.size, result.evaluations > 0
    if is_late and (count := np.sum(~has_begun)):
        warn(f"{count} of {runs} runs had not begun within max_seconds: their evaluations are 0.")
    if count := np.sum(has_begun & (result.evaluations_to_best == 0)):
        warn(f"{count} of {runs} runs found no valid point: all were NaN or the worst infinity.")
    elif np.any(((result.violation > 0) & has_begun).any(-1) & ~result.feasible.any(-1)):
        warn("No run found a feasible point: best_bits are those of least violation.")


def check_seeds(seeds: Any) -> np.ndarray:
    """Return a count or a sequence of seeds as uint32 `[seeds]`."""
    if not isinstance(seeds, range) and np.ndim(seeds) == 0:
        return np.arange(checks.integer("seeds", seeds, maximum=MAX_RUNS), dtype=np.uint32)
    checks.integer("The number of seeds", len(seeds), maximum=MAX_RUNS)
    values = seeds.tolist() if isinstance(seeds, np.ndarray | Array) else seeds
    return np.array([checks.integer("A seed", s, 0, 2**32 - 1) for s in values], np.uint32)


def progress_bar(total: int, shown: bool, unit: str = "runs") -> Any:
    """Return a tqdm bar for a terminal or a notebook."""
    with warnings.catch_warnings():  # A notebook without ipywidgets gets the text bar, quietly.
        warnings.simplefilter("ignore", TqdmWarning)
        from tqdm.auto import tqdm
    layout = "{l_bar}{bar}| {n:.0f}/{total} {unit} [{elapsed}<{remaining}]"
    return tqdm(total=total, unit=unit, disable=not shown, bar_format=layout)
