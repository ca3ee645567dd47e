"""What every algorithm promises. Most tests share one compiled program for each algorithm."""

import pickle
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import jaxeda
from jaxeda import Status, problems
from tests import reference

N, SIZE, SEEDS = 10, 64, 8
POINTS = reference.all_points(N)
ONES = POINTS.sum(1).astype(np.float32)


def lookup(table, sense="max", optimum=None):
    """Any function of ten bits, as data."""

    def f(x, table):
        return table[x @ (1 << np.arange(N)[::-1])]

    return problems.from_function(f, N, sense, (np.asarray(table, np.float32),), optimum)


@pytest.fixture
def algorithm(make_algorithm):
    return make_algorithm(population_size=SIZE, margin=0.05)


@pytest.fixture
def solve(algorithm):
    def solve(problem, algorithm=algorithm, seeds=SEEDS, **options):
        options = {"max_generations": 40, "history": 40, "keep_state": True} | options
        return jaxeda.solve(problem, algorithm, seeds=seeds, chunk_size=SEEDS, **options)

    return solve


@pytest.mark.parametrize("sense, bit", [("max", 1), ("min", 0)])
def test_values_keep_the_users_sign(solve, sense, bit):
    result = solve(lookup(ONES + 5, sense), target=5 + N * bit)
    assert (result.best_bits == bit).all() and (result.best_fitness == 5 + N * bit).all()
    assert result.success.all() and (result.status == Status.TARGET).all()
    history = result.history
    assert (np.diff(history.best_fitness) * (2 * bit - 1) >= 0).all()
    np.testing.assert_array_equal(history.best_fitness[:, -1], result.best_fitness)
    reference.assert_standard_normal((history.mean_fitness[:, 0] - 10) / np.sqrt(N / 4 / SIZE))


@pytest.mark.parametrize("sense", ["max", "min"])
def test_nan_ranks_last_and_is_counted(solve, sense):
    sign = 1 if sense == "max" else -1
    result = solve(lookup(np.where(POINTS[:, 0], np.nan, sign * ONES), sense))
    assert (result.best_bits == [0] + [1] * (N - 1)).all()
    assert (result.invalid_evaluations > 0).all()
    assert (result.invalid_evaluations < result.evaluations / 3).all()
    assert np.isfinite(result.history.mean_fitness).all()


def test_ranks_are_all_that_matters(solve):
    plain, shifted = solve(lookup(ONES)), solve(lookup(ONES - 1000))
    chex.assert_trees_all_equal(plain.state.params, shifted.state.params)
    np.testing.assert_array_equal(plain.evaluations_to_best, shifted.evaluations_to_best)


def test_runs_stop_at_the_target_and_then_stop_changing(solve):
    result = solve(lookup(ONES, optimum=N), max_generations=10**9)
    assert result.success.all() and len(set(result.generations)) > 1
    np.testing.assert_array_equal(result.generations, result.generation_of_best + 1)
    np.testing.assert_array_equal(result.evaluations, SIZE * result.generations)
    np.testing.assert_array_equal(
        (result.evaluations_to_best - 1) // SIZE, result.generation_of_best
    )
    spent = np.minimum(SIZE * np.arange(1, 41), result.evaluations[:, None])
    np.testing.assert_array_equal(result.history.evaluations, spent)


def test_the_budget_is_whole_generations_and_never_exceeded(solve):
    result = solve(lookup(ONES, optimum=N), max_evaluations=3 * SIZE + 9, target=np.inf)
    assert (result.evaluations == 3 * SIZE).all() and (result.status == Status.BUDGET).all()
    assert not result.success.any() and not result.has_target.any()
    assert (solve(lookup(ONES), max_evaluations=10**6, max_generations=2).generations == 2).all()
    with pytest.raises(ValueError, match="max_evaluations is 5, but one generation takes 64"):
        solve(lookup(ONES), max_evaluations=5)


def test_one_short_of_the_optimum_is_no_success(solve):
    result = solve(lookup(1_000_009 + ONES, optimum=1_000_020))
    assert (result.best_fitness == 1_000_019).all() and not result.success.any()


def test_constant_fitness(solve):
    result = solve(lookup(0 * ONES))
    assert (result.evaluations_to_best == 1).all() and (result.best_fitness == 0).all()
    chex.assert_tree_all_finite(result.state.params)


def test_a_seed_is_the_same_run_alone_in_any_batch_and_step_by_step(solve, algorithm):
    problem = lookup(np.random.default_rng(0).integers(0, 1000, 2**N))
    seeds = [7, 2**32 - 1, 0, 3, 4, 5, 6, 1, 2, 9, 0]
    batch = solve(problem, seeds=seeds, max_generations=30).replace(seed=None)
    np.testing.assert_array_equal(problem.evaluate(batch.best_bits), batch.best_fitness)
    assert len(set(batch.evaluations_to_best)) > 5
    for index, key in [
        (1, jax.random.key(2**32 - 1)),
        (2, jax.random.PRNGKey(0)),
        (10, jax.random.key(0)),
    ]:
        alone = jaxeda.run(key, problem, algorithm, max_generations=30, history=40, keep_state=True)
        chex.assert_trees_all_close(jax.tree.map(lambda x, i=index: x[i], batch), alone)

    state = jaxeda.run(
        key, problem, algorithm, max_generations=10, history=40, keep_state=True
    ).state
    for generation in range(10, 30):
        state = pickle.loads(pickle.dumps(state))
        state, info = jaxeda.step(jax.random.fold_in(key, generation), state, problem, algorithm)
    chex.assert_trees_all_equal(state, alone.state)
    assert (info.evaluations, info.best_fitness) == (30 * SIZE, alone.best_fitness)


