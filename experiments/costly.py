"""Searches with a budget of 200 evaluations, and a campaign in a lab.

    pip install -e ".[experiments]"
    python -m experiments.costly    # one CPU core; needs Linux

A score is the share of the way from random search, at the same budget, to the best value known:
that of any contender, or of `Auto` with 100 times the budget. There is one run on each instance:
24 of each family beside the plain Gaussian process, and the first 4 beside the others. Every
objective is a NumPy function to maximise, on n variables of c values.
"""

import math
import time
import warnings
from collections.abc import Callable

import numpy as np

import jaxeda
from experiments.baselines import plain_gp
from experiments.common import use_one_core
from experiments.report import Report
from jaxeda import Encoding, problems

BUDGET, FEW, MANY = 200, 4, 24
Objective = Callable[[np.ndarray], float]


def qubo(rng: np.random.Generator) -> tuple[Objective, int, int]:
    matrix = rng.normal(size=(30, 30))
    return lambda x: x @ matrix @ x, 30, 2


def maxsat(rng: np.random.Generator) -> tuple[Objective, int, int]:
    variables, signs = rng.integers(60, size=(400, 2)), rng.integers(2, size=(400, 2))
    weights = rng.exponential(size=400)
    return lambda x: weights @ (x[variables] == signs).any(1), 60, 2


def contamination(rng: np.random.Generator) -> tuple[Objective, int, int]:
    """A food chain: cleaning a stage costs 1, and so does the chance that it is over the limit."""
    start, spread = rng.beta(1, 30, 100), rng.beta(1, 17 / 3, (25, 100))
    cleaning = rng.beta(1, 3 / 7, (25, 100))

    def f(x: np.ndarray) -> float:
        share, cost = start, float(x.sum())
        for stage, cleans in enumerate(x):
            share = share * (1 - cleaning[stage]) if cleans else share + spread[stage] * (1 - share)
            cost += np.mean(share > 0.1)
        return -cost

    return f, 25, 2


def features(rng: np.random.Generator) -> tuple[Objective, int, int]:
    """The error of ridge regression on held-out rows, with 16 of 64 correlated features at work."""
    data = rng.normal(size=(300, 64)) + 0.4 * rng.normal(size=(300, 6)) @ rng.normal(size=(6, 64))
    target = data @ (rng.normal(size=64) * (rng.permutation(64) < 16)) + 2 * rng.normal(size=300)

    def f(x: np.ndarray) -> float:
        train, test = data[:100, x > 0], data[100:, x > 0]
        weights = np.linalg.solve(train.T @ train + 5 * np.eye(x.sum()), train.T @ target[:100])
        return -np.sqrt(np.mean((test @ weights - target[100:]) ** 2))

    return f, 64, 2


def pests(rng: np.random.Generator) -> tuple[Objective, int, int]:
    """Each station uses none or one of four pesticides, which grow cheaper and weaker with use."""
    start, spread = rng.beta(1, 30, 100), rng.beta(1, 17 / 3, (25, 100))
    draws, prices = rng.random((25, 100)), np.array([0, 1, 0.8, 0.7, 0.5])
    weakness, tolerance = np.array([0, 2, 3, 3, 5]) / 7, np.array([0, 1, 2.5, 2, 0.5]) / 175

    def f(x: np.ndarray) -> float:
        share, cost, uses = start, 0.0, np.zeros(5)
        for stage, kind in enumerate(x):
            cost += np.mean(share > 0.1) + prices[kind] * (1 - 0.01 * np.sum(x == kind))
            left = draws[stage] ** (1 / (weakness[kind] + tolerance[kind] * uses[kind] + 1e-9))
            share, uses[kind] = (
                share * left if kind else share + spread[stage] * (1 - share),
                uses[kind] + 1,
            )
        return -cost

    return f, 25, 5


