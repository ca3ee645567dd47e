"""The Max-Cut format of Gset, rudy and Biq Mac: `n m`, then `i j weight` for each of m edges."""

import array

import numpy as np

from jaxeda._fitness import Sense
from jaxeda.problems.base import Problem
from jaxeda.problems.edges import cut_from_edges
from jaxeda.problems.formats.lines import Lines

MAX_NODES = 10_000_000
MAX_EDGES = 100_000_000


def read_maxcut(lines: Lines, instance: int, sense: Sense | None) -> Problem:
    """Read the file's one graph. Nodes count from 1, and repeated edges add up."""
    if instance != 1:
        raise lines.error(f"a Max-Cut file holds one instance, so there is no instance {instance}")
    rows = iter(lines)
    if (header := next(rows, None)) is None:
        raise lines.error("the file has no data")
    nodes, edges = lines.expect(header, "nodes edges")
    num_nodes = lines.integer("the number of nodes", nodes, 1, MAX_NODES)
    num_edges = lines.integer("the number of edges", edges, 0, MAX_EDGES)

    ends, weights = array.array("i"), list[int | float]()
    for fields in rows:
        if len(weights) == num_edges:
            raise lines.error(f"more edges than the {num_edges:,} that the header promises")
        *pair, weight = lines.expect(fields, "node node weight")
        ends.extend(lines.integer("a node", node, 1, num_nodes) - 1 for node in pair)
        weights.append(lines.real("the weight", weight))
    if len(weights) < num_edges:
        raise lines.error(f"the file ends after {len(weights):,} of {num_edges:,} edges")
    try:
        return cut_from_edges(num_nodes, np.array(ends).reshape(-1, 2), weights, sense or "max")
    except ValueError as error:
        raise ValueError(f"{lines.name}: {error}") from None
