"""In a JAX pipeline: objectives that change between generations, and derivatives of a run."""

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
    "algorithm", [jaxeda.EDA(Marginals(), population_size=64, elitist=True), jaxeda.HillClimber()]
)
def test_a_search_follows_an_objective_that_turns_into_its_complement(key, algorithm):
    """The new values are all below the old, so any score that was kept would win."""
    state, keys = algorithm.init(key, N), jax.random.split(key, (2, 40))
    for index, f in enumerate([lambda x: 100 + x.sum(1), lambda x: N - x.sum(1)]):
        spent, state = state.evaluations, state.forget_best()
        assert state.evaluations == spent
        assert state.best_fitness == -np.inf
        for each in keys[index]:
            state = told(algorithm, state, f, each)
        assert state.best_fitness == [100 + N, N][index]
        if not isinstance(algorithm, jaxeda.HillClimber):  # Which is on its next climb.
            np.testing.assert_array_equal(algorithm.mode(state), 1 - index)
        asked = [algorithm.ask(key, each)[0] for each in (state, state.forget_best())]
        np.testing.assert_array_equal(*asked)  # The model stays.


def test_a_surrogate_forgets_its_data(key):
    state = jaxeda.SurrogateSearch(window=16).init(key, N)
    window = jax.tree.map(np.ones_like, state).forget_best().memory.search.window
    assert not window.used.any()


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
        (models.Tree(pseudo_counts=1), None),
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


WEIGHTS = np.array([1.5, -2, 0.7, -0.3], np.float32)
EVERY_POINT = jaxeda.RandomSearch(population_size=256)


def best(problem):
    return jaxeda.run(jax.random.key(0), problem, EVERY_POINT, max_generations=1).best_fitness


def of_function(f, weights, **options):
    return problems.from_function(f, 4, args=(weights,), **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda w: problems.from_function(lambda x: jnp.sin(x @ w) + jax.nn.relu(w) @ x, 4),
        lambda w: problems.shuffle(problems.ising(jnp.outer(w, w**2), w)),
        lambda w: problems.knapsack(w, [1, 1, 1, 1], 1),
    ],
)
def test_the_gradient_of_the_best_fitness_is_its_finite_difference(build):
    steps = 0.01 * np.vstack([np.zeros(4), np.eye(4), -np.eye(4)])
    with_gradients = jax.jit(jax.vmap(jax.value_and_grad(lambda w: best(build(w)))))
    values, gradients = with_gradients(WEIGHTS + steps)
    assert gradients[0].any()
    np.testing.assert_allclose(gradients[0], (values[1:5] - values[5:]) / 0.02, atol=2e-3)


def test_a_step_with_no_valid_point_has_a_gradient_of_zero(key):
    def stepped(weights):
        problem = of_function(lambda x, w: jnp.sqrt(w[0]) * x[0] + x @ w, weights)
        state = jaxeda.init(key, problem, EVERY_POINT)
        return jaxeda.step(key, state, problem, EVERY_POINT)[1].best_fitness

    gradients = jax.jit(jax.vmap(jax.grad(stepped)))(np.stack([WEIGHTS, -WEIGHTS]))
    np.testing.assert_allclose(gradients, [[1 + 0.5 / 1.5**0.5, 0, 1, 0], [0] * 4], 1e-6)


@pytest.mark.parametrize("is_wide", [False, True])
def test_functions_that_differ_only_in_a_custom_derivative_keep_their_own(request, is_wide):
    if is_wide:
        request.getfixturevalue("x64")
    gradient = jax.jit(jax.grad(lambda problem: problem.evaluate([1, 0, 1, 1]), allow_int=True))
    for slope in 1, 3:
        rounded = jax.custom_jvp(lambda w: jnp.round(w))
        rounded.defjvps(lambda tangent, *_, slope=slope: slope * tangent)
        problem = of_function(lambda x, w, rounded=rounded: x @ rounded(w), WEIGHTS)
        assert gradient(problem).args[0].tolist() == [slope, 0, slope, slope]


def test_a_python_objective_has_no_gradient():
    with pytest.raises(TypeError, match="no gradient"):
        jax.grad(lambda w: best(problems.from_python(lambda x: float(x @ w), 4)))(WEIGHTS)
