"""What every model is: a way to fit parameters to points, and to sample points from them."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.lockstep import choose
from jaxeda._core.padding import Count, Table
from jaxeda._core.pytree import Pytree, is_built_in, look_again
from jaxeda._core.score import Score, marked_indices
from jaxeda.bits import Packed, materialise, pack, take, unpack
from jaxeda.bits.packed import copies, gather
from jaxeda.models.categorical import digits, indicators
from jaxeda.spaces import Encoding, Space

Params = Any
"""A pytree of arrays that belongs to a model."""


class Data(Pytree):
    """What a model is fitted to. Only `points` is always there.

    Attributes:
        points: `size` individuals.
        weights: float `[size]`; None means equal weights.
        score: their fitness.
        previous: the parameters that the last fit gave.
        real: bool `[size]`, the points that count; None means all. `fit_real` makes the others
            all zeros, with no weight.
        is_early: whether no valid point came before, so that `previous` may never have been fitted.
        space: for a model that is to have a table for each variable; None to model the bits.
        selected: how many points were asked for, if the rest of the `size` is padding.
    """

    points: Packed
    weights: Array | None = None
    score: Score | None = None
    previous: Params = None
    real: Array | None = None
    is_early: Array | None = None
    space: Space | None = None
    selected: Count | None = None

    @property
    def size(self) -> Count:
        """How many points there are, real or not, but for padding."""
        return self.selected or self.points.size

    @property
    def count(self) -> Array:
        """How many of the points are real, as an int32."""
        return jnp.int32(self.points.size) if self.real is None else self.real.sum(dtype=jnp.int32)

    @property
    def total(self) -> Array:
        """Their count, or the sum of their weights, as a float32."""
        return self.count.astype(jnp.float32) if self.weights is None else self.weights.sum()

    @property
    def members(self) -> Packed:
        """The real points, as one set `[1]`."""
        if self.real is None:
            return copies(jnp.ones(1, bool), self.points.size)
        return pack(self.real[:, None])

    @property
    def value_sets(self) -> Packed:
        """On categories, sets `[V * C]`: the real points that have each value of each variable."""
        assert self.space is not None
        split = digits(self.space)
        return materialise(indicators(split.read(self.points), max(split.counts)) & self.members)

    def of_count(
        self, function: Callable[[np.ndarray], np.ndarray], dtype: DTypeLike = np.float32
    ) -> Array:
        """Return `function(count)` from a table made in NumPy, so that no compiler rounds it."""
        counts = np.maximum(np.arange(self.points.size + 1), 1)
        return gather(jnp.asarray(function(counts).astype(dtype)), self.count)

    def blank(self) -> "Data":
        """Return zeros in the shapes of the points and their fitness, for `Model.init`."""
        score = self.score and self.score.replace(fitness=jnp.zeros_like(self.score.fitness))
        return Data(jax.tree.map(jnp.zeros_like, self.points), score=score, space=self.space)

    def filled(self) -> Self:
        """Put copies of the real points, each in turn, in the places of the others."""
        if self.real is None:
            return self
        turns = (jnp.cumsum(~self.real, dtype=jnp.int32) - 1) % jnp.maximum(self.count, 1)
        own = jnp.arange(self.points.size, dtype=jnp.int32)
        indices = jnp.where(self.real, own, gather(marked_indices(self.real), turns))
        score = self.score and self.score.take(indices).reported()
        return self.replace(points=take(self.points, indices), score=score, real=None)

    def unweighted(self, model: str) -> Packed:
        """Return the points, for a model that can only count them."""
        if self.weights is not None:
            raise ValueError(f"{model} counts points, and takes no weights: resample by them.")
        return self.points

    def or_capped(self, reached: Array) -> Array:
        """Whether any cap is `reached` now, or the previous parameters were `capped`."""
        return reached.any() | (False if self.previous is None else self.previous.capped)


class Model(Pytree, abc.ABC):
    """A family of distributions over bits or categories, usable alone or inside `jaxeda.EDA`.

    `fit`, `sample` and `log_prob` take plain arrays. Subclasses implement the packed forms.
    """

    _takes_categories: ClassVar[bool] = False

    def fit(
        self,
        key: Array,
        bits: ArrayLike,
        weights: Any = None,
        *,
        fitness: Any = None,
        sense: Sense = "max",
        params: Params = None,
        encoding: Encoding | None = None,
    ) -> Params:
        """Fit to zeros and ones `[count, num_bits]`. May consume `key`.

        The rest is for the models that use it: the points' `weights` and `fitness` `[count]`, which
        way that is better, and the `params` of the previous fit. In every model, a point whose
        fitness is invalid has no weight; if all are, the result is `params`, or else `init`'s.

        `Independent`, `Incremental`, `Tree`, `Polytree`, `Factorized` and `Transformed` also fit
        the points of an `encoding`. `sample` then gives, and `log_prob` takes, each variable's
        position among its values: `[..., length]`.
        """
        if encoding is not None:
            if not isinstance(encoding, Encoding):
                raise TypeError(f"encoding must be a jaxeda.Encoding, got {encoding!r}.")
            if not takes_categories(self):
                name = type(getattr(self, "inner", self)).__name__
                raise TypeError(f"{name} models bits: fit it to encoding.encode(points).")
            bits = encoding.as_bits("bits", bits)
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
        look_again(self)
        space = encoding and self._space(encoding.space)
        return _fit(self, checks.key(key), bits, weights, score, params, space)

    def sample(self, key: Array, params: Params, count: int) -> Array:
        """Draw int32 `[count, num_bits]`. Consumes `key`."""
        look_again(self)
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
    def sample_packed(self, key: Array, params: Params, count: Count) -> Packed:
        """As `sample`, giving packed points."""

    def _mode(self, key: Array, params: Params) -> Array:
        """Return `[num_bits]`: the most probable bits, or the chances of independent ones."""
        bits = unpack(self.sample_packed(key, params, 256))
        return bits[self._likelihood_order(params, bits).argmax()]

    def _likelihood_order(self, params: Params, samples: Array) -> Array:
        """Return `[size]`: anything that rises with the probability of the `samples`."""
        return self.log_prob(params, samples)

    def _draws_first(self, blank: Data) -> bool:
        """Whether the first population is sampled from what `init` gives for `blank`."""
        return True

    def _tables(self) -> tuple[Table, ...] | None:
        """Return the tables that a fit reads for `data.size`; None if it cannot take padding."""
        return () if is_built_in(type(self)) else None

    def is_collapsed(self, params: Params) -> Array:
        """Whether it is certain that `params` can only ever give one point."""
        return jnp.bool_(False)

    def is_capped(self, params: Params) -> Array:
        """Whether a fit has reached a limit on the model's size."""
        capped = getattr(params, "capped", None)
        return jnp.bool_(False) if capped is None else capped

    def working_bytes(self, num_bits: int) -> int:
        """Estimate the memory that one fit takes, beyond its points."""
        return 0

    def _space(self, space: Space) -> Space:
        """Return a space of categories as this model is to see it."""
        return space

    def _bytes_on(self, space: Space) -> int:
        """As `working_bytes`, with a table for each variable of a `space`."""
        return 0


