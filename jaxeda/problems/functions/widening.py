"""A user's function in 64 bits, also where it names 32-bit types or captures such arrays."""

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, jaxpr_as_fun

from jaxeda._core.jit import with_derivative
from jaxeda._core.precision import narrow_dtype, wide_dtype, x64_mode
from jaxeda.problems.functions.fingerprints import CUSTOM_RULES, alone, constants, is_program, uses

Exact = dict[Hashable, np.ndarray]

_CALLS = "jit", "pjit", "closed_call", "remat2", "checkpoint"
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
            forgetting_copies(trace(*wide_inputs))  # The trace that failed may have left some.
            return _widened(forgetting_copies(trace(*wide_inputs)), {})
        source = forgetting_copies(narrow)
        for given in wide_inputs, inputs:
            with contextlib.suppress(Exception):
                source = forgetting_copies(trace(*given))
                break
        if uses(narrow, "random_bits"):
            return _widened(narrow, _exact_constants(source))
        return _widened(source, {})


def _exact_constants(wide: ClosedJaxpr) -> Exact:
    """Find a trace's host constants by their 32-bit forms. Of two alike, that form itself wins."""
    exact: Exact = {}
    for constant in (
        np.asarray(c, getattr(c, "dtype", None)) for c in constants(wide) if _is_host(c)
    ):
        with np.errstate(over="ignore"):
            narrow = constant.astype(narrow_dtype(constant.dtype))
        if _name(narrow) not in exact or np.array_equal(narrow, constant):
            exact[_name(narrow)] = constant
    return exact


def _is_host(value: object) -> bool:
    return not isinstance(value, jax.Array)


def _name(array: np.ndarray) -> Hashable:
    return array.dtype, array.shape, array.tobytes()


def forgetting_copies(traced: ClosedJaxpr) -> ClosedJaxpr:
    """Make JAX convert a trace's NumPy constants anew when it next sees them.

    It reuses its copy of an array, in either mode, until weak references say that the copy died.
    """
    for constant in constants(traced):
        for reference in weakref.getweakrefs(constant) if isinstance(constant, np.ndarray) else ():
            if reference.__callback__ is not None:
                reference.__callback__(reference)
    return traced


def _widened(program: Any, exact: Exact) -> ClosedJaxpr:
    """Trace a jaxpr again, with float64 for float32 and int64 for int32."""
    inputs = [_wide_shape(var.aval) for var in getattr(program, "jaxpr", program).invars]
    return jax.make_jaxpr(functools.partial(_interpret, program, exact))(*inputs)


def _wide_shape(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, wide_dtype(array.dtype))


def _interpret(program: Any, exact: Exact, *inputs: Array) -> list[Array]:
    jaxpr, consts = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *inputs], strict=True))

    def read(atom: Any) -> Array:
        value = atom.val if isinstance(atom, Literal) else values[atom]
        if exact and _is_host(value):
            value = exact.get(_name(np.asarray(value, atom.aval.dtype)), value)
        return _cast(value, wide_dtype(atom.aval.dtype))

    for eqn in jaxpr.eqns:
        results = _apply(eqn, list(map(read, eqn.invars)), exact)
        values.update(zip(eqn.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(eqn: JaxprEqn, inputs: list[Array], exact: Exact) -> Sequence[Array]:
    """Apply one operation to wider inputs, or as it was if its meaning depends on their width."""
    name, bodies = eqn.primitive.name, list(filter(is_program, jax.tree.leaves(eqn.params)))
    if name in CUSTOM_RULES:
        body = functools.partial(_interpret, bodies[0], exact)
        return with_derivative(body, functools.partial(_as_it_was, eqn), *inputs)
    if name in _CALLS:
        return _interpret(bodies[0], exact, *inputs)
    if (
        name.startswith(_BIT_LEVEL)
        or "callback" in name
        or (bodies and not name.startswith(_CONTROL))
    ):
        return _as_it_was(eqn, *inputs)
    if name == "cond":
        inputs[0] = _cast(inputs[0], np.dtype(np.int32))
    results = eqn.primitive.bind(
        *inputs, **{k: _wide_parameter(v, exact) for k, v in eqn.params.items()}
    )
    return results if eqn.primitive.multiple_results else [results]


def _as_it_was(eqn: Any, *inputs: Array) -> list[Array]:
    own = {
        var: _cast(x, var.aval.dtype)
        for var, x in zip(eqn.invars, inputs, strict=True)
        if not isinstance(var, Literal)
    }
    return [_cast(x, wide_dtype(x.dtype)) for x in jaxpr_as_fun(alone(eqn))(*own.values())]


def _wide_parameter(value: Any, exact: Exact) -> Any:
    if is_program(value):
        return (
            _widened(value, exact)
            if isinstance(value, ClosedJaxpr)
            else _widened(value, exact).jaxpr
        )
    if type(value) is tuple:
        return tuple(_wide_parameter(part, exact) for part in value)
    return wide_dtype(value) if isinstance(value, np.dtype) else value


def _cast(value: Any, dtype: np.dtype) -> Array:
    if isinstance(value, jax.Array):
        return value if value.dtype == dtype else lax.convert_element_type(value, dtype)
    return np.asarray(value).astype(dtype)  # type: ignore[return-value]
