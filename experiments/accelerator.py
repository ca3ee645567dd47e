"""On JAX's default device: check every algorithm against the host's CPU, and time it.

    python -m experiments.accelerator                  # every row
    python -m experiments.accelerator Annealer PADA2   # only these
    python -m experiments.accelerator --quick          # three rows, with few runs

A row agrees if NumPy gives its best points the values that it reports, and if the mean of those is
within five standard errors of the CPU's. Rates are of all of `solve`, after compilation, and the
best of up to three timings. A CPU gets fewer runs than an accelerator.

Most of the time goes into compiling, up to four programs a row. They take turns, since jobs side by
side would share the device's memory, and push each other's programs out of jaxeda's cache. A row is
printed as it ends, and one that fails does not stop the others.
"""

import argparse
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxeda
from experiments import speed
from experiments.algorithms import every_algorithm, other_jobs
from experiments.common import hardware, print_header, print_row, timed, verdict
from jaxeda import problems

N, SIZE, GENERATIONS = 60, 1000, 4
REPLICAS, SWEEPS, COOLING = 128, 16, 127  # Annealings of 1, 2, 4 and so on to 64 generations.
COSTLY_BITS, COSTLY_EVALUATIONS = 20, 24
# plain_jax.py holds all its runs at once, unpacked, and must fit a small card.
PLAIN_BITS = 2**28
FAILED = "**failed**"

Row = tuple[str, str, Callable[[], list[str]]]
"""The name that picks it, its label, and what measures its cells."""


