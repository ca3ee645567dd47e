"""Real values, constraints and several objectives, beside Optuna; a study's failures and speed.

    pip install -e ".[experiments]" torch    # Optuna's GPSampler needs PyTorch
    python -m experiments.mixed              # one CPU core; needs Linux

Each sampler makes 50 trials of the same Optuna objectives, with its default settings. A run's merit
is its best feasible value or, with several objectives, the hypervolume of its feasible values. Its
score is the share of the way from random search, at the same budget, to the merit of all samplers'
trials and 4,000 random ones together. Every objective is maximised.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

import jaxeda
from experiments.common import use_one_core
from experiments.report import Report
from jaxeda.integrations import OptunaSampler
from jaxeda.study.evidence import front

TRIALS, INSTANCES, POOL = 50, 6, 4000


class Task(NamedTuple):
    """`f(*values)` gives the objectives and then `num_constraints`, which must not be above 0."""

    space: list[BaseDistribution]
    f: Callable[..., list[float]]
    num_objectives: int = 1
    num_constraints: int = 0


def reals(count: int) -> list[BaseDistribution]:
    return [FloatDistribution(0, 1)] * count


def categories(count: int) -> BaseDistribution:
    return CategoricalDistribution(range(count))


def reactor(rng: np.random.Generator) -> Task:
    """Yield, minus the cost, and the heat over a limit. Each catalyst has its own best settings."""
    peaks, heights = rng.uniform(0.35, 0.9, (5, 2)), rng.uniform(0.5, 1, 5)
    prices, solvents = rng.uniform(0.2, 1, 5), rng.uniform(0.7, 1, 4)

    def f(temperature: float, dose: float, hours: int, catalyst: int, solvent: int) -> list[float]:
        x = np.array([(temperature - 20) / 100, np.log10(dose) / 3 + 1])
        rate = heights[catalyst] * np.exp(-np.sum((x - peaks[catalyst]) ** 2) / 0.18)
        gain = 100 * rate * solvents[solvent] * (1 - np.exp(-hours / 4)) * np.exp(-hours / 40)
        cost = prices[catalyst] * (1 + 5 * x[1] ** 2) + hours * (0.05 + 0.2 * x[0])
        return [gain, -cost, x.sum() + hours / 48 - 0.9]

    space = FloatDistribution(20, 120), FloatDistribution(1e-3, 1, log=True), IntDistribution(1, 24)
    return Task([*space, categories(5), categories(4)], f)


def reaction(rng: np.random.Generator) -> Task:
    task = reactor(rng)
    return task._replace(f=lambda *x: task.f(*x)[:1])


def safe_reaction(rng: np.random.Generator) -> Task:
    task = reactor(rng)
    return task._replace(f=lambda *x: task.f(*x)[::2], num_constraints=1)


def yield_and_cost(rng: np.random.Generator) -> Task:
    task = reactor(rng)
    return task._replace(f=lambda *x: task.f(*x)[:2], num_objectives=2)


def peaks(rng: np.random.Generator) -> Task:
    """Four Gaussian peaks in six dimensions, each narrow in some, as in Hartmann's function."""
    centres, widths = rng.uniform(0.1, 0.9, (4, 6)), rng.choice([0.1, 3, 8, 14], (4, 6))
    heights = np.array([1, 1.2, 3, 3.2])
    return Task(reals(6), lambda *x: [heights @ np.exp(-(widths * (x - centres) ** 2).sum(1))])


def ackley(rng: np.random.Generator) -> Task:
    """Shifted, with four real variables and four whose five values are in no order."""
    shift, levels = (
        rng.uniform(0.2, 0.8, 4),
        rng.permuted(np.tile(np.arange(-2, 3), (4, 1)), axis=1),
    )

    def f(*values: float) -> list[float]:
        x = np.append(6 * (values[:4] - shift), levels[range(4), values[4:]])
        bowl, ripples = np.sqrt(np.mean(x**2)), np.mean(np.cos(2 * np.pi * x))
        return [20 * np.exp(-0.2 * bowl) + np.exp(ripples)]

    return Task([*reals(4), *[categories(5)] * 4], f)


