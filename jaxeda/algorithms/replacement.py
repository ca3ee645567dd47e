"""Replacement: which points compete for selection."""

import jax.numpy as jnp

from jaxeda.algorithms.state import Scored
from jaxeda.bits import concatenate


def pool_with(offspring: Scored, survivors: Scored | None) -> Scored:
    """Join the offspring and the survivors, if any are kept.

    Offspring come first and so win ties, which lets the search drift across plateaus.
    """
    if survivors is None:
        return offspring
    return Scored(
        concatenate(offspring.points, survivors.points),
        jnp.concatenate([offspring.fitness, survivors.fitness]),
        jnp.concatenate([offspring.valid, survivors.valid]),
    )
