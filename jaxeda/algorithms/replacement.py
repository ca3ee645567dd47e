"""Replacement: which points compete for selection."""

import jax
import jax.numpy as jnp

from jaxeda.bits import concatenate
from jaxeda.problems.scored import Scored


def pool_with(offspring: Scored, survivors: Scored | None) -> Scored:
    """Join the offspring and the survivors, if any are kept.

    Offspring come first and so win ties, which lets the search drift across plateaus.
    """
    if survivors is None:
        return offspring
    return Scored(
        concatenate(offspring.points, survivors.points),
        jax.tree.map(jnp.append, offspring.score, survivors.score),
    )
