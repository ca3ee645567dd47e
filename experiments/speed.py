"""I-FCA's evaluations a second on Alternated Bits, beside the two programs in baselines/.

    python -m experiments.speed                  # one CPU core; needs Linux and a C compiler
    python -m experiments.speed --accelerator    # JAX's default device, without the C program

The contestants take turns, round after round, so that a machine's moods touch them alike. Figures
are medians over the rounds. No run stops at the optimum, since the baselines' runs do not.
"""

import argparse
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxeda
from experiments.baselines import plain_jax
from experiments.common import announce_device, print_header, print_row, timed
from jaxeda import problems

Rate = Callable[[], float]
"""Runs a compiled contestant once, and returns its evaluations a second."""


class Row(NamedTuple):
    objective: str
    bits: int
    population: int
    generations: int
    runs: int
    plain_runs: int  # Fewer on a CPU, where plain_jax.py is slow and gains nothing from more.


CPU_ROWS = [
    Row("built in", 100, 25_119, 8, 32, 2),
    Row("user's function", 100, 25_119, 8, 32, 2),
    Row("built in", 25, 625, 5, 2048, 128),
]
ACCELERATOR_ROWS = [
    Row("built in", 100, 25_119, 8, 1024, 1024),
    Row("user's function", 100, 25_119, 8, 1024, 1024),
    Row("built in", 25, 625, 5, 16_384, 16_384),
]


def compile_jaxeda(row: Row) -> tuple[Rate, float]:
    """Return the contestant, and how much longer its first call takes than its second."""

    def rate() -> float:
        start = time.perf_counter()
        result = jaxeda.solve(
            problem,
            algorithm,
            seeds=row.runs,
            max_generations=row.generations,
            target=math.inf,
            max_seconds=math.inf,
        )
        return result.evaluations.sum() / (time.perf_counter() - start)

    problem = problems.alternated_bits(row.bits)
    if row.objective != "built in":
        problem = problems.from_function(lambda x: jnp.sum(x[1:] != x[:-1]), row.bits)
    algorithm = jaxeda.IFCA(population_size=row.population)
    return rate, timed(rate) - timed(rate)


def compile_plain(row: Row) -> tuple[Rate, float]:
    """Return what plain_jax.py's main block times, and its compilation time."""
    keys = jax.random.split(jax.random.key(0), row.plain_runs)
    batch = jax.vmap(lambda key: plain_jax.run(key, row.bits, row.population, row.generations))
    start = time.perf_counter()
    compiled = jax.jit(batch).lower(keys).compile()
    seconds = time.perf_counter() - start
    compiled(keys).block_until_ready()
    evaluations = row.plain_runs * row.generations * row.population
    return lambda: evaluations / timed(lambda: compiled(keys).block_until_ready()), seconds


def compile_c(folder: str) -> Callable[[Row], float]:
    source, program = Path(__file__).parent / "baselines" / "ifca.c", Path(folder) / "ifca"
    subprocess.run(["cc", "-O3", "-march=native", source, "-lm", "-o", program], check=True)

    def rate(row: Row) -> float:
        sizes = row.bits, row.population, row.generations, row.runs
        return float(subprocess.check_output([program, *map(str, sizes)]).split()[0])

    return rate


def measure(row: Row, c_rate: Callable[[Row], float] | None, rounds: int) -> list[str]:
    """Return the row of the table. Each round compiles afresh and times each contestant thrice."""
    ours, over_c, over_plain, compile_times, compile_ratios = [], [], [], [], []
    for _ in range(rounds):
        jax.clear_caches()
        plain_rate, plain_seconds = compile_plain(row)
        jax.clear_caches()
        our_rate, our_seconds = compile_jaxeda(row)
        compile_times.append(our_seconds)
        compile_ratios.append(our_seconds / plain_seconds)
        for _ in range(3):
            c = c_rate(row) if c_rate else math.nan
            ours.append(our_rate())
            over_c.append(ours[-1] / c)
            over_plain.append(ours[-1] / plain_rate())
    median = statistics.median
    return [
        f"{row.objective}; n = {row.bits}, N = {row.population:,}, {row.generations} generations",
        f"{row.runs:,}",
        f"{median(ours) / 1e6:,.1f} M",
        *([f"{median(over_c):.2f}x"] if c_rate else []),
        f"{median(over_plain):.1f}x",
        f"{median(compile_times):.1f} s, {median(compile_ratios):.1f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time I-FCA beside the baselines.")
    parser.add_argument("--accelerator", action="store_true", help="use JAX's default device")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    announce_device(options.accelerator)
    c_column = [] if options.accelerator else ["against ifca.c"]
    header = ["I-FCA", "runs", "evaluations a second", *c_column, "against plain_jax.py"]
    print_header(*header, "compilation, and against plain_jax.py's")
    with tempfile.TemporaryDirectory() as folder:
        c_rate = None if options.accelerator else compile_c(folder)
        for row in ACCELERATOR_ROWS if options.accelerator else CPU_ROWS:
            print_row(*measure(row, c_rate, options.rounds))


if __name__ == "__main__":
    main()
