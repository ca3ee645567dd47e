"""The host's account of a job: each run's result so far, and its state if it can go on."""

import functools
from typing import Any

import jax
import numpy as np

from jaxeda._core import fitness_rules
from jaxeda._core.padding import copy_rows
from jaxeda._core.pytree import ArrayTree
from jaxeda.batch.compiling.program import (
    ENDED,
    ORDER,
    OUTGROWN,
    RUNNING,
    SPENT,
    Slice,
    report,
    start,
)
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress
from jaxeda.loop.result import Result, Status


class Ledger:
    """NumPy arrays with a row for each run.

    Attributes:
        results: as `Plan.conclude` gives them. An unfinished run's status is `TIME`.
        stages: each run's stage; one that has not begun is `RUNNING`.
        held: which runs have their row of `states`, from which they can go on.
        aborted: the runs and the slice in which a Python objective was stopped, if one was.
    """

    def __init__(self, plan: Plan, num_runs: int) -> None:
        self._num_runs, self._resumable, search = num_runs, plan.resumable, plan.without_objective()
        self._progress = start.eval_shape(search, ORDER)
        result = report.eval_shape(search, ORDER, self._progress)[0]
        log = num_runs, plan.history_length
        history = jax.tree.map(lambda x: np.zeros(log + x.shape[1:], x.dtype), result.history)
        self.results: Result = self._rows(result.replace(history=None)).replace(history=history)
        self.stages, self.held = np.full(num_runs, RUNNING, np.uint8), np.zeros(num_runs, bool)
        self.aborted: tuple[np.ndarray, Slice] | None = None
        problem = plan.problem
        self.results.status[:] = Status.TIME
        self.results.best_fitness[:] = fitness_rules.worst(problem.dtype, problem.sense)
        if self.results.recommended_fitness is not None:
            self.results.recommended_fitness[:] = self.results.recommended_error[:] = np.nan
        self.results.violation[:] = np.inf if problem.constrained else 0
        enabled = np.ravel(plan.target.enabled)
        self.results.has_target[:] = np.repeat(enabled, num_runs // len(enabled))

    @functools.cached_property
    def states(self) -> Progress:
        """Each run's `Progress` less its history, which `results` has."""
        return self._rows(self._progress.replace(history=None))

    def _rows(self, shapes: ArrayTree) -> Any:  # Untouched rows of zeros take no memory.
        return jax.tree.map(lambda x: np.zeros((self._num_runs, *x.shape), x.dtype), shapes)

    def enter(self, runs: np.ndarray, slots: np.ndarray, chunk: Slice) -> None:
        """Copy in the `runs` that are in these `slots` of a chunk."""
        stages = np.asarray(chunk.stage)[slots]
        self.stages[runs] = np.where(stages == OUTGROWN, RUNNING, stages)
        copy_rows(self.results, runs, chunk.result, slots)
        self.results.status[runs[self.stages[runs] == RUNNING]] = Status.TIME
        self.held[runs] = held = stages != ENDED if self._resumable else stages == OUTGROWN
        if held.any():
            copy_rows(self.states, runs[held], chunk.progress.replace(history=None), slots[held])

    def so_far(self) -> Result:
        """Return the results, with the best points and the counts of any `aborted` slice.

        It has learned from a batch with values missing, so its states do not hold.
        """
        if self.aborted is None:
            return self.results
        runs, chunk = self.aborted
        slots, results = np.flatnonzero(runs >= 0), jax.tree.map(np.array, self.results)
        status = np.where(chunk.result.success, Status.TARGET, Status.TIME)
        new = chunk.result.replace(history=None, state=None, status=status)
        copy_rows(results.replace(history=None, state=None), runs[slots], new, slots)
        return results

    def reopen(self) -> None:
        """Let the runs that spent their budget go on, under a larger one."""
        spent = self.stages == SPENT
        self.stages[spent], self.results.status[spent] = RUNNING, Status.TIME

    def load(self, runs: np.ndarray, slots: np.ndarray, progress: Progress) -> Progress:
        """Return a chunk's `progress` on the host, with the states of `runs` in these `slots`."""
        progress = jax.tree.map(np.array, progress)
        copy_rows(progress.replace(history=None), slots, self.states, runs, "constant")
        copy_rows(progress.history, slots, self.results.history, runs)
        return progress
