"""Violations and repairs, from files and from users' functions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import problems
from tests import reference

PROFITS = np.arange(1, 25, dtype=np.int32)
UMDA = jaxeda.UMDA(population_size=200, elitist=True, margin=0.04)


def keep_first_three(x):
    return x * (x.cumsum() <= 3)


@pytest.mark.parametrize("build", [problems.from_function, problems.from_python])
def test_a_search_that_starts_infeasible(build):
    """About one point in 7,000 is feasible, and the objective pulls the other way."""
    problem = build(lambda x: x @ PROFITS, 24, optimum=69, violation=lambda x: x.sum() - 3)
    result = jaxeda.solve(problem, UMDA, seeds=4, history=30, max_generations=60)
    assert result.success.all() and result.feasible.all() and (result.best_fitness == 69).all()
    assert not result.history.feasible[:, 0].any() and result.history.feasible[:, -1].all()

    with pytest.warns(RuntimeWarning, match="No run found a feasible point"):
        early = jaxeda.solve(problem, UMDA, seeds=4, history=30, max_generations=1, target=0)
    assert not early.success.any() and not early.feasible.any()
    unknown = problem.calls_python  # It is not called at infeasible points.
    expected = -np.inf if unknown else early.best_bits @ PROFITS
    np.testing.assert_array_equal(early.best_fitness, expected)
    np.testing.assert_array_equal(early.violation, early.best_bits.sum(1) - 3)
    assert early.best_run().violation == early.violation.min()
    assert early.summary().fitness_quantiles[1.0] < 0


def test_a_repair_is_applied_to_every_evaluated_point():
    seen = []

    def profit(x):
        seen.append(x.sum())
        return x @ PROFITS

    in_python = problems.from_python(profit, 24, dtype=int, repair=keep_first_three)
    in_jax = problems.from_function(lambda x: x @ PROFITS, 24, repair=keep_first_three)
    first, second = (jaxeda.solve(p, UMDA, max_generations=5) for p in (in_python, in_jax))
    assert len(seen) == 1000 and max(seen) == 3 == first.best_bits.sum()
    np.testing.assert_array_equal(first.best_bits, second.best_bits)


def test_constraints_add_up_and_pass_through_a_scramble(key):
    sack, x = problems.knapsack([1] * 6, [2] * 6, 5), reference.all_points(6)
    both = problems.constrain(sack, lambda x, c: [x[0] - c, x[1] == 1, -7], args=(0.5,))
    expected = np.maximum(2 * x.sum(1) - 5, 0) + x[:, 0] / 2 + x[:, 1]
    np.testing.assert_array_equal(both.violation(x), expected)
    hidden = problems.scramble(problems.constrain(sack, repair=keep_first_three), 9)
    scored = hidden.for_program().assess(key, jaxeda.bits.pack(x), True)
    inner = reference.apply_maps(hidden.maps, np.array(jaxeda.bits.unpack(scored.points)))
    np.testing.assert_array_equal((inner ^ hidden.flips).sum(1), scored.score.fitness)
    assert scored.score.fitness.max() == 3


def test_nan_and_tiny_violations_are_infeasible():
    problem = problems.from_python(sum, 2, violation=lambda x: [0, 1e-300, np.nan, -1][x @ [2, 1]])
    assert (problem.violation(reference.all_points(2)) > 0).tolist() == [False, True, True, False]


def test_tell_takes_violations(key):
    algorithm, bits = jaxeda.UMDA(population_size=4), reference.all_points(2)
    state = algorithm.init(key, 2, constrained=True)
    state = algorithm.tell(key, state, bits, [1, 2, 9, np.nan], [[0, 0], [-1, 0], [0, 3], [0, 0]])
    assert (state.best_fitness, state.feasible) == (2, True)
    assert state.params.probabilities.tolist() == [0, 0.5]
    with pytest.raises(ValueError, match="constrained=True"):
        algorithm.tell(key, algorithm.init(key, 2), bits, np.ones(4), np.ones(4))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"violation": lambda x: None}, "returned None"),
        ({"violation": lambda x: 1 if x[0] else 0}, "cannot trace violation"),
        ({"repair": lambda x: x[1:]}, "must return 3 bits"),
        ({"repair": 3}, "must be a function"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(TypeError, match=message):
        jaxeda.maximize(jnp.sum, 3, **options)


def test_noise_is_fresh_for_every_evaluation(key):
    problem = problems.from_function(lambda k, x: jax.random.normal(k) + x[0], 2, noisy=True)
    ones = np.ones((3000, 2))
    first, second = (problem.evaluate(ones, k) - 1 for k in jax.random.split(key))
    assert len(np.unique([first, second])) > 5990
    reference.assert_standard_normal(np.array([first.sum(), first @ second]) / np.sqrt(3000))
    with pytest.raises(TypeError, match="noisy"):
        problem.evaluate(ones)

    result = jaxeda.maximize(
        lambda k, x: jax.random.normal(k), 2, noisy=True, algorithm=UMDA, seeds=4, history=100
    )
    reference.assert_standard_normal(result.history.mean_fitness.ravel() * np.sqrt(200))
    assert len(np.unique(result.history.mean_fitness)) > 395
