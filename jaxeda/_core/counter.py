"""A 64-bit counter that needs no x64: one run can pass 2^31 evaluations within minutes."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import ArrayTree, Pytree

INT32_MAX = 2**31 - 1


class Counter(Pytree, tag="counter"):
    """The number `high * 2**32 + low`, both uint32."""

    high: Any
    low: Any

    @classmethod
    def of(cls, value: Any) -> Self:
        """Hold a Python int, or NumPy's int64, below 2^63."""
        return cls(*map(np.uint32, divmod(value, 2**32)))

    def __add__(self, amount: Array | int) -> "Counter":
        low = self.low + jnp.asarray(amount).astype(jnp.uint32)
        return Counter(self.high + (low < self.low).astype(jnp.uint32), low)

    def __sub__(self, smaller: "Counter") -> "Counter":
        borrow = jnp.asarray(self.low < smaller.low).astype(jnp.uint32)
        return Counter(self.high - smaller.high - borrow, self.low - smaller.low)

    def to_int32(self) -> Array:
        """Return the count, or the largest int32 if that is less."""
        capped = jnp.where(self.high > 0, INT32_MAX, jnp.minimum(self.low, INT32_MAX))
        return capped.astype(jnp.int32)

    def to_float(self) -> Array:
        """Return the count, rounded to float32."""
        return jnp.float32(self.high) * 2.0**32 + jnp.float32(self.low)

    def to_int(self) -> Any:
        """Return NumPy counts as int64, and JAX's in its default integer, saturating."""
        on_host = not isinstance(self.low, Array)
        if on_host or jax.dtypes.canonicalize_dtype(int) == np.int64:
            return (self.high.astype(np.int64) << 32) | self.low.astype(np.int64)
        return self.to_int32()


def to_ints(tree: ArrayTree) -> Any:
    """Replace each `Counter` in a pytree by an integer array."""

    def is_counter(node: Any) -> bool:
        return isinstance(node, Counter)

    return jax.tree.map(lambda x: x.to_int() if is_counter(x) else x, tree, is_leaf=is_counter)
