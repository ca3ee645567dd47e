"""Where runs go: on which devices, in how many threads, and how many at once."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax

from jaxeda._core import checks
from jaxeda.batch.compiling.compiler import cores
from jaxeda.batch.compiling.fused import Fused
from jaxeda.batch.compiling.program import Program
from jaxeda.batch.compiling.stepped import Stepped
from jaxeda.batch.compiling.ways import Stepping
from jaxeda.loop.limits import population_size
from jaxeda.loop.plan import Plan

_CPU_CHUNK_BYTES = 2**24  # Enough work to hide each kernel's overhead, and still in cache.
_CPU_MOST_SLOTS = 128
_CPU_RUNS_PER_SLOT = 16  # At least; then the last, slow runs leave few slots idle for long.
_STEPPED_SLOTS = 8
_MEMORY_SHARE = 0.6  # Of a device's memory, for all its chunks.
_FIRST_TRY_SHARE = 0.3  # The first size comes from an estimate, and a second would compile again.
_CAUTIOUS_BYTES = 2**32  # What chunks are sized for, on a device of unknown memory.


def check_devices(devices: Any) -> list[Any]:
    """Return the devices that a user names: by default JAX's own CPU, or all local accelerators."""
    if devices is None:
        first = jax.device_put(0).device
        is_pinned = first.platform == "cpu" or jax.config.jax_default_device is not None  # type: ignore[attr-defined]
        return [first] if is_pinned else jax.local_devices()
    if isinstance(devices, jax.Device):
        return [devices]
    if not isinstance(devices, Iterable):
        return jax.devices()[: checks.integer("devices", devices, maximum=jax.device_count())]
    devices = list(devices)
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise TypeError(f"devices must be a count, or some of jax.devices(), got {devices!r}.")
    if len(set(devices)) < len(devices) or len({device.platform for device in devices}) > 1:
        raise ValueError(f"devices must be different ones of one kind, got {devices}.")
    return devices


