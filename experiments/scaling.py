"""How time and memory grow: each algorithm at ten times the sizes, and large jobs and files.

python -m experiments.scaling    # a CPU with at least two cores; needs Linux
"""

import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jaxeda
from experiments.algorithms import every_algorithm
from experiments.common import timed, use_one_core
from experiments.report import Report
from jaxeda import problems
from jaxeda.batch.job import Job
from jaxeda.loop.plan import Plan

CORES = sorted(os.sched_getaffinity(0))
BITS, SIZE, SEEDS, GENERATIONS = 40, 800, 2, 3


def cost(name: str, n: int, size: int, seeds: int) -> tuple[float, int]:
    """Return the seconds after compilation, and the compiled program's bytes."""
    options = {"max_evaluations": GENERATIONS * size, "target": math.inf}
    plan = Plan.of(problems.alternated_bits(n), every_algorithm(n, size)[name], **options)
    jobs = [Job(plan, seeds, chunk_size=1, max_seconds=math.inf).compile() for _ in range(2)]
    return min(timed(job.run) for job in jobs), jobs[0].program.device_bytes


def growth(name: str) -> list[str]:
    (seconds, memory), *larger = (
        cost(name, BITS * a, SIZE * b, SEEDS * c)
        for a, b, c in [(1, 1, 1), (10, 1, 1), (1, 10, 1), (1, 1, 10)]
    )
    ratios = [f"{s / seconds:.1f} / {m / memory:.1f}" for s, m in larger]
    return [name, f"{seconds * 1e3:.1f} ms / {memory / 1024:,.0f} KiB", *ratios]


def apart(function: str, argument: object = "", cores: int = 1) -> list[float]:
    """Call a function of this module in a new process. Returns its seconds and peak MiB."""
    code = (
        f"import os; os.sched_setaffinity(0, {CORES[:cores]}); from experiments import scaling; "
        f"print(scaling.{function}({argument!r}), scaling.peak_mebibytes())"
    )
    return list(map(float, subprocess.check_output([sys.executable, "-c", code]).split()))


def peak_mebibytes() -> float:
    """`ru_maxrss` would not do: it starts at the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def best_time(problem: problems.Problem, algorithm: jaxeda.Algorithm, **options) -> float:
    return min(
        timed(lambda: jaxeda.solve(problem, algorithm, max_seconds=math.inf, **options))
        for _ in range(4)
    )


def batch(name: str) -> float:
    algorithm, seeds, evaluations = {
        "IFCA": (jaxeda.IFCA(), 128, 200_000),
        "PADA2": (jaxeda.PADA2(), 256, 20_000),
        "Auto": (jaxeda.Auto(), 64, 10_000),
    }[name]
    return best_time(
        problems.trap(100), algorithm, seeds=seeds, max_evaluations=evaluations, target=math.inf
    )


def large_ifca(_: object) -> float:
    algorithm = jaxeda.IFCA(population_size=80_000)
    return timed(lambda: jaxeda.solve(problems.alternated_bits(2000), algorithm, max_generations=2))


def stragglers() -> float:
    """Compare with as many generations, spread evenly over the same number of runs."""
    stack, algorithm = problems.stack([problems.trap(50)] * 1000), jaxeda.IFCA(population_size=2000)
    uneven = best_time(
        stack, algorithm, max_generations=20, target=np.where(np.arange(1000) % 10, 0, 99)
    )
    return uneven / (best_time(stack, algorithm, max_generations=3, target=99) * 2.9 / 3)


def read(path: str) -> float:
    problems.maxcut([[0]])
    return timed(lambda: problems.read(path, "maxcut"))


def reading(edges: int) -> list[str]:
    rng, n = np.random.default_rng(0), edges // 10
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder) / "graph.txt").open("w") as file:
            print(n, edges, file=file)
            for _ in range(100):
                rows = rng.integers(1, [n, n, 10], (edges // 100, 3))
                file.write("%d %d %d\n" * len(rows) % tuple(rows.ravel().tolist()))
        seconds, memory = apart("read", str(path))
    return [f"{edges:,}", f"{seconds:.1f} s", f"{memory:,.0f} MiB"]


def main() -> None:
    use_one_core()
    report = Report("scaling", "Growth, and large jobs")
    names = [(name,) for name in every_algorithm(BITS, SIZE)][-1 if report.quick else 0 :]
    report.add(
        f"From {BITS} bits, a population of {SIZE}, {SEEDS} seeds and {GENERATIONS} generations",
        "on Alternated Bits, one run at a time. Entries are the factors in time / memory.",
        "Where there is no population, the budget grows.",
    )
    header = "algorithm", "base", "10x the bits", "10x the population", "10x the seeds"
    report.add_table(header, [row for _, row in report.each(growth, names)])
    if not report.quick:
        report.add("## Reading a Max-Cut file")
        rows = report.each(reading, [(10**5,), (10**6,), (10**7,)])
        report.add_table(["edges", "time", "peak memory of the process"], [row for _, row in rows])
        ((_, (seconds, memory)),) = report.each(apart, [("large_ifca",)])
        ((_, ratio),) = report.each(stragglers, [()])
        report.add("## Large jobs")
        lines = [
            f"- Two generations of I-FCA at n = 2,000 and N = 80,000 take {seconds:.0f} s",
            f"  with compilation, and the process peaks at {memory:,.0f} MiB.",
            "- Where one run in ten takes 20 times longer, a job takes",
            f"  {ratio:.2f} times as long as its useful work.",
        ]
        for name in "IFCA", "PADA2", "Auto":
            (_, one), (_, two) = report.each(apart, [("batch", name, 1), ("batch", name, 2)])
            lines.append(f"- `{name}` is {one[0] / two[0]:.2f} times as fast on two cores.")
        report.add(*lines)
    report.finish()


if __name__ == "__main__":
    main()
