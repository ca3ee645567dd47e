"""Permutations as black boxes, quadratic assignments, and exactly k of n, beside their peers.

pip install -e ".[experiments]"
JAXEDA_INSTANCES=path/to/instances python -m experiments.permutations    # one core
"""

import math
import time

import jax.numpy as jnp
import numpy as np
from scipy import optimize, sparse

import jaxeda
from experiments.auto import INSTANCES
from experiments.common import use_one_core
from experiments.report import Report
from jaxeda import Encoding, problems

QAPLIB = {
    "chr20a": 2192,
    "bur26a": 5_426_670,
    "nug30": 6124,
    "tai30a": 1_818_146,
    "tai50b": 458_821_517,
    "sko64": 48_498,
}
TOUR, NUG12, LINEAR = "a tour of 40 points on a circle", "nug12", "a linear assignment of 20"
FLOW_SHOP = "a flow shop of 30 jobs and 10 machines"
PEERS = "pymoo's GA", "EHMEDA", "NHMEDA", "MallowsKendallEDA"
SEEDS, SECONDS, BUDGET, POPULATION = 5, 10, 20_000, 100


def tour(order, distances, xp=jnp):
    return distances[order, xp.roll(order, 1)].sum()


def quadratic(order, a, b, xp=jnp):
    return (a * b[order][:, order]).sum()


def linear(order, costs, xp=jnp):
    return costs[xp.arange(len(order)), order].sum()


def makespan(order, times, xp=jnp):
    """A job starts on a machine once that is free, and the job has left the machine before."""
    done = 0
    for own in times[order].T:
        busy = own.cumsum()
        done = busy + xp.maximum.accumulate(done - busy + own)
    return done[-1]


def matrices(name: str) -> np.ndarray:
    return np.array(problems.read(INSTANCES / "qaplib" / f"{name}.txt").coefficients())


def task(name: str, seed: int) -> tuple:
    """Return an objective, the data of a new instance, and its optimum if that is known."""
    rng = np.random.default_rng(seed)
    if name == TOUR:
        points = np.exp(2j * np.pi * rng.permutation(40) / 40)
        distances = np.int32(np.round(1e4 * abs(points[:, None] - points)))
        return tour, (distances,), 40 * int(np.sort(distances[0])[1])
    if name == NUG12:
        labels = rng.permutation(12), rng.permutation(12)
        return (
            quadratic,
            tuple(x[p][:, p] for x, p in zip(matrices(name), labels, strict=True)),
            578,
        )
    if name == LINEAR:
        costs = rng.integers(0, 10**6, (20, 20), np.int32)
        return linear, (costs,), int(costs[optimize.linear_sum_assignment(costs)].sum())
    return makespan, (rng.integers(1, 100, (30, 10), np.int32),), None


def solved(name: str, algorithm: str, count: int, budget: int) -> list[jaxeda.Result]:
    """Give each of `count` instances a seed of its own."""
    runs = []
    for seed in range(count):
        f, data, optimum = task(name, seed)
        problem = problems.from_function(
            f, Encoding.permutation(len(data[0])), "min", data, optimum
        )
        options = {"seeds": [seed], "max_evaluations": budget, "max_seconds": math.inf}
        runs.append(jaxeda.solve(problem, getattr(jaxeda, algorithm)(), **options).best_run())
    return runs


def to_optimum(name: str, count: int) -> list[str]:
    spent = [
        r.evaluations_to_best if r.success else np.inf for r in solved(name, "Auto", count, 10**6)
    ]
    quartiles = np.quantile(spent, [0.5, 0.25, 0.75], method="lower")
    return [*(f"{each:,.0f}" for each in quartiles), f"{np.isfinite(spent).sum()} of {count}"]


