"""Invalid rows have no weight, and infeasible ones rank by violation whatever their fitness."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxeda
from jaxeda import models
from jaxeda._core.score import Score
from jaxeda.algorithms.search import quadratic
from tests import reference

N, ROWS = 6, 96
REAL = np.array([[1, 1, 0, 1, 0, 1], [1, 0, 0, 1, 1, 0], [1, 1, 1, 0, 0, 0], [1, 0, 0, 1, 0, 1]])


def among_noise(seed, real, values, places, rows=ROWS):
    """Return a batch with `real` at `places`, and elsewhere random rows of invalid fitness."""
    rng = np.random.default_rng(seed)
    bits, fitness = rng.integers(0, 2, (rows, N)), rng.choice([np.nan, -np.inf], rows)
    bits[places], fitness[places] = real, values
    return bits, fitness


class Mean:
    def fit(self, key, bits):
        return bits.mean(0)

    def sample(self, key, params, count):
        return jax.random.bernoulli(key, params, (count, len(params)))


class PackedMean(models.Independent):
    def fit_packed(self, key, data):
        return models.IndependentParams(jaxeda.bits.unpack(data.points).mean(0))


@pytest.mark.parametrize(
    "algorithm",
    [
        jaxeda.UMDA(selection=jaxeda.Tournament(3), replacement=jaxeda.RestrictedTournament()),
        jaxeda.PBIL(
            num_selected=9, selection=jaxeda.Boltzmann(), learning_rate=1, mutation_shift=0
        ),
        jaxeda.EDA(Mean(), elitist=True, distinct=True),
        jaxeda.EDA(PackedMean()),
    ],
)
def test_four_real_rows_give_their_frequencies(key, algorithm):
    algorithm = algorithm.replace(population_size=ROWS)
    state = algorithm.init(key, N)
    state = algorithm.tell(key, state, *among_noise(0, REAL[:0], [], []))
    assert abs(algorithm.ask(key, state)[0].mean() - 0.5) < 0.1  # Five standard errors.
    batches = []
    for seed in 1, 2:
        own = algorithm.tell(key, state, *among_noise(seed, REAL, 7, [3, 40, 41, 95]))
        np.testing.assert_allclose(jax.tree.leaves(own.params)[0], REAL.mean(0), atol=1e-6)
        own = algorithm.tell(key, own, *among_noise(seed, 1 - REAL, [9, 8, 1, 2], [3, 4, 5, 6]))
        batches.append(algorithm.ask(key, own)[0])
    np.testing.assert_array_equal(*batches)


@pytest.mark.parametrize(
    "algorithm",
    [
        jaxeda.PBIL(population_size=ROWS, elitist=True, mutation_probability=1),
        jaxeda.NaturalGradient(optax.adam, population_size=ROWS),
    ],
)
def test_nothing_moves_without_a_valid_row(key, algorithm):
    state = algorithm.tell(key, algorithm.init(key, N), *among_noise(0, REAL, 7, [0, 1, 2, 3]))
    after = algorithm.tell(key, state, *among_noise(1, REAL[:0], [], []))
    chex.assert_trees_all_equal((after.params, after.memory), (state.params, state.memory))
    assert after.invalid_evaluations == 2 * ROWS - 4


@pytest.mark.parametrize(
    "model",
    [
        models.Transformed(models.Tree(pseudo_counts=1)),
        models.BayesianNetwork(max_parents=2, penalty=0.5),
        models.DecisionTrees(max_parents=2, max_splits=3),
        models.MarginalProduct(max_group_size=3),
        models.MarkovNetwork(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_is_that_of_its_valid_rows_alone(key, model):
    """Structures too: 24 rows that passed for 96 would seem to show many more dependencies."""
    rng = np.random.default_rng(0)
    real, values = rng.integers(0, 2, (24, N)), rng.random(24)
    real[:, 4] = real[:, 1] ^ (np.arange(24) == 5)
    bits, fitness = among_noise(0, real, values, np.arange(1, ROWS, 4))
    alone = model.fit(key, real, fitness=values)
    chex.assert_trees_all_close(model.fit(key, bits, fitness=fitness), alone, rtol=1e-3, atol=1e-6)


def test_fit_joins_weights_and_fitness_and_can_keep_its_params(key):
    model, bits = models.Incremental(learning_rate=1, mutation_shift=0), [[1, 0], [0, 0], [1, 1]]
    params = model.fit(key, bits, [3, 1, 50], fitness=[0, 0, np.inf], sense="min")
    assert params.probabilities.tolist() == [0.75, 0]
    for given, expected in (params, [0.75, 0]), (None, [0.5, 0.5]):
        kept = model.fit(key, bits, [3, 1, 50], fitness=[np.nan] * 3, sense="min", params=given)
        assert kept.probabilities.tolist() == expected


@pytest.mark.parametrize("kind", [jaxeda.HillClimber, jaxeda.GOMEA])
def test_a_search_never_moves_to_an_invalid_row(key, kind):
    algorithm, asked = kind(ask_size=4), []
    for filler in 0, 1:
        state, rng = algorithm.init(key, 60, constrained=True), np.random.default_rng(0)
        for own_key in jax.random.split(key, 100):
            bits, state = algorithm.ask(own_key, state)
            asked.append(np.array(bits) * np.array(state.wanted)[:, None])
            missing = rng.random(4) < 0.6
            fitness = np.where(missing, np.nan, asked[-1].sum(1))
            told = np.where(missing[:, None], filler, bits)
            state = algorithm.tell(key, state, told, fitness, np.zeros(4))
    np.testing.assert_array_equal(asked[:100], asked[100:])


def test_a_missing_measurement_makes_up_no_coupling():
    """The objective is linear. Measurement k flips bit `k % n`, and the one `k // n` further on."""
    at, weights = np.arange(N * (N + 1) // 2), np.arange(1.0, N + 1)
    values = weights[at % N] + np.where(at >= N, weights[(at + at // N) % N], 0)
    values[[2, 9]] = np.nan
    scores, base = Score.of(jnp.float32(values), "max"), Score.of(jnp.float32(0), "max")
    energy = jax.jit(quadratic.coefficients)(
        quadratic.QuadraticState(None, None, np.zeros(N, np.int32), base, scores)
    )
    assert np.abs(energy.couplings).max() < 1e-5 * np.abs(energy.fields).max()


def test_the_order_of_scores():
    """From the best down; the last three tie."""
    fitness = jnp.array([1, np.nan, 9, 8, np.nan, 9, np.nan, np.nan, -np.inf])
    score = Score.of(fitness, "max", jnp.array([0, 1, 2, 2, 2, np.inf, 0, np.inf, np.inf]))
    ranks = np.minimum(np.arange(9), 6)
    beats = jax.jit(jax.vmap(lambda one: one.beats(score)))(score)
    np.testing.assert_array_equal(beats, ranks[:, None] < ranks)


def test_an_infeasible_nan_teaches_but_is_never_reported(key):
    algorithm, bits = jaxeda.UMDA(population_size=4), reference.all_points(2)
    state = algorithm.init(key, 2, constrained=True)
    state = algorithm.tell(key, state, bits, [np.nan, 5, np.nan, np.nan], [0, 3, 2, 1])
    assert state.params.probabilities.tolist() == [1, 0.5] and state.best_bits.tolist() == [1, 1]
    assert (state.best_fitness, state.feasible, state.invalid_evaluations) == (-np.inf, False, 3)


@pytest.mark.parametrize("kind", [jaxeda.HillClimber, jaxeda.GOMEA])
def test_a_search_becomes_feasible_through_nan(key, kind):
    """At most 3 ones in 60, which one random point in 10^13 has."""
    algorithm = kind(ask_size=4)
    state = algorithm.init(key, 60, constrained=True)
    for own_key in jax.random.split(key, 62):  # A start, and each flip.
        bits, state = algorithm.ask(own_key, state)
        ones = np.sum(np.array(bits), 1)
        state = algorithm.tell(key, state, bits, np.where(ones > 3, np.nan, ones), ones - 3)
    assert state.feasible and state.best_fitness == 3 and state.invalid_evaluations > 20
