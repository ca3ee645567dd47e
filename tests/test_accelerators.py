"""What goes wrong only on an accelerator or among hosts, as far as a CPU can show it."""

import gc
import itertools
import re
import types

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.experimental import multihost_utils

import jaxeda
from experiments.algorithms import every_algorithm, other_jobs
from jaxeda import Status, problems, spaces
from jaxeda.batch import job
from jaxeda.batch.compiling import sizing
from jaxeda.batch.compiling.compiler import Compiler
from jaxeda.batch.compiling.fused import Fused
from jaxeda.batch.compiling.program import START
from jaxeda.bits import pack
from jaxeda.loop.plan import Plan
from jaxeda.problems.structured.terms import product

pytestmark = pytest.mark.all_platforms

Q = np.random.RandomState(0).normal(size=(6, 6)).astype(np.float32)
TRAP, UMDA = problems.trap(20), jaxeda.UMDA(population_size=40, margin=0.02)
JOB = {"seeds": 7, "max_generations": 12, "history": True, "keep_state": True}
JOBS = other_jobs()
FULL = jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm.")


def products(function, *args, platform="tpu"):
    """Return the lines that multiply matrices in the StableHLO for a platform."""
    text = jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)).as_text()
    return re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)


def precisions(problem):
    def assess(bits):
        return problem.for_program().assess(jax.random.key(0), pack(bits), True)

    lines = products(assess, np.zeros((3, 6), int))
    return [re.search("DEFAULT|HIGHEST|HIGH", line)[0] for line in lines]


@jax.jit
def quadratic(x):
    return x @ Q @ x


def test_the_jobs_cover_every_algorithm_space_and_landscape():
    def kinds(module, base):
        return {k for k in vars(module).values() if isinstance(k, type) and issubclass(k, base)}

    algorithms = [*every_algorithm(8, 8).values(), *(each.algorithm for each in JOBS.values())]
    missing = kinds(jaxeda, jaxeda.Algorithm) - set(map(type, algorithms))
    assert missing == {jaxeda.Algorithm, jaxeda.EDA}
    searched = {type(each.problem.space) for each in JOBS.values()}
    assert kinds(spaces, spaces.Space) - searched == {spaces.Space}

    annealed = [each for each in JOBS.values() if isinstance(each.algorithm, jaxeda.Annealer)]
    landscapes = [each.algorithm.read_coefficients(each.problem) for each in annealed]
    layouts = {type(each.couplings).__name__ for each in landscapes}
    assert layouts >= {"Dense", "DenseRows", "SparseRows", "Swaps", "Clauses", "HeatBath"}
    for move in "tabu", "blocks", "regions":
        assert any(getattr(each, move, None) is not None for each in landscapes)


@pytest.mark.parametrize("label", JOBS)
def test_other_spaces_and_searches_export_without_callbacks(label):
    """`test_contract.py` exports the searches of plain bits."""
    problem, algorithm, *_ = JOBS[label]
    runs = jax.jit(jax.vmap(lambda key: jaxeda.run(key, problem, algorithm)))
    keys = jax.random.split(jax.random.key(0))
    module = export.export(runs, platforms=["cuda", "tpu"])(keys).mlir_module()
    assert "stablehlo.while" in module
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|outfeed)", module)


def test_users_products_get_the_highest_precision():
    assert "DEFAULT" in products(quadratic, np.ones(6, np.int32))[0]  # And JAX has this trace now.

    def nested(x):
        steps = lax.scan(lambda y, _: (Q @ y, None), 1.0 * x, length=2)[0]
        return quadratic(x) + jnp.convolve(steps, Q[0]).sum()

    assert precisions(problems.from_function(nested, 6)) == ["HIGHEST"] * 4
    constrained = problems.constrain(problems.onemax(6), quadratic, lambda x: Q @ x > 0)
    assert precisions(constrained) == ["HIGHEST"] * 3
    assert jax.config.jax_default_matmul_precision is None


