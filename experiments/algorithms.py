"""Every algorithm and every kind of space, for the experiments and tests that go through them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import jaxeda
from jaxeda import Encoding, Interval, problems

ITEMS, NODES, COMPLETE = 30, 50, 300
SAMPLED, ANNEALED, COSTLY = 4000, 128, 24  # The evaluations of a run.


class Job(NamedTuple):
    """A problem, a search and its budget, and the `truth`: NumPy's value for one point."""

    problem: problems.Problem
    algorithm: jaxeda.Algorithm
    evaluations: int
    truth: Callable[[Any], Any]


def every_algorithm(n: int, size: int) -> dict[str, jaxeda.Algorithm]:
    """Those that search any function of `n` plain bits, at comparable settings."""
    kinds = "IFCA UMDA PADA2 TreeEDA BOA HBOA ECGA PBIL NaturalGradient RandomSearch"
    return {
        "Auto": jaxeda.Auto(),
        **{kind: getattr(jaxeda, kind)(population_size=size) for kind in kinds.split()},
        "FDA": jaxeda.FDA(chain(n), population_size=size),
        "DEUM": jaxeda.DEUM(population_size=size, sweeps=10),
        "GOMEA": jaxeda.GOMEA(),
        "HillClimber": jaxeda.HillClimber(),
    }


def chain(n: int) -> list[list[int]]:
    return [[i, i + 1] for i in range(n - 1)]


def other_jobs() -> dict[str, Job]:
    """The other algorithms and spaces: a job for each kind of program, as "algorithm, problem"."""
    groups = annealings, black_boxes, differentiable_functions, costly_functions
    return {
        f"{type(job.algorithm).__name__}, {name}": job for group in groups for name, job in group()
    }


