"""`Auto` on decomposable, scrambled, public and IOH problems, and its time beside `gomea`'s.

    pip install -e ".[experiments]"
    JAXEDA_INSTANCES=path/to/instances python -m experiments.auto    # one CPU core; needs Linux

Variables are shuffled, and seeds count from 0. A generated problem has ten instances or orders of
its variables, with 32 seeds each (4 with an `ask_size`). Without the folder of public instances,
which holds an index.csv, their tables are left out.
"""

import contextlib
import csv
import math
import os
import statistics
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxeda
from experiments.common import timed, use_one_core
from experiments.report import Report
from jaxeda import problems

SEEDS, ASK_SIZES = 32, (None, 32, 256)
INSTANCES = Path(os.environ.get("JAXEDA_INSTANCES", "instances"))
GENERATED = {
    "trap(50)": lambda seed: problems.trap(50),
    "trap(100)": lambda seed: problems.trap(100),
    "deceptive3(63)": lambda seed: problems.deceptive3(63),
    "spin_glass(10)": lambda seed: problems.spin_glass(10, seed),
    "trap(400)": lambda seed: problems.trap(400),
    "scramble(onemax(60), 120)": lambda seed: problems.scramble(problems.onemax(60), 120, seed),
    "scramble(trap(60, order=4), 30)": lambda seed: problems.scramble(
        problems.trap(60, 4), 30, seed
    ),
}


def solve(problem: problems.Problem, ask_size: int | None = None, **options) -> jaxeda.Result:
    """Run `Auto` on its optimised program, which a time limit asks for."""
    return jaxeda.solve(problem, jaxeda.Auto(ask_size=ask_size), max_seconds=math.inf, **options)


def build(name: str) -> problems.Problem:
    """Return ten instances, or as many orders of the variables."""
    return problems.stack(problems.shuffle(GENERATED[name](seed), seed) for seed in range(10))


def generated(name: str, ask_size: int | None) -> str:
    seeds = 4 if ask_size else SEEDS
    result = solve(build(name), ask_size, seeds=seeds, max_evaluations=500_000)
    return f"{np.median(result.evaluations):,.0f} ({result.success.mean():.0%})"


