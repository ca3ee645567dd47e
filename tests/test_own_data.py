"""QUBOs, spin systems, clauses, knapsacks and encodings, against their definitions in NumPy."""

import itertools

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import jaxeda
from jaxeda import Encoding, problems
from jaxeda.problems.structured.terms import Terms
from tests import reference


def quadratic_form(x, q):
    return np.einsum("pi,ij,pj->p", x, q, x)


def random_matrix(n, weights, share, seed=0):
    rng = np.random.default_rng(seed)
    return rng.choice(weights, (n, n)) * (rng.random((n, n)) < share)


@pytest.mark.parametrize("share, form", [(0.02, Terms), (1, jax.Array)])
@pytest.mark.parametrize("weights", [[-1, 1], [4095, 4097, -4099], [2**24 + 1] + [1] * 400])
def test_128_bits_are_exact(weights, share, form):
    q, x = random_matrix(128, weights, share), np.random.default_rng(1).integers(0, 2, (1100, 128))
    upper, fields = np.triu(q, 1), q[0]
    assert isinstance(problems.qubo(q).pairs, form)
    energy = -quadratic_form(2 * x - 1, upper) - (2 * x - 1) @ fields
    for problem, expected in [
        (problems.qubo(q), quadratic_form(x, q)),
        (problems.ising(upper + upper.T, fields), energy),
    ]:
        assert problem.dtype == np.int32
        np.testing.assert_array_equal(problem.evaluate(x), expected)


def test_every_form_of_a_matrix():
    q, x = random_matrix(6, [0.25, -1.5, 3], 0.7), reference.all_points(6)
    entries = {(i, j): q[i, j] for i, j in np.argwhere(q).tolist()}
    directed = nx.from_numpy_array(q, create_using=nx.DiGraph)
    for form in (
        q.tolist(),
        jnp.array(q),
        sparse.coo_matrix(q),
        sparse.dok_array(q),
        entries,
        directed,
    ):
        np.testing.assert_array_equal(problems.qubo(form).evaluate(x), quadratic_form(x, q))
    upper = np.triu(q, 1)
    for form in upper, upper.T, nx.from_numpy_array(upper), dict(sparse.dok_array(upper + upper.T)):
        energy = problems.ising(form).evaluate(x)
        np.testing.assert_array_equal(energy, -quadratic_form(2 * x - 1, upper))


def test_labels_are_recoverable():
    graph = nx.Graph([("z", (0, 1)), ((0, 1), 7)])
    problem = problems.maxcut(graph)
    assert problem.labels == ("z", (0, 1), 7) == problems.stack([problem] * 2)[1].labels
    assert problems.stack([problem, problems.maxcut(nx.path_graph(3))]).labels is None
    spins = problems.ising({("b", "a"): 2}, {"c": 5, "a": -1})
    assert spins.labels == ("b", "a", "c") and spins.evaluate([1, 0, 1]) == 2 - 1 - 5
    assert problems.ising({(0, 1): 2}, [0, 0, 3]).evaluate([1, 1, 1]) == -5


def test_traced_matrices():
    qs = np.stack([random_matrix(5, [3, -7], 0.6, seed) for seed in range(3)])
    x, uppers = reference.all_points(5), np.triu(qs, 1)

    def values(q, upper):
        built = problems.qubo(q), problems.maxcut(upper.T), problems.ising(upper + upper.T, q[0])
        return jnp.stack([problem.evaluate(x) for problem in built])

    expected = [values(q, upper) for q, upper in zip(qs, uppers, strict=True)]
    np.testing.assert_array_equal(jax.vmap(values)(qs, uppers), expected)


def test_two_large_qubos_share_a_compilation(compilations):
    options = {"algorithm": jaxeda.UMDA(population_size=32), "max_generations": 2}
    for seed in range(2):
        q = random_matrix(2000, np.arange(-9, 9), 1, seed)
        problem = problems.qubo(q)
        compilations.clear()
        result = jaxeda.solve(problem, **options)
        assert result.best_fitness[0] == result.best_bits[0] @ q @ result.best_bits[0]
    assert not compilations


def test_a_sparse_problem_takes_memory_by_its_terms():
    n = 200_000
    ring = problems.maxcut(sparse.eye_array(n, k=1))
    clauses = problems.maxsat([range(1, n + 1), *([-v, v + 1] for v in range(1, 2000))])
    for problem in ring, clauses:
        assert sum(leaf.nbytes for leaf in jax.tree.leaves(problem)) < 16 * n
    assert ring.evaluate(np.arange(n) % 2) == n - 1 and clauses.evaluate(np.zeros(n)) == 1


def test_maxsat_in_every_form():
    rng, x = np.random.default_rng(0), reference.all_points(6)
    signs = rng.choice([-1, 0, 1], (300, 6))
    signs[0] = 0
    false = ~((2 * x - 1)[:, None] * signs > 0).any(2)
    lists = [(row * np.arange(1, 7))[row != 0].tolist() for row in signs]
    padded = np.array([clause + [0] * (6 - len(clause)) for clause in lists])
    for form in lists, padded, sparse.csr_array(signs):
        np.testing.assert_array_equal(problems.maxsat(form).evaluate(x), false.sum(1))
    weights, hard = rng.integers(0, 2**20, 300), rng.random(300) < 0.1
    problem = problems.maxsat(lists, np.where(hard, np.inf, weights))
    np.testing.assert_array_equal(problem.evaluate(x), false @ (weights * ~hard))
    np.testing.assert_array_equal(problem.violation(x), false[:, hard].sum(1))


