"""A `jit` that does not keep every program that it has ever compiled."""

import functools
from collections.abc import Callable
from typing import Any

import jax

_MOST_KINDS = 16


def bounded_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jax.jit`, keeping programs only for the kinds of arguments that were used last.

    Each maps up to a thousand blocks of memory, and a process that runs out of those crashes.
    """

    @functools.lru_cache(_MOST_KINDS)
    def jitted(kind: Any) -> Any:  # JAX frees a program with its function.
        return jax.jit(functools.wraps(function)(lambda *args: function(*args)))

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        return jitted((structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves)))(*args)

    return call
