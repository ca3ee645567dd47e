"""Categories, ranges and subsets: their layout, their models, and every way in."""

import collections
import itertools

import chex
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import entr

import jaxeda
from experiments import categories
from jaxeda import Encoding, Status, bits, models, problems
from tests import reference

MIXED = Encoding.categorical(4, [3, 5, 2, 6])
EVERY_MIXED = np.array(list(np.ndindex(3, 5, 2, 6)))
NAMED = Encoding(depth=range(1, 6), kernel=["rbf", None, 1.0], rate=(0.1, 1, True))


def assert_drawn_from(points, everyone, chances):
    """A chi-squared test, with one false alarm in a thousand."""
    found = collections.Counter(map(tuple, np.asarray(points).tolist()))
    counts, possible = np.array([found[tuple(x)] for x in everyone.tolist()]), chances > 0
    assert counts[possible].sum() == len(points)
    expected = chances[possible] / chances.sum() * len(points)
    assert stats.chisquare(counts[possible], expected).pvalue > 1e-3


def test_the_layout_is_gray_code_and_batches_go_both_ways():
    def gray(position, width):
        return [int(digit) for digit in format(position ^ position >> 1, f"0{width}b")]

    expected = [np.hstack([*map(gray, point, (2, 3, 1, 3))]) for point in EVERY_MIXED]
    np.testing.assert_array_equal(MIXED.encode(EVERY_MIXED), expected)
    np.testing.assert_array_equal(jax.jit(MIXED.decode)(np.array(expected)), EVERY_MIXED)
    points = [{"depth": 5, "kernel": None, "rate": True}, {"depth": 1, "kernel": 1.0, "rate": 1}]
    assert repr(NAMED.decode(NAMED.encode(points))) == repr(points)
    np.testing.assert_array_equal(
        NAMED.encode(pd.DataFrame(points, dtype=object)), NAMED.encode(points)
    )
    wide = Encoding(k=range(10**9))
    assert wide.decode(wide.encode({"k": 987_654_321})) == {"k": 987_654_321}


def test_a_pair_that_is_no_bounds_is_two_categories():
    encoding = Encoding(a=[20.0, 80.0], b=("x", "y"), c=(False, True), d=np.array([1, 2]), e=bool)
    assert encoding.num_bits == 5 and Encoding(encoding.variables) == encoding
    assert encoding.permuted([3, 0]).variables == {"d": (1, 2), "a": (20.0, 80.0)}


@pytest.mark.parametrize(
    "values, told, position",
    [
        (np.linspace(0, 1, 11), 0.3, 3),
        (np.linspace(0, 1, 11), np.float32(0.7), 7),
        (np.linspace(0, 1, 11, dtype=np.float32), 0.3, 3),
        (np.arange(-1, 1, 0.1), 0, 10),
        (np.logspace(-20, 0, 21), 1e-19 * (1 + 1e-15), 1),
        ([None, "3", 3], 0.1 * 3 * 10, 2),
        ([0.3, 0.1 + 0.2], 0.1 + 0.2, 1),
        (range(2**30), 2.0**30 - 1, 2**30 - 1),  # Comparing each in turn would take minutes.
        (range(9, 0, -3), 0.1 * 3 * 10, 2),
        (np.linspace(0, 1, 11), 0.3001, None),
        (np.logspace(-20, 0, 21), 1.4e-20, None),
        (np.logspace(-20, 0, 21), 0, None),
        ([1e9, 2e9], 1e9 + 1, None),
        ([1e9 + 0.5, 2e9], 1e9 + 1.5, None),
        ([10**18, 1], 10**18 + 1, None),
        *((range(2**30), told, None) for told in (2**24 + 0.5, -1.0, np.nan, np.inf, "1", None)),
    ],
)
def test_numbers_are_matched_within_rounding_and_no_further(values, told, position):
    if position is not None:
        assert Encoding(a=values).to_positions({"a": told}) == [position]
    else:
        with pytest.raises(ValueError, match="a must be one of"):
            Encoding(a=values).encode({"a": told})


def test_a_traced_float_goes_to_the_nearest_value():
    encoding = Encoding(a=np.linspace(0, 1, 11), b=range(0, 9, 3))
    assert jax.jit(encoding.to_positions)({"a": 0.2999999, "b": 5.999999}).tolist() == [3, 2]


