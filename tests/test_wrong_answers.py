"""Slips in users' code, luck and scarce data do not pass for results."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dimod
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import Encoding, problems
from jaxeda.integrations import DimodSampler

UMDA = jaxeda.UMDA(population_size=64, margin=0.05)


class Marginals:
    def __init__(self, draw, scale=1.0):
        self.draw, self.scale = draw, scale

    def fit(self, key, bits):
        return bits.mean(0) * self.scale

    def sample(self, key, p, count):
        return self.draw(jax.random.uniform(key, (count, len(p))), p)


@pytest.mark.parametrize(
    "model, message",
    [
        (Marginals(lambda u, p: u), "Marginals.sample returns must hold only 0 and 1"),
        (Marginals(lambda u, p: 2 * (u < p) - 1), "sample returns .* found -1"),
        (Marginals(lambda u, p: u < p, np.nan), "Marginals.fit returns parameters that are NaN"),
    ],
)
def test_a_model_that_gives_no_bits_is_refused(model, message, key):
    problem, algorithm = problems.trap(10), jaxeda.EDA(model)
    for call in (
        lambda: jaxeda.solve(problem, algorithm),
        lambda: jax.jit(lambda key: jaxeda.run(key, problem, algorithm))(key),
        lambda: algorithm.init(key, 10),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "space, repair",
    [
        (4, lambda x: x / 2),
        (4, lambda x: 2 * x - 1),
        (Encoding.categorical(4, 3), lambda x: x + 1),
        (Encoding.subset(4, 2), lambda x: x.at[0].set(1)),
        (Encoding(k=range(4)), lambda x: {"k": 2 * x["k"]}),
    ],
)
def test_a_repair_that_gives_no_point_is_refused(space, repair):
    with pytest.raises(ValueError, match="repair must return a point"):
        problems.from_function(lambda x: 0, space, repair=repair)


def noisy_ones(key, x):
    return x.sum() + 5 * jax.random.normal(key)


def test_luck_is_no_success_and_ends_no_run():
    problem = problems.from_function(noisy_ones, 20, noisy=True, optimum=20)
    alone = jaxeda.solve(problem, UMDA, seeds=4, max_generations=20)
    assert alone.best_fitness.min() > 20 and not alone.success.any()
    assert (alone.generations == 20).all()
    for target, expected in (20, False), (15, True):
        options = {"max_evaluations": 3000, "recommend": 500, "target": target}
        raced = jaxeda.solve(problem, UMDA, seeds=4, **options)
        assert (raced.success == expected).all() and (raced.evaluations > 2900).all()
        assert (raced.recommended_bits.sum(1) >= 15).all()


def noisy_calls(seed=0):
    rng, calls = np.random.default_rng(seed), []

    def f(x):
        calls.append((x.sum() + 5 * rng.normal(), tuple(x)))
        return calls[-1][0]

    return problems.from_python(f, 4, noisy=True), calls


def test_a_noisy_job_that_grows_reports_every_call(tmp_path):
    problem, calls = noisy_calls()
    options = {"checkpoint": tmp_path / "job", "checkpoint_tag": "v1"}
    for budget in 2000, 4000:
        result = jaxeda.solve(problem, max_evaluations=budget, **options)
        assert budget - 400 < len(calls) == result.evaluations.item() <= budget


def test_top_holds_the_luckiest_points_under_noise():
    for seed in range(8):
        problem, calls = noisy_calls(seed)
        result = jaxeda.solve(problem, UMDA, keep_best=5, max_generations=8)
        luckiest = {point: value for value, point in sorted(calls)}
        assert result.top(5)[1].tolist() == sorted(luckiest.values())[::-1][:5]


def test_a_handful_of_valid_rows_ends_no_run():
    problem = problems.from_function(lambda x: jnp.where(x[:9].all(), x.sum(), jnp.nan), 30)
    result = jaxeda.solve(problem, jaxeda.UMDA(), seeds=16)
    assert (result.best_fitness == 30).all()


@pytest.mark.parametrize("in_jax", [False, True])
def test_python_is_not_called_at_infeasible_points(in_jax, key):
    calls = []

    def f(x):
        calls.append(x.sum())
        return float(x.sum())

    def violation(x):
        return x.sum() - 3

    problem = problems.from_python(f, 12, violation=None if in_jax else violation)
    problem = problems.constrain(problem, violation if in_jax else None)
    for solve in jaxeda.solve, lambda *job, **options: jaxeda.run(key, *job, **options):
        calls.clear()
        result = solve(problem, UMDA, max_generations=3)
        assert result.feasible and result.best_fitness == max(calls) == 3
        assert result.evaluations == 192 == len(calls) + result.invalid_evaluations
    assert problem.evaluate(np.ones(12)) == 12 and problem.violation(np.ones(12)) == 9


def test_a_batch_is_split_among_all_the_workers():
    together = threading.Barrier(16, timeout=30)

    def f(rows):
        together.wait()
        return rows.sum(1)

    with ThreadPoolExecutor(16) as pool:
        problem = problems.from_python(f, 4, batched=True, executor=pool)
        assert problem.evaluate(np.ones((32, 4))).tolist() == [4] * 32


@pytest.mark.parametrize("labels", [range(6), "abcdef"])
def test_points_of_a_spin_model_are_spins(labels, tmp_path):
    bqm = dimod.generators.ran_r(5, 6, seed=0).relabel_variables(dict(enumerate(labels)), False)
    bqm.add_linear(labels[0], 0.5)
    problem, best = problems.from_dimod(bqm), dimod.ExactSolver().sample(bqm).first
    options = {"max_evaluations": 1, "initial_bits": best.sample, "keep_best": 1}
    jaxeda.solve(problem, jaxeda.RandomSearch(population_size=1), **options).save(tmp_path / "r")
    result = jaxeda.load(tmp_path / "r")
    for point in result.best_run().best_point, result.best_point[0], result.top()[0][0]:
        assert bqm.energy(point) == problem.evaluate(point) == best.energy
    assert set(result.top(as_frame=True).iloc[0, :6]) == {-1, 1}


def test_the_sampler_takes_initial_states_and_time_limits():
    bqm, sampler = dimod.generators.ran_r(5, 12, seed=0), DimodSampler()
    states = dimod.RandomSampler().sample(bqm, num_reads=3, seed=0)
    brief = {"initial_states": states, "max_evaluations": 1}
    assert len(sampler.sample(bqm, num_reads=None, max_evaluations=1)) == 1
    np.testing.assert_array_equal(sampler.sample(bqm, **brief).record.sample, states.record.sample)
    tiled = sampler.sample(bqm, num_reads=5, initial_states_generator="tile", **brief)
    assert sorted(tiled.record.energy) == sorted(np.resize(states.record.energy, 5))
    with pytest.raises(ValueError, match="insufficient"):
        sampler.sample(bqm, num_reads=5, initial_states_generator="none", **brief)
    for limit in {"time_limit": 0.2}, {"timeout": 200}:
        samples = sampler.sample(bqm, **limit)
        assert samples.first.energy == dimod.ExactSolver().sample(bqm).first.energy


@pytest.mark.parametrize("make", [problems.qubo, problems.maxcut])
def test_a_dense_matrix_takes_a_few_copies(make):
    q = np.random.default_rng(0).normal(size=(1500, 1500))
    q += q.T
    tracemalloc.start()
    make(q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * q.nbytes