def peptide(rng: np.random.Generator) -> tuple[Objective, int, int]:
    """Fields N(0, 1), and a fifth of the pairs coupled by N(0, 0.4²)."""
    fields, (i, j) = rng.normal(size=(12, 20)), np.triu_indices(12, 1)
    tables = 0.4 * rng.normal(size=(66, 20, 20)) * (rng.permutation(66) < 13)[:, None, None]
    return lambda x: fields[range(12), x].sum() + tables[range(66), x[i], x[j]].sum(), 12, 20


FAMILIES = {f.__name__: f for f in (qubo, maxsat, contamination, features, pests, peptide)}


def with_jaxeda(algorithm: jaxeda.Algorithm, budget: int = BUDGET) -> Callable:
    def search(f: Objective, n: int, c: int, seed: int) -> None:
        problem = problems.from_python(f, Encoding.categorical(n, c))
        jaxeda.solve(problem, algorithm, seeds=[seed], max_evaluations=budget)

    return search


def with_tpe(f: Objective, n: int, c: int, seed: int) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        return f(np.array([trial.suggest_categorical(str(i), range(c)) for i in range(n)]))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    optuna.create_study(direction="maximize", sampler=sampler).optimize(objective, BUDGET)


def with_nevergrad(f: Objective, n: int, c: int, seed: int) -> None:
    import nevergrad as ng

    space = ng.p.TransitionChoice(range(c), repetitions=n, ordered=False)
    space.random_state = np.random.RandomState(seed)
    with warnings.catch_warnings(action="ignore"):
        ng.optimizers.NGOpt(space, BUDGET).minimize(lambda x: -f(np.array(x)))


CONTENDERS = {
    "`SurrogateSearch`": with_jaxeda(jaxeda.SurrogateSearch()),
    "plain_gp.py": plain_gp.run,
    "`SurrogateSearch(ask_size=10)`": with_jaxeda(jaxeda.SurrogateSearch(ask_size=10)),
    "`Auto`": with_jaxeda(jaxeda.Auto()),
    "Optuna's TPE": with_tpe,
    "nevergrad's NGOpt": with_nevergrad,
}


def curve(contender: str, family: str, seed: int) -> list[float]:
    """Return the best value after each evaluation."""
    (f, n, c), values = FAMILIES[family](np.random.default_rng(seed)), []
    CONTENDERS[contender](lambda x: values.append(f(x)) or values[-1], n, c, seed)
    return np.maximum.accumulate(values[:BUDGET]).tolist()


def yardsticks(family: str, seed: int) -> tuple[list[float], float]:
    """Return random search's mean curve, and the best value of a long search."""
    rng, values = np.random.default_rng(seed), []
    f, n, c = FAMILIES[family](rng)
    pool = [f(x) for x in rng.integers(c, size=(2000, n))]
    search = with_jaxeda(jaxeda.Auto(ask_size=16), 100 * BUDGET)
    search(lambda x: values.append(f(x)) or values[-1], n, c, seed)
    return np.maximum.accumulate(rng.choice(pool, (200, BUDGET)), 1).mean(0).tolist(), max(values)


def campaign(seed: int) -> tuple[float, float]:
    """Return the true mean of `top(20)`, and the seconds of the last `ask`."""
    rng = np.random.default_rng(seed)
    f, study = peptide(rng)[0], jaxeda.Study(Encoding.categorical(12, 20), seed=seed)
    points = rng.integers(20, size=(150, 12))
    study.tell(points, [f(x) + rng.normal() for x in points])
    for _ in range(4):
        started = time.perf_counter()
        points, seconds = study.ask(96), time.perf_counter() - started
        study.tell(
            points, [math.nan if rng.random() < 0.06 else f(x) + rng.normal() for x in points]
        )
    return np.mean([f(x) for x in study.top(20)[0]]), seconds


