"""IPF, messages and the models built on them, against enumeration and an independent solver."""

import itertools
import re

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from jax import export

import jaxeda
from jaxeda import problems
from jaxeda.models import Factorized, JunctionTree, Polytree, ipf, pass_messages, tree_ipf
from tests import reference

POINTS = reference.all_points(7)
# Two cliques that share three bits: their pairs leave the separator's table open.
OVERLAPPING = [(0, 1, 2, 3), (1, 2, 3, 4), (4, 5)]


def random_distribution(seed, n=7):
    return np.random.default_rng(seed).dirichlet(np.full(2**n, 0.3))


def noisy_votes(seed):
    """Bits 3 and 6 mostly follow the majority of three others."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(0, 2, (600, 7))
    for voter, parents in [(3, [0, 1, 2]), (6, [3, 4, 5])]:
        bits[:, voter] = (bits[:, parents].sum(1) > 1) ^ (rng.random(600) < 0.15)
    return bits


def pairs_of(cliques):
    return sorted({pair for c in cliques for pair in itertools.combinations(sorted(c), 2)})


def cliques_of(tree):
    return [[v for v in clique if v >= 0] for clique in np.asarray(tree.cliques).tolist()]


def assert_is_junction_tree(tree, num_bits):
    graph = tree.to_networkx()
    assert nx.is_tree(graph) and (tree.parents < np.arange(len(graph))).all()
    for variable in range(num_bits):
        holders = [node for node, held in graph.nodes(data="variables") if variable in held]
        assert nx.is_connected(graph.subgraph(holders))


def assert_cliques_are_marginals_of(p, tree, tables):
    """In which case neighbours also agree on their separators."""
    for clique, table in zip(cliques_of(tree), np.asarray(tables), strict=True):
        expected = reference.frequencies(POINTS, clique, p).ravel()
        np.testing.assert_allclose(table.reshape(len(expected), -1)[:, 0], expected, atol=2e-5)


def test_ipf_finds_the_entropy_maximum_under_vmap():
    subsets, points = [(1, 0), (3, 1, 2), (0, 3), (2,), (0, 2)], reference.all_points(4)
    truths = [random_distribution(seed, 4) for seed in range(3)]
    marginals = [np.stack([reference.frequencies(points, s, p) for p in truths]) for s in subsets]
    tables, errors = jax.jit(jax.vmap(lambda m: ipf(subsets, m, sweeps=200)))(marginals)
    for index, table in enumerate(tables):
        exact = reference.maximum_entropy(4, subsets, [m[index] for m in marginals])
        np.testing.assert_allclose(table.ravel(), exact, atol=1e-5)
    assert errors.max() < 1e-5


def test_ipf_reports_what_is_left():
    differ, pairs = np.array([[0.05, 0.45], [0.45, 0.05]]), [(0, 1), (1, 2), (0, 2)]
    table, error = ipf(pairs, [differ] * 3)  # Three bits cannot all differ that often.
    left = max(np.abs(table.sum(axis) - differ).max() for axis in range(3))
    assert left > 0.1 and error == pytest.approx(left, abs=1e-6)


def test_ipf_takes_empty_cells_and_any_number_of_values():
    rows, columns = np.array([0.5, 0, 0.5]), np.array([0.1, 0.2, 0.7, 0])
    np.testing.assert_allclose(
        ipf([[1], [0]], [columns, rows]).table, np.outer(rows, columns), 1e-6
    )


def test_covering_trees_are_junction_trees_of_maximal_cliques():
    rng = np.random.default_rng(0)
    for _ in range(200):
        subsets = [rng.choice(12, rng.integers(1, 5), False) for _ in range(rng.integers(0, 12))]
        tree = JunctionTree.covering(subsets, 13)
        assert_is_junction_tree(tree, 13)
        cliques = list(map(set, cliques_of(tree)))
        assert all(any(set(subset) <= clique for clique in cliques) for subset in subsets)
        assert not any(a <= b for a, b in itertools.permutations(cliques, 2))


def test_messages_give_the_marginals_of_the_product():
    subsets, rng = [(0, 1), (2, 1), (2, 3, 6), (3, 0), (4, 3), (4,)], np.random.default_rng(0)
    potentials = [rng.integers(0, 9, (2,) * len(subset)) for subset in subsets]
    p = np.prod([f[tuple(POINTS[:, s].T)] for s, f in zip(subsets, potentials, strict=True)], 0)
    tree = JunctionTree.covering(subsets)
    tables, error = pass_messages(tree, subsets, potentials)
    assert_cliques_are_marginals_of(p, tree, tables)
    assert error < 1e-6
    expected = reference.frequencies(POINTS, (6, 2), p)
    np.testing.assert_allclose(tree.marginal(tables, (6, 2)), expected, atol=1e-6)


def test_a_tour_finds_the_entropy_maximum_on_a_cycle_under_vmap():
    subsets = [(i, (i + 1) % 6) for i in range(6)] + [(6, 1, 2)]
    tree, truths = JunctionTree.covering(subsets), [random_distribution(s) for s in range(2)]
    marginals = [np.stack([reference.frequencies(POINTS, s, p) for p in truths]) for s in subsets]
    tables, errors = jax.vmap(lambda m: tree_ipf(tree, subsets, m, sweeps=30))(marginals)
    for index in range(2):
        exact = reference.maximum_entropy(7, subsets, [m[index] for m in marginals])
        assert_cliques_are_marginals_of(exact, tree, tables[index])
    assert errors.max() < 1e-5
    assert tree_ipf(tree, subsets, [marginals[0][1], *(m[0] for m in marginals[1:])]).error > 0.01


def test_cliques_agree_where_that_needs_messages(key):
    truth, model = random_distribution(0), Factorized(OVERLAPPING, max_entropy=True, sweeps=30)
    truth *= np.exp(1.5 * POINTS[:, 0] * (POINTS[:, 1:4].sum(1) - 1.5) + 2 * POINTS[:, 0])
    truth *= np.exp(-1.5 * POINTS[:, 4] * (POINTS[:, 1:4].sum(1) - 2.5))
    pairs = [*pairs_of(OVERLAPPING), (6,)]
    marginals = [reference.frequencies(POINTS, pair, truth) for pair in pairs]
    exact, params = reference.maximum_entropy(7, pairs, marginals), model.fit(key, POINTS, truth)
    assert_cliques_are_marginals_of(exact, params.junction_tree, params.tables)
    np.testing.assert_allclose(np.exp(model.log_prob(params, POINTS)), exact, atol=2e-5)

    def alone(clique):
        given = [reference.frequencies(POINTS, pair, truth) for pair in pairs_of([clique])]
        return ipf(pairs_of([range(4)]), given, sweeps=100).table

    assert np.abs(alone(OVERLAPPING[0]).sum(0) - alone(OVERLAPPING[1]).sum(3)).max() > 1e-3


def test_empirical_cliques_are_the_datas_with_pseudo_counts_spread_evenly(key):
    bits, model = noisy_votes(0)[:20], Factorized(OVERLAPPING, pseudo_counts=4)
    params = model.fit(key, bits)
    counts = np.bincount(reference.point_index(bits), minlength=128) + 4 / 128
    assert_cliques_are_marginals_of(counts, params.junction_tree, params.tables)
    p = np.exp(model.log_prob(params, POINTS))
    assert_cliques_are_marginals_of(p, params.junction_tree, params.tables)


@pytest.mark.parametrize("tour", [False, True], ids=["parallel", "tour"])
def test_mes_is_the_entropy_maximum_for_the_pairs_in_each_family(key, tour):
    model, most_parents = Polytree(tour=tour, sweeps=40), 0
    for seed in range(4):
        bits = noisy_votes(seed)[:, np.random.default_rng(seed).permutation(7)]
        params = model.fit(key, bits)
        assert_is_junction_tree(params.junction_tree, 7)
        pairs = pairs_of(cliques_of(params.junction_tree))
        exact = reference.maximum_entropy(7, pairs, [reference.frequencies(bits, p) for p in pairs])
        np.testing.assert_allclose(np.exp(model.log_prob(params, POINTS)), exact, atol=1e-5)
        assert_cliques_are_marginals_of(exact, params.junction_tree, params.tables)
        assert params.error < 1e-5
        most_parents = max(most_parents, (params.parents >= 0).sum(1).max())
    assert most_parents == 3


def test_the_tour_gives_the_same_model_with_empty_cells_and_dropped_edges(key):
    points, dropped = reference.all_points(14), 0
    parallel, toured = (
        Polytree(max_parents=2, threshold=0.1, sweeps=300, tour=tour) for tour in (False, True)
    )
    for seed in range(31, 39):
        bits = np.random.default_rng(seed).integers(0, 2, (10, 14))
        a, b = parallel.fit(key, bits), toured.fit(key, bits)
        np.testing.assert_array_equal(a.parents, b.parents)
        np.testing.assert_allclose(a.tables, b.tables, atol=2e-3)
        p, q = np.exp(parallel.log_prob(a, points)), np.exp(toured.log_prob(b, points))
        assert np.abs(p - q).sum() < 0.02
        for clique in cliques_of(a.junction_tree):
            for pair in pairs_of([clique]):
                misfit = reference.frequencies(points, pair, p) - reference.frequencies(bits, pair)
                assert np.abs(misfit).max() < 2e-3
        dropped += 13 - len(a.to_networkx().edges)
    assert dropped


def test_wide_cliques_are_fitted_as_narrow_ones_are(key):
    narrow, wide = (Polytree(max_parents=k) for k in (3, 5))
    logs = [model.log_prob(model.fit(key, noisy_votes(0)), POINTS) for model in (narrow, wide)]
    np.testing.assert_allclose(*logs, atol=1e-4)


def test_pls_is_the_product_of_the_datas_conditionals(key):
    bits, model = noisy_votes(0)[:7], Polytree(sampler="pls", threshold=np.inf)
    bits[:, :3] = bits[:, 3:4] * bits[:, :3]  # Some patterns of parents cannot occur.
    params, exact, unseen = model.fit(key, bits), np.ones(128), 0
    for variable in range(7):
        parents = [p for p in params.parents[variable].tolist() if p >= 0]
        for index, point in enumerate(POINTS):
            rows = bits[(bits[:, parents] == point[parents]).all(1)]
            exact[index] *= np.mean(rows[:, variable] == point[variable]) if len(rows) else 0.5
            unseen += not len(rows)
    np.testing.assert_allclose(np.exp(model.log_prob(params, POINTS)), exact, atol=1e-6)
    assert unseen


@pytest.mark.parametrize("max_entropy", [False, True])
def test_fda_solves_a_multiply_connected_problem(max_entropy):
    glass = problems.spin_glass(4)
    algorithm = jaxeda.FDA(
        glass.pairs.rows, max_entropy=max_entropy, sweeps=2, population_size=1500
    )
    assert jaxeda.solve(glass, algorithm, seeds=8, max_generations=10).success.all()


@pytest.mark.parametrize(
    "model",
    [Polytree(sampler="pls", max_parents=5), jaxeda.models.Transformed(Polytree(tour=True))],
    ids=["wide pls", "transformed tour"],
)
@pytest.mark.parametrize("space", [10, jaxeda.Encoding.categorical(3, [3, 2, 4])], ids=str)
@pytest.mark.all_platforms
def test_other_paths_lower_for_accelerators(key, model, space):
    problem = problems.trap(10) if space == 10 else problems.from_function(jnp.sum, space)
    run = jax.vmap(lambda key: jaxeda.run(key, problem, jaxeda.EDA(model)).best_bits)
    module = export.export(jax.jit(run), platforms=["cuda", "tpu"])(jax.random.split(key))
    assert not re.search(r"custom_call @\w*callback", module.mlir_module())


def test_the_program_does_not_grow_with_the_bits(key):
    def length(n):
        fit = jax.jit(lambda bits: Polytree().sample(key, Polytree().fit(key, bits), 64))
        return len(fit.lower(jnp.zeros((64, n), jnp.int32)).as_text().splitlines())

    assert length(3000) == length(1000) < 1.05 * length(20)  # Long reductions take another stage.


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: jaxeda.FDA([range(17)]), "clique of at least 17 variables, and the limit is 16"),
        (lambda: jaxeda.FDA(problems.spin_glass(12).pairs.rows), "the limit is 16"),
        (lambda: jaxeda.FDA(nx.gnp_random_graph(400, 0.2, 0).edges), "the limit is 16"),
        (lambda: jaxeda.FDA([0, 1]), r"lists of variables, such as"),
        (lambda: jaxeda.FDA([[0, 0]]), "different variables"),
        (lambda: jaxeda.FDA([[-1]]), "at least 0"),
        (lambda: jaxeda.solve(problems.onemax(3), jaxeda.FDA([[1, 3]])), "there are 3 bits"),
        (lambda: jaxeda.PADA2(sampler="gibbs"), "'mes' or 'pls'"),
        (lambda: jaxeda.PADA2(max_parents=11), "at most 10"),
        (lambda: jaxeda.PADA2(threshold=np.nan), "threshold must be"),
        (lambda: ipf([[0, 1]], [[0.5, 0.5]]), "an axis for each variable"),
        (lambda: ipf([[0], [1]], [[0.5, 0.5]]), "each of 2 subsets, got 1"),
        (lambda: ipf([[1]], [[0.5, 0.5]]), "no subset has variable 0"),
        (lambda: ipf([[0], [0]], [[0.5, 0.5], [1]]), "has 2 values, and 1"),
        (lambda: ipf([[0]], [[1.5, -0.5]]), "at least 0"),
        (lambda: ipf([[i] for i in range(70)], [[0.5, 0.5]] * 70), "size of the table"),
        (lambda: tree_ipf(JunctionTree.covering([[0], [1]]), [[0, 1]], [np.eye(2)]), "No clique"),
        (lambda: tree_ipf(JunctionTree.covering([[0]]), [[0]], [np.ones(3)]), "their counts"),
        (lambda: JunctionTree.covering([[0]], 3, counts=[4, 4]), "a number for each variable"),
        (lambda: JunctionTree.covering([[0, 2]], counts=[4, 4]), "there are 2 variables"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
