"""A digest of all that a user's object holds, to tell whether it has changed."""

import array
import collections
import contextlib
import functools
import hashlib
import logging
import types
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range)
_BY_IDENTITY = (jax.Array, types.FunctionType, types.ModuleType, logging.Logger)
_IMMUTABLE_TYPE = 1 << 8  # In `type.__flags__`: a built-in class, whose attributes cannot be set.


def snapshot(root: object) -> tuple[bytes, list[Any]]:
    """Return a digest of `root`, and the objects that must stay alive for it to keep its meaning.

    Numbers, text, containers and NumPy arrays count by content, and other objects by identity and
    by their attributes, their classes' included. As in `jax.jit`, functions are not looked into.
    """
    digest, pending = hashlib.sha256(str(id(root)).encode()), [root]
    seen: dict[int, tuple[int, Any]] = {}
    while pending:
        value = pending.pop()
        if type(value) in _PLAIN:
            text = hex(value) if type(value) is int else repr(value)
        elif id(value) in seen:
            text = f"again {seen[id(value)][0]}"
        else:
            seen[id(value)] = len(seen), value
            parts = list(_parts(value))
            pending += parts
            is_data = type(value) in (list, tuple, dict, set) or isinstance(value, np.ndarray)
            text = f"{id(type(value) if is_data else value)} {len(parts)}"
        digest.update(f"{len(text)} {text}".encode(errors="backslashreplace"))
    return digest.digest(), [value for _, value in seen.values()]


def _parts(value: object) -> Iterator[Any]:
    """Yield what `value` holds."""
    if isinstance(value, _BY_IDENTITY):
        return
    if isinstance(value, type):
        if not value.__flags__ & _IMMUTABLE_TYPE:
            for name, part in list(vars(value).items()):
                if not name.startswith("__") or callable(part):  # Python caches under such names.
                    yield from (name, part)
            yield from value.__bases__
        return
    if isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape}"
        yield from value.flat if value.dtype.hasobject else [_digest(value.tobytes())]
    elif isinstance(value, bytearray | array.array):
        yield _digest(bytes(value))
    elif isinstance(value, dict):
        yield from (part for item in list(value.items()) for part in item)
    elif isinstance(value, list | tuple | set | frozenset | collections.deque):
        yield from value
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, types.MethodType):
        yield value.__self__
    yield from (type(value), getattr(value, "__dict__", None) or None)
    for kind in type(value).__mro__:
        for slot in list(vars(kind).values()) if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # Not set.
                    yield from (slot.__get__(value), slot.__name__)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
