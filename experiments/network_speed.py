"""The time of a generation of the algorithms that learn a structure, beside pateda's.

    pip install -e ".[experiments]"
    python -m experiments.network_speed    # one CPU core; needs Linux

Both libraries run the first four generations on deceptive3, and fit their models to equally many
points. jaxeda's time is all of `solve` after compilation, for each run and generation. pateda's is
its learning and sampling alone, with its own defaults, on the best 30%.
"""

import math
import statistics
import time
from collections.abc import Callable

import numpy as np
from pateda.learning.boa import LearnBOA
from pateda.learning.hboa import LearnHBOA
from pateda.learning.pada import LearnPADA
from pateda.learning.tree import LearnTreeModel
from pateda.sampling.bayesian_network import SampleBayesianNetwork, SampleLocalStructureBN
from pateda.sampling.fda import SampleFDA

import jaxeda
from experiments.common import announce_device, print_header, print_row, timed

GENERATIONS, ROUNDS, RUNS = 4, 3, 64
PEERS = {
    jaxeda.PADA2: (LearnPADA, SampleBayesianNetwork),
    jaxeda.TreeEDA: (LearnTreeModel, SampleFDA),
    jaxeda.BOA: (LearnBOA, SampleBayesianNetwork),
    jaxeda.HBOA: (LearnHBOA, SampleLocalStructureBN),
}


def compile_ours(algorithm: jaxeda.Algorithm, n: int, runs: int) -> tuple[Callable, float]:
    """Return a function that times a generation, and the seconds of compilation."""
    problem = jaxeda.problems.deceptive3(n)

    def solve() -> None:
        result = jaxeda.solve(
            problem,
            algorithm,
            seeds=runs,
            max_generations=GENERATIONS,
            target=math.inf,
            max_seconds=math.inf,
        )
        assert (result.generations == GENERATIONS).all()

    return lambda: timed(solve) / runs / GENERATIONS, timed(solve) - timed(solve)


def time_pateda(kind: type, n: int, size: int, seed: int) -> float:
    (learner, sampler), rng, values = PEERS[kind], np.random.default_rng(seed), np.full(n, 2)
    bits, seconds = rng.integers(0, 2, (size, n)), 0.0
    generations = 1 if kind is jaxeda.HBOA else GENERATIONS  # One takes a minute.
    for generation in range(generations):
        fitness = np.array([0.9, 0.8, 0, 1])[bits.reshape(size, -1, 3).sum(-1)].sum(-1)
        best = np.argsort(-fitness)[: round(0.3 * size)]
        start = time.perf_counter()
        model = learner().learn(generation, n, values, bits[best], fitness[best])
        bits = sampler(size).sample(n, model, values, rng=rng)
        seconds += time.perf_counter() - start
    return seconds / generations


def print_comparison() -> None:
    print_header("algorithm", "n", "N", f"a generation, in {RUNS} runs", "pateda's", "ratio")
    for kind in PEERS:
        is_slow = kind in (jaxeda.BOA, jaxeda.HBOA)
        for n, size in [(21, 800), (63, 1500)][is_slow:]:
            time_ours, _ = compile_ours(kind(population_size=size, selection_ratio=0.3), n, RUNS)
            seeds = range(1 if kind is jaxeda.HBOA else ROUNDS)
            rounds = [(time_ours(), time_pateda(kind, n, size, seed)) for seed in seeds]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            times = f"{ours * 1e3:.3f} ms", f"{theirs * 1e3:,.0f} ms"
            print_row(kind.__name__, n, f"{size:,}", *times, f"{theirs / ours:,.0f}x")


def print_scaling() -> None:
    print_header("PADA2, 450 selected: n", "N", "a generation", "over n²", "compilation")
    for n, size in (63, 1500), (249, 1500), (999, 1500), (249, 15_000), (999, 15_000):
        algorithm = jaxeda.PADA2(population_size=size, num_selected=450)
        time_ours, compilation = compile_ours(algorithm, n, runs=4)
        seconds = statistics.median(time_ours() for _ in range(ROUNDS))
        times = f"{seconds * 1e3:.2f} ms", f"{seconds / n**2 * 1e9:.0f} ns"
        print_row(n, f"{size:,}", *times, f"{compilation:.1f} s")


if __name__ == "__main__":
    announce_device()
    print_comparison()
    print()
    print_scaling()
