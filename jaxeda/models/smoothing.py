"""The two rates that keep a model's probabilities away from 0 and 1. See `Independent`.

An `owner` is a model or an algorithm with the fields `pseudo_counts` and `margin`. Its class takes
these functions as its methods.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks


def check_rates(owner: Any) -> None:
    """Validate both rates, from inside `__post_init__`."""
    owner._set(
        pseudo_counts=checks.rate("pseudo_counts", owner.pseudo_counts),
        margin=checks.rate("margin", owner.margin, maximum=0.5),
    )


def rates(owner: Any) -> dict[str, Any]:
    """Return both rates, as keywords for a model."""
    return {"pseudo_counts": owner.pseudo_counts, "margin": owner.margin}


def chance_of_one(owner: Any, zeros: Array, ones: Array) -> Array:
    """Return the share of `ones`, kept within the margin; 1/2 where neither was seen."""
    # A GPU's division is approximate, and a bit that never varies must get exactly 0 or 1.
    share = jnp.where(ones == zeros, 0.5, jnp.where(zeros == 0, 1, ones / (ones + zeros)))
    return owner.within_margin(share)


def within_margin(owner: Any, probabilities: Array) -> Array:
    """Clip to `[margin, 1 - margin]`."""
    return jnp.clip(probabilities, jnp.float32(owner.margin), 1 - jnp.float32(owner.margin))
