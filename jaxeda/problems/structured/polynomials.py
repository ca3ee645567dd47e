"""Polynomials of any order, in bits or in spins."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxeda._core.fitness_rules import Sense
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.factor_graphs import FactorGraph, Lookups, by_length
from jaxeda.problems.structured.graphs import Graph, as_graph
from jaxeda.problems.structured.rounding import summed_fields
from jaxeda.problems.structured.terms import summable

MAX_SPINS = 16
"""In one product. A search reads it as a table with an entry for each setting of them."""


def polynomial(
    terms: Mapping[Any, Any],
    sense: Sense = "min",
    *,
    optimum: float | None = None,
    tolerance: float | None = None,
    labels: Any = None,
) -> Problem:
    """Optimise a weighted sum of products of bits.

    Args:
        terms: `{(i, j, k): weight}`, with any number of variables in a key. The empty key is a
            constant, and a repeated variable counts once.
        sense, optimum, tolerance, labels: as in `qubo`.

    >>> problem = polynomial({("a", "b", "c"): -5, ("a",): 2, (): 1})
    >>> problem.labels, problem.evaluate([[1, 1, 0], [1, 1, 1]]).tolist()
    (('a', 'b', 'c'), [3, -2])
    """
    graph, bits, lengths = _products(terms, labels)
    weights, n = summable("Weights", list(terms.values())), graph.num_nodes
    soft = by_length(bits, lengths, weights, np.ones(len(lengths), bool), n)
    constant = weights[lengths == 0].sum()
    fields = summed_fields(n, sense, weights[lengths > 0], optimum, tolerance, constant)
    return FactorGraph(soft=soft, labels=graph.labels, **fields)


def spin_polynomial(
    terms: Mapping[Any, Any], labels: Any, optimum: float | None, tolerance: float | None
) -> Problem:
    """As `polynomial`, minimised over spins."""
    graph, bits, lengths = _products(terms, labels)
    if (order := lengths.max()) > MAX_SPINS:
        raise ValueError(f"A term multiplies {order} spins, and the limit is {MAX_SPINS}.")
    weights, firsts = summable("Biases", list(terms.values()), True), lengths.cumsum() - lengths

    def of_order(k: int) -> Lookups:
        """Each bit that is 1 moves on by one entry, which changes the sign."""
        scopes = bits[firsts[lengths == k, None] + np.arange(k)].astype(np.int32)
        own = weights[lengths == k]
        return Lookups(scopes, np.ones_like(scopes), np.int32((k + (own < 0)) % 2), abs(own))

    signs, varying = np.resize([1, -1], order + 2).astype(weights.dtype), weights[lengths > 0]
    both, constant = np.append(varying, -varying), weights[lengths == 0].sum()
    fields = summed_fields(graph.num_nodes, "min", both, optimum, tolerance, constant)
    lookups = {k: of_order(k) for k in np.unique(lengths).tolist()}
    return FactorGraph.of_tables(lookups, signs, labels=graph.labels, spins=True, **fields)


def _products(terms: Any, labels: Any) -> tuple[Graph, np.ndarray, np.ndarray]:
    """Return the variables as a graph's nodes, all the keys' bits in a row, and their lengths."""
    if not isinstance(terms, Mapping) or np.ndim(list(terms.values())) != 1:
        raise TypeError("terms must give one weight for each product, as in {(0, 1, 2): 5}.")
    if wrong := [key for key in terms if not isinstance(key, tuple | frozenset)]:
        raise TypeError(f"Each key must be a tuple of variables, such as (0,), got {wrong[0]!r}.")
    # A set's own order differs from process to process.
    names = [v for key in terms for v in (key if isinstance(key, tuple) else sorted(key, key=repr))]
    loops = {(name, name): 1 for name in names}
    graph = as_graph(loops, False, labels=labels)
    bit = {name: index for (name, _), index in zip(loops, graph.pairs[:, 0].tolist(), strict=True)}
    return graph, np.array([bit[name] for name in names], int), np.array([*map(len, terms)], int)
