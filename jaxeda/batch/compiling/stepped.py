"""The stepped program: the host passes each batch from the search to the objective, and back."""

import operator
import time

import jax
import numpy as np
from jax import Array

from jaxeda._core.padding import copy_rows
from jaxeda._core.pytree import ArrayTree
from jaxeda.batch.compiling.parts import Parts
from jaxeda.batch.compiling.program import (
    KEEP,
    RESUME,
    VACATE,
    Calls,
    Program,
    Slice,
    fewest_busy,
)
from jaxeda.batch.compiling.ways import Stepping
from jaxeda.bits.bundles import Bundle
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress
from jaxeda.loop.stepping import ABSORB, NOBODY
from jaxeda.problems.functions.python_function import blank_reply, objectives_due


class Stepped(Program):
    """Advances `size` slots on a `device`, and keeps their progress on the host between slices."""

    def __init__(
        self, plan: Plan, device: jax.Device, size: int, way: Stepping, run_bytes: int
    ) -> None:
        self._plan, self._parts = plan, Parts(plan, device, size, way.capacity)
        self.size, self.device_bytes, self.compiler = size, size * run_bytes, self._parts.compiler
        self._pause_now, self._pause_at = self._parts.put((np.int32(0), np.int32(way.evaluations)))
        self._wanted = set(way.members)
        self.compile_wanted()

    def is_ready(self) -> bool:
        return self._wanted <= self._parts.members

    def compile_wanted(self) -> None:
        self._parts.compile(self._wanted)

    def place(self, progress: Progress | None = None) -> Progress:
        if progress is not None:
            return progress
        progress, entry = self._parts.no_runs(), self._parts.position.shapes.entry
        if not (length := self._plan.history_capacity):
            return progress.replace(tally=None)
        history = jax.tree.map(lambda x: np.zeros((self.size, length, *x.shape), x.dtype), entry)
        return progress.replace(history=history)

    def __call__(
        self, orders: np.ndarray, progress: Progress, seconds: float, refill: bool, calls: Calls
    ) -> Slice:
        parts, ready, end = self._parts, self._parts.members, time.perf_counter() + seconds
        history, exchanged = jax.tree.map(np.array, progress.history), dict(parts.blanks)
        (runs, positions), own = self._follow_orders(orders, progress), parts.put(orders[:, :2])
        # An idle slot costs nothing here, but Python's workers would go short of points.
        fewest = fewest_busy(self.size, refill and self._plan.problem.calls_python)
        index, has_asked = NOBODY, False
        while due := ready.intersection(turns := _turns(positions)):
            index = index if index in due else min((i for i in due if i > index), default=min(due))
            has_time = time.perf_counter() < end and self.size - turns.count(NOBODY) > fewest
            is_compiled = {*turns} <= {*due, NOBODY}
            goes_on = (has_time or not has_asked) and is_compiled and not calls.stop.is_set()
            pause_at = self._pause_at if goes_on else self._pause_now
            slots = runs, positions, *exchanged[index]
            runs, positions, proposals = parts["step", index](parts.leaves, own, pause_at, *slots)
            exchanged[index] = proposals, self._answer(index, own, positions, proposals, calls)
            has_asked = has_asked or ABSORB in np.asarray(positions.small)[:, 1]
            if history is not None:
                self._log(history, positions)
        self._wanted = self._wanted | {*turns} - {NOBODY}
        return self._slice(own, runs, history)

    def _follow_orders(self, orders: np.ndarray, progress: Progress) -> tuple[Bundle, Bundle]:
        """Follow the commands, and return the slots' progress and positions."""
        parts, runs, everyone = self._parts, self._parts.no_runs(), np.s_[:]
        kept = runs.replace(tally=progress.tally and runs.tally)
        copy_rows(kept, everyone, progress.replace(history=None), everyone)
        for slot in np.flatnonzero(orders[:, 2] != KEEP):
            if orders[slot, 2] != RESUME:
                new = parts["start"](parts.search, orders[slot, :2])
            else:
                held = jax.tree.map(operator.itemgetter(slot), runs)
                new = parts["resume"](parts.search, orders[slot, :2], held)
            for rows, leaf in zip(*map(jax.tree.leaves, (runs, new)), strict=True):
                rows[slot] = np.asarray(leaf)
        runs.running[orders[:, 2] == VACATE] = False
        # All begin with member 0, which passes on a turn that is not its own.
        positions = parts.position.zeros(self.size)
        parts.position.unpack(positions).turn[~runs.running] = NOBODY
        return parts.put((parts.progress.pack_rows(runs, self.size), positions))

    def _answer(
        self, index: int, orders: Array, positions: Bundle, proposals: Bundle, calls: Calls
    ) -> Bundle:
        """Call the objective. A Python one's error stops the job, after this batch."""
        parts = self._parts
        if not self._plan.problem.calls_python:
            return parts["assess", index](parts.data, orders, positions, proposals)
        question = parts["question", index](parts.data, orders, positions, proposals)
        handles, octets, due = map(np.asarray, question)
        reply = blank_reply(octets, self._plan.context)
        try:
            for objective, own in objectives_due(handles, due):
                objective(reply, own, calls.journals.get(objective), calls.stop, spares_calls=True)
        except BaseException as error:
            calls.error = calls.error or error
            calls.stop.set()
        return parts["answer", index](parts.data, orders, proposals, reply)

    def _log(self, history: ArrayTree, positions: Bundle) -> None:
        position = self._parts.position.unpack(jax.tree.map(np.asarray, positions))
        entries = position.generations - 1
        slots = np.flatnonzero((entries >= 0) & (entries < self._plan.history_capacity))
        for log, values in zip(*map(jax.tree.leaves, (history, position.entry)), strict=True):
            log[slots, entries[slots]] = values[slots]

    def _slice(self, orders: Array, runs: Bundle, history: ArrayTree) -> Slice:
        parts = self._parts
        progress = parts.progress.unpack(jax.device_get(runs))
        reported = parts["report"](parts.search, orders, progress, self._pause_at)
        result, stage, share = jax.device_get(reported)
        progress = progress.replace(history=history, tally=history and progress.tally)
        state = self._plan.search_state(progress.state) if self._plan.keep_state else None
        result = result.replace(history=progress.filled_history(), state=state)
        return Slice(progress, result, stage, share)


def _turns(positions: Bundle) -> list[int]:
    return np.asarray(positions.small)[:, 0].view(np.int32).tolist()
