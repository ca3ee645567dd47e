"""Answers are those of exact arithmetic, at any scale, with nothing turned on."""

import math
from fractions import Fraction

import dimod
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxeda
from jaxeda import Encoding, problems
from jaxeda._core.scatter import scatter_sum
from jaxeda.integrations import DimodSampler
from jaxeda.problems.functions.probes import answers_hold
from tests import reference

N = 8
X = reference.all_points(N)
EVERY_POINT = {"algorithm": jaxeda.RandomSearch(population_size=256), "initial_bits": X}
ONCE = EVERY_POINT | {"max_generations": 1}
UMDA = jaxeda.UMDA(population_size=64, margin=0.05)
fractions = np.vectorize(Fraction, [object])


def assert_is_best(result, exact, sense="max"):
    """`exact` has the value of each of `X`, in Python's integers or fractions."""
    best = max(exact) if sense == "max" else min(exact)
    assert exact[(result.best_bits[0] == X).all(1).argmax()] == best
    value = result.best_fitness.item()
    assert value == best if isinstance(best, int) else math.isclose(value, best, rel_tol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_whole_functions_never_wrap(seed):
    rng = np.random.default_rng(seed)
    v = rng.integers(1, 10 ** rng.integers(5, 9), N) * 3
    exact = ((2 * X - 1).astype(object) @ v.astype(object)) ** 2
    assert_is_best(jaxeda.minimize(lambda x: ((2 * x - 1) @ v) ** 2, N, **ONCE), exact, "min")
    wide = v * 10 ** rng.integers(4, 9)
    result = jaxeda.maximize(lambda x, w: x @ w, N, args=(wide,), **ONCE)
    assert_is_best(result, X.astype(object) @ wide.astype(object))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_float_functions_never_tie(kind, seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-20, 20)
    w, offset = kind(scale * rng.normal(size=N)), scale * 10 ** rng.uniform(3, 12)
    exact = X.astype(object) @ fractions(np.asarray(w, float)) + Fraction(offset)
    assert_is_best(jaxeda.maximize(lambda x: offset + x @ w, N, **ONCE), exact)


WIDE = np.array([3 * 10**9, 2**32])


@pytest.mark.parametrize(
    "f, value",
    [
        (lambda x: x[0] * WIDE[0], 3 * 10**9),
        (lambda x: x[0] * 10**10, 10**10),
        (lambda x: x @ WIDE + 10**10, WIDE.sum() + 10**10),
        (lambda x: jax.debug.callback(len, x) or x @ WIDE, WIDE.sum()),
        (lambda x: 0 * jax.random.normal(jax.random.key(0)) + 1234567890.5 + x.sum(), 1234567892.5),
        (lambda x: x @ pd.Series(WIDE[::-1]).to_numpy(), WIDE.sum()),
        (lambda x: jnp.asarray(WIDE.astype(np.uint64))[x[0]], 2**32),
        (jax.jit(lambda x: (x * 2 ** np.array([1, 40])).sum()), 2**40 + 2),
        (lambda x: jax.lax.fori_loop(0, 3, lambda i, c: c * 2000 * x[0], jnp.int32(1)), 8 * 10**9),
        (lambda x: Encoding(k=range(0, 8 * 10**9, 2 * 10**9)).decode(x)["k"], 4 * 10**9),
        (lambda x: Encoding(k=[0.5, 1, 2**24 + 1, 2]).decode(x)["k"], 2**24 + 1),
        (lambda x: Encoding(k=[0, 1, *WIDE]).decode(x)["k"], 3 * 10**9),
    ],
)
def test_wide_numbers_are_exact_and_run_refuses_them(f, value, key):
    problem = problems.from_function(f, 2)
    assert problem.evaluate([1, 1]).item() == value
    with pytest.raises(ValueError, match="x64"):
        jax.jit(lambda problem: jaxeda.run(key, problem, UMDA))(problem)


def test_a_function_and_its_users_own_jit_keep_their_precisions():
    """JAX reuses its copy of a NumPy array, whichever mode made that."""
    w = np.array([1e9 + 0.25, 0.5])
    f = jax.jit(lambda x: x @ w)
    assert f(np.ones(2, int)) == 1e9
    assert problems.from_function(lambda x: f(x) - 1e9 * x[0], 2).evaluate([1, 1]) == 0.75
    assert jax.jit(lambda x: x @ w)(np.ones(2, int)).dtype == np.float32


def test_widening_keeps_loops_branches_scatters_and_random_draws():
    w = jnp.linspace(0.5, 1.5, N)

    def small(x):
        looped = jax.lax.scan(lambda c, t: (c + t, c), jnp.float32(0), jax.nn.relu(w * x))[0]
        branch = jax.lax.cond(x[0] > 0, lambda: w[0], lambda: w[1])
        drawn = jax.random.normal(jax.random.key(1), (N,)) @ x.astype(jnp.float32)
        solved = jnp.linalg.solve(2 * jnp.eye(N), w)[jnp.argmax(x)]
        return looped + branch + drawn + solved + jnp.zeros(2).at[x].add(w)[1]

    problem = problems.from_function(lambda x: small(x) + 2.0**30, N)
    assert problem.needs_x64
    np.testing.assert_allclose(problem.evaluate(X) - 2**30, jax.jit(jax.vmap(small))(X), atol=1e-5)


def test_an_answer_that_64_bits_do_not_confirm_is_sought_again(tmp_path):
    w = np.linspace(0.5, 1.5, N)
    problem = problems.from_function(lambda x: 1e9 - 1e8 * (x.sum() - 3) ** 2 + x @ w, N)
    exact = 10**9 - 10**8 * (X.sum(1).astype(object) - 3) ** 2 + X.astype(object) @ fractions(w)
    assert not problem.needs_x64
    sparse_ones = problems.from_function(
        lambda x: 1e9 - 1e8 * (x.sum() - 2) ** 2 + x[100:].sum(), 200
    )
    assert not answers_hold(sparse_ones, np.eye(200, dtype=np.int32)[:2].sum(0, np.int32)[None])
    for _ in range(2):  # The second call finds the checkpoint of the job in 64 bits.
        assert_is_best(jaxeda.solve(problem, checkpoint=tmp_path / "job", **ONCE), exact)


def test_a_job_that_was_cut_short_is_not_done_again_but_gets_true_values():
    w, calls = np.linspace(0.5, 1.5, N), []
    problem = problems.from_function(lambda x: 1e9 - 1e8 * (x.sum() - 3) ** 2 + x @ w - 1e9, N)
    options = {"max_evaluations": 10**12, "callback": lambda _: calls.append(0) or len(calls) == 1}
    result = jaxeda.solve(problem, EVERY_POINT["algorithm"], **options)
    assert result.best_bits.sum() == 3 and result.status == jaxeda.Status.TIME
    assert result.best_fitness == pytest.approx(result.best_bits @ w, abs=1e-6)


def test_functions_are_widened_with_x64_on_and_refused_near_its_limit(request):
    with pytest.raises(ValueError, match=r"pass 2\^62"):
        problems.from_function(lambda x: ((2 * x - 1) @ (np.arange(N) * 10**9)) ** 2, N)
    request.getfixturevalue("x64")
    assert problems.from_function(lambda x: (x * 10**9) @ x, N).evaluate(X[-1]) == N * 10**9
    assert problems.from_function(lambda x: 1e9 + x.mean(), N).evaluate(X[1]) == 1e9 + 1 / N


def test_feasibility_is_exact():
    result = jaxeda.maximize(jnp.sum, N, violation=lambda x: 1e12 * x.sum() - (3e12 - 1), **ONCE)
    assert result.best_fitness == 2
    weights = np.array([1e7 + 0.4, 1e7 + 0.4, 0.5, 0, 0, 0, 0, 0])
    result = jaxeda.maximize(jnp.sum, N, violation=lambda x: x @ weights - 2e7, **ONCE)
    assert result.feasible.all() and result.best_fitness == 7 and result.best_bits[0, 2] == 1
    sack = problems.knapsack(np.ones(N), np.pi * weights, np.pi * 2e7)
    assert jaxeda.solve(sack, **ONCE).best_fitness == 7


def test_what_32_bits_serve_stays_in_them():
    rng = np.random.default_rng(0)
    q, costs = rng.normal(size=(300, 300)), np.diag(rng.random(N))
    served = [
        problems.qubo(q, offset=10),
        problems.qubo(sparse.random_array((3000, 3000), density=0.002, rng=0)),
        problems.qubo(20 * (1 - 2 * np.eye(N)) + costs),
        problems.qubo(np.diag([2.0**20, 0.5, -1.5])),
        problems.maxcut(np.triu(abs(q))),
        problems.qubo(np.sign(q[:30, :30]) * np.exp(2 * q[30:60, :30])),
        problems.ising(np.triu(np.outer(q[0, :12], q[0, :12]), 1)),
        problems.knapsack(rng.lognormal(size=100), rng.random(100), 9),
        problems.from_function(lambda x: jnp.tanh(q[:N, :N] @ x).sum(), N),
        problems.from_function(lambda x: x @ costs @ x - 1e6 * (x.sum() - 3) ** 2, N),
        problems.from_function(lambda x: jnp.nan_to_num(jnp.log(x.sum())), N),
        problems.from_function(
            lambda x: -jnp.log(1 - jax.nn.sigmoid(3.0 * x.sum()).clip(0, 1 - 1e-7)), N
        ),
        problems.from_function(
            lambda x: jnp.where(x @ (np.arange(N) / 10) <= 0.9, x.sum(), 0.0), N
        ),
        problems.from_function(lambda key, x: x.sum() + jax.random.normal(key), N, noisy=True),
    ]
    assert {problem.dtype for problem in served} == {np.dtype(np.float32)}
    flat_top = problems.from_function(lambda x: jnp.sin(x @ jnp.linspace(-1, 2, 20)), 20)
    assert jaxeda.solve(flat_top, UMDA, seeds=8).best_fitness.dtype == np.float32
    for problem in served[8:11]:
        assert jaxeda.solve(problem, **ONCE).best_fitness.dtype == np.float32


def penalised(rng, kind):
    """Return a QUBO's matrix and offset, with a penalty and a scale drawn over many magnitudes."""
    penalty, scale = 10 ** rng.uniform([0, -30], [9, 20])
    costs, w = np.diag(rng.uniform(0.5, 1.5, N)), rng.integers(1, 30, N)
    if kind == "k of n":
        return scale * (penalty * (1 - 6 * np.eye(N)) + costs), 9 * scale * penalty
    if kind == "offset":
        return scale * rng.normal(size=(N, N)), scale * penalty
    return scale * (penalty * (np.outer(w, w) - 2 * w[:4].sum() * np.diag(w)) - costs), 0


@pytest.mark.parametrize("kind", ["k of n", "offset", "knapsack"])
def test_a_qubo_succeeds_at_its_optimum_alone(kind):
    for seed in range(6):
        q, offset = penalised(np.random.default_rng(seed), kind)
        exact = (X.astype(object) @ fractions(q) * X).sum(1) + Fraction(offset)
        problem = problems.qubo(q, offset=offset, optimum=float(min(exact)))
        result = jaxeda.solve(problem, **ONCE)
        assert_is_best(result, exact, "min")
        second = X[np.argsort(exact)[[1] * 256]]
        assert (
            result.success and not jaxeda.solve(problem, **ONCE | {"initial_bits": second}).success
        )


def test_the_annealer_sees_small_costs_under_a_large_penalty_and_tiny_weights():
    q = 1e6 * (1 - 2 * np.eye(100)) + np.diag(np.linspace(1.5, 0.5, 100))
    result = jaxeda.solve(problems.qubo(q, offset=1e6, optimum=0.5), seeds=2)
    assert result.success.all() and result.best_bits[:, -1].all()
    assert jaxeda.solve(problems.qubo(-np.eye(N) * 1e-50), max_generations=2).best_bits.all()


def test_wide_instances_stack_with_narrow_ones_and_can_be_wrapped():
    q = np.random.default_rng(0).normal(size=(N, N))
    exact = np.einsum("pi,ij,pj->p", X, q, X)
    both = problems.stack([problems.qubo(q), problems.qubo(q, offset=1e9)])
    np.testing.assert_allclose(both.evaluate([X, X]), [exact, exact + 1e9], rtol=1e-14, atol=1e-14)
    wrapped = problems.shuffle(problems.constrain(both[1], lambda x: x.sum() - N).with_sense("max"))
    assert jaxeda.solve(wrapped, **ONCE).best_fitness.item() == pytest.approx(
        1e9 + exact.max(), 1e-15
    )
    whole = problems.stack([problems.qubo([[2]]), problems.qubo([[2]], offset=2**31 - 1)])
    assert whole.evaluate([1]).tolist() == [2, 2**31 + 1]
    assert problems.ising([[0, 2**30], [0, 0]], [0, -(2**30)]).evaluate([0, 1]) == 2**31
    with pytest.raises(ValueError, match="cut its data to 32"):
        jaxeda.solve(jax.device_put(both))


def test_clauses_may_weigh_up_to_63_bits():
    problem = problems.maxsat([[1], [-1], [2]], [2**61 + 1, 2**61, 3], num_bits=N)
    assert jaxeda.solve(problem, **ONCE).best_fitness.tolist() == [2**61]
    with pytest.raises(ValueError, match="more than 64 bits hold"):
        problems.maxsat([[1], [-1]], [2**62, 2**62])


def test_data_may_change_after_a_problem_is_made():
    profits = np.full(N, 0.5)
    made = (
        problems.knapsack(profits, [1] * N, N),
        problems.from_function(jnp.dot, N, args=(profits,)),
    )
    profits[:] = 0
    assert [problem.evaluate(X[-1]) for problem in made] == [4, 4]


def test_python_values_rank_as_they_were_returned(key):
    modes = set()

    def f(x):
        modes.add(jax.config.jax_enable_x64)
        return 1e9 + x.sum()

    def callback(_):
        modes.add(jax.config.jax_enable_x64)

    problem = problems.from_python(f, N)
    result = jaxeda.solve(problem, UMDA, target=1e9 + N, callback=callback, keep_state=True)
    assert result.best_bits.all() and result.best_fitness == 1e9 + N and modes == {False}
    v = np.full(N, 10**9, np.int32)
    assert problems.from_python(lambda x: float(x @ v), N).evaluate(X[-1]) == 8e9
    two = problems.from_python(lambda x: (1e9 + x.sum(), x.sum()), N, ("max", "min"))
    assert len(jaxeda.solve(two, **ONCE).front()[0]) == N + 1
    assert two.evaluate(X[-1]).tolist() == [1e9 + N, N] and "1000000008" in repr(result)

    state = jax.tree.map(lambda leaf: leaf[0], result.state)
    plain = problems.from_python(lambda x: x.sum() / 3, N)
    assert jaxeda.step(key, state, plain, UMDA)[0].generations == state.generations + 1
    with pytest.raises(ValueError, match="x64"):
        jaxeda.run(key, problem, UMDA, target=1e9 + N)
    with pytest.raises(Exception, match=r"are equal in float32.*x64"):
        jax.block_until_ready(jaxeda.step(key, state, problem, UMDA))
    with pytest.raises(ValueError, match=r"are equal in float32.*x64"):
        UMDA.tell(key, UMDA.init(key, N), X[:64], 1e9 + X[:64].sum(1))


def test_the_dimod_sampler_at_any_scale():
    sampler, rng = DimodSampler(), np.random.default_rng(0)
    one_hot = dimod.generators.combinations(50, 1, strength=1e7)
    one_hot.add_linear_from(enumerate(np.linspace(1.5, 0.5, 50)))
    assert sampler.sample(one_hot, num_reads=2, seed=0).record.energy == pytest.approx([0.5, 0.5])
    numbers = rng.integers(5000, 10_000, 12)
    partition = dimod.BQM(np.zeros(12), np.outer(numbers, numbers), 1e10, "SPIN")
    shifted = partition.copy()
    shifted.offset = 0
    first, second = (sampler.sample(each, seed=0).first for each in (partition, shifted))
    assert first.sample == second.sample
    assert first.energy == dimod.ExactSolver().sample(partition).first.energy


def test_scattered_sums_are_accurate_and_the_same_in_any_order():
    rng = np.random.default_rng(0)
    index = rng.integers(0, 5, 3000)
    values = np.float32(rng.normal(size=(3000, 2)) * 10.0 ** (8 * index - 16)[:, None])
    add = jax.jit(scatter_sum, static_argnums=2)
    exact = [[math.fsum(column) for column in values[index == i].T] for i in range(6)]
    np.testing.assert_allclose(add(values, index, 6), exact, rtol=2e-7)
    np.testing.assert_array_equal(add(values, index, 6), add(values[::-1], index[::-1], 6))


def test_a_models_numpy_arrays_serve_in_both_precisions():
    prior = np.full(N, 0.5)

    class Smoothed:
        def fit(self, key, bits):
            return jax.lax.fori_loop(0, 2, lambda _, p: 0.95 * p + 0.05 * prior, bits.mean(0))

        def sample(self, key, p, count):
            return jax.random.bernoulli(key, p, (count, N))

    algorithm = jaxeda.EDA(Smoothed(), population_size=64)
    for problem in problems.from_python(np.sum, N, optimum=N), problems.onemax(N):
        assert jaxeda.solve(problem, algorithm).success
        assert jax.jit(jnp.sum)(prior).dtype == np.float32


def test_a_partition_of_floats_needs_x64_in_each_form():
    a = np.random.default_rng(0).random(12)
    pairs = np.triu(np.outer(a, a), 1)
    q = np.outer(a, a) - a.sum() * np.diag(a)
    forms = (
        problems.qubo(q),
        problems.qubo(-q, "max"),
        problems.maxcut(pairs),
        problems.ising(-pairs),
    )
    assert all(problem.needs_x64 for problem in forms)
