"""Selection: which evaluated points the model is fitted to."""

import jax.numpy as jnp

from jaxeda import _fitness
from jaxeda._fitness import Sense
from jaxeda.algorithms.state import Scored
from jaxeda.bits import find_duplicates, largest


def truncate(pool: Scored, count: int, sense: Sense, distinct: bool) -> Scored:
    """Keep the best `count`, with ties going to the earlier.

    Invalid points rank last. If `distinct`, repeats of an earlier point rank just above them.
    """
    keys = [pool.valid, jnp.where(pool.valid, _fitness.rank_keys(pool.fitness, sense), 0)]
    if distinct:
        keys.insert(0, pool.valid & ~find_duplicates(pool.points, pool.valid))
    return pool.take(largest(keys, count))