def by_peer(peer: str, f, data: tuple, seed: int, budget: int) -> float:
    """Return the least of the first `budget` values that it asks for."""
    n, values = len(data[0]), []

    def cost(order: np.ndarray) -> float:
        values.append(float(f(np.asarray(order, int), *data, xp=np)))
        return values[-1]

    if peer in PEERS[1:]:
        from perm_pateda import algorithms

        kind = getattr(algorithms, peer)
        kind(n, lambda x: -cost(x), POPULATION, budget // POPULATION, random_seed=seed).run(
            verbose=False
        )
    else:
        from pymoo.algorithms.soo.nonconvex.ga import GA
        from pymoo.operators.crossover.ox import OrderCrossover
        from pymoo.operators.mutation.inversion import InversionMutation
        from pymoo.operators.sampling.rnd import PermutationRandomSampling
        from pymoo.optimize import minimize
        from pymoo.problems.functional import FunctionalProblem

        operators = {"crossover": OrderCrossover(), "mutation": InversionMutation()}
        ga = GA(20, PermutationRandomSampling(), eliminate_duplicates=True, **operators)
        minimize(FunctionalProblem(n, cost, xl=0, xu=n - 1), ga, ("n_eval", budget), seed=seed)
    return min(values[:budget])


def at_budget(name: str, algorithm: str, count: int, budget: int) -> list[float]:
    if algorithm not in PEERS:
        return [float(run.best_fitness) for run in solved(name, algorithm, count, budget)]
    return [by_peer(algorithm, *task(name, seed)[:2], seed, budget) for seed in range(count)]


def timed(problem: problems.Problem, seed: int, seconds: float, **options) -> list[float]:
    """Return the default's best value, and how long it ran after compiling."""
    options |= {"seeds": [seed], "max_seconds": seconds}
    jaxeda.solve(problem, max_evaluations=1, **options)
    start = time.perf_counter()
    result = jaxeda.solve(problem, max_evaluations=math.inf, **options)
    return [float(result.best_fitness[0]), time.perf_counter() - start]


def restarted(search, seconds: float, goal: float = -math.inf) -> float:
    """Return the least value of the searches that begin within the time."""
    start, best = time.perf_counter(), math.inf
    while time.perf_counter() - start < seconds and best > goal:
        best = min(best, search())
    return float(best)


def assignment_row(name: str, seeds: int, seconds: float) -> list[str]:
    (a, b), best = matrices(name), QAPLIB[name]
    runs = np.array(
        [timed(problems.assignment(a, b), s, seconds, target=best) for s in range(seeds)]
    )

    def by_scipy(seed: int) -> float:
        options = {"P0": "randomized", "rng": np.random.default_rng(seed)}
        return restarted(
            lambda: optimize.quadratic_assignment(1.0 * a, 1.0 * b, options=options).fun,
            seconds,
            best,
        )

    def cells(costs) -> list[str]:
        return [f"{np.median(costs):,.0f}", f"{np.sum(np.equal(costs, best))} of {seeds}"]

    theirs = cells([by_scipy(seed) for seed in range(seeds)])
    return [name, f"{best:,}", *cells(runs[:, 0]), f"{np.median(runs[:, 1]):.2f} s", *theirs]


def quadratic_form(kind: str, n: int, rng: np.random.Generator):
    if kind == "portfolio":
        loadings = rng.normal(size=(n, 10))
        covariance = (loadings @ loadings.T + np.diag(rng.uniform(1, 5, n))) / 1000
        return covariance - np.diag(rng.normal(0.02, 0.01, n))
    if kind == "diversity":
        return -np.triu(rng.uniform(0, 10, (n, n)), 1)
    return sparse.csr_array((rng.normal(size=5 * n), rng.integers(n, size=(2, 5 * n))), (n, n))


def steepest_swaps(matrix: np.ndarray, ones: int, rng: np.random.Generator):
    """Return a function that makes the best of all swaps from a random subset, until none helps."""
    pairs = matrix + matrix.T - 2 * np.diag(matrix.diagonal())

    def descent() -> float:
        inside, outside = np.split(rng.permutation(len(matrix)), [ones])
        fields = matrix.diagonal() + pairs[inside].sum(0)
        while True:
            changes = fields[outside] - fields[inside, None] - pairs[inside][:, outside]
            i, j = divmod(changes.argmin(), len(outside))
            if changes[i, j] > -1e-12:
                return matrix[np.ix_(inside, inside)].sum()
            fields += pairs[outside[j]] - pairs[inside[i]]
            inside[i], outside[j] = outside[j], inside[i]

    return descent


