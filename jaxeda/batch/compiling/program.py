"""Compiling a job's slots: soon for the first answer, and well for a long job.

A small job of a sequential algorithm starts on *drafts*: a program for each member, compiled when
it is first due, and without optimisation if that cannot change a result. Once drafts are costing
more time than it would, the optimised program of all members takes over. Both give the same bits.
"""

import collections
import functools
import re
import threading
import time
from collections.abc import Hashable, Sequence
from concurrent import futures
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from jaxeda._core import cpu_options
from jaxeda.batch.compiling import drafts, slots
from jaxeda.batch.compiling.slots import EACH, KEEP, RUNNING, SHARED, Slice
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress

_PAYBACK = 3  # The optimised program takes about this many times as long to compile as its drafts.
_PATIENCE_SECONDS = 0.5  # On drafts, before a job's progress says anything about its length.
_MOST_PROGRAMS, _MOST_OPERATIONS = 32, 40_000  # That a process keeps; `Auto` has about 4,000.


class _Family:
    """The jitted functions of one kind of plan, and the seconds that their drafts have cost."""

    def __init__(self) -> None:
        self.functions: dict[int | None, Any] = {}
        self.sizes: dict[int | None, int] = {}  # In operations.
        self.bytes: dict[int | None, int] = {}
        self.runs_alone: bool | None = None
        self.compiling = self.running = 0.0


_FAMILIES: collections.OrderedDict[Hashable, _Family] = collections.OrderedDict()
_FAMILIES_LOCK = threading.Lock()


