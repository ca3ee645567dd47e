"""A named variable's values, which are any Python objects: finding, comparing and saving them."""

import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks, fitness_rules

MAX_VALUES = 2**30


def checked_values(name: Hashable, kind: object) -> Sequence[Any]:
    """Return a variable's values, given `bool`, a range or its categories."""
    if kind is bool:
        return False, True
    if not isinstance(kind, range | list | tuple | np.ndarray):
        raise TypeError(f"{name} must be bool, a range or a list of categories, got {kind!r}.")
    checks.integer(f"The number of values of {name}", len(kind), maximum=MAX_VALUES)
    if isinstance(kind, range):
        return kind
    return tuple(kind.tolist() if isinstance(kind, np.ndarray) else kind)


def position_of(name: Hashable, options: Sequence[Any], value: Any) -> Any:
    """Find a value among categories that may be equal but of different types, as 1 and True are."""
    if checks.is_traced(value):
        if isinstance(options, range):
            return jnp.clip((value - options.start) // options.step, 0, len(options) - 1)
        return jnp.argmax(jnp.asarray(options) == value)
    plain = value.item() if hasattr(value, "item") and np.size(value) == 1 else value
    if isinstance(options, range):
        if plain in options:
            return options.index(plain)
    else:
        same = (at for at, option in enumerate(options) if option is value)
        if (position := next(same, None)) is not None:
            return position
        if equal := [at for at, option in enumerate(options) if are_equal(option, plain)]:
            likeness = [_types(value), _types(plain)]
            alike = (at for types in likeness for at in equal if _types(options[at]) == types)
            return next(alike, equal[0])
    raise ValueError(f"{name} must be one of {options}, got {plain!r}.")


def are_equal(first: Any, second: Any) -> bool:
    """Compare two categories, which may be arrays."""
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return bool(np.all(first == second))


def _types(value: object) -> object:
    return (type(value), *map(_types, value)) if isinstance(value, tuple | list) else type(value)


def value_at(name: Hashable, values: Sequence[Any], position: Any) -> Any:
    """Undo `position_of`. In a JAX function, refuse values that no dtype holds."""
    if not checks.is_traced(position):
        return values[int(position)]
    if isinstance(values, range):
        dtype = jax.dtypes.canonicalize_dtype(int)
        fitness_rules.convert(str(name), np.array([values[0], values[-1]], object), dtype, "max")
        # Both ends fit, so the result does, even if the step or a product wraps on the way.
        step = np.array(values.step % 2**64, np.uint64).astype(dtype)
        return values.start + step * position.astype(dtype)
    if not all(isinstance(value, numbers.Real | np.bool_) for value in values):
        raise TypeError(f"JAX cannot hold the categories of {name}: use encoding.positions(x).")
    whole = [int(value) for value in values if isinstance(value, numbers.Integral)]
    dtype = jnp.result_type(*dict(zip(map(type, values), values, strict=True)).values())
    if dtype.kind != "b":
        fitness_rules.convert(str(name), np.array(whole, object), dtype, "max")
    if fitness_rules.is_float(dtype):
        fitness_rules.convert(str(name), np.array(values, float), dtype, "max")
    return jnp.asarray(values)[position]


def identity(value: object) -> Hashable:
    """Return a key that is equal only for interchangeable values, which 1, 1.0 and True are not."""
    if isinstance(value, np.ndarray):
        return value.dtype, identity(value.tolist())
    if isinstance(value, tuple | list | dict):
        return type(value), *map(identity, value.items() if isinstance(value, dict) else value)
    if isinstance(value, numbers.Number | str | bytes | range):
        return type(value), repr(value)
    return id(value)


def as_plain_data(value: object) -> Any:
    """Return text, a number, None or a list of those as it is, and anything else as its `repr`."""
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return type(value)(map(as_plain_data, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or type(value) in (str, bool, int, float) else repr(value)
