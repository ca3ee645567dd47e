"""Tables over variables with many values: what `Independent` and `Tree` are on categories.

Axes: `V` variables, of at most `C` values.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import xlogy
from numpy.typing import ArrayLike

from jaxeda._core import graphs
from jaxeda._core.padding import Count, capacity_of, value_of
from jaxeda._core.pytree import Pytree
from jaxeda.bits import Packed, materialise, random_words
from jaxeda.spaces import Categories, Space
from jaxeda.spaces.encoding import ArrayEncoding

_MOST_IN_TABLE, _DIGIT_BITS = {True: 32, False: 256}, 4  # Of ordered and of unordered values.


class CategoricalParams(Pytree, graphs.HasParents, tag="categorical-params"):
    """What `fit(encoding=)` gives: a forest, in which each variable is drawn given its parent.

    There are V variables of at most C values. One with more than 256 values, or a range of more
    than 32, is modelled as several digits of 4 bits, and V counts those.

    Attributes:
        variables: the space of the points.
        order: int32 `[V]`, the variables as they are drawn.
        parents: int32 `[V, 1]`, or -1.
        tables: float32 `[V, C, C]`, the chance of each value given the parent's; without a parent,
            the first row holds it. In `Independent`'s, that is the only row.
    """

    variables: Space
    order: Array
    parents: Array
    tables: Array

    @classmethod
    def uniform(cls, space: Space, with_parents: bool) -> Self:
        """Return the uniform distribution."""
        chances, count = _even(space)[:, None], len(_even(space))
        tables = jnp.repeat(chances, chances.shape[2] if with_parents else 1, 1)
        order = jnp.arange(count, dtype=jnp.int32)
        return cls(space, order, jnp.full((count, 1), -1, jnp.int32), tables)

    @property
    def probabilities(self) -> Array:
        """float32 `[V, C]`: the chance of each value of a variable that has no parent."""
        return self.tables[..., 0, :]

    def sample(self, key: Array, count: Count) -> Packed:
        """Draw `count` points."""
        # Whole numbers add up the same in any batch, and a chance of 0 is never drawn.
        ends = jnp.cumsum(jnp.ceil(self.tables * 2**22).astype(jnp.int32), -1, dtype=jnp.int32)
        variables, places = jnp.indices((len(ends), capacity_of(count)))
        words = random_words(key, variables * value_of(count) + places) >> 1

        def draw(positions: Array, variable: Array) -> tuple[Array, None]:
            parent = self.parents[variable, 0]
            own = ends[variable, jnp.where(parent >= 0, positions[parent], 0)]
            share = words[variable].astype(jnp.int32) // -(-(2**31 - 1) // own[:, -1])
            drawn = jnp.sum(own[:, :-1] <= jnp.minimum(share, own[:, -1] - 1)[:, None], 1)
            return positions.at[variable].set(drawn.astype(jnp.int32)), None

        positions = lax.scan(draw, jnp.zeros(words.shape, jnp.int32), self.order)[0].T
        split = digits(self.variables)
        points = split.write(positions)
        is_split = len(split.counts) > len(self.variables.counts)
        return self.variables.legal(key, points) if is_split else points

    def log_prob(self, points: ArrayLike) -> Array:
        """Return `[...]` for positions `[..., length]`."""
        bits = jnp.asarray(ArrayEncoding(self.variables).encode(points))
        positions, parents = digits(self.variables).positions(bits), self.parents[:, 0]
        given = jnp.where(parents >= 0, positions[..., parents], 0)
        return jnp.log(jnp.asarray(self.tables)[np.arange(len(parents)), given, positions]).sum(-1)

    @property
    def is_collapsed(self) -> Array:
        """Whether every row of each table has the same one value."""
        return jnp.all((self.tables > 0).any(-2).sum(-1) == 1, -1)


def digits(space: Space) -> Categories:
    """Split the variables that have too many values for a table into groups of their bits."""
    counts: list[int] = []
    for count, is_ordered, width in zip(space.counts, space.ordered, space.widths, strict=True):
        groups = [2 ** min(_DIGIT_BITS, left) for left in range(width, 0, -_DIGIT_BITS)]
        counts += [count] if count <= _MOST_IN_TABLE[is_ordered] else groups
    return Categories(tuple(counts), (False,) * len(counts))


def one_hot(data: Any) -> tuple[Array, Array]:
    """Return float32 `[size, V, C]` for `Data`, and the same times each point's weight."""
    split = digits(data.space)
    marks = (split.read(data.points)[..., None] == np.arange(max(split.counts))).astype(np.float32)
    weights = data.real if data.weights is None else data.weights
    return marks, marks if weights is None else marks * weights.astype(np.float32)[:, None, None]


def chances(space: Space, counts: Array, pseudo_counts: float | Array) -> Array:
    """Turn `counts` `[V, ..., C]` into shares, with `pseudo_counts` spread over a row's values."""
    even = _even(space).reshape(len(counts), *[1] * (counts.ndim - 2), -1)
    counts = counts + jnp.float32(pseudo_counts) * even
    total = counts.sum(-1, keepdims=True)
    return jnp.where(total > 0, counts / total, even)


def within_margin(space: Space, tables: Array, margin: float | Array) -> Array:
    """Keep each of c values' chances at `2 margin / c` or more, taking from the others' excess."""
    floor = materialise(2 * jnp.float32(margin) * _even(space)[:, None])
    excess = jnp.maximum(tables - floor, 0)
    shrink = (1 - 2 * jnp.float32(margin)) / jnp.maximum(excess.sum(-1, keepdims=True), 1e-30)
    return jnp.where(margin > 0, floor + materialise(excess * shrink), tables)


def information(joint: Array) -> Array:
    """Return `[V, V]`: the mutual information in the counts `[V, C, V, C]`, in nats."""
    shares = joint / jnp.maximum(joint[0, :, 0].sum(), 1e-30)
    terms = jnp.round(-xlogy(shares, shares) * 2**26).astype(jnp.int32)  # These add up exactly.
    entropies = terms.sum((1, 3), dtype=jnp.int32)
    shared = entropies.diagonal()[:, None] + entropies.diagonal() - entropies
    return jnp.maximum(shared, 0).astype(jnp.float32) / 2**26


def _even(space: Space) -> Array:
    """Return float32 `[V, C]`: the same chance for each of a variable's values."""
    counts = np.array(digits(space).counts)[:, None]
    return jnp.asarray((np.arange(counts.max()) < counts) / counts, jnp.float32)
