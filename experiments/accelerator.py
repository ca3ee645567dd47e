"""On JAX's default device: check every algorithm against the CPU, and time it beside plain_jax.py.

    python -m experiments.accelerator

It aims to end within eight minutes, by starting nothing after `--seconds`. It compiles in several
threads; on a host with few cores, the cells that it does not reach in time are left empty.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from experiments import speed
from experiments.algorithms import every_algorithm, spend
from experiments.common import hardware, print_header, print_row, timed, verdict

N, SIZE, GENERATIONS, CHECKED = 60, 1000, 4, 128


def check(algorithm: object) -> tuple[str, bool]:
    """Runs that involve logarithms may part ways by rounding, but must agree on average."""
    here, cpu = (
        spend(algorithm, N, GENERATIONS * SIZE, CHECKED, devices=device)
        for device in (None, jax.devices("cpu")[0])
    )
    is_true = np.array_equal(np.abs(np.diff(here.best_bits)).sum(1), here.best_fitness)
    gaps = here.best_fitness - cpu.best_fitness
    same = (here.best_bits == cpu.best_bits).all(1) & (
        here.evaluations_to_best == cpu.evaluations_to_best
    )
    return f"{same.mean():.0%}", is_true and abs(gaps.mean()) <= 5 * gaps.std() / CHECKED**0.5


def main() -> int:
    parser = argparse.ArgumentParser(description="Check and time every algorithm on a device.")
    parser.add_argument("--seconds", type=float, default=420, help="start nothing after this")
    parser.add_argument("--quick", action="store_true", help="one algorithm and few runs")
    options, started = parser.parse_args(), time.perf_counter()
    algorithms, counts = every_algorithm(N, SIZE), (CHECKED, 16_384, 1)
    if options.quick:
        algorithms, counts = {"UMDA": algorithms["UMDA"]}, counts[:1]

    def has_time(share: float) -> bool:
        return time.perf_counter() - started < share * options.seconds

    print(hardware(), "\n")
    print_header("I-FCA", "runs", "evaluations a second", "against plain_jax.py", "compilation")
    print_row(
        *speed.measure(speed.CPU_ROWS[2] if options.quick else speed.ACCELERATOR_ROWS[0], None, 1)
    )

    def prepare(name: str, runs: int) -> object:
        if not has_time(0.7):
            return None
        return (
            check(algorithms[name]) if runs == CHECKED else spend(algorithms[name], N, SIZE, runs)
        )

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        tasks = {
            (name, runs): pool.submit(prepare, name, runs) for runs in counts for name in algorithms
        }
    checks = {name: tasks[name, CHECKED].result() for name in algorithms}

    def rate(name: str, runs: int) -> str:
        if tasks[name, runs].result() is None or not has_time(1):
            return ""
        seconds = timed(lambda: spend(algorithms[name], N, GENERATIONS * SIZE, runs))
        return f"{runs * GENERATIONS * SIZE / seconds / 1e6:,.2f}"

    print(f"\nMillion evaluations a second, n = {N}, N = {SIZE:,}, {GENERATIONS} generations\n")
    print_header(
        "algorithm",
        "runs identical to the CPU's",
        "agrees",
        *(f"{c:,} runs" for c in sorted(counts)),
    )
    rows = [speed.Row("", N, SIZE, GENERATIONS, runs, runs) for runs in sorted(counts)]
    print_row(
        "plain_jax.py", "", "", *(f"{speed.compile_plain(row)[0]() / 1e6:,.2f}" for row in rows)
    )
    for name, checked in checks.items():
        judged = (checked[0], verdict(checked[1])) if checked else ("", "")
        print_row(name, *judged, *(rate(name, runs) for runs in sorted(counts)))
    print(f"\n{time.perf_counter() - started:.0f} s in all")
    return int(any(checked and not checked[1] for checked in checks.values()))


if __name__ == "__main__":
    sys.exit(main())
