"""A `jit` that does not keep every program, code for each platform, and borrowed derivatives."""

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
    if is_pinned_to_cpu():
        return cpu(*args)
    return jax.lax.platform_dependent(*args, cpu=cpu, default=default)


def is_pinned_to_cpu() -> bool:
    """Whether JAX's default device is set to a CPU, as `solve` sets it for each of its shards."""
    return getattr(jax.config.jax_default_device, "platform", None) == "cpu"  # type: ignore[attr-defined]


def with_derivative(value: Callable[..., Any], source: Callable[..., Any], *args: Any) -> Any:
    """Return `value(*args)`, with the derivative of `source(*args)`. Neither captures tracers."""
    function = jax.custom_jvp(value)

    def rule(args: Any, tangents: Any) -> tuple[Any, Any]:
        # Only what varies is differentiated: the rest may have no derivative, or an infinite one.
        leaves, structure = jax.tree.flatten(args)
        pairs = enumerate(jax.tree.leaves(tangents))
        varying = {i: t for i, t in pairs if type(t) is not jax.custom_derivatives.SymbolicZero}

        def of_varying(own: dict[int, Any]) -> Any:
            return source(*jax.tree.unflatten(structure, (dict(enumerate(leaves)) | own).values()))

        return function(*args), jax.jvp(of_varying, [{i: leaves[i] for i in varying}], [varying])[1]

    function.defjvp(rule, symbolic_zeros=True)
    return function(*args)
