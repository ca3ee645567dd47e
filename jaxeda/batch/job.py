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

from jaxeda._core import checks, saved_format
from jaxeda._core.precision import users_mode
from jaxeda.batch.checkpoints.checkpoint import Checkpoint
from jaxeda.batch.compiling.compiler import Compiler
from jaxeda.batch.compiling.program import RUNNING, Calls
from jaxeda.batch.compiling.sizing import check_devices, fit_program, is_out_of_memory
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
        try:
            self.hosts.connect()
            self._claim()
            self._fit(len(self.hosts.runs))
            self._ledger = self._first_ledger()
        except KeyboardInterrupt as error:
            self._claim()
            vars(error)["result"] = self._result(self._first_ledger().results)
            raise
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
        if callback is not None:
            check_function("callback", callback)
        own = self.compile().hosts.runs
        self._assign(own[self._ledger.stages[own] == RUNNING])
        try:
            with (
                deferring_sigterm(self._stop.set) if self._checkpoint else contextlib.nullcontext(),
                progress_bar(len(own), progress) as bar,
            ):
                self._save()  # A path that cannot be written fails before any work is done.
                try:
                    self._finish(functools.partial(self._report, bar, callback))
                finally:
                    self._save()
            self.hosts.gather(results := self._ledger.so_far())
        except BaseException as error:
            vars(error).setdefault("result", self._result(self._ledger.so_far()))
            raise
        result, deadline = self._result(results), self._workers.deadline
        _warn_of_empty_runs(result, time.perf_counter() >= deadline)
        had_time = time.perf_counter() < deadline < math.inf
        if had_time and self.plan.budget_source == "default" and Status.BUDGET in result.status:
            result = result.replace(_remark=_DEFAULT_BUDGET)
        return result

    def _claim(self) -> None:
        if self._checkpoint is not None:
            self._checkpoint.claim(self.plan, self.seeds)

    def _first_ledger(self) -> Ledger:
        with jax.default_device(self.hosts.devices[0]):  # As in the compiler, to share its traces.
            ledger = Ledger(self.plan, self.num_runs)
        if self._checkpoint is not None:
            self._checkpoint.restore(ledger, self.plan)
        return ledger

    def _finish(self, report: Callable[[], None]) -> None:
        """Do the waiting runs, with a smaller chunk if memory runs out, and fused if they last."""
        while len((workers := self._workers).left):
            slots = self.program.size // len(self.hosts.devices)
            if not self._try_chunk(report, slots):  # Runs that the ledger lacks begin again.
                self._max_seconds = max(0, workers.deadline - time.perf_counter())
                self._stop.clear()
                workers.drop_chunks()
                gc.collect()  # The error's traceback is a cycle, and holds the slots' arrays.
                self._fit(len(self.hosts.runs), slots // 2)
            elif self._stop.is_set() or workers.deadline < math.inf or not len(workers.left):
                return
            else:
                self._stepping = None
                self._fit(len(workers.left))
            self._assign(workers.left)

    def _try_chunk(self, report: Callable[[], None], slots: int) -> bool:
        """Do the waiting runs. Returns False if memory ran out, and fewer `slots` may do."""
        self._workers.deadline = time.perf_counter() + self._max_seconds
        try:
            watch(self._workers, self.threads, self._save, self._between_saves, report)
        except Exception as error:
            # Runs may have to begin again, and a Python objective must not be paid twice.
            is_fixed = self._chunk_size is not None or self.plan.problem.calls_python
            if is_fixed or slots == 1 or not is_out_of_memory(error):
                raise
            return False
        return True

    def _fit(self, runs: int, slots: int | None = None) -> None:
        """Compile a chunk that fits the devices' memory, with at most `slots` on each."""
        with jax.default_device(self.hosts.devices[0]):
            self.program, self.threads = fit_program(
                self.plan, self.hosts.devices, max(1, runs), self._chunk_size, self._stepping, slots
            )
        self._compilers.append(self.program.compiler)

    def _assign(self, runs: np.ndarray) -> None:
        """Make the workers that will take these runs through the program."""
        seconds = min(SLICE_SECONDS, self._between_saves, self._max_seconds / 10)
        if self.hosts.devices[0].platform == "cpu":
            seconds = max(seconds, self.program.device_bytes / _BYTES_A_SECOND)
        calls = Calls(self._checkpoint.journals if self._checkpoint else {}, self._stop)
        self._workers = Workers(
            self.plan, self.program, self._ledger, runs, self.seeds, seconds, calls
        )

    def _report(self, bar: Any, callback: Callback | None) -> None:
        workers = self._workers
        if not bar.disable and (more := bar.total - workers.work_left() - bar.n):
            bar.update(more)
        if callback is not None and workers.has_news:
            with workers.entered():
                workers.has_news = False
                so_far = self._result(jax.tree.map(np.array, self._ledger.results))
            with users_mode():
                if callback(so_far):
                    self._stop.set()

    def _save(self) -> None:
        """Bring the ledger up to date, and write the checkpoint, if there is one."""
        with self._workers.entered():
            if self._checkpoint is None:
                return
            snapshot = self._checkpoint.snapshot(self._ledger, self._result(self._ledger.so_far()))
        saved_format.write(self._checkpoint.path, snapshot)

    def _result(self, rows: Result) -> Result:
        result = jax.tree.map(lambda x: x.reshape(*self.shape, *x.shape[1:]), rows)
        return self.plan.named(with_int_counts(result)).replace(
            generations=result.generations.astype(np.int64),
            generation_of_best=result.generation_of_best.astype(np.int64),
            seed=np.broadcast_to(self.seeds, self.shape).astype(np.int64),
        )


def _warn_of_empty_runs(result: Result, is_late: bool) -> None:
    def warn(message: str) -> None:
        warnings.warn(message, RuntimeWarning, stacklevel=7)

    runs, has_begun = result.status.size, result.evaluations > 0
    if is_late and (count := np.sum(~has_begun)):
        warn(f"{count} of {runs} runs had not begun within max_seconds: their evaluations are 0.")
    if count := np.sum(has_begun & (result.evaluations_to_best == 0)):
        warn(f"{count} of {runs} runs found no valid point: all were NaN or the worst infinity.")
    elif np.any(((result.violation > 0) & has_begun).any(-1) & ~result.feasible.any(-1)):
        warn("No run found a feasible point: best_bits are those of least violation.")
    if count := np.sum(result.status == Status.NO_GRADIENT):
        warn(
            f"In {count} of {runs} runs the gradient was zero or not finite at every point. "
            "where(x == 1, ...), rounding and casts have none, and sqrt(x) has none at 0. Write "
            "the objective with sums and products of x, or leave out differentiable=True."
        )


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
