"""The file that a job saves its ledger to, and resumes from."""

import contextlib
import errno
import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxeda._core import checks, saved_format
from jaxeda._core.padding import copy_rows
from jaxeda.algorithms import Algorithm
from jaxeda.batch.checkpoints.settings import describe_job, difference
from jaxeda.batch.ledger import Ledger
from jaxeda.loop import migrations
from jaxeda.loop.plan import Plan
from jaxeda.loop.result import Result
from jaxeda.problems.functions.host_objective import HostObjective
from jaxeda.problems.functions.journal import Journal

_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP  # On network drives.


@contextlib.contextmanager
def open_checkpoint(
    path: saved_format.Destination, devices: list[Any], seconds: float, tag: str | None
) -> Iterator["Checkpoint"]:
    """Lock a checkpoint for the block, and read it. Each process of the `devices` has one."""
    import filelock  # Slow to import, and needed only here.

    processes, path = [device.process_index for device in devices], os.fspath(path)
    if (count := len(set(processes))) > 1:
        path = f"{path}.{jax.process_index()}-of-{count}"
    target = Path(path).resolve()
    if not target.parent.is_dir():  # The lock would create it, as on a drive that is not mounted.
        raise FileNotFoundError(errno.ENOENT, "The checkpoint's folder does not exist", path)
    # The file stays, so all users who share the folder must be able to lock it.
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), timeout=0, mode=0o666)
    try:
        lock.acquire()
    except filelock.Timeout:
        message = f"Another job is using {path}: wait for it, or use another path."
        raise ValueError(message) from None
    except OSError as error:
        cause = f"{path} cannot be locked ({error.strerror})"
        if error.errno not in _NO_LOCKS:  # Such as another user's lock: a job may hold it.
            raise OSError(error.errno, cause, lock.lock_file) from None
        warnings.warn(f"{cause}: run only one job on it.", RuntimeWarning, stacklevel=2)
    try:
        yield Checkpoint(path, processes, seconds, tag)
    finally:
        with contextlib.suppress(OSError):  # That must not cost the job its result.
            lock.release()


class Checkpoint:
    """Making one reads the file at `path`, if it is there. Nothing reads it again.

    Attributes:
        seconds: between two saves.
        settings: those of the saved job, as text; empty if there is none.
        x64: whether the saved job ran in 64 bits.
        journals: after `claim`, those of the job's Python objectives.
    """

    def __init__(self, path: str, processes: list[int], seconds: float, tag: str | None) -> None:
        self.path, self._processes, self._tag = path, processes, tag
        self.seconds = checks.rate("checkpoint_seconds", seconds, math.inf)
        self._saved = None
        with contextlib.suppress(FileNotFoundError):  # After any other error, it may be there.
            self._saved = migrations.read(path)
        if self._saved is not None and "job" not in self._saved:
            raise ValueError(f"{path} holds a saved result, not a checkpoint: choose another path.")
        self.settings: dict[str, str] = self._saved["job"]["settings"] if self._saved else {}
        self.x64 = bool(self._saved and self._saved["job"].get("x64"))
        self.journals: dict[HostObjective, Journal] = {}

    def continuing(self, algorithm: Algorithm) -> Algorithm:
        """Fix a default `ask_size` at the saved runs', in the algorithm and the saved settings."""
        if self._saved is None or not isinstance(algorithm, Algorithm):
            return algorithm
        if (own := algorithm._continuing(self._saved["states"].state)) is not algorithm:
            self._saved["job"]["settings"]["algorithm.ask_size"] = repr(vars(own)["ask_size"])
        return own

    def claim(self, plan: Plan, seeds: np.ndarray) -> None:
        """Take the file for this job, or refuse if it belongs to another."""
        self._job = describe_job(plan, seeds, self._tag)
        if len(set(self._processes)) > 1:
            self._job["settings"]["the devices' processes"] = str(self._processes)
        self._limits = [int(plan.budget.generations), int(plan.budget.evaluations.to_int())]
        self.journals = {objective: Journal() for objective in plan.problem.host_objectives}
        if self._saved is None:
            return
        migrations.excuse_old_settings(self._saved, self._job, plan)
        cause = difference(self._saved["job"], self._job)
        if cause is None and any(map(int.__lt__, self._limits, self._saved["limits"])):
            cause = "max_generations and max_evaluations may grow, but not shrink"
        if cause is not None:
            raise ValueError(
                f"{self.path} belongs to another job: {cause}. Undo that, or use another path."
            )

    def restore(self, ledger: Ledger, plan: Plan) -> None:
        """Fill a new ledger, the journals and the objectives' caches from the file, if any."""
        if (saved := self._saved) is None:
            return
        migrations.remodel(saved, plan)
        ledger.stages[:], ledger.held[:] = saved["stages"], saved["held"]
        copy_rows(ledger.results, np.s_[:], saved["results"], np.s_[:])
        copy_rows(ledger.states, ledger.held, migrations.held_runs(saved, plan), np.s_[:])
        kept = saved.get("values", ())
        for objective, (paid, cached) in zip(self.journals, kept, strict=False):
            self.journals[objective] = Journal(_entries(*paid))
            if objective.cache is not None:
                objective.cache.update(_entries(*cached))
        if self._limits != saved["limits"]:
            ledger.reopen()
        self._saved = None

    def snapshot(self, ledger: Ledger, result: Result) -> dict[str, Any]:
        """Return a copy of the file's content. `jaxeda.load` gives the `result`."""
        arrays = {"results": ledger.results, "stages": ledger.stages, "held": ledger.held}
        states = jax.tree.map(lambda rows: rows[ledger.held], ledger.states)
        values = [
            (each.to_arrays(log.entries()), each.to_arrays(list((each.cache or {}).copy().items())))
            for each, log in self.journals.items()
        ]
        rest = {"states": states, "values": values, "job": self._job, "limits": self._limits}
        return jax.tree.map(np.array, arrays) | rest | {"result": result._map(np.array)._to_save()}


def _entries(points: np.ndarray, values: np.ndarray) -> list[tuple[bytes, Any]]:
    return [(point.tobytes(), value) for point, value in zip(points, values.tolist(), strict=True)]
