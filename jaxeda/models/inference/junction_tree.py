"""Junction trees, and building one for given sets of variables."""

import functools
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, graphs
from jaxeda._core.pytree import Pytree
from jaxeda.models.inference.proportional_fitting import Subsets
from jaxeda.models.tables import MAX_WIDTH, project


class JunctionTree(Pytree, tag="junction-tree"):
    """A tree of cliques in which those that hold any one variable are connected.

    Tables over it are float32 `[C, 2 ** k]`, indexed by a clique's bits read as a binary number,
    the first highest and padding 0. `marginal` reads them.

    Attributes:
        cliques: int32 `[C, k]`, their variables; -1 is padding.
        parents: int32 `[C]`, each one's neighbour among those before it; -1 for the first.
    """

    cliques: Any
    parents: Any

    @staticmethod
    def covering(subsets: Sequence[Sequence[int]], num_bits: int | None = None) -> "JunctionTree":
        """Build, on the host, a tree in which each subset lies within a clique. Needs NetworkX.

        Cycles are closed by the least-fill-in heuristic. Cliques of more than 16 bits are refused.
        Each variable below `num_bits` that no subset names gets a clique of its own.

        >>> JunctionTree.covering([[0, 1], [1, 2], [2, 3], [3, 0]]).cliques.shape
        (2, 3)
        """
        subsets = checks.subsets(subsets)
        needed = 1 + max(map(max, subsets), default=0)
        num_bits = checks.optional_integer("num_bits", num_bits) or needed
        if needed > num_bits:
            raise ValueError(f"subsets name variable {needed - 1}, but there are {num_bits} bits.")
        cliques, parents = _triangulate(subsets)
        alone = [(v,) for v in sorted(set(range(num_bits)).difference(*cliques))]
        links = np.array(parents + [0] * len(alone), np.int32)
        links[0] = -1
        return JunctionTree(padded(cliques + alone), links)

    def marginal(self, tables: Array, subset: Sequence[int]) -> Array:
        """Return the marginal of variables that share a clique, with an axis for each."""
        (subset,) = checks.subsets([subset])
        home = self.find(subset)
        table = project(jnp.asarray(tables[home]), self.cliques[home], jnp.array(subset))
        return table.reshape((2,) * len(subset))

    def find(self, subset: tuple[int, ...]) -> int:
        """Return the first clique that holds all of `subset`. The tree must not be traced."""
        holds = np.isin(self.cliques, subset).sum(-1) == len(subset)
        if not holds.any():
            raise ValueError(f"No clique holds all of {subset}: build the tree with that subset.")
        return int(holds.argmax())

    def to_networkx(self) -> Any:
        """Return a `Graph` whose nodes have `variables`, and whose edges have a `separator`."""
        cliques = [frozenset(row) - {-1} for row in graphs.one_run(self.cliques, 2)]
        graph = graphs.networkx().Graph()
        graph.add_nodes_from((index, {"variables": c}) for index, c in enumerate(cliques))
        for index, parent in enumerate(np.asarray(self.parents).tolist()[1:], 1):
            graph.add_edge(parent, index, separator=cliques[parent] & cliques[index])
        return graph


def padded(subsets: Sequence[Sequence[int]]) -> np.ndarray:
    """Return int32 `[len(subsets), k]`, with -1 after each, and k at least 2."""
    width = max(2, *map(len, subsets))
    return np.array([[*subset, *[-1] * (width - len(subset))] for subset in subsets], np.int32)


@functools.lru_cache(maxsize=16)
def _triangulate(subsets: Subsets) -> tuple[list[tuple[int, ...]], list[int]]:
    """Return the maximal cliques of a chordal graph around `subsets`, and their parents."""
    if not subsets:
        return [], []
    _refuse_wide(max(map(len, subsets)))
    networkx = graphs.networkx()
    treewidth = networkx.approximation.treewidth
    graph = networkx.Graph(pair for subset in subsets for pair in combinations(subset, 2))
    graph.add_nodes_from(variable for subset in subsets for variable in subset)

    def next_to_eliminate(neighbours: dict[int, set[int]]) -> int | None:
        """Give up at the first clique that is too wide: going on could take minutes."""
        _refuse_wide(1 + min(map(len, neighbours.values())))
        variable = treewidth.min_fill_in_heuristic(neighbours)
        _refuse_wide(1 + len(neighbours.get(variable, ())))
        return variable

    _, bags = treewidth.treewidth_decomp(graph, next_to_eliminate)
    root = next(iter(bags))
    cliques, parents, home = [root], [-1], {root: 0}
    for above, bag in networkx.bfs_edges(bags, root):
        if cliques[home[above]] <= bag:
            cliques[home[above]] = bag
        if bag <= cliques[home[above]]:
            home[bag] = home[above]
        else:
            home[bag] = len(cliques)
            cliques.append(bag)
            parents.append(home[above])
    return [tuple(sorted(clique)) for clique in cliques], parents


def _refuse_wide(width: int) -> None:
    if width > MAX_WIDTH:
        raise ValueError(
            f"These subsets lead to a clique of at least {width} bits, and the limit is "
            f"{MAX_WIDTH}. Leave out some that close cycles, or let PADA2 learn a structure."
        )
