"""Learning trees and polytrees, against NetworkX and one-at-a-time NumPy versions."""

import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from scipy.special import softmax

from jaxeda import problems
from jaxeda.bits import pack
from jaxeda.models import Polytree, Tree
from jaxeda.models.base import Data
from jaxeda.models.learning import orientation
from jaxeda.models.learning.skeleton import dependence
from tests import reference

N = 24


def random_skeleton(rng):
    """Anything from a star to a path, with the root anywhere."""
    order, lean = rng.permutation(N), rng.choice([0.1, 1, 8])
    links = np.full(N, -1, np.int32)
    links[order[1:]] = order[(np.arange(1, N) * rng.random(N - 1) ** lean).astype(int)]
    return links, nx.Graph((v, link) for v, link in enumerate(links.tolist()) if link >= 0)


def as_arcs(links, chosen):
    arcs = [*enumerate(links.tolist()), *((link, v) for v, link in enumerate(links.tolist()))]
    return {arc for arc, taken in zip(arcs, chosen.tolist(), strict=True) if taken}


def noisy_chain(seed, size, n):
    rng = np.random.default_rng(seed)
    flips = rng.random((size, n)) < rng.uniform(0.1, 0.5, n)
    return (flips.cumsum(1) % 2)[:, rng.permutation(n)].astype(np.int32)


@pytest.mark.parametrize("weighted", [False, True])
def test_dependence_is_the_g_statistic(weighted):
    bits = noisy_chain(0, 333, 7)
    bits[:, 0], bits[:, 1] = 1, bits[:, 2] & bits[:, 3]
    weights = np.random.default_rng(0).random(333).astype(np.float32) if weighted else None
    scores = jax.jit(dependence)(Data(pack(bits), weights))
    exact = [
        [reference.mutual_information(bits, i, j, weights) for j in range(7)] for i in range(7)
    ]
    total = weights.sum() if weighted else 333
    np.testing.assert_allclose(scores, 2 * total * np.array(exact), rtol=1e-4, atol=1e-4)
    assert weighted or not scores[0].any()


def test_the_tree_is_a_maximum_spanning_tree_with_the_datas_frequencies(key):
    for seed in range(5):
        bits, complete = noisy_chain(seed, 500, 9), nx.Graph()
        for i, j in itertools.combinations(range(9), 2):
            complete.add_edge(i, j, weight=reference.mutual_information(bits, i, j))
        params = Tree().fit(key, bits)
        graph = params.to_networkx()
        assert nx.is_arborescence(graph)
        assert set(nx.maximum_spanning_tree(complete).edges) == {
            tuple(sorted(e)) for e in graph.edges
        }
        p = np.exp(Tree().log_prob(params, reference.all_points(9)))
        for edge in graph.edges:
            fitted = reference.frequencies(reference.all_points(9), edge, p)
            np.testing.assert_allclose(fitted, reference.frequencies(bits, edge), atol=1e-5)


@pytest.mark.parametrize("column", [[0] * 10, [0, 1] * 5], ids=["constant", "copies"])
def test_ties_are_broken_at_random(key, column):
    bits = np.tile(np.array(column)[:, None], 8)
    links = jax.vmap(lambda key: Tree().fit(key, bits).parents[:, 0])(jax.random.split(key, 4000))
    used = np.zeros((8, 8))
    np.add.at(used, (np.arange(1, 8), links[:, 1:]), 1)
    counts = (used + used.T)[np.triu_indices(8, 1)]  # Each of 28 pairs is among the 7 equally.
    reference.assert_standard_normal((counts - 1000) / np.sqrt(4000 * 0.25 * 0.75))


@pytest.mark.parametrize("max_parents", [1, 2, 3, 9])
def test_orientation(key, max_parents):
    @jax.jit
    def orient(key, links, costs):
        first = orientation.orient_colliders(links, costs, max_parents)
        last = orientation.orient_rest(key, links, first, max_parents)
        parents = orientation.list_parents(links, last, max_parents)
        return first, last, parents, orientation.ancestral_order(links, last)

    rng = np.random.default_rng(max_parents)
    for trial in range(150):
        links, skeleton = random_skeleton(rng)
        costs = np.triu(rng.permutation(N * N).reshape(N, N), 1)
        costs = np.where(costs + costs.T < rng.choice([20, 200, 1000]), costs + costs.T, np.inf)
        keys = np.minimum(costs, orientation.NEVER).astype(np.int32)
        first, last, parents, order = orient(jax.random.fold_in(key, trial), links, keys)
        forced, arcs = as_arcs(links, first), as_arcs(links, last)
        assert forced == reference.colliders(skeleton, costs, max_parents) and forced <= arcs
        assert arcs == {(p, v) for v, row in enumerate(parents.tolist()) for p in row if p >= 0}
        position = np.argsort(order)
        assert all(position[tail] < position[head] for tail, head in arcs)

        heads, rest = {head for _, head in forced}, skeleton.copy()
        rest.remove_edges_from(forced)
        unavoidable = sum(max(0, len(heads & piece) - 1) for piece in nx.connected_components(rest))
        new_heads = [head for _, head in arcs - forced]
        dropped = [edge for edge in rest.edges if not {edge, edge[::-1]} & arcs]
        assert len(new_heads) == len(set(new_heads))
        assert len(heads.intersection(new_heads)) + len(dropped) == unavoidable
        assert all((parents[np.array(edge), -1] >= 0).any() for edge in dropped)


def test_equal_costs_still_give_a_polytree():
    rng, orient = np.random.default_rng(0), jax.jit(orientation.orient_colliders)
    for _ in range(30):
        links, _ = random_skeleton(rng)
        graph = nx.DiGraph(list(as_arcs(links, orient(links, np.zeros((N, N), np.int32), 3))))
        assert nx.is_directed_acyclic_graph(graph)
        assert {degree for _, degree in graph.in_degree} - {0} in ({2}, {3}, {2, 3})


def test_free_edges_point_away_from_a_uniformly_random_root(key):
    links, none = np.array([-1, 0, 1, 1, 3], np.int32), np.zeros(10, bool)

    def root(key):
        arcs = orientation.orient_rest(key, links, none, 3)
        return orientation.list_parents(links, arcs, 1).argmin()

    roots = jax.jit(jax.vmap(root))(jax.random.split(key, 5000))
    reference.assert_follows(np.bincount(roots), np.ones(5))


@pytest.mark.parametrize("sampler", ["mes", "pls"])
def test_first_polytree5_is_recovered_from_its_boltzmann_distribution(key, sampler):
    points, model = reference.all_points(5), Polytree(sampler=sampler, sweeps=100)
    boltzmann = softmax(2 * np.asarray(problems.first_polytree5(5).evaluate(points), float))
    params = model.fit(key, points, weights=10_000 * boltzmann)
    assert set(params.to_networkx().edges) == {(0, 2), (1, 2), (2, 4), (3, 4)}
    if sampler == "pls":
        np.testing.assert_allclose(np.exp(model.log_prob(params, points)), boltzmann, atol=2e-4)
