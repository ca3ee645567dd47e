"""The structure learners of BOA, hBOA, eCGA and DEUM: planted structures, slow versions, a peer."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy.special import entr, gammaln

from jaxeda import bits as packed, models
from jaxeda.models import marginal_product
from jaxeda.models.base import Data
from jaxeda.models.learning import edge_search
from tests import reference

BLOCKS = [{0, 4, 7}, {1, 2}, {3, 5, 6, 8}]


def planted(seed, size=3000):
    """The bits of a block copy a hidden one, each with its own noise. Bit 9 is alone."""
    rng = np.random.default_rng(seed)
    bits = (rng.random((size, 10)) < np.linspace(0.03, 0.2, 10)).astype(np.int32)
    for block in BLOCKS:
        bits[:, sorted(block)] ^= rng.random((size, 1)) < 0.25
    return bits


def k2(column):
    return gammaln(column.sum() + 1) + gammaln((1 - column).sum() + 1) - gammaln(len(column) + 2)


def grow_slowly(bits, tables, cost, max_parents):
    """Split a single leaf at a time or, for full `tables`, all of a variable's leaves at once."""
    n, graph = bits.shape[1], nx.empty_graph(bits.shape[1], nx.DiGraph)
    leaves, narrowest = [[bits] for _ in range(n)], np.inf

    def halves(leaf, parent):
        return [leaf[leaf[:, parent] == value] for value in (0, 1)]

    while True:
        steps = []
        for child, parent in itertools.permutations(range(n), 2):
            if nx.has_path(graph, child, parent) or len({*graph.pred[child], parent}) > max_parents:
                continue
            gains = [
                sum(k2(half[:, child]) for half in halves(leaf, parent)) - k2(leaf[:, child]) - cost
                for leaf in leaves[child]
            ]
            options = (
                [(sum(gains), range(len(gains)))]
                if tables
                else [(g, [i]) for i, g in enumerate(gains)]
            )
            steps += [(gain, child, parent, chosen) for gain, chosen in options]
        gain, child, parent, chosen = max(steps, key=lambda step: step[0])
        if gain <= 1e-9:
            return graph, leaves, narrowest
        narrowest = min(narrowest, gain - max(0, sorted(step[0] for step in steps)[-2]))
        graph.add_edge(parent, child)
        leaves[child] = [
            part
            for i, leaf in enumerate(leaves[child])
            for part in (halves(leaf, parent) if i in chosen else [leaf])
        ]


@pytest.mark.parametrize("tables", [True, False], ids=["boa", "hboa"])
def test_the_greedy_search_is_the_slow_one(key, tables):
    model = models.BayesianNetwork(max_parents=2) if tables else models.DecisionTrees()
    compared = 0
    for seed in range(8):
        bits, cost = planted(seed, 700), model.penalty * np.log(700) / 2
        graph, leaves, narrowest = grow_slowly(bits, tables, cost, model.max_parents)
        if narrowest < 0.005:  # Scores are rounded to 1/256.
            continue
        params, compared = model.fit(key, bits), compared + 1
        assert set(params.to_networkx().edges) == set(graph.edges)
        assert params.capped == tables
        likelihood = -sum(
            len(leaf) * (entr(leaf[:, v].mean()) + entr(1 - leaf[:, v].mean()))
            for v, own in enumerate(leaves)
            for leaf in own
            if len(leaf)
        )
        assert model.log_prob(params, bits).sum() == pytest.approx(likelihood, rel=1e-5)
    assert compared >= 2


@pytest.mark.parametrize(
    "model",
    [models.BayesianNetwork(penalty=1), models.DecisionTrees(), models.MarginalProduct()],
    ids=type,
)
def test_planted_blocks_are_recovered(key, model):
    params = model.fit(key, planted(0))
    graph = params.to_networkx().to_undirected()
    assert sorted(nx.connected_components(graph), key=min) == [*BLOCKS, {9}] and not params.capped


