"""What the fused and the stepped program share: a chunk of slots, each with one run at a time."""

import abc
import dataclasses
import threading
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda.batch.compiling.compiler import Compiler
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress
from jaxeda.loop.result import Result
from jaxeda.problems.functions.host_objective import HostObjective
from jaxeda.problems.functions.journal import Journal

KEEP, START, RESUME, VACATE = range(4)
"""What a slot is told to do with the progress that it holds."""

ORDER = jax.ShapeDtypeStruct((2,), np.uint32)
"""A seed and an instance."""

RUNNING, SPENT, ENDED, OUTGROWN = range(4)
"""Where a run stands. One that has `SPENT` its budget would go on under a larger one, and one that
has `OUTGROWN` the stepped program goes on in the fused one."""


class Slice(NamedTuple):
    """Each slot after a while, with its `stage` and the `share` of its budget that is spent."""

    progress: Progress
    result: Result
    stage: Array
    share: Array


@dataclasses.dataclass
class Calls:
    """A job's calls of its Python objectives, which end at a `stop` or at their first `error`.

    The values go into the objectives' `journals`, if they have any.
    """

    journals: Mapping[HostObjective, Journal]
    stop: threading.Event
    error: BaseException | None = None


class Program(abc.ABC):
    """Advances a chunk of runs.

    Attributes:
        size: its slots, on all devices.
        device_bytes: the memory that it needs on each.
    """

    size: int
    device_bytes: int
    compiler: Compiler

    @abc.abstractmethod
    def place(self, progress: Progress | None = None) -> Progress:
        """Take the slots' progress from the host; by default zeros, for slots yet to begin."""

    @abc.abstractmethod
    def __call__(
        self, orders: np.ndarray, progress: Progress, seconds: float, refill: bool, calls: Calls
    ) -> Slice:
        """Follow `orders` `[size, 3]` (seed, instance, command) for a batch, or about `seconds`.

        With runs waiting to `refill` them, it may stop as soon as some of its slots are free.
        """

    def is_ready(self) -> bool:
        """Return False while it waits for `compile_wanted`."""
        return True

    def compile_wanted(self) -> None:  # noqa: B027
        """Compile what it has found that it needs."""


def fewest_busy(slots: int, refill: bool) -> int:
    """Return at how many running slots to stop for a `refill`: once an eighth are free."""
    return slots - -(-slots // 8) if refill else 0


@jax.jit
def start(plan: Plan, order: Array) -> Progress:
    """Return the run of an `order` as it starts."""
    return plan.instance(order[1]).start(plan.key(order[0]))


def resume(plan: Plan, order: Array, progress: Progress) -> Progress:
    """Return a checkpoint's run, ready to go on under a budget that may have grown."""
    plan = plan.instance(order[1])
    state = plan.resumed(progress.state)
    return progress.replace(state=state, running=plan.goes_on(state))


@jax.jit
def report(plan: Plan, order: Array, progress: Progress) -> tuple[Result, Array, Array]:
    """Return a slot's `result`, `stage` and `share`."""
    plan = plan.instance(order[1])
    has_ended = plan.limits.has_ended(plan.algorithm, plan.search_state(progress.state))
    stage = jnp.where(progress.running, RUNNING, jnp.where(has_ended, ENDED, SPENT))
    return plan.conclude(progress), stage, plan.budget.share_spent(progress.state.record)
