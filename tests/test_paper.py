"""The small cells of the papers' tables. The programs in experiments/ run them all."""

import numpy as np
import pytest

import jaxeda
from experiments import ifca_paper, pada2_paper
from jaxeda import problems
from tests import reference

SMALL_CELLS = {(c.algorithm, c.problem): c for c in ifca_paper.CELLS if c.bits <= 25}


@pytest.mark.parametrize(
    "name",
    [("I-FCA", "Alternated Bits"), ("I-FCA", "Trap3"), ("UMDA", "Alternated Bits")],
    ids=" on ".join,
)
def test_agrees_with_the_reference_figures(name):
    assert ifca_paper.agrees(SMALL_CELLS[name], ifca_paper.measure(SMALL_CELLS[name], 200))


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


@pytest.mark.parametrize(
    "cell", [("D4", "mes", 200), ("D3", "mes", 600), ("FP5", "pls", 200)], ids=str
)
def test_pada2_agrees_with_the_reference_figures(cell):
    problem, sampler, size = cell
    measured = pada2_paper.measure(
        problem, jaxeda.PADA2(population_size=size, sampler=sampler), 400
    )
    assert pada2_paper.agrees(pada2_paper.look_up(pada2_paper.REFERENCE, *cell), measured)


def test_the_default_solves_a_scrambled_problem():
    problem = problems.scramble(problems.onemax(24), 48)
    assert jaxeda.solve(problem, seeds=16).success.mean() >= 0.9
