"""Table 1 of the PADA2 paper: printed, reference and measured.

    python -m experiments.pada2_paper

"Reference" figures come from a plain NumPy implementation of the same reading of the paper, with
100 runs (40 at N = 5,000). A cell agrees with them if its success is within 12 points and, where
most runs succeed, its generation within 1.
"""

import argparse
import math
from typing import NamedTuple

import jaxeda
from experiments.common import print_header, print_row, verdict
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


def print_table(runs: int) -> None:
    print_header("problem", "sampler", "N", "printed", "reference", "measured", "agrees")
    for problem, sampler in PRINTED:
        for size in SIZES:
            printed, reference = (look_up(t, problem, sampler, size) for t in (PRINTED, REFERENCE))
            measured = measure(problem, jaxeda.PADA2(population_size=size, sampler=sampler), runs)
            judged = verdict(agrees(reference, measured))
            print_row(problem, sampler.upper(), f"{size:,}", printed, reference, measured, judged)


def print_attempts(runs: int) -> None:
    """Vary what the paper leaves open, in search of its gap between the samplers on D4."""
    print_header("max_parents", "threshold", "PLS", "MES")
    attempts = [(2, 3.841), (5, 3.841), (3, math.inf), (9, 0.45), (9, 10.8), (9, math.inf)]
    for max_parents, threshold in attempts:
        options = {"population_size": 600, "max_parents": max_parents, "threshold": threshold}
        pls, mes = (measure("D4", jaxeda.PADA2(sampler=s, **options), runs) for s in ("pls", "mes"))
        print_row(max_parents, threshold, pls, mes)
    print(f"\nTreeEDA: {measure('D4', jaxeda.TreeEDA(population_size=600), runs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Reproduce the PADA2 paper's table.")
    parser.add_argument("--runs", type=int, default=400, help="for each cell")
    parser.add_argument("--attempts", action="store_true", help="try other readings of PLS")
    options = parser.parse_args()
    (print_attempts if options.attempts else print_table)(options.runs)


if __name__ == "__main__":
    main()