def count_threads(plan: Plan, devices: list[jax.Device], num_runs: int) -> int:
    """Return how many chunks advance side by side: one for each core of a single CPU device."""
    if devices[0].platform != "cpu" or len(devices) > 1 or plan.problem.calls_python:
        return 1
    return min(cores(), num_runs)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether XLA raised this for want of memory. Its class varies, and its status does not."""
    return "RESOURCE_EXHAUSTED" in str(error)


def fit_program(
    plan: Plan,
    devices: list[jax.Device],
    num_runs: int,
    chunk_size: int | None,
    stepping: Stepping | None,
    slots: int | None = None,
) -> tuple[Program, int]:
    """Compile a chunk that fits the devices' memory. Returns it, and how many threads run one.

    It is fused unless there is a `stepping`. `slots` is how many to try first on each device, in
    place of an estimate.
    """
    devices = devices[:1] if stepping else devices
    free = min(_free_bytes(plan, device) for device in devices)
    memory = int(free) if free < math.inf else _CAUTIOUS_BYTES
    threads = count_threads(plan, devices, num_runs)
    if plan.track and (tracked := num_runs * _tracked_bytes(plan)) > (host := _host_bytes()):
        raise ValueError(
            f"result.tracked needs {tracked / 2**30:,.1f} GiB, and {host / 2**30:,.1f} are "
            "available. Shrink what track returns, the seeds, or its generations with history=k."
        )
    _require_memory(plan, estimate := _run_bytes(plan), free)
    runs_each = -(-num_runs // len(devices))
    if stepping and plan.algorithm.is_phased:
        threads = 1  # Its steps are short, and threads would wait for Python's lock.
    if chunk_size is not None:
        slots = min(-(-chunk_size // len(devices)), runs_each)
    elif slots is None and devices[0].platform == "cpu":
        slots = _cpu_slots(plan, runs_each, threads, estimate, stepping is not None)
    elif slots is None:
        rounds = -(-runs_each // max(1, int(memory * _FIRST_TRY_SHARE) // estimate))
        slots = -(-runs_each // rounds)
    while True:
        may_shrink = chunk_size is None and slots > 1
        try:
            program: Program
            if stepping:
                program = Stepped(plan, devices[0], slots, stepping, estimate)
            else:
                program = Fused(plan, devices, slots)
        except Exception as error:  # A TPU's compiler refuses a program that does not fit.
            if not (may_shrink and is_out_of_memory(error)):
                raise
            slots //= 2
        else:
            if not may_shrink or program.device_bytes <= memory * _MEMORY_SHARE:
                break
            slots = max(1, int(0.9 * slots * memory * _MEMORY_SHARE / program.device_bytes))
    _require_memory(plan, program.device_bytes, free, slots)
    chunks_in_memory = max(1, int(memory * _MEMORY_SHARE) // max(1, program.device_bytes))
    # A callback may not be safe in two threads, and LAPACK waits for XLA's own, which may be busy.
    threads = 1 if program.compiler.calls_out else threads
    most = num_runs if stepping else -(-num_runs // program.size)
    return program, min(threads, chunks_in_memory, most)


def _cpu_slots(plan: Plan, num_runs: int, threads: int, run_bytes: int, is_stepped: bool) -> int:
    if is_stepped:  # Slots share each step and each call to Python, and idle ones cost little.
        runs = 1 << (num_runs - 1).bit_length() if plan.problem.calls_python else 1
        most = min(_CPU_MOST_SLOTS, 16 * _CPU_CHUNK_BYTES // run_bytes)
        return max(1, min(max(runs, _STEPPED_SLOTS), most))
    if plan.algorithm.is_phased:
        return 1  # Its inner loops differ from run to run, and slots would wait for the longest.
    busy = num_runs // threads // _CPU_RUNS_PER_SLOT
    most = min(_CPU_CHUNK_BYTES // run_bytes, _CPU_MOST_SLOTS, busy)
    return 1 << max(0, most.bit_length() - 1)


def _run_bytes(plan: Plan) -> int:
    """Estimate the memory of one run. In a stack, that includes its own copy of its instance."""
    problem, n = plan.problem, plan.problem.num_bits
    sizes = [member.sizes(plan.context) for member in plan.members]
    rows = max(each.rows for each in sizes)
    total = rows * (n // 2 + 24)  # A few packed copies of a batch, and their keys.
    total += sum(each.working_bytes for each in sizes) + problem.working_bytes(rows)
    if problem.batch_shape:
        data = jax.tree.leaves((problem, plan.context))
        total += sum(leaf.nbytes for leaf in data) // len(problem)
    total += 3 * _tracked_bytes(plan)  # Before a slice, after it, and in the result.
    return total + 64 * plan.history_capacity + 8 * n * plan.keep_best


def _tracked_bytes(plan: Plan) -> int:
    shapes = plan.track.shapes if plan.track else []
    return plan.history_capacity * sum(x.size * x.dtype.itemsize for x in shapes)


def _require_memory(plan: Plan, needed: int, memory: float, slots: int = 1) -> None:
    if needed <= memory:
        return
    n = plan.problem.num_bits
    levers = ["chunk_size"] * (slots > 1) + ["history"] * (64 * plan.history_capacity > memory // 8)
    levers += ["what track returns or history"] * (_tracked_bytes(plan) > memory // 8)
    if size := population_size(plan.algorithm, plan.context):
        levers.append(f"population_size ({size:,})")
    raise ValueError(
        f"{'One run needs' if slots == 1 else f'{slots:,} runs at once need'} about "
        f"{needed / 2**30:,.1f} GiB, and {memory / 2**30:,.1f} are available. Shrink "
        f"{' or '.join([*levers, f'the number of bits ({n:,})'])}; UMDA and HillClimber need least."
    )


def _free_bytes(plan: Plan, device: jax.Device) -> float:
    """Return a device's memory, less what is in use. The plan's arrays count with the program."""
    arrays = (leaf for leaf in jax.tree.leaves(plan) if isinstance(leaf, jax.Array))
    own = sum(array.nbytes for array in arrays if device in array.devices())
    in_use = (device.memory_stats() or {}).get("bytes_in_use", 0)
    return _memory_bytes(device) - max(0, in_use - own)


def _memory_bytes(device: jax.Device) -> float:
    """Return infinity if the system does not say, so that no job is refused on a guess."""
    stats = device.memory_stats() or {}
    return _host_bytes() if device.platform == "cpu" else stats.get("bytes_limit", math.inf)


def _host_bytes() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_container_limits()])


def _container_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's control groups, and of those around them."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
                yield int((root / f"sys/fs/cgroup/{controllers}{folder}" / name).read_text())