class Program:
    """Advances `per_device` slots on each of the `devices`, starting on drafts if it `may_draft`.

    Attributes:
        size: all its slots.
        shapes: those of a `Slice`.
        device_bytes: the memory that it needs on each device.
        runs_alone: whether two threads must not run it at once. A Python callback may not be safe
            for that, and LAPACK calls wait for XLA's own threads, which could then all be waiting.
        compile_seconds: spent so far.
    """

    def __init__(
        self, plan: Plan, devices: list[jax.Device], per_device: int, may_draft: bool = False
    ) -> None:
        self._mesh, self.size = Mesh(np.array(devices), ("devices",)), per_device * len(devices)
        self._each, self._per_device = NamedSharding(self._mesh, EACH), per_device
        self._plan = jax.device_put(plan, NamedSharding(self._mesh, SHARED))
        self._progress = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.size, *x.shape), x.dtype, sharding=self._each),
            slots.first_progress.eval_shape(self._plan),
        )
        self._family = _family_of(self._plan, self._mesh, per_device)
        self._compiled: dict[int | None, Any] = {}
        self._wanted: set[int | None] = set()
        self.compile_seconds = self._drafting = 0.0
        self.calls_python = plan.problem.calls_python
        self._is_quick = may_draft and drafts.rounds_alike(plan)
        gains = self._is_quick or (may_draft and len(plan.members) > 1)
        self.is_draft = gains and None not in self._family.functions
        needed = drafts.likely_members(plan) if self.is_draft else [None]
        self._compile(needed)
        first = self._compiled[needed[0]]
        self.runs_alone, self.shapes = bool(self._family.runs_alone), first.out_info
        if needed[0] not in self._family.bytes:  # Asking takes longer than many a job.
            self._family.bytes[needed[0]] = _device_bytes(first)
        self.device_bytes = self._family.bytes[needed[0]]

    def place(self, progress: Progress | None = None) -> Progress:
        """Put the slots' progress on the devices; by default zeros, for slots yet to begin."""
        if progress is None:
            progress = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self._progress)
        return jax.device_put(progress, self._each)

    def choose(self, orders: np.ndarray, last: Slice | None, previous: int | None) -> int | None:
        """Return what the slots need next: a member's draft, or None for the optimised program."""
        if None in self._compiled:
            return None
        if last is None or (orders[:, 2] != KEEP).any():
            return 0
        due = np.unique(np.asarray(last.turn)[np.asarray(last.stage) == RUNNING]).tolist()
        return next((each for each in due if each > (previous or 0)), min(due, default=0))

    def has(self, only: int | None) -> bool:
        """Whether that is compiled. If not, the next `compile_wanted` will see to it."""
        self._wanted.add(only)
        return only in self._compiled

    def compile_wanted(self) -> None:
        """Call this in the thread that made the job, whose JAX settings may be its own."""
        self._compile([None] if None in self._wanted else list(self._wanted))

    def __call__(
        self, only: int | None, orders: np.ndarray, progress: Progress, work: int, refill: bool
    ) -> Slice:
        """Follow `orders` `[size, 3]` (seed, instance, command) for about `work` rows of batches.

        With runs waiting to `refill` them, a device stops once an eighth of its slots are free.
        """
        fewest = self._per_device - -(-self._per_device // 8) if refill else 0
        limits = np.broadcast_to(np.array([work, fewest], np.uint32), (self.size, 2))
        return self._compiled[only](self._plan, np.hstack([orders, limits]), progress)

    def review(self, seconds: float, share_done: float) -> None:
        """Note more `seconds` on drafts, and leave them if the optimised program would pay."""
        family = self._family
        family.running, self._drafting = family.running + seconds, self._drafting + seconds
        to_come = self._drafting * (1 / max(share_done, 1e-9) - 1)
        # Optimised drafts, and those that wait for Python, are hardly slower than the real thing.
        is_slow = self._is_quick and not self.calls_python
        foreseen = is_slow * (self._drafting > _PATIENCE_SECONDS) * to_come
        if family.running + foreseen > _PAYBACK * family.compiling * (1 if is_slow else 5):
            self._wanted.add(None)

    def _compile(self, needed: Sequence[int | None]) -> None:
        """Compile those that are missing. XLA works on each while Python traces the next."""
        if missing := [only for only in needed if only not in self._compiled]:
            started, known = time.perf_counter(), len(self._family.functions)
            with futures.ThreadPoolExecutor() as pool:
                tasks = [pool.submit(self._lower(only).compile) for only in missing[:-1]]
                last = self._lower(missing[-1]).compile()
            self._compiled |= zip(missing, [*(t.result() for t in tasks), last], strict=True)
            self.compile_seconds += (seconds := time.perf_counter() - started)
            self._family.compiling += seconds * (len(self._family.functions) > known)

    def _lower(self, only: int | None) -> Any:
        family, orders = self._family, np.zeros((self.size, 5), np.uint32)
        if only not in family.functions:
            is_quick = self._is_quick and only is not None
            options = None
            if self._mesh.devices[0].platform == "cpu":
                options = cpu_options.for_program(self._plan.algorithm._calls_lapack, is_quick)
            function = functools.partial(slots.advance_slots, self._mesh, only)
            spent = () if self._plan.resumable else 2  # Only a checkpoint reads the last progress.
            jitted = jax.jit(function, donate_argnums=spent, compiler_options=options)
            family.functions[only] = jitted
        traced = family.functions[only].trace(self._plan, orders, self._progress)
        if only not in family.sizes:
            family.sizes[only] = sum(1 for _ in drafts.equations(traced.jaxpr.jaxpr, set()))
            _forget_old_programs()
        lowered = traced.lower()
        if family.runs_alone is None:
            calls_out = re.search(r"custom_call @\w*(lapack|callback)", lowered.as_text())
            family.runs_alone = bool(calls_out)
        return lowered


def _device_bytes(compiled: Any) -> int:
    memory, kinds = compiled.memory_analysis(), ("argument", "output", "temp")
    held = sum(getattr(memory, f"{kind}_size_in_bytes", 0) for kind in kinds)
    return held - getattr(memory, "alias_size_in_bytes", 0)


def _family_of(plan: Plan, mesh: Mesh, per_device: int) -> _Family:
    leaves, structure = jax.tree.flatten(plan)
    key = structure, tuple(map(jax.typeof, leaves)), mesh, per_device
    with _FAMILIES_LOCK:
        family = _FAMILIES.setdefault(key, _Family())
        _FAMILIES.move_to_end(key)
    return family


def _forget_old_programs() -> None:
    """Drop the least recently used. JAX frees a program with its function."""
    with _FAMILIES_LOCK:
        while len(_FAMILIES) > 1:
            sizes = [size for family in _FAMILIES.values() for size in family.sizes.values()]
            if len(sizes) <= _MOST_PROGRAMS and sum(sizes) <= _MOST_OPERATIONS:
                return
            for function in _FAMILIES.popitem(last=False)[1].functions.values():
                function.clear_cache()
