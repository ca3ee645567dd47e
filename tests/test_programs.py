"""What `solve` compiles, and when: a search that objectives share, fused with one in a long job."""

import gc
import os
import subprocess
import sys
import types
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import Encoding, problems
from jaxeda._core.precision import x64_mode
from jaxeda.batch.compiling import compiler, parts, ways
from jaxeda.batch.compiling.fused import Fused
from jaxeda.batch.compiling.stepped import Stepped
from jaxeda.batch.job import Job
from jaxeda.loop.plan import Plan
from jaxeda.loop.recommendation import make_plan

ROOT = Path(__file__).parents[1]
WEIGHTS = np.random.default_rng(0).integers(-99, 99, (14, 14))
QUADRATIC = problems.from_function(lambda x: x @ WEIGHTS @ x, 14)
EVERYTHING = {"history": True, "keep_state": True}
SMALL = {"population_size": 45, "margin": 0.03}


def in_new_process(code, *args):
    """Run code that compiles as users' does, and return what it prints."""
    options = {"cwd": ROOT, "env": os.environ | {"XLA_FLAGS": ""}, "text": True}
    return subprocess.check_output([sys.executable, "-c", code, *map(str, args)], **options)


@pytest.mark.parametrize("algorithm, members", [(jaxeda.IFCA(), 1), (jaxeda.PADA2(), 1), (None, 3)])
def test_another_objective_compiles_only_itself(algorithm, members, compilations):
    options = {"algorithm": algorithm, "max_evaluations": 2000}
    jaxeda.maximize(lambda x: x @ WEIGHTS @ x, 14, seeds=2, **options)
    compilations.clear()
    modulus = 977 + len(repr(algorithm))  # A function that no other test has compiled.
    result = jaxeda.maximize(lambda x: (x @ WEIGHTS[0]) ** 2 % modulus, 14, seeds=5, **options)
    assert compilations == ["_probe"] + ["assess"] * members
    np.testing.assert_array_equal(
        result.best_fitness, (result.best_bits @ WEIGHTS[0]) ** 2 % modulus
    )
    compilations.clear()
    jaxeda.solve(QUADRATIC, **options, **EVERYTHING)
    assert not compilations


def test_a_new_process_finds_the_search_in_the_persistent_cache(tmp_path):
    code = """
import sys, jax, jaxeda
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jaxeda.maximize(eval(sys.argv[2]), 9, algorithm=jaxeda.UMDA(population_size=int(sys.argv[3])))
"""
    in_new_process(code, tmp_path, "lambda x: x.sum()", 50)
    before = set(tmp_path.iterdir())
    in_new_process(code, tmp_path, "lambda x: x[0] * x[3] - x[1]", 70)
    assert any(path.name.startswith("jit_step_slots") for path in before)
    new = {path.name.split("-")[0] for path in set(tmp_path.iterdir()) - before}
    assert new == {"jit_assess", "jit__probe"}


def test_sweeps_of_the_population_compile_one_search(compilations):
    sizes, problem = [20, 70, 300, 1100, 3000], problems.onemax(17)
    table = jaxeda.compare({"": problem}, {"": jaxeda.UMDA()}, population_sizes=sizes, seeds=4)
    assert table.population_size.tolist() == sizes and (table.mean_evaluations >= sizes).all()
    assert len(jaxeda.bisect_population(problem, jaxeda.UMDA(), smallest=4, seeds=8).tried) > 3
    for count in 3, 11:
        jaxeda.solve(problem, jaxeda.UMDA(population_size=3000, num_selected=count))
    assert compilations.count("step_slots") == 1 and "advance_slots" not in compilations


CATEGORIES = problems.from_function(lambda x: x @ WEIGHTS[:5, :5] @ x, Encoding.categorical(5, 3))
FAILING = problems.from_function(lambda x: jnp.where(x[:2].any(), jnp.nan, x @ WEIGHTS @ x), 14)