def subset_row(kind: str, ones: int, n: int, count: int, seconds: float) -> list[str]:
    values = []
    for seed in range(count):
        matrix = quadratic_form(kind, n, rng := np.random.default_rng(100 + seed))
        dense = matrix.toarray() if sparse.issparse(matrix) else matrix
        ours = timed(problems.qubo(matrix, ones=ones), seed, seconds / 10)[0]
        values.append([ours, restarted(steepest_swaps(dense, ones, rng), seconds)])
    ours, theirs = np.transpose(values)
    is_level = np.isclose(ours, theirs, rtol=2e-6)  # Our sums are in float32.
    tally = (
        np.sum(~is_level & (ours < theirs)),
        is_level.sum(),
        np.sum(~is_level & (ours > theirs)),
    )
    return [
        kind,
        f"{ones} of {n:,}",
        f"{ours.mean():.6g}",
        f"{theirs.mean():.6g}",
        *map(str, tally),
    ]


def main() -> None:
    report = Report("permutations", "Permutations, assignments, and exactly k of n")
    count, seeds, seconds, budget = (
        (4, 1, 1, 1000) if report.quick else (200, SEEDS, SECONDS, BUDGET)
    )

    report.add("## Black boxes")
    report.add(
        f"`Auto`'s evaluations to the optimum, on {count} new instances with a seed each; nug12's",
        "differ by their labels. Its constants were chosen on other instances of these families",
        "and of three more.",
    )
    rows = report.each(to_optimum, [(name, count) for name in (TOUR, NUG12, LINEAR)])
    header = ["problem", "median", "lower quartile", "upper quartile", "solved in a million"]
    report.add_table(header, [[name, *row] for (name, _), row in rows])

    report.add(
        f"The mean excess after {budget:,} evaluations, on {seeds} instances, over the optimum or",
        "the best value that any found. pymoo's genetic algorithm is set as in its manual: 20",
        "points, order crossover and inversions. The last three are from `perm-pateda`, which has",
        f"`pateda`'s permutation algorithms, with their default population of {POPULATION}.",
    )
    algorithms, rows = ("Auto", "HistogramEDA", *PEERS), []
    for name in TOUR, NUG12, LINEAR, FLOW_SHOP:
        cells = [(name, algorithm, seeds, budget) for algorithm in algorithms]
        values = np.array([row for _, row in report.each(at_budget, cells)])
        best = [task(name, seed)[2] or values[:, seed].min() for seed in range(seeds)]
        rows.append([name, *(f"{excess:.1%}" for excess in (values / best - 1).mean(1))])
    report.add_table(["problem", *algorithms], rows)

    report.add("## Quadratic assignments")
    report.add(
        f"Medians of {seeds} seeds, with {seconds} s on one core after compiling. Both are told",
        "the best-known value, and stop there. SciPy's `quadratic_assignment` restarts its default",
        "method from random points. `Annealer`'s constants are the same for all files, and were",
        "chosen on these with other seeds. The files are from QAPLIB (R. E. Burkard, S. E. Karisch",
        "and F. Rendl).",
    )
    cells = [(name, seeds, seconds) for name in list(QAPLIB)[: 1 if report.quick else None]]
    header = ["instance", "best known", "`Annealer`", "at the best", "time", "SciPy", "at the best"]
    report.add_table(header, [row for _, row in report.each(assignment_row, cells)])

    report.add("## Exactly k of n")
    report.add(
        f"`qubo(Q, ones=k)` for {seconds / 10:g} s after compiling, and steepest swaps with",
        f"restarts in NumPy for {seconds} s. Means over {seeds} instances; lower is better. A",
        "portfolio has a covariance of ten factors, less the returns. Diversity is the sum of",
        "uniformly random distances. A sparse matrix has five normal entries to a row.",
    )
    sizes = [(30, 300), (100, 2000)][: 1 if report.quick else None]
    kinds = "portfolio", "diversity", "sparse"
    cells = [(kind, *size, seeds, seconds) for kind in kinds for size in sizes]
    header = ["matrix", "size", "`Annealer`", "NumPy", "better", "level", "worse"]
    report.add_table(header, [row for _, row in report.each(subset_row, cells)])
    report.finish()


if __name__ == "__main__":
    use_one_core()
    main()