def test_a_chosen_precision_is_kept():
    own = problems.from_function(lambda x: jnp.matmul(Q, x, precision="default").max(), 6)
    assert precisions(own) == ["DEFAULT"]
    with jax.default_matmul_precision("tensorfloat32"):
        assert precisions(problems.from_function(quadratic, 6)) == ["HIGH"] * 2


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_products_are_exact_at_the_edges(dtype, monkeypatch, request):
    if dtype is np.int64:
        request.getfixturevalue("x64")
    monkeypatch.setattr(lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    carries = [sign * (128 << s) + d for s in (0, 8, 16) for sign in (1, -1) for d in (-1, 0, 1)]
    rows = [[x, 0, 0, 0] for x in (low, low + 1, high - 127, high, *carries)]
    rows += [[low, high, 0, 0], [high - 3, 1, 1, 1], [low + 3, -1, -1, -1], [low // 4] * 4]
    rows += np.random.RandomState(0).randint(low // 4, high // 4, (50, 4), dtype).tolist()
    matrix, bits = np.array(rows, dtype), np.array(list(itertools.product([0, 1], repeat=4))).T
    found = jax.jit(lambda *args: product(*args, dtype))(matrix, bits)
    assert found.dtype == dtype
    np.testing.assert_array_equal(found, matrix.astype(np.int64) @ bits)


def test_an_accelerator_sweeps_in_loops_of_known_length_to_the_cpus_result(monkeypatch):
    """The hubs' tiles take several steps, and the stack pads the sparser graph."""
    rng = np.random.RandomState(0)
    chances = np.where(np.arange(150) < 3, 0.9, 0.02)[:, None]
    weights = [
        np.triu(rng.rand(150, 150) < share * chances, 1) * rng.randint(-3, 4, (150, 150))
        for share in (1, 0.5)
    ]
    stack = (
        jaxeda.Annealer().read_coefficients(problems.stack(map(problems.qubo, weights))).couplings
    )
    assert stack.is_deep and stack.starts[1, -1] < stack.starts[0, -1]
    rows = jnp.asarray(-rng.randint(0, 2, (len(stack.linear[0]), 8)), np.int8)

    def sweep(own):
        return own.from_layout(own.sweep(rows, lambda start, count: start % 3))

    expected = jax.vmap(sweep)(stack)
    monkeypatch.setattr(lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    assert "while" not in str(jax.make_jaxpr(jax.vmap(sweep))(stack))
    np.testing.assert_array_equal(jax.vmap(sweep)(stack), expected)
    assert (expected != jax.vmap(lambda own: own.from_layout(rows))(stack)).any()


def test_heavy_dense_problems_multiply_bytes_on_accelerators(monkeypatch):
    random = np.random.RandomState(0)
    matrix, x = random.randint(-(2**24), 2**24, (9, 9)), random.randint(0, 2, (50, 9))
    qubo, knapsack = problems.qubo(matrix), problems.knapsack(x[0], abs(matrix), [2**25] * 9)
    for score in qubo.score, knapsack.score_violation:
        for platform, operands in ("cuda", "i8"), ("tpu", "i8"), ("cpu", "i32"):
            (line,) = products(lambda x, score=score: score(pack(x)), x, platform=platform)
            assert re.findall(r"x(i\d+)>", line) == [operands, operands, "i32"]
    monkeypatch.setattr(lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    np.testing.assert_array_equal(qubo.score(pack(x)), ((x @ matrix) * x).sum(1))


@pytest.fixture
def four_slots(monkeypatch):
    """Size jobs as for an accelerator: one chunk, of many slots."""
    monkeypatch.setattr(job, "choose_stepping", lambda plan, *_: None)
    monkeypatch.setattr(sizing, "_cpu_slots", lambda *_: 4)
    monkeypatch.setattr(sizing, "count_threads", lambda *_: 1)


def failing(monkeypatch, method, fails, error=FULL):
    """Have a method of `Fused` raise when it `fails(slots, calls)`. Returns each call's slots."""
    sizes, original = [], getattr(Fused, method)

    def mock(self, *args):
        returned = original(self, *args)  # A slice that fails has used up its inputs.
        sizes.append(self.size)
        if fails(self.size, len(sizes)):
            raise error
        return returned

    monkeypatch.setattr(Fused, method, mock)
    return sizes


def test_a_chunk_that_the_compiler_refuses_is_halved(four_slots, monkeypatch):
    expected = jaxeda.solve(TRAP, UMDA, **JOB)
    sizes = failing(monkeypatch, "__init__", lambda slots, _: slots > 1)
    chex.assert_trees_all_equal(jaxeda.solve(TRAP, UMDA, **JOB), expected)
    assert sizes == [4, 2, 1]


@pytest.mark.parametrize("good_slices, is_saved", [(0, False), (2, False), (2, True)])
def test_a_chunk_that_runs_out_of_memory_is_halved(
    good_slices, is_saved, four_slots, monkeypatch, tmp_path
):
    expected, path = jaxeda.solve(TRAP, UMDA, **JOB), tmp_path / "job" if is_saved else None
    sizes = failing(monkeypatch, "__call__", lambda slots, calls: slots > 2 and calls > good_slices)
    chex.assert_trees_all_equal(jaxeda.solve(TRAP, UMDA, checkpoint=path, **JOB), expected)
    assert sizes.count(4) == good_slices + 1 and set(sizes) == {4, 2}


def test_a_chunk_is_freed_before_the_next_and_at_the_end(four_slots, monkeypatch):
    def held(slots):
        return sum(array.shape[:1] == (slots,) for array in jax.live_arrays())

    def advance(self, *args):
        counts.append((self.size, held(4)))
        chunk = original(self, *args)
        if len(counts) == 2:
            raise jax.errors.JaxRuntimeError(str(FULL))
        return chunk

    gc.collect()
    counts, original, before = [], Fused.__call__, (held(4), held(2))
    monkeypatch.setattr(Fused, "__call__", advance)
    jaxeda.solve(TRAP, UMDA, **JOB)
    assert counts[1][1] > before[0] and counts[2] == (2, before[0])
    assert (held(4), held(2)) == before


def test_runs_that_have_ended_are_not_done_again(four_slots, monkeypatch):
    def noting(self, orders, *rest):
        begun.extend(orders[orders[:, 2] == START, 0])
        return advance(self, orders, *rest)

    begun, advance = [], Fused.__call__
    monkeypatch.setattr(Fused, "__call__", noting)
    failing(monkeypatch, "__call__", lambda slots, _: slots > 2 and len(begun) > 4)
    assert (jaxeda.solve(TRAP, UMDA, **JOB).generations == 12).all()
    assert begun == [0, 1, 2, 3, 4, 5, 6, 4, 5, 6]


@pytest.mark.parametrize("method", ["__init__", "__call__"])
@pytest.mark.parametrize(
    "error, chunk_size, tried",
    [(FULL, None, [4, 2, 1]), (FULL, 4, [4]), (RuntimeError("INTERNAL"), None, [4])],
)
def test_errors_that_no_smaller_chunk_mends_are_raised(
    method, error, chunk_size, tried, four_slots, monkeypatch
):
    sizes = failing(monkeypatch, method, lambda *_: True, error)
    with pytest.raises(type(error), match=str(error)):
        jaxeda.solve(TRAP, UMDA, chunk_size=chunk_size, **JOB)
    assert sizes == tried


def test_a_python_objective_is_not_called_again_for_want_of_memory():
    def objective(x):
        calls.append(x)
        raise FULL

    calls = []
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jaxeda.solve(problems.from_python(objective, 8), UMDA, seeds=4)
    assert len(calls) == 1


class Gpu:
    platform = "gpu"

    def __init__(self, in_use):
        self.memory_stats = lambda: {"bytes_limit": 2**33, "bytes_in_use": in_use}


def test_memory_in_use_is_not_counted_on(monkeypatch):
    def slots(*in_use):
        devices = [Gpu(used) for used in in_use]
        return sizing.fit_program(Plan.of(TRAP, UMDA), devices, 10**6, None, None)[0].size

    def program(plan, devices, slots):
        return types.SimpleNamespace(
            size=slots, device_bytes=slots * 2**20, compiler=Compiler(None)
        )

    monkeypatch.setattr(sizing, "Fused", program)
    assert slots(0, 7 * 2**30) == slots(7 * 2**30, 0) < 2**10 < slots(0, 0) < 2**13
    with pytest.raises(ValueError, match=r"One run needs .* 0\.0 are available"):
        slots(2**33)


@pytest.mark.parametrize("platform", ["gpu", "cpu"])
def test_no_job_is_refused_where_the_memory_is_unknown(platform, monkeypatch):
    """A GPU may have no statistics, and Windows has no `sysconf`."""
    device = Gpu(0)
    device.platform, device.memory_stats = platform, lambda: None
    huge = types.SimpleNamespace(size=1, device_bytes=2**36, compiler=Compiler(None))
    monkeypatch.delattr("os.sysconf")
    monkeypatch.setattr(sizing, "_run_bytes", lambda plan: 2**36)
    monkeypatch.setattr(sizing, "Fused", lambda *_: huge)
    assert sizing.fit_program(Plan.of(TRAP, UMDA), [device], 8, None, None) == (huge, 1)


def test_a_portfolio_is_sized_for_all_its_members():
    problem = problems.from_function(jnp.sum, jaxeda.Encoding.categorical(16, 100))
    pairwise = 40 * 1600**2
    assert pairwise < jaxeda.Auto().sizes(problem.context).working_bytes < 1.1 * pairwise
    assert pairwise < sizing._run_bytes(Plan.of(problem, jaxeda.Auto())) < 1.1 * pairwise


def test_hosts_with_unequal_numbers_of_devices_are_refused_at_once(monkeypatch):
    devices = [jax.devices()[0], *[types.SimpleNamespace(process_index=1)] * 2]
    monkeypatch.setattr(job, "check_devices", lambda _: devices[:2])
    monkeypatch.setattr(jax, "devices", lambda: devices)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    with pytest.raises(ValueError, match=r"same number of devices, but they have \{0: 1, 1: 2"):
        jaxeda.solve(TRAP, UMDA)


def test_a_problems_own_data_are_not_in_its_way(monkeypatch):
    problem, device = problems.qubo(np.ones((500, 500))), jax.devices()[0]
    monkeypatch.setattr(type(device), "memory_stats", lambda _: {"bytes_in_use": 4 * 500**2})
    assert sizing._free_bytes(Plan.of(problem, UMDA), device) == sizing._memory_bytes(device)


@pytest.mark.parametrize("kind", [jax.errors.JaxRuntimeError, ValueError])
def test_hosts_connect_first_and_keep_their_runs_if_the_gather_fails(kind, four_slots, monkeypatch):
    def allgather(values):
        if slices:
            raise kind("UNKNOWN: Gloo AllGather failed: Connection closed by peer")
        early.append(values)

    expected, early = jaxeda.solve(TRAP, UMDA, **JOB), []
    slices = failing(monkeypatch, "__call__", lambda *_: False)
    devices = [jax.devices()[0], types.SimpleNamespace(process_index=1)]
    monkeypatch.setattr(job, "check_devices", lambda _: devices)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(multihost_utils, "process_allgather", allgather)
    with pytest.warns(RuntimeWarning, match="only 4 of 7 runs.*closed by peer") as warned:
        result = jaxeda.solve(TRAP, UMDA, **JOB)
    assert len(early) == 1 and warned[0].filename == __file__
    chex.assert_trees_all_equal(*jax.tree.map(lambda x: x[::2], (result, expected)))
    assert (result.evaluations[1::2] == 0).all() and (result.status[1::2] == Status.TIME).all()


def test_only_a_callback_asks_for_the_cpu_back_end(monkeypatch):
    def local_devices(backend):
        raise RuntimeError(f"Unknown backend {backend}. Available backends are ['cuda']")

    monkeypatch.setattr(jax, "local_devices", local_devices)
    problem = problems.from_python(sum, 5)
    assert jaxeda.solve(problem, UMDA).best_fitness == 5
    with pytest.raises(RuntimeError, match="JAX_PLATFORMS=cuda,cpu"):
        jaxeda.run(jax.random.key(0), problem, UMDA)
