"""Saving and resuming, through kills, full disks and damage."""

import errno
import os
import shutil
import time
import zipfile
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxeda
from jaxeda import Status, problems
from jaxeda._core import saved_format

ROOT = Path(__file__).parents[1]
UMDA = jaxeda.UMDA(population_size=40, margin=0.05)
WEIGHTS = np.arange(1, 21, dtype=np.int32)


def weighted(weights=WEIGHTS, power=1):
    return problems.from_function(lambda x, w: (w @ x) ** power, 20, args=(weights,))


def solve(path, problem=None, algorithm=UMDA, **options):
    options = {"seeds": 3, "max_generations": 6} | options
    return jaxeda.solve(problem or weighted(), algorithm, checkpoint=path, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job"


@pytest.mark.parametrize(
    "algorithm, limit, steps",
    [
        (jaxeda.NaturalGradient(optax.adam(0.02)), "max_generations", [10, 20, 30]),
        (jaxeda.GOMEA(), "max_evaluations", [7, 150, 151, 900]),
    ],
    ids=["whole generations", "generations cut short"],
)
def test_limits_may_grow(path, algorithm, limit, steps):
    options = {"max_generations": None, "history": 30, "keep_state": True}
    for step in [*steps, steps[-1]]:
        resumed = solve(path, None, algorithm, **options | {limit: step})
    unbroken = solve(path.with_name("other"), None, algorithm, **options | {limit: step})
    chex.assert_trees_all_equal(resumed, unbroken)
    chex.assert_trees_all_equal(jaxeda.load(path), unbroken)


def test_a_run_cut_short_goes_on_from_there_and_history_grows(path):
    calls = []
    problem = problems.from_python(lambda x: calls.append(x) or x @ WEIGHTS % 17, 20)
    options = {"history": True, "max_generations": None, "checkpoint_tag": "v1", "seeds": 1}
    for budget in (500, 500, 800):
        resumed = solve(path, problem, jaxeda.HillClimber(), max_evaluations=budget, **options)
    assert len(calls) == 800
    unbroken = solve(None, problem, jaxeda.HillClimber(), max_evaluations=800, **options)
    chex.assert_trees_all_equal(resumed, unbroken)


@pytest.mark.parametrize(
    "change, message",
    [
        (
            lambda: {"algorithm": UMDA.replace(margin=0.1)},
            "algorithm.margin was 0.05, and is now 0.1",
        ),
        (lambda: {"algorithm": jaxeda.PBIL()}, "algorithm was UMDA, and is now PBIL"),
        (lambda: {"seeds": 4}, r"seeds was \[0, 1, 2\]"),
        (lambda: {"target": 5}, "target was inf, and is now 5"),
        (lambda: {"max_generations": 5}, "may grow, but not shrink"),
        (lambda: {"problem": weighted(WEIGHTS[::-1])}, "the data changed, at problem.args.0"),
        (lambda: {"problem": weighted(power=2)}, "the objective changed"),
        (
            lambda: {"problem": problems.onemax(20)},
            "problem was 'JaxFunction', and is now 'OneMax'",
        ),
        (lambda: {"problem": problems.from_python(sum, 20)}, "checkpoint_tag"),
    ],
)
def test_another_job_is_refused(path, change, message):
    solve(path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        solve(path, **change())
    assert path.read_bytes() == content


def test_a_changed_schedule_is_refused(path, key):
    problem = problems.from_function(lambda x: x @ jax.random.normal(key, (20,)), 20)
    solve(path, problem, jaxeda.NaturalGradient(learning_rate=lambda step: 0.1))
    solve(path, problem, jaxeda.NaturalGradient(learning_rate=lambda step: 0.1))
    with pytest.raises(ValueError, match="the algorithm's code changed"):
        solve(path, problem, jaxeda.NaturalGradient(learning_rate=lambda step: 0.9))


def test_a_changed_class_attribute_is_refused(path):
    class Biased:
        bias = 0.5

        def fit(self, key, bits):
            return bits.mean(0)

        def sample(self, key, params, count):
            return jax.random.bernoulli(key, self.bias * params, (count, 20))

    solve(path, algorithm=jaxeda.EDA(Biased()))
    Biased.bias = 0.9
    with pytest.raises(ValueError, match="bias"):
        solve(path, algorithm=jaxeda.EDA(Biased()))


def test_damage_is_refused_or_harmless(path):
    result, content, rng = solve(path), path.read_bytes(), np.random.default_rng(0)
    for at in rng.integers(0, len(content), 60):
        for damaged in content[:at], content[:at] + bytes([content[at] ^ 0x11]) + content[at + 1 :]:
            path.write_bytes(damaged)
            try:
                chex.assert_trees_all_equal(jaxeda.load(path), result)
                assert len(damaged) == len(content)
            except ValueError as error:
                assert "job is damaged" in str(error)
    path.write_text("my thesis")
    with pytest.raises(ValueError, match="not saved by jaxeda"):
        solve(path)
    assert path.read_text() == "my thesis"


def test_a_full_disk_destroys_nothing(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = solve(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*earlier file is unchanged"):
        solve(path, max_generations=9)
    assert {each.name for each in path.parent.iterdir()} <= {"job", ".job.lock"}
    chex.assert_trees_all_equal(jaxeda.load(path), before)


def test_a_missing_folder_is_refused_before_any_work(path):
    calls = []
    problem = problems.from_python(lambda x: calls.append(x) or 0, 20)
    with pytest.raises(FileNotFoundError, match=r"folder does not exist.*results"):
        solve(path / "results", problem, checkpoint_tag="v1")
    assert not calls and not path.exists()


def test_a_checkpoint_is_read_once(path, monkeypatch):
    """The default algorithm is that of the saved job, so picking it needs the file too."""
    read, names, problem = zipfile.ZipFile.read, [], problems.qubo(np.diag(WEIGHTS))
    options = {"algorithm": None, "max_generations": None}
    solve(path, problem, max_evaluations=5, **options)
    monkeypatch.setattr(zipfile.ZipFile, "read", lambda *args: names.append(args[1]) or read(*args))
    assert (solve(path, problem, max_evaluations=9, **options).evaluations == 9).all()
    assert "header.json" in names and len(names) == len(set(names))


def test_a_newer_format_and_a_saved_result_are_not_overwritten(path, monkeypatch):
    result = solve(None)
    result.replace(best_fitness=result.best_fitness.astype(jnp.bfloat16)).save(path)
    assert jaxeda.load(path).best_fitness.dtype == jnp.bfloat16
    with pytest.raises(ValueError, match="holds a saved result"):
        solve(path)
    monkeypatch.setattr(saved_format, "VERSION", 0)
    with pytest.raises(ValueError, match="format version 3: it needs a newer jaxeda"):
        solve(path)


def test_an_unknown_or_renamed_setting_is_refused(path):
    solve(path)
    content = saved_format.read(path)
    settings = content["job"]["settings"]
    settings["algorithm.border"] = settings.pop("algorithm.margin")
    saved_format.write(path, content)
    with pytest.raises(ValueError, match=r"algorithm.border was 0.05, and is now not set"):
        solve(path)
    del settings["algorithm.border"]
    saved_format.write(path, content)
    with pytest.raises(ValueError, match=r"algorithm.margin was not set, and is now 0.05"):
        solve(path)


def test_a_job_can_stop_and_be_saved_inside_a_generation(path):
    """The first generation has more than 60 evaluations, of 20 ms each."""
    pause = [0.02]
    problem = problems.from_python(lambda x: time.sleep(pause[0]) or x.sum(), 60)
    options = {"seeds": 1, "max_generations": 2, "checkpoint_tag": "v1"}
    stopped = solve(path, problem, jaxeda.GOMEA(), max_seconds=0.2, **options)
    assert stopped.status == Status.TIME and 0 < stopped.evaluations < 60
    pause[0] = 0
    resumed, unbroken = (solve(p, problem, jaxeda.GOMEA(), **options) for p in (path, None))
    chex.assert_trees_all_equal(resumed, unbroken)


def test_the_first_sample_of_version_1_opens_and_resumes(path):
    options = {"history": True, "keep_state": True}
    shutil.copy(ROOT / "tests" / "saved" / "version-1.jaxeda", path)
    saved = jaxeda.load(path)
    np.testing.assert_array_equal(saved.best_bits @ WEIGHTS, saved.best_fitness)
    assert saved.state.params.probabilities.shape == (3, 20) and (saved.evaluations == 240).all()
    with pytest.raises(ValueError, match="the objective"):
        solve(path, weighted(power=2), **options)
    resumed = solve(path, max_generations=9, **options)
    np.testing.assert_array_equal(resumed.history.mean_fitness[:, :6], saved.history.mean_fitness)
    assert (resumed.evaluations == 360).all() and (resumed.best_fitness >= saved.best_fitness).all()