def ball(rng: np.random.Generator) -> Task:
    """A slope in five dimensions, of which a cut ball leaves about a fiftieth."""
    centre, (slope, cut) = rng.uniform(0.3, 0.7, 5), rng.normal(size=(2, 5))

    def f(*x: float) -> list[float]:
        return [slope @ x, np.sum((x - centre) ** 2) - 0.14, 100 * cut @ (x - centre)]

    return Task(reals(5), f, num_constraints=2)


def zdt(rng: np.random.Generator) -> Task:
    """As Zitzler, Deb and Thiele's first problem, with the front inside the box."""
    best = rng.uniform(0.2, 0.8, 4)

    def f(first: float, *rest: float) -> list[float]:
        distance = 1 + 3 * np.abs(rest - best).mean()
        return [-first, np.sqrt(first * distance) - distance]

    return Task(reals(5), f, 2)


def three_bowls(rng: np.random.Generator) -> Task:
    centres, offsets = rng.random((3, 4)), 0.3 * rng.random((4, 3))
    f = lambda kind, *x: [*(-((x - centres) ** 2).sum(1) - offsets[kind])]  # noqa: E731
    return Task([categories(4), *reals(4)], f, 3)


FAMILIES = {
    f.__name__: f
    for f in (reaction, peaks, ackley, safe_reaction, ball, yield_and_cost, zdt, three_bowls)
}
SAMPLERS = {
    "`OptunaSampler`": OptunaSampler,
    "`GPSampler`": optuna.samplers.GPSampler,
    "`TPESampler`": optuna.samplers.TPESampler,
}


def trials(sampler: str, family: str, seed: int) -> tuple[list[list[float]], float]:
    """Return what `f` gave in each trial, and the seconds of the median trial."""
    task, rows, seconds = FAMILIES[family](np.random.default_rng(seed)), [], []
    directions, space = (
        ["maximize"] * task.num_objectives,
        dict(zip("abcdefgh", task.space, strict=False)),
    )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(directions=directions, sampler=SAMPLERS[sampler](seed=seed))
        for _ in range(TRIALS):
            started = time.perf_counter()
            rows.append(task.f(*(trial := study.ask(space)).params.values()))
            for index, amount in enumerate(rows[-1][task.num_objectives :]):
                trial.set_constraint(str(index), amount)
            study.tell(trial, rows[-1][: task.num_objectives])
            seconds.append(time.perf_counter() - started)
    return rows, np.median(seconds)


def scores(family: str, seed: int, runs: list[list[list[float]]]) -> list[tuple[float, float]]:
    """Return each run's score, and the share of its trials that were feasible."""
    task = FAMILIES[family](rng := np.random.default_rng(seed))

    def draw(kind: BaseDistribution) -> float:
        if isinstance(kind, FloatDistribution):
            return jaxeda.Interval(kind.low, kind.high, kind.log)[rng.integers(2**16)]
        return rng.choice(getattr(kind, "choices", None) or range(kind.low, kind.high + 1))

    pool, count = (
        np.array([task.f(*map(draw, task.space)) for _ in range(POOL)]),
        task.num_objectives,
    )

    def feasible(rows: np.ndarray) -> np.ndarray:
        return rows[(rows[:, count:] <= 0).all(1), :count]

    everything = feasible(np.concatenate([pool, *runs]))
    probes = rng.uniform(worst := feasible(pool).min(0), everything.max(0), (20_000, count))

    def merit(values: np.ndarray) -> float:
        if count == 1:
            return values.max(initial=worst[0])
        return (values[front(values)] >= probes[:, None]).all(2).any(1).mean()

    random = np.mean([merit(feasible(rows)) for rows in pool.reshape(-1, TRIALS, pool.shape[1])])
    best, found = merit(everything), [feasible(np.array(rows)) for rows in runs]
    return [((merit(each) - random) / (best - random), len(each) / TRIALS) for each in found]


def failures(kind: str, batch: int, seed: int) -> float:
    """Return the share of suggestions 33 to 64 that fail, where half the space does."""
    rng, unit = np.random.default_rng(seed), jaxeda.Interval(0, 1)
    weights, best = 0.2 + rng.random(15), rng.uniform(0.65, 0.9, 4)
    space = jaxeda.Encoding(dict.fromkeys("abcd", unit)) if "real" in kind else 15

    def f(point: dict[str, float] | np.ndarray) -> float | None:
        x = np.array([*point.values()] if "real" in kind else point)
        fails = (x[0] if "first" in kind else x.mean()) > 0.5
        return None if fails else -np.sum((x - best) ** 2) if "real" in kind else x @ weights

    study, values = jaxeda.Study(space, seed=seed), []
    while len(values) < 64:
        study.tell(points := study.ask(batch), told := list(map(f, points)))
        values += told
    return np.mean([value is None for value in values[32:]])


