"""A `jit` that does not keep every program, code for each platform, and a scope for x64."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
import jax.experimental

Result = TypeVar("Result")

_MOST_KINDS = 16


def bounded_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jax.jit`, keeping programs only for the kinds of arguments that were used last.

    Each maps up to a thousand blocks of memory, and a process that runs out of those crashes.
    """

    @functools.lru_cache(_MOST_KINDS)
    def jitted(kind: object) -> Any:  # JAX frees a program with its function.
        return jax.jit(functools.wraps(function)(lambda *args: function(*args)))

    @functools.wraps(function)
    def call(*args: object) -> Any:
        leaves, structure = jax.tree.flatten(args)
        return jitted((structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves)))(*args)

    return call


def by_platform(*args: Any, cpu: Callable[..., Result], default: Callable[..., Result]) -> Result:
    """As `lax.platform_dependent`. Under `jax.default_device` of a CPU, it traces only that branch.

    Both branches must give the same, so the choice can only affect speed.
    """
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    if getattr(device, "platform", None) == "cpu":
        return cpu(*args)
    return jax.lax.platform_dependent(*args, cpu=cpu, default=default)


def x64_mode(is_on: bool) -> AbstractContextManager[None]:
    """Turn 64-bit types on or off, in this thread and for a block."""
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental  # Before JAX 0.8.
    return home.enable_x64(is_on)
