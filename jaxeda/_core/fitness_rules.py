"""The fitness rules: which values are valid, how they rank, and how host numbers become them."""

import numbers
from types import ModuleType
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxeda._core.checks import has_tracers, is_traced
from jaxeda._core.precision import TURN_ON_X64

Sense = Literal["max", "min"]
Senses = Sense | tuple[Sense, ...]
"""One objective's sense, or a tuple for several."""


FIRST_VALUES = 64
MAX_OBJECTIVES = 4


class TooNarrow(ValueError):
    """A dtype cannot hold a number."""


def check_sense(sense: object) -> Sense:
    """Return `sense` if it is one."""
    if sense not in ("max", "min"):
        raise ValueError(f"sense must be 'max' or 'min', got {sense!r}.")
    return sense


def check_senses(sense: object) -> Senses:
    """Return one sense, or a tuple of those of two to four objectives."""
    if not isinstance(sense, tuple | list):
        return check_sense(sense)
    if not 2 <= len(sense) <= MAX_OBJECTIVES:
        raise ValueError(
            f"sense must be one, or those of 2 to {MAX_OBJECTIVES} objectives, got {sense!r}."
        )
    return tuple(map(check_sense, sense))


def each_sense(sense: Senses) -> tuple[Sense, ...]:
    """Return the sense of each objective, if there is just one too."""
    return sense if isinstance(sense, tuple) else (sense,)


def value_shape(sense: Senses) -> tuple[int, ...]:
    """Return the shape of one point's fitness."""
    return (len(sense),) if isinstance(sense, tuple) else ()


def require_one(sense: Senses, what: str) -> None:
    """Refuse what has no meaning with several objectives."""
    if isinstance(sense, tuple):
        raise ValueError(f"{what} needs one objective, and there are {len(sense)}.")


def real_dtype(dtype: DTypeLike) -> np.dtype:
    """Return the dtype that holds fitness of the given kind; booleans count as int32."""
    dtype = np.dtype(np.int32 if np.dtype(dtype) == bool else dtype)
    if not (is_float(dtype) or jnp.issubdtype(dtype, jnp.integer)):
        raise TypeError(f"Fitness must be a real number or a boolean, got dtype {dtype}.")
    return dtype


def check_dtype(dtype: DTypeLike) -> np.dtype:
    """As `real_dtype`, for a program in the present mode, which `int` and `float` follow."""
    dtype = real_dtype(jax.dtypes.canonicalize_dtype(dtype) if dtype in (int, float) else dtype)
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ValueError(f"dtype {dtype} needs x64: {TURN_ON_X64}.")
    return dtype


def is_float(dtype: DTypeLike) -> bool:
    """Whether `dtype` is a floating type, bfloat16 included."""
    return jnp.issubdtype(dtype, jnp.floating)


def worst(dtype: DTypeLike, sense: Senses) -> np.ndarray:
    """Return the worst value that `dtype` holds, or that of each objective."""
    if isinstance(sense, tuple):
        return np.array([worst(dtype, each) for each in sense])
    if is_float(dtype):
        return np.array(-np.inf if sense == "max" else np.inf, dtype)
    return np.array(np.iinfo(dtype).min if sense == "max" else np.iinfo(dtype).max, dtype)


def is_valid(fitness: Array, sense: Senses) -> Array:
    """Mark the values that are neither NaN nor the worst infinity."""
    if not is_float(fitness.dtype):
        return jnp.ones(fitness.shape, bool)
    return ~jnp.isnan(fitness) & (fitness != worst(fitness.dtype, sense))


def rank_keys(fitness: Array, sense: Sense) -> Array:
    """Map valid fitness to unsigned integers of the same order, with the best the largest."""
    width = 8 * fitness.dtype.itemsize
    unsigned = np.dtype(f"uint{width}")
    sign = unsigned.type(1 << (width - 1))
    keys = lax.bitcast_convert_type(fitness, unsigned)
    if is_float(fitness.dtype):
        keys = jnp.where(keys > sign, ~keys, keys | sign)  # -0.0 ties with 0.0
    elif jnp.issubdtype(fitness.dtype, jnp.signedinteger):
        keys ^= sign
    return keys if sense == "max" else ~keys


