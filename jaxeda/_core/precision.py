"""32 or 64 bits: data stay exact on the host, and JAX's x64 mode decides when a program is made."""

import contextlib
import contextvars
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxeda._core import checks
from jaxeda._core.pytree import ArrayTree, Pytree

Tree = TypeVar("Tree")

TURN_ON_X64 = "turn on x64 with jax.config.update('jax_enable_x64', True)"
_IS_OWN = contextvars.ContextVar("is_own", default=False)


class Both(Pytree):
    """One part of a problem, as it is without x64 and with it."""

    narrow: ArrayTree
    wide: ArrayTree


def is_x64() -> bool:
    """Whether 64-bit types are on in this thread."""
    return jax.config.jax_enable_x64  # type: ignore[attr-defined]


def x64_mode(is_on: bool) -> AbstractContextManager[None]:
    """Turn 64-bit types on or off, in this thread and for a block."""
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental  # Before JAX 0.8.
    return home.enable_x64(is_on)


@contextlib.contextmanager
def own_x64() -> Iterator[None]:
    """Turn x64 on for a block, but not for the code in it that runs in the `users_mode`."""
    token = _IS_OWN.set(is_own_x64() or not is_x64())
    try:
        with x64_mode(True):
            yield
    finally:
        _IS_OWN.reset(token)


def is_own_x64() -> bool:
    """Whether x64 is on only because jaxeda turned it on."""
    return _IS_OWN.get() and is_x64()


def users_mode() -> AbstractContextManager[None]:
    """Undo `own_x64` for a block, to call a user's code."""
    return x64_mode(False) if is_own_x64() else contextlib.nullcontext()


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """Return float64 for float32, and int64 for int32. Nobody has any other without asking."""
    return np.dtype(f"{dtype.kind}8") if dtype in (np.float32, np.int32) else dtype


def narrow_dtype(dtype: DTypeLike) -> np.dtype:
    """Return what JAX makes of a dtype without x64."""
    with x64_mode(False):
        return jax.dtypes.canonicalize_dtype(dtype)


def is_wide(leaf: object) -> bool:
    """Whether it is an array of 64-bit numbers."""
    return getattr(leaf, "dtype", None) in (np.dtype("f8"), np.dtype("i8"), np.dtype("u8"))


def as_leaf(value: Any, dtype: DTypeLike | None = None) -> Any:
    """Copy data for a problem: 64-bit numbers in NumPy, and all others on the device.

    Casting on the host compiles nothing.
    """
    if checks.is_traced(value):
        return value if dtype is None else value.astype(jax.dtypes.canonicalize_dtype(dtype))
    array = np.array(value, dtype)
    return array if is_wide(array) else jax.device_put(array)


def in_mode(tree: Tree) -> Tree:
    """Return a pytree as a program takes it in the present mode, with no `Both` left.

    NumPy arrays become new objects, since JAX reuses its copy of one even in the other mode.
    """

    def settled(node: Any) -> Any:
        if isinstance(node, Both):
            return in_mode(node.wide if is_x64() else node.narrow)
        if not isinstance(node, np.ndarray | np.generic):
            return node
        with np.errstate(over="ignore"):
            return np.asarray(node, jax.dtypes.canonicalize_dtype(node.dtype)).view()

    return jax.tree.map(settled, tree, is_leaf=lambda node: isinstance(node, Both))


def stacked(*leaves: Any) -> Any:
    """As `jnp.stack`, keeping 64-bit numbers exact."""
    if checks.has_tracers(leaves) or not any(map(is_wide, leaves)):
        return jnp.stack(in_mode(leaves))
    return np.stack(leaves)


def loses_whole_numbers(values: Any, dtype: np.dtype) -> bool:
    """Whether 32 bits in place of `dtype` would change one of the whole host `values`."""
    values, narrow = np.asarray(values, np.float64), narrow_dtype(dtype)
    whole = values[(abs(values) < 2**63) & (values == np.round(values))]
    with np.errstate(invalid="ignore"):
        return narrow != dtype and bool(np.any(whole.astype(narrow) != whole))
