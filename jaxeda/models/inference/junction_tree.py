"""Junction trees, and building one for given sets of variables."""

import functools
from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, graphs
from jaxeda._core.pytree import Pytree
from jaxeda.models.domains import BITS, MAX_WIDTH, Domains
from jaxeda.models.inference.proportional_fitting import Subsets
from jaxeda.models.tables import project


class JunctionTree(Pytree, tag="junction-tree"):
    """A tree of cliques in which those that hold any one variable are connected.

    Tables over it are float32 `[C, entries]`, and `marginal` reads them. On bits they have `2 ** k`
    entries, indexed by a clique's bits read as a binary number, the first highest and padding 0.

    Attributes:
        cliques: int32 `[C, k]`, their variables; -1 is padding.
        parents: int32 `[C]`, each one's neighbour among those before it; -1 for the first.
        domains: on categories, a table is a flattened array of the shape `domains.radices`.
    """

    cliques: Any
    parents: Any
    domains: Domains = BITS

    @staticmethod
    def covering(
        subsets: Sequence[Sequence[int]],
        num_bits: int | None = None,
        *,
        counts: Sequence[int] | None = None,
    ) -> "JunctionTree":
        """Build, on the host, a tree in which each subset lies within a clique. Needs NetworkX.

        Cycles are closed by the least-fill-in heuristic. Cliques of more than 16 variables are
        refused. For categories, give each variable's number of values in `counts`, in place of
        `num_bits`. Each variable that no subset names gets a clique of its own.

        >>> JunctionTree.covering([[0, 1], [1, 2], [2, 3], [3, 0]]).cliques.shape
        (2, 3)
        """
        subsets, length = checks.subsets(subsets), checks.optional_integer("num_bits", num_bits)
        if counts is not None:
            if np.ndim(counts) != 1 or length not in (None, len(counts)):
                raise ValueError(f"counts must have a number for each variable, got {counts!r}.")
            counts, length = [checks.integer("Each count", each) for each in counts], len(counts)
        needed = 1 + max(map(max, subsets), default=0)
        if length is not None and needed > length:
            kind = "bits" if counts is None else "variables"
            raise ValueError(f"subsets name variable {needed - 1}, but there are {length} {kind}.")
        cliques, parents = _triangulate(subsets)
        alone = [(v,) for v in sorted(set(range(length or needed)).difference(*cliques))]
        return assemble(cliques + alone, parents + [0] * len(alone), counts)

    def thinned(self, domains: Domains, subsets: Subsets) -> "JunctionTree":
        """Return, on the host, a tree whose cliques the smaller tables of the `domains` hold.

        Each variable in turn keeps as many of the earlier members of its clique as fit and already
        share a clique, first those that share one of the `subsets` with it.
        """
        linked = {pair for subset in subsets for pair in permutations(subset, 2)}
        cliques: list[list[int]] = []
        parents = []
        for variable, home in zip(*self.first_appearances(), strict=True):
            members = set(self.cliques[home].tolist())
            is_linked = {other: (variable, other) in linked for other in members}
            families = [[variable] for _ in cliques or [[]]]
            for family, earlier in zip(families, cliques, strict=False):
                for other in sorted(members & set(earlier), key=lambda u: not is_linked[u]):
                    if domains.holds([*family, other]):
                        family.append(other)
            merits = [(sum(is_linked[u] for u in family), len(family)) for family in families]
            parents.append(merits.index(max(merits)))
            cliques.append(families[parents[-1]])
        return assemble(cliques, parents, domains.counts)

    def first_appearances(self) -> tuple[list[int], list[int]]:
        """Return the variables as the cliques bring them in, and the clique that brings each."""
        variables, first = np.unique(self.cliques, return_index=True)
        first = np.sort(first[variables >= 0])
        return self.cliques.ravel()[first].tolist(), (first // self.cliques.shape[1]).tolist()

    def marginal(self, tables: Array, subset: Sequence[int]) -> Array:
        """Return the marginal of variables that share a clique, with an axis for each."""
        (subset,) = checks.subsets([subset])
        home, shape = self.find(subset), self.domains.shape_of(subset)
        table, clique = jnp.asarray(tables[home]), self.cliques[home]
        return project(table, clique, jnp.array(subset), self.domains, shape).reshape(shape)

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


def assemble(
    cliques: Sequence[Sequence[int]], parents: list[int], counts: Sequence[int] | None
) -> JunctionTree:
    """Make a tree on the host from ragged `cliques`, over bits or variables with `counts`."""
    domains = BITS if counts is None else Domains.covering(counts, cliques)
    links = np.array([-1, *parents[1:]], np.int32)
    return JunctionTree(padded([*map(domains.sorted, cliques)]), links, domains)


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
    _refuse_wide(1 + max(networkx.core_number(graph).values(), default=0))  # A quick lower bound.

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
            f"These subsets lead to a clique of at least {width} variables, and the limit is "
            f"{MAX_WIDTH}. Leave out some that close cycles, or let PADA2 learn a structure."
        )
