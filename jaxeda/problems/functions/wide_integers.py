"""Finding NumPy's 64-bit integers that lost their high bits on the way into a trace.

JAX narrows them silently, and the trace keeps no sign of it. So its constants are compared with the
arrays that the function can reach, and with those that it makes when it is traced with x64.
"""

import collections
import gc
import itertools
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxeda._core import fitness_rules
from jaxeda._core.jit import x64_mode
from jaxeda.problems.functions.fingerprints import constants

_MOST_OBJECTS = 20_000
_LIBRARIES = {"jax", "jaxeda", "numpy", "scipy", "pandas", "optax"}
_SMALL = 2**16  # Numbers below this are too common to say where they came from.


def refuse_wrapped(name: str, traced: Any, function: Callable[..., Any], inputs: Any) -> None:
    """Raise if `traced`, the closed jaxpr of `function(*inputs)`, holds integers that wrapped."""
    if jax.dtypes.canonicalize_dtype(int) == np.int64 or not (held := _integers(traced, 4)):
        return
    sources = list(_reachable_integers(function))

    def is_captured(array: np.ndarray) -> bool:
        return any(np.array_equal(array, source) for source in sources)

    # A second trace alone would not do: JAX reuses the narrowed copy of an array that it has seen.
    if not all(array.ndim == 0 or is_captured(array) for array in held):
        sources += [array for array in _integers_with_x64(function, inputs) if array.ndim]
    for source in (source for source in sources if source.itemsize == 8):
        wrapped = source.astype(f"{source.dtype.kind}4")
        if not (lost := wrapped != source).any():
            continue
        if any(_comes_from(array, wrapped, lost) for array in held):
            fitness_rules.convert(f"What {name} captures", source[lost], wrapped.dtype, "max")


def _comes_from(array: np.ndarray, wrapped: np.ndarray, lost: np.ndarray) -> bool:
    """Whether `array` is all of `wrapped`, in any order, or a part with some of what is `lost`."""
    if array.size == wrapped.size:
        return np.array_equal(np.sort(array, None), np.sort(wrapped, None))
    telling = wrapped[lost & (abs(wrapped.astype(np.int64)) >= _SMALL)]
    return bool(np.isin(array, telling).any() and np.isin(array, wrapped).all())


def _integers(traced: Any, itemsize: int) -> list[np.ndarray]:
    """Return the integer constants of one width that came from the host."""
    dtypes = np.dtype(f"i{itemsize}"), np.dtype(f"u{itemsize}")
    host = (value for value in constants(traced) if not isinstance(value, jax.Array))
    return [np.asarray(v, v.dtype) for v in host if hasattr(v, "dtype") and v.dtype in dtypes]


def _integers_with_x64(function: Callable[..., Any], inputs: Any) -> list[np.ndarray]:
    try:
        with x64_mode(True), warnings.catch_warnings(action="ignore"):
            return _integers(jax.make_jaxpr(lambda *inputs: function(*inputs))(*inputs), 8)
    except Exception:  # It need not work with x64, which nobody asked for.
        return []


def _reachable_integers(function: object) -> Iterator[np.ndarray]:
    """Yield the NumPy integers that `function` refers to, the nearest first."""
    waiting, seen = collections.deque([function]), {id(function): function}
    while waiting:
        value = waiting.popleft()
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind in "iu":
                yield np.asarray(value)
            continue
        parts = (part for part in _parts(value) if not isinstance(part, int | float | str))
        for part in itertools.islice(parts, max(0, _MOST_OBJECTS - len(seen))):
            if id(part) not in seen:
                seen[id(part)] = part
                waiting.append(part)


def _parts(value: object) -> list[Any]:
    """Return what an object holds. Of a module, only what a function names counts."""
    if isinstance(value, types.ModuleType | jax.Array):
        return []
    if isinstance(value, type):
        return [] if _is_library(value) else [*vars(value).values(), *value.__bases__]
    if not isinstance(value, types.FunctionType):
        return gc.get_referents(value)
    held = [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
    if _is_library(value):
        return held
    names = list(_names(value.__code__))
    named = [value.__globals__.get(name) for name in names]
    modules = [part for part in named if isinstance(part, types.ModuleType)]
    own = [vars(m) for m in modules if m.__name__.partition(".")[0] not in _LIBRARIES]
    return [*held, *named, *(module.get(name) for module in own for name in names)]


def _is_library(value: object) -> bool:
    package = str(value.__module__).partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)
