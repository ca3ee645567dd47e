"""Sequences of XOR maps. The map `(j, k)` is `y[j] ^= y[k]`; `(j, j)` is idle padding."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits.packed import Packed


def apply_maps(maps: Array, points: Packed) -> Packed:
    """Apply int32 `maps` `[m, 2]`, first to last."""

    def apply(words: Array, pair: Array) -> tuple[Array, None]:
        target, source = words.at[pair].get(mode="promise_in_bounds")
        row = target ^ jnp.where(pair[0] == pair[1], np.uint32(0), source)
        return words.at[pair[0]].set(row, mode="promise_in_bounds"), None

    return points.replace(words=lax.scan(apply, points.words, maps.astype(jnp.uint32))[0])


def undo_maps(maps: Array, points: Packed) -> Packed:
    """Invert `apply_maps`: each map is its own inverse, so apply them last to first."""
    return apply_maps(maps[::-1], points)