def test_encodings_are_equal_only_if_their_points_are_interchangeable():
    def encodings():
        return [
            Encoding(a=[0, 1], b=range(3)),
            Encoding(b=range(3), a=[0, 1]),
            Encoding(c=[0, 1], b=range(3)),
            Encoding(a=[1, 0], b=range(3)),
            Encoding(a=[0.0, 1.0], b=range(3)),
            Encoding(a=bool, b=range(3)),
            Encoding(a=[0, 1], b=[0, 1, 2]),
            Encoding(a=[0, 1], b=range(1, 4)),
            Encoding(a=[None, {"k": [np.arange(2)]}]),
            Encoding(a=[None, {"k": [np.arange(3)]}]),
            Encoding({0: [0, 1], 1: [0, 1, 2]}),
            Encoding.categorical(2, [2, 3]),
            Encoding.categorical(2, [3, 2]),
            Encoding.categorical(4, 2),
            Encoding.subset(4, 2),
            Encoding.subset(4, 3),
        ]

    first, again = encodings(), encodings()
    assert [[a == b for a in first] for b in again] == np.eye(len(first), dtype=bool).tolist()
    places = {encoding: place for place, encoding in enumerate(first)}
    assert [places[encoding] for encoding in again] == [*range(len(first))]


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: MIXED.encode([0, 5, 0, 0]), r"no value 5, at \[1\]"),
        (lambda: MIXED.encode([0, 0.5, 0, 0]), "no value 0.5"),
        (lambda: Encoding.subset(4, 2).encode([1, 1, 1, 0]), "must have 2 ones, not 3"),
        (lambda: Encoding(temp=(20.0, 80.0)), r"ambiguous.*the list \[20.0, 80.0\].*Interval"),
        (lambda: Encoding(depth=(1, np.int8(9))), "ambiguous"),
        (lambda: Encoding(w=np.zeros((4, 4), bool)), r"ambiguous.*tolist.*categorical\(16, "),
        (lambda: Encoding(w=np.zeros(4, bool)), "ambiguous"),
        (lambda: Encoding(w=np.array(3)), "ambiguous"),
        (lambda: Encoding.subset(4, 4), "size must be at most 3"),
        (lambda: Encoding.categorical(3, [2, 2]), "one number or 3"),
        (lambda: problems.potts({(0, 3): np.eye(2)}, np.eye(2)), "on 4 variables"),
        (
            lambda: problems.scramble(problems.from_function(sum, Encoding.subset(4, 2)), 1),
            "no sub",
        ),
        (
            lambda: models.Transformed(models.BayesianNetwork()).fit(
                jax.random.key(0), EVERY_MIXED, encoding=MIXED
            ),
            "BayesianNetwork models bits",
        ),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


@pytest.mark.parametrize("kind", [jaxeda.RandomSearch, jaxeda.TreeEDA, jaxeda.IFCA])
def test_the_first_points_are_even_and_have_no_spare_code(key, kind):
    algorithm, subsets = kind(population_size=9000), reference.all_points(7)
    for encoding, everyone in (
        (MIXED, EVERY_MIXED),
        (Encoding.subset(7, 3), subsets[subsets.sum(1) == 3]),
    ):
        x = np.asarray(algorithm.ask(key, algorithm.init(key, encoding))[0])
        np.testing.assert_array_equal(encoding.encode(encoding.decode(x)), x)
        assert_drawn_from(encoding.decode(x), everyone, np.ones(len(everyone)))


def correlated(count=300):
    rng = np.random.default_rng(0)
    x = rng.integers(0, [3, 5, 2, 6], (count, 4))
    x[:, 1] = np.where(rng.random(count) < 0.7, x[:, 3] % 5, x[:, 1])
    x[:, 0] = np.where(rng.random(count) < 0.5, x[:, 1] % 3, x[:, 0])
    x[:, 2] = np.where(rng.random(count) < 0.4, x[:, 3] % 2, x[:, 2])
    return x


