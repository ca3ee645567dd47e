"""The I-FCA and UMDA columns of Table 1 in the I-FCA paper: printed, reference and measured.

    python -m experiments.ifca_paper

"Reference" figures come from a plain NumPy implementation of the same reading of the paper, with
40 to 240 runs. A cell agrees with them if its success is within 10 points, and its evaluations and
iterations within 10% (25% for UMDA). Spin-glass cells are not judged: success depends on the
instance, and neither the paper's instances nor the reference's are available.
"""

import argparse
from typing import NamedTuple

import jaxeda
from experiments.common import print_header, print_row, verdict
from jaxeda import problems


class Figures(NamedTuple):
    success: float  # Per cent.
    evaluations: float  # Thousands, up to the best point.
    iteration: float  # Of the best point.

    def __str__(self) -> str:
        return f"{self.success:.3g} / {self.evaluations:.3g} / {self.iteration:.3g}"


class Cell(NamedTuple):
    algorithm: str
    problem: str
    bits: int
    exponent: float  # The population is floor(bits ** exponent).
    printed: tuple[float, float, float]
    reference: tuple[float, float, float]


CELLS = [
    Cell("I-FCA", "Alternated Bits", 25, 2.0, (100, 2.43, 3.60), (100, 2.47, 3.65)),
    Cell("I-FCA", "Alternated Bits", 64, 2.2, (100, 51.1, 5.19), (100, 50.6, 5.10)),
    Cell("I-FCA", "Alternated Bits", 100, 2.2, (97.9, 179, 6.98), (96, 183, 7.10)),
    Cell("I-FCA", "Trap3", 24, 2.4, (100, 4.81, 2.12), (99, 4.62, 2.08)),
    Cell("I-FCA", "Trap3", 63, 2.6, (100, 160, 3.15), (98, 158, 3.15)),
    Cell("I-FCA", "Trap3", 102, 2.4, (95.8, 348, 5.19), (92, 363, 5.27)),
    Cell("I-FCA", "Spin glass", 25, 2.0, (100, 2.77, 4.00), (83, 2.98, 4.38)),
    Cell("I-FCA", "Spin glass", 64, 2.2, (100, 71.5, 7.38), (58, 64.2, 6.58)),
    Cell("I-FCA", "Spin glass", 100, 2.4, (100, 476, 7.38), (63, 499, 7.65)),
    Cell("UMDA", "Alternated Bits", 25, 2.2, (14.6, 13.1, 10.6), (15, 14.3, 11.6)),
    Cell("UMDA", "Alternated Bits", 64, 1.4, (0, 7.42, 21.6), (0, 7.42, 21.6)),
    Cell("UMDA", "Alternated Bits", 100, 1.4, (0, 15.7, 24.5), (0, 15.7, 24.5)),
    Cell("UMDA", "Trap3", 24, 2.6, (4.2, 6.78, 1.29), (0, 4.25, 0.62)),
    Cell("UMDA", "Trap3", 63, 1.8, (0, 23.7, 13.2), (0, 26.4, 14.9)),
    Cell("UMDA", "Trap3", 102, 1.8, (0, 82.2, 19.5), (0, 87.1, 20.7)),
    Cell("UMDA", "Spin glass", 25, 2.2, (87.5, 17.3, 14.0), (42, 13.6, 11.0)),
    Cell("UMDA", "Spin glass", 64, 1.8, (12.5, 43.0, 23.6), (1, 42.9, 23.7)),
    Cell("UMDA", "Spin glass", 100, 1.6, (0, 38.8, 24.0), (0, 39.5, 24.5)),
]


def measure(cell: Cell, runs: int) -> Figures:
    """Run a cell. Spin glasses share the runs among five instances."""
    if cell.problem == "Spin glass":
        problem = problems.stack([problems.spin_glass(round(cell.bits**0.5), i) for i in range(5)])
        runs //= 5
    else:
        build = problems.deceptive3 if cell.problem == "Trap3" else problems.alternated_bits
        problem = build(cell.bits)
    kind = jaxeda.IFCA if cell.algorithm == "I-FCA" else jaxeda.UMDA
    algorithm = kind(population_size=int(cell.bits**cell.exponent))
    result = jaxeda.solve(problem, algorithm, seeds=runs, max_generations=26)
    return Figures(
        100 * result.success.mean(),
        result.evaluations_to_best.mean() / 1000,
        result.generation_of_best.mean(),
    )


def agrees(cell: Cell, measured: Figures) -> bool:
    reference, slack = Figures(*cell.reference), 0.10 if cell.algorithm == "I-FCA" else 0.25
    return (
        abs(measured.success - reference.success) <= 10
        and abs(measured.evaluations / reference.evaluations - 1) <= slack
        and abs(measured.iteration / reference.iteration - 1) <= slack
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Reproduce the I-FCA paper's table.")
    parser.add_argument("--runs", type=int, default=200, help="for each cell")
    runs = parser.parse_args().runs
    print_header("algorithm", "problem", "n", "N", "printed", "reference", "measured", "agrees")
    for cell in CELLS:
        measured, size = measure(cell, runs), int(cell.bits**cell.exponent)
        figures = Figures(*cell.printed), Figures(*cell.reference), measured
        judged = "" if cell.problem == "Spin glass" else verdict(agrees(cell, measured))
        print_row(cell.algorithm, cell.problem, cell.bits, f"{size:,}", *figures, judged)


if __name__ == "__main__":
    main()
