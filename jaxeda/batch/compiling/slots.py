"""What `solve` compiles: the loop, vmapped over a chunk of slots. Each holds one run at a time."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from jaxeda._core.lockstep import choose, when
from jaxeda.algorithms.turns import whose_turn
from jaxeda.loop import engine
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress
from jaxeda.loop.result import Result

KEEP, START, RESUME, VACATE = range(4)
"""What a slot is told to do with the progress that it holds."""

RUNNING, SPENT, ENDED = range(3)
"""Where a run stands. One that has `SPENT` its budget would go on under a larger one."""

EACH, SHARED = PartitionSpec("devices"), PartitionSpec()


class Slice(NamedTuple):
    """Each slot after some `work`: its `stage`, the `share` of budget spent, whose `turn` it is."""

    progress: Progress
    result: Result
    stage: Array
    share: Array
    turn: Array
    work: Array


@jax.jit
def first_progress(plan: Plan) -> Progress:
    """Return a run as it starts, for its shapes."""
    return plan.instance(jnp.uint32(0)).start(jax.random.key(0))


@jax.jit
def _conclude(plan: Plan, progress: Progress) -> Result:
    """Jitted, so that a job's several programs share one trace of it."""
    return plan.conclude(progress)


def advance_slots(
    mesh: Mesh, only: int | None, plan: Plan, orders: Array, progress: Progress
) -> Slice:
    """Follow uint32 `orders` `[slots, 5]`: seed, instance, command, most work and fewest slots.

    A device pauses after that work, or once no more than that many of its slots are running. With
    `only`, it runs just that member of a portfolio.
    """
    on_device = functools.partial(_on_device, only)
    if mesh.size > 1:
        specs = SHARED, EACH, EACH
        on_device = jax.shard_map(
            on_device, mesh=mesh, in_specs=specs, out_specs=EACH, check_vma=False
        )
    return on_device(plan, orders, progress)


def _on_device(only: int | None, plan: Plan, orders: Array, progress: Progress) -> Slice:
    slot = functools.partial(_slot, only, plan, orders[0, 3], orders[0, 4])
    if len(orders) == 1:  # Without vmap, indexing stays slicing, which is faster.
        alone = slot(lambda count: count, *jax.tree.map(_squeezed, (orders, progress)))
        return jax.tree.map(lambda x: lax.expand_dims(x, [0]), alone)
    together = functools.partial(slot, lambda count: lax.psum(count, "slots"))
    return jax.vmap(together, axis_name="slots")(orders, progress)


def _squeezed(array: Array) -> Array:
    return lax.squeeze(array, [0])


def _slot(
    only: int | None,
    plan: Plan,
    most_work: Array,
    fewest: Array,
    over_slots: Callable[[Array], Array],
    order: Array,
    progress: Progress,
) -> Slice:
    key, plan, command = jax.random.key(order[0]), plan.instance(order[1]), order[2]
    if only in (None, 0):  # Runs start with member 0.
        is_replaced = (command == START) | (command == VACATE)
        progress = when(is_replaced, lambda _: plan.start(key), progress)
        state = progress.state
        running = jnp.where(command == KEEP, progress.running, command == START)
        if plan.resumable:
            state = choose(command == RESUME, plan.resumed(state), state)
            running |= (command == RESUME) & plan.goes_on(state)
        progress = progress.replace(state=state, running=running)

    def is_busy(running: Array) -> Array:
        return over_slots(running.astype(jnp.uint32)) > fewest

    keys = functools.partial(jax.random.fold_in, key)
    progress, work = engine.advance(keys, plan, progress, lambda w: w < most_work, is_busy, only)
    state = progress.state
    has_ended = plan.limits.has_ended(plan.algorithm, plan.search_state(state))
    stage = jnp.where(progress.running, RUNNING, jnp.where(has_ended, ENDED, SPENT))
    turn = whose_turn(plan.schedule, plan.context, state)
    share = plan.budget.share_spent(state.record)
    return Slice(progress, _conclude(plan, progress), stage, share, turn, work)