def test_the_tree_is_chow_and_lius(key):
    x = correlated()

    def shares(*columns):
        table = np.zeros([(3, 5, 2, 6)[c] for c in columns])
        np.add.at(table, tuple(x[:, columns].T), 1 / len(x))
        return table

    graph = nx.Graph()
    for i, j in itertools.combinations(range(4), 2):
        shared = entr(shares(i)).sum() + entr(shares(j)).sum() - entr(shares(i, j)).sum()
        graph.add_edge(i, j, weight=shared)
    tree, chances = nx.maximum_spanning_tree(graph), np.ones(len(EVERY_MIXED))
    for i, j in tree.edges:
        chances *= shares(i, j)[EVERY_MIXED[:, i], EVERY_MIXED[:, j]]
    for i, degree in tree.degree:
        chances /= shares(i)[EVERY_MIXED[:, i]] ** (degree - 1)
    with pytest.raises(TypeError, match="Mine models bits"):
        type("Mine", (models.Tree,), {"__module__": __name__})().fit(key, x, encoding=MIXED)
    params = models.Tree().fit(key, x, encoding=MIXED)
    assert isinstance(params, models.CategoricalParams)
    assert nx.utils.edges_equal(params.to_networkx().to_undirected().edges, tree.edges)
    np.testing.assert_allclose(np.exp(models.Tree().log_prob(params, EVERY_MIXED)), chances, 1e-4)


@pytest.mark.parametrize(
    "model",
    [models.Independent(), models.Tree(margin=0.1), models.Incremental(pseudo_counts=9)],
    ids=type,
)
def test_samples_follow_log_prob_and_invalid_rows_have_no_weight(key, model):
    x = correlated()
    params = model.fit(key, x, fitness=np.where(x[:, 0] == 2, np.nan, 1), encoding=MIXED)
    chances = np.exp(np.float64(model.log_prob(params, EVERY_MIXED)))
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    assert_drawn_from(model.sample(key, params, 50_000), EVERY_MIXED, chances)
    if type(model) is models.Independent:
        counts = np.bincount(x[x[:, 0] < 2, 3])
        np.testing.assert_allclose(params.probabilities[3], counts / counts.sum(), 1e-5)


@pytest.mark.parametrize(
    "encoding, point, expected",
    [
        (
            MIXED,
            [2, 0, 1, 3],
            [x for x in EVERY_MIXED.tolist() if np.sum(np.not_equal(x, [2, 0, 1, 3])) == 1],
        ),
        (
            Encoding.subset(5, 2),
            [0, 1, 0, 0, 1],
            [x for x in reference.all_points(5).tolist() if sum(x) == 2 and x[1] + x[4] == 1],
        ),
        (Encoding(k=range(20)), {"k": 9}, [{"k": k} for k in (0, 1, 5, 7, 8, 10, 11, 13, 17, 19)]),
        (Encoding.categorical(3, 2), [1, 0, 1], [[0, 0, 1], [1, 1, 1], [1, 0, 0]]),
    ],
    ids=["categories", "swaps", "steps", "flips"],
)
def test_a_sweep_of_moves_comes_to_each_neighbour_once(key, encoding, point, expected):
    space, here = encoding.space, bits.pack(encoding.encode([point]))
    sweep = space.sweep(key)
    near, differs = jax.vmap(lambda i: space.neighbours(here, sweep, i))(
        jnp.arange(space.num_moves)
    )
    found = np.asarray(jax.vmap(bits.unpack)(near))[np.asarray(differs)]
    assert sorted(found.tolist()) == sorted(encoding.encode(expected).tolist())


@pytest.mark.parametrize(
    "algorithm", [jaxeda.Auto(), jaxeda.HillClimber(), jaxeda.UMDA(margin=0.02)], ids=type
)
def test_every_evaluated_subset_has_its_size(algorithm):
    weights, sizes = np.random.default_rng(0).permutation(24), set()

    def f(x):
        sizes.update(x.sum(1).tolist())
        return x @ weights

    problem = problems.from_python(f, Encoding.subset(24, 5), batched=True, optimum=105)
    assert jaxeda.solve(problem, algorithm).success.all() and sizes == {5}


def test_a_small_space_is_used_up_and_results_give_its_points(tmp_path):
    calls, start = [], {"depth": 2, "kernel": None, "rate": True}

    def f(point):
        calls.append(repr(point))
        return point["depth"] + (point["kernel"] is None) + (point["rate"] is True)

    result = jaxeda.solve(problems.from_python(f, NAMED), initial_bits=[start])
    assert len(calls) == len(set(calls)) == result.evaluations == 45 and calls[0] == repr(start)
    assert result.status == Status.CONVERGED and "'kernel': None" in str(result)
    result.save(tmp_path / "result")
    for each in result, jaxeda.load(tmp_path / "result"):
        assert repr(each.best_point) == repr([start | {"depth": 5}])
        assert each.to_dataframe().depth.tolist() == [5]
    assert not problems.from_python(f, NAMED, noisy=True).context.is_listed


