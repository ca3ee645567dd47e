"""Sums along a leading axis, written so that a CPU vectorises them across the last one.

XLA vectorises a sum of floats along the summed axis, with strided loads, and parts any sum of more
than 32 terms from the kernel that computes them. Adding slices avoids both.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn, jaxpr_as_fun

_MOST_SLICES = 16


def sliced_sum(values: Array, axis: int = 0) -> Array:
    """As `lax.reduce_sum` over one axis. Floats are added in another order, a fixed one.

    Sums of over 256 terms gain nothing, and narrow floats would round worse, so both stay whole.
    """
    length, step = values.shape[axis], _terms_at_once(values, axis)

    def slices(width: int, end: int) -> list[Array]:
        starts = range(0, end, width)
        return [lax.slice_in_dim(values, i, min(i + width, end), axis=axis) for i in starts]

    if not step < length <= _MOST_SLICES**2 or values.dtype.itemsize < 4:
        return lax.reduce_sum(values, (axis,))
    if length <= _MOST_SLICES * step:
        return functools.reduce(lax.add, [lax.reduce_sum(x, (axis,)) for x in slices(step, length)])
    width = -(-length // _MOST_SLICES)
    whole = length // width * width
    total = sliced_sum(functools.reduce(lax.add, slices(width, whole)), axis)
    rest = lax.slice_in_dim(values, whole, length, axis=axis)
    return total + sliced_sum(rest, axis) if whole < length else total


def _terms_at_once(values: Array, axis: int) -> int:
    """Short sums of integers are unrolled and vectorise well, except within a few small blocks."""
    is_within_blocks = axis > 1 and values.shape[axis] <= 8 and values.shape[axis - 1] <= 32
    if is_within_blocks or not jnp.issubdtype(values.dtype, jnp.integer):
        return 1
    return 8 if values.shape[axis] <= 64 else 16


def with_sliced_sums(function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`, with `sliced_sum` for its sums over one axis, also inside `jit`."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    jaxpr = traced.jaxpr.replace(eqns=list(map(_rewritten, traced.jaxpr.eqns)))
    results = jax.core.eval_jaxpr(jaxpr, traced.consts, *jax.tree.leaves(args))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _rewritten(eqn: JaxprEqn) -> JaxprEqn:
    new: Callable[..., Any]
    if eqn.primitive.name == "reduce_sum" and len(eqn.params["axes"]) == 1:
        new = functools.partial(sliced_sum, axis=eqn.params["axes"][0])
    elif eqn.primitive.name == "jit" and not eqn.effects:
        new = functools.partial(with_sliced_sums, jaxpr_as_fun(eqn.params["jaxpr"]))
    else:
        return eqn
    (call,) = jax.make_jaxpr(jax.jit(new))(*(var.aval for var in eqn.invars)).eqns
    return call.replace(invars=eqn.invars, outvars=eqn.outvars)
