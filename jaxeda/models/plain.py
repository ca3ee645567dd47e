"""Users' own models, which work on plain int32 arrays, behind the packed interface."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.pytree import user_object
from jaxeda.bits import Packed, pack, uniform, unpack
from jaxeda.models.base import Data, Model, Params


class PlainModel(Model):
    """Wraps an object with `fit(key, bits)` and `sample(key, params, count)`."""

    model: Any = user_object()

    def init(self, key: Array, blank: Data) -> Params:
        """Fit random points: a user's model has no other way to give valid parameters."""
        points_key, fit_key = jax.random.split(key)
        points = uniform(points_key, blank.points.num_bits, blank.points.size)
        return self.fit_packed(fit_key, blank.replace(points=points))

    def fit_packed(self, key: Array, data: Data) -> Params:
        size = data.points.size
        available = {
            "weights": jnp.ones(size, jnp.float32) if data.weights is None else data.weights,
            "fitness": data.score and data.score.fitness,
            "sense": data.score.sense if data.score else "max",
            "params": data.previous,
        }
        declared = inspect.signature(self.model.fit).parameters
        extras = {name: value for name, value in available.items() if name in declared}
        params = self.model.fit(key, unpack(data.points), **extras)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), params)

    def sample_packed(self, key: Array, params: Params, count: int) -> Packed:
        bits = self.model.sample(key, params, count)
        if jnp.ndim(bits) != 2 or len(bits) != count:
            raise ValueError(
                f"{type(self.model).__name__}.sample must return bits of shape "
                f"[{count}, num_bits], got {jnp.shape(bits)}."
            )
        return pack(jnp.asarray(bits) > 0)

    def log_prob(self, params: Params, bits: Any) -> Array:
        return self.model.log_prob(params, bits)

    @property
    def starts_uniform(self) -> bool:
        return False


def as_model(model: Any) -> Model:
    """Give `model` the packed interface, through `fit` and `sample` if they are its own."""
    if isinstance(model, type):
        raise TypeError(f"Expected a model, got its class: write {model.__name__}().")
    kind = type(model)
    if isinstance(model, Model) and kind.fit is Model.fit and kind.sample is Model.sample:
        return model
    if not all(callable(getattr(model, name, None)) for name in ("fit", "sample")):
        raise TypeError(
            f"A model needs fit(key, bits) and sample(key, params, count), got {model!r}."
        )
    return PlainModel(model)
