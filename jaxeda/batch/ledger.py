"""The host's account of a job: each run's result so far, and its state if it can go on."""

from typing import Any

import jax
import numpy as np

from jaxeda._core import fitness_rules
from jaxeda._core.counter import Counter
from jaxeda._core.pytree import ArrayTree
from jaxeda.batch.compiling.slots import ENDED, RUNNING, SPENT, Slice
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress
from jaxeda.loop.result import Result, Status


class Ledger:
    """NumPy arrays with a row for each run.

    Attributes:
        results: with their counts still in `Counter`s. An unfinished run's status is `TIME`.
        stages: each run's stage; one that has not begun is `RUNNING`.
        held: which runs have their row of `states`, from which they can go on.
        states: `Progress` less its history, which `results` has; None unless the plan is resumable.
    """

    def __init__(self, plan: Plan, shapes: Slice, num_runs: int) -> None:
        def rows(tree: ArrayTree) -> Any:  # Untouched rows of zeros take no memory.
            return jax.tree.map(lambda x: np.zeros((num_runs, *x.shape[1:]), x.dtype), tree)

        log = num_runs, plan.history_length
        history = jax.tree.map(lambda x: np.zeros(log, x.dtype), shapes.result.history)
        self.results: Result = rows(shapes.result.replace(history=None)).replace(history=history)
        self.stages, self.held = np.full(num_runs, RUNNING, np.uint8), np.zeros(num_runs, bool)
        self.states: Any = rows(shapes.progress.replace(history=None)) if plan.resumable else None
        problem = plan.problem
        self.results.status[:] = Status.TIME
        self.results.best_fitness[:] = fitness_rules.worst(problem.dtype, problem.sense)
        if self.results.recommended_fitness is not None:
            self.results.recommended_fitness[:] = self.results.recommended_error[:] = np.nan
        self.results.violation[:] = np.inf if problem.constrained else 0
        enabled = np.ravel(plan.target.enabled)
        self.results.has_target[:] = np.repeat(enabled, num_runs // len(enabled))

    def enter(self, runs: np.ndarray, slots: np.ndarray, chunk: Slice) -> None:
        """Copy in the `runs` that are in these `slots` of a chunk."""
        stages = self.stages[runs] = np.asarray(chunk.stage)[slots]
        copy_rows(self.results, runs, chunk.result, slots)
        self.results.status[runs[stages == RUNNING]] = Status.TIME
        if self.states is None:
            return
        self.held[runs] = open_ = stages != ENDED
        copy_rows(self.states, runs[open_], chunk.progress.replace(history=None), slots[open_])

    def with_aborted(self, runs: np.ndarray, chunk: Slice) -> Result:
        """Return the results, with the best points and the valid evaluations of a stopped slice.

        Its later points came back as missing, so nothing else of it holds.
        """
        slots, results = np.flatnonzero(runs >= 0), jax.tree.map(np.array, self.results)
        old = jax.tree.map(lambda x: x[runs[slots]], results.replace(history=None, state=None))
        new = chunk.result.replace(history=None, state=None)
        new = jax.tree.map(lambda x: np.asarray(x)[slots], new)
        valid = new.evaluations.to_int() - new.invalid_evaluations.to_int()
        spent = valid + old.invalid_evaluations.to_int()
        new = new.replace(
            evaluations=Counter.of(spent),
            evaluations_to_best=Counter.of(np.minimum(new.evaluations_to_best.to_int(), spent)),
            invalid_evaluations=old.invalid_evaluations,
            generations=np.maximum(old.generations, (new.generation_of_best + 1) * (valid > 0)),
            status=np.where(new.success, Status.TARGET, Status.TIME),
        )
        names = "recommended_bits", "recommended_fitness", "recommended_error"
        new = new.replace(**{name: getattr(old, name) for name in names})
        copy_rows(results.replace(history=None, state=None), runs[slots], new, np.s_[:])
        return results

    def reopen(self) -> None:
        """Let the runs that spent their budget go on, under a larger one."""
        spent = self.stages == SPENT
        self.stages[spent], self.results.status[spent] = RUNNING, Status.TIME

    def load(self, runs: np.ndarray, slots: np.ndarray, progress: Progress) -> Progress:
        """Return a chunk's `progress` on the host, with the states of `runs` in these `slots`."""
        progress = jax.tree.map(np.array, progress)
        copy_rows(progress.replace(history=None), slots, self.states, runs)
        copy_rows(progress.history, slots, self.results.history, runs)
        return progress


def copy_rows(target: ArrayTree, rows: Any, source: ArrayTree, source_rows: Any) -> None:
    """Copy rows between pytrees with the same leaves. Histories are cut, or repeat their end."""
    for into, leaf in zip(jax.tree.leaves(target), jax.tree.leaves(source), strict=True):
        values = np.asarray(leaf)[source_rows]
        if into.shape[1:2] != values.shape[1:2]:
            values = values[:, np.minimum(np.arange(into.shape[1]), values.shape[1] - 1)]
        into[rows] = values
