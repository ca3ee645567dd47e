"""Real variables and ordered lists, in encodings, searches and a study's table."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxeda
from jaxeda import Encoding, Interval, Study, problems

SPACE = Encoding(heat=Interval(20, 80), dose=Interval(1e-4, 1, log=True), kind=["a", "b"])
POINT = {"heat": 100 / 3, "dose": 0.1 + 0.2, "kind": "b"}


def test_the_grids_are_numpys_on_the_host_and_in_jax():
    positions = np.array([0, 1, 777, 2**15, 2**16 - 1])
    for interval, grid in zip(SPACE.variables.values(), [np.linspace, np.geomspace], strict=False):
        expected = grid(interval.low, interval.high, 2**16)[positions]
        np.testing.assert_allclose([interval[at] for at in positions], expected, rtol=1e-13)
        assert (interval[0], interval[-1]) == (interval.low, interval.high)
        traced = jax.jit(interval.at)(positions)
        np.testing.assert_allclose(traced, expected, rtol=1e-5)
        for nearest in interval.nearest(expected), jax.jit(interval.nearest)(traced):
            np.testing.assert_array_equal(nearest, positions)


@pytest.mark.parametrize(
    "bounds", [(1, 1), (1, 1 + 1e-13), (2, 1), (0, np.inf), (np.nan, 1), (0, 1, True), ("0", 1)]
)
def test_bad_bounds_are_refused(bounds):
    with pytest.raises((TypeError, ValueError), match="Interval"):
        Interval(*bounds)


@pytest.mark.parametrize("heat", [80.01, np.nan, "40", None, True])
def test_a_value_outside_is_refused(heat):
    with pytest.raises(ValueError, match=r"heat must be a number from 20\.0 to 80\.0"):
        Study(SPACE).tell(POINT | {"heat": heat}, 1)


def test_only_numbers_in_order_are_ordered():
    lists = (
        [1, 2, 8],
        [0.5, 0.1, -3],
        np.linspace(0, 1, 4),
        [1, 8, 2],
        [1, 2],
        [1, 2, None],
        [*"abc"],
    )
    assert Encoding(dict(enumerate(lists))).space.ordered == (True,) * 3 + (False,) * 4


def test_a_differentiable_function_gets_floats_for_both():
    space = Encoding(a=Interval(1, 100, log=True), b=[1, 2, 8])
    x = jnp.array([[2**16 - 1.0], [2]])
    slopes = jax.jit(jax.value_and_grad(lambda x: sum(space.from_relaxed(x).values())))(x)
    chex.assert_trees_all_close(
        slopes, (108, np.array([[100 * np.log(100) / 65535], [6]])), rtol=1e-5
    )


def test_a_search_takes_intervals_and_its_result_is_saved(tmp_path):
    space = Encoding(heat=Interval(20, 80), dose=Interval(1e-4, 1, log=True))
    problem = problems.from_function(
        lambda p: abs(p["heat"] - 37) + abs(jnp.log(p["dose"] / 0.002)), space, sense="min"
    )
    jaxeda.solve(problem, jaxeda.HillClimber(), max_evaluations=600).save(tmp_path / "result")
    best = jaxeda.load(tmp_path / "result").best_run().best_point
    assert best == pytest.approx({"heat": 37, "dose": 0.002}, rel=1e-3)


def test_a_study_keeps_the_very_floats_that_it_is_told(tmp_path):
    points = [
        POINT,
        POINT | {"heat": np.nextafter(100 / 3, 99)},
        POINT | {"heat": 80, "dose": 1e-4},
    ]
    Study(SPACE, path=tmp_path / "study.db").tell(points, [3, 2, 1])
    study, by_file, by_frame = Study(SPACE, path=tmp_path / "study.db"), Study(SPACE), Study(SPACE)
    study.to_csv(tmp_path / "sheet.csv")
    by_file.tell(tmp_path / "sheet.csv"), by_frame.tell(study.to_dataframe())
    assert study.top(9)[0] == by_file.top(9)[0] == by_frame.top(9)[0] == points


def test_a_rounded_point_settles_the_pending_one_and_a_nearby_one_does_not():
    first, second, third = (study := Study(SPACE)).ask(3)
    rounded = first | {"heat": round(first["heat"], 1), "dose": float(f"{first['dose']:.2g}")}
    study.tell([rounded, second | {"heat": second["heat"] + 0.01}], [2, 1])
    assert study.pending == [second, third] and study.best_point == rounded
    study.give_up(third | {"heat": np.float32(third["heat"])})
    assert study.pending == [second]


def test_a_sheet_that_was_saved_with_six_digits_counts_once(tmp_path):
    study, rng = Study(SPACE, ("max", "min")), np.random.default_rng(0)
    study.ask(2)
    told = [POINT | {"heat": heat} for heat in rng.uniform(20, 80, 200)]
    study.tell(told, [[1, np.nan], *rng.random((199, 2))])
    (sheet := study.to_dataframe()).loc[0, ["fitness0", "fitness1"]] = 5, 6
    sheet.loc[1, "fitness0"] = 7
    sheet.to_csv(file := tmp_path / "sheet.csv", float_format="%.6g")
    study.tell(file), study.tell(file)
    assert study.to_dataframe().status.value_counts().tolist() == [200, 1, 1]
    (copy := Study(SPACE, ("max", "min"))).tell(pd.read_csv(file))
    assert copy.to_dataframe().query("status == 'failed'").fitness0.tolist() == [1]


@pytest.mark.parametrize("change", [lambda x: x.round(3), lambda x: x.astype("float32")])
def test_old_rows_whose_settings_come_back_rounded_count_once(change):
    study = Study(Encoding(x=Interval(0, 1)))
    study.tell([{"x": 0.8369573}, {"x": 0.1234567}], [1.5, None])
    table = study.to_dataframe()
    study.tell(table.assign(x=change(table.x)))
    assert study.to_dataframe().equals(table)
    study.tell(table.iloc[[0, 0]].assign(x=[0.837, 0.8369573]))
    assert study.to_dataframe().x.tolist() == [0.8369573, 0.1234567, 0.837]


def test_a_sheet_may_round_a_bound_but_not_change_every_value():
    study = Study(Encoding(x=Interval(0, 2 / 3)))
    study.tell([{"x": 2 / 3}, {"x": 0.5}], [50, 51])
    study.tell((table := study.to_dataframe()).round(6))
    with pytest.raises(ValueError, match=r"holds 50\.0 for this point, not 0\.5"):
        study.tell(table.assign(fitness=table.fitness / 100))
    assert study.to_dataframe().equals(table)