class Case(NamedTuple):
    """The fields of a `Job`, and the table's units in one evaluation."""

    problem: problems.Problem
    algorithm: jaxeda.Algorithm
    evaluations: int
    truth: Callable[[Any], Any]
    units: float = 1

    def solve(self, runs: int, device: object = None, evaluations: int = 0) -> jaxeda.Result:
        return jaxeda.solve(
            self.problem,
            self.algorithm,
            seeds=runs,
            max_evaluations=evaluations or self.evaluations,
            target=math.inf if self.problem.has_optimum else None,
            max_seconds=math.inf,  # Starts on the optimised program.
            devices=device,
        )

    def rate(self, runs: int, device: object = None) -> float:
        self.solve(runs, device, self.algorithm.sizes(self.problem.context).rows)
        spent, seconds = [], []
        while len(seconds) < 3 and sum(seconds) < 5:
            seconds.append(timed(lambda: spent.append(self.solve(runs, device).evaluations.sum())))
        return spent[0] * self.units / min(seconds)

    def check(self, runs: int) -> list[str]:
        """Runs that involve logarithms may part ways by rounding, but must agree on average."""
        here, cpu = self.solve(runs), self.solve(runs, host())
        points = self.problem.point_encoding.unstacked(here.best_point)
        rounding = 1e-4 * (here.best_fitness.dtype.kind == "f")
        is_true = np.allclose(here.best_fitness, list(map(self.truth, points)), rounding, 0)
        gaps = here.best_fitness.astype(float) - cpu.best_fitness
        same = (here.best_bits == cpu.best_bits).all(1)
        same &= here.evaluations_to_best == cpu.evaluations_to_best
        noise = rounding * abs(cpu.best_fitness).mean(0)
        is_level = np.all(abs(gaps.mean(0)) <= 5 * gaps.std(0, ddof=1) / runs**0.5 + noise)
        return [f"{same.mean():.0%}", verdict(is_true and is_level)]

    def cells(self, counts: Sequence[int], beside_host: bool = False) -> list[str]:
        """Check it with the middle count of runs, and time it with each."""
        checked, rates = self.check(counts[len(counts) // 2]), [self.rate(c) for c in counts]
        cells = [*checked, *map(figure, rates)]
        if beside_host:
            alone = self.rate(1, host())
            cells += [figure(alone), f"{max(rates) / alone:,.1f}x"]
        return cells


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[Row]


def host() -> jax.Device:
    """The last, so that with JAX_NUM_CPU_DEVICES=2 a CPU too has to move data between devices."""
    return jax.devices("cpu")[-1]


def figure(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def alternated(algorithm: jaxeda.Algorithm, n: int, evaluations: int, units: float) -> Case:
    problem = problems.alternated_bits(n)
    return Case(problem, algorithm, evaluations, lambda x: np.abs(np.diff(x)).sum(), units)


def glass(is_bond: np.ndarray) -> Case:
    """Couplings of -1 or 1, wherever `is_bond` `[n, n]` is true."""
    couplings = is_bond * np.random.default_rng(0).choice([-1, 1], is_bond.shape)
    bonds = {(i, j): couplings[i, j] for i, j in np.argwhere(is_bond).tolist()}

    def energy(bits: np.ndarray) -> int:
        return -(2 * bits - 1) @ couplings @ (2 * bits - 1)

    algorithm, flips = jaxeda.Annealer(ask_size=REPLICAS), SWEEPS * len(is_bond)
    return Case(problems.ising(bonds), algorithm, COOLING * REPLICAS, energy, flips / 1e6)


def torus(side: int) -> np.ndarray:
    same = np.eye(side, dtype=bool)
    following = np.roll(same, 1, 1)
    return np.kron(same, following) | np.kron(following, same)


def plain_cells(counts: Sequence[int]) -> list[str]:
    rows = [within_memory(speed.Row("", N, SIZE, GENERATIONS, runs, runs)) for runs in counts]
    rates = (speed.compile_plain(row)[0] for row in rows)
    return ["", "", *(figure(max(rate() for _ in range(3)) / 1e6) for rate in rates)]


def within_memory(row: speed.Row) -> speed.Row:
    return row._replace(plain_runs=min(row.plain_runs, PLAIN_BITS // (row.bits * row.population)))


def tables(on_cpu: bool, quick: bool) -> Iterator[Table]:
    """Yield the tables, the most wanted first."""

    def runs(accelerator: tuple[int, ...], cpu: tuple[int, ...]) -> tuple[tuple, list[str]]:
        counts = cpu[1:2] if quick else cpu if on_cpu else accelerator
        names = [f"{count:,} run{'s' * (count > 1)}" for count in counts]
        return counts, ["runs identical to the CPU's", "agrees", *names]

    row = speed.CPU_ROWS[2] if quick else (speed.CPU_ROWS if on_cpu else speed.ACCELERATOR_ROWS)[0]
    yield Table(
        f"Alternated Bits, n = {row.bits}, N = {row.population:,}, {row.generations} generations",
        ["runs", "evaluations a second", "against plain_jax.py", "compilation, and against its"],
        [("IFCA", "IFCA", lambda: speed.measure(within_memory(row), None, 1)[1:])],
    )

    beside = ["1 run on the host's CPU", "the best against that"]
    counts, columns = runs((1, 16, 512), (1, 4, 8))
    glasses = {"1,024 spins on a torus": torus(32), "256 spins, all coupled": np.tri(256, k=-1) > 0}
    yield Table(
        f"Million flips tried a second, {COOLING * SWEEPS:,} sweeps of {REPLICAS} replicas a run",
        columns + beside,
        [
            ("Annealer", f"Annealer, {label}", partial(glass(is_bond).cells, counts, True))
            for label, is_bond in list(glasses.items())[: 1 if quick else None]
        ],
    )

    counts, columns = runs((1, 16, 64), (1, 4, 8))
    costly = alternated(jaxeda.SurrogateSearch(), COSTLY_BITS, COSTLY_EVALUATIONS, 1)
    yield Table(
        f"Evaluations a second, on Alternated Bits, n = {COSTLY_BITS}, {COSTLY_EVALUATIONS} a run",
        columns + beside,
        [("SurrogateSearch", "SurrogateSearch", partial(costly.cells, counts, True))],
    )

    counts, columns = runs((1, 128, 16_384), (1, 16, 128))
    evaluations = GENERATIONS * SIZE
    yield Table(
        f"Million evaluations a second, on Alternated Bits, n = {N}, N = {SIZE:,}, "
        f"{evaluations:,} a run",
        columns,
        [("plain_jax.py", "plain_jax.py", partial(plain_cells, counts))]
        + [
            (name, name, partial(alternated(algorithm, N, evaluations, 1e-6).cells, counts))
            for name, algorithm in every_algorithm(N, SIZE).items()
        ],
    )

    counts, columns = runs((1, 16, 512), (1, 4, 8))
    yield Table(
        "Evaluations a second, on other spaces and kinds of problem",
        columns,
        [
            (type(job.algorithm).__name__, label, partial(Case(*job).cells, counts))
            for label, job in other_jobs().items()
        ],
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Print the tables. Returns 1 if a row failed or disagreed."""
    parser = argparse.ArgumentParser(description="Check and time every algorithm on a device.")
    parser.add_argument("names", nargs="*", help="only these algorithms")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no row after this")
    parser.add_argument("--quick", action="store_true", help="three rows, with few runs")
    options, started = parser.parse_args(argv), time.perf_counter()
    every_table = list(tables(jax.default_backend() == "cpu", options.quick))
    known = dict.fromkeys(name for table in every_table for name, *_ in table.rows)
    if unknown := set(options.names) - set(known):
        parser.error(f"{unknown.pop()} is none of {', '.join(known)}")
    if options.quick and not options.names:
        every_table = every_table[:3]

    print(hardware())
    is_wrong, left = False, []
    for title, columns, rows in every_table:
        rows = [row for row in rows if row[0] in (options.names or known)]
        for index, (name, label, measure) in enumerate(rows):
            if time.perf_counter() - started > options.seconds:
                left.append(name)
                continue
            if index == 0:
                print(f"\n{title}\n")
                print_header("algorithm", *columns)
            try:
                cells = measure()
            except Exception:
                traceback.print_exc()
                cells = [FAILED] * len(columns)
            print_row(label, *cells)
            is_wrong |= FAILED in cells or verdict(False) in cells
    print(f"\n{time.perf_counter() - started:.0f} s in all")
    if left:
        print("Not reached:", *dict.fromkeys(left))
    return int(is_wrong)


if __name__ == "__main__":
    sys.exit(main())
