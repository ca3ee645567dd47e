"""Sharing a job among the processes of `jax.distributed`. Each gets all the results."""

import collections
import warnings

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxeda._core.padding import copy_rows
from jaxeda.loop.result import Result


class Hosts:
    """Deals runs out to the `devices` in turn.

    Attributes:
        devices: those of this process.
        runs: its runs.
        count: the processes that take part.
    """

    def __init__(self, devices: list[jax.Device], num_runs: int) -> None:
        processes, self._own = [device.process_index for device in devices], jax.process_index()
        if set(processes) not in ({self._own}, set(range(jax.process_count()))):
            raise ValueError(
                "devices must be this process's own, or include some of every process."
            )
        self.count = len(set(processes))
        counts = collections.Counter(device.process_index for device in jax.devices())
        if self.count > 1 and len(set(counts.values())) > 1:  # JAX's gather needs a full grid.
            raise ValueError(
                f"Each process must have the same number of devices, but they have {dict(counts)}. "
                "Give jax.distributed.initialize as many local_device_ids in each."
            )
        self._owners = np.resize(np.array(processes, np.int32), num_runs)
        self.runs = np.flatnonzero(self._owners == self._own)
        own = [device for device in devices if device.process_index == self._own]
        self.devices = own[: max(1, len(self.runs))]

    def connect(self) -> None:
        """Meet the other processes now: the first collective has a far shorter timeout."""
        if self.count > 1:
            multihost_utils.process_allgather(np.int32(self._own))

    def gather(self, results: Result) -> None:
        """Fill in the other processes' rows, or warn that they are lost. All must call this."""
        if self.count == 1:
            return
        parts = [np.flatnonzero(self._owners == process) for process in range(self.count)]
        padded = np.resize(np.append(self.runs, 0), max(map(len, parts)))
        own = jax.tree.map(lambda x: x[padded], results)
        try:
            everyone = multihost_utils.process_allgather(own)
        except (RuntimeError, ValueError) as error:  # XLA's errors come as either.
            warnings.warn(
                f"The other processes' results did not arrive, so only {len(self.runs)} of "
                f"{len(self._owners)} runs are here: the others' evaluations are 0. {error}",
                RuntimeWarning,
                stacklevel=7,
            )
            return
        for process, runs in enumerate(parts):
            copy_rows(results, runs, everyone, np.s_[process, : len(runs)])