def thompson(seed: int) -> float:
    """The same campaign, by ridge regression on the letters with Thompson sampling."""
    rng = np.random.default_rng(seed)
    f = peptide(rng)[0]
    points = list(rng.integers(20, size=(150, 12)))
    values = [f(x) + rng.normal() for x in points]
    for _ in range(4):
        kept = np.isfinite(values)
        design, target = np.eye(20)[np.array(points)[kept]].reshape(-1, 240), np.array(values)[kept]
        covariance = np.linalg.inv(
            design.T @ design / 3 + np.eye(240)
        )  # Noise and couplings add 3.
        draws = rng.multivariate_normal(
            covariance @ design.T @ target / 3, covariance, 2000, method="cholesky"
        )
        taken = set(map(tuple, points))
        new = [
            x
            for x in dict.fromkeys(map(tuple, draws.reshape(-1, 12, 20).argmax(2)))
            if x not in taken
        ]
        points += map(np.array, new[:96])
        values += [
            math.nan if rng.random() < 0.06 else f(np.array(x)) + rng.normal() for x in new[:96]
        ]
    return np.mean([f(points[i]) for i in np.argsort(-np.array(values))[:20]])


def draw(scores: dict[str, np.ndarray], path: object) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for name, each in scores.items():
        axes.plot(np.arange(1, BUDGET + 1), each.mean((0, 1)), label=name.replace("`", ""))
    axes.set(xlabel="evaluations", ylabel="from random search to the best known", ylim=(-0.1, 1))
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    use_one_core()
    report = Report("costly", "Costly objectives")
    families = list(FAMILIES)[: 1 if report.quick else None]
    seeds, many = map(range, (1, 2) if report.quick else (FEW, MANY))

    def by_family(measure: Callable, instances: range, *first: str) -> list[list]:
        cells = ([(*first, family, seed) for seed in instances] for family in families)
        return [[found for _, found in report.each(measure, each)] for each in cells]

    own, plain, *_ = CONTENDERS
    curves = {
        n: np.array(by_family(curve, many if n in (own, plain) else seeds, n)) for n in CONTENDERS
    }
    yards = by_family(yardsticks, many)
    random, best = (np.array([[yard[i] for yard in each] for each in yards]) for i in (0, 1))
    for each in curves.values():
        best[:, : each.shape[1]] = np.maximum(best[:, : each.shape[1]], each[..., -1])
    gaps = best[..., None] - random
    scores = {n: ((x - random[:, : x.shape[1]]) / gaps[:, : x.shape[1]]) for n, x in curves.items()}

    def entry(each: np.ndarray) -> str:
        return f"{each[..., 99].mean():.0%}, {each[..., 199].mean():.0%}"

    def lead(each: np.ndarray) -> str:
        points = 100 * each[..., [99, 199]].reshape(-1, 2)
        errors = points.std(0, ddof=1) / np.sqrt(len(points))
        return ", ".join(map("{:+.1f} ± {:.1f}".format, points.mean(0), errors))

    def add_scores(rows: list[tuple[str, Callable, np.ndarray]]) -> None:
        table = [[name, show(each), *map(show, each)] for name, show, each in rows]
        report.add_table(["", "**all**", *families], table)

    report.add("## The share of the way from random search to the best known")
    report.add(
        f"Each entry is after 100 and after 200 evaluations. On {len(many)} instances a family:"
    )
    ahead = "the lead in points, and its standard error", lead, scores[own] - scores[plain]
    add_scores([(own, entry, scores[own]), (plain, entry, scores[plain]), ahead])
    report.add(f"On the first {len(seeds)}:")
    scores = {name: each[:, : len(seeds)] for name, each in scores.items()}
    add_scores([(name, entry, each) for name, each in scores.items()])
    draw(scores, report.path.with_suffix(".png"))
    ours, seconds = np.mean([x for _, x in report.each(campaign, [(s,) for s in seeds])], 0)
    report.add("## A campaign on peptides, with noise of deviation 1")
    report.add(
        f"After 150 random measurements and four plates of 96, of which 6% fail, the true mean of "
        f"`top(20)` is {ours:.1f}. Ridge regression with Thompson sampling reaches "
        f"{np.mean([thompson(seed) for seed in seeds]):.1f}. The last `ask` takes {seconds:.1f} s."
    )
    report.finish()


if __name__ == "__main__":
    main()
