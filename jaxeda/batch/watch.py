"""The calling thread's part in a job: it compiles, saves, keeps time and takes signals."""

import contextlib
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent import futures

from jaxeda.batch.workers import Workers

_TICK_SECONDS = 0.02
_GRACE_SECONDS = 1  # Past the deadline, for a batch to end.


def watch(
    workers: Workers,
    threads: int,
    save: Callable[[], None],
    between_saves: float,
    report: Callable[[], None],
) -> None:
    """Run the workers in threads until they end, and `save` at times. A failed save only warns."""

    def try_saving() -> None:
        try:
            save()
        except OSError as error:
            warnings.warn(f"{error}. The job will try again.", RuntimeWarning, stacklevel=10)

    last_save, is_late = time.perf_counter(), False
    with futures.ThreadPoolExecutor(threads) as pool:
        tasks = everyone = {pool.submit(workers.work, worker, threads) for worker in range(threads)}
        try:
            while tasks and not workers.stop.is_set():
                done, tasks = futures.wait(tasks, _TICK_SECONDS, futures.FIRST_EXCEPTION)
                for task in done:
                    task.result()
                workers.program.compile_wanted()
                report()
                if tasks and time.perf_counter() - last_save >= between_saves:
                    try_saving()
                    last_save = time.perf_counter()
                is_overdue = time.perf_counter() > workers.deadline + _GRACE_SECONDS
                if tasks and is_overdue and not is_late:
                    is_late = True
                    _overrun(workers)
        except BaseException:
            workers.stop.set()
            raise
        finally:
            if futures.wait(tasks, _TICK_SECONDS).not_done:
                try_saving()  # A call under way may take long, and a kill may follow.
    for task in everyone:
        task.result()


def _overrun(workers: Workers) -> None:
    """Cut a Python objective's batch short. Nothing can cut compiled code."""
    if workers.calls_python:
        workers.stop.set()
    else:
        warnings.warn(
            "max_seconds has passed, but a generation is not cut short, and this one is long. "
            "A smaller population_size, chunk_size or model makes shorter ones.",
            RuntimeWarning,
            stacklevel=10,
        )


@contextlib.contextmanager
def deferring_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    """Have SIGTERM call `stop`, and pass it on to the caller's handler after the block."""
    previous, received = signal.getsignal(signal.SIGTERM), []
    if previous in (None, signal.SIG_IGN) or threading.current_thread() != threading.main_thread():
        yield
        return

    def take(number: int, frame: object) -> None:
        received.append(number)
        stop()

    signal.signal(signal.SIGTERM, take)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if received:
            signal.raise_signal(signal.SIGTERM)
