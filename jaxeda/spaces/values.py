"""A named variable's values, which are any Python objects: finding, comparing and saving them."""

import itertools
import math
import numbers
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda.spaces.interval import Interval

MAX_VALUES = 2**30


class _Listed(tuple[Any, ...]):
    """Categories that have been checked, so another encoding takes them as they are."""


def checked_values(name: Hashable, kind: object) -> Sequence[Any]:
    """Return a variable's values, given `bool`, a range, an `Interval` or its categories."""
    if isinstance(kind, Interval):
        return kind
    if kind is bool:
        return _Listed([False, True])
    if not isinstance(kind, range | list | tuple | np.ndarray):
        raise TypeError(f"{name} must be bool, a range, an Interval or a list, got {kind!r}.")
    if isinstance(kind, np.ndarray):
        if kind.ndim != 1 or (kind.dtype != object and len(np.unique(kind)) < len(kind)):
            raise ValueError(
                f"{name} is ambiguous: an array of shape {kind.shape} may be its categories, or a "
                "variable for each entry. For categories, give array.tolist(). For an array of "
                f"variables, use Encoding.categorical({kind.size}, count) and reshape its points."
            )
        kind = kind.tolist()
    if type(kind) is tuple and len(kind) == 2 and all(map(_is_number, kind)):
        raise ValueError(
            f"{name}={kind} is ambiguous: it may be two categories, or bounds. For categories, "
            f"give the list {list(kind)}. For values between bounds, give range(low, high + 1) or "
            "jaxeda.Interval(low, high)."
        )
    checks.integer(f"The number of values of {name}", len(kind), maximum=MAX_VALUES)
    return kind if isinstance(kind, range) else _Listed(kind)


def listed(options: Sequence[Any]) -> Sequence[Any]:
    """Return a variable's values if they were given one by one, and otherwise none."""
    return options if isinstance(options, _Listed) else ()


def is_ordered(options: Sequence[Any]) -> bool:
    """Whether it is a range, an `Interval`, or three or more finite numbers that rise or fall."""
    if isinstance(options, range | Interval):
        return True
    if len(options) < 3 or not all(_is_number(x) and abs(x) < math.inf for x in options):
        return False
    steps = list(itertools.pairwise(options))
    return all(a < b for a, b in steps) or all(a > b for a, b in steps)


def position_of(name: Hashable, options: Sequence[Any], value: Any) -> Any:
    """Find a value among categories that may be equal but of different types, as 1 and True are.

    A number that equals none is matched within rounding. A traced one goes to the nearest.
    """
    if checks.is_traced(value):
        return _nearest_position(options, value)
    plain: Any = value.item() if hasattr(value, "item") and np.size(value) == 1 else value
    is_finite = (_is_number(plain) or type(plain) is bool) and abs(plain) < math.inf
    if isinstance(options, Interval):
        if plain in options:
            return int(options.nearest(float(plain)))
        raise ValueError(
            f"{name} must be a number from {options.low} to {options.high}, got {plain!r}."
        )
    if isinstance(options, range):  # It finds an int at once, but compares all others in turn.
        if is_finite and (whole := round(plain)) in options and _rounds_to(plain, whole, 1):
            return options.index(whole)
    else:
        same = (at for at, option in enumerate(options) if option is value)
        if (position := next(same, None)) is not None:
            return position
        if equal := [at for at, option in enumerate(options) if are_equal(option, plain)]:
            likeness = [_types(value), _types(plain)]
            alike = (at for types in likeness for at in equal if _types(options[at]) == types)
            return next(alike, equal[0])
        finite = {at: x for at, x in enumerate(options) if _is_number(x) and abs(x) < math.inf}
        scale = max(map(abs, finite.values()), default=0)
        close = [at for at, x in finite.items() if is_finite and _rounds_to(plain, x, scale)]
        if len(close) == 1:
            return close[0]
    raise ValueError(f"{name} must be one of {options}, got {plain!r}.")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)


def _rounds_to(value: float, option: float, scale: float) -> bool:
    """Whether they differ by rounding alone. A grid's zero has the rounding of its `scale`."""
    if isinstance(value, int) and isinstance(option, int):
        return value == option
    pair = value, option
    was_float32 = all(x % 1 for x in pair) and any(float(np.float32(x)) == x for x in pair)
    slack = 0 if value and option else 1e-13 * float(scale)
    return math.isclose(value, option, rel_tol=2**-22 if was_float32 else 1e-13, abs_tol=slack)


def _nearest_position(options: Sequence[Any], value: Array) -> Array:
    if isinstance(options, Interval):
        return options.nearest(value)
    is_float = fitness_rules.is_float(value.dtype)
    if isinstance(options, range):
        offset, step = value - options.start, options.step
        position = jnp.round(offset / step) if is_float else offset // step
        return jnp.clip(position, 0, len(options) - 1)
    held = jnp.asarray(list(options))
    distances = jnp.fmin(jnp.abs(held - value), jnp.inf) if is_float else 0
    return jnp.argmin(jnp.where(held == value, -1, distances))


def are_equal(first: Any, second: Any) -> bool:
    """Compare two categories, which may be arrays."""
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return bool(np.all(first == second))


def _types(value: object) -> object:
    return (type(value), *map(_types, value)) if isinstance(value, tuple | list) else type(value)


def values_at(options: Sequence[Any], positions: np.ndarray) -> list[Any]:
    """Return the values at `positions` `[count]`, on the host."""
    if isinstance(options, Interval):
        return options.at(positions).tolist()
    return [options[at] for at in positions.tolist()]


def value_at(name: Hashable, values: Sequence[Any], position: Any) -> Any:
    """Undo `position_of`. In a JAX function, refuse values that no dtype holds."""
    if not checks.is_traced(position):
        return values[int(position)]
    if isinstance(values, Interval):
        fitness_rules.convert(
            str(name), np.array([values.low, values.high]), jnp.result_type(float), "max"
        )
        return values.at(position)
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
    return jnp.asarray(list(values))[position]


def identity(value: object) -> Hashable:
    """Return a key that is equal only for interchangeable values, which 1, 1.0 and True are not."""
    if isinstance(value, np.ndarray):
        return value.dtype, identity(value.tolist())
    if isinstance(value, tuple | list | dict):
        return type(value), *map(identity, value.items() if isinstance(value, dict) else value)
    if isinstance(value, numbers.Number | str | bytes | range | Interval):
        return type(value), repr(value)
    return id(value)


def as_plain_data(value: object) -> Any:
    """Return text, a number, None or a list of those as it is, and anything else as its `repr`."""
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return type(value)(map(as_plain_data, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or type(value) in (str, bool, int, float) else repr(value)
