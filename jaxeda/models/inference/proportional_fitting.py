"""Iterative Proportional Fitting of one table."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks
from jaxeda.models.domains import ordered_sum
from jaxeda.models.tables import rescale

Subsets = tuple[tuple[int, ...], ...]

MAX_ENTRIES = 2**26


class Fit(NamedTuple):
    """A fitted `table`, and the `error`: the most by which one of its marginals is still off."""

    table: Array
    error: Array


def ipf(subsets: Sequence[Sequence[int]], marginals: Sequence[Any], *, sweeps: int = 10) -> Fit:
    """Find the distribution of greatest entropy that has the given marginals.

    From the uniform distribution, each sweep scales the table to each marginal in turn, taking
    0 / 0 as 0. It converges if any distribution has them all, slowly where that has empty cells.
    Pure: jit it, or vmap it over `marginals`.

    Args:
        subsets: the variables of each marginal, counted from 0; static.
        marginals: for each subset, probabilities with an axis for each of its variables, which
            may have any number of values.
        sweeps: how many times to go through them.

    Returns:
        A table with an axis for each variable, of at most 2^26 entries, and the remaining error.

    >>> table, error = ipf([[0], [1]], [[0.5, 0.5], [0.25, 0.75]])
    >>> table.tolist(), float(error)
    ([[0.125, 0.375], [0.125, 0.375]], 0.0)
    """
    subsets, marginals = check_tables("marginals", subsets, marginals)
    sizes: dict[int, int] = {}
    for subset, marginal in zip(subsets, marginals, strict=True):
        for variable, size in zip(subset, marginal.shape, strict=True):
            if sizes.setdefault(variable, size) != size:
                raise ValueError(f"Variable {variable} has {sizes[variable]} values, and {size}.")
    if max(sizes) >= len(sizes):
        missing = min(set(range(len(sizes))) - set(sizes))
        raise ValueError(f"Variables count from 0, and no subset has variable {missing}.")
    shape = tuple(sizes[variable] for variable in range(len(sizes)))
    checks.integer("The size of the table", np.prod(shape, dtype=object), maximum=MAX_ENTRIES)
    return fit_table(shape, subsets, marginals, checks.integer("sweeps", sweeps))


@functools.partial(jax.jit, static_argnames=("shape", "subsets", "sweeps"))
def fit_table(
    shape: tuple[int, ...], subsets: Subsets, marginals: Sequence[Array], sweeps: int
) -> Fit:
    """As `ipf`, unchecked. Further axes at the end of the marginals hold separate problems."""
    batch = marginals[0].shape[len(subsets[0]) :]

    def aligned(subset: tuple[int, ...], marginal: Array) -> tuple[list[int], Array]:
        others = [axis for axis in range(len(shape)) if axis not in subset]
        ascending = jnp.moveaxis(marginal, np.argsort(subset).tolist(), range(len(subset)))
        return others, jnp.expand_dims(ascending, others)

    targets = list(map(aligned, subsets, marginals))

    def sweep(table: Array, _: None) -> tuple[Array, None]:
        for others, target in targets:
            table = rescale(table, _sum_axes(table, others), target)
        return table, None

    start = jnp.full((*shape, *batch), 1 / np.prod(shape), jnp.result_type(*marginals))
    table, _ = lax.scan(sweep, start, length=sweeps)
    errors = [jnp.abs(_sum_axes(table, others) - target).max() for others, target in targets]
    return Fit(table, jnp.max(jnp.stack(errors)))


def check_tables(name: str, subsets: Any, tables: Any) -> tuple[Subsets, list[Array]]:
    """Return a user's sets of variables, and a float table with those axes for each."""
    subsets = checks.subsets(subsets)
    if not subsets or len(tables) != len(subsets):
        raise ValueError(f"Expected {name} for each of {len(subsets)} subsets, got {len(tables)}.")
    tables = [jnp.asarray(checks.rate(f"Each entry of {name}", table), float) for table in tables]
    for subset, table in zip(subsets, tables, strict=True):
        if table.ndim != len(subset):
            raise ValueError(f"{subset} needs an axis for each variable, got shape {table.shape}.")
    return subsets, tables


def _sum_axes(table: Array, axes: list[int]) -> Array:
    if len(axes) > 2:  # Many slices would take minutes to compile.
        return table.sum(axes, keepdims=True)
    return functools.reduce(ordered_sum, axes, table)
