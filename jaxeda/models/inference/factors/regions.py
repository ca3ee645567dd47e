"""Regions of strongly coupled variables, for a large neighbourhood search that reheats them."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda.bits.packed import gather

MOST_VARIABLES = 1024
"""Beyond, a region would be too small a part of a sweep."""

_FEWEST_REGIONS, _SMALLEST, _LARGEST = 256, 4, 48


def grow(strengths: Iterable[tuple[np.ndarray, np.ndarray]], length: int) -> np.ndarray:
    """Return int8 `[regions, V]`: the order in which variables join a region around each of them.

    The next is one that the terms tie strongly to the region. `strengths` has the terms' scopes
    `[T, k]`, and the strength `[T]` of each.
    """
    ties, rng = np.zeros((length, length)), np.random.default_rng(0)
    for scopes, own in strengths:
        np.add.at(ties, (scopes[:, :, None], scopes[:, None]), own[:, None, None])
    regions = np.arange(max(length, _FEWEST_REGIONS))
    ranks, joining = np.full((len(regions), length), _LARGEST, np.int8), regions % length
    pulls = np.full(ranks.shape, 1e-30)
    for rank in range(min(length, _LARGEST)):
        ranks[regions, joining] = rank
        pulls += ties[joining]
        joining = np.argmax(pulls * (ranks == _LARGEST) * rng.random(pulls.shape), 1)
    return ranks


def draw(key: Array, ranks: Array, count: int) -> Array:
    """Return bool `[V, count]`: random regions, whose sizes are uniform on a logarithmic scale."""
    which, share = jax.random.uniform(key, (2, count), jnp.float32)
    return _SMALLEST * (_LARGEST / _SMALLEST) ** share - 1 > gather(ranks, which * len(ranks)).T
