"""Control flow that stays cheap under `vmap`, and on accelerators.

Under `vmap`, `cond` runs both branches, and `while_loop` copies its whole state on every trip to
hold the runs that have ended. Neither happens if all runs share one condition.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxeda._core.jit import by_platform
from jaxeda._core.pytree import ArrayTree

Carry = TypeVar("Carry")


@jax.custom_batching.custom_vmap
def any_run(flag: Array) -> Array:
    """Return whether `flag` is set in any of the runs that are vmapped together."""
    return flag


@any_run.def_vmap
def _any_over_batch(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return any_run(flag.any()), False


@jax.custom_batching.custom_vmap
def own_run(flag: Array) -> Array:
    """Return `flag`, in code that only runs if `any_run(flag)`. Without vmap, that is just True."""
    return jnp.ones_like(flag)


@own_run.def_vmap
def _each_in_batch(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return flag, batched[0]


def while_any(
    goes_on: Callable[[Carry], Array], body: Callable[[Carry], Carry], carry: Carry, stride: int = 1
) -> Carry:
    """As `lax.while_loop`, going on in all runs while any wants to.

    So `body` must change nothing that matters in a run that has ended. An accelerator waits for the
    host whenever it asks `goes_on`, and asks only once in `stride` trips.
    """

    def trips(carry: Carry) -> Carry:
        count = by_platform(cpu=lambda: 1, default=lambda: stride)
        return lax.fori_loop(0, count, lambda _, carry: body(carry), carry)

    return lax.while_loop(lambda c: any_run(goes_on(c)), trips if stride > 1 else body, carry)


def when(wanted: Array, change: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """Return `change(carry)` if `wanted`, else `carry`. It costs nothing if no run wants it."""

    def changed(carry: Carry) -> Carry:
        (new, structure), old = jax.tree.flatten(change(carry)), jax.tree.leaves(carry)
        moved = [index for index, leaf in enumerate(new) if leaf is not old[index]]
        held = _hold(wanted, [new[i] for i in moved], [old[i] for i in moved])
        for index, leaf in zip(moved, held, strict=True):
            new[index] = leaf
        return jax.tree.unflatten(structure, new)

    return lax.cond(any_run(wanted), changed, lambda carry: carry, carry)


@jax.custom_batching.custom_vmap
def _hold(wanted: Array, new: list[Array], old: list[Array]) -> list[Array]:
    """As `choose(own_run(wanted), new, old)`, with nothing to trace or compile for one run."""
    return new


@_hold.def_vmap
def _hold_each(size: int, batched: ArrayTree, *args: ArrayTree) -> tuple[list[Array], list[bool]]:
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
    return jax.vmap(choose, axes, axis_size=size)(*args), [True] * len(args[1])


def one_by_one(
    change: Callable[..., Carry], wanted: Array, carry: Carry, *args: ArrayTree
) -> Carry:
    """Apply `change(carry, *args)` to the rows of the runs that are `wanted`, in a loop."""

    def next_run(todo: tuple[Array, Carry]) -> tuple[Array, Carry]:
        run = lax.argmax(todo[0], 0, jnp.uint32)

        def written(rows: Array, old: Array, new: Array) -> Array:
            if new is old:
                return rows
            return lax.dynamic_update_index_in_dim(rows, new, run, 0, allow_negative_indices=False)

        def row(rows: Array) -> Array:
            return lax.dynamic_index_in_dim(rows, run, 0, False, allow_negative_indices=False)

        old, own = jax.tree.map(row, (todo[1], args))
        left = todo[0] & (lax.iota(run.dtype, len(wanted)) != run)
        return left, jax.tree.map(written, todo[1], old, change(old, *own))

    return while_any(lambda todo: todo[0].any(), next_run, (wanted, carry))[1]


def run_by_run(change: Callable[..., Carry]) -> Callable[..., Carry]:
    """Have `vmap`, on a CPU, call `change(wanted, carry, *args)` only for the runs that want it.

    That suits costly work that few runs want at once; an accelerator has the width to vmap it.
    `change` must leave the `carry` of other runs as it is, and read nothing but its arguments.
    """
    mapped = jax.custom_batching.custom_vmap(change)

    @jax.jit  # Each loop or branch around a call asks for the rule again; this traces it once.
    def over_runs(wanted: Array, carry: Carry, *args: ArrayTree) -> Carry:
        for_one = functools.partial(mapped, jnp.bool_(True))
        return by_platform(
            cpu=lambda: one_by_one(for_one, wanted, carry, *args),
            default=lambda: jax.vmap(change)(wanted, carry, *args),
        )

    @mapped.def_vmap
    def rule(size: int, batched: ArrayTree, *given: ArrayTree) -> tuple[Carry, ArrayTree]:
        def each_run(is_batched: bool, x: Array) -> Array:
            return x if is_batched else lax.broadcast(x, (size,))

        result = over_runs(*jax.tree.map(each_run, tuple(batched), given))
        return result, jax.tree.map(lambda _: True, result)

    return mapped


def choose(condition: Array, chosen: Carry, otherwise: Carry) -> Carry:
    """As `jnp.where`, on pytrees."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, otherwise)
