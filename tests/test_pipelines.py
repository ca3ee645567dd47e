"""In a JAX pipeline: objectives that change between generations, and derivatives of a run."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import Encoding, models, problems
from tests import reference

N = 10
POINTS = reference.all_points(N)


class Marginals:
    """A user's model, with neither `init` nor `log_prob`."""

    def fit(self, key, bits):
        return bits.mean(0).clip(0.05, 0.95)

    def sample(self, key, params, count):
        return jax.random.bernoulli(key, params, (count, len(params)))


def told(algorithm, state, f, key):
    bits, state = algorithm.ask(key, state)
    return algorithm.tell(key, state, bits, f(bits).astype(state.best_fitness.dtype))


@pytest.mark.parametrize(
    ("algorithm", "rounds"),
    [
        (jaxeda.EDA(Marginals(), population_size=64, elitist=True), 40),
        (jaxeda.HillClimber(), 40),
        (jaxeda.SurrogateSearch(window=32), 32),
    ],
)
def test_a_search_follows_an_objective_that_turns_into_its_complement(key, algorithm, rounds):
    """The new values are all below the old, so any score that was kept would win."""
    state, keys = algorithm.init(key, N), jax.random.split(key, (2, rounds))
    for index, f in enumerate([lambda x: 100 + x.sum(1), lambda x: N - x.sum(1)]):
        spent, state = state.evaluations, state.forget_best()
        assert state.evaluations == spent
        assert state.best_fitness == -np.inf
        for each in keys[index]:
            state = told(algorithm, state, f, each)
        assert state.best_fitness == [100 + N, N][index]
        if not isinstance(algorithm, jaxeda.HillClimber):  # Which is on its next climb.
            np.testing.assert_array_equal(algorithm.mode(state), 1 - index)


def test_forgetting_keeps_the_model(key):
    algorithm = jaxeda.EDA(Marginals(), population_size=64, elitist=True)
    state = told(algorithm, algorithm.init(key, N), lambda x: x.sum(1), key)
    np.testing.assert_array_equal(*(algorithm.ask(key, s)[0] for s in (state, state.forget_best())))


def test_a_batch_of_records_is_forgotten_but_for_the_counts(key):
    def f(x):
        return jnp.stack([x.sum(), -x[0]])

    problem = problems.from_function(f, Encoding.subset(6, 2), ("max", "max"))
    algorithm, keys = jaxeda.RandomSearch(population_size=8), jax.random.split(key, 3)
    fresh = jax.vmap(lambda key: jaxeda.init(key, problem, algorithm))(keys)
    used = jax.vmap(lambda key, state: jaxeda.step(key, state, problem, algorithm)[0])(keys, fresh)
    assert used.record.seen.any()

    def points(record):
        return record.best_bits, record.best, record.seen, record.archive.members.score

    forgotten = used.forget_best()
    chex.assert_trees_all_equal(points(forgotten.record), points(fresh.record))
    chex.assert_trees_all_equal_shapes_and_dtypes(forgotten, used)
    assert forgotten.evaluations.tolist() == [8] * 3


@pytest.mark.parametrize(
    ("model", "encoding"),
    [
        (models.Transformed(models.Independent(pseudo_counts=1)), None),
        (models.BayesianNetwork(pseudo_counts=1), None),
        (models.Tree(pseudo_counts=1), Encoding.categorical(6, 3)),
    ],
)
def test_the_mode_is_the_most_probable_point(key, model, encoding):
    algorithm = jaxeda.EDA(model)
    points = POINTS if encoding is None else np.indices([3] * 6).reshape(6, -1).T
    rng = np.random.default_rng(0)
    centres = points[rng.integers(len(points), size=4)][rng.integers(4, size=200)]
    data = np.where(rng.random(centres.shape) < 0.2, rng.choice(points, 200), centres)
    params = model.fit(key, data, encoding=encoding)
    mode = algorithm.mode(algorithm.init(key, encoding or N).replace(params=params))
    best = points[np.argmax(jax.jit(model.log_prob)(params, points))]
    np.testing.assert_array_equal(mode, best if encoding is None else encoding.encode(best))


def test_the_mode_of_a_subset_has_the_likeliest_members(key):
    algorithm, chances = jaxeda.UMDA(), np.random.default_rng(0).random((3, N), np.float32)
    state = algorithm.init(key, Encoding.subset(N, 3))
    modes = jax.vmap(lambda p: algorithm.mode(state.replace(params=models.IndependentParams(p))))
    np.testing.assert_array_equal(modes(chances), chances >= np.sort(chances)[:, [-3]])