def time_gomea(name: str, problem: problems.Problem, seed: int) -> float:
    """Time a run of `gomea` with a NumPy fitness. Its values are whole, for an exact target."""
    import gomea

    n, order = problem.num_bits, np.asarray(problem.order)
    if name.startswith("spin"):
        (i, j), weights = (
            order[np.asarray(problem.inner.pairs.rows).T],
            np.asarray(problem.inner.pairs.weights),
        )
        total, target = weights.sum(), -int(problem.optimum)

        def value(x: np.ndarray) -> float:
            return total - 2 * (weights @ (x[i] != x[j]))
    else:
        table = np.array([4, 3, 2, 1, 0, 5] if name.startswith("trap") else [9, 8, 0, 10])
        blocks = order.reshape(-1, len(table) - 1)
        target = len(blocks) * table[-1]

        def value(x: np.ndarray) -> float:
            return table[x[blocks].sum(1)].sum()

    reached = []

    class Fitness(gomea.fitness.BBOFitnessFunctionDiscrete):
        def objective_function(self, objective_index: int, variables: np.ndarray) -> float:
            if (fitness := value(variables)) >= target:
                reached.append(time.perf_counter())
            return fitness

    fitness, tree = Fitness(n, value_to_reach=target), gomea.linkage.LinkageTree("NMI", True)
    search = gomea.DiscreteGOMEA(
        fitness=fitness, linkage_model=tree, max_number_of_evaluations=500_000, random_seed=seed + 1
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        started = time.perf_counter()
        search.run()
    return (reached[0] if reached else time.perf_counter()) - started


def speed(name: str) -> list[str]:
    stack, ours, theirs = build(name), [], []
    solve(stack, max_evaluations=1)
    for seed, instance in enumerate(stack):
        ours.append(timed(lambda s=seed: solve(stack, seeds=[s])) / len(stack))
        theirs.append(time_gomea(name, instance, seed))
    ours, theirs = statistics.mean(ours), statistics.mean(theirs)
    return [name, f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.0f} ms", f"{theirs / ours:.0f}x"]


def load(file: str, instance: int) -> tuple[problems.Problem, float]:
    with open(INSTANCES / "index.csv") as index:
        rows = {(row["file"], int(row["instance"])): row for row in csv.DictReader(index)}
    row = rows[file, instance]
    problem = problems.read(INSTANCES / file, row["format"], instance, row["sense"])
    return problem, float(row["best_known"])


def public(file: str, instance: int) -> list[int]:
    """Return each run's evaluations to the best known value, or 0."""
    problem, best = load(file, instance)
    result = solve(problems.shuffle(problem), seeds=SEEDS, max_evaluations=300_000, target=best)
    return (result.evaluations * result.success).tolist()


def add_public(report: Report) -> None:
    theirs: dict[tuple[str, int], list[int]] = {}
    with open(Path(__file__).parent / "baselines" / "gomea_instances.csv") as table:
        for row in csv.DictReader(table):
            runs = theirs.setdefault((row["file"], int(row["instance"])), [])
            runs.append(int(row["evaluations"] or 0))
    ours = dict(report.each(public, list(theirs)[:: 20 if report.quick else 1]))

    def figures(runs: list[int]) -> tuple[float, float]:
        return np.mean(np.array(runs) > 0), statistics.geometric_mean(r or 300_000 for r in runs)

    pairs = {cell: (*figures(ours[cell]), *figures(theirs[cell])) for cell in ours}
    rows = {f"{file}, {instance}": pair for (file, instance), pair in pairs.items()}
    columns = np.array(list(pairs.values())).T
    means = [(statistics.geometric_mean if i % 2 else np.mean)(c) for i, c in enumerate(columns)]
    report.add("## Public instances, 300,000 evaluations")
    report.add(
        f"{len(rows)} distinct instances, with {SEEDS} seeds for `Auto` and 3 for `gomea`.",
        "Evaluations are geometric means, in which a failure counts as 300,000.",
    )
    report.add_table(
        ["instance", "solved", "evaluations", "`gomea` solved", "`gomea` evaluations"],
        [
            [name, f"{a:.1%}", f"{b:,.0f}", f"{c:.1%}", f"{d:,.0f}"]
            for name, (a, b, c, d) in {"**all**": means, **rows}.items()
        ],
    )


def gset(file: str) -> list[str]:
    """The objective's time is that of adding a second copy of it, which changes no decision."""
    problem, best = load(f"maxcut/{file}", 1)
    seconds = []
    for objective in problem, Twice.around(problem):
        solve(objective, max_evaluations=1)
        started = time.perf_counter()
        result = solve(objective, max_evaluations=5_000_000)
        seconds.append(time.perf_counter() - started)
        if file != "g1.rud":
            break
    cut, inside = int(result.best_fitness[0]), seconds[-1] / seconds[0] - 1
    return [
        file,
        cut,
        f"{1 - cut / best:.2%}",
        f"{seconds[0]:.0f} s",
        f"{1 - inside:.0%}" if inside else "",
    ]


class Twice(problems.wrappers.Wrapper):
    """Scores a cut, and its mirror image too, which has the same value."""

    assess = problems.Problem.assess

    def score(self, points: jaxeda.bits.Packed) -> jax.Array:
        return (self.inner.score(points) + self.inner.score(~points)) // 2


def pbo(number: int) -> list:
    import ioh

    theirs = ioh.get_problem(number, 1, 100, ioh.ProblemClass.PBO)
    problem = problems.shuffle(problems.from_ioh(theirs))
    result = solve(problem, seeds=SEEDS, max_evaluations=300_000)
    return [theirs.meta_data.name, int(result.success.sum()), float(np.median(result.evaluations))]


def main() -> None:
    use_one_core()
    report = Report("auto", "Auto on black boxes")
    names = [(name,) for name in GENERATED][: 1 if report.quick else None]
    report.add("## Generated problems, 500,000 evaluations")
    report.add(
        f"Median evaluations and the share of runs solved, over {10 * SEEDS} runs by default",
        "and 40 with an `ask_size`.",
    )
    cells = dict(report.each(generated, [(*name, size) for name in names for size in ASK_SIZES]))
    report.add_table(
        ["problem", "default", *(f"`ask_size={size}`" for size in ASK_SIZES[1:])],
        [[name, *(cells[name, size] for size in ASK_SIZES)] for (name,) in names],
    )
    report.add("## Mean time to the optimum, after compilation")
    report.add_table(
        ["problem", "Auto", "`gomea`", "ratio"], [r for _, r in report.each(speed, names[:4])]
    )

    numbers = [(n,) for n in range(1, 25) if n != 18][: 1 if report.quick else None]
    rows = [
        [n, name, wins, f"{median:,.0f}"]
        for (n,), (name, wins, median) in report.each(pbo, numbers)
    ]
    report.add("## IOH's PBO suite, 100 bits, 300,000 evaluations")
    report.add(f"{sum(row[2] > SEEDS / 2 for row in rows)} of {len(rows)} are solved in most runs.")
    report.add_table(["number", "problem", f"solved, of {SEEDS}", "median evaluations"], rows)

    if (INSTANCES / "index.csv").exists():
        add_public(report)
        graphs = [("g1.rud",), ("G11.txt",), ("G14.txt",)][: 0 if report.quick else None]
        report.add("## Gset graphs of 800 nodes, 5 million evaluations, one run")
        header = "graph", "cut", "short of the best known", "time", "outside the objective"
        report.add_table(header, [row for _, row in report.each(gset, graphs)])
    report.finish()


if __name__ == "__main__":
    main()
