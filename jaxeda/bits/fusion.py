"""Keeping XLA from fusing a costly computation into each of its consumers."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

Tree = TypeVar("Tree")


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