def test_a_listed_subset_is_numbered_one_to_one():
    space = Encoding.subset(9, 4).space
    points = space.listing()
    assert (points.sum(1) == 4).all() and space.index(bits.pack(points)).tolist() == [*range(126)]


@pytest.mark.parametrize("algorithm", [jaxeda.GOMEA(), jaxeda.PBIL(margin=0.1)], ids=type)
def test_named_variables_in_jax_with_a_wide_range_and_constraints(algorithm):
    space = Encoding(k=range(10**6), rate=[0.5, 2.0, 8.0], even=bool)
    best = jaxeda.minimize(
        lambda x: jnp.abs(x["k"] - 654_321) + x["rate"],
        space,
        violation=lambda x: 1 - x["rate"],
        repair=lambda x: x | {"even": x["k"] % 2 == 0},
        algorithm=algorithm,
        max_evaluations=3000,
    ).best_point[0]
    assert best["even"] == (best["k"] % 2 == 0) and best["rate"] >= 2
    assert abs(best["k"] - 654_321) <= (0 if isinstance(algorithm, jaxeda.GOMEA) else 1000)


def test_potts_and_colouring_are_their_sums_shuffled_too():
    rng, x = np.random.default_rng(0), np.array(list(np.ndindex(3, 3, 3)))
    couplings, fields = rng.integers(-9, 9, (3, 3, 3, 3)), rng.normal(size=(3, 3))
    pairs = [(i, j) for i in range(3) for j in range(3)]
    sums = sum(couplings[i, j, x[:, i], x[:, j]] for i, j in pairs) + fields[range(3), x].sum(1)
    np.testing.assert_allclose(problems.potts(couplings, fields).evaluate(x), sums, 1e-5)
    path = problems.shuffle(problems.colouring({("a", "b"): 1, ("b", "c"): 5}, 3), seed=3)
    a, b, c = (x[:, path.labels.index(node)] for node in "abc")
    assert path.labels != tuple("abc") and (path.evaluate(x) == (a == b) + 5 * (b == c)).all()
    shuffled = problems.shuffle(
        problems.from_function(lambda x: x @ jnp.array([1, 10, 100, 1000]), MIXED)
    )
    order = [shuffled.space.counts.index(count) for count in (3, 5, 2, 6)]
    assert shuffled.evaluate(np.array([2, 4, 1, 5])[np.argsort(order)]) == 5142


def test_auto_solves_a_chain_by_its_pairs_and_steps_as_it_runs(key):
    fields, tables, best = categories.chain(np.random.default_rng(0), 1, 12, 8)
    problem = problems.potts(
        {(i, i + 1): t for i, t in enumerate(tables)}, fields, "max", optimum=best
    )
    result = jaxeda.solve(
        problem, seeds=4, max_evaluations=3000, keep_state=True, max_seconds=np.inf
    )
    assert result.success.all() and (result.state.memory.states[1].memory.search.stage == 1).any()
    np.testing.assert_allclose(problem.evaluate(result.best_point), best, 1e-5)
    algorithm = jaxeda.TreeEDA(population_size=50)
    state = jaxeda.init(key, problem, algorithm, initial_bits=result.best_point)
    chex.assert_trees_all_close(
        jaxeda.step(key, state, problem, algorithm)[0].best_fitness, best, rtol=1e-5
    )


def test_a_small_space_resumes_exactly_and_can_be_asked_beyond_its_end(key, tmp_path):
    table, algorithm = jnp.asarray(np.random.default_rng(0).permutation(16)), jaxeda.GOMEA()
    problem = problems.from_function(
        lambda x: table[4 * x[1] + x[2] + 2 * x[3]], Encoding.categorical(4, [1, 4, 2, 2])
    )
    options = {"seeds": 4, "keep_state": True}
    for budget in range(9, 15):
        resumed = jaxeda.solve(
            problem, algorithm, max_evaluations=budget, checkpoint=tmp_path / "a", **options
        )
    unbroken = jaxeda.solve(
        problem, algorithm, max_evaluations=14, checkpoint=tmp_path / "b", **options
    )
    chex.assert_trees_all_equal(resumed, unbroken)
    state = unbroken.best_run().state
    _, state = algorithm.ask(
        key, state.replace(record=state.record.replace(seen=np.ones(16, bool)))
    )
    assert state.wanted.any()
