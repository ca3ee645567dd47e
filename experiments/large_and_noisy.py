"""The default on large and on noisy problems, beside the best of a grid of hand-set `UMDA`s.

pip install -e ".[experiments]"
python -m experiments.large_and_noisy    # one CPU core; needs Linux
"""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import jaxeda
from experiments.common import use_one_core
from experiments.report import Report
from jaxeda import problems

FIRST_SEED, NETWORK_BUDGET = 100, 25_600
SIZES = 32, 64, 128, 256, 512, 1024
CELLS = [(100, 2000, 32), (1000, 5000, 8), (1000, 50_000, 3), (10_000, 25_600, 2), (50, 50_000, 4)]


def network(noisy: bool, seed: int = 1) -> tuple[problems.Problem, Callable]:
    """Return the loss of a 64-160-10 network with weights of ±1, and its held-out accuracy.

    The loss is on 32 of 1,400 digits drawn afresh for each point, or else on the same 128.
    """
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(labels))
    images, labels = jnp.float32(images[order] / 8 - 1), jnp.int32(labels[order])

    def logits(bits: jax.Array, rows: jax.Array | slice) -> jax.Array:
        first, second = jnp.split(2 * jnp.float32(bits) - 1, [64 * 160])
        units = jnp.tanh(images[rows] @ first.reshape(64, 160) / 8)
        return units @ second.reshape(160, 10) / 160**0.5

    def loss(bits: jax.Array, rows: jax.Array | slice = slice(128)) -> jax.Array:
        chances = jax.nn.log_softmax(logits(bits, rows))
        return -jnp.take_along_axis(chances, labels[rows, None], 1).mean()

    def on_minibatch(key: jax.Array, bits: jax.Array) -> jax.Array:
        return loss(bits, jax.random.randint(key, (32,), 0, 1400))

    def accuracy(bits: jax.Array) -> jax.Array:
        return (logits(bits, slice(1400, None)).argmax(1) == labels[1400:]).mean()

    f = on_minibatch if noisy else loss
    return problems.from_function(f, 74 * 160, "min", noisy=noisy), accuracy


def true_value(x: jax.Array, weights: jax.Array, is_trap: jax.Array) -> jax.Array:
    ones = x.reshape(-1, 5).sum(1)
    return jnp.where(is_trap, jnp.where(ones == 5, 5, 4 - ones).sum(), x @ weights)


def with_noise(key: jax.Array, x: jax.Array, deviation: jax.Array, *args: jax.Array) -> jax.Array:
    return true_value(x, *args) + deviation * jax.random.normal(key)


def answers(problem: problems.Problem, algorithm: jaxeda.Algorithm | None, budget: int, runs: int):
    """Under noise, a named algorithm spends all on its search, and gives its model's mode."""
    seeds = range(FIRST_SEED, FIRST_SEED + runs)
    if algorithm is None:
        result = jaxeda.solve(problem, seeds=seeds, max_evaluations=budget)
        return result.recommended_bits if problem.noisy else result.best_bits
    options = {"max_evaluations": budget, "keep_state": True}
    results = (jaxeda.run(jax.random.key(s), problem, algorithm, **options) for s in seeds)
    return [
        1 * (r.state.params.probabilities > 0.5) if problem.noisy else r.best_bits for r in results
    ]


def beside_grid(problem, measure: Callable, budget: int, runs: int, sizes=SIZES) -> list[str]:
    """Return the default's mean `measure`, the best of the grid's, and that `UMDA`'s settings."""

    def mean(algorithm: jaxeda.Algorithm | None) -> float:
        return np.mean([measure(x) for x in answers(problem, algorithm, budget, runs)])

    grid = itertools.product(sizes, (1 / problem.num_bits, 0.03))
    best, size, margin = max(
        (mean(jaxeda.UMDA(population_size=size, margin=margin)), size, margin)
        for size, margin in grid
    )
    return [f"{mean(None):.1%}", f"{best:.1%}", f"{size:,}, {margin:.1g}"]


