"""`Annealer` beside `dwave-samplers`, OpenJij and simulated bifurcation, on quadratic models.

    pip install -e ".[experiments]"
    JAXEDA_INSTANCES=path/to/instances python -m experiments.annealers    # one core; needs Linux

An expected time is that of all runs over their successes, after compilation. Each peer has its own
temperatures and the best of several numbers of sweeps, with all its reads in one call. Picking the
best of noisy figures favours the peers. `Annealer` has nothing to pick, and stops at the target.
"""

import itertools
import math
import statistics
import time

import dimod
import jax
import numpy as np
from scipy import sparse

import jaxeda
from experiments.auto import load
from experiments.baselines.bifurcation import bifurcate
from experiments.common import timed, use_one_core
from experiments.report import Report
from jaxeda import problems

# The seconds that each contender gets for each setting, and the peers' numbers of sweeps.
SMALL, MEDIUM = (0.25, (10, 30, 100, 300, 1000)), (2.5, (300, 1000, 3000, 10_000))
TO_SOLVE = {
    ("maxcut/g1.rud", 1): MEDIUM,
    ("maxcut/G11.txt", 1): MEDIUM,
    ("maxcut/G22.txt", 1): (30, (10_000,)),
    **{("orlib_bqp/bqp250.txt", i): SMALL for i in range(1, 11)},
    ("maxcut/t2g10_5555", 1): (0.5, (100, 300, 1000, 3000)),
    ("maxcut/t3g5_5555", 1): (0.5, (100, 300, 1000, 3000)),
    ("maxcut/pw01_100.0", 1): SMALL,
}
LARGE, LARGE_SECONDS = ("G14.txt", "G55.txt", "G70.txt"), 20
PEERS = "dwave-samplers", "OpenJij"
COMPLETE, WEIGHTS = (500, 2000, 4000), ("±1", "Gaussian", "Gaussian, with fields")
RUNS = {1: 3, 3: 1, 10: 1}  # For each number of seconds.


def peer_reads(name: str, problem: problems.Problem):
    """Return a function of reads and sweeps that gives the points and the seconds."""
    couplings, linear = problem.coefficients()
    pairs = sparse.triu(couplings).tocoo()
    bqm = dimod.BQM.from_numpy_vectors(linear, (pairs.row, pairs.col, pairs.data), 0, "BINARY")
    if name == "OpenJij":
        import openjij

        sampler, seeds = openjij.SASampler(), itertools.repeat(None)  # A seed repeats its reads.
    else:
        from dwave.samplers import SimulatedAnnealingSampler

        sampler, seeds = SimulatedAnnealingSampler(), itertools.count()
    bqm.change_vartype("SPIN")

    def reads(count: int, sweeps: int) -> tuple[np.ndarray, float]:
        started = time.perf_counter()
        found = sampler.sample(bqm, num_reads=count, num_sweeps=sweeps, seed=next(seeds))
        seconds = time.perf_counter() - started
        return found.record.sample[:, np.argsort(list(found.variables))] > 0, seconds

    return reads


def peer_time(name: str, file: str, instance: int) -> tuple[float, int]:
    """Return the least expected seconds, and their number of sweeps.

    A setting without a success is credited with one, and has 0 for its sweeps.
    """
    (problem, best), (seconds, choices) = load(file, instance), TO_SOLVE[file, instance]
    reads, (couplings, linear), times = peer_reads(name, problem), problem.coefficients(), []
    zero = float(problem.evaluate(np.zeros(problem.num_bits, int)))
    goal = (best - zero) * (1 if problem.sense == "min" else -1)
    each = (reads(9, choices[0])[1] - reads(1, choices[0])[1]) / 8 / choices[0]
    for sweeps in choices:
        x, spent = reads(max(2, int(seconds / max(each, 1e-6) / sweeps)), sweeps)
        each, x = spent / len(x) / sweeps, x.astype(float)
        wins = np.sum(np.sum(x * (couplings @ x.T).T, 1) / 2 + x @ linear <= goal)
        times.append((spent / max(wins, 1), sweeps if wins else 0))
    return min([each for each in times if each[1]] or [max(times)])


def own_time(file: str, instance: int) -> float:
    (problem, best), seconds = load(file, instance), TO_SOLVE[file, instance][0]

    def solve(seeds: range, evaluations: int | None = None) -> jaxeda.Result:
        return jaxeda.solve(
            problem, seeds=seeds, target=best, max_evaluations=evaluations, max_seconds=math.inf
        )

    solve(range(1), 1)
    results, spent, first = [], 0.0, 0
    while spent < 2 * seconds:
        seeds = range(first, first := 2 * first + 1)
        spent += timed(lambda s=seeds: results.append(solve(s)))
    return spent / max(sum(result.success.sum() for result in results), 1e-9)


