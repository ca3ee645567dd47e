"""Telling whether two traced functions compute the same, from their jaxprs."""

import enum
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun

from jaxeda._core import checks

CUSTOM_RULES = "custom_jvp_call", "custom_vjp_call"


class _Unknown(Exception):
    """A part of the program cannot be told from others of its kind."""


def fingerprint(jaxpr: Any) -> object:
    """Digest each operation, custom derivative and constant that is no input, alike in any process.

    A program that calls Python, or holds anything else that has no value, equals no other.
    """
    eqns = {id(eqn): eqn for each in _programs(jaxpr) for eqn in each.eqns}.values()
    try:
        rules = [_gradient(eqn) for eqn in eqns if eqn.primitive.name in CUSTOM_RULES]
        return hashlib.sha256(repr(_program(jaxpr, {}) + rules).encode()).digest()
    except _Unknown:
        return object()


def alone(eqn: Any) -> ClosedJaxpr:
    """Return the program of one operation, whose inputs are its distinct variables."""
    inputs = dict.fromkeys(atom for atom in eqn.invars if not isinstance(atom, Literal))
    info = jax.api_util.debug_info("alone", alone, (), {}).with_unknown_names()
    return ClosedJaxpr(Jaxpr([], list(inputs), eqn.outvars, [eqn], eqn.effects, info), [])


def _gradient(eqn: Any) -> str | None:
    """Digest what an operation's own rule computes. One that fails can confuse no gradient."""
    program = alone(eqn)

    def pulled_back(*inputs: Any) -> Any:
        outputs, pull_back = jax.vjp(jaxpr_as_fun(program), *inputs)
        return pull_back(outputs)

    try:
        traced = jax.make_jaxpr(pulled_back)(*program.in_avals)
    except Exception:
        return None
    return _value(traced, {})


def _programs(jaxpr: Any) -> Iterator[Any]:
    """Yield a jaxpr, and those inside it at any depth."""
    yield jaxpr
    for inner in filter(is_program, jax.tree.leaves([eqn.params for eqn in jaxpr.eqns])):
        yield from _programs(inner)


def uses(jaxpr: Any, name: str) -> bool:
    """Whether any of its operations, at any depth, has `name` in its own."""
    return any(name in eqn.primitive.name for each in _programs(jaxpr) for eqn in each.eqns)


def constants(jaxpr: Any) -> Iterator[Any]:
    """Yield the arrays and numbers that a jaxpr holds, at any depth."""
    for program in _programs(jaxpr):
        yield from getattr(program, "consts", ())
        atoms = (atom for eqn in program.eqns for atom in eqn.invars)
        yield from (atom.val for atom in atoms if isinstance(atom, Literal))


def is_program(value: object) -> bool:
    """Whether it is a jaxpr, closed or not."""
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
        if any(map(is_program, params.values())):
            # Functions beside a body are its source or its derivatives; `name` is only for show.
            params = {k: v for k, v in params.items() if is_program(v) or not callable(v)}
            params.pop("name", None)
        described = [(key, _value(params[key], seen)) for key in sorted(params)]
        parts.append([name, described, atoms(eqn.invars), atoms(eqn.outvars)])
    return [*parts, atoms(jaxpr.outvars)]


def _value(value: Any, seen: dict[int, str]) -> Any:
    if is_program(value):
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
