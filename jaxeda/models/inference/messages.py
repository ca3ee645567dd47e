"""Message passing on a junction tree: exact inference, and IPF along a closed tour."""

import functools
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks
from jaxeda._core.padding import resized
from jaxeda.models.domains import Domains
from jaxeda.models.inference.junction_tree import JunctionTree, padded
from jaxeda.models.inference.proportional_fitting import MAX_ENTRIES, Fit, check_tables
from jaxeda.models.tables import absorb, project, shared_marginals, uniform_tables


def pass_messages(
    tree: JunctionTree, subsets: Sequence[Sequence[int]], potentials: Sequence[Any]
) -> Fit:
    """Find every clique's marginal under the normalised product of `potentials`.

    Messages go from the leaves to the root and back. Pure: jit it, or vmap it over `potentials`.

    Args:
        tree: has each subset within a clique; static.
        subsets: the variables of each potential; static.
        potentials: for each subset, non-negative numbers with an axis for each variable, as long as
            the tree's count of its values.

    Returns:
        The tables `[C, entries]`, and the most by which neighbours differ on their separator.

    >>> subsets = [[0, 1], [1, 2]]
    >>> tree = JunctionTree.covering(subsets)
    >>> tables, _ = pass_messages(tree, subsets, [[[3, 1], [0, 0]], [[1, 0], [0, 1]]])
    >>> tree.marginal(tables, [2]).tolist()
    [0.75, 0.25]
    """
    return _infer(tree, *_by_clique("potentials", tree, subsets, potentials))


def tree_ipf(
    tree: JunctionTree,
    subsets: Sequence[Sequence[int]],
    marginals: Sequence[Any],
    *,
    sweeps: int = 10,
) -> Fit:
    """As `ipf`, for variables that are too many for one table: keep a table for each clique.

    Each sweep is a closed tour of the tree, which fits each clique that it visits to its own
    marginals and sends a message to the next. Arguments are as in `pass_messages`.

    Returns:
        The tables `[C, entries]`, and the largest error in a marginal or a separator.
    """
    sweeps = checks.integer("sweeps", sweeps)
    return fit_on_tour(tree, *_by_clique("marginals", tree, subsets, marginals), sweeps)


def pairs_within(cliques: Array) -> Array:
    """Return int32 `[C, k (k - 1) / 2, 2]`: all pairs in each of the `cliques` `[C, k]`."""
    return jnp.asarray(cliques)[:, np.array(list(combinations(range(cliques.shape[1]), 2)))]


@functools.partial(jax.jit, static_argnames="sweeps")
def fit_on_tour(tree: JunctionTree, subsets: Array, marginals: Array, sweeps: int) -> Fit:
    """As `tree_ipf`, given each clique's own `subsets` `[C, m, s]` and `marginals`.

    Here the tree may be traced. On a tour, a clique does not change between its last message along
    an edge and the reply, so its own marginal serves as the separator's old table.
    """
    cliques, stops = tree.cliques, _closed_tour(tree.parents)

    def visit(tables: Array, move: tuple[Array, Array]) -> tuple[Array, None]:
        here, there = move
        table = _sweep(tree.domains, tables[here], cliques[here], subsets[here], marginals[here])
        return _send(tree, tables.at[here].set(table), here, there), None

    def tour(tables: Array, _: None) -> tuple[Array, None]:
        return lax.scan(visit, tables, (stops, jnp.roll(stops, -1)))[0], None

    start = uniform_tables(tree.cliques, tree.domains).astype(marginals.dtype)
    tables, error = _distribute(tree, lax.scan(tour, start, length=sweeps)[0])
    return Fit(tables, jnp.maximum(error, _misfit(tree, tables, subsets, marginals)))


def fit_apart(tree: JunctionTree, subsets: Array, marginals: Array, sweeps: int) -> Fit:
    """As `fit_on_tour`, fitting all cliques at once and sending no messages."""
    each = jax.vmap(functools.partial(_sweep, tree.domains))

    def sweep(tables: Array, _: None) -> tuple[Array, None]:
        return each(tables, tree.cliques, subsets, marginals), None

    tables, _ = lax.scan(sweep, uniform_tables(tree.cliques, tree.domains), length=sweeps)
    return Fit(tables, _misfit(tree, tables, subsets, marginals))


