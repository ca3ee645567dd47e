"""Users' own models, which work on plain int32 arrays, behind the packed interface."""

import contextlib
import copy
import functools
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun
from numpy.typing import ArrayLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.jit import bounded_jit
from jaxeda._core.lockstep import when
from jaxeda._core.padding import Count, capacity_of
from jaxeda._core.precision import users_mode
from jaxeda._core.pytree import own_changes, user_object
from jaxeda.bits import Packed, pack, uniform, unpack
from jaxeda.models.base import Data, Model, Params


class PlainModel(Model):
    """Wraps an object with `fit(key, bits)`, `sample(key, params, count)` and perhaps `init`."""

    model: Any = user_object()

    def init(self, key: Array, blank: Data) -> Params:
        """Return what the model's own `init` gives, or else zeros until the first fit."""
        if (shapes := self._shapes_after_init(blank)) is not None:
            return _cast(self._own_init(self.model, key, blank), shapes)
        shapes = self._shapes_after(blank, None)
        if self._declares("params"):  # The first fit may give narrower types than the later ones.
            shapes = self._shapes_after(blank, shapes)
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

    def fit_packed(self, key: Array, data: Data) -> Params:
        if data.real is None or data.previous is None:
            return self._call_fit(key, data)

        def fit_from(previous: Params) -> Callable[[Params], Params]:
            return lambda old: _cast(self._call_fit(key, data.replace(previous=previous)), old)

        params, is_due = _as_arrays(data.previous), data.real.any()
        if self._declares("params") and self._shapes_after_init(data.blank()) is None:
            is_first = _is_zero(params) & (False if data.is_early is None else data.is_early)
            params, is_due = when(is_due & is_first, fit_from(None), params), is_due & ~is_first
        return when(is_due, fit_from(data.previous), params)

    def sample_packed(self, key: Array, params: Params, count: Count) -> Packed:
        return pack(self._call_sample(key, params, capacity_of(count)) > 0)

    def try_out(self, blank: Data) -> None:
        """Fit it to random points of these shapes. Refuse NaN, and samples that are not bits."""
        with jax.core.eval_context():
            zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), blank)
            leaves, bits = _fit_and_sample(self, zeros)
        name = type(self.model).__name__
        floats = (x for x in leaves if fitness_rules.is_float(x.dtype))
        if any(x.size > 1 and np.isnan(x).all() for x in floats):
            raise ValueError(f"{name}.fit returns parameters that are NaN, for random points.")
        checks.host_bits(f"What {name}.sample returns", bits)

    def log_prob(self, params: Params, bits: ArrayLike) -> Array:
        return self.model.log_prob(params, bits)

    def _likelihood_order(self, params: Params, samples: Array) -> Array:
        if hasattr(self.model, "log_prob"):
            return self.log_prob(params, samples)
        return -jnp.abs(samples - samples.mean(0)).sum(1)  # The medoid stands in for the mode.

    def _draws_first(self, blank: Data) -> bool:
        return not isinstance(self.model, Model) and self._shapes_after_init(blank) is not None

    def _tables(self) -> None:
        return None

    @contextlib.contextmanager
    def _users_code(self) -> Iterator[None]:
        """Run it as it would outside a job, unless it reads the fitness, which may have 64 bits."""
        mode = contextlib.nullcontext() if self._declares("fitness") else users_mode()
        with own_changes(self.model), mode:
            yield

    def _declares(self, name: str) -> bool:
        return name in inspect.signature(self.model.fit).parameters

    def _call_sample(self, key: Array, params: Params, count: int) -> Array:
        with self._users_code():
            bits = self.model.sample(key, params, count)
        if jnp.ndim(bits) != 2 or len(bits) != count:
            raise ValueError(
                f"{type(self.model).__name__}.sample must return bits of shape "
                f"[{count}, num_bits], got {jnp.shape(bits)}."
            )
        return jnp.asarray(bits)

    def _call_fit(self, key: Array, data: Data) -> Params:
        """Call `fit` with the extras that it declares. Copies of real points fill other places."""
        weights = jnp.ones(data.points.size, bool) if data.real is None else data.real
        data = data.filled()
        available = {
            "weights": weights.astype(jnp.float32) if data.weights is None else data.weights,
            "fitness": data.score and data.score.values,
            "sense": data.score.sense if data.score else "max",
            "params": data.previous,
        }
        extras = {name: value for name, value in available.items() if self._declares(name)}
        bits = unpack(data.points)
        with self._users_code():
            return _as_arrays(self.model.fit(key, bits, **extras))

    def _own_init(self, model: Any, key: Array, blank: Data) -> Params:
        with self._users_code():
            shape = blank if isinstance(model, Model) else blank.points.num_bits
            return _as_arrays(model.init(key, shape))

    def _shapes_after(self, blank: Data, previous: Params) -> Params:
        """Return the shapes that a fit would give. It is only traced."""
        data = blank.replace(previous=previous)
        return jax.eval_shape(lambda data: self._call_fit(jax.random.key(0), data), data)

    def _shapes_after_init(self, blank: Data) -> Params | None:
        """As `_shapes_after`, from the model's `init`; None unless that gives what `fit` gives.

        A method of that name may well have another purpose, so it is tried on a copy.
        """
        try:
            names = list(inspect.signature(self.model.init).parameters)
        except (AttributeError, TypeError, ValueError):
            return None
        if len(names) < 2 or not re.search("key|rng", names[0]):
            return None
        try:
            spare = copy.copy(self.model)
            first = jax.eval_shape(lambda: self._own_init(spare, jax.random.key(0), blank))
            later = self._shapes_after(blank, first)
            if jax.tree.map(jnp.shape, first) == jax.tree.map(jnp.shape, later):
                return later
            reason = "its result and that of fit differ in structure or shape"
        except Exception as error:
            reason = f"trying it raised {error!r}"
        if names[1] == "num_bits":
            name = type(self.model).__name__
            warnings.warn(f"{name}.init is not used: {reason}.", RuntimeWarning, stacklevel=2)
        return None


@functools.partial(bounded_jit, effort=0)
def _fit_and_sample(model: PlainModel, blank: Data) -> tuple[list[Array], Array | int]:
    """Return the parameters' leaves and a sample; or nothing, if the user would see the calls."""
    key, size = jax.random.key(0), blank.points.size

    def trial() -> list[Array]:
        score = jax.tree.map(lambda x: (1 + jnp.arange(size) % 7).astype(x.dtype), blank.score)
        points, real = uniform(key, blank.points.num_bits, size), jnp.ones(size, bool)
        data = Data(points, None, score, model.init(key, blank), real, jnp.bool_(True))
        params = model.fit_packed(key, data)
        return [*jax.tree.leaves(params), model._call_sample(key, params, size)]

    if (traced := jax.make_jaxpr(trial)()).effects:
        return [], 0
    *leaves, bits = jaxpr_as_fun(traced)()
    return leaves, bits


def _as_arrays(params: Params) -> Params:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), params)


def _cast(params: Params, like: Params) -> Params:
    return jax.tree.map(lambda leaf, other: jnp.asarray(leaf, other.dtype), params, like)


def _is_zero(params: Params) -> Array:
    """Whether all the numbers in `params` are 0. Keys are left out."""
    leaves = jax.tree.leaves(params)
    numbers = [x for x in leaves if not jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)]
    return ~jnp.asarray([leaf.any() for leaf in numbers], bool).any()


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
