"""Bayesian networks over variables with many values: the form in which their models are sampled.

Axes: `V` variables, of at most `C` values.
"""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import xlogy
from numpy.typing import ArrayLike

from jaxeda._core import graphs
from jaxeda._core.padding import Count, capacity_of, value_of
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import Packed, materialise, pack, random_words
from jaxeda.bits.packed import gather, put
from jaxeda.models.domains import Domains, entry_indices, ordered_sum
from jaxeda.spaces import Categories, Space
from jaxeda.spaces.encoding import ArrayEncoding

ENTROPY_UNIT = 2.0**-26  # In nats.
_MOST_IN_TABLE, _DIGIT_BITS = {True: 32, False: 256}, 4  # Of ordered and of unordered values.
_MOST_IN_SEARCH, _CHEAP_PADDING = 64, 1024  # Values of a variable, and of all once padded.


class CategoricalParams(Pytree, graphs.HasParents, tag="categorical-params"):
    """A network in which each variable is drawn given up to k earlier ones, its parents.

    It is what `Independent` and `Tree` fit on categories, and the `network` of the other models.
    There are V variables of at most C values. One that is too long for a table, such as a range of
    more than 32, is modelled as several digits of up to 4 bits, and V counts those.

    Attributes:
        variables: the space of the points.
        order: int32 `[V]`, the variables as they are drawn.
        parents: int32 `[V, k]`; -1 is padding, whose value is 0.
        tables: float32 `[V, ..., C]`, with an axis for each parent: the chance of each value given
            theirs. That is `[V, C, C]` for a tree, and `[V, 1, C]` for `Independent`.
    """

    variables: Space
    order: Array
    parents: Array
    tables: Array

    @classmethod
    def uniform(cls, space: Space, contexts: tuple[int, ...]) -> Self:
        """Return the uniform distribution, with axes of the lengths `contexts` for the parents."""
        count, radix = _even(space).shape
        tables = chances(space, jnp.zeros((count, *contexts, radix), jnp.float32), 0)
        parents = jnp.full((count, len(contexts)), -1, jnp.int32)
        return cls(space, jnp.arange(count, dtype=jnp.int32), parents, tables)

    @property
    def probabilities(self) -> Array:
        """float32 `[V, C]`: the chance of each value of a variable that has no parent."""
        return self._rows[..., 0, :]

    def sample(self, key: Array, count: Count) -> Packed:
        """Draw `count` points."""
        # Whole numbers add up the same in any batch, and a chance of 0 is never drawn.
        ends = jnp.cumsum(jnp.ceil(self._rows * 2**22).astype(jnp.int32), -1, dtype=jnp.int32)
        ends = ends.astype(jnp.uint32)
        # A variable's value is the number of these that a random word of 31 bits reaches.
        bounds = ends[..., :-1] * ((2**31 - 2) // ends[..., -1:] + 1)
        bounds = materialise(jnp.where(ends[..., :-1] < ends[..., -1:], bounds, np.uint32(2**31)))
        variables, places = jnp.indices((len(ends), capacity_of(count)))
        words = materialise(random_words(key, variables * value_of(count) + places) >> 1)

        def draw(positions: Array, variable: Array) -> tuple[Array, None]:
            own = gather(bounds, variable)
            if len(own) > 1:
                parents = gather(self.parents, variable)
                own = gather(own, entry_indices(positions, parents, self.tables.shape[1:-1]))
            drawn = jnp.sum(gather(words, variable) >= own.T, 0, dtype=jnp.int32)
            return put(positions, variable, drawn), None

        positions = lax.scan(draw, jnp.zeros(words.shape, jnp.int32), self.order)[0].T
        return from_digits(key, self.variables, positions)

    def log_prob(self, points: ArrayLike) -> Array:
        """Return `[...]` for positions `[..., length]`."""
        positions = to_digits(self.variables, points)
        flat = positions.reshape(-1, len(self.parents)).T
        given = entry_indices(flat, self.parents, self.tables.shape[1:-1])
        logs = jnp.log(jnp.asarray(self._rows)[np.arange(len(flat))[:, None], given, flat])
        return logs.sum(0).reshape(positions.shape[:-1])

    @property
    def is_collapsed(self) -> Array:
        """Whether every row of each table has the same one value."""
        return jnp.all((self._rows > 0).any(-2).sum(-1) == 1, -1)

    @property
    def _rows(self) -> Array:
        """The tables, as `[V, patterns, C]`."""
        return self.tables.reshape(*self.order.shape, -1, self.tables.shape[-1])


class ShortCategories(Categories, tag="short-categories"):
    """The same points, for a model that splits the variables with more than `longest` values."""

    longest: int = static(default=_MOST_IN_TABLE[False])


def for_pair_search(space: Space) -> Space:
    """Return the space for a model that scores all pairs of variables, and more, at every fit.

    It pads each variable to the longest, so one long variable among many short ones is split.
    """
    counts = space.counts
    longest = min(_MOST_IN_SEARCH, max(_CHEAP_PADDING, 4 * sum(counts)) // len(counts))
    return space if max(counts) <= longest else ShortCategories(counts, space.ordered, longest)


def digits(space: Space) -> Categories:
    """Split the variables that have too many values for a table into groups of their bits."""
    longest = space.longest if isinstance(space, ShortCategories) else _MOST_IN_TABLE[False]
    step = min(_DIGIT_BITS, longest.bit_length() - 1)
    if space.radices.max() <= min(longest, *_MOST_IN_TABLE.values()):
        return Categories(space.counts, (False,) * len(space.counts))
    counts: list[int] = []
    for count, is_ordered, width in zip(space.counts, space.ordered, space.widths, strict=True):
        groups = [2 ** min(step, left) for left in range(width, 0, -step)]
        counts += [count] if count <= min(longest, _MOST_IN_TABLE[is_ordered]) else groups
    return Categories(tuple(counts), (False,) * len(counts))


def widest_tables(space: Space, width: int) -> Domains:
    """Return the shape of the tables that hold any `width` of the `digits`."""
    counts = digits(space).counts
    return Domains.covering(counts, [np.argsort(counts)[-width:].tolist()])


def to_digits(space: Space, points: ArrayLike) -> Array:
    """Turn a user's positions `[..., length]` into those of the `digits` `[..., V]`."""
    return digits(space).positions(jnp.asarray(ArrayEncoding(space).encode(points)))


def from_digits(key: Array, space: Space, positions: Array) -> Packed:
    """Pack the `digits`' positions `[size, V]`. Any spare code that they spell is drawn again."""
    points = (split := digits(space)).write(positions)
    return space.legal(key, points) if len(split.counts) > len(space.counts) else points


def indicators(positions: Array, radix: int) -> Packed:
    """Return sets `[V * radix]`: those of the `positions` `[size, V]` that have each value."""
    return pack((positions[..., None] == np.arange(radix)).reshape(len(positions), -1))


def chances(space: Space, counts: Array, pseudo_counts: float | Array) -> Array:
    """Turn `counts` `[V, ..., C]` into shares, with `pseudo_counts` spread over a row's values."""
    even = _even(space).reshape(len(counts), *[1] * (counts.ndim - 2), -1)
    counts = counts + jnp.float32(pseudo_counts) * even
    total = ordered_sum(counts, -1)
    return jnp.where(total > 0, counts / total, even)


def within_margin(space: Space, tables: Array, margin: float | Array) -> Array:
    """Keep each of c values' chances `[V, rows, C]` at `2 margin / c` or more."""
    floor = materialise(2 * jnp.float32(margin) * _even(space)[:, None])
    excess = jnp.maximum(tables - floor, 0)
    shrink = (1 - 2 * jnp.float32(margin)) / jnp.maximum(ordered_sum(excess, -1), 1e-30)
    return jnp.where(margin > 0, floor + materialise(excess * shrink), tables)


def entropy_terms(counts: Array, total: Array) -> Array:
    """Return each count's `-p ln p` as an int32, in `ENTROPY_UNIT`s, so that sums are exact."""
    shares = counts.astype(jnp.float32) / jnp.maximum(total.astype(jnp.float32), 1e-30)
    return jnp.round(-xlogy(shares, shares) / ENTROPY_UNIT).astype(jnp.int32)


def chance_information(rows: Array, columns: Array, total: Array, deviations: float) -> Array:
    """Estimate the nats of mutual information that chance puts in a table of `total` points.

    The table has so many non-empty `rows` and `columns`. With e points to a cell, each degree of
    freedom adds up to `min(e ln(1 + 1 / e), 0.58) / total` to the mean, and so many standard
    `deviations` come on top. Bits get 0, since the first degree is left out.
    """
    total = jnp.maximum(total.astype(jnp.float32), 1e-30)
    expected = total / jnp.maximum(rows * columns, 1).astype(jnp.float32)
    degrees = jnp.maximum((rows - 1) * (columns - 1) - 1, 0).astype(jnp.float32)
    mean = degrees * jnp.minimum(expected * jnp.log1p(1 / expected), 0.58)
    return (mean + deviations * jnp.sqrt(mean)) / total


def pair_bytes(space: Space) -> int:
    """Estimate the memory for counting all pairs of values."""
    counts = digits(space).counts
    return 16 * (len(counts) * max(counts)) ** 2


def _even(space: Space) -> Array:
    """Return float32 `[V, C]`: the same chance for each of a variable's values."""
    counts = (split := digits(space)).radices[:, None]
    rows = jnp.asarray((np.arange(counts.max()) < counts) / counts, jnp.float32)
    return jnp.broadcast_to(rows, (len(split.counts), counts.max()))
