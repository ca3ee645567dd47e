"""What a user's JAX function is traced on: a point's bits or, for a gradient, its relaxation."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxeda.bits import materialise
from jaxeda.problems.base import Problem
from jaxeda.spaces import Encoding, Space


def argument_shape(space: Space, differentiable: bool) -> jax.ShapeDtypeStruct:
    """Return the shape and dtype of one point's `argument`."""
    if differentiable:
        return jax.ShapeDtypeStruct(space.relaxation.shape, jax.dtypes.canonicalize_dtype(float))
    return jax.ShapeDtypeStruct((space.num_bits,), np.int32)


def argument(problem: Problem, bits: Array) -> Array:
    """Return the `bits` `[..., num_bits]`, or `[..., V, W]` if the problem is differentiable."""
    space = problem.space
    return space.relaxation.relax(space.positions(bits)) if problem.differentiable else bits


def decoded(encoding: Encoding | None, x: Array) -> Any:
    """Return what the user's function gets for one point's `argument`."""
    if x.ndim > 1:
        return x[:, 0] if encoding is None else encoding.from_relaxed(x)
    if encoding is None:
        return x
    with jax.default_device(None):  # Or the trace, which a checkpoint compares, would depend on it.
        return encoding.from_positions(materialise(encoding.space.positions(x)))
