"""Probability tables over a few variables, which may differ from run to run.

A table is flat, float32 `[entries]`, and comes with its variables, int32 `[k]`. `Domains` gives its
shape. Over bits, an entry's index is their values read as a binary number, the first highest.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.scatter import scatter_sum
from jaxeda.bits import count_patterns
from jaxeda.bits.packed import gather
from jaxeda.bits.patterns import all_patterns
from jaxeda.models.base import Data
from jaxeda.models.categorical import digits
from jaxeda.models.domains import BITS, Domains, entry_indices, ordered_sum, strides


def uniform_tables(variables: Array, domains: Domains) -> Array:
    """Return the uniform distributions `[..., entries]` over `variables` `[..., k]`."""
    counts = domains.counts_of(variables)
    possible = jnp.all(all_patterns(domains.radices[: counts.shape[-1]]) < counts[..., None, :], -1)
    return possible / counts.prod(-1, keepdims=True).astype(jnp.float32)


def empirical_tables(
    data: Data, variables: Array, pseudo_counts: float | Array, domains: Domains = BITS
) -> Array:
    """Return the frequencies `[..., entries]` of `variables` `[..., k]`.

    `pseudo_counts` imaginary, uniformly random points join the data, so the tables still agree.
    """
    counts, total = _count(data, variables.reshape(-1, variables.shape[-1]), domains), data.total
    if data.weights is None:  # The points that are not real were counted as the first pattern.
        counts -= jnp.where(jnp.arange(counts.shape[-1]) == 0, data.points.size - total, 0)
    prior = jnp.where(total > 0, jnp.float32(pseudo_counts), 1)
    counts = counts.reshape(*variables.shape[:-1], counts.shape[-1])
    return (counts + prior * uniform_tables(variables, domains)) / (total + prior)


def project(
    table: Array, variables: Array, onto: Array, domains: Domains, shape: tuple[int, ...] = ()
) -> Array:
    """Return the marginal on the variables shared with `onto` `[m]`, as a table over `onto`.

    The result is constant along the rest of `onto`. A `shape` replaces that of the `domains`.
    """
    same, own = _matches(variables, onto), domains.radices[: len(variables)]
    values = all_patterns(shape or domains.radices[: len(onto)])
    indices = jnp.sum(values * jnp.sum(same * strides(own)[:, None], 0), 1)
    marginal = _sum_out(table, ~same.any(1), domains)
    if len(set(own)) == 1:
        return gather(marginal, indices)
    lengths = jnp.where(same, np.array(own, np.int32)[:, None], own[0]).min(0)
    return jnp.where((values < lengths).all(1), marginal.take(indices, mode="clip"), 0)


def absorb(
    table: Array, variables: Array, source: Array, source_variables: Array, domains: Domains
) -> Array:
    """Scale `table` so that it has `source`'s marginal on the variables that they share.

    That is one step of IPF if the source is a given marginal, and a message if it is a neighbour.
    """
    old, new = shared_marginals(table, variables, source, source_variables, domains)
    return rescale(table, old, new)


def shared_marginals(
    table: Array, variables: Array, other: Array, other_variables: Array, domains: Domains
) -> tuple[Array, Array]:
    """Return each table's marginal on the variables that they share, both over `variables`."""
    own = _sum_out(table, ~_matches(variables, other_variables).any(1), domains)
    return own, project(other, other_variables, variables, domains)


def rescale(table: Array, old: Array, new: Array) -> Array:
    """Return `table * new / old`, with 0 / 0 as 0. Dividing first cannot overflow."""
    return table / jnp.where(old > 0, old, 1) * new


def _count(data: Data, variables: Array, domains: Domains) -> Array:
    """Return float32 `[m, entries]`: the points, or weights, at each pattern of `[m, k]`."""
    if data.space is None:
        return count_patterns(data.points, variables, data.weights)
    width, positions = variables.shape[1], digits(data.space).read(data.points).T
    indices = entry_indices(positions, variables, domains.radices[:width])
    counted = jnp.ones(data.points.size, jnp.int32) if data.weights is None else data.weights
    return jnp.float32(jax.vmap(lambda i: scatter_sum(counted, i, domains.size(width)))(indices))


def _matches(variables: Array, others: Array) -> Array:
    return (variables[:, None] == others) & (others >= 0)


def _sum_out(table: Array, dropped: Array, domains: Domains) -> Array:
    """Sum over the variables that `dropped` `[k]` marks, keeping the table's shape.

    Each round treats the first variable and moves it to the back.
    """

    def fold(radix: int, table: Array, drop: Array) -> tuple[Array, None]:
        rows = table.reshape(radix, -1)
        return jnp.where(drop, ordered_sum(rows, 0), rows).T.ravel(), None

    for radix, axes in itertools.groupby(range(len(dropped)), domains.radices.__getitem__):
        table = lax.scan(functools.partial(fold, radix), table, dropped[np.array([*axes])])[0]
    return table
