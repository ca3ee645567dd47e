"""Table 1 and Figure 1 of the I-FCA paper: printed, reference and measured.

python -m experiments.ifca_paper [--quick]    # the figure needs Matplotlib
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import jaxeda
from experiments.common import verdict
from experiments.report import Report
from jaxeda import problems
from jaxeda.problems.benchmarks.spin_glasses import ground_state_energy

SIZES = {"Alternated Bits": (25, 64, 100), "Spin glass": (25, 64, 100), "Trap3": (24, 63, 102)}
EXPONENTS = 1.4, 1.6, 1.8, 2.0, 2.2, 2.4, 2.6
# Each algorithm's class, generations (the random one included) and runs.
ALGORITHMS = {
    "I-FCA": (jaxeda.IFCA, 26, 200),
    "UMDA": (jaxeda.UMDA, 26, 200),
    "hBOA": (jaxeda.HBOA, 51, 50),
    "DEUMce": (jaxeda.DEUM, 2, 50),
}
NONE = math.nan


class Figures(NamedTuple):
    quality: float = NONE  # f_best, in per cent of the range of f.
    success: float = NONE  # Per cent.
    evaluations: float = NONE  # Thousands, up to the best point.
    iteration: float = NONE  # Of the best point.
    seconds: float = NONE  # For one run.

    def __str__(self) -> str:
        text = " / ".join(f"{figure:.3g}" for figure in self[:4]).replace("nan", "-")
        return text if text.strip("-/ ") else ""


# At each size, the population is floor(n ** exponent): the exponent, then the printed figures.
PRINTED = {
    ("I-FCA", "Alternated Bits"): [
        (2.0, 100, 100, 2.43, 3.60, 0.26),
        (2.2, 100, 100, 51.08, 5.19, 8.77),
        (2.2, 100, 97.9, 179.3, 6.98, 23.07),
    ],
    ("I-FCA", "Spin glass"): [
        (2.0, 100, 100, 2.77, 4.00, 0.23),
        (2.2, 100, 100, 71.47, 7.38, 11.23),
        (2.4, 100, 100, 475.7, 7.38, 74.10),
    ],
    ("I-FCA", "Trap3"): [
        (2.4, 100, 100, 4.81, 2.12, 0.19),
        (2.6, 100, 100, 159.8, 3.15, 8.69),
        (2.4, 100, 95.8, 348.3, 5.19, 20.43),
    ],
    ("UMDA", "Alternated Bits"): [
        (2.2, 94.4, 14.6, 13.14, 10.62, 0.22),
        (1.4, 88.8, 0, 7.42, 21.56, 0.18),
        (1.4, 85.4, 0, 15.69, 24.50, 0.50),
    ],
    ("UMDA", "Spin glass"): [
        (2.2, 99.3, 87.5, 17.31, 14.00, 0.26),
        (1.8, 94.9, 12.5, 42.97, 23.62, 1.32),
        (1.6, 84.6, 0, 38.76, 24.00, 1.03),
    ],
    ("UMDA", "Trap3"): [
        (2.6, 95.5, 4.2, 6.78, 1.29, 0.10),
        (1.8, 90.3, 0, 23.65, 13.21, 0.62),
        (1.8, 90.2, 0, 82.15, 19.48, 2.31),
    ],
    ("hBOA", "Alternated Bits"): [
        (2.0, 100, 100, 3.82, 4.71, 0.48),
        (2.2, 100, 100, 119.0, 11.25, 79.19),
        (2.2, 100, 100, 444.9, 16.35, 1649.7),
    ],
    ("hBOA", "Spin glass"): [
        (1.6, 100, 100, 1.17, 5.50, 0.14),
        (1.8, 100, 100, 28.18, 14.50, 20.83),
        (2.2, 99.9, 95, 498.4, 18.48, 1707.6),
    ],
    ("hBOA", "Trap3"): [
        (2.4, 100, 100, 13.68, 5.35, 1.18),
        (2.2, 100, 100, 150.8, 15.29, 97.63),
        (2.0, 100, 100, 287.5, 26.29, 992.7),
    ],
    ("DEUMce", "Alternated Bits"): [
        (2.2, 97.7, 83.3, 1.12, NONE, 0.98),
        (2.2, 100, 100, 9.42, NONE, 1.72),
        (2.0, 100, 100, 10.01, NONE, 8.04),
    ],
    ("DEUMce", "Spin glass"): [
        (2.4, 96.9, 75, 2.04, NONE, 2.42),
        (2.4, 100, 100, 21.62, NONE, 2.47),
        (2.0, 100, 100, 10.01, NONE, 12.32),
    ],
    ("DEUMce", "Trap3"): [
        (1.8, 90.9, 0, 0.32, NONE, 4.26),
        (1.8, 82.3, 0, 0.91, NONE, 2.05),
        (1.8, 77.9, 0, 2.46, NONE, 15.74),
    ],
}
# From a plain NumPy implementation. DEUMce's evaluations are its population.
REFERENCE = {
    ("I-FCA", "Alternated Bits"): [
        (NONE, 100, 2.47, 3.65),
        (NONE, 100, 50.6, 5.10),
        (NONE, 96, 183, 7.10),
    ],
    ("I-FCA", "Spin glass"): [
        (NONE, 83, 2.98, 4.38),
        (NONE, 58, 64.2, 6.58),
        (NONE, 63, 499, 7.65),
    ],
    ("I-FCA", "Trap3"): [(NONE, 99, 4.62, 2.08), (NONE, 98, 158, 3.15), (NONE, 92, 363, 5.27)],
    ("UMDA", "Alternated Bits"): [
        (NONE, 15, 14.3, 11.6),
        (NONE, 0, 7.42, 21.6),
        (NONE, 0, 15.7, 24.5),
    ],
    ("UMDA", "Spin glass"): [(NONE, 42, 13.6, 11.0), (NONE, 1, 42.9, 23.7), (NONE, 0, 39.5, 24.5)],
    ("UMDA", "Trap3"): [(NONE, 0, 4.25, 0.62), (NONE, 0, 26.4, 14.9), (NONE, 0, 87.1, 20.7)],
    ("DEUMce", "Alternated Bits"): [(100, 100, 1.19), (100, 100, 9.41), (100, 100, 10.0)],
    ("DEUMce", "Spin glass"): [(100, 100, 2.26), (100, 100, 21.6), (100, 100, 10.0)],
    ("DEUMce", "Trap3"): [(90.2, 0), (82.4, 0), (78.4, 0)],
}


class Cell(NamedTuple):
    algorithm: str
    problem: str
    bits: int
    exponent: float


CELLS = {
    Cell(algorithm, problem, bits, exponent): (Figures(*printed), Figures(*reference))
    for (algorithm, problem), row in PRINTED.items()
    for bits, (exponent, *printed), reference in zip(
        SIZES[problem], row, REFERENCE.get((algorithm, problem), [()] * 3), strict=True
    )
}


def build(name: str, bits: int) -> tuple[problems.Problem, np.ndarray]:
    """Return a stack of instances, and their worst values."""
    if name != "Spin glass":
        problem = problems.deceptive3 if name == "Trap3" else problems.alternated_bits
        return problems.stack([problem(bits)]), np.zeros(1)
    side = math.isqrt(bits)
    glasses = problems.stack(problems.spin_glass(side, seed) for seed in range(5))
    flipped = -np.asarray(glasses.pairs.weights).reshape(5, 2, side, side)
    return glasses, np.array([-ground_state_energy(*couplings) for couplings in flipped])


def measure(
    algorithm: str, name: str, bits: int, exponent: float, runs: int, is_timed: bool = True
) -> Figures:
    """Run a cell. Its instances share the runs. A time leaves out the compilation."""
    (kind, generations, _), (problem, worst) = ALGORITHMS[algorithm], build(name, bits)
    settings = {"algorithm": kind(population_size=int(bits**exponent)), "seeds": runs // len(worst)}
    if is_timed:
        settings["max_seconds"] = math.inf
        jaxeda.solve(problem, **settings, max_generations=1)
    started = time.perf_counter()
    result = jaxeda.solve(problem, **settings, max_generations=generations)
    return Figures(
        100 * np.mean((result.best_fitness.T - worst) / (np.asarray(problem.optimum) - worst)),
        100 * result.success.mean(),
        result.evaluations_to_best.mean() / 1000,
        math.nan if algorithm == "DEUMce" else result.generation_of_best.mean(),
        (time.perf_counter() - started) / runs,
    )


def agrees(algorithm: str, expected: Figures, measured: Figures) -> bool:
    """Compare the figures that both have."""
    slack = 0.10 if algorithm == "I-FCA" else 0.25
    return not (
        abs(measured.quality - expected.quality) > 2
        or abs(measured.success - expected.success) > 10
        or abs(measured.evaluations / expected.evaluations - 1) > slack
        or abs(measured.iteration / expected.iteration - 1) > slack
    )


def add_table(report: Report) -> None:
    cells = [(*cell, ALGORITHMS[cell.algorithm][2]) for cell in CELLS]
    if report.quick:
        cells = [(*cell, 10) for cell in CELLS if cell[1:3] == ("Alternated Bits", 25)]
    rows = []
    for (*cell, runs), figures in report.each(measure, cells):
        (printed, reference), measured = CELLS[Cell(*cell)], Figures(*figures)
        verdicts = [
            verdict(agrees(cell[0], f, measured)) if str(f) else "" for f in (printed, reference)
        ]
        times = f"{printed.seconds:g} / {measured.seconds:.2g}"
        size = f"{int(cell[2] ** cell[3]):,}"
        rows.append([*cell[:3], size, runs, printed, reference, measured, *verdicts, times])
    report.add(
        "Entries are f_best in per cent / success in per cent / thousand evaluations / iteration.",
        "Two agree if f_best is within 2 points, success within 10, and the others within 10% for",
        "I-FCA or 25% for the rest. The paper's seconds for a run come from other hardware.",
    )
    names = "algorithm", "problem", "n", "N", "runs", "printed", "reference", "measured"
    report.add_table([*names, "as printed", "as reference", "seconds, printed / measured"], rows)


def add_figure(report: Report) -> None:
    from matplotlib.figure import Figure

    sizes, exponents = ({"Trap3": [24]}, (1.8, 2.4)) if report.quick else (SIZES, EXPONENTS)
    cells = [
        ("I-FCA", name, bits, exponent, 80 if name == "Spin glass" else 50, False)
        for name in sizes
        for bits in sizes[name]
        for exponent in exponents
    ]
    success = {cell[1:4]: Figures(*f).success for cell, f in report.each(measure, cells)}
    figure = Figure((10, 3), layout="constrained")
    rows = []
    for axes, name in zip(figure.subplots(1, 3, sharey=True), sizes, strict=False):
        for bits in sizes[name]:
            rates = [success[name, bits, exponent] for exponent in exponents]
            axes.plot(exponents, rates, "o-", label=f"n = {bits}")
            rows.append([name, bits, *(f"{rate:.0f}" for rate in rates)])
        axes.set(title=name, xlabel="k, where N = n^k")
        axes.legend()
    figure.supylabel("I-FCA's success (%)")
    figure.savefig(picture := report.path.with_suffix(".png"), dpi=100)
    report.add("## Figure 1", "", f"![Success against population size]({picture.name})")
    report.add("Success in per cent, from 50 runs, or 16 on each of five spin glasses.")
    report.add_table(["problem", "n", *(f"k = {exponent}" for exponent in exponents)], rows)


def main(argv: Sequence[str] | None = None) -> None:
    report = Report("ifca_paper", "The I-FCA paper's table and figure", argv)
    add_table(report)
    add_figure(report)
    report.finish()


if __name__ == "__main__":
    main()
