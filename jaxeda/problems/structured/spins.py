"""What users give as an Ising model's fields, matched to its spins."""

import numbers
import warnings
from collections.abc import Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks
from jaxeda.problems.structured.graphs import Graph, is_dictionary, is_pair
from jaxeda.problems.structured.terms import finite


def refuse_dimod_order(couplings: Any, fields: Any, labels: object) -> None:
    """Refuse `ising(h, J)`. Spins may be named by pairs, as on a grid, so keys alone do not say."""
    if is_dictionary(couplings):
        swapped = fields is not None and not all(map(is_pair, couplings))
        if not swapped and isinstance(fields, Mapping) and fields and all(map(is_pair, fields)):
            nodes = {node for pair in couplings for node in pair}
            joins_keys = any(end in couplings for pair in fields for end in pair)
            unlike = not any(map(is_pair, nodes)) and (labels is None or labels is False)
            swapped = nodes.isdisjoint(fields) and (joins_keys or unlike)
    else:
        is_list = isinstance(couplings, list | tuple) and all(map(np.isscalar, couplings))
        swapped = fields is not None and (is_list or getattr(couplings, "ndim", 2) == 1)
    if swapped:
        raise ValueError(
            "ising takes the couplings {(i, j): J} first, and then the fields {i: h}. These seem "
            "to be in dimod's order, whose sign is the opposite too: use "
            "problems.from_dimod(dimod.BinaryQuadraticModel.from_ising(h, J)). "
            "If the spins are named by pairs, list them in labels=."
        )


def further_spins(couplings: Any, fields: Any) -> list[Hashable]:
    """Return the spins that the fields name, which a dictionary of couplings need not."""
    if isinstance(fields, Mapping):
        return list(fields)
    if not (has_names(fields) and is_dictionary(couplings)):
        return []
    nodes = {node for pair in couplings if is_pair(pair) for node in pair}
    related = not nodes or not nodes.isdisjoint(fields.index) or _numbers([*nodes, *fields.index])
    return list(fields.index) if related else []


def has_names(fields: Any) -> bool:
    """Whether it is a pandas Series with an index of its own."""
    is_series = hasattr(fields, "iloc") and fields.ndim == 1
    return is_series and list(fields.index) != list(range(len(fields)))


def field_vector(graph: Graph, fields: Any, couplings: Any, is_ordered: bool) -> Any:
    """Return the field `[n]` of each bit. If `is_ordered`, the user has said which bit is which."""
    n, nodes = graph.num_nodes, graph.labels or range(graph.num_nodes)
    if has_names(fields):
        if not fields.index.is_unique:
            twice = fields.index[fields.index.duplicated()].tolist()[0]
            raise ValueError(f"There are two fields for {twice!r}.")
        # The rows of a bare matrix have no names that others could be matched to.
        if graph.labels is not None or len(fields) != n or set(fields.index) == set(nodes):
            fields = dict(fields.items())
    if isinstance(fields, Mapping):
        known = dict.fromkeys(nodes, 0)
        if unknown := [node for node in fields if node not in known]:
            raise ValueError(f"There is a field for {unknown[0]!r}, which is not a node.")
        fields, is_ordered = list((known | dict(fields)).values()), True
    fields = fields if checks.is_traced(fields) else finite("Fields", fields)
    if fields.shape != (n,):
        raise ValueError(f"Expected a field for each of {n} spins, got shape {fields.shape}.")
    if is_ordered or graph.labels is None or not _numbers(nodes):
        return fields
    names = np.array(nodes)
    if np.array_equal(np.sort(names), np.arange(n)) and not hasattr(couplings, "columns"):
        return fields[names]
    if np.any(names[1:] < names[:-1]):
        raise ValueError(
            "The spins' numbers are not in order, so a vector of fields may follow either order. "
            "Give fields={spin: h}, or the order in labels=."
        )
    return fields


def with_fields(graph: Graph, fields: Any) -> Graph:
    """Add a further spin, coupled to each of the others by minus its entry of `fields` `[n]`."""
    n = graph.num_nodes
    if fields is None:
        return graph._replace(num_nodes=n + 1)
    xp: ModuleType = jnp if checks.is_traced(fields) or checks.is_traced(graph.weights) else np
    fields = fields.astype(int) if fields.dtype.kind in "biu" else fields
    bonds = np.stack([np.arange(n), np.full(n, n)], 1)
    return Graph(n + 1, np.concatenate([graph.pairs, bonds]), xp.append(graph.weights, -fields))


def warn_of_loops(graph: Graph) -> None:
    """Say that a spin's coupling to itself is not its field."""
    if checks.is_traced(graph.weights):
        return
    loops = graph.pairs[(graph.pairs[:, 0] == graph.pairs[:, 1]) & (graph.weights != 0), 0]
    if len(loops):
        name = (graph.labels or range(graph.num_nodes))[loops[0]]
        warnings.warn(
            f"Spin {name!r} is coupled to itself ({len(loops):,} in all), which only adds a "
            "constant, since s * s is 1. Give a field in fields=, or a constant in offset=.",
            stacklevel=3,
        )


def _numbers(nodes: Sequence[Hashable]) -> bool:
    return all(isinstance(node, numbers.Integral) and not isinstance(node, bool) for node in nodes)
