"""Problems built in memory mean what their input says, and succeed only at their optimum."""

import itertools
import warnings

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxeda
from jaxeda import Encoding, problems
from tests import reference

X4 = reference.all_points(4)
SPINS4 = 2 * X4 - 1


def succeeds(problem, points, target):
    """Whether each point would end a run. `test_a_run_...` ties this to `solve`."""
    tolerance = problem._tolerance_at(np.asarray(target, problem.dtype), problem.tolerance)
    shortfall = np.asarray(problem.evaluate(points)) - np.asarray(target, problem.dtype)
    return shortfall * (1 if problem.sense == "min" else -1) <= np.asarray(tolerance)


def choose(n, k, penalty, seed=0):
    """Return Q for `costs @ x + penalty ((sum x - k)^2 - k^2)`, and the costs, 0.02 apart."""
    costs = 0.5 + 0.02 * np.random.default_rng(seed).permutation(n) + 1e-3 / 3
    return penalty * (np.ones((n, n)) - 2 * k * np.eye(n)) + np.diag(costs), costs


@pytest.mark.parametrize("form", ["dense", "offset", "sparse", "max", "turned", "traced"])
def test_one_of_100_succeeds_only_at_the_cheapest(form):
    q, costs = choose(100, 1, 1e4)
    target, points = costs.min() - 1e4, np.eye(100)
    if form == "offset":
        problem, target = problems.qubo(q, offset=1e4), costs.min()
    elif form == "sparse":
        problem = problems.qubo(sparse.block_diag([q, sparse.csr_array((300, 300))]))
        points = np.eye(100, 400)
    elif form == "max":
        problem, target = problems.qubo(-q, "max"), -target
    elif form == "turned":
        problem = problems.shuffle(problems.qubo(q, "max")).with_sense("min")
        points = points[:, np.argsort(problem.order)]
    else:
        problem = (jax.jit(problems.qubo) if form == "traced" else problems.qubo)(q)
    assert problem.tolerance < 0.01
    np.testing.assert_array_equal(succeeds(problem, points, target), costs == costs.min())


def test_a_run_stops_at_the_optimum_or_within_a_given_tolerance():
    q, costs = choose(100, 1, 1e4)
    second = np.eye(100)[np.argsort(costs)[1]]
    options = {"max_evaluations": 1, "target": costs.min() - 1e4, "initial_bits": second}
    for tolerance, expected in (None, False), (0.03, True):
        problem = problems.qubo(q, tolerance=tolerance)
        result = jaxeda.solve(problem, jaxeda.RandomSearch(population_size=1), **options)
        assert result.success.tolist() == [expected]
    assert problems.maxcut([[0, 3], [3, 0]], tolerance=1.5).tolerance == 1


@pytest.mark.parametrize("seed", range(3))
def test_an_enumerated_optimum_counts_and_nothing_far_from_it(seed):
    rng, x = np.random.default_rng(seed), reference.all_points(12)
    s, noise = 2 * x - 1, np.triu(rng.normal(size=(12, 12)))
    a = rng.integers(-1, 3, 12)
    q = noise + 1e3 * (np.outer(a, a) - 2 * (seed % 3) * np.diag(a))  # Penalties that cancel.
    j, h = np.triu(noise, 1) + 1e3 * np.eye(12, k=1), noise.diagonal()
    for problem, exact in [
        (problems.qubo(q), np.einsum("pi,ij,pj->p", x, q, x)),
        (problems.ising(j, h, offset=11e3), 11e3 - np.einsum("pi,ij,pj->p", s, j, s) - s @ h),
        (problems.maxcut(-j), np.einsum("pi,ij,pj->p", x, -j - j.T, 1 - x)),
    ]:
        best = getattr(exact, problem.sense)()
        reached, gap = succeeds(problem, x, best), abs(exact - best)
        assert reached[gap < 1e-9].all() and gap[reached].max() < 0.05


def test_heavy_clauses_and_items_that_are_not_summed_do_not_widen_the_tolerance():
    x = [[0, 0], [0, 1]]
    clauses = problems.maxsat([[-1]] * 100 + [[2], [-2]], [1e5] * 100 + [0.1, 0.11])
    assert succeeds(clauses, x, 0.1).tolist() == [True, False]
    sack = problems.knapsack([1e7, 0.1], [9, 1], 1, optimum=0.1)
    assert succeeds(sack, x, 0.1).tolist() == [False, True] and sack.tolerance < 1e-6


WIDE = np.array([3 * 10**9, 2**32])


