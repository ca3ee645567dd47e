"""From arrays to NetworkX, which is an extra and is imported only when it is used."""

from typing import Any

import numpy as np

from jaxeda._core import extras


def networkx() -> Any:
    """Return the module, or say how to get it."""
    return extras.require("networkx", "A graph")


def one_run(array: Any, ndim: int) -> list[Any]:
    """Return an array as nested lists, if it has no axes of seeds or instances."""
    if batch := np.shape(array)[:-ndim]:
        raise ValueError(
            f"A graph shows one run, and these parameters have leading axes {batch}: "
            "take result.best_run().state.params, or index them with jax.tree.map."
        )
    return np.asarray(array).tolist()


def from_parents(parents: Any) -> Any:
    """Return the `DiGraph` of each variable's parents `[n, k]`, where -1 is padding."""
    rows = one_run(parents, 2)
    graph = networkx().empty_graph(len(rows), networkx().DiGraph)
    graph.add_edges_from((p, child) for child, row in enumerate(rows) for p in row if p >= 0)
    return graph


class HasParents:
    """For parameters whose `parents` `[n, k]` make a directed graph."""

    def to_networkx(self: Any) -> Any:
        """Return a `DiGraph` with an edge from each parent to its child."""
        return from_parents(self.parents)
