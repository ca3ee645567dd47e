"""Users' JAX functions, traced once into a static program and the arrays that it reads."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun

from jaxeda._core import checks, fitness_rules
from jaxeda._core.precision import Both, as_leaf, in_mode, is_x64, loses_whole_numbers, x64_mode
from jaxeda._core.pytree import Pytree, static
from jaxeda.problems.functions.fingerprints import fingerprint, uses
from jaxeda.problems.functions.widening import wide_jaxpr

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
    x64: bool
    jaxpr: Jaxpr = dataclasses.field(compare=False)


class Traced(Pytree):
    """A function with one result. What it `captured` are leaves, and are not compiled in."""

    captured: list[Array]
    program: _Program = static()

    @classmethod
    def of(cls, traced: ClosedJaxpr, x64: bool = True) -> Self:
        """Part a trace, made with `x64` or without, into those two."""
        with x64_mode(x64):  # The fingerprint traces custom derivatives.
            program = _Program(fingerprint(traced.jaxpr), x64, traced.jaxpr)
        return cls(list(map(_snapshot, traced.consts)), program)

    def __call__(self, *inputs: Any) -> Array:
        jaxpr = self.program.jaxpr
        pairs = zip(jax.tree.leaves(inputs), jaxpr.invars, strict=True)
        values = [x if x.dtype == v.aval.dtype else x.astype(v.aval.dtype) for x, v in pairs]  # type: ignore[attr-defined]
        with x64_mode(self.program.x64):  # Its Python numbers would follow another mode.
            return jaxpr_as_fun(ClosedJaxpr(jaxpr, self.captured))(*values)[0]

    @property
    def is_pure(self) -> bool:
        """Whether calling it has no effect, and so costs the user nothing."""
        return not (self.program.jaxpr.effects or uses(self.program.jaxpr, "callback"))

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


def trace(name: str, function: Callable[..., Array], *inputs: Any) -> tuple[Traced | Both, bool]:
    """Trace `function` as it is now, on pytrees of arrays or shapes, without x64 and with it.

    Also returns whether it works only with x64. With that on there is only the widened trace, and
    a function that cannot be tried out, for its tracers or its effects, has only the one it needs.

    Products for which the user chose no precision get the highest: by default an accelerator
    rounds their float32 operands to 8 or 11 bits.
    """

    def now(*inputs: Any) -> ClosedJaxpr:
        precision = jax.config.jax_default_matmul_precision or "highest"  # type: ignore[attr-defined]
        try:  # JAX caches traces by function identity, and this lambda is new each time.
            with jax.default_matmul_precision(precision):
                return jax.make_jaxpr(lambda *inputs: function(*inputs))(*in_mode(inputs))
        except _UNTRACEABLE as error:
            raise TypeError(
                f"JAX cannot trace {name} ({type(error).__name__}). Write it with jax.numpy "
                "and without Python branches on x, or wrap it with jaxeda.problems.from_python."
            ) from error

    traced = None
    with contextlib.suppress(OverflowError, fitness_rules.TooNarrow):
        traced = now(*inputs)
    if traced is None:
        return Traced.of(wide_jaxpr(None, now, inputs)), True
    narrow, is_concrete = (
        Traced.of(traced, is_x64()),
        not checks.has_tracers((inputs, traced.consts)),
    )
    try:
        wide = Traced.of(wide_jaxpr(traced, now, inputs))
    except (TypeError, ValueError):  # An operation has no 64-bit form.
        return narrow, is_x64()
    if is_concrete and narrow.is_pure and not is_x64():
        return Both(narrow, wide), False
    data = (x for x in jax.tree.leaves((inputs, wide)) if type(x) is np.ndarray)
    if is_x64() or any(loses_whole_numbers(x, x.dtype) for x in data if x.dtype.kind in "iu"):
        return wide, True
    return narrow, False


def check_function(name: str, function: object) -> None:
    """Refuse what cannot be called."""
    if not callable(function):
        hint = " Give a problem to jaxeda.solve." if hasattr(function, "has_optimum") else ""
        raise TypeError(f"{name} must be a function, got {function!r}.{hint}")


def check_args(args: object) -> tuple[Any, ...]:
    """Return an exact copy of a function's further arguments."""
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple, such as (weights,), got {type(args).__name__}.")

    def copied(leaf: Any) -> Array:
        if not isinstance(leaf, Array | np.ndarray | np.generic | int | float | complex):
            raise TypeError(f"args must hold arrays and numbers, got {leaf!r}: capture the rest.")
        return _snapshot(leaf)

    return jax.tree.map(copied, args)


def _snapshot(value: Any) -> Array:
    """Return `value` as a leaf that later writes to a NumPy array cannot change."""
    return value if isinstance(value, Array) else as_leaf(value)