def test_wide_integers_that_do_not_wrap_are_used(request):
    def scaled(x):
        return x @ jnp.asarray(WIDE, float) + x @ np.array([0, 0])

    assert problems.from_function(scaled, 2).evaluate([1, 0]) == 3e9
    encoding = Encoding(k=range(-(2 * 10**9), 2 * 10**9 + 1, 4 * 10**9))
    assert jax.jit(encoding.decode)(np.array([1]))["k"] == 2 * 10**9
    request.getfixturevalue("x64")
    assert problems.from_function(lambda x: x @ WIDE, 2).evaluate([1, 1]) == WIDE.sum()


def test_categories_keep_their_types():
    categories = [1, 1.0, True, "sqrt", np.float32(1), (1, 2), (1.0, 2), float("nan")]
    encoding = Encoding(m=categories)
    for value in [*categories, float("1"), (float("1"), 2)]:
        assert repr(encoding.decode(encoding.encode({"m": value}))["m"]) == repr(value)
    assert repr(encoding.decode(encoding.encode({"m": np.float64(1)}))["m"]) == "1.0"


@pytest.mark.parametrize(
    "h, j",
    [
        ({}, {(0, 1): 1, (1, 2): -1}),
        ({"a": 1}, {("a", "b"): 1}),
        ([1, 0], {(0, 1): 1}),
        (np.ones(2), np.eye(2)),
        ({(0, 0): 1, (0, 1): 1}, {((0, 0), (0, 1)): 1}),
    ],
)
def test_dimods_order_is_refused(h, j):
    with pytest.raises(ValueError, match="from_dimod"):
        problems.ising(h, j)


def test_spins_may_be_named_by_pairs():
    grid = problems.ising({((0, 0), (0, 1)): 1}, {(5, 5): 2})
    assert grid.labels == ((0, 0), (0, 1), (5, 5)) and grid.evaluate([1, 1, 1]) == -3
    assert problems.ising({}, {(0, 0): 2}, labels=[(0, 0)]).evaluate([1]) == -2


@pytest.mark.filterwarnings("error")
def test_fields_are_matched_by_label():
    h, graph = np.array([1, 2, 4, 8]), nx.Graph([(0, 3), (1, 2)])
    named = nx.relabel_nodes(graph, dict(enumerate("abcd")))
    backwards, letters = pd.Series(h)[::-1], pd.Series(h, list("abcd"))[::-1]
    for couplings, fields, options in [
        (graph, h, {}),
        (graph, pd.Series(h), {}),
        (graph, backwards, {}),
        (graph, h[::-1], {"labels": [3, 2, 1, 0]}),
        (nx.to_numpy_array(graph, range(4)), backwards, {}),
        (dict.fromkeys(graph.edges, 1), backwards, {}),
        (named, letters, {}),
        (nx.to_pandas_adjacency(named), letters, {}),
        (dict.fromkeys(named.edges, 1), letters, {}),
    ]:
        problem = problems.ising(couplings, fields, **options)
        order = [{"a": 0, "b": 1, "c": 2, "d": 3}.get(v, v) for v in problem.labels or range(4)]
        energy = -SPINS4[:, 0] * SPINS4[:, 3] - SPINS4[:, 1] * SPINS4[:, 2] - SPINS4 @ h
        np.testing.assert_array_equal(problem.evaluate(X4[:, order]), energy)
    with pytest.raises(ValueError, match="which is not a node"):
        problems.ising({("a", "b"): 1}, pd.Series([1, 2], [7, 8]))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: problems.ising({(0, 0): 1, (0, 1): 1}), "Spin 0 is coupled to itself.*fields="),
        (lambda: problems.maxcut({(2433, 2463): 1}), "2,464 bits.*labels=True"),
    ],
)
def test_doubts_are_warned_of(call, message):
    with pytest.warns(UserWarning, match=message) as caught:
        call()
    assert [warning.filename for warning in caught] == [__file__]


def test_numbers_as_names():
    edges = {(2433, 2463): 1, (2463, 20240101): 2}
    with pytest.raises(ValueError, match="labels=True"):
        problems.qubo(edges)
    for build, value in (problems.qubo, 2), (problems.maxcut, 1), (problems.ising, -1):
        problem = build(edges, labels=True)
        assert problem.labels == (2433, 2463, 20240101) and problem.evaluate([0, 1, 1]) == value
    assert problems.qubo(edges, labels=[20240101, 7, 2463, 2433]).evaluate([1, 0, 1, 0]) == 2
    with pytest.raises(ValueError, match="2433 is missing"):
        problems.qubo(edges, labels=[2463, 20240101])
    with warnings.catch_warnings(action="error"):
        assert problems.maxcut({(0, 99): 1}, labels=False).num_bits == 100


