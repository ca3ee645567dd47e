"""Saving a job's ledger, and resuming from it."""

import os
from typing import Any

import jax
import numpy as np

from jaxeda._core import saved_format
from jaxeda.batch.checkpoints.settings import difference
from jaxeda.batch.ledger import Ledger, copy_rows
from jaxeda.loop import Result, migrations
from jaxeda.loop.plan import Plan
from jaxeda.problems.functions.journal import Journal


class Checkpoint:
    """The file at `path`, for the `job` that `describe_job` gave.

    Making one reads the file, if it is there, and refuses it if it belongs to another job.
    """

    def __init__(self, path: saved_format.Destination, job: dict[str, Any], plan: Plan) -> None:
        self.path, self._job, self._plan = os.fspath(path), job, plan
        self._limits = [int(plan.budget.generations), int(plan.budget.evaluations.to_int())]
        self.journals = {objective: Journal() for objective in plan.problem.host_objectives}
        self._saved = saved_format.read(path) if os.path.exists(path) else None
        if self._saved is None:
            return
        if "job" not in self._saved:
            raise ValueError(
                f"{self.path} holds a saved result, not a checkpoint: choose another path."
            )
        if self._saved["version"] == 1:
            migrations.excuse_old_defaults(self._saved["job"], job)
        cause = difference(self._saved["job"], job)
        if cause is None and any(map(int.__lt__, self._limits, self._saved["limits"])):
            cause = "max_generations and max_evaluations may grow, but not shrink"
        if cause is not None:
            raise ValueError(
                f"{self.path} belongs to another job: {cause}. Undo that, or use another path."
            )

    def restore(self, ledger: Ledger) -> None:
        """Fill a new ledger, the journals and the objectives' caches from the file, if any."""
        saved, self._saved = self._saved, None
        if saved is None:
            return
        if saved["version"] == 1:
            saved = migrations.upgraded_checkpoint(saved, self._plan)
        ledger.stages[:], ledger.held[:] = saved["stages"], saved["held"]
        copy_rows(ledger.results, np.s_[:], saved["results"], np.s_[:])
        copy_rows(ledger.states, ledger.held, saved["states"], np.s_[:])
        for (objective, journal), (paid, cached) in zip(
            self.journals.items(), saved.get("values", ()), strict=False
        ):
            journal.restore(_entries(*paid))
            if objective.cache is not None:
                objective.cache.update(_entries(*cached))
        if self._limits != saved["limits"]:
            ledger.reopen()

    def snapshot(self, ledger: Ledger, result: Result) -> dict[str, Any]:
        """Return a copy of what `write` saves. `jaxeda.load` gives the `result`."""
        arrays = {
            "results": ledger.results,
            "stages": ledger.stages,
            "held": ledger.held,
        }
        states = jax.tree.map(lambda rows: rows[ledger.held], ledger.states)
        return jax.tree.map(np.array, arrays) | {
            "result": result._map(np.array)._to_save(),
            "states": states,
            "values": [
                (
                    each.to_arrays(journal.entries()),
                    each.to_arrays(list((each.cache or {}).copy().items())),
                )
                for each, journal in self.journals.items()
            ],
            "job": self._job,
            "limits": self._limits,
        }

    def write(self, snapshot: dict[str, Any]) -> None:
        """Replace the file."""
        saved_format.write(self.path, snapshot)


def _entries(points: np.ndarray, values: np.ndarray) -> list[tuple[bytes, Any]]:
    return [(point.tobytes(), value) for point, value in zip(points, values.tolist(), strict=True)]
