"""What `solve` compiles: a chunk of slots, each of which holds one run after another."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from jaxeda._core.lockstep import choose, when
from jaxeda.algorithms.search.portfolio import Portfolio
from jaxeda.loop import Result, engine
from jaxeda.loop.plan import Plan, Progress

KEEP, BEGIN, RESUME, IDLE = range(4)
"""What a slot is told to do with the progress that it holds."""

RUNNING, SPENT, ENDED = range(3)
"""Where a run stands. One that has `SPENT` its budget would go on under a larger one."""

EACH, SHARED = PartitionSpec("devices"), PartitionSpec()


class Slice(NamedTuple):
    """Each slot after some `work`: its `stage`, the `share` of budget spent, whose `turn` it is."""

    progress: Progress
    result: Result
    stage: Any
    share: Any
    turn: Any
    work: Any


@jax.jit
def first_progress(plan: Plan) -> Progress:
    """Return a run as it begins, for its shapes."""
    return instance(plan, jnp.uint32(0)).begin(jax.random.key(0))


def advance_slots(
    mesh: Mesh, only: int | None, plan: Plan, orders: Array, progress: Progress
) -> Slice:
    """Follow uint32 `orders` `[slots, 5]`: seed, instance, command, most work and fewest slots.

    A device pauses after that work, or once no more than that many of its slots are running. With
    `only`, it runs just that member of a portfolio. Runs begin with member 0.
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
    key, plan, command = jax.random.key(order[0]), instance(plan, order[1]), order[2]
    if not only:
        begins = (command == BEGIN) | (command == IDLE)
        progress = when(begins, lambda _: plan.begin(key), progress)
        has_budget = (command != IDLE) & plan.has_budget(progress.state)
        if plan.recommend:  # It may have been saved in its race.
            has_budget &= (command != RESUME) | ~plan.has_ended(progress.state)
        running = jnp.where(command == KEEP, progress.running, has_budget)
        progress = progress.replace(running=running)
        if plan.recommend:  # A search that goes on needs a new race.
            race = choose(running & (command == RESUME), plan.racing().begin(key), progress.race)
            progress = progress.replace(race=race.replace(running=race.running & (command != IDLE)))

    def is_busy(running: Array) -> Array:
        return over_slots(running.astype(jnp.uint32)) > fewest

    keys = functools.partial(jax.random.fold_in, key)
    progress, work = engine.advance(keys, plan, progress, most_work, is_busy, only)
    state, algorithm = progress.state, plan.algorithm
    stage = jnp.where(progress.is_busy, RUNNING, jnp.where(plan.has_ended(state), ENDED, SPENT))
    turn = algorithm.turn(state) if isinstance(algorithm, Portfolio) else jnp.int32(0)
    share = plan.budget.share_spent(state.record)
    return Slice(progress, plan.conclude(progress), stage, share, turn, work)


def instance(plan: Plan, index: Array) -> Plan:
    """Return the plan of one instance. A single problem stays shared by all slots."""
    if not plan.problem.batch_shape:
        return plan
    problem, target = jax.tree.map(lambda leaf: leaf[index], (plan.problem, plan.target))
    return plan.replace(
        problem=problem, algorithm=plan.algorithm._for_instance(index), target=target
    )
