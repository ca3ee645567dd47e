"""Scattered sums that repeat exactly, although an accelerator adds their terms in any order."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import fitness_rules


def scatter_sum(values: Array, index: Array, length: int) -> Array:
    """Return `[length, ...]`: the sum of the finite `values` `[k, ...]` at each `index` `[k]`.

    Floats are added as two fixed-point integers each, on the scale of their sum's largest term.
    """
    zeros = jnp.zeros((length, *values.shape[1:]), values.dtype)
    if not fitness_rules.is_float(values.dtype):
        return zeros.at[index].add(values)
    whole = np.dtype(f"i{values.dtype.itemsize}")
    counts = scatter_sum(jnp.ones(len(index), whole), index, length).astype(values.dtype)
    # So many binary places leave room for a sum of that many terms.
    places = 8 * whole.itemsize - 2 - jnp.frexp(counts)[1].reshape(-1, *[1] * (values.ndim - 1))
    shifts = places - jnp.frexp(zeros.at[index].max(abs(values)))[1]
    high = jnp.round(scaled := jnp.ldexp(values, shifts[index]))
    low = jnp.round(jnp.ldexp(scaled - high, places[index]))
    high, low = (scatter_sum(x.astype(whole), index, length).astype(x.dtype) for x in (high, low))
    return jnp.ldexp(high + jnp.ldexp(low, -places), -shifts)
