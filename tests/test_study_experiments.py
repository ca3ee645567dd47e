"""Rules, failures, several objectives, fixed values and predictions, on one mixed space."""

import itertools
import zlib

import jax
import numpy as np
import pandas as pd
import pytest

from jaxeda import Encoding, Interval, Study
from jaxeda.algorithms.search.surrogate.acquisition import Acquisition
from jaxeda.algorithms.search.surrogate.feasibility import LAST_RESORT
from jaxeda.algorithms.search.surrogate.suggest import Domain
from jaxeda.study import evidence
from jaxeda.study.suggestions import tuned_kernels

SPACE = Encoding(a=Interval(0, 1), b=Interval(0, 1), kind=["x", "y", "z"], size=[1, 2, 4, 8])


def f(p):
    return -((p["a"] - 0.8) ** 2) - (p["b"] - 0.7) ** 2 - 0.1 * (p["kind"] != "x") - p["size"] / 80


def campaign(study, measure, sizes, **options):
    asked = []
    for size in sizes:
        asked += (points := study.ask(size, **options))
        study.tell(points, list(map(measure, points)))
    return asked


def random_points(rng, count):
    return SPACE.from_positions(rng.integers(SPACE.space.counts, size=(count, 4)))


def test_it_finds_the_optimum_and_spreads_a_batch():
    plate = campaign(study := Study(SPACE), f, [10, *[1] * 20, 8])[-8:]
    assert study.best_fitness > -1 / 80 - 0.002
    for p, q in itertools.combinations(plate, 2):
        gap = np.hypot(p["a"] - q["a"], p["b"] - q["b"])
        assert gap > 0.02 or (p["kind"], p["size"]) != (q["kind"], q["size"])


class TestRules:
    @pytest.mark.parametrize(
        "rule",
        [lambda p: not 0.5 < p["a"] < 0.501, lambda p: zlib.crc32(repr(p).encode()) % 1000],
        ids=["narrow", "scattered"],
    )
    def test_one_point_in_a_thousand(self, rule):
        asked = campaign(Study(SPACE, violation=rule), f, [10, 4, 4])
        assert len(set(map(repr, asked))) == 18 and not any(map(rule, asked))

    def test_the_best_point_obeys_and_lies_on_the_edge(self):
        study = Study(SPACE, violation=lambda p: [p["a"] + p["b"] - 1, 2 - p["size"]])
        study.tell({"a": 0.8, "b": 0.7, "kind": "x", "size": 1}, -1 / 80)
        campaign(study, f, [10, *[1] * 20])
        assert -0.16 < study.best_fitness <= -2 * 0.25**2 - 2 / 80

    def test_it_says_so_if_it_finds_none(self):
        study = Study(SPACE, violation=lambda p: p["a"] - 0.5)
        with pytest.raises(ValueError, match="no new point that obeys violation and fixed"):
            study.ask(3, fixed={"a": 0.6, "b": 0})
        assert study.pending == []

    def test_a_small_part_runs_out(self):
        study, fixed = Study(SPACE, violation=lambda p: p["size"] > 2), {"a": 1 / 3, "b": 0.3}
        points = campaign(study, f, [9], fixed=fixed)
        assert len(points) == 6 and all(fixed.items() <= point.items() for point in points)
        assert study.ask(1, fixed=fixed) == []

    def test_a_rule_of_varying_length_is_refused(self):
        with pytest.raises(ValueError, match="violation must have equally many"):
            Study(SPACE, violation=lambda p: [0] * p["size"]).ask(1)

    def test_the_rules_own_error_is_raised(self):
        study = Study(SPACE, violation=lambda p: {"x": 0, "y": 1}[p["kind"]])
        with pytest.raises(KeyError, match="z"):
            study.ask(1)


