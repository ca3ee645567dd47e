"""A user's function in 64 bits, also where it names 32-bit types or captures such arrays."""

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxpr_as_fun

from jaxeda._core.precision import wide_dtype, x64_mode
from jaxeda.problems.functions.fingerprints import constants, is_program, uses

_CALLS = "jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"
_CONTROL = "scan", "while", "cond", "scatter"
_BIT_LEVEL = "bitcast", "random_", "threefry", "clz", "population_count", "shift_right_logical"


def wide_jaxpr(
    narrow: ClosedJaxpr | None, trace: Callable[..., ClosedJaxpr], inputs: Any
) -> ClosedJaxpr:
    """Return the 64-bit form of the `narrow` program, if there is one, of `trace(*inputs)`.

    Only a trace with x64 keeps NumPy's constants whole. But a function need not work there, and it
    draws other random numbers there, so in those cases the narrow program is widened.
    """
    wide_inputs = jax.tree.map(_wide_shape, inputs)
    with x64_mode(True), warnings.catch_warnings(action="ignore"):
        if narrow is None:
            return _widened(forgetting_copies(trace(*wide_inputs)))
        source = forgetting_copies(narrow)
        for given in wide_inputs, inputs:
            with contextlib.suppress(Exception):
                source = forgetting_copies(trace(*given))
                break
        if uses(narrow, "random_bits"):
            shapes = [list(map(np.shape, each.consts)) for each in (source, narrow)]
            return _widened(narrow, source.consts if shapes[0] == shapes[1] else None)
        return _widened(source)


def forgetting_copies(traced: ClosedJaxpr) -> ClosedJaxpr:
    """Make JAX convert a trace's NumPy constants anew when it next sees them.

    It reuses its copy of an array, in either mode, until weak references say that the copy died.
    """
    for constant in constants(traced):
        for reference in weakref.getweakrefs(constant) if isinstance(constant, np.ndarray) else ():
            if reference.__callback__ is not None:
                reference.__callback__(reference)
    return traced


def _widened(program: Any, consts: Sequence[Any] | None = None) -> ClosedJaxpr:
    """Trace a jaxpr again, with float64 for float32 and int64 for int32."""
    inputs = [_wide_shape(var.aval) for var in getattr(program, "jaxpr", program).invars]
    return jax.make_jaxpr(functools.partial(_interpret, program, consts))(*inputs)


def _wide_shape(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, wide_dtype(array.dtype))


def _interpret(program: Any, consts: Sequence[Any] | None, *inputs: Array) -> list[Array]:
    jaxpr, consts = getattr(program, "jaxpr", program), consts or getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *inputs], strict=True))

    def read(atom: Any) -> Array:
        value = atom.val if isinstance(atom, Literal) else values[atom]
        return _cast(value, wide_dtype(atom.aval.dtype))

    for eqn in jaxpr.eqns:
        values.update(zip(eqn.outvars, _apply(eqn, list(map(read, eqn.invars))), strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(eqn: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Apply one operation to wider inputs, or as it was if its meaning depends on their width."""
    name, bodies = eqn.primitive.name, list(filter(is_program, jax.tree.leaves(eqn.params)))
    if name in _CALLS:
        return _interpret(bodies[0], None, *inputs)
    if name.startswith(_BIT_LEVEL) or (bodies and not name.startswith(_CONTROL)):
        pairs = zip(eqn.invars, inputs, strict=True)
        own = {var: _cast(x, var.aval.dtype) for var, x in pairs if not isinstance(var, Literal)}  # type: ignore[attr-defined]
        alone = Jaxpr([], list(own), eqn.outvars, [eqn])
        return jaxpr_as_fun(ClosedJaxpr(alone, []))(*own.values())
    if name == "cond":
        inputs[0] = _cast(inputs[0], np.dtype(np.int32))
    results = eqn.primitive.bind(*inputs, **{k: _wide_parameter(v) for k, v in eqn.params.items()})
    return results if eqn.primitive.multiple_results else [results]


def _wide_parameter(value: Any) -> Any:
    if is_program(value):
        return _widened(value) if isinstance(value, ClosedJaxpr) else _widened(value).jaxpr
    if type(value) is tuple:
        return tuple(map(_wide_parameter, value))
    return wide_dtype(value) if isinstance(value, np.dtype) else value


def _cast(value: Any, dtype: np.dtype) -> Array:
    if isinstance(value, jax.Array):
        return value if value.dtype == dtype else lax.convert_element_type(value, dtype)
    return np.asarray(value).astype(dtype)  # type: ignore[return-value]
