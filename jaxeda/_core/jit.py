"""A `jit` that does not keep every program, and code for each platform."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from jaxeda._core import cpu_options

Result = TypeVar("Result")

_MOST_KINDS = 16


def bounded_jit(function: Callable[..., Any], effort: int | None = None) -> Callable[..., Any]:
    """As `jax.jit`, keeping programs only for the kinds of arguments that were used last.

    Each maps up to a thousand blocks of memory, and a process that runs out of those crashes.
    On a CPU, an `effort` is that of `cpu_options.for_effort`.
    """

    @functools.lru_cache(_MOST_KINDS)
    def jitted(kind: object) -> Any:  # JAX frees a program with its function.
        is_plain = effort is None or jax.default_backend() != "cpu"
        options = None if is_plain else cpu_options.for_effort(effort or 0)
        fresh = functools.wraps(function)(lambda *args: function(*args))
        return jax.jit(fresh, compiler_options=options)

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
