"""`Annealer` on sums of tables and of clauses: each move against enumeration, and whole runs."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxeda
from jaxeda import problems
from jaxeda.batch.defaults import pick
from jaxeda.models.inference import annealing
from jaxeda.models.inference.factors import blocks, regions

ANNEALER = jaxeda.Annealer()
COUNTS = 2, 3, 1, 4, 2
SCOPES = (0,), (3,), (1, 0), (3, 1), (0, 3), (0, 3), (4, 2, 1), (3, 4, 0)


def tables(seed, sense="min", forbidden=0.0, counts=COUNTS, scopes=SCOPES):
    rng, worst = np.random.default_rng(seed), np.inf if sense == "min" else -np.inf
    costs = [rng.normal(size=[counts[v] for v in scope]) for scope in scopes]
    costs = [np.where(rng.random(each.shape) < forbidden, worst, each) for each in costs]
    return problems.factor_graph(list(zip(scopes, costs, strict=True)), sense)


def clauses(seed, n, lengths, hard=0):
    rng = np.random.default_rng(seed)
    literals = [(rng.permutation(n)[:k] + 1) * rng.choice([-1, 1], k) for k in lengths]
    weights = np.where(np.arange(len(lengths)) < hard, np.inf, rng.integers(1, 6, len(lengths)))
    return problems.maxsat(literals, weights, num_bits=n)


def enumerated(problem):
    """Return all points, and the cost of each, which is infinite if it is infeasible."""
    x = np.array(list(itertools.product(*map(range, problem.space.counts))))
    costs = np.asarray(problem.evaluate(x), float) * (1 if problem.sense == "min" else -1)
    return x, np.where(problem.violation(x) > 0, np.inf, costs)


def assert_boltzmann(samples, problem, temperature):
    """A chi-squared test, with one false alarm in a thousand. Samples are `[runs, V, R]`."""
    costs, shape = enumerated(problem)[1], problem.space.counts
    places = np.ravel_multi_index(tuple(np.asarray(samples, int).swapaxes(0, 1)), shape).ravel()
    counts, chances = np.bincount(places, minlength=len(costs)), np.exp(-costs / temperature)
    assert not counts[chances == 0].any()
    expected = chances[chances > 0] / chances.sum() * len(places)
    assert stats.chisquare(counts[chances > 0], expected).pvalue > 1e-3


@pytest.mark.parametrize(
    "problem, temperature, rule",
    [
        (lambda: tables(0, "max"), 2, annealing.HEAT_BATH),
        (lambda: clauses(0, 6, [1, 2, 2, 3, 3, 4, 5, 6, 6]), 4, annealing.METROPOLIS),
        (lambda: problems.polynomial({(0, 1, 2): -1.5, (2, 3): 0.7, (0,): 1}), 1, annealing.GIBBS),
    ],
    ids=["tables", "clauses", "polynomial"],
)
def test_sweeps_at_one_temperature_are_boltzmanns(key, problem, temperature, rule):
    land = ANNEALER.read_coefficients(problem := problem())
    form, x = land.couplings, jnp.zeros((len(problem.space.counts), 16), jnp.int32)

    def sample(key):
        heat = temperature / land.unit
        rows = annealing.anneal(key, form, form.to_layout(x), 25, lambda _: heat, rule)
        return form.from_layout(rows)

    assert_boltzmann(jax.jit(jax.vmap(sample))(jax.random.split(key, 600)), problem, temperature)


@pytest.mark.parametrize("capacity, moves", [(64, 1), (4, 30)], ids=["whole", "in parts"])
def test_blocks_are_boltzmanns_and_keep_to_what_is_allowed(key, monkeypatch, capacity, moves):
    monkeypatch.setattr(blocks, "_MOST_SEPARATOR", capacity)
    land = ANNEALER.read_coefficients(problem := tables(1, forbidden=0.05))
    assert (land.blocks.blocks.size == 4).all() == (capacity == 64) and problem.constrained

    def move(x, key):
        heat = jnp.float32(2 / land.unit)
        return land.blocks.resample(land.couplings.entries, 1e3, x, key, heat), None

    def sample(key):
        return jax.lax.scan(move, jnp.zeros((5, 64), jnp.int32), jax.random.split(key, moves))[0]

    assert_boltzmann(
        jax.jit(lambda keys: jax.lax.map(sample, keys))(jax.random.split(key, 100)), problem, 2
    )


def test_separators_fit_and_every_variable_is_in_some_block():
    rng, uses = np.random.default_rng(0), np.zeros(40)
    edges, counts = np.triu(rng.random((40, 40)) < 0.3, 1), rng.integers(2, 5, 40)
    for _ in range(12):
        block = blocks.eliminate(edges | edges.T, counts, 12, uses, rng)
        assert max(counts[near].prod() for near in block.values()) <= 12 and 5 < len(block) < 40
        uses[list(block)] += 1
    assert uses.all()


def test_a_region_takes_in_its_own_cluster_first(key):
    pairs = np.array(list(itertools.combinations(range(20), 2)))
    ranks = regions.grow([(pairs, np.where(np.diff(pairs // 5)[:, 0], 1e-9, 1))], 20)
    np.testing.assert_array_equal(ranks[:20] < 5, np.kron(np.eye(4), np.ones((5, 5))))
    assert (
        {4, 20}
        <= set(regions.draw(key, jnp.asarray(ranks), 200).sum(0).tolist())
        <= {*range(4, 21)}
    )


def planted(seed, n=60, colours=6):
    edges = np.triu(np.random.default_rng(seed).random((n, n)) < 0.45, 1)
    return problems.colouring(
        edges & (np.arange(n)[:, None] % colours != np.arange(n) % colours), colours
    )


def test_the_tabu_search_finds_a_planted_colouring(key):
    tabu, zeros = ANNEALER.read_coefficients(problem := planted(0)).tabu, jnp.zeros(60, jnp.int32)
    search = jax.jit(jax.vmap(lambda key: tabu.search(key, zeros, zeros, 3000)))
    assert not problem.evaluate(search(jax.random.split(key, 3))).any()
    assert ANNEALER.read_coefficients(problems.colouring({(0, 1): 1, (1, 2): 2}, 3)).tabu is None


STACKS = {
    "tables": lambda: [tables(2, "max", 0.15), tables(3, "max", scopes=SCOPES[3:])],
    "clauses": lambda: [clauses(1, 10, [2] * 12 + [1] * 30, 8), clauses(2, 10, [3] * 50 + [9])],
    "colourings": lambda: [planted(seed, 7, 3) for seed in range(2)],
}


@pytest.mark.parametrize("kind", STACKS)
def test_it_is_the_default_and_reaches_the_optima_of_a_stack(kind):
    result = jaxeda.solve(problems.stack(instances := STACKS[kind]()), seeds=2, max_evaluations=300)
    assert result.algorithm == "Annealer" and result.feasible.all()
    for problem, found in zip(instances, result.best_fitness, strict=True):
        best = enumerated(problem)[1].min() * (1 if problem.sense == "min" else -1)
        np.testing.assert_allclose(found, best, 1e-5)


def test_a_hard_clause_outweighs_all_the_soft_ones_together():
    problem = problems.maxsat([[1]] + [[-1]] * 300 + [[-1, 2]], [np.inf] + [1] * 301)
    state = jaxeda.solve(problem, ANNEALER, max_generations=2, keep_state=True).best_run().state
    assert state.best_bits.tolist() == [1, 1] and state.best_fitness == 300


def test_starting_points_checkpoints_and_seeds(key, tmp_path):
    ring = [(v, (v + step) % 30) for v in range(30) for step in (1, 4, 9)]
    problem = tables(4, counts=[17] * 30, scopes=ring)
    options = {"seeds": 2, "initial_bits": np.arange(30) % 17, "checkpoint": tmp_path / "job"}
    first = jaxeda.solve(problem, max_evaluations=1, **options)
    np.testing.assert_array_equal(first.best_point, [options["initial_bits"]] * 2)
    jaxeda.solve(problem, max_evaluations=40, **options)
    resumed = jaxeda.solve(problem, max_evaluations=150, **options)
    alone = jaxeda.run(key, problem, ANNEALER, max_evaluations=150, initial_bits=np.arange(30) % 17)
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[0], resumed).best_bits, alone.best_bits)
    assert alone.best_fitness < first.best_fitness[0] - 100


def test_generated_landscapes_stay_black_boxes_and_traced_tables_are_refused(key):
    assert type(pick(problems.nk(10, 2))[0]) is jaxeda.Auto
    assert type(pick(problems.shuffle(clauses(0, 6, [3])))[0]) is jaxeda.Annealer
    with pytest.raises(ValueError, match=r"[Cc]lose over"):
        jax.jit(lambda problem: jaxeda.run(key, problem, ANNEALER))(tables(0))


@pytest.mark.all_platforms
@pytest.mark.parametrize("kind", STACKS)
def test_it_exports_for_accelerators(key, kind):
    problem = STACKS[kind]()[0]
    run = jax.jit(lambda key: jaxeda.run(key, problem, ANNEALER, max_generations=2).best_bits)
    assert "callback" not in jax.export.export(run, platforms=["cuda", "tpu"])(key).mlir_module()
