"""`Annealer` on sums of tables and clauses, beside toulbar2, CP-SAT and thrml at equal time.

pip install -e ".[experiments]"
JAXEDA_INSTANCES=path/to/instances python -m experiments.factor_graphs    # one core; needs Linux
"""

import csv
import math
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import jaxeda
from experiments.auto import INSTANCES
from experiments.baselines import factor_solvers
from experiments.common import use_one_core
from experiments.report import Report
from jaxeda import problems

SECONDS, SEEDS, SAT = 10, 5, "random 3-SAT, 2,000 variables, 8,200 clauses"
OPTIMA = {
    "wcsp/warehouse.wcsp": 328,
    "wcsp/example.wcsp": 27,
    "wcsp/celar6sub0.wcsp": 159,
    "wcsp/404.wcsp.xz": 114,
    "wcsp/cap131.wcsp": 7_934_385,
    "wcsp/scen06.wcsp.xz": 3389,
    "wcsp/pedigree1.wcsp": 76_911_689,
    "uai/water.uai": 7.958763,
    "uai/network.uai": -361.999997,
}
COLOURS = {"col/DSJC250.5.col": 29, "col/DSJC500.1.col": 13}
PEERS = "toulbar2", "toulbar2, VNS", "CP-SAT", "thrml"


def random_clauses(n: int, m: int, seed: int) -> problems.Problem:
    rng = np.random.default_rng(seed)
    variables = rng.integers(1, n + 1, (2 * m, 3))
    variables = variables[np.diff(np.sort(variables)).all(1)][:m]
    return problems.maxsat(variables * rng.choice([-1, 1], (m, 3)), num_bits=n)


def load(name: str, seed: int = 0) -> problems.Problem:
    if name in COLOURS:
        return problems.read(INSTANCES / name, "colouring", num_colours=COLOURS[name])
    return random_clauses(2000, 8200, seed) if name == SAT else problems.read(INSTANCES / name)


def ours(name: str, optimum: float) -> list[list[float]]:
    """Return each seed's cost and seconds. Only a random formula differs from seed to seed."""
    runs, problem = [], load(name)
    target = optimum + 1e-5 * (optimum % 1 != 0)
    for seed in range(SEEDS):
        problem = load(name, seed) if name == SAT else problem
        options = {"seeds": [seed], "target": target, "max_seconds": SECONDS}
        jaxeda.solve(problem, max_evaluations=1, **options)  # Compiles.
        start = time.perf_counter()
        result = jaxeda.solve(problem, max_evaluations=math.inf, **options)
        cost = float(result.best_fitness[0]) if result.feasible[0] else math.inf
        runs.append([cost, time.perf_counter() - start, cost <= target])
    return runs


def solve_by(peer: str, name: str) -> str:
    factors = (problem := load(name)).coefficients()
    if peer == "thrml":
        point, seconds = factor_solvers.thrml_gibbs(factors, SECONDS, 0.4, 0.12)
    elif peer == "CP-SAT":
        point, seconds = factor_solvers.cp_sat(factors, SECONDS)
    else:
        point, seconds = factor_solvers.toulbar2(factors, SECONDS, "VNS" in peer)
    if point is None or problem.violation(np.array(point)):
        return "none"
    return figure(float(problem.evaluate(np.array(point)))) + (
        f" ({seconds:.2f} s)" if seconds else ""
    )


def million_clauses() -> list[float]:
    start = time.perf_counter()
    result = jaxeda.solve(random_clauses(250_000, 10**6, 0), max_evaluations=32 * 127)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [int(result.best_fitness[0]), time.perf_counter() - start, peak]


def apart(function: str, *arguments: str):
    """Call it in a process of its own: toulbar2 has global state, and memory has a peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(globals()[function], *arguments).result()


def figure(cost: float) -> str:
    return f"{cost:,.0f}" if cost % 1 == 0 else f"{cost:.4f}"


def main() -> None:
    report = Report("factor_graphs", "Sums of tables and of clauses")
    ((_, (false, seconds, peak)),) = report.each(apart, [("million_clauses",)])
    cases = [*OPTIMA.items(), *((name, 0) for name in [*COLOURS, SAT])]
    cases, rows = cases[:2] if report.quick else cases, []
    for (name, optimum), runs in report.each(ours, cases):
        cost, spent, _ = np.median(runs, 0)
        peers = [("solve_by", peer, name) for peer in PEERS[: 3 + (name in COLOURS)]]
        cells = [cell for _, cell in report.each(apart, peers)] + [""] * (name not in COLOURS)
        label = Path(name).name.removesuffix(".xz")
        label += f", {COLOURS[name]} colours" if name in COLOURS else ""
        own = figure(cost), f"{sum(run[2] for run in runs)} of {SEEDS}", f"{spent:.2f} s"
        rows.append([label, figure(optimum), *own, *cells])
    report.add(
        f"Each solver has {SECONDS} s on one core, after compiling or building its model.",
        "`Annealer` is the default pick. It is told the best cost and stops there, and its figures",
        f"are medians of {SEEDS} seeds. Its constants are the same for all files, and were chosen",
        "on these files with other seeds. Each seed has its own random formula, which may not be",
        "satisfiable.",
        "",
        "The others run once, on the first formula. A time in brackets is that of a proof of",
        "optimality, which `Annealer` never gives. VNS is toulbar2's variable neighbourhood",
        "search. CP-SAT has one worker, and a Boolean for each value and for each cost in a table.",
        "thrml anneals one Gibbs chain, and is tried on the colourings. The `.wcsp` and `.uai`",
        "files are from toulbar2's examples (T. Schiex, S. de Givry and others), and the graphs",
        "are D. S. Johnson's.",
    )
    report.add_table(["instance", "best", "`Annealer`", "at the best", "time", *PEERS], rows)

    with (INSTANCES / "index.csv").open(encoding="utf-8") as file:
        listed = [row for row in csv.DictReader(file) if "cnf" in row["format"]]
    cases = [(row["file"], int(row["best_known"])) for row in listed[: 1 if report.quick else None]]
    runs = np.array([each for _, each in report.each(ours, cases)])
    report.add(
        "## Clauses",
        "",
        f"On {len(cases)} CNF and WCNF files of up to 120 variables, from SATLIB, DIMACS and the",
        f"MaxSAT Evaluations, {runs[..., 2].sum():.0f} of {runs[..., 2].size} runs reach the",
        f"optimum. The slowest takes {runs[..., 1].max():.2f} s.",
        "",
        f"Of a million random clauses of 3 literals on 250,000 variables, {false:,} are false",
        f"after 127 generations. That takes {seconds:.0f} s and {peak:.1f} GiB, with building and",
        "compiling.",
    )
    report.finish()


if __name__ == "__main__":
    use_one_core()
    main()