def _sweep(
    domains: Domains, table: Array, clique: Array, subsets: Array, marginals: Array
) -> Array:
    def fit(table: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
        return absorb(table, clique, *given, domains), None

    return lax.scan(fit, table, (marginals, subsets))[0]


def _misfit(tree: JunctionTree, tables: Array, subsets: Array, marginals: Array) -> Array:
    each = jax.vmap(jax.vmap(functools.partial(_difference, tree.domains), (None, None, 0, 0)))
    return each(tables, tree.cliques, marginals, subsets).max()


@jax.jit
def _infer(tree: JunctionTree, subsets: Array, potentials: Array) -> Fit:
    cliques = tree.cliques

    def multiply(tables: Array, index: Array, factor: Array, variables: Array) -> Array:
        product = tables[index] * project(factor, variables, cliques[index], tree.domains)
        return tables.at[index].set(product / product.sum())

    def collect(step: Array, tables: Array) -> Array:
        """Complete a clique, whose children are done, and tell its parent."""
        index = len(cliques) - 1 - step

        def include(slot: Array, tables: Array) -> Array:
            return multiply(tables, index, potentials[index, slot], subsets[index, slot])

        tables = lax.fori_loop(0, subsets.shape[1], include, tables)
        variables = jnp.where(index > 0, cliques[index], -1)
        return multiply(tables, jnp.maximum(tree.parents[index], 0), tables[index], variables)

    start = uniform_tables(tree.cliques, tree.domains).astype(potentials.dtype)
    return _distribute(tree, lax.fori_loop(0, len(cliques), collect, start))


def _distribute(tree: JunctionTree, tables: Array) -> Fit:
    """Send messages from the root outwards, and measure what disagreement is left."""
    cliques, parents = tree.cliques, jnp.maximum(tree.parents, 0)
    tables = lax.fori_loop(1, len(cliques), lambda i, t: _send(tree, t, parents[i], i), tables)
    differences = jax.vmap(functools.partial(_difference, tree.domains))
    return Fit(tables, differences(tables, cliques, tables[parents], cliques[parents]).max())


def _send(tree: JunctionTree, tables: Array, source: Array, target: Array) -> Array:
    message = tables[source], tree.cliques[source]
    return tables.at[target].set(
        absorb(tables[target], tree.cliques[target], *message, tree.domains)
    )


def _difference(
    domains: Domains, table: Array, variables: Array, other: Array, other_variables: Array
) -> Array:
    own, theirs = shared_marginals(table, variables, other, other_variables, domains)
    return jnp.abs(own - theirs).max()


def _closed_tour(parents: Array) -> Array:
    """Return the stops of a depth-first walk from the root, up to its last step back there."""
    indices = jnp.arange(len(parents), dtype=jnp.int32)

    def walk(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        here, seen = carry
        ahead = (parents == here) & ~seen
        there = jnp.where(ahead.any(), indices[ahead.argmax()], parents[here])
        return (there, seen | (indices == there)), here

    return lax.scan(walk, (indices[0], indices == 0), length=max(1, 2 * len(parents) - 2))[1]


def _by_clique(name: str, tree: JunctionTree, subsets: Any, tables: Any) -> tuple[Array, Array]:
    """Deal a user's tables out to the cliques, as `[C, m, s]` variables and `[C, m, entries]`."""
    if not isinstance(tree, JunctionTree) or checks.is_traced(tree.cliques):
        raise TypeError("Expected a JunctionTree that is not traced: let your function capture it.")
    subsets, tables = check_tables(name, subsets, tables)
    homes, domains = np.array([tree.find(subset) for subset in subsets]), tree.domains
    checks.integer("The size of a table", domains.size(tree.cliques.shape[1]), maximum=MAX_ENTRIES)
    # The last, over no variables, fills the empty places.
    variables, flat = padded([*map(domains.sorted, subsets), ()]), []
    shape = domains.radices[: variables.shape[1]]
    for subset, table in zip([*subsets, ()], [*tables, jnp.ones(())], strict=True):
        if table.shape != (wanted := domains.shape_of(subset)):
            raise ValueError(
                f"{name} over {subset} must have shape {wanted}, got {table.shape}. For variables "
                "that are not bits, give JunctionTree.covering their counts."
            )
        table = table.transpose([subset.index(v) for v in domains.sorted(subset)])
        table = table.reshape(table.shape + (1,) * (len(shape) - table.ndim))
        flat.append(resized(table, shape))
    dealt = padded([np.flatnonzero(homes == index).tolist() for index in range(len(tree.cliques))])
    return jnp.asarray(variables[dealt]), jnp.stack([table.ravel() for table in flat])[dealt]
