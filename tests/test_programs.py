"""What `solve` compiles, and when: drafts first, the optimised program for a long job."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import problems
from jaxeda.batch.compiling import drafts, program
from jaxeda.batch.job import Job
from jaxeda.loop.plan import Plan

ROOT = Path(__file__).parents[1]
WEIGHTS = np.random.default_rng(0).integers(-99, 99, (14, 14))
QUADRATIC = problems.from_function(lambda x: x @ WEIGHTS @ x, 14)


def job(problem=QUADRATIC, **options):
    return Job(Plan.of(problem, jaxeda.Auto(), keep_state=True, **options), 3).compile()


def test_drafts_give_way_to_the_optimised_program_with_the_same_results():
    """In a process that compiles as users' do."""
    code = "from tests.test_programs import compare_tiers; compare_tiers()"
    environment = os.environ | {"XLA_FLAGS": ""}
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT, env=environment)


def compare_tiers():
    program._PAYBACK = np.inf
    short = job(max_evaluations=40)
    assert list(short.program._compiled) == [0]
    drafted = job(max_evaluations=30_000)
    result = drafted.run()
    assert drafted.program._is_quick and set(drafted.program._compiled) == {0, 1, 2}
    program._PAYBACK = 0.01
    mixed = job(max_evaluations=30_000)
    assert mixed.program.is_draft
    chex.assert_trees_all_equal(mixed.run(), result)
    assert None in mixed.program._compiled
    optimised = job(max_evaluations=30_000)
    assert list(optimised.program._compiled) == [None]
    chex.assert_trees_all_equal(optimised.run(), result)


@pytest.mark.parametrize(
    "problem, history, alike",
    [
        (QUADRATIC, False, True),
        (QUADRATIC, True, False),
        (problems.from_python(sum, 14), False, True),
        (problems.from_function(lambda x: jnp.sum(x * 0.1), 14), False, False),
        (problems.from_function(lambda x: jnp.int32(jax.jit(jnp.exp)(x[0])), 14), False, False),
    ],
)
def test_only_exact_arithmetic_goes_unoptimised(problem, history, alike):
    assert drafts.rounds_alike(Plan.of(problem, jaxeda.Auto(), history=history)) == alike


@pytest.mark.parametrize("algorithm", [jaxeda.UMDA(population_size=20), jaxeda.HillClimber()])
def test_a_new_budget_compiles_nothing_with_a_whole_history(key, algorithm, compilations):
    for generations in (3, 7, 1200):
        compilations.clear()
        options = {"max_generations": generations, "history": True}
        batch = jaxeda.solve(QUADRATIC, algorithm, **options)
        alone = jaxeda.run(key, QUADRATIC, algorithm, **options)
        assert len(alone.history.mean_fitness) == min(generations, 1000)
        np.testing.assert_array_equal(batch.history.evaluations[0], alone.history.evaluations)
        assert bool(compilations) == (generations == 3)


def test_old_programs_are_freed(monkeypatch):
    monkeypatch.setattr(program, "_MOST_PROGRAMS", 2)
    client, counts = jax.devices()[0].client, []
    for size in range(3, 8):
        jaxeda.solve(QUADRATIC, jaxeda.RandomSearch(population_size=size))
        if size in (4, 7):
            gc.collect()
            counts.append(len(client.live_executables()))
    assert counts[1] <= counts[0]
