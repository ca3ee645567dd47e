"""Long and large jobs: slots, memory, time limits, devices and processes."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import jaxeda
from jaxeda import Status, problems
from jaxeda.batch import watch
from jaxeda.batch.compiling import program, sizing
from jaxeda.batch.compiling.fused import Fused
from jaxeda.batch.job import Job
from jaxeda.loop.plan import Plan

UMDA = jaxeda.UMDA(population_size=40, margin=0.02)
PRELUDE = """
import contextlib, sys, chex, jax, jaxeda
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_num_cpu_devices", {})
def solve(**options):
    glasses = jaxeda.problems.stack(jaxeda.problems.spin_glass(4, seed) for seed in range(3))
    return jaxeda.solve(glasses, jaxeda.UMDA(population_size=40), history=5, **options)
"""


def start(code, *args):
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[1], env=os.environ | {"no_proxy": "*"}
    )


def test_finished_runs_give_their_slots_away(monkeypatch, compilations):
    """One run in ten takes 20 times longer. Count the generations that slots were held for."""
    targets, held, advance = np.where(np.arange(500) % 10, 0, 99), [], Fused.__call__

    def counting(self, orders, progress, *limits):
        before = np.where(orders[:, 2] == program.KEEP, progress.state.generations, 0)
        chunk = advance(self, orders, progress, *limits)
        held.append(self.size * np.max(np.asarray(chunk.progress.state.generations) - before))
        return chunk

    monkeypatch.setattr(Fused, "__call__", counting)
    stack = problems.stack([problems.onemax(8)] * 500)
    compilations.clear()
    result = jaxeda.solve(stack, UMDA, target=targets, max_generations=20)
    assert result.generations.sum() == 450 + 50 * 20 and len(compilations) == 1
    assert result.generations.sum() <= sum(held) <= 1.4 * result.generations.sum()


def test_chunks_fit_the_compiled_program_into_memory(monkeypatch):
    def job(seeds, **options):
        return Job(Plan.of(problems.onemax(64), UMDA), seeds, **options).compile()

    roomy = job(100_000).program
    assert roomy.device_bytes == job(200_000).program.device_bytes
    monkeypatch.setattr(sizing, "_run_bytes", lambda plan: 1)
    monkeypatch.setattr(sizing, "_memory_bytes", lambda device: roomy.device_bytes // 2)
    tight = job(100_000)
    assert tight.threads * tight.program.device_bytes <= roomy.device_bytes // 2
    with pytest.raises(
        ValueError, match=r"runs at once need.*Shrink chunk_size or population_size"
    ):
        job(100_000, chunk_size=roomy.size)


def test_a_job_compiles_only_when_asked_and_only_once(compilations):
    plan = Plan.of(problems.onemax(37), UMDA, max_generations=2)
    compilations.clear()
    job = Job(plan, 3, max_seconds=np.inf)
    assert not compilations
    job.compile()
    assert compilations
    compilations.clear()
    assert job.run().evaluations.tolist() == [80] * 3 and not compilations


def test_linear_algebra_keeps_to_one_thread():
    """Two threads of batched LAPACK calls deadlock on two cores."""
    problem = problems.from_function(lambda x: jax.numpy.linalg.det(1.0 * x.reshape(5, 5)), 25)
    assert Job(Plan.of(problem, UMDA), 64).compile().threads == 1


def test_a_time_limit_has_its_own_status():
    with pytest.warns(RuntimeWarning, match="had not begun within max_seconds"):
        result = jaxeda.solve(
            problems.onemax(64), UMDA, seeds=5000, target=99, max_generations=10**9, max_seconds=0.5
        )
    assert (result.status == Status.TIME).all()
    best = result.best_run()
    assert best.best_fitness == best.best_bits.sum() and result.evaluations[-1] == 0


def test_time_can_be_the_budget_and_is_shared():
    problem, options = problems.onemax(64), {"seeds": 12, "target": 99, "max_seconds": 1}
    result = jaxeda.solve(problem, UMDA, max_evaluations=np.inf, **options)
    assert (result.status == Status.TIME).all() and result.evaluations.min() > 0
    assert "math.inf" not in str(result)
    assert "max_evaluations=math.inf" in str(
        jaxeda.solve(problem, UMDA, **options | {"max_seconds": 99})
    )
    assert jaxeda.solve(problem, UMDA, max_evaluations=np.inf).success.all()
    with pytest.raises(ValueError, match="needs a target or, in solve, max_seconds"):
        jaxeda.solve(problem, UMDA, max_evaluations=np.inf, target=np.inf)


def test_a_long_generation_is_warned_of(monkeypatch):
    advance = Fused.__call__
    monkeypatch.setattr(Fused, "__call__", lambda *args: time.sleep(0.5) or advance(*args))
    monkeypatch.setattr(watch, "_GRACE_SECONDS", 0)
    with pytest.warns(RuntimeWarning, match="a generation is not cut short"):
        jaxeda.solve(problems.onemax(64), UMDA, max_seconds=0.2)


def test_a_containers_memory_limit_is_found(tmp_path):
    for name, text in {
        "proc/self/cgroup": "0::/jobs/mine\n4:memory:/old\n3:cpu:/other",
        "sys/fs/cgroup/jobs/mine/memory.max": "max\n",
        "sys/fs/cgroup/jobs/memory.max": "2000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "3000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(sizing._container_limits(tmp_path)) == [2000, 3000]


def test_four_devices_give_one_devices_results():
    code = """
