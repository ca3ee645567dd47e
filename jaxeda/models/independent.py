"""The independence model: one probability for each bit."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxeda._core import checks, graphs
from jaxeda._core.padding import Count
from jaxeda._core.pytree import Pytree
from jaxeda.bits import Packed, bernoulli, count_ones, unpack
from jaxeda.models import categorical
from jaxeda.models.base import Data, Model, Params
from jaxeda.models.categorical import CategoricalParams
from jaxeda.models.smoothing import Smoothed


class IndependentParams(Pytree, tag="independent-params"):
    """`probabilities`, float32 `[num_bits]`: the chance that each bit is 1."""

    probabilities: Array

    def to_networkx(self) -> Any:
        """Return a `DiGraph` with a node for each bit, and no edges."""
        return graphs.from_parents(self.probabilities[..., None][..., :0])


class Independent(Smoothed, Model):
    """Independent bits, each 1 with chance `(ones + pseudo_counts / 2) / (count + pseudo_counts)`.

    Args:
        pseudo_counts: how many imaginary, uniformly random points join the data; Laplace used 2.
        margin: probabilities are kept within `[margin, 1 - margin]`. Each of c categories keeps
            a chance of `2 margin / c`.

    >>> import jax
    >>> Independent().fit(jax.random.key(0), [[1, 0], [1, 1]]).probabilities.tolist()
    [1.0, 0.5]
    """

    _takes_categories = True

    def init(self, key: Array, blank: Data) -> Any:
        if blank.space is not None:
            return CategoricalParams.uniform(blank.space, (1,))
        return IndependentParams(jnp.full(blank.points.num_bits, 0.5, jnp.float32))

    def fit_packed(self, key: Array, data: Data) -> Any:
        if (space := data.space) is None:
            return self.fit_marginals(data)
        start, sets = self.init(key, data), data.value_sets
        if data.weights is None:
            counts = count_ones(sets).astype(jnp.float32)
        else:
            counts = jnp.matmul(data.weights, unpack(sets).astype(jnp.float32), precision="highest")
        tables = categorical.chances(space, counts.reshape(start.tables.shape), self.pseudo_counts)
        return start.replace(tables=categorical.within_margin(space, tables, self.margin))

    def fit_marginals(self, data: Data) -> IndependentParams:
        """As `fit_packed`, which needs no key."""
        if data.weights is None:
            ones = count_ones(data.points).astype(jnp.float32)
            zeros = data.count.astype(jnp.float32) - ones
        else:
            bits = unpack(data.points).astype(jnp.float32)
            ones, zeros = jnp.matmul(data.weights, jnp.stack([bits, 1 - bits]), precision="highest")
        prior = jnp.float32(self.pseudo_counts) / 2
        return IndependentParams(self.chance_of_one(zeros + prior, ones + prior))

    def sample_packed(self, key: Array, params: Params, count: Count) -> Packed:
        if isinstance(params, CategoricalParams):
            return params.sample(key, count)
        return bernoulli(key, params.probabilities, count)

    def log_prob(self, params: Params, bits: ArrayLike) -> Array:
        if isinstance(params, CategoricalParams):
            return params.log_prob(bits)
        p = params.probabilities
        bits = checks.bits("bits", bits, len(p))
        return jnp.where(bits == 1, jnp.log(p), jnp.log1p(-p)).sum(-1)

    def _mode(self, key: Array, params: Params) -> Array:
        if not isinstance(params, CategoricalParams):
            return params.probabilities
        likeliest = jnp.int32(params.probabilities.argmax(1))
        return unpack(categorical.from_digits(key, params.variables, likeliest[None]))[0]

    def is_collapsed(self, params: Params) -> Array:
        if isinstance(params, CategoricalParams):
            return params.is_collapsed
        return jnp.all((params.probabilities == 0) | (params.probabilities == 1), -1)
