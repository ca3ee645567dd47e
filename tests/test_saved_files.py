"""What a release saved opens and resumes."""

import shutil
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import jaxeda
from tests.saved import jobs

SAVED = Path(__file__).with_name("saved")


def gains(result):
    """Return each run's best values, as a list that compares as runs do."""
    senses = np.where(np.atleast_1d(result.sense) == "max", 1, -1)
    return (result.best_fitness.reshape(len(result.status), -1) * senses).tolist()


def check_archive(problem, saved, resumed):
    """Its values are its points', and what it held has stayed or been beaten."""
    read = jaxeda.Result.front if isinstance(saved.sense, tuple) else jaxeda.Result.top
    (points, old), (_, new) = read(saved), read(resumed)
    if problem.noisy:
        return
    np.testing.assert_array_equal(problem.evaluate(points), old)
    if read is jaxeda.Result.top:
        assert len(old) == 5 and (new >= old).all()
    else:
        assert ((new[:, None] - old) * [1, -1] >= 0).all(-1).any(0).all()


# One job's versions are neighbours, since they share a program.
@pytest.mark.parametrize(
    "path",
    sorted(SAVED.glob("version-*/*.jaxeda"), key=lambda path: (path.stem, path)),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_saved_jobs_open_and_resume(path, tmp_path):
    """Later random streams may differ, but no count and no best point is lost."""
    goes_on = path.parent.name != "version-1"
    name, path, saved = path.stem, shutil.copy(path, tmp_path), jaxeda.load(path)
    kind, _, stop, options = jobs.JOBS[name]
    problem = jobs.PROBLEMS[kind]()
    assert (saved.evaluations == stop).all()
    if problem.noisy:
        errors = saved.recommended_fitness - saved.recommended_bits @ jobs.WEIGHTS
        assert (abs(errors) < 5 * saved.recommended_error).all()
    else:
        points = saved.best_point if problem.encoding else saved.best_bits
        np.testing.assert_allclose(problem.evaluate(points), saved.best_fitness, rtol=1e-5)
    if problem.labels:
        assert tuple(saved.best_run().best_point) == problem.labels
    same = jobs.solve(name, path)
    chex.assert_trees_all_equal(same.replace(state=None), saved.replace(state=None))
    resumed = jobs.solve(name, path, stop + jobs.SIZE)
    assert (resumed.evaluations == stop + jobs.SIZE).all()
    for run, (old, new) in enumerate(zip(gains(saved), gains(resumed), strict=True)):
        if resumed.evaluations_to_best[run] > stop:
            assert new > old
        else:
            assert new == old and (resumed.best_bits[run] == saved.best_bits[run]).all()
    if saved.archive is not None:
        check_archive(problem, saved, resumed)
    if options.get("history"):
        # From format 2, a generation that the budget cut short goes on, and its mean with it.
        for run, last in enumerate(saved.generations - goes_on):
            means = (r.history.mean_fitness[run, :last] for r in (saved, resumed))
            np.testing.assert_array_equal(*means)
    with pytest.raises(ValueError, match="belongs to another job: seeds was"):
        jobs.solve(name, path, stop + jobs.SIZE, seeds=3)


@pytest.mark.parametrize(
    "path",
    sorted(SAVED.glob("version-*/races/*.jaxeda")),
    ids=lambda path: f"{path.parts[-3]}-{path.stem}",
)
def test_an_interrupted_race_is_finished_and_no_call_is_repeated(path, tmp_path):
    paid = jobs.RACES[path.stem]
    assert jaxeda.load(path).evaluations == paid
    result, calls = jobs.race(shutil.copy(path, tmp_path))
    assert result.evaluations == paid + len(calls) == 200 and np.all(calls[-10:])
    assert result.recommended_bits.all() and result.recommended_fitness == jobs.WEIGHTS.sum()


@pytest.mark.parametrize("path", sorted(SAVED.glob("study-*.db")), ids=lambda path: path.stem)
def test_saved_studies_open_and_go_on(path, tmp_path):
    path, (points, values) = shutil.copy(path, tmp_path), zip(*jobs.TOLD, strict=True)
    study = jaxeda.Study(jobs.RECIPE, path=path)
    table, late = study.to_dataframe(), study.pending
    assert table.status.tolist() == ["measured"] * 3 + ["failed"] + ["pending"] * 2
    assert table[list(points[0])][:4].to_dict("records") == list(points)
    np.testing.assert_array_equal(table.fitness[:4], np.array(values, float))
    assert (study.best_point, study.best_fitness) == (points[0], 7.5)
    assert not any(point in [*points, *late] for point in study.ask(3))
    study.tell(late, [9, 1])
    assert jaxeda.Study(jobs.RECIPE, path=path).best_point == late[0]
    with pytest.raises(ValueError, match="another sense"):
        jaxeda.Study(jobs.RECIPE, "min", path)


def test_a_model_of_a_long_list_of_numbers_keeps_what_it_learned(tmp_path):
    """Release 0.2.0 saved this job after 200 evaluations, when such a list was unordered."""
    path, calls = shutil.copy(SAVED / "version-2" / "respelled" / "long-list.jaxeda", tmp_path), []
    space = jaxeda.Encoding(a=list(range(50)), b=[1, 2, 4])
    problem = jaxeda.problems.from_python(
        lambda x: calls.append(x["a"]) or x["a"] + x["b"], space, noisy=True
    )
    chances = jaxeda.load(path).state.params.probabilities[0, 0]
    options = {"checkpoint": path, "checkpoint_tag": "v1", "keep_state": True}
    jaxeda.solve(problem, jaxeda.UMDA(population_size=100), max_evaluations=300, **options)
    assert len(calls) == 100 and chances[32:].sum() > 0.9 and np.mean(np.array(calls) >= 32) > 0.8


def test_files_open_under_todays_spelling_of_their_space(tmp_path):
    """Release 0.2.0 wrote them for `temp=(20.0, 80.0), mask=np.eye(3, dtype=bool)`."""

    def taste(point):
        return point["temp"] + point["mask"].index(True) + point["salt"]

    folder = shutil.copytree(SAVED / "version-2" / "respelled", tmp_path / "copy")
    space = jaxeda.Encoding(temp=[20.0, 80.0], mask=np.eye(3, dtype=bool).tolist(), salt=range(40))
    study = jaxeda.Study(space, path=folder / "study.db")
    assert study.best_point == {"temp": 80.0, "mask": [False, True, False], "salt": 3}
    saved = jaxeda.load(folder / "job.jaxeda").best_run()
    assert saved.best_fitness == taste(saved.best_point)
    calls, options = [], {"checkpoint": folder / "job.jaxeda", "checkpoint_tag": "v1"}
    problem = jaxeda.problems.from_python(lambda x: calls.append(x) or taste(x), space)
    jaxeda.solve(problem, jaxeda.RandomSearch(population_size=4), max_evaluations=12, **options)
    assert len(calls) == 4


def test_a_full_front_of_an_earlier_format_counts_as_thinned():
    """Release 0.2.0 kept 8 points of a front of 1,024."""
    assert "thinned" in str(jaxeda.load(SAVED / "version-2" / "results" / "thinned.jaxeda"))
    assert "thinned" not in str(jaxeda.load(SAVED / "version-2" / "objectives.jaxeda"))


def test_a_state_of_version_1_goes_on_with_step(key):
    problem, algorithm = jobs.PROBLEMS["jax"](), jaxeda.GOMEA()
    saved = jaxeda.load(SAVED / "version-1" / "gomea.jaxeda").best_run().state
    state, _ = jaxeda.step(key, saved, problem, algorithm)
    assert state.generations == saved.generations + 1 and state.evaluations > saved.evaluations
    before, after = (each.memory.search.pyramid.added for each in (saved, state))
    assert before.any() and (after >= before).all()
    old = jaxeda.load(SAVED / "version-1" / "umda.jaxeda").state
    new = jaxeda.UMDA(population_size=24).init(key, jobs.N, old.record.best.sense)
    assert jax.tree.structure(old) == jax.tree.structure(new)


def test_saved_records_survive_a_reload(tmp_path):
    code = f"""
import importlib, jaxeda
result = jaxeda.load({str(SAVED / "version-1" / "umda.jaxeda")!r})
importlib.reload(jaxeda.algorithms.state), importlib.reload(jaxeda.loop.result)
result.save({str(tmp_path / "again")!r})
assert jaxeda.load({str(tmp_path / "again")!r}).state.evaluations.tolist() == [72, 72]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
