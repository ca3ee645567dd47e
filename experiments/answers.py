"""Pareto fronts beside pymoo's NSGA-II, recommendations under noise, and the price of `keep_best`.

    pip install -e ".[experiments]"
    python -m experiments.answers    # one CPU core; needs Linux

Variables are shuffled for jaxeda. NSGA-II has 100 points, two-point crossover and bit flips.
"""

import math
import statistics

import jax
import jax.numpy as jnp
import numpy as np

import jaxeda
from experiments.common import timed, use_one_core
from experiments.report import Report
from jaxeda import problems

N, SEEDS, BOTH = 50, 15, ("max", "max")


def traps(x: jax.Array) -> jax.Array:
    return jnp.array([4, 3, 2, 1, 0, 5])[x.reshape(-1, 5).sum(1)].sum()


FRONTS = {  # The objectives, and the vectors of the whole front.
    "zeromax-onemax": (lambda x: (x.sum(), N - x.sum()), [(i, N - i) for i in range(N + 1)]),
    "leading ones, trailing zeros": (
        lambda x: (jnp.cumprod(x).sum(), jnp.cumprod(1 - x[::-1]).sum()),
        [(i, N - i) for i in range(N + 1)],
    ),
    "trap-5 against its inverse": (
        lambda x: (traps(x), traps(1 - x)),
        [(40 + i, 50 - i) for i in range(11)],
    ),
}


def to_whole_front(name: str) -> list[str]:
    """Runs do not depend on the budget, so a ladder of budgets brackets each one's evaluations."""
    f, front = FRONTS[name]
    problem = problems.shuffle(problems.from_function(f, N, BOTH))
    for budget in np.geomspace(200, 200_000, 61).round(-1).astype(int).tolist():
        kept = jaxeda.solve(
            problem, seeds=SEEDS, max_evaluations=budget, max_seconds=math.inf
        ).archive
        found = [
            set(map(tuple, x[used].tolist()))
            for x, used in zip(kept.fitness, kept.used, strict=True)
        ]
        if sum(each == set(front) for each in found) > SEEDS / 2:
            return [name, f"{budget:,}"]
    return [name, "over 200,000"]


def knapsack(rng: np.random.Generator) -> tuple:
    """Two profits and two capacities on 100 items, of which half the weight fits."""
    profits, weights = rng.integers(10, 101, (2, 2, 100))
    return 100, 20_000, lambda x: x @ profits.T, lambda x: x @ weights.T - weights.sum(1) // 2


def features(rng: np.random.Generator) -> tuple:
    """The nearest centroid's held-out accuracy on scikit-learn's digits, and the pixels unused."""
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    is_known = rng.random(len(digits)) < 0.7
    centres = np.array([pixels[is_known & (digits == d)].mean(0) for d in range(10)])
    gaps = np.float32(pixels[~is_known, None] - centres) ** 2

    def f(x: np.ndarray) -> np.ndarray:
        guesses = np.tensordot(np.float32(x), gaps, (1, 2)).argmin(2)
        return np.stack([(guesses == digits[~is_known]).mean(1), 1 - x.mean(1)], 1)

    return 64, 5000, f, None


def hypervolume(name: str) -> list[str]:
    """The mean over 3 instances of the volume above 0, as a share of NSGA-II's."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.indicators.hv import HV
    from pymoo.operators.crossover.pntx import TwoPointCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling
    from pymoo.optimize import minimize

    shares, volume = [], HV(ref_point=np.zeros(2))
    for seed in range(3):
        n, budget, f, violation = globals()[name](np.random.default_rng(seed))

        class Theirs(Problem):
            def _evaluate(self, x, out, f=f, violation=violation, **_):
                out["F"] = -f(x * 1)
                if violation:
                    out["G"] = violation(x * 1)

        operators = BinaryRandomSampling(), TwoPointCrossover(), BitflipMutation()
        search = NSGA2(
            100, **dict(zip(("sampling", "crossover", "mutation"), operators, strict=True))
        )
        theirs = Theirs(n_var=n, n_obj=2, n_ieq_constr=2 * bool(violation), xl=0, xu=1, vtype=bool)
        front = minimize(theirs, search, ("n_eval", budget), seed=seed).F
        problem = problems.from_python(f, n, BOTH, batched=True, violation=violation)
        ours = jaxeda.solve(problem, seeds=[seed], max_evaluations=budget).front()[1]
        shares.append(volume(-np.float64(ours)) / volume(front))
    return [name, f"{budget:,}", f"{np.mean(shares):.1%}"]


NOISY = {
    "OneMax, 30 bits, deviation 5": (jnp.sum, 5, 20_000),
    "trap-5, 30 bits, deviation 1": (traps, 1, 20_000),
    "trap-5, 30 bits, deviation 2": (traps, 2, 100_000),
}


def under_noise(name: str) -> list[str]:
    f, deviation, budget = NOISY[name]
    problem = problems.from_function(
        lambda key, x: f(x) + deviation * jax.random.normal(key), 30, noisy=True
    )
    problem, options = problems.shuffle(problem), {"seeds": 32, "max_evaluations": budget}
    default, auto = (
        jaxeda.solve(problem, **options),
        jaxeda.solve(problem, jaxeda.Auto(), **options),
    )
    answers = default.recommended_bits, default.best_bits, auto.best_bits
    return [
        name,
        f"{budget:,}",
        *(f"{jax.vmap(f)(x[:, problem.order]).mean():.1f}" for x in answers),
    ]


def price_of_keeping() -> float:
    problem, algorithm = problems.alternated_bits(100), jaxeda.IFCA(population_size=25_119)

    def seconds(k: int | None) -> float:
        return timed(
            lambda: jaxeda.solve(
                problem, algorithm, seeds=32, target=math.inf, keep_best=k, max_seconds=math.inf
            )
        )

    return statistics.median([seconds(None) / seconds(100) for _ in range(6)][1:])


def main() -> None:
    use_one_core()
    report = Report("answers", "Top-k, noisy and multi-objective search")

    def rows(measure, names):
        return [
            row
            for _, row in report.each(measure, [(n,) for n in names][: 1 if report.quick else None])
        ]

    report.add(f"## Median evaluations to the whole front, at {N} bits")
    report.add(f"Of {SEEDS} seeds, rounded up by at most 13%.")
    report.add_table(["problem", "evaluations"], rows(to_whole_front, FRONTS))
    report.add("## Hypervolume, as a share of NSGA-II's")
    report.add_table(
        ["problem", "evaluations", "share"], rows(hypervolume, ["knapsack", "features"])
    )
    report.add("## The true value of the answer under noise, of at most 30")
    header = "problem", "evaluations", "recommended by default", "its luckiest", "`Auto`'s luckiest"
    report.add_table(header, rows(under_noise, NOISY))
    ((_, share),) = report.each(price_of_keeping, [()])
    report.add("## The best 100 points")
    report.add(f"With `keep_best=100`, I-FCA on 100 bits keeps {share:.2f} of its throughput.")
    report.finish()


if __name__ == "__main__":
    main()
