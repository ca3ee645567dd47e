"""The annealing kernel against enumeration, and `Annealer` on every form of coefficients."""

import unittest
from pathlib import Path

import chex
import dimod
import dimod.testing
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy import sparse, stats

import jaxeda
from jaxeda import problems
from jaxeda._core.score import Score
from jaxeda.algorithms.search import annealer
from jaxeda.batch.defaults import pick
from jaxeda.integrations import DimodSampler
from jaxeda.loop import migrations
from jaxeda.models.inference import annealing, colouring
from tests import reference

ANNEALER = jaxeda.Annealer()


def weights(n, density, seed=0, largest=None):
    rng = np.random.default_rng(seed)
    values = (
        rng.normal(size=(n, n)) if largest is None else rng.integers(-largest, largest + 1, (n, n))
    )
    return values * (rng.random((n, n)) < density)


def best_of(problem):
    values = np.asarray(problem.evaluate(reference.all_points(problem.num_bits)))
    return values.min() if problem.sense == "min" else values.max()


KINDS = {
    "sparse qubo": lambda: problems.qubo(weights(8, 0.1, largest=5), "max", offset=3),
    "dense qubo": lambda: problems.qubo(weights(8, 1)),
    "sparse cut": lambda: problems.maxcut(np.triu(weights(8, 0.3, largest=1))),
    "dense cut": lambda: problems.maxcut(np.triu(weights(8, 1))),
    "ising": lambda: problems.ising(np.triu(weights(8, 1, largest=99), 1), np.arange(8)),
    "shuffled": lambda: problems.shuffle(problems.ising({(0, 1): 2, (1, 7): -1}, {2: 0.5})),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_energy_is_the_fitness(kind):
    problem, x = KINDS[kind](), reference.all_points(8)
    fitness = np.asarray(problem.evaluate(x)) * (1 if problem.sense == "min" else -1)
    for couplings, linear in problem.coefficients(), jax.jit(type(problem).coefficients)(problem):
        energies = np.sum(x * (couplings @ x.T).T, 1) / 2 + x @ linear
        np.testing.assert_allclose(energies, fitness - fitness[0], atol=1e-4)


def test_no_tile_holds_an_edge_and_all_edges_are_listed():
    graph = nx.to_scipy_sparse_array(nx.barabasi_albert_graph(300, 3, seed=0), dtype=float)
    degrees, pairs = np.diff(graph.indptr), np.transpose(graph.nonzero())
    colours = colouring.colour(degrees, [pairs])
    rows = colouring.place(degrees, colours, 8)
    starts, slots = colouring.lay_out(degrees, rows, 8, 4)
    assert np.diff(rows[pairs] // 8).all() and len(set(rows)) == 300 and colours.max() < 7
    step, _, column = listed = np.nonzero(slots >= 0)
    owners = 8 * (np.searchsorted(starts, step, "right") - 1) + column
    assert sorted(slots[listed]) == list(range(len(pairs)))
    np.testing.assert_array_equal(owners, rows[pairs[slots[listed], 0]])


@pytest.mark.parametrize(
    "matrix, temperature, rule, is_traced",
    [
        (weights(6, 0.7, largest=3), 3, annealing.METROPOLIS, False),
        (weights(6, 0.7, largest=300), 300, annealing.GIBBS, False),
        (weights(6, 0.7), 1.5, annealing.METROPOLIS, False),
        (weights(6, 0.7), 1.5, annealing.GIBBS, True),
    ],
    ids=["int8", "int16", "float", "dense"],
)
def test_samples_at_one_temperature_are_boltzmanns(key, matrix, temperature, rule, is_traced):
    """A chi-squared test, with one false alarm in a thousand."""
    problem, x = problems.qubo(matrix), reference.all_points(6)
    read = ANNEALER.read_coefficients
    land = (jax.jit(read) if is_traced else read)(problem)
    form = land.couplings

    def sample(key):
        rows = form.to_layout(jnp.zeros((6, 32), int))
        return form.from_layout(
            annealing.anneal(key, form, rows, 60, lambda _: temperature / land.unit, rule)
        ).T

    samples = np.asarray(jax.jit(jax.vmap(sample))(jax.random.split(key, 600))).reshape(-1, 6)
    chances = np.exp(-np.einsum("pi,ij,pj->p", x, matrix, x) / temperature)
    counts = np.bincount(reference.point_index(samples.astype(int)), minlength=64)
    assert stats.chisquare(counts, chances / chances.sum() * len(samples)).pvalue > 1e-3


@pytest.mark.parametrize(
    "largest, narrow, wide",
    [(2, "int8", "int16"), (999, "int16", "int32"), (None, "float32", "float32")],
)
def test_a_dense_sweep_is_the_textbooks_on_a_cpu_and_on_an_accelerator(largest, narrow, wide):
    n, rng = 150, np.random.default_rng(1)
    problem = problems.qubo(weights(n, 1, largest=largest))
    land = ANNEALER.read_coefficients(problem)
    form, (couplings, linear) = land.couplings, problem.coefficients()
    assert (form.matrix.dtype, form.linear.dtype) == (narrow, wide)
    couplings, linear = couplings.toarray() / land.unit.item(), linear / land.unit.item()
    x, limits = rng.integers(0, 2, (n, 3)), (land.hot * rng.normal(size=(n, 3))).astype(wide)
    rows = jax.jit(lambda: form.to_layout(x))()
    on_cpu = jax.jit(lambda: form.sweep(rows, lambda *_: limits))()
    on_accelerator = jnp.stack(jax.vmap(form._bit_by_bit)(*rows, limits.T))
    for i in range(n):
        x[i] ^= (1 - 2 * x[i]) * (couplings[i] @ x + linear[i]) < np.asarray(limits[i])
    for after in on_cpu, on_accelerator:
        np.testing.assert_array_equal(form.from_layout(after), x)
        np.testing.assert_allclose(after[1], x.T @ couplings + linear, atol=1e-4)


def test_it_finds_a_cut_planted_in_a_dense_graph_also_when_traced(key):
    sides = np.random.default_rng(0).choice([-1, 1], 200)
    graph = np.triu(4 * weights(200, 1) - np.outer(sides, sides), 1).astype(np.float32)
    planted = graph[sides[:, None] != sides].sum()

    def best(problem):
        return jaxeda.run(key, problem, ANNEALER, max_generations=7).best_fitness

    for found in best(problem := problems.maxcut(graph)), jax.jit(best)(problem):
        assert found >= planted - 0.01


def test_a_state_keeps_its_replicas_when_its_problem_is_traced(key):
    ring = problems.maxcut(nx.cycle_graph(200))
    step = jax.jit(lambda state, problem: jaxeda.step(key, state, problem, ANNEALER))
    assert step(jaxeda.init(key, ring, ANNEALER), ring)[1].evaluations == 128
    assert jax.jit(jaxeda.init)(key, ring, ANNEALER).rows == 8


def test_stacks_of_mixed_instances_reach_their_optima_as_each_does_alone():
    n = 14
    hub = np.zeros((n, n))
    hub[0] = weights(n, 1)[0]
    groups = np.kron(np.eye(2), np.ones((7, 7)))
    one_of_each = 1e4 * (groups - 2 * np.eye(n)) + weights(n, 0.3)
    matrices = [weights(n, 1), weights(n, 0.1), hub, one_of_each, np.diag(hub[0])]
    instances = [problems.qubo(matrix) for matrix in matrices]
    result = jaxeda.solve(problems.stack(instances), seeds=2, max_evaluations=2000)
    x = reference.all_points(n)
    for matrix, found in zip(matrices, result.best_bits, strict=True):
        values = np.einsum("pi,ij,pj->p", x, matrix, x)
        assert (values[reference.point_index(found)] == values.min()).all()
    assert result.algorithm == "Annealer" and "with Annealer" in str(result.best_run())


def test_a_seed_is_the_same_run_in_a_stack_in_slots_alone_and_step_by_step(key):
    cuts = [problems.maxcut(np.triu(weights(60, d, largest=m))) for d, m in [(0.1, 1), (0.2, 500)]]
    options = {"max_generations": 9, "keep_state": True}
    batch = jaxeda.solve(problems.stack(cuts), ANNEALER, seeds=2, chunk_size=4, **options)
    alone = jaxeda.run(key, cuts[0], ANNEALER, **options)
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[0, 0], batch).replace(seed=None), alone)
    state = jaxeda.run(key, cuts[0], ANNEALER, **options | {"max_generations": 8}).state
    state, _ = jaxeda.step(jax.random.fold_in(key, 8), state, cuts[0], ANNEALER)
    chex.assert_trees_all_close(state, alone.state)


