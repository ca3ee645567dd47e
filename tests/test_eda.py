"""The generic loop: selection, replacement, sizes, and users' own models."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxeda
from jaxeda import EDA, IFCA, UMDA, models, problems
from jaxeda.algorithms.edas.ifca import elitist_ifca
from tests import reference


class Recorder:
    """A model whose parameters are what it was given."""

    def fit(self, key, bits, weights, fitness, sense, params=None):
        assert bits.dtype == np.int32 and weights.shape == fitness.shape and sense == "max"
        return {
            "bits": bits,
            "fitness": fitness,
            "weights": weights,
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
        best, real = [i for i in best if fitness[i] > -np.inf], state.params["weights"] > 0
        got_bits, got_fitness = state.params["bits"][real], state.params["fitness"][real]
        assert sorted(got_bits.tolist()) == sorted(bits[best].tolist())
        np.testing.assert_array_equal(np.sort(got_fitness), np.sort(fitness[best]))
        assert state.params["fits"] == generation
        if elitist:  # In the algorithm's order, which settles later ties.
            kept_bits, kept_fitness = got_bits, got_fitness


def selected_by(key, selection, fitness, count, **options):
    """Return how often each of 32 points is selected, in each of 400 generations."""
    algorithm = EDA(
        Recorder(), population_size=32, num_selected=count, selection=selection, **options
    )

    def once(key):
        order = jax.random.permutation(key, 32)
        bits = jnp.asarray(reference.all_points(5))[order]
        state = algorithm.tell(key, algorithm.init(key, 5), bits, jnp.asarray(fitness)[order])
        return state.params["bits"]

    chosen = reference.point_index(np.asarray(jax.jit(jax.vmap(once))(jax.random.split(key, 400))))
    return np.stack([np.bincount(row, minlength=32) for row in chosen])


@pytest.mark.parametrize("size", [2, 5])
def test_a_tournament_favours_ranks_by_their_power(key, size):
    counts = selected_by(key, jaxeda.Tournament(size), np.arange(32.0), 32)
    expected = 32 * np.diff((np.arange(33) / 32) ** size)
    assert counts.max() <= size
    error = np.sqrt(np.maximum(counts.var(0), expected) / 400 + 1e-5)
    reference.assert_standard_normal((counts.mean(0) - expected) / error)


def test_a_tournament_never_seats_the_survivors_that_are_not_there_yet(key):
    counts = selected_by(key, jaxeda.Tournament(), np.arange(32.0), 32, elitist=True)
    assert counts[:, 0].max() <= 1  # The worst point, all zeros, wins only against itself.


def test_boltzmann_selection_gives_each_its_share(key):
    fitness = np.append(1000 + np.arange(31.0) / 10, np.nan)
    counts = selected_by(key, jaxeda.Boltzmann(1.5), fitness, 30)
    weights = np.nan_to_num(np.exp(1.5 * (fitness - 1000)))
    expected = 30 * weights / weights.sum()
    assert (np.abs(counts - expected) < 1.001).all() and not counts[:, -1].any()
    reference.assert_standard_normal((counts.mean(0) - expected) / np.sqrt(0.25 / 400))


def test_restricted_tournaments_replace_the_nearest_if_strictly_better(key):
    """Four niches of 16 copies. A wide window finds a newcomer's own niche."""
    replacement = jaxeda.RestrictedTournament(window=200)
    algorithm = EDA(Recorder(), population_size=64, selection_ratio=1, replacement=replacement)
    niches = np.repeat(np.eye(4, dtype=int), 3, 1).repeat(16, 0)
    state = algorithm.tell(key, algorithm.init(key, 12), niches, np.repeat([1, 5, 5, 9], 16))
    variants = niches ^ np.eye(12, dtype=int)[0]
    fitness = np.where(np.arange(64) % 16 == 3, np.repeat([2, 5, 6, 8], 16), np.nan)
    params = algorithm.tell(key, state, variants, fitness).params
    assert sorted(params["fitness"].tolist()) == [1] * 15 + [2] + [5] * 31 + [6] + [9] * 16
    assert params["bits"][params["fitness"].tolist().index(6)].tolist() == variants[35].tolist()


def test_pbil_and_the_natural_gradient_follow_their_formulas(key):
    bits, fitness = reference.all_points(3)[[1, 7, 2, 4, 6, 0]], np.array([3, 9, np.nan, 5, 1, 2])
    weights = np.log(4) - np.log([1, 2, 3])
    towards = weights / weights.sum() @ bits[[1, 3, 0]]
    for algorithm, goal, rates in [
        (jaxeda.PBIL(learning_rate=0.3, mutation_probability=0), bits[1], [0.3, 0.3]),
        (jaxeda.NaturalGradient(learning_rate=0.3), towards, [0.3, 0.3]),
        (
            jaxeda.NaturalGradient(learning_rate=optax.linear_schedule(0.5, 0, 2)),
            towards,
            [0.5, 0.25],
        ),
        (jaxeda.NaturalGradient(optax.chain(optax.scale(2), optax.sgd(0.1))), towards, [0.2, 0.2]),
    ]:
        algorithm, p = algorithm.replace(population_size=6), np.full(3, 0.5)
        state = algorithm.init(key, 3)
        for rate in rates:
            state, p = algorithm.tell(key, state, bits, fitness), p + rate * (goal - p)
            np.testing.assert_allclose(state.params.probabilities, p, atol=1e-6)


