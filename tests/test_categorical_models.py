"""Polytrees, junction trees and maps on categories, against enumeration, NumPy and SciPy."""

import itertools
import math

import chex
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy import stats
from scipy.special import entr

import jaxeda
from experiments import categories
from jaxeda import Encoding, problems
from jaxeda.models import (
    Factorized,
    Independent,
    JunctionTree,
    Polytree,
    Transformed,
    Tree,
    pass_messages,
    tree_ipf,
)
from jaxeda.models.base import Data
from jaxeda.models.learning.skeleton import dependence, seems_independent
from tests import reference
from tests.test_junction_trees import assert_is_junction_tree, cliques_of, pairs_of

COUNTS = (3, 2, 5, 4, 3)
SPACE = Encoding.categorical(len(COUNTS), COUNTS)
EVERY = np.array(list(np.ndindex(*COUNTS)))
CYCLE = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 2)]


def shares(points, variables, weights=None, counts=COUNTS):
    return reference.frequencies(points, variables, weights, counts)


def at_every(table, variables):
    return table[tuple(EVERY[:, list(variables)].T)]


def chances(model, params, points=EVERY):
    return np.exp(np.float64(model.log_prob(params, points)))


def collider(size=3000, seed=0):
    """0 -> 3 <- 1, 2 -> 3 and 3 -> 4, with noise."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, COUNTS, (size, 5))
    x[:, 3] = np.where(rng.random(size) < 0.8, (x[:, 0] + 2 * x[:, 1] + x[:, 2] // 2) // 2, x[:, 3])
    x[:, 4] = np.where(rng.random(size) < 0.7, x[:, 3] % 3, x[:, 4])
    return x


def total_entropy(points):
    return sum(entr(np.bincount(column) / len(column)).sum() for column in points.T)


def test_the_g_test_is_scipys_with_its_degrees_of_freedom():
    rng, decisions = np.random.default_rng(0), []

    @jax.jit
    def tested(x, threshold):
        data = Data(SPACE.space.write(x), space=SPACE.space)
        return dependence(data), seems_independent(data, dependence(data), threshold)

    for threshold in np.linspace(0.2, 6, 12):
        x = rng.integers(0, [3, 2, 4, 4, 3], (200, 5))  # The third never shows its last value.
        scores, is_independent = tested(x, threshold)
        for pair in itertools.combinations(range(5), 2):
            table = stats.contingency.crosstab(*x[:, pair].T).count
            g, p, *_ = stats.chi2_contingency(table, False, "log-likelihood")
            assert scores[pair] == pytest.approx(g, abs=1e-3)
            assert is_independent[pair] == (p > stats.chi2.sf(threshold, 1))
            decisions.append(is_independent[pair])
    assert 0.5 < np.mean(decisions) < 0.9


@pytest.mark.parametrize("options", [{}, {"tour": True}, {"max_parents": 4}], ids=str)
def test_mes_is_the_entropy_maximum_for_the_pairs_in_each_family(key, options):
    x, model = collider(), Polytree(sweeps=25, **options)
    params = model.fit(key, x, encoding=SPACE)
    assert sorted(params.to_networkx().edges) == [(0, 3), (1, 3), (2, 3), (3, 4)]
    pairs = pairs_of(cliques_of(params.junction_tree))
    expected = reference.maximum_entropy(COUNTS, pairs, [shares(x, pair) for pair in pairs])
    np.testing.assert_allclose(chances(model, params), expected, atol=2e-6)
    assert params.error < 1e-5 and not params.capped


def test_pls_is_the_product_of_the_weighted_conditionals(key):
    x, model = collider(), Polytree(sampler="pls")
    weights = np.random.default_rng(1).uniform(0.5, 1.5, len(x))
    params, expected = model.fit(key, x, weights, encoding=SPACE), np.ones(len(EVERY))
    graph = params.to_networkx()
    assert graph.in_degree(3) > 1
    for variable in graph:
        family = [variable, *graph.predecessors(variable)]
        joint = shares(x, family, weights)
        expected *= at_every(joint / joint.sum(0), family)
    np.testing.assert_allclose(chances(model, params), expected, atol=1e-6)


def test_fda_has_the_datas_marginals_on_its_cliques(key):
    x, model = collider(), Factorized(CYCLE)
    params = model.fit(key, x, encoding=SPACE)
    tree, p = params.junction_tree, chances(model, params)
    for clique in map(sorted, cliques_of(tree)):
        np.testing.assert_allclose(shares(EVERY, clique, p), shares(x, clique), atol=1e-6)
        np.testing.assert_allclose(tree.marginal(params.tables, clique), shares(x, clique), 1e-5)
    assert not params.capped


def test_messages_and_a_tour_against_enumeration():
    rng, tree = np.random.default_rng(0), JunctionTree.covering(CYCLE, counts=COUNTS)
    potentials = [rng.random([COUNTS[v] for v in subset]) + 0.1 for subset in CYCLE]
    p = math.prod(map(at_every, potentials, CYCLE))
    # A product of potentials is also the entropy maximum for its own marginals.
    toured = tree_ipf(tree, CYCLE, [shares(EVERY, subset, p) for subset in CYCLE], sweeps=30)
    for tables, error in pass_messages(tree, CYCLE, potentials), toured:
        assert error < 1e-5
        for clique in map(sorted, cliques_of(tree)):
            np.testing.assert_allclose(
                tree.marginal(tables, clique), shares(EVERY, clique, p), 1e-3
            )


@pytest.mark.parametrize(
    "model",
    [
        Polytree(margin=0.05),
        Polytree(sampler="pls"),
        Factorized(CYCLE, max_entropy=True, pseudo_counts=3),
        Transformed(Independent()),
        Transformed(Tree()),
    ],
    ids=["mes", "pls", "factorized", "transformed", "transformed tree"],
)
def test_samples_follow_log_prob_and_invalid_rows_count_for_nothing(key, model):
    x = collider(400)
    is_valid = x[:, 2] != 1
    params = model.fit(key, x, fitness=np.where(is_valid, 1, np.nan), encoding=SPACE)
    p = chances(model, params)
    assert p.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(p, chances(model, model.fit(key, x[is_valid], encoding=SPACE)), 1e-4)
    drawn = np.ravel_multi_index(np.asarray(model.sample(key, params, 50_000)).T, COUNTS)
    reference.assert_follows(np.bincount(drawn, minlength=len(EVERY)), p)


@pytest.mark.parametrize("model", [Polytree(), Factorized(CYCLE), Transformed(Independent())])
def test_two_values_give_the_model_of_bits(key, model):
    bits, every = np.minimum(collider(500) // [2, 1, 3, 2, 1], 1), reference.all_points(5)
    params = model.fit(key, bits, encoding=Encoding.categorical(5, 2))
    expected = chances(model, model.fit(key, bits), every)
    np.testing.assert_allclose(chances(model, params, every), expected, 1e-4)


def test_a_family_that_is_too_large_gets_fewer_parents_and_small_ones_keep_theirs(key):
    """Variable 2 has two parents of 30 values, and the bit 6 three bits."""
    counts, rng = (30, 30, 30, 2, 2, 2, 2), np.random.default_rng(0)
    x = rng.integers(0, counts, (20_000, 7))
    x[:, 2], x[:, 6] = (x[:, 0] + x[:, 1]) // 2, x[:, 3:6].sum(1) > 1
    model, space = Polytree(threshold=12), Encoding.categorical(7, counts)
    params = model.fit(key, x, encoding=space)
    graph = params.to_networkx()
    assert params.capped and params.tables.shape[1] <= 8192
    assert graph.in_degree(2) <= 1 and {0, 1} <= set(nx.all_neighbors(graph, 2))
    assert {3, 4, 5} == set(graph.predecessors(6))
    x[:, 2] = x[:, 0]
    x[:, 1] = (x[:, 2] + rng.integers(0, 2, len(x))) % 30
    assert not Polytree(threshold=0).fit(key, x, encoding=space).capped


def test_fda_thins_a_clique_that_is_too_large_and_keeps_what_fits(key):
    """Twenty values allow three variables in a table, and a 4 x 4 grid needs five."""
    edges = list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(4, 4)).edges)
    x, counts = np.random.default_rng(0).integers(0, 3, (300, 16)), (20,) * 16
    params = Factorized(edges).fit(key, x, encoding=Encoding.categorical(16, 20))
    tree = params.junction_tree
    assert params.capped and params.tables.shape[1] == 20**3
    assert_is_junction_tree(tree, 16)
    assert len(set(edges) & set(pairs_of(cliques_of(tree)))) > 15  # More than a tree could hold.
    for clique in cliques_of(tree):
        expected = shares(x, clique, counts=counts)
        np.testing.assert_allclose(tree.marginal(params.tables, clique), expected, 1e-5)


def test_a_sparse_table_keeps_its_edge_only_for_a_real_dependence(key):
    x = np.random.default_rng(0).integers(0, 32, (600, 6))
    x[:, 4] = (x[:, 1] + x[:, 4] % 3) % 32
    space = Encoding.categorical(6, 32)
    for weights in None, np.full(600, 1 / 600):
        graph = Polytree().fit(key, x, weights, encoding=space).to_networkx()
        assert [*map(set, graph.edges)] == [{1, 4}]
    maps = Transformed(Independent()).fit(key, x, encoding=space).to_networkx()
    assert [*map(set, maps.edges())] == [{1, 4}]


@pytest.mark.parametrize("counts", [COUNTS, (3, 12, 10, 2, 9), (40, 3, 35, 2, 2)], ids=str)
def test_the_first_map_is_the_best_and_the_model_is_independent_behind_the_maps(key, counts):
    rng, space = np.random.default_rng(0), Encoding.categorical(5, counts)
    x = np.column_stack([rng.choice(c, 4000, p=rng.dirichlet(np.full(c, 0.2))) for c in counts])
    hidden, x[:, 2] = (
        x.copy(),
        rng.permuted(np.tile(range(counts[2]), (40, 1)), axis=1)[x[:, 0], x[:, 2]],
    )
    model = Transformed(Independent())
    params, y = model.fit(key, x, encoding=space), x.copy()
    for (j, k), permutation in zip(params.maps, np.asarray(params.permutations), strict=True):
        y[:, j] = permutation[y[:, k], y[:, j]]
    assert params.maps[0].tolist() == [2, 0] and (y < counts).all()
    assert total_entropy(y) <= total_entropy(hidden) + 1e-6 < total_entropy(x) - 0.1
    assert -model.log_prob(params, x).mean() == pytest.approx(total_entropy(y), 1e-5)


def test_a_variable_is_freed_from_two_others_although_sorting_alone_is_ambiguous(key):
    """With one parent taken out, two values of the sum are equally common in every row."""
    space, model, excess = Encoding.categorical(3, 5), Transformed(Independent()), []
    for rng in map(np.random.default_rng, range(8)):
        hidden = rng.choice(5, (2000, 3), p=[0.9, 0.05, 0.03, 0.015, 0.005])
        hidden[:, :2] = rng.integers(0, 2, (2000, 2)) * [1, 2]
        x = np.column_stack([hidden[:, :2], hidden.sum(1) % 5])
        entropy = -model.log_prob(model.fit(key, x, encoding=space), x).mean()
        excess.append(entropy - total_entropy(hidden))
    assert max(excess) < 0.1


def test_long_ranges_are_split_and_subsets_name_whole_variables(key):
    space, rng = Encoding(a=range(100), b=["x", "y", "z"], c=bool), np.random.default_rng(0)
    points = [{"a": int(a), "b": "xyz"[a % 3], "c": a > 90} for a in rng.integers(0, 100, 200)]
    fitted = {tuple(row) for row in space.space.positions(space.encode(points)).tolist()}
    for model in Factorized([[0, 1], [0, 2]]), Polytree(), Transformed(Independent()):
        drawn = np.asarray(model.sample(key, model.fit(key, points, encoding=space), 500))
        assert drawn.shape == (500, 3) and (drawn < [100, 3, 2]).all()
        assert not isinstance(model, Factorized) or {*map(tuple, drawn.tolist())} <= fitted


@pytest.mark.parametrize(
    "counts, nodes",
    [((64, 64), 2), ((65, 3), 3), ((2,) * 30 + (20,), 31), ((2,) * 99 + (20,), 101)],
)
def test_a_variable_that_would_pad_all_others_is_split(key, counts, nodes):
    x, model = np.array([counts]) - 1, Transformed(Independent(), max_maps=1)
    params = model.fit(key, x, encoding=Encoding.categorical(len(counts), counts))
    assert len(params.inner.probabilities) == nodes and (model.sample(key, params, 3) == x).all()


def test_fda_caps_a_few_variables_with_many_digits(key):
    space = Encoding(**dict.fromkeys("abcd", range(10**6)))
    params = Factorized([range(4)]).fit(key, [dict.fromkeys("abcd", 7)], encoding=space)
    assert params.capped and params.junction_tree.cliques.shape == (20, 4)


@pytest.mark.parametrize("counts", [COUNTS, (2,) * 5])
def test_scramble_is_one_to_one_and_undoes_a_repair(counts):
    space, every = Encoding.categorical(5, counts), np.array(list(np.ndindex(*counts)))
    numbered = problems.from_function(lambda x: jnp.ravel_multi_index(x, counts, "clip"), space)
    values = problems.stack([problems.scramble(numbered, m, seed=m) for m in (9, 4)]).evaluate(
        np.stack([every, every])
    )
    np.testing.assert_array_equal(np.sort(values), np.tile(range(len(every)), (2, 1)))
    assert (values != np.arange(len(every))).mean() > 0.8
    repaired = problems.constrain(numbered, repair=lambda x: x.at[0].set(0))
    hidden = problems.scramble(numbered, 9, seed=9)
    result = jaxeda.solve(problems.scramble(repaired, 9, seed=9), jaxeda.RandomSearch(), seeds=2)
    assert (result.best_fitness == len(every) // counts[0] - 1).all()
    np.testing.assert_array_equal(hidden.evaluate(result.best_point), result.best_fitness)


@pytest.mark.optimised
@pytest.mark.parametrize(
    "algorithm, family, size, least",
    [("PADA2", "tables", 1000, 17), ("IFCA", "tables", 1000, 11), ("IFCA", "sums", 4000, 14)],
)
def test_they_solve_what_needs_a_model_of_categories(algorithm, family, size, least):
    """Each bound is 3 standard errors of 20 runs below the rate that the manual gives."""
    make = {"tables": categories.random_chain, "sums": categories.hidden_sums}[family]
    stack = problems.stack(make(np.random.default_rng(seed)) for seed in range(20))
    algorithm = getattr(jaxeda, algorithm)(population_size=size, selection_ratio=0.3)
    assert jaxeda.solve(stack, algorithm, max_generations=40).success.sum() >= least


@pytest.mark.parametrize("algorithm", [jaxeda.IFCA, jaxeda.PADA2], ids=["IFCA", "PADA2"])
def test_a_seed_runs_the_same_alone_and_padded_in_a_batch_with_x64(algorithm, x64):
    problem = problems.scramble(categories.random_chain(np.random.default_rng(0), 6, 4), 5)
    options = {"max_generations": 4, "target": np.inf, "history": True}
    batch = jaxeda.solve(problem, algorithm(population_size=90), seeds=3, **options)
    alone = jaxeda.run(jax.random.key(2), problem, algorithm(population_size=90), **options)
    chex.assert_trees_all_close(batch.history.mean_fitness[2], alone.history.mean_fitness)


def test_a_run_says_capped_and_converges():
    problem = categories.random_chain(np.random.default_rng(0), 4, 20)
    algorithm = jaxeda.FDA([range(4)], population_size=60)
    result = jaxeda.solve(problem, algorithm, target=np.inf, max_generations=200)
    assert result.capped.all() and (result.status == jaxeda.Status.CONVERGED).all()
