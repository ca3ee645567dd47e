"""The two rates that keep a model's probabilities away from 0 and 1."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks
from jaxeda._core.pytree import Pytree


class Smoothed(Pytree):
    """A model or an algorithm with the rates that `Independent` documents."""

    _: KW_ONLY
    pseudo_counts: float | Array = 0.0
    margin: float | Array = 0.0

    def __post_init__(self) -> None:
        self._set(
            pseudo_counts=checks.rate("pseudo_counts", self.pseudo_counts),
            margin=checks.rate("margin", self.margin, maximum=0.5),
        )
        super().__post_init__()

    @property
    def smoothing(self) -> dict[str, float | Array]:
        """Both rates, as keywords for a model."""
        return {"pseudo_counts": self.pseudo_counts, "margin": self.margin}

    def chance_of_one(self, zeros: Array, ones: Array) -> Array:
        """Return the share of `ones`, kept within the margin; 1/2 where neither was seen."""
        # A GPU's division is approximate, and a bit that never varies must get exactly 0 or 1.
        share = jnp.where(ones == zeros, 0.5, jnp.where(zeros == 0, 1, ones / (ones + zeros)))
        return self.within_margin(share)

    def within_margin(self, probabilities: Array) -> Array:
        """Clip to `[margin, 1 - margin]`."""
        return jnp.clip(probabilities, jnp.float32(self.margin), 1 - jnp.float32(self.margin))