def test_traced_coefficients(key):
    matrices = np.stack([weights(10, 0.6, seed) for seed in range(3)]).astype(np.float32)
    found = jax.vmap(
        lambda q: jaxeda.run(key, problems.qubo(q, "max"), ANNEALER, max_generations=4)
    )(matrices)
    x = reference.all_points(10)
    np.testing.assert_allclose(
        found.best_fitness, np.einsum("pi,kij,pj->kp", x, matrices, x).max(1), rtol=1e-5
    )


def test_it_finds_the_ground_states_of_glasses_and_of_a_ring_with_penalties():
    assert jaxeda.solve(
        problems.spin_glass(10), ANNEALER, seeds=8, max_generations=30
    ).success.all()
    edges = sparse.eye(81, k=1) + sparse.eye(81, k=-80)
    independent = problems.qubo(1e4 * edges - sparse.eye(81), optimum=-40)
    assert jaxeda.solve(independent, seeds=2).success.all()


def test_any_budget_starting_points_labels_and_checkpoints(tmp_path):
    cut = problems.maxcut(
        nx.relabel_nodes(nx.gnp_random_graph(40, 0.3, seed=0), lambda i: ("n", i))
    )
    options = {"initial_bits": np.eye(40)[:2], "checkpoint": tmp_path / "job"}
    for budget in (2, 7, 700):
        result = jaxeda.solve(cut, max_evaluations=budget, **options)
        assert result.evaluations == budget and (result.best_bits.sum() == 1) == (budget == 2)
    unbroken = jaxeda.solve(cut, max_evaluations=700, **options | {"checkpoint": tmp_path / "new"})
    chex.assert_trees_all_equal(result, unbroken)
    saved = jaxeda.load(tmp_path / "job").best_run()
    assert saved.algorithm == "Annealer" and saved.best_point == result.best_point[0]
    assert [saved.best_point["n", i] for i in range(40)] == saved.best_bits.tolist()


