"""Bringing arrays to one shape, so that they share a program."""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import ArrayTree, Pytree, static

Table = Callable[[int], np.ndarray]
"""Makes in NumPy, for a number of points, a table with at most one more entry than that."""


class Padded(Pytree):
    """A number of points that is data, so that one program serves any up to its `capacity`.

    Attributes:
        value: int32.
        tables: what each `Table` that the program reads gives for it, by the function's name.
    """

    value: Array | np.int32
    tables: dict[str, Array]
    capacity: int = static()

    @classmethod
    def of(cls, value: int, capacity: int, tables: Iterable[Table] = ()) -> Self:
        """Make one on the host."""
        made = {table.__name__: padded(table(value), capacity + 1) for table in tables}
        return cls(np.int32(value), made, capacity)


Count = int | Padded
"""A number of points. Whatever takes one gives the same for its points, padded or not."""


def capacity_of(count: Count) -> int:
    """Return the length of the arrays that hold so many points."""
    return count.capacity if isinstance(count, Padded) else count


def value_of(count: Count) -> Any:
    """Return the number itself: an int, or an int32 if it is padded."""
    return count.value if isinstance(count, Padded) else count


def table_of(count: Count, table: Table) -> Array:
    """Return `table(count)`, which zeros follow if it is padded."""
    return count.tables[table.__name__] if isinstance(count, Padded) else jnp.asarray(table(count))


def reciprocal(number: Any) -> Array:
    """Return float32 `1 / number`, by which XLA multiplies when it is to divide by a constant."""
    return 1 / jnp.float32(number)


def padded(array: Any, length: int) -> Any:
    """Return `[length, ...]`: a NumPy or JAX array, followed by zeros."""
    xp: ModuleType = jnp if isinstance(array, jax.Array) else np
    return xp.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


def resized(array: Any, shape: tuple[int, ...], mode: str = "constant") -> Any:
    """Bring a NumPy or JAX array to a `shape`: cut each axis, or pad it as `numpy.pad` does."""
    if array.shape == shape:
        return array
    xp: ModuleType = jnp if isinstance(array, jax.Array) else np
    array = array[tuple(map(slice, shape))]
    widths = [(0, length - own) for length, own in zip(shape, array.shape, strict=True)]
    return array if array.shape == shape else xp.pad(array, widths, mode)


def padded_alike(trees: Sequence[ArrayTree], edge: Sequence[str] = ("starts",)) -> list[ArrayTree]:
    """Give pytrees of one structure the same shapes. Fields named in `edge` repeat their end."""

    def pad(path: jax.tree_util.KeyPath, own: Any, shape: np.ndarray) -> Any:
        mode = "edge" if path[-1] in map(jax.tree_util.GetAttrKey, edge) else "constant"
        return resized(own, tuple(shape), mode)

    shapes = jax.tree.map(lambda *leaves: np.max([leaf.shape for leaf in leaves], 0), *trees)
    return [jax.tree.map_with_path(pad, tree, shapes) for tree in trees]


def copy_rows(
    target: ArrayTree, rows: Any, source: ArrayTree, source_rows: Any, mode: str = "edge"
) -> None:
    """Copy rows between pytrees with the same leaves, but for the lengths of their other axes.

    Those are `resized`. By default they repeat their end, as histories do.
    """
    for into, leaf in zip(jax.tree.leaves(target), jax.tree.leaves(source), strict=True):
        values = np.asarray(leaf)[source_rows]
        into[rows] = resized(values, (len(values), *into.shape[1:]), mode)