def takes_categories(model: Model) -> bool:
    """Whether it can have a table for each variable. A user's subclass was written for bits."""
    return model._takes_categories and is_built_in(type(model))


def network_of(params: Params) -> Params:
    """Return the part of a model's parameters that is sampled: their `network`, or all of them."""
    return getattr(params, "network", params)


def fit_real(model: Model, key: Array, data: Data) -> Params:
    """Fit to the real points alone. If there are none, the result is to be thrown away."""
    if data.real is None:
        return model.fit_packed(key, data)
    if data.weights is not None:
        data = data.replace(weights=jnp.where(data.real, data.weights, 0))
    if is_built_in(type(model)):
        return model.fit_packed(key, data.replace(points=data.points & data.members))
    return model.fit_packed(key, data.filled())  # A user's subclass counts every point it gets.


@jax.jit
def _fit(
    model: Model,
    key: Array,
    bits: Array,
    weights: Array | None,
    score: Score | None,
    params: Params,
    space: Space | None,
) -> Params:
    real = None if score is None else score.informative
    data = Data(pack(bits), weights, score, params, real, space=space)
    fitted = fit_real(model, key, data)
    if data.real is None:
        return fitted
    unchanged = model.init(key, data.blank()) if params is None else params
    return choose(data.real.any(), fitted, unchanged)


@functools.partial(jax.jit, static_argnames="count")
def _sample(model: Model, key: Array, params: Params, count: int) -> Array:
    points = model.sample_packed(key, params, count)
    space = getattr(network_of(params), "variables", None)
    return space.read(points) if isinstance(space, Space) else unpack(points)
