"""Many small arrays as one.

Each array costs a kernel and a copy on every trip of a loop, and some microseconds in every call of
a compiled program.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Tree = TypeVar("Tree")

_BUNDLED = jnp.bool_, jnp.int32, jnp.uint32, jnp.float32


class Bundle(NamedTuple):
    """A pytree's `small` leaves as uint32 `[..., length]`, and a list of its `others`."""

    small: Any
    others: list[Any]


class Layout(Generic[Tree]):
    """How to bundle pytrees of the shapes of `tree`: scalars, and arrays up to the `largest` size.

    JAX's arrays are those of one pytree. NumPy's have a leading axis.
    """

    def __init__(self, tree: Tree, largest: int = 0) -> None:
        leaves, self._structure = jax.tree.flatten(tree)
        self._types = [jax.ShapeDtypeStruct(jnp.shape(x), jnp.result_type(x)) for x in leaves]
        fitting = [(i, x) for i, x in enumerate(self._types) if x.dtype in _BUNDLED]
        self._scalars = [i for i, x in fitting if not x.shape]
        arrays = [i for i, x in fitting if x.shape and 0 < x.size <= largest]
        self._starts, self._length = {}, 0
        for i in self._scalars + arrays:
            self._starts[i], self._length = self._length, self._length + self._types[i].size
        self._others = [i for i in range(len(leaves)) if i not in self._starts]

    def __hash__(self) -> int:
        return hash((self._structure, self._length))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and vars(self) == vars(other)

    @property
    def shapes(self) -> Tree:
        """The pytree, with shapes and dtypes for leaves."""
        return jax.tree.unflatten(self._structure, self._types)

    def zeros(self, count: int) -> Bundle:
        """Return `count` bundles in NumPy."""
        others = (self._types[i] for i in self._others)
        words = np.zeros((count, self._length), np.uint32)
        return Bundle(words, [np.zeros((count, *x.shape), x.dtype) for x in others])

    def unpack(self, bundle: Bundle) -> Tree:
        """Undo `pack` or `pack_rows`."""
        leaves = dict(zip(self._others, bundle.others, strict=True))
        for i, start in self._starts.items():
            leaves[i] = _from_words(bundle.small, start, self._types[i])
        return jax.tree.unflatten(self._structure, [leaves[i] for i in range(len(leaves))])

    def pack(self, tree: Tree) -> Bundle:
        """Bundle one pytree."""
        return self._written(jnp.zeros(self._length, jnp.uint32), tree, lambda i, leaf: True)

    def pack_rows(self, tree: Tree, count: int) -> Bundle:
        """Bundle `count` pytrees in NumPy."""
        leaves, words = jax.tree.leaves(tree), np.zeros((count, self._length), np.uint32)
        for i, start in self._starts.items():
            values = leaves[i].reshape(count, -1)
            end = start + values.shape[1]
            words[:, start:end] = values if values.dtype == bool else values.view(np.uint32)
        return Bundle(words, [leaves[i] for i in self._others])

    def opened(self, bundle: Bundle) -> tuple[Tree, Callable[[Tree], Bundle]]:
        """Return the pytree, and a function that packs it again, writing only what has changed."""
        old = jax.tree.leaves(tree := self.unpack(bundle))
        return tree, lambda new: self._written(bundle.small, new, lambda i, x: x is not old[i])

    def _written(self, words: Any, tree: Tree, is_new: Callable[[int, Any], bool]) -> Bundle:
        leaves, count = jax.tree.leaves(tree), len(self._scalars)
        new = {
            i: _to_words(leaves[i], self._types[i]) for i in self._starts if is_new(i, leaves[i])
        }
        scalars, parts = lax.slice(words, [0], [count]), []
        for i, own in new.items():
            if own.ndim:
                parts.append((self._starts[i], own.ravel()))
            else:  # Unlike a concatenation, this always fuses.
                is_own = np.arange(count) == self._starts[i]
                scalars = lax.select(is_own, lax.broadcast(own, [count]), scalars)
        for start, part in (0, scalars), *parts:
            words = lax.dynamic_update_slice(words, part, [np.uint32(start)])
        return Bundle(words, [leaves[i] for i in self._others])


def _to_words(leaf: jax.Array, like: jax.ShapeDtypeStruct) -> jax.Array:
    leaf = lax.convert_element_type(leaf, like.dtype)
    if leaf.dtype in (bool, np.uint32):
        return lax.convert_element_type(leaf, np.uint32)
    return lax.bitcast_convert_type(leaf, np.uint32)


def _from_words(words: Any, start: int, like: jax.ShapeDtypeStruct) -> Any:
    if isinstance(words, np.ndarray):
        rows = words[:, start : start + like.size].reshape(len(words), *like.shape)
        return rows != 0 if like.dtype == bool else rows.view(like.dtype)
    own = lax.reshape(lax.slice(words, [start], [start + like.size]), like.shape)
    if like.dtype in (bool, np.uint32):
        return lax.convert_element_type(own, like.dtype)
    return lax.bitcast_convert_type(own, like.dtype)
