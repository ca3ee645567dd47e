"""The fused program: the whole loop, with the objective, vmapped over slots on some devices."""

import functools
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxeda._core.lockstep import choose, when
from jaxeda.batch.compiling.compiler import Compiler, Source
from jaxeda.batch.compiling.program import (
    ORDER,
    RESUME,
    START,
    VACATE,
    Calls,
    Program,
    Slice,
    fewest_busy,
    report,
    resume,
    start,
)
from jaxeda.loop import engine
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress

_EACH, _SHARED = PartitionSpec("devices"), PartitionSpec()


class Fused(Program):
    """Advances `per_device` slots on each of the `devices`."""

    def __init__(self, plan: Plan, devices: list[jax.Device], per_device: int) -> None:
        mesh, self.size = Mesh(np.array(devices), ("devices",)), per_device * len(devices)
        self._each, self._per_device = NamedSharding(mesh, _EACH), per_device
        # A state to keep is copied from the progress, so that it takes no other program.
        self._keeps_state, self.compiler = plan.keep_state, Compiler(devices[0])
        self._plan = jax.device_put(plan.replace(keep_state=False), NamedSharding(mesh, _SHARED))
        self._progress = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.size, *x.shape), x.dtype, sharding=self._each),
            start.eval_shape(self._plan.without_objective(), ORDER),
        )
        self._rate, self._most_work = 0.0, 1  # Work is counted in rows of batches.
        arguments = self._plan, np.zeros((self.size, 5), np.uint32), self._progress
        spent = () if plan.resumable else (2,)  # Only a checkpoint reads the last progress.
        effort = 1 if plan.algorithm._calls_lapack else 2  # Then optimising gains little.
        source = Source(advance_slots, (mesh,), arguments, effort, spent)
        self._advance = self.compiler([(None, source)])[None]
        state = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(self._progress.state))
        copied = plan.keep_state * state // len(devices)
        self.device_bytes = self.compiler.device_bytes(source, self._advance) + copied

    def place(self, progress: Progress | None = None) -> Progress:
        if progress is None:
            progress = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self._progress)
        return jax.device_put(progress, self._each)

    def __call__(
        self, orders: np.ndarray, progress: Progress, seconds: float, refill: bool, calls: Calls
    ) -> Slice:
        started, work = time.perf_counter(), max(1, min(int(self._rate * seconds), self._most_work))
        limits = np.array([work, fewest_busy(self._per_device, refill)], np.uint32)
        orders = np.hstack([orders, np.broadcast_to(limits, (self.size, 2))])
        chunk, worked = self._advance(self._plan, orders, progress)
        worked, taken = int(np.asarray(worked).max()), time.perf_counter() - started
        if worked >= work or taken > seconds:  # One that ended early shows nothing.
            self._rate = max(1, worked) / taken
            self._most_work = min(max(self._most_work, 4 * worked), 2**30)
        if not self._keeps_state:
            return chunk
        state = jax.device_put(self._plan.search_state(chunk.progress.state), may_alias=False)
        return chunk._replace(result=chunk.result.replace(state=state))


def advance_slots(mesh: Mesh, plan: Plan, orders: Array, progress: Progress) -> tuple[Slice, Array]:
    """Follow uint32 `orders` `[slots, 5]`: seed, instance, command, most work and fewest slots.

    A device pauses after that work, or once no more than that many of its slots are running.
    Returns the slots, and the work done.
    """
    if mesh.size == 1:
        return _on_device(plan, orders, progress)
    specs = _SHARED, _EACH, _EACH
    on_each = jax.shard_map(_on_device, mesh=mesh, in_specs=specs, out_specs=_EACH, check_vma=False)
    return on_each(plan, orders, progress)


def _on_device(plan: Plan, orders: Array, progress: Progress) -> tuple[Slice, Array]:
    slot = functools.partial(_slot, plan, orders[0, 3], orders[0, 4])
    if len(orders) == 1:  # Without vmap, indexing stays slicing, which is faster.
        alone = slot(lambda count: count, *jax.tree.map(_squeezed, (orders, progress)))
        return jax.tree.map(lambda x: lax.expand_dims(x, [0]), alone)
    together = functools.partial(slot, lambda count: lax.psum(count, "slots"))
    return jax.vmap(together, axis_name="slots")(orders, progress)


def _squeezed(array: Array) -> Array:
    return lax.squeeze(array, [0])


def _slot(
    plan: Plan,
    most_work: Array,
    fewest: Array,
    over_slots: Callable[[Array], Array],
    order: Array,
    progress: Progress,
) -> tuple[Slice, Array]:
    def is_busy(running: Array) -> Array:
        return over_slots(running.astype(jnp.uint32)) > fewest

    order, command, search = order[:2], order[2], plan.without_objective()
    is_replaced = (command == START) | (command == VACATE)
    progress = when(is_replaced, lambda _: start(search, order), progress)
    if plan.resumable:
        progress = choose(command == RESUME, resume(search, order, progress), progress)
    progress = progress.replace(running=progress.running & (command != VACATE))
    keys = functools.partial(jax.random.fold_in, plan.key(order[0]))
    plan = plan.instance(order[1])
    progress, work = engine.advance(keys, plan, progress, lambda work: work < most_work, is_busy)
    return Slice(progress, *report(search, order, progress)), work