def test_the_default_pick():
    qubo = KINDS["dense qubo"]()
    assert pick(qubo) == pick(KINDS["shuffled"]()) == (ANNEALER, None)
    old = migrations.read(Path(__file__).with_name("saved") / "version-1" / "auto.jaxeda")["job"]
    assert pick(qubo, keep_state=True) == pick(qubo, saved=old["settings"]) == (jaxeda.Auto(), None)
    assert pick(problems.shuffle(problems.spin_glass(3))) == (jaxeda.Auto(), None)


def test_many_replicas_are_ranked_as_few_are_and_in_linear_memory():
    fitness = np.random.default_rng(0).integers(50, size=2**14, dtype=np.int32)
    for size in 128, len(fitness):
        score = Score.of(fitness[:size], "min")
        program = jax.jit(annealer._best_first).lower(score).compile()
        np.testing.assert_array_equal(program(score), np.argsort(fitness[:size], kind="stable"))
        assert program.memory_analysis().temp_size_in_bytes < 2**20


def test_without_coefficients_it_names_auto(key):
    for problem in problems.onemax(5), problems.constrain(KINDS["ising"](), jnp.sum):
        with pytest.raises(TypeError, match="Use Auto"):
            jaxeda.solve(problem, ANNEALER)
    with pytest.raises(TypeError, match="For ask and tell, use Auto"):
        ANNEALER.ask(key, ANNEALER.init(key, 5))


@dimod.testing.load_sampler_bqm_tests(DimodSampler)
class TestDimodsOwn(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(DimodSampler())


def test_the_sampler_honours_num_reads_and_seed():
    bqm, sampler = dimod.generators.ran_r(5, 12, seed=0), DimodSampler()
    first, again, other = (
        sampler.sample(bqm, num_reads=9, seed=s, max_evaluations=1) for s in (1, 1, 2)
    )
    assert (
        len(first) == 9
        and (first.record == again.record).all()
        and (first.record != other.record).any()
    )
    assert sampler.sample(bqm).first.energy == dimod.ExactSolver().sample(bqm).first.energy
