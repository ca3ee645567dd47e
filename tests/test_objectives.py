"""Users' own functions, in JAX and in Python."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import problems

SMALL = {"algorithm": jaxeda.UMDA(population_size=100), "max_generations": 30}


def test_tiled_scoring_equals_packed_scoring():
    """One key gives one run, whether the objective is built in or written by the user."""
    seen = []

    def alternations(x):
        seen.append((x.dtype, x.shape))
        return jnp.sum(x[1:] != x[:-1])

    options = {"algorithm": jaxeda.UMDA(population_size=2500), "max_generations": 3, "seeds": 2}
    own = jaxeda.maximize(alternations, 40, **options)
    built_in = jaxeda.solve(problems.alternated_bits(40), **options)
    np.testing.assert_array_equal(own.best_bits, built_in.best_bits)
    np.testing.assert_array_equal(own.evaluations_to_best, built_in.evaluations_to_best)
    assert seen == [(np.int32, (40,)), (np.int64, (40,))]


def test_captured_weights_are_taken_as_they_are_at_each_call(compilations):
    weights = np.array([1, -1, 1, -1], np.int32)

    def f(x):
        return weights @ x

    first = problems.from_function(f, 4)
    assert jaxeda.solve(first, **SMALL).best_bits.tolist() == [[1, 0, 1, 0]]
    compilations.clear()
    weights *= -1
    assert jaxeda.maximize(f, 4, **SMALL).best_bits.tolist() == [[0, 1, 0, 1]]
    weights = np.array([1, 1, -1, -1], np.int32)
    assert jaxeda.maximize(f, 4, **SMALL).best_bits.tolist() == [[1, 1, 0, 0]]
    assert jaxeda.solve(first, **SMALL).best_bits.tolist() == [[1, 0, 1, 0]]
    assert not compilations


@pytest.mark.parametrize(
    "make",
    [
        lambda c: lambda x: c * x.sum(),
        lambda c: jax.jit(lambda x, w=np.full(3000, c, np.float32): (w[:3] * x).sum() + w[-1] - c),  # noqa: B008
        lambda c: (
            lambda x: jax.lax.scan(lambda t, b: (t + np.array([c, 0])[0] * b, None), 0.0, x)[0]
        ),
        lambda c: (
            lambda x: jax.pure_callback(
                lambda x: np.float32(c * x.sum()), jnp.float32(0), x, vmap_method="sequential"
            )
        ),
    ],
    ids=["scalar", "inner jit", "inner loop", "callback"],
)
def test_functions_that_differ_deep_inside_share_no_compilation(make):
    for c in (1.0, 1.0000001):
        assert problems.from_function(make(c), 3).evaluate([1, 0, 0]) == pytest.approx(
            c, abs=5e-8, rel=0
        )


def test_two_large_matrices_share_a_compilation_and_are_no_constants(compilations, key):
    rng = np.random.default_rng(0)
    first, second = rng.integers(-9, 9, (2, 2000, 2000)).astype(np.float32)
    options = {"algorithm": jaxeda.UMDA(population_size=32), "max_generations": 2}

    def qubo(x, matrix):
        return x @ jnp.matmul(matrix, x, precision="highest")

    jaxeda.minimize(qubo, 2000, args=(first,), **options)
    compilations.clear()
    result = jaxeda.minimize(lambda x: qubo(x, second), 2000, **options)
    assert result.best_fitness[0] == result.best_bits[0] @ second @ result.best_bits[0]
    compilations.clear()
    jaxeda.minimize(qubo, 2000, args=(second,), **options)
    jaxeda.minimize(lambda x: qubo(x, first), 2000, **options)
    assert not compilations
    problem = problems.from_function(lambda x: qubo(x, first), 2000)
    program = jax.jit(lambda problem: jaxeda.run(key, problem, **options)).lower(problem)
    assert len(program.as_text()) < 10**6


def test_functions_stack_and_are_built_under_vmap(key):
    weights = jnp.array([[1, -1, 2], [-3, 1, -1]])

    def build(w):
        return problems.from_function(lambda x, w: w @ x, 3, args=(w,), optimum=w.clip(0).sum())

    stacked = jaxeda.solve(problems.stack(map(build, weights)), **SMALL)
    mapped = jax.vmap(lambda w: jaxeda.run(key, build(w), **SMALL))(weights)
    assert stacked.best_bits[:, 0].tolist() == mapped.best_bits.tolist() == [[1, 0, 1], [0, 1, 0]]
    assert stacked.success.all() and mapped.success.all()


def test_a_boolean_objective_counts_as_zero_and_one():
    result = jaxeda.maximize(lambda x: x.all(), 4, **SMALL)
    assert result.best_fitness.dtype == np.int32 and result.best_fitness.tolist() == [1]


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda x: 1.0 if x[0] else 0.0, "from_python"),
        (lambda x: np.asarray(x).sum(), "from_python"),
        (lambda x: float(x.sum()), "from_python"),
        (lambda x: np.arange(3)[x == 1].sum(), "from_python"),
        (lambda x: 2 * x, r"one number.*shape \(3,\)"),
        (lambda x: None, "one number.*None"),
        (lambda x: 1j * x.sum(), "real number.*complex64"),
        (problems.onemax(3), "jaxeda.solve"),
    ],
)
def test_objectives_that_cannot_work(f, message):
    with pytest.raises(TypeError, match=message):
        jaxeda.maximize(f, 3)


def test_numbers_that_32_bits_would_change_are_kept():
    problem = problems.from_function(lambda x, w: w @ x, 1, args=(np.array([2**32]),))
    assert problem.evaluate([1]) == 2**32
    problem = problems.from_function(lambda x: 1.0 * x[0], 1, optimum=2**24 + 1)
    assert problem.needs_x64 and problem.optimum == 2**24 + 1


@pytest.mark.parametrize("batched", [False, True])
def test_a_python_objective_sees_counted_rows_only(batched):
    rows = []

    def f(x):
        assert isinstance(x, np.ndarray) and x.dtype == np.int64 and x.ndim == 1 + batched
        rows.extend(np.atleast_2d(x))
        return x.sum(-1) / np.float64(3)

    problem = problems.from_python(f, 12, batched=batched, optimum=4)
    result = jaxeda.solve(problem, jaxeda.UMDA(population_size=50), seeds=5, chunk_size=4)
    assert result.success.all() and len(set(result.generations[:4])) > 1
    assert len(rows) == result.evaluations.sum()


def test_solve_reraises_a_python_objectives_exception():
    error = KeyError("mine")

    def f(x):
        raise error

    with pytest.raises(KeyError) as caught:
        jaxeda.solve(problems.scramble(problems.from_python(f, 4), 2), **SMALL)
    assert caught.value is error


@pytest.mark.parametrize("batched", [False, True])
def test_a_cache_pays_once_and_an_executor_does_the_work(batched):
    seen, threads = [], set()

    def f(x):
        seen.extend(map(bytes, np.atleast_2d(x)))
        threads.add(threading.current_thread().name[:6])
        return x.sum(-1)

    with ThreadPoolExecutor(2, "worker") as pool:
        problem = problems.from_python(f, 12, batched=batched, executor=pool, cache=True)
        cached = jaxeda.solve(problem, seeds=3, **SMALL)
    assert threads == {"worker"} and len(seen) == len(set(seen)) < cached.evaluations.sum()
    plain = jaxeda.solve(problems.from_python(np.sum, 12), seeds=3, **SMALL)
    chex.assert_trees_all_equal(cached, plain)


def test_a_cache_keeps_what_came_before_an_exception():
    seen = []

    def f(x):
        seen.append(bytes(x))
        return 1 / (len(seen) - 40)

    problem = problems.from_python(f, 12, cache=True)
    with pytest.raises(ZeroDivisionError):
        jaxeda.solve(problem, seeds=3, **SMALL)
    jaxeda.solve(problem, seeds=3, **SMALL)
    assert len(seen) == len(set(seen)) + 1


def test_python_objectives_stack_and_share_a_compilation(compilations):
    for scale in (1, 2):
        compilations.clear()
        both = problems.stack(
            problems.from_python(lambda x, c=c: c * x.sum(), 6) for c in (scale, 10 * scale)
        )
        assert jaxeda.solve(both, **SMALL).best_fitness.tolist() == [[6 * scale], [60 * scale]]
    assert not compilations


def test_every_ioh_problem_counts_and_logs_what_we_do(tmp_path):
    ioh = pytest.importorskip("ioh")
    logger = ioh.logger.Analyzer(root=str(tmp_path), folder_name="log")
    counts = []
    for number in ioh.ProblemClass.PBO.problems:
        theirs = ioh.get_problem(number, 2, 16, ioh.ProblemClass.PBO)
        theirs.attach_logger(logger)
        result = jaxeda.solve(problems.from_ioh(theirs), **SMALL).best_run()
        assert result.evaluations == theirs.state.evaluations
        assert result.best_fitness == theirs.state.current_best.y
        assert result.success or not theirs.state.optimum_found
        counts.append(result.evaluations)
        theirs.reset()
    logger.close()
    logs = [json.loads(path.read_text()) for path in tmp_path.glob("log/*.json")]
    assert sorted(log["scenarios"][0]["runs"][0]["evals"] for log in logs) == sorted(counts)
    with pytest.raises(ValueError, match="not over bits"):
        problems.from_ioh(ioh.get_problem(1, 1, 3))


def test_a_large_batch_reaches_python_whole_but_in_pieces_below_100_kib():
    """On one core, JAX can deadlock as it copies a larger argument of a callback."""
    generator, calls = np.random.default_rng(0), []
    weights, bits = generator.integers(-9, 9, 1001), generator.integers(0, 2, (3, 5, 130, 1001))

    def weigh(rows):
        calls.append((rows.dtype, rows.shape))
        return rows @ weights

    problem = problems.from_python(weigh, 1001, batched=True)
    mapped = jax.jit(jax.vmap(jax.vmap(problem.evaluate)))
    np.testing.assert_array_equal(mapped(bits), bits @ weights)
    assert calls == [(np.int64, (3 * 5 * 130, 1001))]
    (callback,) = re.findall(
        r"custom_call @\w*callback.*: \((.*?)\) ->", mapped.lower(bits).as_text()
    )
    sizes = [int(size) for size in re.findall(r"tensor<(\d+)xui8>", callback)]
    assert len(sizes) == callback.count("tensor")
    assert max(sizes) < 100 * 1024 < sum(sizes) / 2
