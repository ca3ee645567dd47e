"""PBIL's independence model, which moves part of the way towards each new set of points."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks
from jaxeda.models.base import Data
from jaxeda.models.categorical import digits, within_margin
from jaxeda.models.independent import Independent, IndependentParams


class Incremental(Independent):
    """Independent bits, with `p += learning_rate * (frequency - p)` from the previous `params`.

    Args:
        learning_rate: from 0 to 1.
        mutation_probability: the chance that each p then moves towards a random value.
        mutation_shift: the share of the way that it moves.
        pseudo_counts, margin: as in `Independent`.

    >>> model = Incremental(learning_rate=0.5, mutation_probability=0)
    >>> model.fit(jax.random.key(0), [[1, 0]]).probabilities.tolist()
    [0.75, 0.25]
    """

    _: KW_ONLY
    learning_rate: float | Array = 0.1
    mutation_probability: float | Array = 0.02
    mutation_shift: float | Array = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        names = "learning_rate", "mutation_probability", "mutation_shift"
        self._set(**{name: checks.rate(name, getattr(self, name), maximum=1) for name in names})

    def fit_packed(self, key: Array, data: Data) -> Any:
        previous, space = data.previous or self.init(key, data), data.space
        frequencies = Independent(pseudo_counts=self.pseudo_counts).fit_packed(key, data)
        p = previous.probabilities
        p += jnp.float32(self.learning_rate) * (frequencies.probabilities - p)
        draws, coin = jax.random.uniform(key, (2, len(p)), jnp.float32)
        shift = jnp.where(draws < self.mutation_probability, jnp.float32(self.mutation_shift), 0)
        if space is None:
            return IndependentParams(self.within_margin(p + shift * (jnp.round(coin) - p)))
        values = jnp.floor(coin * jnp.float32(digits(space).counts))
        p += shift[:, None] * ((jnp.arange(p.shape[1]) == values[:, None]) - p)
        return previous.replace(tables=within_margin(space, p[:, None], self.margin))

    def is_collapsed(self, params: IndependentParams) -> Array:
        return super().is_collapsed(params) & (self.mutation_probability * self.mutation_shift == 0)
