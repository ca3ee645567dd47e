"""No value that a Python objective has returned is paid for twice, however a job ends."""

import errno
import fcntl
import io
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import jaxeda
from jaxeda import Status, problems
from jaxeda.batch.checkpoints.checkpoint import Checkpoint
from jaxeda.batch.compiling.compiler import Compiler

WEIGHTS = np.arange(1, 21)
UMDA = jaxeda.UMDA(population_size=200, margin=0.05)
SLOW_JOB = """
import signal, sys, time, jaxeda
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
def f(x):
    time.sleep(0.02)
    print(flush=True)
    return x @ range(1, 21)
jaxeda.solve(
    jaxeda.problems.from_python(f, 20), jaxeda.UMDA(population_size=200, margin=0.05), seeds=2,
    max_evaluations=600, checkpoint=sys.argv[1], checkpoint_tag="v1",
    checkpoint_seconds=float(sys.argv[2]),
)
"""


class Objective:
    """Keeps the values that it returns, and calls `event` at a given call."""

    def __init__(self, at=None, event=None):
        self.values, self.at, self.event, self.lock = [], at, event, threading.Lock()

    def __call__(self, x):
        with self.lock:
            if len(self.values) + 1 == self.at:
                self.at = None
                self.event()
            self.values.append(x @ WEIGHTS)
            return self.values[-1]


def solve(path, f, algorithm=UMDA, budget=600, seeds=2, history=False, **options):
    return jaxeda.solve(
        problems.from_python(f, 20, **options),
        algorithm,
        seeds=seeds,
        max_evaluations=budget,
        history=history,
        checkpoint=path,
        checkpoint_tag="v1",
    )


def raising(error):
    def event():
        raise error

    return event


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job"


@pytest.mark.parametrize("algorithm", [UMDA, jaxeda.GOMEA()], ids=["umda", "gomea"])
@pytest.mark.parametrize("workers", [0, 4])
@pytest.mark.parametrize("error", [StopIteration("spent"), KeyboardInterrupt()], ids=repr)
def test_an_exception_loses_nothing(path, algorithm, workers, error):
    vars(error).pop("result", None)
    f = Objective(250, raising(error))
    with ThreadPoolExecutor(4) as pool, pytest.raises(type(error)) as caught:
        solve(path, f, algorithm, executor=pool if workers else None)
    for result in caught.value.result, jaxeda.load(path):
        assert result.best_fitness.max() == max(f.values) and (result.status == Status.TIME).all()
        assert result.evaluations.sum() == len(f.values) >= 249
    resumed = solve(path, f, algorithm)
    assert caught.value is error and len(f.values) == 1200
    chex.assert_trees_all_equal(resumed, solve(path.with_name("other"), Objective(), algorithm))


def test_a_bad_value_is_not_saved(path):
    calls = []
    with pytest.raises(TypeError, match="must be real numbers, got None"):
        solve(path, lambda x: calls.append(x) or (None if len(calls) == 30 else x @ WEIGHTS))
    solve(path, f := Objective())
    assert len(f.values) == 1200 - 29


def test_one_more_evaluation_is_one_more_call(path):
    f, options = Objective(), {"algorithm": jaxeda.GOMEA(), "seeds": 2, "history": 20}
    for budget in (1000, 1001, 1002, 1003, 1100):
        resumed = solve(path, f, budget=budget, **options)
        assert len(f.values) == 2 * budget
    chex.assert_trees_all_equal(resumed, solve(None, Objective(), budget=1100, **options))


def test_the_cache_is_saved(path):
    seen = []
    for budget in (2000, 3000):
        solve(path, lambda x: seen.append(x.tobytes()) or x @ WEIGHTS, budget=budget, cache=True)
    assert len(seen) == len(set(seen)) > 1000


@pytest.mark.parametrize(
    "stop, seconds", [(signal.SIGKILL, 0.1), (signal.SIGTERM, 1000), (signal.SIGINT, 1000)]
)
def test_a_process_stopped_inside_its_first_batch(path, stop, seconds):
    command = [sys.executable, "-c", SLOW_JOB, path, str(seconds)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], **pipes) as process:
        paid = len(process.stdout.read(60))
        with pytest.raises(ValueError, match="Another job is using"):
            solve(path, Objective())
        process.send_signal(stop)
        paid += len(process.stdout.read())
        assert process.wait(60) == -stop
    resumed = solve(path, f := Objective())
    assert 0 <= paid + len(f.values) - 1200 <= (40 if stop == signal.SIGKILL else 0)
    chex.assert_trees_all_equal(resumed, solve(path.with_name("other"), Objective()))


def test_sigterm_is_passed_on_to_the_callers_handler_after_saving(path):
    saved = []

    def handler(number, frame):
        saved.append(jaxeda.load(path).evaluations.sum())

    def terminate():
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.3)

    before = signal.signal(signal.SIGTERM, handler)
    try:
        result = solve(path, f := Objective(250, terminate))
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)
    assert saved == [len(f.values)] == [result.evaluations.sum()] and len(f.values) < 1200


def test_a_second_job_in_this_process_is_refused(path):
    with pytest.raises(ValueError, match="Another job is using"):
        solve(path, Objective(1, lambda: solve(path, Objective())))
    assert {each.name for each in path.parent.iterdir()} <= {path.name, f".{path.name}.lock"}
    assert (solve(path, Objective()).status == Status.BUDGET).all()


