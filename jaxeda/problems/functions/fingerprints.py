"""Telling whether two traced functions compute the same, from their jaxprs."""

import enum
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxeda._core import checks


class _Unknown(Exception):
    """A part of the program cannot be told from others of its kind."""


def fingerprint(jaxpr: Any) -> object:
    """Digest every operation and every constant that is no input, the same in any process.

    A program that calls Python, or holds anything else that has no value, equals no other.
    """
    try:
        return hashlib.sha256(repr(_program(jaxpr, {})).encode()).digest()
    except _Unknown:
        return object()


def constants(jaxpr: Any) -> Iterator[Any]:
    """Yield the arrays and numbers that a jaxpr holds, at any depth, except weakly typed ones."""
    yield from getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    for atom in (*(atom for eqn in jaxpr.eqns for atom in eqn.invars), *jaxpr.outvars):
        if isinstance(atom, Literal) and not getattr(atom.aval, "weak_type", False):
            yield atom.val
    for value in (value for eqn in jaxpr.eqns for value in eqn.params.values()):
        for inner in filter(_is_program, value if isinstance(value, tuple) else [value]):
            yield from constants(inner)


def _is_program(value: object) -> bool:
    return hasattr(value, "eqns")


def _program(jaxpr: Any, seen: dict[int, str]) -> list[Any]:
    """Spell out a jaxpr, with its variables numbered. `seen` has the digests of inner ones."""
    numbers: dict[Any, int] = {}

    def name_of(atom: Any) -> object:
        is_literal = isinstance(atom, Literal)
        return _value(atom.val, seen) if is_literal else numbers.setdefault(atom, len(numbers))

    def atoms(values: Any) -> list[Any]:
        return [(name_of(atom), str(atom.aval)) for atom in values]

    parts = [atoms([*jaxpr.constvars, *jaxpr.invars])]
    for eqn in jaxpr.eqns:
        name, params = eqn.primitive.name, dict(eqn.params)
        if any(map(_is_program, params.values())):
            # Functions beside a body are its source or its derivatives; `name` is only for show.
            params = {k: v for k, v in params.items() if _is_program(v) or not callable(v)}
            params.pop("name", None)
        described = [(key, _value(params[key], seen)) for key in sorted(params)]
        parts.append([name, described, atoms(eqn.invars), atoms(eqn.outvars)])
    return [*parts, atoms(jaxpr.outvars)]


def _value(value: Any, seen: dict[int, str]) -> Any:
    if _is_program(value):
        if id(value) not in seen:
            held = [_value(const, seen) for const in getattr(value, "consts", ())]
            text = repr([held, _program(getattr(value, "jaxpr", value), seen)])
            seen[id(value)] = hashlib.sha256(text.encode()).hexdigest()
        return seen[id(value)]
    if value is None or isinstance(value, str | bytes | int | float | enum.Enum | np.dtype | type):
        return repr(value)
    if checks.is_traced(value):
        raise _Unknown
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return str(value.dtype), _value(jax.random.key_data(value), seen)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if hasattr(value, "random_bits"):  # A kind of random key.
        return value.name
    if isinstance(value, tuple | list):
        return [_value(part, seen) for part in value]
    if isinstance(value, dict):
        return [(key, _value(part, seen)) for key, part in value.items()]
    text = repr(value)
    if callable(value) or " at 0x" in text or "..." in text:
        raise _Unknown
    return text
