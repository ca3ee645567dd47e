"""Do XOR maps and a structured model do better together than apart?

    python -m experiments.combinations

Every model runs in the same loop, with the sizes of the default algorithm: elitist and distinct,
N = 40n, S = 15n, and 2n maps where there are any. Entries are the success in per cent within
300,000 evaluations, and the thousands of evaluations that restarts would need for one success.
"""

import jaxeda
from experiments.common import print_header, print_row
from jaxeda import models, problems

RUNS, BUDGET = 64, 300_000
INNER = {"Independent": models.Independent(), "Tree": models.Tree(), "Polytree": models.Polytree()}


def build_problems() -> dict[str, problems.Problem]:
    plain = {
        "onemax(36)": problems.onemax(36),
        "deceptive3(36)": problems.deceptive3(36),
        "trap(36, order=4)": problems.trap(36, order=4),
        "spin_glass(6)": problems.spin_glass(6),
    }
    return plain | {f"{name}, 36 maps": problems.scramble(p, 36) for name, p in plain.items()}


def measure(problem: problems.Problem, model: models.Model) -> str:
    n = problem.num_bits
    algorithm = jaxeda.EDA(
        model, population_size=40 * n, num_selected=15 * n, elitist=True, distinct=True
    )
    summary = jaxeda.solve(problem, algorithm, seeds=RUNS, max_evaluations=BUDGET).summary()
    if not summary.success_rate:
        return "0"
    return f"{100 * summary.success_rate:.0f} / {summary.evaluations_per_success / 1000:,.1f}"


if __name__ == "__main__":
    print_header("problem", *INNER, *(f"Transformed({name})" for name in INNER))
    for name, problem in build_problems().items():
        behind = [models.Transformed(m, max_maps=2 * problem.num_bits) for m in INNER.values()]
        print_row(name, *(measure(problem, model) for model in [*INNER.values(), *behind]))
