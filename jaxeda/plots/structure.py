"""What a model has learned, from one run's parameters: `result.best_run().state.params`."""

from typing import Any

import numpy as np

from jaxeda._core import graphs
from jaxeda.models.base import network_of
from jaxeda.plots.axes import or_new, plain

_FILL, _ACCENT = "#dbe9f6", "#fdd9b5"


def network(params: Any, ax: Any = None, *, labels: Any = None) -> Any:
    """Draw the graph of a tree, a polytree or any other network. Needs NetworkX.

    Variables with several parents stand out. `labels` names the variables.
    """
    graph, ax, nx = _part(params, "to_networkx", "a graph")(), or_new(ax), graphs.networkx()
    if labels is not None and len(labels) < len(graph):
        raise ValueError(
            f"Expected {len(graph)} labels: a long variable has a node for each digit."
        )
    meets = [graph.is_directed() and graph.in_degree(node) > 1 for node in graph]
    names = {node: node if labels is None else plain(labels[node]) for node in graph}
    size = min(300, 9000 // max(1, len(graph)))
    colours = [_ACCENT if meeting else _FILL for meeting in meets]
    nx.draw(
        graph,
        _layout(graph),
        ax,
        labels=names,
        node_color=colours,
        node_size=size,
        font_size=size**0.5 / 2,
        edge_color="dimgray",
    )
    return ax


def junction_tree(params: Any, ax: Any = None) -> Any:
    """Draw the cliques of `Polytree`'s or `Factorized`'s parameters, or of a `JunctionTree`.

    Each edge shows the variables that its cliques share. Needs NetworkX.
    """
    is_tree = hasattr(params, "cliques")
    tree = params if is_tree else _part(params, "junction_tree", "a junction tree")
    graph, ax, nx = tree.to_networkx(), or_new(ax), graphs.networkx()
    for node in list(graph):  # A clique inside its neighbour adds nothing.
        own = graph.nodes[node]["variables"]
        if hosts := [other for other in graph[node] if own <= graph.nodes[other]["variables"]]:
            nx.contracted_nodes(graph, hosts[0], node, self_loops=False, copy=False)
    places, size = _layout(graph), min(9, 36 / len(graph) ** 0.5)
    nx.draw_networkx_edges(graph, places, ax=ax, edge_color="dimgray")
    for a, b, separator in graph.edges(data="separator"):
        _write(ax, (places[a] + places[b]) / 2, separator, 0.8 * size, color="white", pad=0.1)
    for node, variables in graph.nodes(data="variables"):
        _write(ax, places[node], variables, size, color=_FILL, pad=0.4)
    ax.set_axis_off()
    return ax


def transformation(params: Any, ax: Any = None) -> Any:
    """Show I-FCA's maps as one matrix: a new bit is the XOR of the old ones marked in its row.

    On categories, a row marks the old variables that the new one is a function of.
    """
    maps, ax = graphs.one_run(_part(params, "maps", "XOR maps"), 2), or_new(ax)
    inner = getattr(network_of(params.inner), "probabilities", None)
    matrix = np.eye(1 + np.max(maps, initial=0) if inner is None else len(inner), dtype=bool)
    combine, kind = (np.logical_or, "variable") if params.variables else (np.logical_xor, "bit")
    for j, k in maps[: int(params.num_maps)]:
        matrix[j] = combine(matrix[j], matrix[k])
    return _show(ax, matrix, xlabel=f"{kind} of x", ylabel=f"{kind} of y")


def linkage(params: Any, ax: Any = None) -> Any:
    """Show which bits `Auto` or `GOMEA` copies together, or `ECGA` samples together.

    Two bits are the darker, the smaller the first set that holds both.
    """
    if hasattr(params, "groups"):
        groups = np.array(graphs.one_run(params.groups, 1))
        return _show(or_new(ax), groups[:, None] == groups, xlabel="bit", ylabel="bit")
    sets = _part(params, "sets", "a linkage tree")()
    n = len(params.masks) // 2
    closeness = np.zeros((n, n))
    for members in reversed(sets):
        closeness[np.ix_(members, members)] = 1 - np.log(len(members)) / np.log(n + 1)
    return _show(or_new(ax), closeness, xlabel="bit", ylabel="bit")


def _part(params: Any, name: str, what: str) -> Any:
    if not hasattr(params, name):
        raise TypeError(
            f"{type(params).__name__} does not have {what}. Solve with keep_state=True, and pass "
            "result.best_run().state.params."
        )
    return getattr(params, name)


def _layout(graph: Any) -> dict[Any, np.ndarray]:
    """Place nodes by their distances in the graph, with separate pieces a few edges apart."""
    nx = graphs.networkx()
    lengths = dict(nx.shortest_path_length(graph.to_undirected()))
    apart = 2 + max((max(row.values()) for row in lengths.values()), default=0) / 2
    distances = {a: {b: lengths[a].get(b, apart) for b in graph} for a in graph}
    return nx.kamada_kawai_layout(graph, distances)


def _write(ax: Any, place: np.ndarray, variables: Any, size: float, color: str, pad: float) -> None:
    box = {"boxstyle": f"round,pad={pad}", "color": color}
    text = " ".join(map(str, sorted(variables)))
    ax.text(*place, text, size=size, ha="center", va="center", bbox=box)


def _show(ax: Any, matrix: np.ndarray, **labels: str) -> Any:
    ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.locator_params(integer=True)
    ax.set(**labels)
    return ax