@pytest.mark.parametrize("size", [1, 8])
def test_few_later_suggestions_fail_though_the_optimum_lies_among_failures(size):
    def measure(p):
        return f(p) if p["a"] + p["b"] < 1 else None

    studies = [Study(SPACE, seed=seed) for seed in range(3)]
    later = [
        p for study in studies for p in campaign(study, measure, [24, *[size] * (32 // size)])[24:]
    ]
    assert np.mean([measure(p) is None for p in later]) <= 0.25
    pool = [measure(p) or -9 for p in random_points(np.random.default_rng(0), 200 * 56)]
    by_chance = np.median(np.reshape(pool, (200, 56)).max(1))
    assert np.median([study.best_fitness for study in studies]) > by_chance


def test_failures_bar_a_region_only_if_they_have_a_pattern():
    rng, domain = np.random.default_rng(0), Domain(SPACE.space, None, np.full(4, -1, np.int32))
    known, others = rng.integers(SPACE.space.counts, size=(2, 40, 4), dtype=np.int32)

    @jax.jit
    def barred(kernels, window):
        model = Acquisition.fit(SPACE.space, kernels, window, window.targets(False))
        return (
            model(SPACE.space, jax.numpy.asarray(others), np.zeros((1, 1), "f"), 1) <= LAST_RESORT
        )

    for fails, expected in (
        (known[:, 0] > 45_000, others[:, 0] > 45_000),
        (rng.random(40) < 0.3, 0),
    ):
        gains = np.where(fails, np.nan, known[:, 1])[:, None]
        rows = evidence.Evidence(known, gains, np.zeros(40, bool), np.zeros(40))
        assert np.mean(barred(tuned_kernels(domain, rows), rows.window()) == expected) > 0.85


def test_a_batch_that_is_fixed_among_failures_is_still_spread():
    study = Study(SPACE)
    points = random_points(np.random.default_rng(0), 30)
    study.tell(points, [f(p) if p["a"] < 0.6 else None for p in points])
    batch = study.ask(4, fixed={"a": 0.95, "kind": "x", "size": 1})
    assert np.diff(sorted(point["b"] for point in batch)).min() > 0.02


def test_equal_measurements_give_no_certainty_and_named_values_keep_their_objective():
    study, points = Study(SPACE, ("max", "min")), random_points(np.random.default_rng(0), 3)
    study.tell(points, pd.DataFrame({"fitness1": [1, 2, 3], "fitness0": 7}))
    mean, deviation = study.predict(points[0])
    assert mean[0] == 7 and deviation[0] == np.inf > deviation[1]


def test_fixed_values_are_shared_and_the_rest_is_searched():
    study, fixed = Study(SPACE), {"a": 0.123456789, "kind": "z"}
    campaign(study, f, [10, 5, 5])
    asked = campaign(study, f, [1] * 6, fixed=fixed)
    assert all(fixed.items() <= point.items() for point in asked)
    assert max(map(f, asked)) > f(fixed | {"b": 0.7, "size": 1}) - 0.005
    assert Study(3).ask(9, fixed={0: 1, "x2": 0}).tolist() in (
        [[1, 0, 0], [1, 1, 0]],
        [[1, 1, 0], [1, 0, 0]],
    )
    assert Study(SPACE).ask(2, fixed=asked[0]) == asked[:1]
    for space, wrong in (SPACE, {"c": 1}), (SPACE, {"a": 2}), (Encoding.subset(4, 2), {0: 1}):
        with pytest.raises(ValueError, match=r"no variable 'c'|a must be|independent"):
            Study(space).ask(1, fixed=wrong)


@pytest.mark.parametrize("noise", [0, 30])
def test_predictions_are_in_the_users_units_and_calibrated(noise):
    def truth(p):
        return 1e6 + 100 * np.sin(6 * p["a"] * p["b"]) + 20 * np.log2(p["size"]) * (p["kind"] > "x")

    rng, errors, scores = np.random.default_rng(0), [], []
    for _ in range(8):
        points = random_points(rng, 340)
        values = np.array(list(map(truth, points)))
        (study := Study(SPACE, "min")).tell(points[:40], values[:40] + rng.normal(0, noise, 40))
        mean, deviation = study.predict(points[40:])
        errors.append(np.std(mean - values[40:]) / values.std())
        scores.append(np.abs(mean - values[40:]) / deviation)
    # One study's shares vary by about 0.1 and 0.05, so their means by a third of that.
    assert np.mean(np.less(scores, 1)) == pytest.approx(0.68, abs=0.11)
    assert np.mean(np.less(scores, 1.96)) == pytest.approx(0.95, abs=0.055)
    assert np.mean(errors) < 0.7 and study.predict(points[40]) == pytest.approx(
        (mean[0], deviation[0])
    )
    with pytest.raises(ValueError, match="two measurements"):
        Study(SPACE).predict(points)


def test_two_objectives(tmp_path):
    def measure(p):
        return p["a"], p["a"] ** 2 + (p["b"] - 0.3) ** 2 + 0.2 * (p["kind"] != "y")

    campaign(Study(SPACE, ("max", "min"), tmp_path / "study.db"), measure, [10, *[4] * 7])
    points, values = (study := Study(SPACE, ["max", "min"], tmp_path / "study.db")).front()
    np.testing.assert_array_equal(values, list(map(measure, points)))
    area = -np.diff(values[:, 0], append=0) @ (1 - values[:, 1]).clip(0)
    assert area > 0.92 * 2 / 3  # That of the true front.
    np.testing.assert_allclose(study.predict(points)[0], values, atol=0.03)
    with pytest.raises(ValueError, match="front"):
        study.top(1)
    with pytest.raises(ValueError, match="each of 2 objectives"):
        study.tell(points[:2], [1, 2])
    study.tell(points[0], [1, 2]), study.tell(points[:2], [None, (3, np.inf)])
    assert study.to_dataframe().status[-3:].tolist() == ["measured", "failed", "failed"]


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_front_is_what_nothing_dominates(count):
    gains = np.random.default_rng(count).integers(6, size=(300, count))
    gains = gains[gains.sum(1) <= 3 * count]
    is_beaten = ((gains[:, None] >= gains).all(2) & (gains[:, None] > gains).any(2)).any(0)
    assert sorted(evidence.front(gains)) == np.flatnonzero(~is_beaten).tolist()


@pytest.mark.parametrize("count", [1, 2])
def test_the_window_of_a_long_table_keeps_the_best_and_the_pending(count):
    gains = np.random.default_rng(0).normal(size=(5000, count))
    is_pending = np.arange(5000) < 5
    gains[is_pending] = np.nan
    window = evidence.Evidence(np.arange(5000)[:, None], gains, is_pending, np.zeros(5000)).window()
    assert np.isin([0, 4, 4999], window.positions).all()
    assert np.isin(5 + evidence.front(gains[5:]), window.positions).mean() > 0.8