@pytest.mark.parametrize(
    "problem, algorithm",
    [
        (FAILING, jaxeda.IFCA(**SMALL, elitist=True, distinct=True, num_selected=30)),
        (QUADRATIC, jaxeda.PADA2(**SMALL, selection=jaxeda.Boltzmann(0.01))),
        (QUADRATIC, jaxeda.HBOA(**SMALL)),
        (FAILING, jaxeda.ECGA(**SMALL)),
        (QUADRATIC, jaxeda.DEUM(population_size=45, sweeps=2)),
        (QUADRATIC, jaxeda.NaturalGradient(**SMALL)),
        (CATEGORIES, jaxeda.TreeEDA(**SMALL)),
        (CATEGORIES, jaxeda.RandomSearch(population_size=45)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_run_is_the_same_at_any_capacity(problem, algorithm, monkeypatch, key):
    monkeypatch.setattr(ways, "_capacity", lambda *_: 200)
    options = {
        "max_generations": 6,
        "keep_best": 3 if problem is CATEGORIES else None,
        **EVERYTHING,
    }
    job = Job(Plan.of(problem, algorithm, **options), 1)
    padded = jax.tree.map(lambda x: x[0], job.run().replace(seed=None))
    assert job.program._parts.search.algorithm.population_size == 200
    chex.assert_trees_all_equal(padded, jaxeda.run(key, problem, algorithm, **options))


def test_seeds_follow_a_change_of_jaxs_generator():
    problem = problems.from_function(lambda k, x: x.sum() + jax.random.bits(k) % 99, 14, noisy=True)
    options = {"algorithm": jaxeda.RandomSearch(), "max_generations": 2}
    for generator in "threefry2x32", "rbg":
        with jax.default_prng_impl(generator):
            alone = jaxeda.run(jax.random.key(0), problem, **options)
            np.testing.assert_array_equal(
                jaxeda.solve(problem, **options).best_bits[0], alone.best_bits
            )


def test_padding_is_never_evaluated():
    rows = []

    def f(x):
        jax.debug.callback(rows.append, x)
        return x.sum()

    result = jaxeda.maximize(f, 14, algorithm=jaxeda.UMDA(**SMALL), max_generations=3, seeds=2)
    assert len(rows) == result.evaluations.sum() == 2 * 3 * 45


def test_runs_that_outlast_the_guess_end_up_fused_with_the_same_results():
    in_new_process("from tests.test_programs import compare_ways; compare_ways()")


def compare_ways():
    short = Job(Plan.of(QUADRATIC, jaxeda.Auto(), max_evaluations=40), 3).compile()
    assert short.program._parts.members == {0}
    plan = Plan.of(QUADRATIC, jaxeda.Auto(), max_evaluations=6000, target=10**6, **EVERYTHING)
    stepped = Job(plan, 3)
    result = stepped.run()
    ways._SHORT_JOB /= 500
    mixed = Job(plan, 3).compile()
    assert isinstance(mixed.program, Stepped) and 1000 < mixed._stepping.evaluations < 5000
    chex.assert_trees_all_equal(mixed.run(), result)
    assert isinstance(stepped.program, Stepped) and isinstance(mixed.program, Fused)
    chex.assert_trees_all_equal(Job(plan, 3, max_seconds=np.inf).run(), result)


@pytest.mark.parametrize("is_saved", [False, True])
def test_survivors_and_a_race_pass_to_the_fused_program(is_saved, monkeypatch, tmp_path):
    problem = problems.from_function(lambda k, x: x.sum() + jax.random.bits(k) % 3, 14, noisy=True)
    options = {"max_evaluations": 600, "recommend": 100, "seeds": 3, **EVERYTHING}
    options["algorithm"] = jaxeda.UMDA(**SMALL, elitist=True)
    expected = jaxeda.solve(problem, **options)
    for count in 100, 550:
        way = ways.Stepping(count, 1024, [0])
        monkeypatch.setattr("jaxeda.batch.job.choose_stepping", lambda *_, way=way: way)
        path = tmp_path / str(count) if is_saved else None
        result = jaxeda.solve(problem, checkpoint=path, **options)
        chex.assert_trees_all_close(result, expected, rtol=1e-5)


def test_long_jobs_and_accelerators_are_never_stepped_but_for_python():
    def is_stepped(problem=QUADRATIC, platform="cpu", runs=8, timed=False, **options):
        plan, devices = (
            make_plan(problem, jaxeda.IFCA(), **options),
            [types.SimpleNamespace(platform=platform)],
        )
        return ways.choose_stepping(plan, devices, runs, timed) is not None

    assert is_stepped()
    for change in {"platform": "gpu"}, {"runs": 5000}, {"timed": True}, {"max_generations": 10**6}:
        assert not is_stepped(**change) and is_stepped(problems.from_python(sum, 14), **change)


def test_an_accelerators_vmapped_steps_give_the_same_runs(monkeypatch):
    problem, make = problems.from_python(lambda x: x @ WEIGHTS @ x, 14), parts.Parts.__init__
    options = {"algorithm": jaxeda.GOMEA(), "max_evaluations": 500, "seeds": 3, **EVERYTHING}
    expected = jaxeda.solve(problem, **options)
    monkeypatch.setattr(
        parts.Parts, "__init__", lambda s, *a: make(s, *a) or setattr(s, "_is_cpu", False)
    )
    chex.assert_trees_all_equal(jaxeda.solve(problem, **options), expected)


def test_a_python_objective_may_call_jax_and_even_solve(key):
    def inner_search(x):
        assert jnp.ones((200, 200)).sum() == 40_000
        return jaxeda.solve(
            QUADRATIC, jaxeda.UMDA(**SMALL), seeds=[int(x.sum())], max_generations=1
        ).best_fitness[0]

    problem = problems.from_python(inner_search, 3)
    result = jaxeda.solve(problem, jaxeda.RandomSearch(population_size=20), max_generations=1)
    assert result.best_fitness == max(inner_search(np.ones(ones)) for ones in range(4))


def test_a_wrapped_python_objective_gives_the_run_that_a_callback_does(key):
    def repair(x):
        return x * (np.arange(14) != 3)

    inner = problems.from_python(lambda x: x @ WEIGHTS @ x, 14, repair=repair)
    problem = problems.constrain(
        problems.scramble(problems.shuffle(inner), 9), lambda x: x.sum() - 6
    )
    options = {"algorithm": jaxeda.UMDA(**SMALL), "max_generations": 5, **EVERYTHING}
    stepped = jax.tree.map(lambda x: x[0], jaxeda.solve(problem, **options).replace(seed=None))
    with x64_mode(True):
        chex.assert_trees_all_equal(stepped, jaxeda.run(key, problem, **options))


@pytest.mark.parametrize(
    "algorithm, seconds",
    [(jaxeda.UMDA(population_size=20), None), (jaxeda.HillClimber(), np.inf)],
    ids=["stepped", "fused"],
)
def test_a_new_budget_compiles_nothing_with_a_whole_history(key, algorithm, seconds, compilations):
    for generations in (3, 7, 1200):
        compilations.clear()
        options = {"max_generations": generations, "history": True}
        batch = jaxeda.solve(QUADRATIC, algorithm, max_seconds=seconds, **options)
        alone = jaxeda.run(key, QUADRATIC, algorithm, **options)
        assert len(alone.history.mean_fitness) == min(generations, 1000)
        np.testing.assert_array_equal(batch.history.evaluations[0], alone.history.evaluations)
        assert bool(compilations) == (generations == 3)


def test_old_programs_are_freed(monkeypatch):
    monkeypatch.setattr(compiler, "_MOST_PROGRAMS", 2)
    client, counts = jax.devices()[0].client, []
    for size in range(3, 8):
        jaxeda.solve(QUADRATIC, jaxeda.RandomSearch(population_size=size), max_seconds=np.inf)
        if size in (4, 7):
            gc.collect()
            counts.append(len(client.live_executables()))
    assert counts[1] <= counts[0]


def test_a_stepped_job_takes_bfloat16_values():
    result = jaxeda.minimize(lambda x: x.astype("bfloat16").sum(), 6, algorithm=jaxeda.UMDA())
    assert result.best_fitness.dtype == "bfloat16" and not result.best_bits.any()


def test_a_large_model_of_pairs_is_fused_however_few_its_evaluations():
    def is_stepped(algorithm):
        plan = Plan.of(problems.onemax(2000), algorithm, max_generations=2)
        return ways.choose_stepping(plan, jax.devices(), 1, False) is not None

    assert is_stepped(jaxeda.UMDA(population_size=1000))
    assert not is_stepped(jaxeda.IFCA(population_size=1000))