def on_network(noisy: bool, runs: int) -> list[str]:
    problem, accuracy = network(noisy)
    row = beside_grid(problem, accuracy, NETWORK_BUDGET, runs, SIZES[1:4])
    for rate in None, 0.1:
        points = answers(problem, jaxeda.NaturalGradient(learning_rate=rate), NETWORK_BUDGET, runs)
        row.append(f"{np.mean([accuracy(x) for x in points]):.1%}")
    return ["minibatches" if noisy else "a fixed batch", str(runs), *row]


def under_noise(n: int, budget: int, runs: int, is_trap: bool, noise: float) -> list[str]:
    rng = np.random.default_rng(FIRST_SEED)
    args = np.float32(rng.normal(size=n)), np.bool_(is_trap)
    random = np.array([true_value(x, *args) for x in rng.integers(0, 2, (1000, n))])
    optimum = n if is_trap else args[0].clip(0).sum()
    problem = problems.from_function(with_noise, n, noisy=True, args=(noise * random.std(), *args))

    def gain(x: jax.Array) -> float:
        return (true_value(x, *args) - random.mean()) / (optimum - random.mean())

    cell = ["trap-5" if is_trap else "linear", f"{n:,}", f"{budget:,}", str(runs), f"{noise:g}"]
    return [*cell, *beside_grid(problem, gain, budget, runs)]


def spin_glass(x: jax.Array, fields: jax.Array, couplings: jax.Array) -> jax.Array:
    spins = 2 * x - 1
    return spins @ (
        fields + couplings[0] * jnp.roll(spins, 1) + couplings[1] * jnp.roll(spins, 100)
    )


def short_of_a_climb(name: str, budget: int) -> list[str]:
    """Weights of ±1 on 10,000 spins, or on their pairs in a grid. A random point is worth 0."""
    signs = np.random.default_rng(FIRST_SEED).choice([-1, 1], (3, 10_000))
    args = signs[0] * (name == "linear"), signs[1:] * (name != "linear")
    problem = problems.from_function(spin_glass, 10_000, args=args)
    results = (
        jaxeda.solve(problem, a, seeds=4, max_evaluations=budget) for a in (None, jaxeda.Auto())
    )
    return [name, f"{budget:,}", *(f"{r.best_fitness.mean():,.0f}" for r in results)]


def main() -> None:
    use_one_core()
    report = Report("large_and_noisy", "Large and noisy problems")
    last = 1 if report.quick else None
    report.add(
        "Figures are means over runs. The grid's `UMDA`s have margins of 1/n and 0.03. Under noise",
        "they search with the whole budget and answer with their model's mode, while the default",
        "reserves evaluations for its race and answers with `recommended_bits`. Taking the best of",
        "the grid on the same runs flatters it. The default's rule was chosen on other seeds,",
        "weights and splits of the data.",
    )
    columns = ["default", "best `UMDA`", "its population and margin"]
    report.add("## Noisy linear and trap functions")
    report.add(
        "The answer's true value, from 0% for a random point to 100% for the optimum. Weights and",
        "noise are normal, and the noise is in standard deviations of a random point's value.",
        "The grid's populations are 32, 64 and so on up to 1,024.",
    )
    cells = [
        (*cell, *rest) for cell in CELLS for rest in itertools.product((False, True), (0.3, 3))
    ]
    rows = [row for _, row in report.each(under_noise, cells[:last])]
    report.add_table(["function", "bits", "evaluations", "runs", "noise", *columns], rows)
    report.add(f"## A binary network of 11,840 bits, with {NETWORK_BUDGET:,} evaluations")
    report.add(
        "Accuracy on 397 held-out digits. The loss is the cross-entropy on minibatches of 32, or",
        "on a fixed batch of 128. The grid's populations are 64, 128 and 256.",
    )
    rows = [row for _, row in report.each(on_network, [(True, 12), (False, 1)][:last])]
    report.add_table(["loss", "runs", *columns, "`NaturalGradient`", "at a rate of 0.1"], rows)
    report.add("## Without noise, and with too few evaluations for a hill climb")
    report.add("The best value, on 10,000 bits, where a random point is worth 0. There are 4 runs.")
    cells = list(itertools.product(("linear", "spin glass"), (150, 490)))
    rows = [row for _, row in report.each(short_of_a_climb, cells[:last])]
    report.add_table(["problem", "evaluations", "default", "`Auto`"], rows)
    report.finish()


if __name__ == "__main__":
    main()
