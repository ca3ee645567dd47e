"""Every seed on every instance of a plan: set up, watched over, saved and stopped."""

import contextlib
import functools
import gc
import math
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
from jaxeda.batch.compiling.sizing import check_devices, fit_program, is_out_of_memory
from jaxeda.batch.compiling.slots import RUNNING
from jaxeda.batch.hosts import Hosts
from jaxeda.batch.ledger import Ledger
from jaxeda.batch.watch import deferring_sigterm, watch
from jaxeda.batch.workers import SLICE_SECONDS, Workers
from jaxeda.loop.plan import Plan, with_int_counts
from jaxeda.loop.result import Result, Status
from jaxeda.problems.functions.host_objective import supervising
from jaxeda.problems.functions.journal import Supervisor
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
    """Making one only checks its arguments, which are `solve`'s. `run` compiles and evaluates."""

    def __init__(
        self,
        plan: Plan,
        seeds: Seeds,
        devices: Any = None,
        chunk_size: int | None = None,
        max_seconds: float | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        if len(plan.problem.batch_shape) > 1:
            raise ValueError(f"solve takes one axis of instances, got {plan.problem.batch_shape}.")
        if checks.has_tracers((plan, seeds)):
            raise TypeError("solve runs on the host: under jit or vmap, use jaxeda.run.")
        self.plan, self.seeds = plan.replace(resumable=checkpoint is not None), check_seeds(seeds)
        self.shape = (*plan.problem.batch_shape, len(self.seeds))
        self.num_runs = checks.integer("The number of runs", np.prod(self.shape), maximum=MAX_RUNS)
        self._is_timed, self._max_seconds = max_seconds is not None, math.inf
        if self._is_timed:
            self._max_seconds = checks.rate("max_seconds", max_seconds, math.inf)
        if self._max_seconds == math.inf and checkpoint is None:
            plan.require_an_end()
        self._chunk_size = checks.optional_integer("chunk_size", chunk_size)
        self.hosts = Hosts(check_devices(devices), self.num_runs)
        self._checkpoint, self._is_compiled = checkpoint, False
        self._between_saves = math.inf if checkpoint is None else checkpoint.seconds

    def compile(self) -> Self:
        """Compile the first program, and take in any checkpoint, unless that has been done."""
        if self._is_compiled:
            return self
        self.hosts.connect()
        if self._checkpoint is not None:
            self._checkpoint.claim(self.plan, self.seeds)
        self._fit()
        self._ledger = Ledger(self.plan, self.program.shapes, self.num_runs)
        if self._checkpoint is not None:
            self._checkpoint.restore(self._ledger, self.plan)
        self._is_compiled = True
        return self

    @property
    def evaluations(self) -> int:
        """Those of the runs in the ledger."""
        return int(with_int_counts(self._ledger.results).evaluations.sum())

    def run(self, progress: bool = False, callback: Callback | None = None) -> Result:
        """Do every run that is left, with a bar on standard error if `progress`.

        Whatever it raises has the `result` so far.
        """
        own = self.compile().hosts.runs
        self._assign(own[self._ledger.stages[own] == RUNNING])
        try:
            if callback is not None:
                check_function("callback", callback)
            while len(self._waiting) and not self._try_chunk(progress, callback):
                self._halve_chunk()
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

    def _fit(self, slots: int | None = None) -> None:
        """Compile a chunk that fits the devices' memory, with at most `slots` on each."""
        own_runs = max(1, len(self.hosts.runs))
        self.program, self.threads = fit_program(
            self.plan, self.hosts.devices, own_runs, self._chunk_size, self._is_timed, slots
        )

    def _assign(self, waiting: np.ndarray) -> None:
        """Make the workers that will take these runs through the program."""
        seconds = min(SLICE_SECONDS, self._between_saves, self._max_seconds / 10)
        if self.hosts.devices[0].platform == "cpu":
            seconds = max(seconds, self.program.device_bytes / _BYTES_A_SECOND)
        self._waiting, supervisor = waiting, Supervisor()
        if self._checkpoint is not None:
            supervisor.journals.update(self._checkpoint.journals.items())
        identify = functools.partial(_identify, self.seeds)
        self._workers = Workers(self.program, self._ledger, waiting, identify, seconds, supervisor)

    def _try_chunk(self, progress: bool, callback: Callback | None) -> bool:
        """Do the waiting runs. Returns False if memory ran out, and a smaller chunk may do."""
        try:
            self._work(progress, callback)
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

    def _halve_chunk(self) -> None:
        """Go on with half the slots. Runs under way begin again, unless the ledger holds them."""
        left = max(0, self._workers.deadline - time.perf_counter())
        self._max_seconds, spent = min(self._max_seconds, left), self.program.compile_seconds
        self._workers.drop_chunks()
        gc.collect()  # The error's traceback is a cycle, and holds the slots' arrays.
        self._fit(self._slots // 2)
        self.program.compile_seconds += spent
        self._assign(self._waiting[~self._workers.served[self._waiting]])

    def _work(self, progress: bool, callback: Callback | None) -> None:
        workers, done_before = self._workers, len(self.hosts.runs) - len(self._waiting)
        with (
            deferring_sigterm(workers.supervisor.stop)
            if self._checkpoint is not None
            else contextlib.nullcontext(),
            progress_bar(len(self.hosts.runs), progress) as bar,
            supervising(self.plan.problem.host_objectives, workers.supervisor),
        ):

            def report() -> None:
                if progress and (more := done_before + workers.runs_done() - bar.n):
                    bar.update(more)
                if callback is not None and workers.has_news:
                    with workers.lock:
                        workers.has_news = False
                        workers.enter_unfinished()
                        so_far = self._result(jax.tree.map(np.array, self._ledger.results))
                    if callback(so_far):
                        workers.supervisor.stop()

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