def ask_seconds(size: int, num_objectives: int) -> list[float]:
    """Return the seconds of a first `ask(1)` and the median of five more, on `reactor`'s space."""
    rng, interval = np.random.default_rng(0), jaxeda.Interval
    kinds = interval(20, 120), interval(1e-3, 1, True), range(1, 25), list("abcde"), list("wxyz")
    f, seconds = reactor(rng).f, []
    sense = ("max",) * num_objectives if num_objectives > 1 else "max"
    study = jaxeda.Study(jaxeda.Encoding(dict(enumerate(kinds))), sense)
    rows = rng.integers(list(map(len, kinds)), size=(size, 5))
    points = [{i: kinds[i][at] for i, at in enumerate(row)} for row in rows]
    values = np.array(
        [f(*[*p.values()][:3], *row[3:]) for p, row in zip(points, rows, strict=True)]
    )
    values[rng.random(size) < 0.06] = np.nan
    study.tell(points, values[:, :num_objectives])
    for _ in range(6):
        started = time.perf_counter()
        study.ask(1)
        seconds.append(time.perf_counter() - started)
    return [seconds[0], np.median(seconds[1:])]


def main() -> None:
    use_one_core()
    report = Report("mixed", "Real values, constraints and several objectives")
    families, seeds = (
        list(FAMILIES)[:: 7 if report.quick else 1],
        range(1 if report.quick else INSTANCES),
    )
    runs = dict(report.each(trials, [(n, f, s) for n in SAMPLERS for f in families for s in seeds]))
    rows = []
    for family in families:
        each = np.array(
            [scores(family, s, [runs[n, family, s][0] for n in SAMPLERS]) for s in seeds]
        )
        task = FAMILIES[family](np.random.default_rng(0))
        entries = [
            f"{score:.0%}" + f" ({share:.0%} feasible)" * bool(task.num_constraints)
            for score, share in each.mean(0)
        ]
        rows.append([family, task.num_objectives, task.num_constraints, *entries])
    seconds = [np.median([run[1] for cell, run in runs.items() if cell[0] == n]) for n in SAMPLERS]
    rows.append(["the median trial", "", "", *(f"{1000 * each:.0f} ms" for each in seconds)])
    report.add(
        f"## The share of the way from random search to the best known, after {TRIALS} trials"
    )
    report.add(f"Means of {len(seeds)} instances, with Optuna {optuna.__version__}.")
    report.add_table(["", "objectives", "constraints", *SAMPLERS], rows)
    kinds = "the first bit", "the mean of 15 bits", "the first real", "the mean of 4 reals"
    shares = dict(report.each(failures, itertools.product(kinds, (1, 8), seeds)))
    report.add("## Learning from failures")
    report.add(
        "A `Study`'s measurements fail where this is above a half, as it is at the optimum. Each "
        f"entry is the mean share of failures among suggestions 33 to 64, over {len(seeds)} seeds."
    )
    rows = [
        [k, *(f"{np.mean([shares[k, b, s] for s in seeds]):.0%}" for b in (1, 8))] for k in kinds
    ]
    report.add_table(["", "`ask(1)`", "`ask(8)`"], rows)
    sizes = [100] if report.quick else [100, 250, 500, 1000, 10_000, 100_000]
    times = dict(report.each(ask_seconds, [(size, count) for size in sizes for count in (1, 2)]))
    report.add("## The seconds of `Study.ask(1)`")
    report.add(
        "Five mixed variables, and 6% of failures. In brackets is the first call, "
        "which compiles if the window has grown."
    )
    rows = [
        [f"{size:,}", *("{1:.2f} ({0:.1f})".format(*times[size, k]) for k in (1, 2))]
        for size in sizes
    ]
    report.add_table(["rows", "one objective", "two objectives"], rows)
    report.finish()


if __name__ == "__main__":
    main()