@pytest.mark.parametrize("unit", [1, 0.1, np.float32(0.01), 2**22 + 1])
def test_a_knapsack_filled_exactly_is_feasible(unit):
    weights, x = np.array([[1, 2, 3, 7, 11, 6], [9, 1, 1, 2, 0, 4]]), reference.all_points(6)
    exact, dtype = round(float(unit), 2), np.result_type(unit)
    scaled = (weights * exact).astype(dtype)
    capacities = (np.array([13, 12]) * exact).astype(dtype)
    problem = problems.knapsack(np.arange(6), sparse.csr_array(scaled), capacities)
    excess = np.maximum(x @ weights.T - [13, 12], 0).sum(1)
    np.testing.assert_allclose(problem.violation(x), excess * unit, rtol=1e-6)
    np.testing.assert_array_equal(problem.evaluate(x), x @ np.arange(6))


@pytest.mark.parametrize(
    "singles",
    [
        lambda: [problems.qubo(random_matrix(9, [2, -3], share)) for share in (0.01, 1, 0)],
        lambda: [
            problems.ising(np.triu(random_matrix(9, [5], s), 1), [s // 1] * 9) for s in (0.01, 1)
        ],
        lambda: [
            problems.maxsat([[1, -9], [2]], [4, np.inf]),
            problems.maxsat([[1, 2, 3, -4, 5, 9], [-1, -2, -3]]),
        ],
        lambda: [
            problems.knapsack(range(9), range(9), 11),
            problems.knapsack([1] * 9, [[0.5] * 9, range(9)], [2, 20]),
        ],
    ],
    ids=["qubo", "ising", "maxsat", "knapsack"],
)
def test_stacks_pad_their_instances(singles):
    singles, x = singles(), reference.all_points(9)
    stack, batch = problems.stack(singles), np.stack([x] * len(singles))
    np.testing.assert_array_equal(stack.evaluate(batch), [p.evaluate(x) for p in singles])
    np.testing.assert_array_equal(stack.violation(batch), [p.violation(x) for p in singles])


def test_an_encoding_covers_its_values_and_neighbours_differ_in_one_bit():
    options = {"on": [False, True], "n": range(-4, 7, 2), "kind": ["a", None, (1, 2)], "one": [5]}
    encoding = Encoding(options | {"on": bool})
    everything = [dict(zip(options, v, strict=True)) for v in itertools.product(*options.values())]
    assert encoding.num_bits == 6
    assert [encoding.decode(encoding.encode(values)) for values in everything] == everything
    assert all(encoding.decode(x) in everything for x in reference.all_points(6))
    codes = [Encoding(n=range(1000)).encode({"n": n}) for n in range(1000)]
    assert (np.abs(np.diff(codes, axis=0)).sum(1) == 1).all()


def test_an_encoding_decodes_inside_jax():
    encoding, x = Encoding(on=bool, n=range(10, 0, -2), rate=[0.5, 4, 8]), reference.all_points(6)
    decoded = jax.vmap(encoding.decode)(x)
    for name, values in decoded.items():
        assert values.tolist() == [encoding.decode(point)[name] for point in x]
    with pytest.raises(TypeError, match="positions"):
        jax.jit(Encoding(kind=["a", "b"]).decode)(x[0, :1])


@pytest.mark.parametrize(
    "call, message",
    [
        ("qubo([[1, 2]])", "must be square"),
        ("qubo({3: 1})", "must be a pair"),
        ("qubo({(0, 10**12): 1})", "at most 10,000,000"),
        ("qubo([[2**63]])", "more than 64 bits hold"),
        ("ising([[0, 2**62], [0, 0]], [0, -2**62])", "more than 64 bits hold"),
        ("ising({(0, 1): 1, (1, 0): 2})", "between 0 and 1 has both 1 and 2"),
        ("ising([[0, 1], [1, 0]], [1])", "a field for each of 2 spins"),
        ("ising([[0, 1], [1, 0]], {5: 1})", "field for 5, which is not a node"),
        ("maxsat([[0, 1]])", "variables count from 1"),
        ("maxsat([1, 2])", "lists of literals"),
        ("maxsat([[1.5]])", "must be whole"),
        ("maxsat([[3]], num_bits=2)", "names variable 3"),
        ("maxsat([[1]], [1, 2])", "a weight for each of 1 clauses"),
        ("maxsat([[1]], [float('nan')])", "must be finite"),
        ("knapsack([1, 2], [1, 2, 3], 4)", "got shapes"),
        ("Encoding(n=5)", "must be bool, a range, an Interval or a list"),
        ("Encoding(n=[])", "at least 1"),
        ("Encoding(n=range(3)).encode({'n': 3})", "must be one of"),
        ("Encoding(n=range(3)).decode([1])", "must have 2 bits along its last axis"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eval(call, vars(problems) | {"Encoding": jaxeda.Encoding})