def test_a_drive_without_locks_gives_a_warning_and_a_checkpoint(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.warns(RuntimeWarning, match=r"cannot be locked \(No locks available\)"):
        result = solve(path, Objective())
    np.testing.assert_array_equal(jaxeda.load(path).best_bits, result.best_bits)


def test_a_drive_that_fails_to_answer_is_not_taken_for_an_empty_one(path, monkeypatch):
    def failing(original):
        def call(name, *args, **options):
            if str(name) == str(path):
                raise OSError(errno.EIO, "Input/output error")
            return original(name, *args, **options)

        return call

    solve(path, Objective())
    content = path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"Input/output error.*job"):
        patch.setattr(os, "stat", failing(os.stat))
        patch.setattr(io, "open", failing(io.open))
        solve(path, Objective(), budget=200)
    assert path.read_bytes() == content


def fail_saves(monkeypatch, fails):
    """Have the n-th save fail if it `fails(n)`, as on Windows when the file is open."""

    def mock(source, target):
        if fails(next(counts)):
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    counts, replace = itertools.count(1), Path.replace
    monkeypatch.setattr(Path, "replace", mock)


def test_a_job_goes_on_after_a_failed_save_and_saves_again(path, monkeypatch):
    def wait_for_a_save():
        for _ in range(1000):
            if len(saves) > 3:
                return
            time.sleep(0.01)

    saves, f = [], Objective(250, wait_for_a_save)
    fail_saves(monkeypatch, lambda count: saves.append(count) or count in (2, 3))
    options = {"seeds": 2, "max_evaluations": 600, "checkpoint_tag": "v1", "checkpoint_seconds": 0}
    with pytest.warns(RuntimeWarning, match="Access is denied.*will try again") as warned:
        result = jaxeda.solve(problems.from_python(f, 20), UMDA, checkpoint=path, **options)
    assert len(saves) > 4 and len(f.values) == 1200 and warned[0].filename == __file__
    chex.assert_trees_all_equal(jaxeda.load(path), result)


@pytest.mark.parametrize("good_saves, calls", [(0, 0), (1, 1200)])
def test_a_failed_first_or_last_save_raises_with_the_result(path, good_saves, calls, monkeypatch):
    fail_saves(monkeypatch, lambda count: count > good_saves)
    with pytest.raises(PermissionError, match="Could not save") as caught:
        solve(path, f := Objective())
    assert caught.value.result.evaluations.sum() == len(f.values) == calls


@pytest.mark.parametrize("owner, step", [(Compiler, "__call__"), (Checkpoint, "claim")])
@pytest.mark.parametrize("saved", [0, 600])
def test_ctrl_c_while_compiling_has_the_result_so_far(path, owner, step, saved, monkeypatch):
    def interrupted(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    if saved:
        solve(path, Objective())
    monkeypatch.setattr(owner, step, interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        solve(path, Objective(), budget=800)
    assert caught.value.result.evaluations.tolist() == [saved] * 2
    solve(path, f := Objective(), budget=800)
    assert len(f.values) == 2 * (800 - saved)


def test_the_lock_outlasts_a_copy_of_its_folder(path, tmp_path_factory):
    def copy_and_intrude():
        shutil.copytree(path.parent, copy := tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
        solve(copy / path.name, Objective())
        solve(path, Objective())

    with pytest.raises(ValueError, match=f"Another job is using {path}"):
        solve(path, Objective(1, copy_and_intrude))


def test_another_users_lock_is_not_passed_by(path, monkeypatch):
    def deny(name, *args, **options):
        if str(name).endswith(".lock"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return open_file(name, *args, **options)

    solve(path, Objective())
    assert path.with_name(".job.lock").stat().st_mode & 0o666 == 0o666
    open_file = os.open
    monkeypatch.setattr(os, "open", deny)
    with pytest.raises(PermissionError, match=r"cannot be locked.*\.job\.lock"):
        solve(path, Objective())


def test_a_failure_to_unlock_does_not_lose_the_result(path, monkeypatch):
    def failing(descriptor, operation):
        if operation == fcntl.LOCK_UN and next(failures, False):
            raise OSError(errno.EIO, "Input/output error")
        flock(descriptor, operation)

    flock, failures = fcntl.flock, iter([True])
    monkeypatch.setattr(fcntl, "flock", failing)
    chex.assert_trees_all_equal(solve(path, Objective()), jaxeda.load(path))


def test_a_drive_on_which_nothing_can_be_removed_is_not_left_locked(path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    for owner, name in (os, "unlink"), (os, "remove"), (Path, "unlink"):
        monkeypatch.setattr(owner, name, refuse)
    chex.assert_trees_all_equal(solve(path, Objective()), solve(path, Objective()))


def test_max_seconds_cuts_a_long_batch_of_calls():
    problem = problems.from_python(lambda x: time.sleep(0.05) or x @ WEIGHTS, 20)
    with pytest.warns(RuntimeWarning, match="1 of 2 runs had not begun"):
        result = jaxeda.solve(problem, UMDA, seeds=2, max_evaluations=600, max_seconds=0.1)
    assert (
        0 < result.evaluations.sum() < 200
        and result.best_fitness[0] == result.best_bits[0] @ WEIGHTS
    )


def test_x64_may_be_on_in_this_thread_alone():
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
        problem = problems.from_python(lambda x: 1e9 + float(x.sum()), 20, dtype=float)
        result = jaxeda.solve(problem, jaxeda.HillClimber(), max_evaluations=21)
    assert result.best_fitness == 1e9 + 20
