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


def announce_device(accelerator: bool = False) -> None:
    """Print the hardware. Without an accelerator, keep to one core: call before JAX starts."""
    if accelerator:
        device = jax.devices()[0].device_kind
    else:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        jax.config.update("jax_platforms", "cpu")
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        device = f"one core of {model[1] if model else platform.machine()}"
    print(f"{device}; JAX {jax.__version__}\n")


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def verdict(agrees: bool) -> str:
    return "yes" if agrees else "**no**"
