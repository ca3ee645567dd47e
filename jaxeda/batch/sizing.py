"""How many runs go into one chunk."""

import os
from typing import Any

import jax

from jaxeda.loop.engine import Plan

_CPU_CHUNK_BYTES = 2**23  # Enough work to hide each kernel's overhead, and still in cache.
_CPU_MOST_RUNS = 32  # A chunk lasts as long as its slowest run.
_ACCELERATOR_SHARE = 4  # A chunk may fill a quarter of the memory: the sizes are estimates.


def default_device() -> Any:
    """Return the device on which JAX places new arrays."""
    return jax.device_put(0).device


def fit_chunk(plan: Plan, num_runs: int, device: Any) -> int:
    """Return a few runs for a CPU, and as many as fit for an accelerator."""
    each, memory = run_bytes(plan), _memory_bytes(device)
    if memory is not None and each > memory:
        n = plan.problem.num_bits
        size = plan.algorithm.generation_size(n)
        raise ValueError(
            f"One run with {n:,} bits and a population of {size:,} needs "
            f"about {each / 2**30:,.0f} GiB, and the device has {memory / 2**30:,.0f}. Shrink them."
        )
    if device.platform == "cpu" or memory is None:
        return max(1, min(_CPU_CHUNK_BYTES // each, _CPU_MOST_RUNS, num_runs))
    num_chunks = -(-num_runs // max(1, memory // _ACCELERATOR_SHARE // each))
    return -(-num_runs // num_chunks)


def run_bytes(plan: Plan) -> int:
    """Estimate the memory of one run. In a stack, that includes its own copy of its instance."""
    problem, n = plan.problem, plan.problem.num_bits
    total = plan.algorithm.working_bytes(n) + problem.working_bytes(
        plan.algorithm.generation_size(n)
    )
    if problem.batch_shape:
        total += sum(leaf.nbytes for leaf in jax.tree.leaves(problem)) // len(problem)
    return total + 64 * plan.history_length


def _memory_bytes(device: Any) -> int | None:
    if device.platform != "cpu":
        return (device.memory_stats() or {}).get("bytes_limit")
    return (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else None
    )
