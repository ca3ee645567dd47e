"""Calling NumPy code from a compiled program, without `jax.pure_callback`'s deadlock.

JAX copies a callback's arguments to a CPU device. XLA leaves a copy of 100 KiB or more to its own
threads, on one of which the callback may be running. With one core it then waits for itself.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_PIECE_BYTES = 96 * 1024


def host_call(
    function: Callable[..., Any], results: Sequence[jax.ShapeDtypeStruct], *arguments: Array
) -> Any:
    """Call `function` on NumPy copies of the `arguments`, which travel as bytes, in pieces.

    Under `vmap` it is called once, with the mapped axes leading on all arguments and `results`.
    """
    _require_cpu()
    kinds = [(x.shape, x.dtype) for x in arguments]
    starts = np.cumsum([0, *(x.size * x.dtype.itemsize for x in arguments)]).tolist()

    def receive(*pieces: Array) -> Any:
        whole = np.concatenate([np.asarray(piece) for piece in pieces])
        parts = zip(kinds, starts, strict=False)
        return function(*(np.ndarray(*kind, whole, start) for kind, start in parts))

    @jax.custom_batching.custom_vmap
    def call(*arguments: Array) -> Any:
        whole = jnp.concatenate([x.ravel().view(jnp.uint8) for x in arguments])
        pieces = jnp.split(whole, list(range(_PIECE_BYTES, len(whole), _PIECE_BYTES)))
        return jax.pure_callback(receive, tuple(results), *pieces)

    @call.def_vmap
    def call_for_slots(slots: int, mapped: list[bool], *arguments: Array) -> tuple[Any, Any]:
        wide = (
            x if is_mapped else jnp.broadcast_to(x, (slots, *x.shape))
            for x, is_mapped in zip(arguments, mapped, strict=True)
        )
        wider = [jax.ShapeDtypeStruct((slots, *x.shape), x.dtype) for x in results]
        return host_call(function, wider, *wide), (True,) * len(results)

    return call(*arguments)


def _require_cpu() -> None:
    """JAX hands a callback its arguments on a CPU device, and looks for one only in mid-run."""
    try:
        jax.local_devices(backend="cpu")
    except RuntimeError as error:
        raise RuntimeError(
            "Outside solve, a Python objective needs JAX's CPU back end beside the accelerator's: "
            "add cpu to JAX_PLATFORMS, as in JAX_PLATFORMS=cuda,cpu, and start Python again."
        ) from error