def large(file: str) -> list:
    """Cuts in the same time, from a problem in memory. The peer makes one long annealing."""
    problem, best = load(f"maxcut/{file}", 1)
    started = time.perf_counter()
    jaxeda.solve(problem, max_evaluations=1, max_seconds=math.inf)
    compiling = time.perf_counter() - started
    ours = jaxeda.solve(problem, max_evaluations=math.inf, max_seconds=LARGE_SECONDS - compiling)
    reads = peer_reads(PEERS[0], problem)
    reads(1, 10)  # Its first call is slower.
    x, seconds = reads(1, int(LARGE_SECONDS * 10_000 / (reads(1, 11_000)[1] - reads(1, 1000)[1])))
    theirs = f"{int(problem.evaluate(x[0])):,} in {seconds:.0f} s"
    return [file, f"{best:,.0f}", f"{ours.best_fitness[0]:,}", f"{compiling:.1f} s", theirs]


def complete(n: int, weights: str) -> list[str]:
    """Mean energies of one Ising model. The baseline gets the time that `Annealer` really took."""
    rng = np.random.default_rng(n)
    values = (
        rng.choice([-1, 1], (n + 1, n + 1)) if weights == "±1" else rng.normal(size=(n + 1,) * 2)
    )
    upper, has_fields = np.triu(values, 1), "fields" in weights
    problem = problems.ising(upper[:n, :n], upper[:n, n] if has_fields else None)
    # To the baseline, a field is a bond to one further spin.
    graph = jax.numpy.float32(-(upper + upper.T)[: n + has_fields, : n + has_fields])

    def baseline(steps: int, seed: int) -> tuple[float, float]:
        key = jax.random.key(seed)
        program = jax.jit(bifurcate, static_argnums=2).lower(key, graph, steps).compile()
        started = time.perf_counter()
        cut = float(program(key, graph))
        return float(graph.sum()) / 2 - 2 * cut, time.perf_counter() - started

    jaxeda.solve(problem, max_evaluations=1, max_seconds=math.inf)
    trial, cells = 5 * 10**8 // n**2, []
    each_step = min(baseline(trial, 0)[1] for _ in range(2)) / trial
    for seconds, runs in RUNS.items():
        pairs = []
        for seed in range(runs):
            started = time.perf_counter()
            ours = jaxeda.solve(
                problem, seeds=[seed], max_evaluations=math.inf, max_seconds=seconds
            )
            steps = round((time.perf_counter() - started) / each_step)
            pairs.append((ours.best_fitness[0], baseline(steps, seed)[0]))
        cells.append("{:,.0f} / {:,.0f}".format(*np.mean(pairs, 0)))
    return [f"{n:,}", weights, *cells]


def draw(rows: dict[str, list[float]], path: object) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    for index, (name, marker) in enumerate(zip(("jaxeda", *PEERS), "os^", strict=True)):
        axes.semilogx([row[index] for row in rows.values()], list(rows), marker, label=name)
    axes.set(xlabel="expected seconds to the best-known value, on one core")
    axes.grid(axis="y", alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    use_one_core()
    report = Report("annealers", "Annealer beside its peers")
    cells, rows, table = list(TO_SOLVE)[-1 if report.quick else 0 :], {}, []
    for cell in cells:  # In turns, so that a change in the machine's load meets all alike.
        ((_, ours),) = report.each(own_time, [cell])
        theirs = [found for _, found in report.each(peer_time, [(p, *cell) for p in PEERS])]
        family = cell[0].split("/")[1].removesuffix(".txt").replace("g1.rud", "G1")
        rows.setdefault(family, []).append([ours, *(seconds for seconds, _ in theirs)])
        texts = [f"{1e3 * s:,.1f} ({sweeps or 'no success'})" for s, sweeps in theirs]
        name = family + f", {cell[1]}" * ("bqp" in family)
        table.append([name, f"{1e3 * ours:,.1f}", *texts, f"{theirs[0][0] / ours:.1f}"])
    means = {name: np.exp(np.log(times).mean(0)) for name, times in rows.items()}
    report.add("## Expected milliseconds to the best-known value")
    report.add(
        "The peers' best numbers of sweeps are in brackets.",
        "With no success, the time is a lower bound.",
    )
    report.add_table(["instance", "`Annealer`", *PEERS, f"{PEERS[0]} over `Annealer`"], table)
    ratios = {name: row[1] / row[0] for name, row in means.items()}
    if not report.quick:
        report.add(
            f"The geometric mean of the last column is {ratios['bqp250']:.1f} on bqp250, and",
            f"{statistics.geometric_mean(ratios.values()):.1f} overall, with bqp250 counted once.",
        )
    draw(means, report.path.with_suffix(".png"))
    report.add(f"## Cuts in {LARGE_SECONDS} seconds, compilation included, one run")
    graphs = [(file,) for file in LARGE][: 0 if report.quick else None]
    header = "graph", "best known", "`Annealer`", "of which compiling", PEERS[0]
    report.add_table(header, [row for _, row in report.each(large, graphs)])
    report.add("## Ising models on complete graphs, after compilation")
    report.add(
        "Energies of `Annealer` / of discrete simulated bifurcation with 32 replicas",
        "(`experiments/baselines/bifurcation.py`). Lower is better. Those at 1 s are means of",
        f"{RUNS[1]} runs, and the others single runs.",
    )
    models = list(itertools.product(COMPLETE, WEIGHTS))[: 1 if report.quick else None]
    header = "spins", "couplings", *(f"{seconds} s" for seconds in RUNS)
    report.add_table(header, [row for _, row in report.each(complete, models)])
    report.finish()


if __name__ == "__main__":
    main()
