"""Users' JAX functions, traced once into a static program and the arrays that it reads."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun

from jaxeda._core import fitness_rules
from jaxeda._core.pytree import Pytree, static
from jaxeda.problems.functions.fingerprints import fingerprint
from jaxeda.problems.functions.wide_integers import refuse_wrapped

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


@dataclasses.dataclass(frozen=True)
class _Program:
    """Two are equal, and share a compilation, if they compute the same."""

    fingerprint: object
    jaxpr: Jaxpr = dataclasses.field(compare=False)


class Traced(Pytree):
    """A function with one result. What it `captured` are leaves, and are not compiled in."""

    captured: list[Array]
    program: _Program = static()

    @classmethod
    def of(cls, name: str, function: Callable[..., Array], *inputs: Any) -> Self:
        """Trace `function` as it is now, on pytrees of arrays or of their shapes.

        Products for which the user chose no precision get the highest: by default an accelerator
        rounds their float32 operands to 8 or 11 bits.
        """
        precision = jax.config.jax_default_matmul_precision or "highest"  # type: ignore[attr-defined]
        try:  # JAX caches traces by function identity, and this lambda is new each time.
            with jax.default_matmul_precision(precision):
                traced = jax.make_jaxpr(lambda *inputs: function(*inputs))(*inputs)
        except _UNTRACEABLE as error:
            raise TypeError(
                f"JAX cannot trace {name} ({type(error).__name__}). Write it with jax.numpy "
                "and without Python branches on x, or wrap it with jaxeda.problems.from_python."
            ) from error
        refuse_wrapped(name, traced, function, inputs)
        program = _Program(fingerprint(traced.jaxpr), traced.jaxpr)
        return cls(list(map(_snapshot, traced.consts)), program)

    def __call__(self, *inputs: Any) -> Array:
        function = jaxpr_as_fun(ClosedJaxpr(self.program.jaxpr, self.captured))
        return function(*jax.tree.leaves(inputs))[0]

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the result."""
        result: Any = self.program.jaxpr.outvars[0].aval
        return result.dtype

    @property
    def largest_value(self) -> int:
        """The most elements in any value that it computes."""
        values = [var.aval for eqn in self.program.jaxpr.eqns for var in eqn.outvars]
        return max((getattr(value, "size", 0) for value in values), default=0)


def check_function(name: str, function: object) -> None:
    """Refuse what cannot be called."""
    if not callable(function):
        hint = " Give a problem to jaxeda.solve." if hasattr(function, "has_optimum") else ""
        raise TypeError(f"{name} must be a function, got {function!r}.{hint}")


def check_args(args: object) -> tuple[Any, ...]:
    """Copy a function's further arguments to the device, refusing integers that would wrap."""
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple, such as (weights,), got {type(args).__name__}.")

    def on_device(leaf: Any) -> Array:
        if isinstance(leaf, Array):
            return leaf
        if not isinstance(leaf, np.ndarray | np.generic | int | float | complex):
            raise TypeError(f"args must hold arrays and numbers, got {leaf!r}: capture the rest.")
        array = _snapshot(leaf)
        if jnp.issubdtype(array.dtype, jnp.integer):
            fitness_rules.convert("args", leaf, array.dtype, "max")
        return array

    return jax.tree.map(on_device, args)


def _snapshot(value: object) -> Array:
    """Return `value` as a JAX array that later writes to a NumPy array cannot change."""
    if isinstance(value, Array):
        return value
    return jax.device_put(np.array(value)) if getattr(value, "ndim", 0) else jnp.array(value)
