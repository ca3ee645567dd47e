"""`Study` and its file, and the sampler for Optuna."""

import csv
import itertools
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.testing import pytest_samplers

from jaxeda import Encoding, Study
from jaxeda.integrations import OptunaSampler
from jaxeda.study import evidence, table

LETTERS = Encoding.categorical(5, 4)
WEIGHTS = np.random.default_rng(0).normal(size=(5, 4))
NAMED = Encoding(
    {"'); DROP TABLE measurements; --": ["=1+1", "plain", None], "fitness": range(-2, 2)}
)


def f(points):
    return WEIGHTS[range(5), points].sum(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


def test_a_campaign_with_late_partial_and_earlier_results(path, compilations):
    study, earlier = Study(LETTERS, "min", path), np.random.default_rng(0).integers(4, size=(12, 5))
    assert study.best_point is None and study.pending.shape == (0, 5)
    study.tell(earlier, f(earlier))
    first = study.ask(10)
    compilations.clear()
    study.tell(first[7:1:-1], [np.nan, *f(first[6:1:-1])])
    study = Study(LETTERS, "min", path)
    np.testing.assert_array_equal(study.pending, first[[0, 1, 8, 9]])
    asked = [earlier, first]
    for _ in range(3):
        asked.append(study.ask(8))
        study.tell(asked[-1], f(asked[-1]))
    assert len(np.unique(np.concatenate(asked), axis=0)) == 46 and not compilations
    study.tell(study.pending, f(study.pending))
    assert study.best_fitness == pytest.approx(WEIGHTS.min(1).sum())
    assert study.to_dataframe().status.value_counts().to_dict() == {"measured": 45, "failed": 1}


def test_repeats_are_all_kept_and_ranked_by_their_mean():
    study = Study(3)
    study.tell([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], [9, 1, 6, None])
    points, means = study.top(5)
    assert (points.tolist(), means.tolist()) == ([[0, 1, 0], [1, 0, 0]], [6, 5])
    (copy := Study(3)).tell(study.to_dataframe())
    pd.testing.assert_frame_equal(copy.to_dataframe(), study.to_dataframe())


def test_the_space_runs_out_names_are_data_and_a_point_can_be_given_up(path, tmp_path):
    study = Study(NAMED, path=path)
    points = study.ask(20)
    assert len({repr(point) for point in points}) == len(points) == 12 and study.ask(1) == []
    with pytest.raises(ValueError, match="is not pending"):
        study.tell(points[0], -3), study.give_up(points[:2])
    study.give_up(points[1])
    assert len(study.pending) == 10 and study.ask(5) == points[1:2]
    study.to_csv(tmp_path / "table.csv")
    with open(tmp_path / "table.csv", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header[1:] == ["fitness", "fitness_", "status"] and {row[2] for row in rows} == {
        "",
        "-3.0",
    }
    assert {row[0] for row in rows} == {"'=1+1", "plain", "None"}


AWKWARD = Encoding(
    {"-dose": [0.1 + 0.2, 1e-7, -1], "kind": ["-x", "'-x", "NA", "01", "1", None, (1, 2)]}, on=bool
)


@pytest.mark.parametrize("space", [AWKWARD, NAMED, Encoding.subset(4, 2)], ids=range(3))
def test_a_csv_file_is_read_back(space, tmp_path):
    study, copy, file = Study(space), Study(space), tmp_path / "table.csv"
    points = study.ask(99)
    study.tell(points[2:], [np.nan, *np.arange(len(points) - 3) / -7])
    study.to_csv(file), copy.tell(file)
    told = study.to_dataframe()[2:].reset_index(drop=True)
    assert repr(copy.to_dataframe().to_numpy().tolist()) == repr(told.to_numpy().tolist())


def test_a_csv_file_may_be_filled_in_by_a_spreadsheet(tmp_path):
    study, file = Study(Encoding(on=bool, dose=[1.0, "-x", 2, "2"])), tmp_path / "table.csv"
    file.write_text("on,dose,fitness,status\nTRUE,1,5,pending\nFALSE,-x,,pending\n,,,\n")
    study.tell(file)
    assert study.to_dataframe().to_numpy().tolist() == [[True, 1.0, 5, "measured"]]
    for row, message in ("TRUE,2,5", "exactly one"), ("TRUE,1,high", "numbers"), ("1", "cells"):
        file.write_text(f"on,dose,fitness\n{row}\n")
        with pytest.raises(ValueError, match=message):
            study.tell(file)


def test_categories_that_would_be_confused_are_refused(path):
    with pytest.raises(ValueError, match="a repeats 1"):
        Study(Encoding(a=[1, 1, 2]))
    for alike in [lambda: 1, lambda: 2], [object(), object()]:
        assert len(Study(Encoding(a=alike)).ask(2)) == 2
        with pytest.raises(ValueError, match="cannot tell the categories of a apart"):
            Study(Encoding(a=alike), path=path)
    assert not path.exists() and len(Study(Encoding(a=[1, 1.0, True, "1"]), path=path).ask(9)) == 4


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda path: Study(Encoding.categorical(5, 3), path=path), "another space"),
        (lambda path: Study(LETTERS, "min", path), "another sense: max, and not min"),
        (lambda path: Study(LETTERS, path=path).tell([[0] * 5, [4] * 5], [1, 2]), "no value 4"),
        (lambda path: Study(LETTERS, path=path).tell([[0] * 5], [1, 2]), "each of 1 points, got 2"),
        (lambda path: Study(LETTERS, path=path).tell([[0] * 5], ["high"]), "real numbers"),
        (
            lambda path: Study(LETTERS, path=path).tell([[0] * 5] * 4, np.eye(2)),
            "each of 4 points, got 2",
        ),
        (lambda path: Study(LETTERS, path=path).ask(10**9), "at most 10,000"),
    ],
)
def test_a_mistake_leaves_the_file_as_it_was(path, mistake, message):
    Study(LETTERS, path=path).tell([1] * 5, 1)
    content = path.read_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(path)
    assert path.read_bytes() == content


