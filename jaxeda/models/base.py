"""What every model is: a way to fit parameters to points, and to sample points from them."""

import abc
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.bits import Packed, pack, unpack

Params = Any
"""A pytree of arrays that belongs to a model."""


class Data(Pytree):
    """What a model is fitted to. Only `points` is always there.

    Attributes:
        points: `size` individuals.
        weights: float `[size]`; None means equal weights.
        score: their fitness.
        previous: the parameters that the last fit gave.
    """

    points: Packed
    weights: Array | None = None
    score: Score | None = None
    previous: Params = None

    def unweighted(self, model: str) -> Packed:
        """Return the points, for a model that can only count them."""
        if self.weights is not None:
            raise ValueError(f"{model} counts points, and takes no weights: resample by them.")
        return self.points

    def or_capped(self, reached: Array) -> Array:
        """Whether any cap is `reached` now, or the previous parameters were `capped`."""
        return reached.any() | (False if self.previous is None else self.previous.capped)


class Model(Pytree, abc.ABC):
    """A family of distributions over bit vectors, usable alone or inside `jaxeda.EDA`.

    `fit`, `sample` and `log_prob` take plain arrays. Subclasses implement the packed forms.
    """

    def fit(
        self,
        key: Array,
        bits: Any,
        weights: Any = None,
        *,
        fitness: Any = None,
        sense: Sense = "max",
        params: Params = None,
    ) -> Params:
        """Fit to zeros and ones `[count, num_bits]`. May consume `key`.

        The rest is for the models that use it: the points' `weights` and `fitness` `[count]`, which
        way that is better, and the `params` of the previous fit.
        """
        bits = checks.rows("bits", bits)
        if weights is not None:
            weights = jnp.asarray(checks.rate("weights", weights), jnp.float32)
            if weights.shape != bits.shape[:1]:
                raise ValueError(f"Expected {len(bits)} weights, got shape {weights.shape}.")
        score = None
        if fitness is not None:
            fitness, sense = jnp.asarray(fitness), fitness_rules.check_sense(sense)
            if fitness.shape != bits.shape[:1]:
                raise ValueError(f"Expected {len(bits)} fitness values, got shape {fitness.shape}.")
            score = Score.of(fitness.astype(fitness_rules.check_dtype(fitness.dtype)), sense)
        return _fit(self, checks.key(key), bits, weights, score, params)

    def sample(self, key: Array, params: Params, count: int) -> Array:
        """Draw int32 `[count, num_bits]`. Consumes `key`."""
        return _sample(self, checks.key(key), params, checks.integer("count", count))

    @abc.abstractmethod
    def log_prob(self, params: Params, bits: Any) -> Array:
        """Return the natural logarithm `[...]` of the probability of `bits` `[..., num_bits]`."""

    @abc.abstractmethod
    def init(self, key: Array, blank: Data) -> Params:
        """Return parameters to start from. `blank` is all zeros, in the shapes that fits get."""

    @abc.abstractmethod
    def fit_packed(self, key: Array, data: Data) -> Params:
        """As `fit`, on packed points."""

    @abc.abstractmethod
    def sample_packed(self, key: Array, params: Params, count: int) -> Packed:
        """As `sample`, giving packed points."""

    @property
    def starts_uniform(self) -> bool:
        """Whether `init` gives the uniform distribution, which then draws the first population."""
        return True

    def is_collapsed(self, params: Params) -> Array:
        """Whether it is certain that `params` can only ever give one point."""
        return jnp.bool_(False)

    def is_capped(self, params: Params) -> Array:
        """Whether a fit has reached a limit on the model's size."""
        return getattr(params, "capped", jnp.bool_(False))

    def working_bytes(self, num_bits: int) -> int:
        """Estimate the memory that one fit takes, beyond its points."""
        return 0


@jax.jit
def _fit(model: Model, key: Array, bits: Array, *rest: Any) -> Params:
    return model.fit_packed(key, Data(pack(bits), *rest))


@functools.partial(jax.jit, static_argnames="count")
def _sample(model: Model, key: Array, params: Params, count: int) -> Array:
    return unpack(model.sample_packed(key, params, count))
