"""Linkage trees, the quadratic surrogate, and what `Auto` solves and counts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.special import entr

import jaxeda
from jaxeda import bits, problems
from jaxeda.algorithms.base import Allowance
from jaxeda.algorithms.search import meter, surrogate
from jaxeda.algorithms.search.pyramid import Pyramid
from jaxeda.models import linkage
from tests import reference


def test_distances_and_clusters_are_scipys(key):
    rng = np.random.default_rng(0)
    data = reference.apply_maps(rng.integers(0, 12, (15, 2)), rng.random((90, 12)) < 0.2).astype(
        int
    )
    ours = linkage.distances(bits.pack(np.pad(data, ((0, 38), (0, 0)))), jnp.int32(90))

    def entropy(*columns):
        return entr(reference.frequencies(data, columns)).sum()

    exact = [[2 - (entropy(i) + entropy(j)) / entropy(i, j) for j in range(12)] for i in range(12)]
    np.testing.assert_allclose(ours, exact, atol=1e-5)

    for seed in range(3):
        condensed = np.random.default_rng(seed).random(40 * 39 // 2)
        nodes = hierarchy.to_tree(hierarchy.average(condensed), rd=True)[1][:-1]
        tree = linkage.Linkage.of(key, linkage.cluster(key, jnp.asarray(squareform(condensed))))
        assert set(tree.sets()) == {tuple(sorted(node.pre_order())) for node in nodes}
        assert list(map(len, tree.sets())) == sorted(map(len, tree.sets())) and tree.count == 78


def test_copies_form_one_cluster_with_nothing_inside(key):
    blocks = np.arange(12) // 4
    tree = linkage.Linkage.of(
        key, linkage.cluster(key, jnp.asarray(blocks[:, None] != blocks, float))
    )
    assert list(map(len, tree.sets())) == [1] * 12 + [4] * 3 + [8]
    assert sorted(tree.to_networkx().succ[0, 1, 2, 3]) == [(0,), (1,), (2,), (3,)]


def test_the_pyramid_keeps_each_point_once_and_the_newest():
    pyramid, yes = Pyramid.empty(8, levels=2, capacity=3), np.ones(3, bool)
    for level, rows in (0, [0, 5, 5]), (1, [0, 7, 5]), (0, [8, 7, 9]):
        pyramid = pyramid.add(level, jnp.array(rows, jnp.uint32)[:, None], yes)
    assert pyramid.rows[..., 0].tolist() == [[9, 5, 8], [7, 0, 0]] and pyramid.sizes.tolist() == [
        3,
        1,
    ]


@pytest.mark.parametrize("n, sense, scale", [(8, "min", 1), (9, "max", 0.37)])
def test_the_surrogate_is_exact_for_quadratics_and_refuses_cubics(key, n, sense, scale):
    q, x = scale * np.random.default_rng(0).integers(-9, 9, (n, n)), reference.all_points(n)

    @jax.jit
    def learn(cubic):
        def f(x):
            return (
                x @ jnp.matmul(q, x, precision="highest") + cubic * (x[:-2] * x[1:-1] * x[2:]).sum()
            )

        problem, allowance = problems.from_function(f, n, sense), Allowance(999, lambda _: False)

        def evaluate(*args):
            return meter._evaluate(key, problem, allowance, *args)

        record = jaxeda.init(key, problem, jaxeda.HillClimber()).record
        account, passed = surrogate.is_quadratic(key, meter.Meter.open(record, 999), evaluate)
        account, energy = surrogate.measure(account, evaluate)
        return passed, account.spent, energy.energy(x)

    passed, spent, energy = learn(0)
    values = np.einsum("pi,ij,pj->p", x, q, x) * (1 if sense == "min" else -1)
    assert passed and spent == 64 + n * (n + 1) // 2 and not learn(1)[0]
    assert np.corrcoef(values, energy)[0, 1] > 1 - 1e-6


@pytest.mark.optimised
def test_auto_solves_what_each_member_is_for_and_counts_every_call():
    """One compiled program serves all three, through Python."""
    spins, calls = np.random.default_rng(0).choice([-1, 1], (2, 6, 6)), []
    hidden = problems.scramble(problems.onemax(36), 72)
    maps, flips = np.asarray(hidden.maps), np.asarray(hidden.flips)
    matrix = reference.apply_maps(maps, np.eye(36, dtype=int))

    def glass(x):
        s = 2 * x.reshape(-1, 6, 6) - 1
        return (spins[0] * s * np.roll(s, -1, 2) + spins[1] * s * np.roll(s, -1, 1)).sum((1, 2))

    for f, best, most in [
        (lambda x: reference.block_sum(x, [3, 2, 1, 0, 4]), 36, 4000),
        (glass, -problems.benchmarks.spin_glasses.ground_state_energy(*spins), 2000),
        (lambda x: ((x @ matrix % 2) ^ flips).sum(1), 36, 60_000),
        (lambda x: x.sum(1), 36, 37),
    ]:
        calls.clear()
        problem = problems.from_python(
            lambda x, f=f: calls.append(x) or f(x), 36, batched=True, optimum=best
        )
        result = jaxeda.solve(problem, seeds=6)
        assert result.success.all() and np.median(result.evaluations) <= most
        assert sum(map(len, calls)) == result.evaluations.sum()
        np.testing.assert_array_equal(f(result.best_bits), result.best_fitness)

    for budget in (1, 200, 7001):
        calls.clear()
        result = jaxeda.solve(problem, seeds=6, max_evaluations=budget, target=np.inf)
        assert (result.evaluations == budget).all() and sum(map(len, calls)) == 6 * budget


@pytest.mark.parametrize("algorithm", [jaxeda.GOMEA(), jaxeda.HillClimber()], ids=type)
def test_the_record_is_that_of_the_calls_with_a_repair(algorithm):
    weights, seen = np.random.default_rng(0).integers(-50, 99, 40), []

    def f(x):
        seen.append(x)
        return x @ weights + 99 * x[3] * x[9]

    problem = problems.from_python(f, 40, repair=lambda x: x * (x.cumsum() <= 9))
    result = jaxeda.solve(
        problem, algorithm, max_evaluations=900, initial_bits=np.eye(40)[:3]
    ).best_run()
    rows, first = np.array(seen), result.evaluations_to_best - 1
    values = rows @ weights + 99 * rows[:, 3] * rows[:, 9]
    assert len(rows) == 900 and rows.sum(1).max() == 9 and (rows[:3] == np.eye(40)[:3]).all()
    assert values.argmax() == first and (rows[first] == result.best_bits).all()