def test_other_files_and_newer_formats_are_refused(path, monkeypatch):
    path.write_text("my thesis, which is long enough to be no database")
    with pytest.raises(ValueError, match="cannot be opened as a study"):
        Study(3, path=path)
    path.unlink()
    sqlite3.connect(path).execute("CREATE TABLE mine (x)").connection.close()
    with pytest.raises(ValueError, match="not a study"):
        Study(3, path=path)
    Study(3, path=(path := path.with_name("new.db")))
    monkeypatch.setattr(table, "VERSION", 0)
    with pytest.raises(ValueError, match="version 2: it needs a newer"):
        Study(3, path=path)


def test_a_kill_within_a_tell_loses_only_that_tell(path):
    code = """
import os, sys, jaxeda
study = jaxeda.Study(3, path=sys.argv[1])
study.tell([1, 1, 1], 3)
add = study._table.add
study._table.add = lambda position, *rest: add(position, *rest) if position.any() else os._exit(9)
study.tell([[0, 0, 1], [0, 0, 0]], [1, 0])
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert Study(3, path=path).top(9)[1].tolist() == [3]


def test_connections_that_ask_at_once_get_different_points(path):
    """With one seed and one table, they all choose the same points at first."""
    with ThreadPoolExecutor(3) as pool:
        asked = list(pool.map(lambda _: Study(LETTERS, path=path).ask(9), range(3)))
    assert len(np.unique(np.concatenate(asked), axis=0)) == 27


def test_a_table_beyond_the_window_is_not_repeated(monkeypatch):
    monkeypatch.setattr(evidence, "_SIZES", evidence._SIZES[:1])
    study, everyone = Study(LETTERS), np.array(list(itertools.product(range(4), repeat=5)))
    study.tell(everyone[5:], f(everyone[5:]))
    assert sorted(study.ask(9).tolist()) == everyone[:5].tolist()


class TestOptunasOwn(
    pytest_samplers.BasicSamplerTestCase, pytest_samplers.MultiObjectiveSamplerTestCase
):
    @pytest.fixture
    def sampler(self):
        return OptunaSampler


def test_the_sampler_searches_with_failures_pruning_and_threads():
    def objective(trial):
        x = [trial.suggest_categorical(f"c{i}", range(4)) for i in range(4)]
        x.append(round(2 * trial.suggest_float("step", 0, 1.5, step=0.5)))
        if trial.number % 7 == 3:
            raise optuna.TrialPruned if trial.number % 2 else KeyError
        return f([x])[0]

    study = optuna.create_study(direction="maximize", sampler=OptunaSampler(seed=0))
    study.optimize(objective, 1)
    study.optimize(objective, 59, n_jobs=2, catch=KeyError)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 60
    assert study.best_value >= np.sort(f(list(itertools.product(range(4), repeat=5))))[-3]