chex.assert_trees_all_equal(solve(seeds=5, devices=4), solve(seeds=5))
onemax, rows = lambda x: rows.append(x) or x.sum(), []
problem = jaxeda.problems.from_python(onemax, 9, optimum=9)
result = jaxeda.solve(problem, jaxeda.HillClimber(), seeds=5, devices=jax.devices())
assert result.success.shape == (5,) and result.success.all()
assert len(rows) == result.evaluations.sum()
"""
    assert start(PRELUDE.format(4) + code).wait(200) == 0


def test_two_processes_give_one_devices_results(tmp_path):
    code = """
jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
options = {"seeds": 5, "devices": jax.devices(), "checkpoint": sys.argv[3] + "/job"}
solve(max_generations=2, **options)
solve(**options).save(sys.argv[3] + "/" + sys.argv[2])
"""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = [start(PRELUDE.format(2) + code, address, rank, tmp_path) for rank in range(2)]
    try:
        assert [process.wait(200) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    glasses = problems.stack(problems.spin_glass(4, seed) for seed in range(3))
    alone = jaxeda.solve(
        glasses, jaxeda.UMDA(population_size=40), history=5, seeds=5, devices=jax.devices("cpu")[0]
    )
    for rank in "01":
        chex.assert_trees_all_close(jaxeda.load(tmp_path / rank), alone)
    assert 0 < np.sum(jaxeda.load(tmp_path / "job.0-of-2").evaluations > 0) < 15


@pytest.mark.parametrize("devices, message", [(99, "at most"), ([], "a count"), ("gpu", "a count")])
def test_wrong_devices(devices, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxeda.solve(problems.onemax(8), UMDA, devices=devices)


def test_the_code_for_accelerators_gives_the_cpus_results():
    """Another process takes the other branch wherever the back ends differ."""
    code = """
def results():
    problem = jaxeda.problems.from_function(lambda x: (x[1:] ^ x[:-1]) @ jax.numpy.arange(22), 23)
    ifca, pada2 = jaxeda.IFCA(population_size=1100, max_maps=57), jaxeda.PADA2(population_size=70)
    for algorithm in ifca, pada2, jaxeda.GOMEA():
        options = {"seeds": 2, "chunk_size": 2, "max_generations": 3, "keep_state": True}
        yield jaxeda.solve(problem, algorithm, max_seconds=float("inf"), **options)

expected = list(results())
jax.clear_caches()
jax.default_device = contextlib.nullcontext
jax.lax.platform_dependent = lambda *args, cpu, default: default(*args)
chex.assert_trees_all_equal(list(results()), expected)
"""
    assert start(PRELUDE.format(1) + code).wait(200) == 0
