"""Compiling a job's programs side by side, and keeping those that the process used last."""

import collections
import dataclasses
import functools
import os
import re
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from concurrent import futures
from typing import Any, NamedTuple

import jax
from jax.stages import Compiled, Lowered

from jaxeda._core import cpu_options
from jaxeda._core.precision import is_x64
from jaxeda.problems.functions.widening import forgetting_copies

_MOST_PROGRAMS, _MOST_LINES = 200, 100_000  # That a process keeps. `Auto` has about 10,000 lines.


class Source(NamedTuple):
    """The program `function(*statics, *arguments)`, which uses up the `donated` arguments.

    On a CPU, it is optimised with the `effort` of `cpu_options.for_effort`.
    """

    function: Callable[..., Any]
    statics: tuple[Hashable, ...]
    arguments: tuple[Any, ...]
    effort: int = 1
    donated: tuple[int, ...] = ()


@dataclasses.dataclass
class _Kept:
    jitted: Any  # JAX frees a program with its function.
    lines: int = 0
    calls_out: bool = False
    bytes: int | None = None


_KEPT: collections.OrderedDict[Hashable, _Kept] = collections.OrderedDict()
_LOCK = threading.Lock()


class Compiler:
    """Use it in the thread that made the job, whose JAX settings may be its own.

    Attributes:
        seconds: spent so far.
        calls_out: whether any of its programs calls Python or LAPACK.
    """

    def __init__(self, device: jax.Device) -> None:
        self._device, self.seconds, self.calls_out = device, 0.0, False

    def __call__(self, sources: Iterable[tuple[object, Source]]) -> dict[object, Compiled]:
        """Return the named programs. XLA works on each while Python traces the next."""
        started, pool = time.perf_counter(), futures.ThreadPoolExecutor(cores())
        try:
            with jax.default_device(self._device):
                tasks = {name: pool.submit(self._lower(source).compile) for name, source in sources}
            return {name: task.result() for name, task in tasks.items()}
        finally:  # After Ctrl-C in a join, Python would exit under XLA's thread, and abort.
            pool.shutdown(wait=False, cancel_futures=True)
            self.seconds += time.perf_counter() - started

    def device_bytes(self, source: Source, compiled: Compiled) -> int:
        """Return the memory that it needs on each device. Asking takes longer than many a job."""
        if (kept := self._kept(source)).bytes is None:
            memory, kinds = compiled.memory_analysis(), ("argument", "output", "temp")
            held = sum(getattr(memory, f"{kind}_size_in_bytes", 0) for kind in kinds)
            kept.bytes = held - getattr(memory, "alias_size_in_bytes", 0)
        return kept.bytes

    def _kept(self, source: Source) -> _Kept:
        options = cpu_options.for_effort(source.effort) if self._device.platform == "cpu" else {}
        leaves, structure = jax.tree.flatten(source.arguments)
        types = tuple(map(jax.typeof, leaves))
        key = source._replace(arguments=(structure, types)), tuple(options.items())
        function = functools.partial(source.function, *source.statics)
        jitted = jax.jit(function, donate_argnums=source.donated, compiler_options=options)
        with _LOCK:
            kept = _KEPT.setdefault(key, _Kept(jitted))
            _KEPT.move_to_end(key)
        return kept

    def _lower(self, source: Source) -> Lowered:
        traced = (kept := self._kept(source)).jitted.trace(*source.arguments)
        lowered = traced.lower()
        if not kept.lines:
            if is_x64():  # A user's algorithm may capture arrays that 32-bit code uses too.
                forgetting_copies(traced.jaxpr)
            kept.lines = (text := lowered.as_text()).count("\n")
            kept.calls_out = bool(re.search(r"custom_call @\w*(lapack|callback)", text))
            _forget_old_programs()
        self.calls_out |= kept.calls_out
        return lowered


def cores() -> int:
    """Return how many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _forget_old_programs() -> None:
    """Each kernel maps memory, and a process that runs out of maps crashes."""
    with _LOCK:
        while len(_KEPT) > 1 and (
            len(_KEPT) > _MOST_PROGRAMS or sum(kept.lines for kept in _KEPT.values()) > _MOST_LINES
        ):
            _KEPT.popitem(last=False)[1].jitted.clear_cache()