def convert(name: str, values: Any, dtype: np.dtype, sense: Senses) -> tuple[Any, Any]:
    """Return `values` in `dtype`, and which of them are valid.

    Floats round to a float dtype. Host numbers are refused where more than that would be lost.
    """
    traced = is_traced(values := real_numbers(name, values))
    xp: ModuleType = jnp if traced else np
    if isinstance(sense, tuple) and values.size and values.shape[-1:] != (len(sense),):
        raise TypeError(f"{name} must have {len(sense)} objectives, got shape {values.shape}.")
    valid = (values == values) & (values != worst(np.float32, sense))
    valid = xp.asarray(valid, bool)
    if not is_float(dtype):
        values = xp.where(valid, values, xp.zeros_like(values))
    return values.astype(dtype) if traced else _cast(name, values, dtype), valid


def refuse_ties(name: str, values: Any, dtype: np.dtype) -> None:
    """Refuse host values, `[count]` or `[count, objectives]`, most of which `dtype` merges.

    It is for a run's `FIRST_VALUES`: those of a population that has converged may well be close.
    """
    for column in np.reshape(np.asarray(values, np.float64), (len(values), -1)).T:
        exact = np.unique(column[np.isfinite(column)])
        exact = exact[np.diff(exact, prepend=-np.inf) > 1e-13 * abs(exact)]  # Not just reordered.
        with np.errstate(over="ignore", invalid="ignore"):
            ties = np.flatnonzero(np.diff(exact.astype(dtype)) == 0)
        if is_float(dtype) and 2 * len(ties) >= max(len(exact), 3):
            pair = " and ".join(map(str, exact[ties[0] :][:2]))
            raise TooNarrow(f"{name}: {pair} are equal in {dtype}. For float64, {TURN_ON_X64}.")


def real_numbers(name: str, values: Any) -> Any:
    """As `host_numbers`, giving a JAX array if they are traced."""
    return jnp.asarray(values) if has_tracers(values) else host_numbers(name, values)


def undominated(losses: np.ndarray) -> np.ndarray:
    """Return the first index of each vector `[rows, K]` that none dominates, in their order."""
    left, front = np.unique(losses, True, axis=0)[1], []
    while len(left):  # The first in that order is dominated by none.
        front.append(left[0])
        left = left[(losses[left] < losses[left[0]]).any(1)]
    return np.array(front, int)


def host_numbers(name: str, values: Any) -> np.ndarray:
    """Return host data as an array of real numbers; Python ints of any size stay exact."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have equally many numbers in every row.") from error
    if array.dtype == object and all(isinstance(v, numbers.Real) for v in array.flat):
        return array
    if array.dtype.kind in "biu":
        return array
    if is_float(array.dtype):
        return array.astype(np.float64, copy=False)
    found = next((v for v in array.ravel().tolist() if not isinstance(v, numbers.Real)), values)
    raise TypeError(f"{name} must be real numbers, got {found!r}.")


def _cast(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast host numbers, refusing overflow and whatever changes an integer."""
    with np.errstate(over="ignore", invalid="ignore"):
        wide = values.astype(np.float64) if values.dtype == object else values
        cast = wide.astype(dtype)
    if is_float(dtype) and is_float(values.dtype):
        lost = np.isinf(cast) & np.isfinite(values)
    else:  # Python numbers compare exactly, whatever their types.
        exact = cast.astype(np.float64) if is_float(dtype) else cast
        lost = (exact.astype(object) != values.astype(object)) & (wide == wide)
    if np.any(lost):
        cure = "" if dtype.itemsize == 8 else f" Use a wider dtype; for 64 bits, {TURN_ON_X64}."
        raise TooNarrow(f"{name}: {dtype} cannot hold {values[lost].tolist()[0]!r}.{cure}")
    return cast
