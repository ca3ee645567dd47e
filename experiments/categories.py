"""`Auto` on categories and subsets, and the native EDAs beside `pateda`'s categorical models.

    pip install -e ".[experiments]"
    python -m experiments.categories    # one CPU core; needs Linux

For `Auto`, each family has 10 random instances with shuffled variables, and 3 seeds on each.
"""

import itertools
import math
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxeda
from experiments.common import timed, use_one_core
from experiments.report import Report
from jaxeda import Encoding, problems

INSTANCES, SEEDS, BUDGET, GENERATIONS = 10, 3, 300_000, 20
EDAS = "UMDA", "TreeEDA", "PADA2", "IFCA"


def chain(rng: np.random.Generator, deviation: float = 0.5, length: int = 30, letters: int = 20):
    """Return fields N(0, 1), couplings of neighbours, and their best sum by dynamic programming."""
    fields = rng.normal(size=(length, letters))
    tables = deviation * rng.normal(size=(length - 1, letters, letters))
    best = fields[0]
    for table, field in zip(tables, fields[1:], strict=True):
        best = (best[:, None] + table).max(0) + field
    return fields, tables, best.max()


def potts(rng: np.random.Generator, deviation: float) -> problems.Problem:
    fields, tables, best = chain(rng, deviation)
    couplings = {(i, i + 1): table for i, table in enumerate(tables)}
    return problems.potts(couplings, fields, "max", optimum=best)


def random_chain(rng: np.random.Generator, length: int = 12, values: int = 5) -> problems.Problem:
    """Neighbours have tables N(0, 1), and there are no fields."""
    tables, best = rng.normal(size=(length - 1, values, values)), np.zeros(values)
    for table in tables:
        best = (best[:, None] + table).max(0)
    couplings = {(i, i + 1): table for i, table in enumerate(tables)}
    return problems.potts(couplings, None, "max", optimum=best.max(), tolerance=1e-4)


def fields_of_sums(x: jax.Array, fields: jax.Array, mix: jax.Array) -> jax.Array:
    return fields[jnp.arange(len(x)), x @ mix % fields.shape[1]].sum()


def hidden_sums(rng: np.random.Generator, length: int = 20, values: int = 5) -> problems.Problem:
    """Fields N(0, 1) of variables that were added to one another, modulo `values`."""
    fields, mix = rng.normal(size=(length, values)), np.eye(length, dtype=np.int32)
    for _ in range(length):
        j, k = rng.choice(length, 2, replace=False)
        mix[:, j] = (mix[:, j] + mix[:, k]) % values
    options = {"args": (np.float32(fields), mix), "optimum": fields.max(1).sum(), "tolerance": 1e-4}
    return problems.from_function(fields_of_sums, Encoding.categorical(length, values), **options)


def colouring(rng: np.random.Generator) -> problems.Problem:
    pairs = [(i, j) for i, j in itertools.combinations(range(60), 2) if i % 5 != j % 5]
    return problems.colouring({pairs[k]: 1 for k in rng.choice(len(pairs), 300, False)}, 5)


