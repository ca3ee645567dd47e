"""What the experiments share: a clock, a pinned core, and Markdown tables."""

import os
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path

import jax


def timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def hardware() -> str:
    device, cpus = jax.devices()[0], Path("/proc/cpuinfo")
    name = device.device_kind
    if device.platform == "cpu" and cpus.exists():
        model, cores = re.search(r"model name\s*: (.*)", cpus.read_text()), os.sched_getaffinity(0)
        count = "one core" if len(cores) == 1 else f"{len(cores)} cores"
        name = f"{count} of {model[1] if model else platform.machine()}"
    return f"{name}, with JAX {jax.__version__}"


def use_one_core() -> None:
    """Call before JAX starts. Needs Linux."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    jax.config.update("jax_platforms", "cpu")


def announce_device(accelerator: bool = False) -> None:
    """Print the hardware. Without an accelerator, keep to one core."""
    if not accelerator:
        use_one_core()
    print(f"{hardware()}\n")


def table_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print(table_row(*cells), flush=True)


def verdict(agrees: bool) -> str:
    return "yes" if agrees else "**no**"
