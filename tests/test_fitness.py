"""The fitness rules, targets and counters, at the edges of their types."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import problems
from jaxeda._core import fitness_rules
from jaxeda._core.counter import Counter
from jaxeda.loop.limits import Target

UMDA = jaxeda.UMDA(population_size=200)


@pytest.mark.parametrize(
    "dtype, ascending",
    [
        (np.int32, [-(2**31), -1, 0, 2**24, 2**24 + 1, 2**31 - 1]),
        (np.uint32, [0, 1, 2**31, 2**32 - 1]),
        (np.int8, [-128, 0, 127]),
        (np.float32, [-np.inf, -1.5, -1e-30, 0, 1e-30, 1, 1.0000001, np.inf]),
        (jnp.bfloat16, [-2, -1, 0, 1, np.inf]),
    ],
)
def test_rank_keys_keep_the_order(dtype, ascending):
    values = jnp.asarray(np.array(ascending, dtype))
    assert (np.diff(np.asarray(fitness_rules.rank_keys(values, "max"), np.int64)) > 0).all()
    assert (np.diff(np.asarray(fitness_rules.rank_keys(values, "min"), np.int64)) < 0).all()


def test_zeros_of_either_sign_tie():
    assert len(set(fitness_rules.rank_keys(jnp.array([0.0, -0.0]), "max").tolist())) == 1


def test_large_integers_rank_exactly():
    result = jaxeda.maximize(lambda x: 2**30 + x.sum(), 30, algorithm=UMDA)
    assert result.best_fitness.tolist() == [2**30 + 30] and result.best_fitness.dtype == np.int32


def test_x64_ranks_tiny_differences_and_counts_in_int64(x64, key):
    result = jaxeda.maximize(lambda x: 1 + 1e-12 * x.sum(), 20, algorithm=UMDA, history=2)
    assert result.best_bits.all() and result.best_bits.dtype == np.int32
    assert result.best_fitness.dtype == result.history.mean_fitness.dtype == np.float64
    result = jaxeda.run(key, problems.trap(5), UMDA, max_generations=10**9)
    assert result.success and result.evaluations.dtype == result.generations.dtype == np.int64


def test_the_worst_integer_is_valid_and_beats_a_missing_value(key):
    algorithm = jaxeda.UMDA(population_size=2)
    state = algorithm.tell(key, algorithm.init(key, 1, dtype=np.uint8), [[0], [1]], [np.nan, 0])
    assert state.best_bits.tolist() == [1] and state.params.probabilities.tolist() == [1]


@pytest.mark.parametrize(
    "dtype, fitness, message",
    [
        (np.float32, [0, 2**24 + 1], "float32 cannot hold 16777217.*wider dtype.*x64"),
        (np.float32, [0, 1e39], r"float32 cannot hold 1e\+39"),
        (np.int32, [0, 2**31], "int32 cannot hold 2147483648"),
        (np.int32, [0, 10**30], "int32 cannot hold 1000"),
        (np.int32, [0, 0.5], "int32 cannot hold 0.5"),
        (np.float32, [0, None], "real numbers, got None"),
        (np.float64, [0, 0], "needs x64"),
    ],
)
def test_tell_refuses_what_it_would_change(key, dtype, fitness, message):
    algorithm = jaxeda.UMDA(population_size=2)
    with pytest.raises((TypeError, ValueError), match=message):
        algorithm.tell(key, algorithm.init(key, 1, dtype=dtype), [[0], [1]], fitness)


@pytest.mark.parametrize(
    "dtype, sense, target, expected",
    [
        (np.int32, "max", 19.5, 20),
        (np.int32, "min", 19.5, 19),
        (np.int32, "max", 2**24 + 1, 2**24 + 1),
        (np.int32, "max", 1e18, None),
        (np.int32, "min", 1e18, 2**31 - 1),
        (np.int32, "min", np.inf, None),
        (np.int32, "min", -np.inf, None),
        (np.uint8, "max", 256, None),
        (np.uint8, "min", -1, None),
        (np.float32, "max", 0.1, np.float32(0.1)),
        (np.float32, "max", np.inf, None),
    ],
)
def test_targets_mean_the_same_on_the_host_and_traced(dtype, sense, target, expected):
    problem = problems.from_function(lambda x: x[0].astype(dtype), 1, sense)
    for made in (Target.of(target, problem), jax.jit(Target.of)(target, problem)):
        assert (made.value if made.enabled else None) == expected
        assert made.value.dtype == dtype


def test_counters_carry_and_saturate():
    count = Counter.of(2**32 - 5) + 12
    assert jax.device_get(count).to_int() == 2**32 + 7
    assert count.to_int() == 2**31 - 1
    assert (count - Counter.of(2**32 - 1)).to_int() == 8


def test_a_state_counts_past_int32(key):
    problem = problems.onemax(30)
    state = jaxeda.init(key, problem, UMDA)
    state = state.replace(record=state.record.replace(evaluations=Counter.of(2**32 - 1)))
    record = jax.device_get(jaxeda.step(key, state, problem, UMDA)[0].record)
    assert record.evaluations.to_int() == 2**32 + 199
    assert 2**32 <= record.evaluations_to_best.to_int() <= 2**32 + 199


def test_run_refuses_a_budget_it_cannot_count(key):
    with pytest.raises(ValueError, match="more than run can count"):
        jaxeda.run(key, problems.onemax(30), UMDA, max_evaluations=2**32)
