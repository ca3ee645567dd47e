"""Many runs, taken a chunk at a time and a slice of generations at a time.

Returning to the host between slices moves the progress bar and lets Ctrl-C through, with no
callback in the compiled program.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import TqdmWarning

from jaxeda import _checks
from jaxeda.batch.sizing import default_device, fit_chunk
from jaxeda.loop import Result, Status, engine
from jaxeda.loop.engine import Plan, Progress

MAX_RUNS = 100_000_000
_SLICE_SECONDS = 0.25


class Job:
    """Every seed on every instance of a plan."""

    def __init__(self, plan: Plan, seeds: Any, chunk_size: int | None = None) -> None:
        if len(plan.problem.batch_shape) > 1:
            raise ValueError(f"solve takes one axis of instances, got {plan.problem.batch_shape}.")
        if any(map(_checks.is_traced, jax.tree.leaves((plan, seeds)))):
            raise TypeError("solve runs on the host: under jit or vmap, use jaxeda.run.")
        self.seeds = _check_seeds(seeds)
        self.shape = (*plan.problem.batch_shape, len(self.seeds))
        self.num_runs = _checks.integer("The number of runs", np.prod(self.shape), maximum=MAX_RUNS)
        self.device = default_device()
        chunk_size = _checks.optional_integer("chunk_size", chunk_size)
        self.chunk_size = min(
            chunk_size or fit_chunk(plan, self.num_runs, self.device), self.num_runs
        )
        self.plan = jax.device_put(plan)
        self._slice = 1

    def compile(self) -> None:
        """Compile now, so that `run` can be timed. Evaluates nothing."""
        self._run_chunk(self.num_runs, lambda done: None)

    def run(self, progress: bool = False) -> Result:
        """Do every run, with a bar on standard error if `progress`."""
        chunks = []
        with progress_bar(self.num_runs, progress) as bar:
            for first in range(0, self.num_runs, self.chunk_size):
                chunks.append(self._run_chunk(first, lambda done: bar.update(done - bar.n)))
        result = jax.tree.map(self._join, *chunks)
        result = engine.with_int_counts(result).replace(
            generations=result.generations.astype(np.int64),
            generation_of_best=result.generation_of_best.astype(np.int64),
            seed=np.broadcast_to(self.seeds, self.shape).astype(np.int64),
        )
        if count := np.sum(result.status == Status.NO_VALID_POINT):
            message = (
                f"{count} of {self.num_runs} runs found no valid point: "
                "every value was NaN or the worst infinity."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        elif not result.feasible.any(-1).all():
            message = "No run found a feasible point: best_bits are those of least violation."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return result

    def _run_chunk(self, first: int, report: Callable[[float], Any]) -> Result:
        """Finish the chunk that starts at run `first`. Lanes past the last run never start."""
        runs = np.arange(first, first + self.chunk_size)
        wanted = runs < self.num_runs
        instances, positions = np.divmod(runs % self.num_runs, len(self.seeds))
        lanes = jax.device_put((self.seeds[positions], instances.astype(np.int32)))
        progress = _begin(self.plan, *lanes, wanted)
        while True:
            started = time.perf_counter()
            progress, result, running, share = self._proceed(lanes, progress)
            report(first + share[wanted].sum())
            if not running.any():
                return jax.device_get(result)
            pace = _SLICE_SECONDS / (time.perf_counter() - started)
            self._slice = max(1, int(self._slice * min(pace, 8)))

    def _proceed(
        self, lanes: Any, progress: Progress
    ) -> tuple[Progress, Result, np.ndarray, np.ndarray]:
        """Run one slice, and say which lanes go on and what share of its work each has done."""
        try:
            progress, result, share = _proceed(self.plan, *lanes, progress, np.int32(self._slice))
            return progress, result, np.asarray(progress.running), np.asarray(share, float)
        except Exception:
            if (error := self.plan.problem.take_error()) is None:
                raise
        raise error

    def _join(self, *chunks: np.ndarray) -> np.ndarray:
        return np.concatenate(chunks)[: self.num_runs].reshape(*self.shape, *chunks[0].shape[1:])


def _check_seeds(seeds: Any) -> np.ndarray:
    """Return a count or a sequence of seeds as uint32 `[seeds]`."""
    if not isinstance(seeds, range) and np.ndim(seeds) == 0:
        return np.arange(_checks.integer("seeds", seeds, maximum=MAX_RUNS), dtype=np.uint32)
    _checks.integer("The number of seeds", len(seeds), maximum=MAX_RUNS)
    values = seeds.tolist() if isinstance(seeds, np.ndarray | Array) else seeds
    return np.array([_checks.integer("A seed", s, 0, 2**32 - 1) for s in values], np.uint32)


def progress_bar(total: int, shown: bool, unit: str = "runs") -> Any:
    """Return a tqdm bar for a terminal or a notebook."""
    with warnings.catch_warnings():  # A notebook without ipywidgets gets the text bar, quietly.
        warnings.simplefilter("ignore", TqdmWarning)
        from tqdm.auto import tqdm
    layout = "{l_bar}{bar}| {n:.0f}/{total} {unit} [{elapsed}<{remaining}]"
    return tqdm(total=total, unit=unit, disable=not shown, bar_format=layout)


def _instance(plan: Plan, index: Array) -> Plan:
    """Return the plan of one instance. A single problem stays shared by all lanes."""
    if not plan.problem.batch_shape:
        return plan
    problem, target = jax.tree.map(lambda leaf: leaf[index], (plan.problem, plan.target))
    return plan.replace(problem=problem, target=target)


@jax.jit
def _begin(plan: Plan, seeds: Array, instances: Array, wanted: Array) -> Progress:
    def lane(seed: Array, index: Array) -> Progress:
        return engine.begin(jax.random.key(seed), _instance(plan, index))

    return jax.vmap(lane)(seeds, instances).replace(running=wanted)


@jax.jit
def _proceed(
    plan: Plan, seeds: Array, instances: Array, progress: Progress, num_generations: Array
) -> tuple[Progress, Result, Array]:
    def lane(seed: Array, index: Array, progress: Progress) -> tuple[Progress, Result, Array]:
        own = _instance(plan, index)
        progress = engine.proceed(jax.random.key(seed), own, progress, num_generations)
        spent = progress.state.generations.astype(float) / own.budget.generations.astype(float)
        return progress, engine.conclude(own, progress), jax.numpy.where(progress.running, spent, 1)

    return jax.vmap(lane)(seeds, instances, progress)
