"""The first answer, and throughput, beside another checkout's, in turns.

    git worktree add /tmp/before COMMIT
    python -m experiments.versions /tmp/before [first | throughput]

A first answer is timed in a new process on all cores, from before the import, with no compilation
cache; an edited objective and a sweep are timed alone. Throughput is that of the fused program on
one core. Figures are medians.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from experiments.common import hardware, print_header, print_row

ROUNDS = 3
EXAMPLE = "jaxeda.maximize(lambda x: x[0] + jnp.sum(x[1:] != x[:-1]), 20, seeds=8{})"
PYTHON = (
    "problem = problems.from_python(lambda x: x[0] + (x[1:] != x[:-1]).sum(), 20)\n"
    "jaxeda.solve(problem, {}, max_evaluations=200)"
)
FIRST = {
    "a JAX function, with `target=20`": EXAMPLE.format(", target=20"),
    "the same with no target": EXAMPLE.format(""),
    "a Python objective of 20 bits, 200 evaluations, `Auto()`": PYTHON.format("jaxeda.Auto()"),
    "the same, with the default algorithm": PYTHON.format(None),
}
FIRST |= {  # With `max_seconds`, a job is fused: these are its compilation.
    f"`{algorithm}` on `{problem}`, one generation": (
        f"jaxeda.solve(problems.{problem}, jaxeda.{algorithm}(), seeds=8, max_generations=1, "
        "max_seconds=math.inf)"
    )
    for algorithm, problem in [
        ("IFCA", "alternated_bits(100)"),
        ("PADA2", "alternated_bits(63)"),
        ("Auto", "trap(100)"),
        ("Annealer", "spin_glass(30)"),
    ]
}
SINE = "w = jnp.linspace(-1, 2, 20)\n"
SINE += "jaxeda.maximize(lambda x: jnp.{}(x @ w), 20, seeds=8, algorithm={})"
AGAIN = "\nstarted = time.perf_counter()\n"
FIRST |= {
    "a float objective": SINE.format("sin", None),
    "the first function, edited": EXAMPLE.format("")
    + AGAIN
    + EXAMPLE.format("").replace("x[0]", "2 * x[1]"),
    **{
        f"the float objective, edited, `algorithm={algorithm}`": AGAIN.join(
            SINE.format(f, algorithm) for f in ("sin", "cos")
        )
        for algorithm in (None, "jaxeda.IFCA()", "jaxeda.PADA2()")
    },
    "`compare`, six populations of PADA2 on 18 bits": "import pandas"
    + AGAIN
    + (
        "jaxeda.compare({'': problems.deceptive3(18)}, {'': jaxeda.PADA2()}, "
        "population_sizes=[50, 100, 200, 400, 800, 1600])"
    ),
    "`bisect_population`, I-FCA on 18 bits, 50 seeds": AGAIN
    + "jaxeda.bisect_population(problems.deceptive3(18), jaxeda.IFCA(), seeds=50)",
}
THROUGHPUT = {  # The problem, the algorithm, the seeds and each run's evaluations, if limited.
    "I-FCA, 100 bits": ("alternated_bits(100)", "IFCA(population_size=25_119)", 64, 200_952),
    "I-FCA, 100 bits, a user's function": (
        "from_function(lambda x: jnp.sum(x[1:] != x[:-1]), 100)",
        "IFCA(population_size=25_119)",
        64,
        200_952,
    ),
    "I-FCA, 25 bits": ("alternated_bits(25)", "IFCA(population_size=625)", 4096, 3125),
    "PADA2, 63 bits": ("alternated_bits(63)", "PADA2(population_size=1500)", 16, 15_000),
    "`Annealer`, `spin_glass(30)`": ("spin_glass(30)", "Annealer()", 4, 12_800),
    "`GOMEA`, `trap(20)`": ("trap(20)", "GOMEA()", 16, 20_000),
    "`GOMEA`, `trap(100)`": ("trap(100)", "GOMEA()", 16, 15_000),
    "`GOMEA`, `trap(500)`": ("trap(500)", "GOMEA()", 2, 150_000),
    "`Auto`, `trap(100)`": ("trap(100)", "Auto()", 4, 200_000),
    "`Auto`, `trap(100)`, to the optimum": ("trap(100)", "Auto()", 128, None),
}
PRELUDE = """
import math, os, sys, time
started = time.perf_counter()
import jax.numpy as jnp, jaxeda
from jaxeda import problems
"""
SERVER = """
os.sched_setaffinity(0, {{max(os.sched_getaffinity(0))}})
problem, algorithm, seeds, budget = problems.{}, jaxeda.{}, {}, {}
options = dict(target=math.inf, max_evaluations=budget) if budget else dict(max_evaluations=10**6)
for _ in sys.stdin:
    started = time.perf_counter()
    result = jaxeda.solve(problem, algorithm, seeds=seeds, max_seconds=math.inf, **options)
    done = result.evaluations.sum() if budget else result.success.sum()
    print(done / (time.perf_counter() - started), flush=True)
"""


def start(checkout: Path, code: str) -> subprocess.Popen:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code], cwd=checkout, env=environment, **pipes
    )


def first_answer(checkout: Path, call: str) -> float:
    return float(start(checkout, f"{call}\nprint(time.perf_counter() - started)").communicate()[0])


def rate(server: subprocess.Popen) -> float:
    print(file=server.stdin, flush=True)
    return float(server.stdout.readline())


def rates(checkouts: tuple[Path, Path], job: tuple) -> list[list[float]]:
    """Time a job in new processes, since the same code can differ from one to the next."""
    servers = [start(each, SERVER.format(*job)) for each in checkouts]
    pairs = [[rate(server) for server in servers] for _ in range(1 + ROUNDS)]
    for server in servers:
        server.communicate()
    return pairs[1:]  # The first call compiles.


def print_pairs(name: str, pairs: list[list[float]], unit: str, scale: float = 1) -> None:
    medians = (f"{statistics.median(each) / scale:.3g} {unit}" for each in zip(*pairs, strict=True))
    print_row(name, *medians, f"{statistics.median(now / old for old, now in pairs):.2f}")


def main(other: str, *parts: str) -> None:
    checkouts = Path(other), Path(__file__).parents[1]
    print(f"{hardware()}, {time.strftime('%Y-%m-%d')}\n")
    print_header("", "the other", "this", "ratio")
    for name, call in FIRST.items() if "throughput" not in parts else ():
        pairs = [[first_answer(each, call) for each in checkouts] for _ in range(ROUNDS)]
        print_pairs(name, pairs, "s")
    for name, job in THROUGHPUT.items() if "first" not in parts else ():
        pairs = [pair for _ in range(ROUNDS) for pair in rates(checkouts, job)]
        print_pairs(name, pairs, *(("M/s", 1e6) if job[-1] else ("runs/s",)))


if __name__ == "__main__":
    main(*sys.argv[1:])
