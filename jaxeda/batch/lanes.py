"""The compiled program of `solve`: a chunk of lanes, each of which holds one run after another."""

import functools
import re
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxeda._core.lockstep import choose
from jaxeda.loop import Result, engine
from jaxeda.loop.engine import Plan, Progress

KEEP, BEGIN, RESUME, IDLE = range(4)
"""What a lane is told to do with the progress that it holds."""

RUNNING, SPENT, ENDED = range(3)
"""Where a run stands. One that has `SPENT` its budget would go on under a larger one."""

_EACH, _SHARED = PartitionSpec("devices"), PartitionSpec()
_CALLS_OUT: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


class Slice(NamedTuple):
    """Each lane after some generations, with its `stage` and the `share` of its budget spent."""

    progress: Progress
    result: Result
    stage: Any
    share: Any


class Program:
    """Advances `per_device` lanes on each of the `devices`.

    Attributes:
        size: all its lanes.
        shapes: those of a `Slice`.
        device_bytes: the memory that it needs on each device.
        runs_alone: whether two threads must not run it at once. A Python callback may not be safe
            for that, and LAPACK calls wait for XLA's own threads, which could then all be waiting.
    """

    def __init__(self, plan: Plan, devices: list[Any], per_device: int) -> None:
        mesh, self.size = Mesh(np.array(devices), ("devices",)), per_device * len(devices)
        self._each, self._per_device = NamedSharding(mesh, _EACH), per_device
        self._plan = jax.device_put(plan, NamedSharding(mesh, _SHARED))
        progress = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.size, *x.shape), x.dtype, sharding=self._each),
            _first_progress.eval_shape(plan),
        )
        traced = _advance.trace(mesh, self._plan, np.zeros((self.size, 5), np.uint32), progress)
        lowered, jaxpr = traced.lower(), traced.jaxpr.jaxpr
        if jaxpr not in _CALLS_OUT:
            _CALLS_OUT[jaxpr] = bool(
                re.search(r"custom_call @\w*(lapack|callback)", lowered.as_text())
            )
        self.runs_alone = _CALLS_OUT[jaxpr]
        self._compiled, self.shapes = lowered.compile(), lowered.out_info
        memory = self._compiled.memory_analysis()
        kinds = "argument", "output", "temp"
        self.device_bytes = sum(getattr(memory, f"{kind}_size_in_bytes", 0) for kind in kinds)

    def place(self, progress: Progress | None = None) -> Progress:
        """Put the lanes' progress on the devices; by default zeros, for lanes yet to begin."""
        if progress is None:
            progress = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.shapes.progress)
        return jax.device_put(progress, self._each)

    def __call__(
        self, orders: np.ndarray, progress: Progress, generations: int, more_are_waiting: bool
    ) -> Slice:
        """Follow `orders` `[size, 3]` (seed, instance, command), and run up to `generations`.

        If runs are waiting, a device stops early once an eighth of its lanes are free for them.
        """
        fewest = self._per_device - -(-self._per_device // 8) if more_are_waiting else 0
        limits = np.broadcast_to(np.array([generations, fewest], np.uint32), (self.size, 2))
        return self._compiled(self._plan, np.hstack([orders, limits]), progress)


@jax.jit
def _first_progress(plan: Plan) -> Progress:
    return engine.begin(jax.random.key(0), _instance(plan, jnp.uint32(0)))


@functools.partial(jax.jit, static_argnums=0)
def _advance(mesh: Mesh, plan: Plan, orders: Array, progress: Progress) -> Slice:
    if mesh.size == 1:
        return _on_device(plan, orders, progress)
    specs = _SHARED, _EACH, _EACH
    sharded = jax.shard_map(_on_device, mesh=mesh, in_specs=specs, out_specs=_EACH, check_vma=False)
    return sharded(plan, orders, progress)


def _on_device(plan: Plan, orders: Array, progress: Progress) -> Slice:
    lane = functools.partial(_lane, plan, orders[0, 3], orders[0, 4])
    if len(orders) == 1:  # Without vmap, indexing stays slicing, which is faster.
        alone = lane(lambda count: count, *jax.tree.map(lambda x: x[0], (orders, progress)))
        return jax.tree.map(lambda x: x[None], alone)
    together = functools.partial(lane, lambda count: lax.psum(count, "lanes"))
    return jax.vmap(together, axis_name="lanes")(orders, progress)


def _lane(
    plan: Plan,
    generations: Array,
    fewest: Array,
    over_lanes: Callable[[Array], Array],
    order: Array,
    progress: Progress,
) -> Slice:
    key, plan, command = jax.random.key(order[0]), _instance(plan, order[1]), order[2]
    progress = choose((command == BEGIN) | (command == IDLE), engine.begin(key, plan), progress)
    has_budget = (command != IDLE) & (plan.budget.remaining(progress.state.record) > 0)
    progress = progress.replace(running=jnp.where(command == KEEP, progress.running, has_budget))

    def goes_on(carry: tuple[Array, Progress]) -> Array:
        return (carry[0] < generations) & (over_lanes(carry[1].running.astype(jnp.uint32)) > fewest)

    def generation(carry: tuple[Array, Progress]) -> tuple[Array, Progress]:
        return carry[0] + 1, engine.generation(key, plan, carry[1])

    _, progress = lax.while_loop(goes_on, generation, (jnp.uint32(0), progress))
    stage = jnp.where(
        progress.running, RUNNING, jnp.where(plan.has_ended(progress.state), ENDED, SPENT)
    )
    share = plan.budget.share_spent(progress.state.record)
    return Slice(progress, engine.conclude(plan, progress), stage, share)


def _instance(plan: Plan, index: Array) -> Plan:
    """Return the plan of one instance. A single problem stays shared by all lanes."""
    if not plan.problem.batch_shape:
        return plan
    problem, target = jax.tree.map(lambda leaf: leaf[index], (plan.problem, plan.target))
    return plan.replace(problem=problem, target=target)
