"""Table 1 of the PADA2 paper: printed, reference and measured.

python -m experiments.pada2_paper [--quick]
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jaxeda
from experiments.common import verdict
from experiments.report import Report
from jaxeda import problems

PROBLEMS = {
    "D4": lambda: problems.trap(20, order=4),
    "D3": lambda: problems.deceptive3(21),
    "FP5": lambda: problems.first_polytree5(20),
}
SIZES = 200, 600, 800, 5000

# For each row, success in per cent and then the generation of the optimum, at the four sizes.
PRINTED = {
    ("D4", "mes"): ((21, 76, 93, 100), (11.14, 8.6, 8.4, 6.1)),
    ("D3", "mes"): ((2, 69, 90, 100), (8.5, 7.4, 7.0, 5.84)),
    ("FP5", "mes"): ((59, 100, 100, 100), (5.14, 3.93, 3.66, 2.92)),
    ("D4", "pls"): ((1, 12, 16, 64), (5, 8.0, 8.3, 9.23)),
    ("D3", "pls"): ((0, 8, 10, 92), (math.nan, 9.75, 8.7, 7.21)),
    ("FP5", "pls"): ((25, 50, 54, 55), (10.08, 10.42, 10.59, 10.8)),
}
REFERENCE = {
    ("D4", "mes"): ((20, 94, 99, 100), (5.0, 5.3, 5.0, 4.0)),
    ("D3", "mes"): ((4, 73, 93, 100), (6.8, 7.3, 7.1, 6.0)),
    ("FP5", "mes"): ((60, 100, 100, 100), (5.4, 4.1, 4.0, 3.0)),
    ("D4", "pls"): ((20, 91, 98, 100), (6.0, 5.9, 5.4, 4.1)),
    ("D3", "pls"): ((9, 69, 93, 100), (8.0, 7.0, 6.9, 5.8)),
    ("FP5", "pls"): ((72, 100, 100, 100), (6.4, 4.3, 4.1, 3.0)),
}


class Figures(NamedTuple):
    success: float  # Per cent.
    generation: float  # The paper's G_c: from 1, over the runs that succeeded.

    def __str__(self) -> str:
        return f"{self.success:.0f} / {self.generation:.1f}".replace("nan", "none")


def look_up(table: dict, problem: str, sampler: str, size: int) -> Figures:
    return Figures(*(row[SIZES.index(size)] for row in table[problem, sampler]))


def measure(problem: str, algorithm: jaxeda.Algorithm, runs: int) -> Figures:
    result = jaxeda.solve(PROBLEMS[problem](), algorithm, seeds=runs, max_generations=20)
    found = result.generation_of_best[result.success] + 1
    return Figures(100 * result.success.mean(), found.mean() if len(found) else math.nan)


def agrees(expected: Figures, measured: Figures) -> bool:
    return abs(measured.success - expected.success) <= 12 and (
        measured.success <= 50 or abs(measured.generation - expected.generation) <= 1
    )


def cell(problem: str, sampler: str, size: int, runs: int) -> Figures:
    return measure(problem, jaxeda.PADA2(population_size=size, sampler=sampler), runs)


def attempt(max_parents: int, threshold: float, runs: int) -> list[Figures]:
    options = {"population_size": 600, "max_parents": max_parents, "threshold": threshold}
    return [measure("D4", jaxeda.PADA2(sampler=s, **options), runs) for s in ("pls", "mes")]


def chow_liu(runs: int) -> Figures:
    return measure("D4", jaxeda.TreeEDA(population_size=600), runs)


def main(argv: Sequence[str] | None = None) -> None:
    report = Report("pada2_paper", "The PADA2 paper's table", argv)
    runs, rows = 50 if report.quick else 400, []
    cells = [(*row, size, runs) for row in PRINTED for size in SIZES]
    for (problem, sampler, size, _), figures in report.each(
        cell, cells[1::12] if report.quick else cells
    ):
        printed, reference = (look_up(t, problem, sampler, size) for t in (PRINTED, REFERENCE))
        measured = Figures(*figures)
        verdicts = verdict(agrees(printed, measured)), verdict(agrees(reference, measured))
        rows.append(
            [problem, sampler.upper(), f"{size:,}", printed, reference, measured, *verdicts]
        )
    report.add(
        f"Entries are success in per cent / generation of the optimum, from {runs} runs.",
        "Two agree if success is within 12 points and, where most succeed, generation within 1.",
    )
    names = "problem", "sampler", "N", "printed", "reference", "measured"
    report.add_table([*names, "as printed", "as reference"], rows)

    if not report.quick:
        readings = [(2, 3.841), (5, 3.841), (3, 0.45), (3, 10.8), (3, math.inf), (5, math.inf)]
        attempts = report.each(attempt, [(*reading, runs) for reading in readings])
        report.add("## Other readings, on D4 with N = 600")
        report.add_table(
            ["max_parents", "threshold", "PLS", "MES"],
            [[*reading[:2], *(Figures(*f) for f in both)] for reading, both in attempts],
        )
        ((_, tree),) = report.each(chow_liu, [(runs,)])
        report.add(f"A Chow-Liu tree gives {Figures(*tree)}.")
    report.finish()


if __name__ == "__main__":
    main()