def test_step_keeps_the_states_types_and_init_evaluates_nothing(key, algorithm):
    state = jaxeda.init(key, lookup(ONES), algorithm)
    assert (state.evaluations, state.generations, state.best_fitness) == (0, 0, -np.inf)
    after, _ = jaxeda.step(key, state, lookup(ONES), algorithm)
    assert jax.tree.map(jax.typeof, after) == jax.tree.map(jax.typeof, state)


def test_instances_with_no_valid_point_harm_no_others(solve):
    tables = ONES, np.nan * ONES, np.full(2**N, -np.inf), -ONES
    with pytest.warns(RuntimeWarning, match="16 of 32 runs found no valid point"):
        result = solve(problems.stack(map(lookup, tables)), target=[N, 0, -np.inf, 0])
    assert result.best_run().best_fitness.tolist() == [N, -np.inf, -np.inf, 0]
    assert (result.status[1:3] == Status.NO_VALID_POINT).all() and result.success[::3].all()
    np.testing.assert_array_equal(result.invalid_evaluations[1:3], result.evaluations[1:3])
    alone = solve(lookup(-ONES), target=0)
    np.testing.assert_array_equal(result.evaluations_to_best[3], alone.evaluations_to_best)


def test_starting_points_are_evaluated_first(solve):
    needle = lookup(np.arange(2**N) == 77)
    result = solve(needle, initial_bits=POINTS[[5, 77, 9]], max_generations=3)
    assert (result.best_bits == POINTS[77]).all() and (result.evaluations_to_best == 2).all()
    for wrong, message in [
        (POINTS[:3, 1:], "10 bits along its last axis"),
        (2 * POINTS[:3], "only 0 and 1"),
        (POINTS[:65], "65 rows, more than population_size, 64"),
    ]:
        with pytest.raises(ValueError, match=message):
            solve(needle, initial_bits=wrong)


def test_new_rates_limits_and_data_compile_nothing(solve, algorithm, compilations):
    solve(lookup(ONES))
    compilations.clear()
    means = [
        solve(lookup(ONES + 1), algorithm.replace(margin=margin), max_generations=20 + i)
        .history.mean_fitness[:, -1]
        .mean()
        for i, margin in enumerate([0, 0.2, 0.5])
    ]
    assert means[0] > means[1] > means[2] and not compilations


def test_rates_vmap_and_sizes_do_not(key, make_algorithm):
    def last_mean(margin):
        algorithm = make_algorithm(population_size=SIZE, margin=margin)
        return jaxeda.run(
            key, lookup(ONES), algorithm, max_generations=9, history=9
        ).history.mean_fitness[-1]

    assert (np.diff(jax.vmap(last_mean)(jnp.array([0, 0.2, 0.5]))) < 0).all()
    with pytest.raises(TypeError, match="population_size shapes the compiled program"):
        jax.vmap(lambda size: make_algorithm(population_size=size))(jnp.array([10, 20]))


def test_trap_results_are_what_the_problem_says(make_algorithm):
    problem = problems.trap(20)
    result = jaxeda.solve(
        problem, make_algorithm(population_size=333), seeds=32, target=17, max_generations=30
    )
    assert len(set(result.generations)) > 1
    np.testing.assert_array_equal(
        reference.block_sum(result.best_bits, [4, 3, 2, 1, 0, 5]), result.best_fitness
    )
    np.testing.assert_array_equal(result.success, result.best_fitness >= 17)


def test_one_bit_and_a_population_of_two(make_algorithm):
    algorithm = make_algorithm(population_size=2)
    if isinstance(algorithm, jaxeda.FDA):
        algorithm = algorithm.replace(subsets=[[0]])
    result = jaxeda.solve(problems.onemax(1), algorithm, seeds=16, keep_state=True)
    assert (result.generations == 1).all()  # One selected point leaves nothing else to sample.
    np.testing.assert_array_equal(
        result.status, np.where(result.success, Status.TARGET, Status.CONVERGED)
    )
    assert set(result.best_fitness) == {0, 1}


def test_ask_and_tell(key, algorithm):
    state = algorithm.init(key, N, sense="min", initial_bits=POINTS[-1:])
    for generation in range(20):
        ask_key, tell_key = jax.random.split(jax.random.fold_in(key, generation))
        bits, state = algorithm.ask(ask_key, state)
        assert bits.shape == (SIZE, N) and bits.dtype == np.int32
        assert generation or bits[0].all()
        fitness = np.asarray(bits).sum(1) / 3
        fitness[::8] = np.nan
        state = algorithm.tell(tell_key, state, np.asarray(bits), fitness)
    assert state.best_bits.tolist() == [0] * N and state.best_fitness == 0
    assert (state.evaluations, state.invalid_evaluations) == (20 * SIZE, 20 * 8)
    assert algorithm.model.log_prob(state.params, state.best_bits) > -N * np.log(2)
    with pytest.raises(ValueError, match="exactly 64 rows"):
        algorithm.tell(key, state, bits[1:], fitness[1:])


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators_without_callbacks(make_algorithm, platform):
    keys, algorithm = jax.random.split(jax.random.key(0), 4), make_algorithm(population_size=2000)
    for problem in (lookup(ONES), problems.scramble(problems.spin_glass(3), 4)):
        batch = jax.vmap(lambda key, p=problem: jaxeda.run(key, p, algorithm, history=True))
        module = export.export(jax.jit(batch), platforms=[platform])(keys).mlir_module()
        assert "stablehlo.while" in module
        assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|outfeed)", module)