@pytest.mark.parametrize("n, size, rate", [(9, 20, 0.1), (1225, 100, 0.5), (10_000, 100, 1)])
def test_the_natural_gradients_default_rate_grows_with_the_problem(key, n, size, rate):
    algorithm = jaxeda.NaturalGradient(population_size=size, margin=0)
    state = algorithm.tell(key, algorithm.init(key, n), np.ones((size, n), int), np.arange(size))
    np.testing.assert_allclose(state.params.probabilities, 0.5 + rate / 2, atol=1e-5)
    assert algorithm._at_capacity(state.context, 256)[0].learning_rate == pytest.approx(rate)
    assert jaxeda.NaturalGradient(optax.adam).learning_rate == 0.1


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


def test_a_subclass_keeps_the_smoothing_methods_and_their_checks():
    class Own(jaxeda.UMDA):
        @property
        def model(self):
            return jaxeda.models.Tree(margin=0.25)

    own = Own(margin=0.25)
    assert own.within_margin(np.float32(1)) == own.chance_of_one(np.float32(0), 3) == 0.75
    assert own.smoothing.keys() == {"pseudo_counts", "margin"}
    with pytest.raises(ValueError, match="margin must be"):
        Own(margin=0.6)


def test_default_sizes():
    def sizes(algorithm, n):
        return algorithm.generation_size(n), algorithm.selection_size(n)

    assert sizes(IFCA(), 100) == (25_118, 500)
    assert sizes(IFCA(population_size=32), 100) == (32, 16)
    assert sizes(IFCA(selection_ratio=0.3), 1000) == (400_000, 120_000)
    assert sizes(UMDA(), 100) == (2000, 1000)
    assert elitist_ifca(100) == IFCA(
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
        ({"selection": "tournament"}, r"must be one of Truncation\(\), Tournament"),
        ({"elitist": True, "replacement": jaxeda.Generational()}, "give only one"),
        ({"elitist": "yes"}, "elitist must be True or False"),
    ],
)
@pytest.mark.parametrize("kind", [UMDA, IFCA, jaxeda.PADA2, jaxeda.HBOA, jaxeda.PBIL])
def test_mistakes(kind, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind().replace(**options)


def best_first(key, fitness, count):
    return jax.lax.top_k(fitness, count)[1]


@pytest.mark.parametrize("kind", ["max", "min", "invalid", "constrained", "distinct"])
def test_a_selection_of_ones_own_can_be_truncation(kind):
    weights = np.float32(2.0 ** np.arange(12))  # Different points never tie.

    def objective(x):
        return jnp.where((kind == "invalid") & (x[0] + x[1] == 2), jnp.nan, x @ weights)

    problem = problems.from_function(objective, 12, "max" if kind == "max" else "min")
    if kind == "constrained":
        problem = problems.constrain(problem, lambda x: 5 - x.sum())
    sizes = {"population_size": 50, "elitist": True, "distinct": kind == "distinct"}
    own, built_in = (
        jaxeda.solve(problem, jaxeda.UMDA(selection=g, **sizes), max_generations=3, keep_state=True)
        for g in (best_first, None)
    )
    np.testing.assert_array_equal(*(r.state.params.probabilities for r in (own, built_in)))


def test_a_selection_of_ones_own_gets_the_negated_fitness_and_may_repeat(key):
    def those_at_seven(key, fitness, count):
        return jnp.full(count, jnp.argmax(fitness == -7))

    algorithm = jaxeda.UMDA(population_size=10, selection=those_at_seven)
    bits, state = algorithm.ask(key, algorithm.init(key, 16, "min"))
    state = algorithm.tell(key, state, bits, jnp.arange(10))
    np.testing.assert_array_equal(state.params.probabilities, bits[7])


def test_negating_an_integer_fitness_leaves_empty_places_last(key):
    own = UMDA(selection=lambda key, fitness, count: jnp.argsort(-fitness)[:count], elitist=True)
    result = jaxeda.run(key, problems.onemax(20), own, max_generations=1, keep_state=True)
    assert result.state.params.probabilities.mean() > 0.57  # The better half averages 0.59.


@pytest.mark.parametrize(
    "g, message",
    [
        (lambda key, f, count: f > 0, r"must return 5 integer indices, got bool of shape \(10"),
        (lambda key, f, count: f.argsort()[-count:] + 1, "gave the index 10, for 10 points"),
        (lambda key, f, count: np.argsort(np.array(f))[:count], "from selection, a JAX function"),
        (lambda key, f: f, r"g\(key, fitness, count\)"),
    ],
)
def test_mistakes_in_a_selection(g, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxeda.solve(problems.onemax(8), UMDA(population_size=10, selection=g))
