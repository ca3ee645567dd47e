"""Sums of tables, clauses and products, against enumeration and dimod's energies."""

import itertools

import dimod
import jax
import numpy as np
import pytest

import jaxeda
from jaxeda import problems

INF = np.inf
COUNTS = [2, 3, 1, 4, 2, 1]
SCOPES = [(), (0, 1), (1, 3, 1), (2,), (5, 3), (3, 0, 4), *[(1, 0)] * 40]


def every_point(counts):
    return np.array(list(itertools.product(*map(range, counts))))


def random_factors(seed, counts=COUNTS, scopes=SCOPES, worst=INF):
    rng = np.random.default_rng(seed)
    tables = [np.array(rng.integers(-9, 9, [counts[v] for v in s]), float) for s in scopes]
    tables[1][0, 1] = tables[5][1, 0, 0] = worst
    return list(zip(scopes, tables, strict=True))


def by_hand(factors, points):
    """Return the sums of the finite entries, and the numbers of the others."""
    entries = np.array([[table[tuple(x[list(s)])] for s, table in factors] for x in points])
    return np.where(np.isinf(entries), 0, entries).sum(1), np.isinf(entries).sum(1)


def assert_scores(problem, points, values, violations):
    np.testing.assert_array_equal(problem.evaluate(points), values)
    np.testing.assert_array_equal(problem.violation(points), violations)


def assert_coefficients(problem, points, values, violations):
    """The host form keeps the promises of its docstrings, and differs by a constant."""
    factors, energy = problem.coefficients(), np.zeros(len(points))
    assert tuple(factors.counts) == problem.space.counts
    for scopes, which, weights, costs in factors.tables:
        assert (weights > 0).all() and (factors.counts[scopes] == costs.shape[1:]).all()
        assert all(len(set(scope)) == len(scope) > 0 for scope in scopes.tolist())
        energy += [weights @ costs[which, *x[scopes].T] for x in points]
    for scopes, wanted, weights in factors.conjunctions:
        holds = (points[:, scopes] == wanted).all(2)
        assert weights.all() and holds.any(0).all() and not holds.all(0).any()
        energy += np.where(holds, weights, 0).sum(1)
    np.testing.assert_array_equal(np.isinf(energy), violations > 0)
    sign = 1 if problem.sense == "min" else -1
    assert np.ptp((energy - sign * values)[violations == 0]) == 0


@pytest.mark.parametrize("counts", [COUNTS, [2] * 6], ids=["categories", "bits"])
def test_tables_in_both_senses(counts):
    points = every_point(counts)
    for sense, worst in ("min", INF), ("max", -INF):
        factors = random_factors(0, counts, worst=worst)
        problem, expected = problems.factor_graph(factors, sense), by_hand(factors, points)
        assert (problem.encoding is None) == (set(counts) == {2}) and problem.dtype == np.int32
        assert_coefficients(problem, points, *expected)
    assert_scores(problem, points, *expected)
    assert_coefficients(problem.with_sense("min"), points, *expected)


def test_a_shuffle_moves_the_coefficients_with_the_variables():
    problem = problems.shuffle(problems.factor_graph(random_factors(1)), seed=3)
    assert problem.space.counts != tuple(COUNTS)
    points = every_point(problem.space.counts)
    scores = np.asarray(problem.evaluate(points)), np.asarray(problem.violation(points))
    assert_coefficients(problem, points, *scores)


def test_a_stack_of_different_structures():
    instances = [random_factors(2), [((4,), np.array([5, 7]))]]
    stack = problems.stack(problems.factor_graph(f, counts=COUNTS) for f in instances)
    points = every_point(COUNTS)
    expected = np.array([by_hand(factors, points) for factors in instances])
    assert_scores(stack, np.stack([points, points]), expected[:, 0], expected[:, 1])
    assert_coefficients(stack[1], points, *expected[1])


def test_coefficients_of_clauses_and_colourings():
    clauses = [[1, -1], [], [1, 2, 2], [-3], [1, 2, 3, 4, -5], [4], [-2, 5]]
    weights, x = np.array([1, 2, INF, -4, 5, 0, 7]), every_point([2] * 5)
    false = np.array([[all(p[abs(v) - 1] != (v > 0) for v in c) for c in clauses] for p in x])
    expected = false @ np.where(weights == INF, 0, weights), false[:, 2]
    stack = problems.stack([problems.maxsat(clauses, weights), problems.maxsat([[5]] * 9)])
    assert_coefficients(stack[0], x, *expected)
    assert_coefficients(stack[0].with_sense("max"), x, *expected)
    assert_coefficients(stack[1], x, 9 * (1 - x[:, 4]), np.zeros(32))

    graph, x = problems.colouring({(0, 1): 2, (1, 2): 3, (2, 2): 1}, 3), every_point([3] * 3)
    assert_coefficients(graph, x, (x[:, :2] == x[:, 1:]) @ [2, 3], np.zeros(27))
    assert [group.costs.shape for group in graph.coefficients().tables] == [(1, 3, 3)]


def test_memory_follows_the_distinct_tables_and_the_literals():
    def size(problem):
        return sum(leaf.size for leaf in jax.tree.leaves(problem))

    assert size(problems.factor_graph(((i, i + 1), np.eye(50)) for i in range(100))) < 6000
    assert size(problems.maxsat([range(1, 1001), *[[1, 2]] * 1000])) < 5000
    assert size(problems.colouring({(0, 1): 1}, 1000)) < 5000


