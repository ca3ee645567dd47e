"""Each plot draws the right numbers on the Axes that it is given."""

import jax
import numpy as np
import pandas
import pytest
from matplotlib.figure import Figure

import jaxeda
from jaxeda import models, plots, problems
from tests.test_junction_trees import noisy_votes


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


@pytest.fixture(scope="module")
def result():
    algorithm = jaxeda.UMDA(population_size=20)
    return jaxeda.solve(problems.onemax(16), algorithm, seeds=21, max_generations=8, history=True)


def test_convergence_is_the_median_over_seeds(ax, result):
    assert plots.convergence({"a $_$ b": result}, ax) is ax
    spent, median = ax.lines[0].get_data()
    np.testing.assert_array_equal(spent, 20 * np.arange(1, 9))
    np.testing.assert_array_equal(median, np.median(result.history.best_fitness, 0))
    with pytest.raises(ValueError, match="history=True"):
        plots.convergence(result.replace(history=None), ax)


def test_the_runtime_distribution_counts_failures(ax, result):
    spent, shares = plots.runtime_distribution(result, ax).lines[0].get_data()
    assert 0 < shares[-1] == result.success.mean() < 1
    assert spent[-2] == result.evaluations_to_best[result.success].max()


def staircase(result, steps, sense="max", **fields):
    """Two runs on a budget of 50, with generations of 10 and a history of the three `steps`."""
    steps = np.array(steps, np.float32)
    spent = np.tile([10, 20, 30], (2, 1))
    history = jaxeda.Info(np.nan_to_num(steps, nan=99), steps, spent, ~np.isnan(steps))
    own = {
        "best_fitness": history.best_fitness[:, -1],
        "feasible": history.feasible[:, -1],
        "success": [False, False],
        "evaluations": [50, 50],
        "evaluations_to_best": [25, 25],
    }
    own = {name: np.array(value) for name, value in (own | fields).items()}
    return jax.tree.map(lambda x: x[:2], result).replace(history=history, sense=sense, **own)


def corners(line):
    return dict(line.get_xydata().tolist())


@pytest.mark.parametrize(("sense", "sign"), [("max", 1), ("min", -1)])
def test_targets_are_reached_only_by_feasible_points(ax, result, sense, sign):
    runs = staircase(result, sign * np.array([[0.1, 0.7, 0.9], [np.nan, np.nan, 0.7]]), sense)
    plots.runtime_distribution(runs, ax, targets=sign * np.array([0.1, 0.7, 0.8, 2]))
    assert corners(ax.lines[0]) == {10: 1 / 8, 20: 2 / 8, 25: 5 / 8, 50: 5 / 8}


def test_algorithms_share_spaced_targets_which_every_success_reaches(ax, result):
    good = staircase(result, [[2, 4, 6], [2, 2, 9]], success=[True, True])
    poor, never = staircase(result, [[0, 1, 3]] * 2), staircase(result, [[np.nan] * 3] * 2)
    plots.runtime_distribution({"good": good, "poor": poor, "never": never}, ax, targets=4)
    assert corners(ax.lines[0]) == {10: 4 / 8, 20: 5 / 8, 25: 1, 50: 1}  # Of 0, 2, 4 and 6.
    assert corners(ax.lines[1]) == {10: 2 / 8, 25: 4 / 8, 50: 4 / 8}
    assert corners(ax.lines[2]) == {10: 0, 50: 0}


def test_each_instance_of_a_stack_has_its_own_targets(ax, result):
    pair = [staircase(result, np.array([[1, 2, 3]] * 2) + shift) for shift in (0, 100)]
    plots.runtime_distribution(jax.tree.map(lambda *x: np.stack(x), *pair), ax, targets=3)
    assert corners(ax.lines[0]) == {10: 1 / 3, 20: 2 / 3, 25: 1, 50: 1}


def test_a_run_that_outlasts_its_history_counts_at_its_best_point(ax, result):
    runs = staircase(result, [[1, 2, 3]] * 2, best_fitness=[3, 8], evaluations_to_best=[25, 42])
    with pytest.warns(UserWarning, match="improved after their history ended"):
        plots.runtime_distribution(runs, ax, targets=[3, 5])
    assert corners(ax.lines[0]) == {25: 1 / 4, 30: 2 / 4, 42: 3 / 4, 50: 3 / 4}


@pytest.mark.parametrize("targets", [0, 2.5, [], [np.nan], [[1, 2]], "many"])
def test_bad_targets_are_refused(ax, result, targets):
    with pytest.raises((TypeError, ValueError), match="targets must be"):
        plots.runtime_distribution(result, ax, targets=targets)


def test_curves_from_a_comparison(ax):
    table = pandas.DataFrame(
        {
            "num_bits": [8, 8, 16, 16],
            "population_size": [20, 10, 20, 10],
            "success_rate": [1, 0.5, 0.4, 0],
        }
    ).assign(algorithm="a", problem="p", evaluations_per_success=[70, 50, 300, np.inf])
    for name in "success_rate", "evaluations_per_success":
        table[f"{name}_low"], table[f"{name}_high"] = 0.9 * table[name], table[name]
    assert plots.scaling(table, ax).lines[0].get_xydata().tolist() == [[8, 50], [16, 300]]
    assert ax.lines[0].get_label() == f"a, exponent {np.log2(6):.2f}"
    ax.clear()
    line = plots.success(table, ax).lines[1]
    assert line.get_label() == "a, 16 bits" and line.get_xydata().tolist() == [[10, 0], [20, 0.4]]


def test_a_polytree_and_its_junction_tree(ax, key):
    params = models.Polytree().fit(key, noisy_votes(0))
    plots.network(params, ax, labels="abcdefg")
    assert len(ax.patches) == 6 and sorted(text.get_text() for text in ax.texts) == list("abcdefg")
    ax.clear()
    texts = sorted(text.get_text() for text in plots.junction_tree(params, ax).texts)
    assert texts == ["0 1 2 3", "3", "3 4 5 6"]
    with pytest.raises(TypeError, match="PolytreeParams does not have XOR maps"):
        plots.transformation(params, ax)


def test_matrices(ax, key):
    copies = [[x, x, y, x] for x in (0, 1) for y in (0, 1)] * 9
    params = models.Transformed(models.Independent()).fit(key, copies)
    matrix = np.asarray(plots.transformation(params, ax).images[-1].get_array())
    np.testing.assert_array_equal((copies @ matrix.T % 2).mean(0), params.inner.probabilities)

    plots.linkage(models.MarginalProduct().fit(key, copies), ax)
    assert ax.images[-1].get_array()[0].tolist() == [1, 1, 0, 1]
    tree = models.Linkage.of(key, np.array([[0b1001], [0], [0b1011], [0]], np.uint32))
    assert np.argsort(plots.linkage(tree, ax).images[-1].get_array()[0]).tolist() == [2, 1, 3, 0]