def quadratic(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return x @ jnp.matmul(matrix, x, precision="highest")


def assets(rng: np.random.Generator) -> problems.Problem:
    """Five factors of risk. The best known is that of 200 steepest climbs by swaps, in NumPy."""
    loadings = rng.normal(size=(100, 5))
    matrix = np.diag(rng.normal(size=100)) - 0.1 * (loadings @ loadings.T + np.eye(100))

    def climb(x: np.ndarray) -> float:
        while True:
            forces, own = 2 * matrix @ x, matrix.diagonal()
            gains = (forces + own) - (forces - own)[:, None] - 2 * matrix
            gains[(x == 0)[:, None] | (x == 1)] = 0
            if gains.max() < 1e-9:
                return x @ matrix @ x
            x[list(np.unravel_index(gains.argmax(), gains.shape))] = 0, 1

    best = max(climb((rng.permutation(100) < 10).astype(int)) for _ in range(200))
    space, args = Encoding.subset(100, 10), (matrix,)
    return problems.from_function(quadratic, space, args=args, optimum=best, tolerance=1e-4)


def clique(rng: np.random.Generator) -> problems.Problem:
    """A clique of 8 in a random graph of 80 nodes and density 0.2."""
    edges = rng.random((80, 80)) < 0.2
    edges[:8, :8] = True
    args = (np.triu(edges, 1).astype(np.int32),)
    return problems.from_function(quadratic, Encoding.subset(80, 8), args=args, optimum=28)


FAMILIES = {
    "30 x 20, separable": lambda rng: potts(rng, 0),
    "30 x 20, a chain with couplings N(0, 0.5²)": lambda rng: potts(rng, 0.5),
    "planted 5-colouring, 60 nodes and 300 edges": colouring,
    "10 of 100 assets, by mean and variance": assets,
    "planted clique, 8 of 80 at density 0.2": clique,
}


SIZES = [
    ("chain", 12, 5, 1000),
    ("chain", 24, 3, 1000),
    ("chain", 10, 8, 2000),
    ("hidden sums", 20, 5, 4000),
    ("hidden sums", 30, 3, 4000),
    ("hidden sums", 12, 8, 4000),
]


def to_optimum(name: str) -> list[str]:
    instances = (FAMILIES[name](np.random.default_rng(seed)) for seed in range(INSTANCES))
    stack = problems.stack(map(problems.shuffle, instances, itertools.count()))
    options = {"seeds": SEEDS, "max_evaluations": BUDGET, "max_seconds": math.inf}
    result = jaxeda.solve(stack, jaxeda.Auto(), **options)
    return [name, f"{result.success.mean():.0%}", f"{np.median(result.evaluations):,.0f}"]


def success_rates(family: str, length: int, values: int, size: int, runs: int) -> list[str]:
    """One run of up to 40 generations on each of `runs` instances."""
    make = {"chain": random_chain, "hidden sums": hidden_sums}[family]
    stack = problems.stack(make(np.random.default_rng([1, s]), length, values) for s in range(runs))
    algorithms = (getattr(jaxeda, name)(population_size=size, selection_ratio=0.3) for name in EDAS)
    results = (jaxeda.solve(stack, a, max_generations=40, max_seconds=math.inf) for a in algorithms)
    return [
        family,
        f"{length} x {values}",
        f"{size:,}",
        *(f"{r.success.mean():.0%}" for r in results),
    ]


def beside_pateda(name: str, length: int, values: int, size: int, runs: int) -> list[str]:
    """The same truncation for 20 generations on chains. pateda's time is its model's alone."""
    from pateda import learning, sampling

    edges = [(i, i + 1) for i in range(length - 1)]
    cliques = np.array([[0, 1, 0, 0], *([1, 1, *edge] for edge in edges)])
    learner, sampler, algorithm = {
        "UMDA": (learning.LearnUMDA(), sampling.SampleFDA, jaxeda.UMDA()),
        "TreeEDA": (learning.LearnTreeModel(), sampling.SampleFDA, jaxeda.TreeEDA()),
        "FDA": (learning.LearnFDA(cliques), sampling.SampleFDA, jaxeda.FDA(edges)),
        "PADA2": (learning.LearnPADA(), sampling.SampleBayesianNetwork, jaxeda.PADA2()),
    }[name]
    algorithm = algorithm.replace(population_size=size, selection_ratio=0.3)
    options = {"max_generations": GENERATIONS, "target": math.inf, "max_seconds": math.inf}
    counts, found, seconds, made = np.full(length, values), np.zeros((2, runs)), np.zeros(2), 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        problem = random_chain(rng, length, values)
        result = jaxeda.solve(problem, algorithm, **options)
        seconds[0] += timed(lambda p=problem: jaxeda.solve(p, algorithm, **options))
        x, best, made = (
            rng.integers(0, values, (size, length)),
            -np.inf,
            made + result.generations[0],
        )
        for generation in range(GENERATIONS):
            fitness = np.asarray(problem.evaluate(x))
            kept, best = np.argsort(-fitness)[: round(0.3 * size)], max(best, fitness.max())
            started = time.perf_counter()
            model = learner.learn(generation, length, counts, x[kept], fitness[kept, None])
            x = sampler(n_samples=size).sample(length, model, counts, rng=rng).astype(int)
            seconds[1] += time.perf_counter() - started
        found[:, seed] = np.array([result.best_fitness[0], best]) / problem.optimum
    shares = (f"{each:.1%}" for each in found.mean(1))
    times = (f"{1e3 * each:,.1f} ms" for each in seconds / [made, runs * GENERATIONS])
    return [name, f"{length} x {values}", f"{size:,}", *shares, *times]


def main() -> None:
    use_one_core()
    report = Report("categories", "Categories and subsets")
    names = [(name,) for name in FAMILIES][: 1 if report.quick else None]
    report.add(f"## Auto, with {BUDGET:,} evaluations")
    rows = [row for _, row in report.each(to_optimum, names)]
    report.add_table(["problem", "solved", "median evaluations"], rows)
    runs = 10 if report.quick else 200
    report.add(f"## Success within 40 generations, with the best 30% kept, on {runs} instances")
    cells = [(*cell, runs) for cell in SIZES[: 1 if report.quick else None]]
    rows = [row for _, row in report.each(success_rates, cells)]
    report.add_table(["problem", "variables x values", "population", *EDAS], rows)
    report.add(f"## Beside pateda: {GENERATIONS} generations on chains, with the best 30% kept")
    report.add("Means over 10 small and 3 large chains. pateda has its default Laplace smoothing.")
    report.add(
        "That costs it much of its share on large tables, and the algorithms here have none."
    )
    sizes = [(12, 5, 1000, 10), (30, 20, 2000, 3)][: 1 if report.quick else None]
    cells = [(name, *size) for size in sizes for name in ("UMDA", "TreeEDA", "FDA", "PADA2")]
    figures = ["share of the optimum", "pateda's", "a generation", "pateda's"]
    rows = [row for _, row in report.each(beside_pateda, cells)]
    report.add_table(["algorithm", "variables x values", "population", *figures], rows)
    report.finish()


if __name__ == "__main__":
    main()
