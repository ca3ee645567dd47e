"""Objectives written in JAX: traced once, then scored in tiles that fit the device."""

import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun

from jaxeda import _checks, _fitness
from jaxeda._fitness import Sense
from jaxeda._pytree import static
from jaxeda.bits import Packed
from jaxeda.bits.tiles import map_tiles, tile_size
from jaxeda.problems.base import Problem, common_fields

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


@dataclasses.dataclass(frozen=True)
class _Program:
    """A traced objective. Two are equal, and share a compilation, if they compute the same."""

    fingerprint: object
    jaxpr: Jaxpr = dataclasses.field(compare=False)

    def __call__(self, x: Array, captured: Any, args: Any) -> Array:
        return jax.core.eval_jaxpr(self.jaxpr, captured, x, *jax.tree.leaves(args))[0]


class JaxFunction(Problem):
    """See `from_function`.

    Attributes:
        args: the objective's extra arguments.
        captured: the arrays that it captured. As leaves, they are not compiled into the program.
    """

    args: tuple[Any, ...]
    captured: list[Array]
    program: _Program = static()

    def score(self, points: Packed, active: Array) -> Array:
        # Individuals lie on the minor axis of a tile, which vectorises.
        f = jax.vmap(lambda x: self.program(x, self.captured, self.args), in_axes=1)
        return map_tiles(f, points)

    def working_bytes(self, size: int) -> int:
        values = [var.aval for eqn in self.program.jaxpr.eqns for var in eqn.outvars]
        largest = max([self.num_bits, *(getattr(value, "size", 0) for value in values)])
        return self.num_bits * size // 8 + 4 * largest * tile_size(size)


def from_function(
    f: Callable[..., Any],
    num_bits: int,
    sense: Sense = "max",
    args: tuple[Any, ...] = (),
    optimum: float | None = None,
    *,
    tolerance: float = 0,
) -> Problem:
    """Make a problem of `f(x, *args)`, written in JAX.

    `f` is traced now, with what it captures now. Problems whose functions differ only in the
    values of arrays, captured or in `args`, share a compilation and can be stacked.

    Args:
        f: maps one int32 vector `[num_bits]` of zeros and ones to a real or boolean scalar.
        num_bits: the length of that vector.
        sense: "max" or "min".
        args: arrays, or pytrees of them, passed after `x`. They are the problem's leaves.
        optimum: the best value, if known. Runs stop on reaching it.
        tolerance: for float fitness, how far short of a target still counts as reaching it.

    >>> problem = from_function(lambda x, w: w @ x, 3, args=(jnp.array([1, -2, 4]),))
    >>> problem.evaluate([[1, 0, 1], [0, 1, 0]]).tolist()
    [5, -2]
    """
    if not callable(f):
        hint = " Give a problem to jaxeda.solve." if isinstance(f, Problem) else ""
        raise TypeError(f"The objective must be a function, got {f!r}.{hint}")
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple, such as (weights,), got {type(args).__name__}.")
    args = jax.tree.map(_device_argument, args)
    point = jax.ShapeDtypeStruct((_checks.integer("num_bits", num_bits),), np.int32)
    try:  # JAX caches traces by function identity, and this lambda is new each time.
        traced = jax.make_jaxpr(lambda x, args: _scalar_fitness(f(x, *args)))(point, args)
    except _UNTRACEABLE as error:
        raise TypeError(
            f"JAX cannot trace the objective ({type(error).__name__}). Write it with jax.numpy "
            "and without Python branches on x, or wrap it with jaxeda.problems.from_python."
        ) from error
    return JaxFunction(
        args,
        [_snapshot(constant) for constant in traced.consts],
        _Program(_fingerprint(traced), traced.jaxpr),
        **common_fields(num_bits, sense, traced.out_avals[0].dtype, optimum, tolerance),
    )


def _scalar_fitness(value: Any) -> Array:
    """Return what the objective gave as a scalar in a fitness dtype."""
    if not isinstance(value, Array | np.ndarray | np.generic | int | float):
        raise TypeError(f"The objective must return one number, but it returned {value!r}.")
    if np.ndim(value):
        raise TypeError(
            "The objective must return one number, "
            f"but it returned an array of shape {np.shape(value)}."
        )
    value = jnp.asarray(value)
    return value.astype(_fitness.check_dtype(value.dtype))


def _device_argument(leaf: Any) -> Array:
    """Copy a leaf of `args` to the device, refusing integers that would wrap around."""
    if isinstance(leaf, Array):
        return leaf
    if not isinstance(leaf, np.ndarray | np.generic | int | float | complex):
        raise TypeError(f"args must hold arrays and numbers, got {leaf!r}: let f capture the rest.")
    array = _snapshot(leaf)
    if jnp.issubdtype(array.dtype, jnp.integer):
        _fitness.convert("args", leaf, array.dtype, "max")
    return array


def _snapshot(value: Any) -> Array:
    """Return `value` as a JAX array that later writes to a NumPy array cannot change."""
    return value if isinstance(value, Array) else jnp.array(value, copy=True)


def _fingerprint(traced: ClosedJaxpr) -> object:
    """Digest the lowered program, which spells out every constant that is not a leaf."""
    inputs = [var.aval for var in (*traced.jaxpr.constvars, *traced.jaxpr.invars)]
    count = len(traced.consts)

    def objective(*values: Array) -> Any:
        return jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, values[:count]))(*values[count:])

    text = jax.jit(objective, keep_unused=True).trace(*inputs).lower().as_text()
    if "callback" in text:  # The text does not say which Python function is called.
        return object()
    return hashlib.sha256(text.encode()).digest()