@pytest.mark.parametrize("spare", [0, 8], ids=["dense", "sparse"])
def test_labels_follow_their_bits(spare):
    bonds = dict(zip(itertools.combinations("abcd", 2), [1, 2, 4, 8, 16, 32], strict=True))
    first, second = ([*order, *range(spare)] for order in ("abcd", "cadb"))
    x = np.pad(X4, ((0, 0), (0, spare)))
    for build in problems.qubo, lambda j, **labels: problems.ising(j, {"b": 64}, **labels):
        one, other = build(bonds, labels=first), build(bonds, labels=second)
        both = problems.stack([one, other])
        assert both.labels == one.labels
        np.testing.assert_array_equal(both[1].evaluate(x), one.evaluate(x))
    mixed = problems.shuffle(one, 1)
    moved = x[:, [first.index(label) for label in mixed.labels]]
    np.testing.assert_array_equal(mixed.evaluate(moved), one.evaluate(x))
    assert problems.stack([mixed, problems.shuffle(one, 2)]).labels is None
    with pytest.raises(ValueError, match="different orders"):
        problems.stack(problems.constrain(p, lambda x: x[0]) for p in (one, other))


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("bonds", [{}, {("z", 7): -1.5, (frozenset(), (0, 1)): 2, (7, (0, 1)): 3}])
def test_from_dimod_has_the_models_energy(vartype, bonds):
    dimod = pytest.importorskip("dimod")
    linear = {7: 1, "z": -2, (0, 1): 0, frozenset(): 4}
    bqm = dimod.BinaryQuadraticModel(linear, bonds, 0.25, vartype)
    problem = problems.from_dimod(bqm)
    assert problem.labels == tuple(bqm.variables) and problem.sense == "min"
    samples = SPINS4 if vartype == "SPIN" else X4
    np.testing.assert_array_equal(problem.evaluate(X4), bqm.energies((samples, problem.labels)))


def test_offsets_are_exact_and_stack():
    both = problems.stack([problems.qubo([[2]], offset=2**24 + 1), problems.qubo([[2]])])
    assert both.evaluate([1]).tolist() == [2**24 + 3, 2]


def test_a_sparse_knapsack_takes_memory_by_its_entries():
    n = 50_000
    weights = sparse.diags_array([0.1, 0.2], offsets=[0, 1], shape=(n, n))
    problem = problems.knapsack(np.ones(n), weights, np.full(n, 0.2))
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(problem)) < 40 * n
    x = np.stack([np.arange(n) % 2, np.ones(n)])
    np.testing.assert_allclose(problem.violation(x), [0, 0.1 * (n - 1)], rtol=1e-6)


def test_sparse_and_dense_knapsacks_stack():
    rng = np.random.default_rng(0)
    tables = [rng.integers(-3, 9, (m, 200)) * (rng.random((m, 200)) < 0.04) for m in (90, 3, 5)]
    forms = sparse.csr_array(tables[0]), tables[1], sparse.coo_array((5, 200))
    tables[2] *= 0
    stack = problems.stack(problems.knapsack([1] * 200, w, [4] * w.shape[0]) for w in forms)
    x = rng.integers(0, 2, (3, 40, 200))
    excess = [np.maximum(a @ w.T - 4, 0).sum(1) for a, w in zip(x, tables, strict=True)]
    np.testing.assert_array_equal(stack.violation(x), excess)


def test_functions_are_compared_by_what_they_compute():
    def build(c):
        def f(key, x):
            y = jax.nn.relu(jnp.sort(x) + jax.random.normal(key, x.shape)).at[x].add(1)
            y = jnp.linalg.solve(jnp.diag(y), jax.checkpoint(jnp.cumsum)(y))
            return jax.lax.cond(x[0], lambda: c * y.max(), lambda: jnp.einsum("i,i", y, y))

        return jax.tree.structure(problems.from_function(f, 3, noisy=True))

    assert build(2.0) == build(2.0) != build(3.0)


def test_a_vector_of_fields_for_spins_out_of_order_is_refused():
    with pytest.raises(ValueError, match=r"not in order.*labels="):
        problems.ising(nx.Graph([(3, 1), (1, 2)]), [1, 2, 3])
