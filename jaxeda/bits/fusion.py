"""Steering where XLA ends one kernel and begins the next."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxeda._core.jit import by_platform, is_pinned_to_cpu

Tree = TypeVar("Tree")

_UNROLL = 50
_LANES = 16


def in_one_kernel(loop: Callable[[], Tree]) -> Tree:
    """Return `loop()`, which a CPU runs as one compiled function. Only for a CPU's branch.

    XLA otherwise dispatches each operation of each trip on its own, which takes longer than a small
    one's work. Under `vmap` the runs take turns, so indexing stays slicing and no run waits.

    Such a function cannot call XLA's runtime. So the loop must not sort, multiply matrices, scatter
    several updates at once, or reduce floats or bytes; and where it may be sharded, it stays as it
    is. It has no reverse derivative.
    """
    if jax.device_count() > 1 and not is_pinned_to_cpu():
        return loop()
    traced, shapes = jax.make_jaxpr(loop, return_shape=True)()
    leaves = _fused(lambda captured: jax.core.eval_jaxpr(traced.jaxpr, captured))(traced.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


def _fused(function: Callable[[list[Array]], list[Array]]) -> Callable[[list[Array]], list[Array]]:
    @jax.custom_batching.custom_vmap
    def call(arrays: list[Array]) -> list[Array]:
        if not all(array.size for array in arrays):
            return function(arrays)
        # XLA aborts if it can simplify an argument away, so constants are hidden from it, and each
        # argument is returned too. The marks attach to the call that the results come from.
        with_arguments = jax.jit(lambda x: lax.optimization_barrier((function(x), x)))
        results, _ = with_arguments(lax.optimization_barrier(arrays))
        return set_xla_metadata(results, xla_cpu_small_call=True, inlineable=False)

    @call.def_vmap
    def in_turns(size: int, batched: list[list[bool]], arrays: list[Array]) -> tuple[Any, Any]:
        def one_run(arrays: list[Array], run: Array) -> list[Array]:
            pairs = zip(arrays, batched[0], strict=True)
            return function([x[run] if is_batched else x for x, is_batched in pairs])

        runs = np.arange(size, dtype=np.uint32)  # Not traced: an outer vmap traces this again.
        results = _fused(lambda arrays: lax.map(functools.partial(one_run, arrays), runs))(arrays)
        return results, [True] * len(results)

    return call


def unrolled_scan(
    body: Callable[[Any, Any], Any],
    carry: Tree,
    xs: Any = None,
    length: int | None = None,
    scatters: bool = False,
) -> tuple[Tree, Any]:
    """As `lax.scan`, unrolled on an accelerator, where counting and slicing would be kernels.

    On a CPU it stays a loop, which is `in_one_kernel` unless the body `scatters`.
    """

    def apart(carry: Tree, x: Any) -> tuple[Tree, Any]:
        return lax.optimization_barrier(body(carry, x))

    loop = functools.partial(lax.scan, body, carry, xs, length)
    return by_platform(
        cpu=loop if scatters else functools.partial(in_one_kernel, loop),
        default=lambda: lax.scan(apart, carry, xs, length, unroll=_UNROLL),
    )


def whole_vectors(length: int) -> int:
    """Round a last axis up to fill a CPU's vector registers. It takes the rest one at a time."""
    return length if length < _LANES // 2 else -(-length // _LANES) * _LANES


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