def test_a_cap_holds_and_is_remembered(key):
    for model, most in (
        (models.MarginalProduct(max_group_size=3), 2),
        (models.DecisionTrees(max_splits=1), 1),
    ):
        params = model.fit(key, planted(0))
        assert params.capped and (params.network.contexts >= 0).sum(1).max() == most
        constant = np.zeros((3000, 10))
        assert (
            model.fit(key, constant, params=params).capped and not model.fit(key, constant).capped
        )


def test_description_lengths():
    bits, groups = (
        planted(1, 500),
        np.array([[0, 4, 7, -1, -1], [9, -1, -1, -1, -1], [1, 2, 3, 5, 6]]),
    )
    lengths = marginal_product.description_lengths(Data(packed.pack(bits)), groups) / 256
    tables = [reference.frequencies(bits, group[group >= 0]) for group in groups]
    exact = [500 * entr(t).sum() / np.log(2) + (t.size - 1) * np.log2(501) for t in tables]
    np.testing.assert_allclose(lengths, exact, atol=0.1)


def test_deum_recovers_a_planted_energy_and_samples_it(key):
    rng, pairs = np.random.default_rng(0), {(0, 1): 1, (1, 2): -1, (3, 5): 1}
    bits = rng.integers(0, 2, (20_000, 6))
    energy = sum(j * (2 * bits[:, a] - 1) * (2 * bits[:, b] - 1) for (a, b), j in pairs.items())
    energy = energy + (2 * bits[:, 4] - 1) / 2
    best, model = (
        np.argsort(energy)[:6000],
        models.MarkovNetwork(significance=1, final_temperature=1, sweeps=30),
    )
    params = model.fit(key, bits[best], fitness=energy[best], sense="min")
    weights = {(a, b): w for a, b, w in params.to_networkx().edges(data="weight")}
    assert weights.keys() == pairs.keys() and params.fields.argmax() == 4
    for pair, sign in pairs.items():  # The logarithm bends the energy a little.
        assert weights[pair] / params.fields[4] == pytest.approx(2 * sign, rel=0.3)
    probabilities = np.exp(model.log_prob(params, reference.all_points(6)))
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    counts = np.bincount(reference.point_index(model.sample(key, params, 20_000)), minlength=64)
    reference.assert_follows(counts, probabilities)
    assert model.replace(max_edges=2).fit(key, bits[best], fitness=energy[best]).capped


def test_statistics_agree_with_pateda(key):
    pytest.importorskip("pateda")
    from bayes_nets.scoring import K2ScoringMethod
    from pateda.learning.umda import LearnUMDA
    from pateda.learning.utils.mutual_information import compute_pairwise_mi

    bits, values = planted(2, 400), np.full(10, 2)
    theirs = LearnUMDA(alpha=1).learn(0, 10, values, bits, np.zeros(400)).parameters
    ours = models.Independent(pseudo_counts=2).fit(key, bits).probabilities
    np.testing.assert_allclose(ours, np.array(theirs)[:, 1], rtol=1e-6)

    points = packed.pack(bits)
    nats = models.learning.skeleton.dependence(models.base.Data(points)) / (2 * 400)
    for i, j in itertools.combinations(range(10), 2):
        assert nats[i, j] / np.log(2) == pytest.approx(
            compute_pairwise_mi(bits, i, j, 2, 2), abs=1e-5
        )

    scorer, leaves = (
        K2ScoringMethod(alpha=2),
        packed.patterns.pattern_masks(points, np.array([[5]]))[0],
    )
    gains = edge_search.split_scorer(points)(np.int32(3), leaves).sum(0) / edge_search.SCALE
    for parent in (0, 6, 8):
        after, before = (
            scorer.local_score(3, parents, bits, values) for parents in ([5, parent], [5])
        )
        assert gains[parent] == pytest.approx(after - before, abs=0.03)
