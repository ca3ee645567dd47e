"""What defines a job, as named text, so that a checkpoint can refuse another job and say why."""

import dataclasses
import functools
import hashlib
import inspect
import re
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxeda._core import VERSION
from jaxeda._core.precision import is_x64
from jaxeda._core.pytree import Pytree
from jaxeda.loop.plan import Plan
from jaxeda.problems import Problem
from jaxeda.problems.functions.probes import sample_points

_DEPTH = 12
# These differ from process to process, only name bits, or follow from the rest.
_IGNORED = "handle", "owner", "labels", "encoding", "is_benchmark"
_UNTRACED = "a function that calls Python"


def describe_job(plan: Plan, seeds: np.ndarray, tag: str | None) -> dict[str, Any]:
    """Return the `settings`, the problem's `data`, and its `values` at some fixed points.

    How data and functions are held may change with the `versions` of jaxeda, JAX and Python, but
    those values may not.
    """
    problem, data = plan.problem, dict(_describe("problem", plan.problem))
    if track := plan.track:
        data |= _describe("track", {"program": track.program, "captured": track.captured})
    if tag is None and (problem.calls_python or _UNTRACED in data.values()):
        raise ValueError(
            "A checkpoint cannot tell whether a Python objective has changed, or a track that "
            "calls Python: name this version of it with checkpoint_tag."
        )
    named = {
        "problem": _kind(problem),
        "num_bits": problem.num_bits,
        "sense": problem.sense if isinstance(problem.sense, str) else " ".join(problem.sense),
        "dtype": problem.dtype.name,
        "number of instances": len(problem) if problem.batch_shape else None,
        "checkpoint_tag": tag,
        "algorithm": plan.algorithm,
        "seeds": seeds,
        "target": np.where(plan.target.enabled, np.asarray(plan.target.value, float), np.inf),
        "tolerance": problem.tolerance,
        "initial_bits": plan.initial_bits,
        "history": plan.history,
        "keep_state": plan.keep_state,
    }
    named |= {n: k for n, k in [("keep_best", plan.keep_best), ("recommend", plan.reserved)] if k}
    if track:
        named["track"] = " ".join(f"{x.dtype}{list(x.shape)}" for x in track.shapes)
    if plan.encoding is not None:  # An object's repr may hold its address.
        named["encoding"] = re.sub(r" at 0x\w+", "", repr(plan.encoding))
    settings = {k: v for name, value in named.items() for k, v in _describe(name, value)}
    data |= {name: settings.pop(name) for name in list(settings) if ".__" in name}  # Python code.
    return {
        "settings": settings,
        "defaults": list(_defaults("algorithm", plan.algorithm)),
        "versions": f"{VERSION} {jax.__version__} {jax.default_backend()} {sys.version}",
        "data": data,
        "x64": is_x64(),
        "values": None if tag is not None else _probe(problem),
    }


