"""The generic loop: selection, replacement, sizes, and users' own models."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import EDA, IFCA, UMDA, models, problems
from jaxeda.algorithms.ifca import default_algorithm
from tests import reference


class Recorder:
    """A model whose parameters are what it was given."""

    def fit(self, key, bits, weights, fitness, sense, params=None):
        assert bits.dtype == np.int32 and weights.shape == fitness.shape and sense == "max"
        return {
            "bits": bits,
            "fitness": fitness,
            "fits": 0 if params is None else params["fits"] + 1,
        }

    def sample(self, key, params, count):
        return jnp.zeros((count, params["bits"].shape[1]), jnp.int32)


class Coin:
    def __init__(self, margin):
        self.margin = margin

    def fit(self, key, bits):
        return bits.mean(0).clip(self.margin, 1 - self.margin)

    def sample(self, key, params, count):
        return jax.random.bernoulli(key, params, (count, len(params))).astype(jnp.int32)


@pytest.mark.parametrize("elitist", [False, True])
@pytest.mark.parametrize("distinct", [False, True])
def test_the_model_is_fitted_to_the_right_points(key, elitist, distinct):
    rng = np.random.default_rng(0)
    algorithm = EDA(
        Recorder(), population_size=45, num_selected=20, elitist=elitist, distinct=distinct
    )
    state = algorithm.init(key, 5)
    kept_bits, kept_fitness = np.zeros((0, 5), int), np.zeros(0)
    for generation, (kinds, missing) in enumerate([(32, 0.8), (6, 0.1), (32, 0.1), (32, 0)]):
        bits = reference.all_points(5)[rng.integers(0, kinds, 45)]
        fitness = np.where(
            rng.random(45) < missing, rng.choice([np.nan, -np.inf]), bits.sum(1) - 2.0
        )
        state = algorithm.tell(key, state, bits, fitness)

        bits, fitness = np.vstack([bits, kept_bits]), np.append(fitness, kept_fitness)
        best = reference.truncate(bits, fitness, 20, distinct)
        assert sorted(state.params["bits"].tolist()) == sorted(bits[best].tolist())
        np.testing.assert_array_equal(np.sort(state.params["fitness"]), np.sort(fitness[best]))
        assert state.params["fits"] == generation + 1
        if elitist:  # In the algorithm's order, which settles later ties.
            kept_bits, kept_fitness = state.params["bits"], state.params["fitness"]


def test_the_first_population_is_uniform_whatever_the_model(key):
    algorithm = EDA(Recorder(), population_size=5000)
    bits, state = algorithm.ask(key, algorithm.init(key, 4))
    reference.assert_follows(np.bincount(reference.point_index(bits)), np.ones(16))
    later, _ = algorithm.ask(key, algorithm.tell(key, state, bits, bits[:, 0]))
    assert not later.any()


def test_a_plain_model_works_behind_maps_and_can_be_changed():
    coin = Coin(0.01)
    algorithm = EDA(models.Transformed(coin), population_size=600, num_selected=100)
    assert algorithm.model.inner is coin
    options = {"seeds": 4, "max_generations": 12}
    assert jaxeda.solve(problems.alternated_bits(24), algorithm, **options).success.all()
    coin.margin = 0.5
    assert not jaxeda.solve(problems.alternated_bits(24), algorithm, **options).success.any()


def test_overriding_a_built_in_models_sample_takes_effect(key):
    class Ones(models.Independent):
        def sample(self, key, params, count):
            return jnp.ones((count, len(params.probabilities)), jnp.int32)

    result = jaxeda.run(key, problems.onemax(40), EDA(Ones(), population_size=8))
    assert result.evaluations_to_best == 9


def test_default_sizes():
    def sizes(algorithm, n):
        return algorithm.generation_size(n), algorithm.selection_size(n)

    assert sizes(IFCA(), 100) == (25_118, 500)
    assert sizes(IFCA(population_size=32), 100) == (32, 16)
    assert sizes(IFCA(selection_ratio=0.3), 1000) == (400_000, 120_000)
    assert sizes(UMDA(), 100) == (2000, 1000)
    assert default_algorithm(100) == IFCA(
        population_size=4000, num_selected=1500, max_maps=200, elitist=True, distinct=True
    )


@pytest.mark.parametrize(
    "options, message",
    [
        ({"population_size": 0}, "population_size must be at least 1"),
        ({"population_size": 1e3}, "population_size must be an integer"),
        ({"population_size": 10, "num_selected": 11}, "more than population_size"),
        ({"num_selected": 5, "selection_ratio": 0.5}, "not both"),
        ({"selection_ratio": 30}, "selection_ratio must be above 0 and at most 1"),
        ({"pseudo_counts": -1}, "pseudo_counts must be"),
        ({"elitist": "yes"}, "elitist must be True or False"),
    ],
)
def test_mistakes(make_algorithm, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_algorithm().replace(**options)