def test_whole_costs_are_exact_beside_forbidden_entries():
    problem = problems.factor_graph({(0,): [2**60, 2**60 + 1], (1,): [1, INF]})
    assert problem.evaluate([[0, 0], [1, 0]]).tolist() == [2**60 + 1, 2**60 + 2]
    assert problems.factor_graph([((0,), [0, 2**30])] * 2).needs_x64  # One table, added twice.
    assert problems.factor_graph({(0,): np.array([1, 2], object)}).dtype == np.int32
    assert problems.factor_graph([((2,), [0.5, 1, 2])]).space.counts == (2, 2, 3)


@pytest.mark.parametrize(
    "factors, options, message",
    [
        ([((0,), [0, np.nan])], {}, "holds nan"),
        ([((0,), [0, -INF])], {}, "holds -inf"),
        ([((0,), [0, INF])], {"sense": "max"}, "holds inf"),
        ([((0,), [0, 1]), ((0,), [0, 1, 2])], {}, "Variable 0 has 2 values.*factor 1 gives it 3"),
        ([((0, 1), [0, 1])], {}, "an axis for each of its 2"),
        ([((1,), [0, 1])], {"counts": [2]}, "at most 0"),
        ([((-1,), [0, 1])], {}, "at least 0"),
        ([(0, [0, 1])], {}, "a scope and a table"),
        ([((), 3)], {}, "at least one variable"),
    ],
)
def test_refusals(factors, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        problems.factor_graph(factors, **options)


def test_terms_are_read_under_jit_unless_they_are_traced():
    def build():
        return problems.shuffle(problems.maxsat([[1, 2]])), problems.nk(3, 1)

    jax.eval_shape(lambda: [problem.coefficients().counts for problem in build()])
    for problem in build():
        with pytest.raises(ValueError, match="close over the problem"):
            jax.eval_shape(lambda traced: traced.coefficients(), problem)


def test_polynomial():
    terms = {(2, 0, 2): 3, (): -7, (1,): 2, (0, 1, 2, 3, 4): -11, (0, 2): 1}
    x = every_point([2] * 5)
    values = sum(weight * x[:, list(key)].prod(1) for key, weight in terms.items())
    problem = problems.polynomial(terms, "max")
    np.testing.assert_array_equal(problem.evaluate(x), values)
    assert_coefficients(problem, x, values, np.zeros(32))
    assert problem.labels is None
    assert problems.polynomial({(70, 5): 1, (9,): 0}, labels=True).labels == (70, 5, 9)
    listed = problems.polynomial({("a", "c"): 1}, labels=["c", "b", "a"])
    assert listed.coefficients().conjunctions[0].scopes.tolist() == [[0, 2]]
    with pytest.raises(TypeError, match="tuple of variables"):
        problems.polynomial({"ab": 1})


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
def test_dimods_polynomials(vartype):
    model = dimod.BinaryPolynomial({"dab": 1.5, "c": -2, "": 4, "abcd": -3, "bc": 1}, vartype)
    problem, bits = problems.from_dimod(model), every_point([2] * 4)
    samples = 2 * bits - 1 if vartype == "SPIN" else bits
    energies = model.energies((samples, problem.labels))
    assert problem.labels == tuple("abcd")
    np.testing.assert_array_equal(problem.evaluate(samples), energies)
    assert_coefficients(problem, bits, energies, np.zeros(16))


def test_long_products_of_spins_are_refused():
    with pytest.raises(ValueError, match="17 spins, and the limit is 16"):
        problems.from_dimod(dimod.BinaryPolynomial({tuple(range(17)): 1}, "SPIN"))


def test_dimods_discrete_models():
    model, rng, counts = dimod.DQM(), np.random.default_rng(0), {"z": 3, "a": 2, 0: 4}
    for label, count in counts.items():
        model.set_linear(model.add_variable(count, label), rng.integers(-9, 9, count))
    model.set_quadratic(0, "z", rng.integers(-9, 9, (4, 3)))
    model.set_quadratic_case("a", 1, 0, 2, 5)
    model.offset = 2.5
    problem = problems.from_dimod(model)
    samples = [dict(zip(counts, x, strict=True)) for x in every_point(counts.values()).tolist()]
    np.testing.assert_array_equal(problem.evaluate(samples), list(map(model.energy, samples)))


def test_fda_takes_its_sets_from_the_problem(key):
    trap = np.where((ones := np.indices([2] * 4).sum(0)) == 4, 4, 3 - ones)
    blocks = [tuple(range(start, 16, 4)) for start in range(4)]
    problem = problems.factor_graph([(block, trap) for block in blocks], "max", optimum=16)
    result = jaxeda.solve(problem, jaxeda.FDA(), keep_state=True).best_run()
    assert result.success
    assert sorted(map(tuple, result.state.params.junction_tree.cliques.tolist())) == blocks

    pairs = problems.stack([problems.qubo({(0, 2): 1}), problems.qubo({(2, 1): 1, (0, 0): 1})])
    assert jaxeda.FDA()._for_problem(pairs).subsets == ((0, 2), (1, 2))
    with pytest.raises(TypeError, match="does not list its terms"):
        jaxeda.run(key, problems.onemax(4), jaxeda.FDA())
    with pytest.raises(TypeError, match="ask and tell"):
        jaxeda.FDA().init(key, 4)
    with pytest.raises(ValueError, match="clique of at least 17"):
        jaxeda.solve(problems.maxsat([range(1, 18)]), jaxeda.FDA())
