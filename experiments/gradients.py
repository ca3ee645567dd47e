"""`GradientAnnealer` beside plain flips by gradient, `Auto` and a straight-through estimator.

python -m experiments.gradients    # one CPU core, about 20 minutes; needs Linux
"""

import functools
import math
import resource
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxeda
from experiments.baselines import gradient_tasks
from experiments.baselines.gradient_flips import flip_by_gradient
from experiments.common import use_one_core
from experiments.report import Report
from jaxeda import Encoding, problems

CHAINS, LENGTH, LETTERS = 8, 100, 20
TASKS = {task.__name__: task for task in gradient_tasks.TASKS}


def best(problem: problems.Problem, algorithm: jaxeda.Algorithm | None, runs: int, **limits):
    return float(jaxeda.solve(problem, algorithm, seeds=runs, **limits).best_fitness.mean())


def by_budget(name: str, instance: int, budget: int, runs: int) -> list[float]:
    f, n = TASKS[name](instance)
    problem = problems.from_function(f, n, "min", differentiable=True)
    keys = jax.random.split(jax.random.key(0), runs)

    def flips(curved: bool) -> float:
        one = functools.partial(flip_by_gradient, f=f, n=n, steps=budget // CHAINS, curved=curved)
        return float(jax.lax.map(one, keys).mean())

    return [best(problem, None, runs, max_evaluations=budget), flips(False), flips(True)]


def by_time(name: str, instance: int) -> list[float]:
    f, n = TASKS[name](instance)
    return [
        best(problem, None, 1, max_evaluations=math.inf, max_seconds=seconds)
        for seconds, differentiable in ((2, True), (10, False))
        for problem in [problems.from_function(f, n, "min", differentiable=differentiable)]
    ]


def sequence_model(seed: int) -> Callable[[jax.Array], jax.Array]:
    """Return a random network's score of one-hot rows: a convolution, and two dense layers."""
    rng = np.random.default_rng(seed)
    shapes = (5, LETTERS, 16), ((LENGTH - 4) * 16, 64), (64, 64), (64,)
    scales = 5**-0.5, 2 * (LENGTH * 16) ** -0.5, 2 / 8, 1 / 8
    filters, first, second, last = (
        jnp.float32(scale * rng.normal(size=shape))
        for shape, scale in zip(shapes, scales, strict=True)
    )

    def score(x: jax.Array) -> jax.Array:
        motifs = jax.nn.relu(sum(x[i : LENGTH - 4 + i] @ filters[i] for i in range(5)))
        return jax.nn.gelu(jnp.tanh(motifs.ravel() @ first) @ second) @ last

    return score


def straight_through(key: jax.Array, score: Callable, steps: int, rate: jax.Array) -> jax.Array:
    """Adam on logits: the model sees a sampled sequence, and the gradient goes to the softmax."""
    adam = optax.adam(rate)

    def loss(logits: jax.Array, key: jax.Array) -> jax.Array:
        soft = jax.nn.softmax(logits)
        hard = jax.nn.one_hot(jax.random.categorical(key, logits), LETTERS)
        return -score(hard + soft - jax.lax.stop_gradient(soft))

    def step(carry: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        values, slopes = jax.vmap(jax.value_and_grad(loss))(carry[0], jax.random.split(key, CHAINS))
        updates, state = adam.update(slopes, carry[1])
        return (optax.apply_updates(carry[0], updates), state), -values.min()

    logits = jnp.zeros((CHAINS, LENGTH, LETTERS))
    return jax.lax.scan(step, (logits, adam.init(logits)), jax.random.split(key, steps))[1].max()


def sequences(instance: int, budget: int) -> list[float]:
    score, encoding = sequence_model(instance), Encoding.categorical(LENGTH, LETTERS)
    problem = problems.from_function(score, encoding, differentiable=True)
    relaxed = functools.partial(straight_through, jax.random.key(0), score, budget // CHAINS)
    ours = [best(problem, each, 1, max_evaluations=budget) for each in (None, jaxeda.Auto())]
    return ours + jax.lax.map(relaxed, jnp.array([0.01, 0.03, 0.1, 0.3, 1])).tolist()


def long_chain(n: int) -> list[float]:
    """Anneal a ring of random couplings, whose ground state satisfies all but at most one."""
    couplings = jnp.float32(np.random.default_rng(0).normal(size=n))

    def energy(x: jax.Array, couplings: jax.Array) -> jax.Array:
        return -couplings @ ((2 * x - 1) * jnp.roll(2 * x - 1, 1))

    start = time.perf_counter()
    result = jaxeda.minimize(
        energy, n, args=(couplings,), differentiable=True, max_evaluations=1000
    )
    share = -result.best_fitness[0] / abs(couplings).sum()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [float(share), time.perf_counter() - start, peak]


def main() -> None:
    report = Report("gradients", "Searching with gradients")
    instances = range(1 if report.quick else 3)
    budgets = [(4000, 1)] if report.quick else [(4000, 8), (160_000, 1)]

    def mean(measure: Callable, name: list[str], *rest: int) -> np.ndarray:
        cells = [(*name, instance, *rest) for instance in instances]
        return np.mean([values for _, values in report.each(measure, cells)], 0)

    report.add(
        f"Figures are means over {len(instances)} instances. `GradientAnnealer` is the default",
        "pick. Its rates were fitted on other instances of these three tasks, and of some others.",
        "A value with its gradient is one evaluation.",
    )
    rows = []
    for name in TASKS:
        rows.append([name.replace("_", " ")])
        for budget, runs in budgets:
            ours, *flips = mean(by_budget, [name], budget, runs)
            rows[-1] += [f"{ours:.4g}", f"{min(flips):.4g}"]
        rows[-1] += [f"{value:.4g}" for value in mean(by_time, [name])]
    report.add(
        "## The tasks of `baselines/gradient_tasks.py`",
        "",
        "Lower is better. `flip_by_gradient` is given at the better of its two settings. Each",
        "instance has 8 runs of 4,000 evaluations, and one of the others, whose times leave out",
        "compilation.",
    )
    names = "`GradientAnnealer`", "`flip_by_gradient`"
    header = [f"{name}, {budget:,}" for budget, _ in budgets for name in names]
    report.add_table(["task", *header, "`GradientAnnealer`, 2 s", "`Auto`, 10 s"], rows)

    rows = []
    for budget in 1000, 4000, 16_000:
        ours, auto, *relaxed = mean(sequences, [], budget)
        rows.append([f"{budget:,}", *(f"{value:.3f}" for value in (ours, auto, max(relaxed)))])
    report.add(
        "## Designing a sequence",
        "",
        f"The best score of {LENGTH} letters out of {LETTERS} under a small random network.",
        "Higher is better. The straight-through estimator has 8 chains, and is given at the best",
        "of five rates for Adam.",
    )
    report.add_table(["evaluations", "`GradientAnnealer`", "`Auto`", "straight-through"], rows)

    report.add(
        "## A million bits",
        "",
        "A ring of random couplings, with 1,000 evaluations. The time is all of `minimize`, and",
        "the memory is the peak of the whole process.",
    )
    cells = report.each(long_chain, [(10**5,), (10**6,)])
    rows = [[f"{n:,}", f"{a:.1%}", f"{b:.0f} s", f"{c:.1f} GiB"] for (n,), (a, b, c) in cells]
    report.add_table(["bits", "share of the ground state's energy", "time", "memory"], rows)
    report.finish()


if __name__ == "__main__":
    use_one_core()
    main()
