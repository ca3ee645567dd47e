"""Every seed on every instance of a plan: set up, watched over, saved and stopped."""

import math
import os
import time
import warnings
from collections.abc import Callable
from concurrent import futures
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import TqdmWarning

from jaxeda._core import checks
from jaxeda.batch.checkpoint import Checkpoint
from jaxeda.batch.hosts import Hosts
from jaxeda.batch.lanes import RUNNING
from jaxeda.batch.ledger import Ledger
from jaxeda.batch.settings import describe_job
from jaxeda.batch.sizing import check_devices, fit_program
from jaxeda.batch.workers import SLICE_SECONDS, Workers
from jaxeda.loop import Result
from jaxeda.loop.plan import Plan, with_int_counts
from jaxeda.problems.functions.host_objective import supervising

MAX_RUNS = 100_000_000
_TICK_SECONDS = 0.05


class Job:
    """Making one checks its arguments, which are `solve`'s, and compiles; `run` evaluates."""

    def __init__(
        self,
        plan: Plan,
        seeds: Any,
        *,
        devices: Any = None,
        chunk_size: int | None = None,
        max_seconds: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float = 60,
        checkpoint_tag: str | None = None,
        history: Any = False,
    ) -> None:
        if len(plan.problem.batch_shape) > 1:
            raise ValueError(f"solve takes one axis of instances, got {plan.problem.batch_shape}.")
        if any(map(checks.is_traced, jax.tree.leaves((plan, seeds)))):
            raise TypeError("solve runs on the host: under jit or vmap, use jaxeda.run.")
        self.plan, self.seeds = plan.replace(resumable=checkpoint is not None), _check_seeds(seeds)
        self.shape = (*plan.problem.batch_shape, len(self.seeds))
        self.num_runs = checks.integer("The number of runs", np.prod(self.shape), maximum=MAX_RUNS)
        self.hosts = Hosts(check_devices(devices), self.num_runs)
        self._max_seconds = (
            math.inf if max_seconds is None else checks.rate("max_seconds", max_seconds, math.inf)
        )
        self._between_saves, self._checkpoint = math.inf, None
        if checkpoint is not None:
            self._between_saves = checks.rate("checkpoint_seconds", checkpoint_seconds, math.inf)
            description = describe_job(plan, self.seeds, history, checkpoint_tag)
            if self.hosts.count > 1:
                description["settings"]["the devices' processes"] = str(self.hosts.processes)
                checkpoint = f"{os.fspath(checkpoint)}.{jax.process_index()}-of-{self.hosts.count}"
            self._checkpoint = Checkpoint(checkpoint, description, self.plan)
        chunk_size = checks.optional_integer("chunk_size", chunk_size)
        self.program, self.threads = fit_program(
            self.plan,
            self.hosts.devices,
            max(1, len(self.hosts.runs)),
            chunk_size,
            max_seconds is not None,
        )
        self._ledger = Ledger(self.plan, self.program.shapes, self.num_runs)
        if self._checkpoint is not None:
            self._checkpoint.restore(self._ledger)

    @property
    def evaluations(self) -> int:
        """Those of the runs in the ledger."""
        return int(self._ledger.results.evaluations.to_int().sum())

    def run(self, progress: bool = False) -> Result:
        """Do every run that is left, with a bar on standard error if `progress`."""
        ledger, own = self._ledger, self.hosts.runs
        waiting = own[ledger.stages[own] == RUNNING]
        seconds = min(SLICE_SECONDS, self._between_saves, self._max_seconds / 10)
        workers = Workers(self.program, ledger, waiting, self._identify, seconds)
        if len(waiting):
            self._save(workers)  # A path that cannot be written fails before any work is done.
            with progress_bar(len(own), progress) as bar:
                done_before = len(own) - len(waiting)

                def report() -> None:
                    if progress and (more := done_before + workers.runs_done() - bar.n):
                        bar.update(more)

                self._watch(workers, report)
        self.hosts.gather(ledger.results)
        result = self._result()
        _warn_of_empty_runs(result)
        return result

    def _watch(self, workers: Workers, report: Callable[[], Any]) -> None:
        """Run the workers in threads, so that this one can save, and take Ctrl-C, at any moment."""
        objectives, supervisor = self.plan.problem.host_objectives, workers.supervisor
        last_save = time.perf_counter()
        workers.deadline = last_save + self._max_seconds
        with supervising(objectives, supervisor), futures.ThreadPoolExecutor(self.threads) as pool:
            try:
                tasks = {
                    pool.submit(workers.work, worker, self.threads)
                    for worker in range(self.threads)
                }
                while tasks:
                    done, tasks = futures.wait(tasks, _TICK_SECONDS, futures.FIRST_EXCEPTION)
                    for task in done:
                        task.result()
                    if supervisor.error is not None:
                        raise supervisor.error
                    report()
                    if tasks and time.perf_counter() - last_save >= self._between_saves:
                        self._save(workers)
                        last_save = time.perf_counter()
            finally:
                supervisor.stop()
                self._save(workers)

    def _save(self, workers: Workers) -> None:
        """Bring the ledger up to date, and write the checkpoint, if there is one."""
        with workers.lock:
            workers.enter_unfinished()
            if self._checkpoint is None:
                return
            snapshot = self._checkpoint.snapshot(self._ledger, self._result())
        try:
            self._checkpoint.write(snapshot)
        except OSError as error:
            vars(error)["result"] = snapshot["result"]
            raise

    def _identify(self, runs: np.ndarray) -> np.ndarray:
        instances, positions = np.divmod(runs, len(self.seeds))
        return np.stack([self.seeds[positions], instances], 1)

    def _result(self) -> Result:
        result = jax.tree.map(lambda x: x.reshape(*self.shape, *x.shape[1:]), self._ledger.results)
        return with_int_counts(result).replace(
            generations=result.generations.astype(np.int64),
            generation_of_best=result.generation_of_best.astype(np.int64),
            seed=np.broadcast_to(self.seeds, self.shape).astype(np.int64),
        )


def _warn_of_empty_runs(result: Result) -> None:
    def warn(message: str) -> None:
        warnings.warn(message, RuntimeWarning, stacklevel=4)

    runs, has_begun = result.status.size, result.evaluations > 0
    if count := np.sum(~has_begun):
        warn(f"{count} of {runs} runs had not begun within max_seconds: their evaluations are 0.")
    if count := np.sum(has_begun & (result.evaluations_to_best == 0)):
        warn(f"{count} of {runs} runs found no valid point: all were NaN or the worst infinity.")
    elif np.any(((result.violation > 0) & has_begun).any(-1) & ~result.feasible.any(-1)):
        warn("No run found a feasible point: best_bits are those of least violation.")


def _check_seeds(seeds: Any) -> np.ndarray:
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
