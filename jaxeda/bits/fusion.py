"""Steering where XLA ends one kernel and begins the next."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

Tree = TypeVar("Tree")


def short_scan(body: Callable[[Any, Any], Any], carry: Tree, xs: Array) -> Tree:
    """Return the last carry of `lax.scan`. Unrolling it saves an accelerator the loop's kernels."""

    def apart(carry: Tree, x: Array) -> tuple[Tree, None]:
        return lax.optimization_barrier(body(carry, x)[0]), None

    return lax.platform_dependent(
        carry,
        cpu=lambda carry: lax.scan(body, carry, xs)[0],
        default=lambda carry: lax.scan(apart, carry, xs, unroll=11)[0],
    )


def materialise(arrays: Tree) -> Tree:
    """Return a pytree of arrays unchanged, having computed it into memory once.

    XLA takes integer arithmetic to be free. Left alone, it would draw each random word again for
    every one of its 32 individuals, in kernels that can take LLVM minutes to compile.
    """

    def through_branch(arrays: Tree) -> Tree:
        # Up to JAX 0.10, the CPU compiler drops barriers before it fuses, but after it has
        # simplified branches. So hide a branch's condition behind one.
        always = lax.optimization_barrier(jnp.bool_(True))
        return lax.cond(always, lambda x: x, lambda x: jax.tree.map(jnp.zeros_like, x), arrays)

    return lax.platform_dependent(arrays, cpu=through_branch, default=lax.optimization_barrier)
