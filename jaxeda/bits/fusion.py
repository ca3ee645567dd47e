"""Steering where XLA ends one kernel and begins the next."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxeda._core.jit import by_platform

Tree = TypeVar("Tree")

_UNROLL = 50


def unrolled_scan(
    body: Callable[[Any, Any], Any], carry: Tree, xs: Any = None, length: int | None = None
) -> tuple[Tree, Any]:
    """As `lax.scan`, unrolled on an accelerator, where counting and slicing would be kernels.

    On a CPU it stays a loop, which compiles sooner.
    """

    def apart(carry: Tree, x: Any) -> tuple[Tree, Any]:
        return lax.optimization_barrier(body(carry, x))

    return by_platform(
        carry,
        cpu=lambda carry: lax.scan(body, carry, xs, length),
        default=lambda carry: lax.scan(apart, carry, xs, length, unroll=_UNROLL),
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

    return by_platform(arrays, cpu=through_branch, default=lax.optimization_barrier)
