"""Bringing arrays to one shape, so that they share a program."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def padded(array: Any, length: int) -> Any:
    """Return `[length, ...]`: a NumPy or JAX array, followed by zeros."""
    xp: ModuleType = jnp if isinstance(array, jax.Array) else np
    return xp.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))