def annealings() -> Iterator[tuple[str, Job]]:
    """One for each layout of the coefficients, and each kind of move."""
    rng, annealer = np.random.default_rng(0), jaxeda.Annealer()

    def qubo(q: np.ndarray, evaluations: int, ones: int | None = None) -> Job:
        return Job(problems.qubo(q, ones=ones), annealer, evaluations, lambda x: x @ q @ x)

    q = np.triu(rng.choice([-3, -2, -1, 1, 2, 3], (COMPLETE, COMPLETE)))
    yield "a dense QUBO", qubo(q, 8 * ANNEALED)
    yield "a dense QUBO with 30 ones", qubo(q, ANNEALED, 30)
    yield "a sparse QUBO with 30 ones", qubo(np.tril(q, 3), ANNEALED, 30)
    yield "an assignment", assignment(annealer, ANNEALED)

    variables = np.array([rng.permutation(COMPLETE)[:3] for _ in range(4 * COMPLETE)])
    signs = rng.choice([-1, 1], variables.shape)

    def falsified(x: np.ndarray) -> int:
        return (x[variables] != (signs > 0)).all(1).sum()

    formula = problems.maxsat((variables + 1) * signs, num_bits=COMPLETE)
    yield "clauses", Job(formula, annealer, ANNEALED, falsified)

    scopes = [(v, (v + step) % ITEMS) for v in range(ITEMS) for step in (1, 4, 9)]
    factors = list(zip(scopes, rng.integers(0, 100, (len(scopes), 4, 4)), strict=True))

    def cost(x: np.ndarray) -> int:
        return sum(table[x[u], x[v]] for (u, v), table in factors)

    yield "tables", Job(problems.factor_graph(factors), annealer, ANNEALED, cost)

    edges = np.triu(rng.random((NODES, NODES)) < 0.5, 1)

    def conflicts(x: np.ndarray) -> int:
        return (edges & (x[:, None] == x)).sum()

    yield "a colouring", Job(problems.colouring(edges, 6), annealer, ANNEALED // 8, conflicts)


def assignment(algorithm: jaxeda.Algorithm, evaluations: int) -> Job:
    a, b = np.random.default_rng(0).integers(0, 100, (2, ITEMS, ITEMS))
    problem = problems.assignment(a, b)
    return Job(problem, algorithm, evaluations, lambda p: (a * b[p[:, None], p]).sum())


def black_boxes() -> Iterator[tuple[str, Job]]:
    def steps(x: Any) -> Any:
        return ((x[1:] - x[:-1]) % 5).sum()

    for algorithm in jaxeda.Auto(), jaxeda.HistogramEDA():
        yield "an assignment", assignment(algorithm, SAMPLED)
    categories, size = Encoding.categorical(ITEMS, 5), {"population_size": SAMPLED // 4}
    edas = jaxeda.IFCA(**size), jaxeda.PADA2(**size), jaxeda.FDA(chain(ITEMS), **size)
    for algorithm in jaxeda.Auto(), *edas:
        yield "categories", minimised(steps, categories, algorithm, SAMPLED)
    yield "a subset", minimised(steps, Encoding.subset(NODES, 10), jaxeda.Auto(), SAMPLED)
    yield "a pytree", minimised(layer_error, layer((-1, 0, 1)), jaxeda.Auto(), SAMPLED)
    yield "real values", minimised(bowl, mixture(), jaxeda.Auto(), SAMPLED)


def differentiable_functions() -> Iterator[tuple[str, Job]]:
    """One for each kind of relaxation."""
    costs = np.random.default_rng(0).integers(0, 10, (ITEMS, 5)).astype(np.float32)

    def job(f: Callable[[Any], Any], space: int | Encoding, **options: Any) -> Job:
        annealer = jaxeda.GradientAnnealer(horizon=SAMPLED)
        return minimised(f, space, annealer, SAMPLED, differentiable=True, **options)

    def imbalance(x: Any) -> Any:
        return ((x @ costs - 50) ** 2).sum()

    def load(rows: Any) -> Any:
        return ((rows * costs).sum(0) ** 2).sum()

    yield "constrained bits", job(imbalance, ITEMS, violation=lambda x: x.sum() - 8)
    one_hot = job(load, Encoding.categorical(*costs.shape))
    yield "categories", one_hot._replace(truth=lambda x: load(np.eye(costs.shape[1])[x]))
    yield "a pytree of uneven values", job(layer_error, layer((-2, -0.5, 0, 0.5, 2)))
    yield "a pytree with 10 ones", job(layer_error, layer((0, 1), ones=10))
    yield "real values", job(bowl, mixture())


def costly_functions() -> Iterator[tuple[str, Job]]:
    def job(f: Callable[[Any], Any], **options: Any) -> Job:
        return minimised(f, mixture(), jaxeda.SurrogateSearch(ask_size=4), COSTLY, **options)

    yield "real values", job(bowl)
    yield "a constraint", job(bowl, violation=lambda p: p["share"] + p["rate"] - 0.3)
    yield "two objectives", job(lambda p: (bowl(p), 1 - p["share"]), sense=("min", "min"))


def minimised(
    f: Callable[[Any], Any],
    space: int | Encoding,
    algorithm: jaxeda.Algorithm,
    evaluations: int,
    sense: Any = "min",
    **options: Any,
) -> Job:
    """`f` must take NumPy's points as well as JAX's."""
    return Job(problems.from_function(f, space, sense, **options), algorithm, evaluations, f)


def layer(values: tuple[float, ...], ones: int | None = None) -> Encoding:
    return Encoding.like({"weights": (8, 4), "bias": (4,)}, values, ones=ones)


def layer_error(point: dict[str, Any]) -> Any:
    rng = np.random.default_rng(0)
    inputs, outputs = np.float32(rng.normal(size=(16, 8))), np.float32(rng.normal(size=(16, 4)))
    return ((inputs @ point["weights"] + point["bias"] - 3 * outputs) ** 2).sum()


def mixture() -> Encoding:
    return Encoding(share=Interval(0, 1), rate=Interval(1e-3, 1, log=True), depth=range(8))


def bowl(point: dict[str, Any]) -> Any:
    """Its bottom is sharp. On a flat one, `solve` might do the job again in 64 bits."""
    return 1 + abs(point["share"] - 0.3) + abs(point["rate"] - 0.1) + abs(point["depth"] - 5)