def difference(saved: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Name the first way in which two jobs differ, if any.

    A setting that is newer than the saved job must have its default.
    """
    old, new = saved["settings"], now["settings"]
    for name in {**old, **new}:
        if old.get(name) != new.get(name) and (name in old or name not in now["defaults"]):
            return f"{name} was {old.get(name, 'not set')}, and is now {new.get(name, 'not set')}"
    old, new = saved["data"], now["data"]
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if changed and saved["versions"] == now["versions"]:
        return f"the {_owner(changed[0])} changed, at {changed[0]}"
    if any(name.startswith("track") for name in changed):
        message = "track differs from the checkpoint's, which may be due only to the new versions"
        warnings.warn(f"{message}. The saved entries are kept.", RuntimeWarning, stacklevel=2)
    if (values := saved["values"]) is not None:
        finite = np.where(np.isfinite(values), values, 0)
        rounding = 1e-4 * np.ptp(finite, -1, keepdims=True) + 1e-6 * abs(finite)
        if not np.isclose(values, now["values"], 0, rounding, equal_nan=True).all():
            return "the objective gives other values"
    return None


def _class_level(value: Any) -> dict[str, Any]:
    """Return the plain values that an object has from its class or in slots."""
    names = {name for kind in type(value).__mro__ for name in vars(kind) if name[:2] != "__"}
    held = {name: inspect.getattr_static(value, name) for name in sorted(names)}
    held |= {k: getattr(value, k, None) for k, v in held.items() if inspect.ismemberdescriptor(v)}
    return {k: v for k, v in held.items() if isinstance(v, str | int | float | tuple | np.ndarray)}


def _kind(value: Any) -> str:
    """Name a class: by its tag if it has one, since only the public names are for ever."""
    return getattr(value, "_tag", None) or type(value).__name__


def _defaults(name: str, value: Any) -> Iterator[str]:
    """Yield the names of an algorithm's settings that have their default values."""
    for field in dataclasses.fields(value) if isinstance(value, Pytree) else ():  # type: ignore[arg-type]
        part = getattr(value, field.name)
        if type(part) is type(field.default) and part == field.default:
            yield f"{name}.{field.name}"
        yield from _defaults(f"{name}.{field.name}", part)


def _owner(name: str) -> str:
    if name.startswith("algorithm"):
        return "algorithm's code"
    if name.startswith("track"):
        return "tracked function"
    return "objective" if ".program" in name else "data"


def _probe(problem: Problem) -> np.ndarray:
    """Return the objectives and the violation at 32 points, which must never change."""
    points = sample_points(problem.space, 32)
    points = np.broadcast_to(points, (*problem.batch_shape, *points.shape))
    values, violation = problem.evaluate(points, jax.random.key(0)), problem.violation(points)
    objectives = np.moveaxis(np.reshape(values, (*violation.shape, -1)), -1, 0)
    return np.array([*objectives, violation], float)


def _describe(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield text for `value`, and for all that it holds, a user's objects and closures included."""
    parts: dict[Any, Any] = {}
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, types.CodeType):
        text = hashlib.sha256(value.co_code + repr(value.co_names).encode()).hexdigest()[:16]
        parts = dict(enumerate(value.co_consts))
    elif isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.ascontiguousarray(value)
        digest = hashlib.sha256(array.tobytes()).hexdigest()[:16]
        summary = f"{list(array.shape)} values with digest {digest}"
        text = str(np.asarray(value).tolist()) if array.size <= 8 else summary
    elif value is None or isinstance(value, str | int | float | bytes | range):
        text = repr(value)
    elif hasattr(value, "fingerprint"):
        text = value.fingerprint.hex() if isinstance(value.fingerprint, bytes) else _UNTRACED
    elif isinstance(value, types.FunctionType):
        text, cells = value.__qualname__, value.__closure__ or ()
        parts = dict(zip(value.__code__.co_freevars, (c.cell_contents for c in cells), strict=True))
        parts |= {"__code__": value.__code__, "__defaults__": value.__defaults__}
    elif isinstance(value, functools.partial):
        text, parts = "partial", {"function": value.func, "args": value.args, **value.keywords}
    elif isinstance(value, list | tuple | dict):
        parts = value if isinstance(value, dict) else dict(enumerate(value))
        text = f"{len(parts)} items"
    elif isinstance(value, type | types.ModuleType):
        text = value.__name__
    else:
        text, parts = _kind(value), getattr(value, "__dict__", {})
        if not isinstance(value, Pytree):  # A user's own model.
            parts = {name: getattr(type(value), name, None) for name in ("fit", "sample")} | parts
            parts["__class__"] = _class_level(value)
        if isinstance(value, Problem):
            parts = {k: v for k, v in parts.items() if k not in _IGNORED}
    yield name, text
    for key, part in parts.items() if depth < _DEPTH else ():
        yield from _describe(f"{name}.{key}", part, depth + 1)
