"""The small cells of the papers' tables. The programs in experiments/ run them all."""

import numpy as np
import pytest

import jaxeda
from experiments import ifca_paper, pada2_paper
from experiments.report import Report
from jaxeda import problems
from tests import reference

pytestmark = pytest.mark.optimised


@pytest.mark.parametrize(
    "cell, runs",
    [
        (("I-FCA", "Alternated Bits", 25, 2.0), 200),
        (("I-FCA", "Trap3", 24, 2.4), 200),
        (("UMDA", "Alternated Bits", 25, 2.2), 200),
        (("DEUMce", "Spin glass", 25, 2.4), 20),
    ],
    ids=str,
)
def test_agrees_with_the_reference_figures(cell, runs):
    assert ifca_paper.agrees(cell[0], ifca_paper.CELLS[cell][1], ifca_paper.measure(*cell, runs))


def test_umda_on_trap3_agrees_with_numpy():
    """This cell's reference figure is too noisy to test against, so make a fresh one."""
    rng, values = np.random.default_rng(0), np.array([9, 8, 0, 10], np.int8)

    def tenths(x):
        return values[x[:, 0::3] + x[:, 1::3] + x[:, 2::3]].sum(1, np.int16)

    slow = np.array(
        [reference.umda_generation_of_best(rng, tenths, 24, 3877, 8) for _ in range(400)]
    )
    algorithm = jaxeda.UMDA(population_size=3877)
    fast = jaxeda.solve(
        problems.deceptive3(24), algorithm, seeds=2000, max_generations=8
    ).generation_of_best
    error = np.sqrt(slow.var() / len(slow) + fast.var() / len(fast))
    reference.assert_standard_normal((fast.mean() - slow.mean()) / error)


@pytest.mark.parametrize("cell", [("D3", "mes", 600), ("FP5", "pls", 200)], ids=str)
def test_pada2_agrees_with_the_reference_figures(cell):
    problem, sampler, size = cell
    measured = pada2_paper.measure(
        problem, jaxeda.PADA2(population_size=size, sampler=sampler), 400
    )
    assert pada2_paper.agrees(pada2_paper.look_up(pada2_paper.REFERENCE, *cell), measured)


@pytest.mark.parametrize("kind", [jaxeda.HBOA, jaxeda.ECGA])
def test_linkage_learners_solve_shuffled_traps(kind):
    result = jaxeda.solve(problems.shuffle(problems.trap(50)), kind(population_size=3000), seeds=20)
    assert result.success.mean() >= 0.9 and np.median(result.evaluations) <= 50_000


def test_hboa_solves_hiff():
    assert jaxeda.solve(problems.hiff(64), jaxeda.HBOA(), seeds=4).success.all()


def test_a_report_keeps_its_cells_across_an_interruption(tmp_path):
    measured = []

    def square(x):
        measured.append(x)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return x * x

    def write():
        report = Report("squares", "Squares", ["--output", str(tmp_path)])
        report.add_table(
            ["x", "y"], [[x, y] for (x,), y in report.each(square, [(1,), (2,), (3,)])]
        )
        report.finish()

    with pytest.raises(KeyboardInterrupt):
        write()
    write()
    assert measured == [1, 2, 3, 3] and [path.name for path in tmp_path.iterdir()] == ["squares.md"]
    assert "| 2 | 4 |\n| 3 | 9 |" in (tmp_path / "squares.md").read_text()
