"""Probability tables over a few bits, whose variables may differ from run to run.

A table is float32 `[2 ** k]` and comes with its variables, int32 `[k]`. An entry's index is their
bits read as a binary number, the first highest. Variable -1 is padding, and always 0.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxeda.bits import count_patterns
from jaxeda.bits.packed import gather
from jaxeda.bits.patterns import all_patterns
from jaxeda.models.base import Data

MAX_WIDTH = 16
"""The most variables in a table."""


def uniform_tables(variables: Array) -> Array:
    """Return the uniform distributions `[..., 2 ** k]` over `variables` `[..., k]`."""
    real = variables >= 0
    possible = jnp.all(real[..., None, :] | (all_patterns(real.shape[-1]) == 0), -1)
    return possible / (1 << real.sum(-1, keepdims=True)).astype(jnp.float32)


def empirical_tables(data: Data, variables: Array, pseudo_counts: float | Array) -> Array:
    """Return the frequencies `[..., 2 ** k]` of `variables` `[..., k]`.

    `pseudo_counts` imaginary, uniformly random points join the data, so the tables still agree.
    """
    counts = count_patterns(data.points, variables.reshape(-1, variables.shape[-1]), data.weights)
    total = data.count.astype(jnp.float32) if data.weights is None else data.weights.sum()
    if data.weights is None:  # The points that are not real were counted as the first pattern.
        counts -= jnp.where(jnp.arange(counts.shape[-1]) == 0, data.points.size - total, 0)
    prior = jnp.where(total > 0, jnp.float32(pseudo_counts), 1)
    counts = counts.reshape(*variables.shape[:-1], counts.shape[-1])
    return (counts + prior * uniform_tables(variables)) / (total + prior)


def project(table: Array, variables: Array, onto: Array) -> Array:
    """Return the marginal on the variables shared with `onto` `[m]`, as a table over `onto`.

    The result `[2 ** m]` is constant along the rest of `onto`.
    """
    same = _matches(variables, onto)
    places = jnp.sum(same << jnp.arange(len(variables), dtype=jnp.int32)[::-1, None], 0)
    return gather(_sum_out(table, ~same.any(1)), jnp.sum(all_patterns(len(onto)) * places, 1))


def absorb(table: Array, variables: Array, source: Array, source_variables: Array) -> Array:
    """Scale `table` so that it has `source`'s marginal on the variables that they share.

    That is one step of IPF if the source is a given marginal, and a message if it is a neighbour.
    """
    old, new = shared_marginals(table, variables, source, source_variables)
    return rescale(table, old, new)


def shared_marginals(
    table: Array, variables: Array, other: Array, other_variables: Array
) -> tuple[Array, Array]:
    """Return each table's marginal on the variables that they share, both over `variables`."""
    own = _sum_out(table, ~_matches(variables, other_variables).any(1))
    return own, project(other, other_variables, variables)


def rescale(table: Array, old: Array, new: Array) -> Array:
    """Return `table * new / old`, with 0 / 0 as 0. Dividing first cannot overflow."""
    return table / jnp.where(old > 0, old, 1) * new


def _matches(variables: Array, others: Array) -> Array:
    return (variables[:, None] == others) & (others >= 0)


def _sum_out(table: Array, dropped: Array) -> Array:
    """Sum over the variables that `dropped` `[k]` marks, keeping the table's shape.

    Each round treats the first variable and moves it to the back.
    """

    def fold(table: Array, drop: Array) -> tuple[Array, None]:
        halves = table.reshape(2, -1)
        return jnp.where(drop, halves[0] + halves[1], halves).T.ravel(), None

    return lax.scan(fold, table, dropped)[0]
