"""Validation of what users pass in. Each check returns the value in its canonical form."""

import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def is_traced(value: object) -> bool:
    """Whether `value` is being traced, so that only its shape and dtype can be checked."""
    return isinstance(value, jax.core.Tracer)


def has_tracers(tree: object) -> bool:
    """Whether any leaf of a pytree is being traced."""
    return any(map(is_traced, jax.tree.leaves(tree)))


def may_hold(condition: Any) -> bool:
    """Whether `condition` is true throughout, or is being traced."""
    return is_traced(condition) or bool(np.asarray(condition).all())


def integer(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return a size or a limit as a Python int."""
    _require_static(name, value)
    if isinstance(value, jax.Array | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {value:,}.")
    return int(value)


def optional_integer(
    name: str, value: object, minimum: int = 1, maximum: float = math.inf
) -> int | None:
    """As `integer`, where None stands for a default."""
    return None if value is None else integer(name, value, minimum, maximum)


def switch(name: str, value: object) -> bool:
    """Return an option that is on or off as a Python bool."""
    _require_static(name, value)
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def subsets(value: Any) -> tuple[tuple[int, ...], ...]:
    """Return sets of variables, counted from 0, as tuples."""
    try:
        given = [sorted(s) if isinstance(s, set | frozenset) else list(s) for s in value]
    except TypeError:
        raise TypeError(
            f"subsets must be lists of variables, such as [[0, 1], [1, 2]], got {value!r}."
        ) from None
    result = tuple(tuple(integer("A variable", v, minimum=0) for v in subset) for subset in given)
    for subset in result:
        if not subset or len(set(subset)) < len(subset):
            raise ValueError(f"A subset needs one or more different variables, got {subset}.")
    return result


def ratio(name: str, value: Any) -> float:
    """Return a share in (0, 1] that sets a shape as a Python float."""
    _require_static(name, value)
    if not isinstance(value, numbers.Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, got {value!r}.")
    return float(value)


def rate(name: str, value: Any, maximum: float | None = None) -> Any:
    """Return a non-negative rate, which may be traced or an array to `vmap` over.

    It must be finite, unless `maximum` is infinity.
    """
    if is_traced(value):
        return value
    array = np.asarray(value)
    numeric = array.dtype.kind in "iuf"
    highest = np.finfo(np.float64).max if maximum is None else maximum
    if not (numeric and np.all((array >= 0) & (array <= highest))):
        allowed = (
            "finite number of at least 0" if maximum is None else f"number from 0 to {maximum}"
        )
        raise ValueError(f"{name} must be a {allowed}, got {value!r}.")
    return float(array) if array.ndim == 0 else jnp.asarray(array, float)


def positive(name: str, value: Any) -> Any:
    """As `rate`, for one that must be above 0."""
    if not is_traced(value := rate(name, value)) and np.any(value == 0):
        raise ValueError(f"{name} must be above 0.")
    return value


def key(value: Any) -> jax.Array:
    """Return one typed PRNG key, given that or a raw `PRNGKey`."""
    dtype = getattr(value, "dtype", None)
    if dtype == np.uint32 and value.ndim > 0:
        value = jax.random.wrap_key_data(value)
    elif dtype is None or not jnp.issubdtype(dtype, jax.dtypes.prng_key):
        raise TypeError(f"key must be a JAX key, such as jax.random.key(0), got {value!r}.")
    if value.shape:
        raise ValueError(f"Expected one key, got keys of shape {value.shape}: use jax.vmap.")
    return value


def bits(name: str, value: Any, num_bits: int | None = None) -> jax.Array:
    """Return points `[..., num_bits]` of zeros and ones as int32."""
    return jnp.asarray(bits_in_place(name, value, num_bits))


def bits_in_place(name: str, value: object, num_bits: int | None) -> Any:
    """As `bits`, giving a NumPy array unless they are traced."""
    array = jnp.asarray(value) if has_tracers(value) else host_bits(name, value)
    if array.ndim == 0 or num_bits not in (None, array.shape[-1]):
        wanted = f"{num_bits or 'the'} bits along its last axis"
        raise ValueError(f"{name} must have {wanted}, got shape {array.shape}.")
    return array.astype(np.int32)


def host_bits(name: str, value: object) -> np.ndarray:
    """Return zeros and ones of any shape as a NumPy array."""
    array = np.asarray(value)
    if (wrong := (array != 0) & (array != 1)).any():
        raise ValueError(f"{name} must hold only 0 and 1, found {array[wrong].tolist()[0]!r}.")
    return array


def rows(name: str, value: object, num_bits: int | None = None) -> jax.Array:
    """As `bits`, for a table `[count, num_bits]` that is not empty."""
    array = bits(name, value, num_bits)
    if array.ndim != 2 or array.size == 0:
        raise ValueError(f"{name} must be a table [count, num_bits], got shape {array.shape}.")
    return array


def _require_static(name: str, value: object) -> None:
    if is_traced(value):
        raise TypeError(
            f"{name} shapes the compiled program, so it cannot be traced: pass a Python value, "
            "and loop over several instead of using jax.vmap."
        )
