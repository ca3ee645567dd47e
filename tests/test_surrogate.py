"""The Gaussian process against NumPy and SciPy, and `SurrogateSearch` on awkward objectives."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxeda
from jaxeda import Encoding, problems
from jaxeda._core.score import Score
from jaxeda.algorithms.search.surrogate import acquisition
from jaxeda.algorithms.search.surrogate.window import Window
from jaxeda.batch.checkpoints.settings import describe_job
from jaxeda.batch.defaults import pick
from jaxeda.bits import pack
from jaxeda.loop.plan import Plan
from jaxeda.models import gaussian_process as gp

SPACE = Encoding(
    a=list("xyz"), b=bool, c=range(5), d=list(map(str, range(100))), e=range(10**6)
).space
SEARCH = jaxeda.SurrogateSearch(window=48)


def test_the_kernel_is_its_formula():
    x = np.random.default_rng(0).integers([3, 2, 5, 100, 10**6], size=(40, 5))
    kernel = gp.Kernel(jnp.arange(5.0) / 5, *jnp.float32([0.3, -0.2, 0, 0]))
    digits = np.stack([x[:, 3] % 8, x[:, 3] // 8 % 8, x[:, 3] // 64], 1)
    alike, gaps = (x[:, None] == x).astype(float), (x[:, None] - x)[..., 2::2] / [4, 10**6 - 1]
    alike[..., 2::2] = 0.96 * np.cos(2.5 * gaps) + 0.04 * np.cos(7 * gaps)
    alike[..., 3] = (digits[:, None] == digits).mean(2)
    s = np.average(alike, 2, np.exp(2 / 5**0.5 * np.arange(5) / 5))
    m, r = 1 / (1 + np.exp(0.8)), np.exp(0.66)
    expected = m * s + (1 - m) * np.exp(r * (s - 1)) + kernel.noise_variance * np.eye(40)
    found = kernel.matrix(SPACE, gp.features(SPACE, jnp.asarray(x)), np.ones(40, bool))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_adjacent_letters_add_to_the_similarity():
    space, x = Encoding.categorical(6, 3).space, np.random.default_rng(0).integers(3, size=(9, 6))
    inputs, same = gp.features(space, jnp.asarray(x)), x[:, None] == x
    found = inputs @ gp.Kernel.prior(space).replace(locality=1.5).weighted(space, inputs).T
    centred = (3 * same - 1) / 2
    expected = (same.mean(2) + (centred[..., 1:] * centred[..., :-1]).mean(2)) / 2
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_posterior_is_ordinary_krigings_and_a_believed_point_only_lowers_the_variance():
    rng, kernel = np.random.default_rng(0), gp.Kernel.prior(SPACE).replace(noise=1.0)
    inputs = gp.features(SPACE, jnp.asarray(rng.integers(SPACE.counts, size=(30, 5))))
    y, used = np.float32(rng.normal(3, size=20)), np.arange(20) != 7
    known = used & (np.arange(20) % 5 > 0)

    @jax.jit
    def predict(inputs):
        model = gp.Posterior.fit(SPACE, kernel, inputs[:20], *map(jnp.array, (y, known, used)))[0]
        return model.believe(SPACE, 7, inputs[7], True)[0].predict(inputs[20:])

    matrix = np.float64(kernel.matrix(SPACE, inputs, np.ones(30, bool)))
    near, inverse = matrix[20:, :20], np.linalg.inv(matrix[:20, :20][known][:, known])
    residuals = y[known] - (offset := inverse.sum(0) @ y[known] / inverse.sum())
    left = 1 - np.sum(near @ np.linalg.inv(matrix[:20, :20]) * near, 1)
    variance = residuals @ inverse @ residuals / known.sum() * left
    expected = offset + near[:, known] @ inverse @ residuals, np.sqrt(variance)
    np.testing.assert_allclose(predict(inputs), expected, rtol=1e-3)


def test_leave_one_out_errors_are_those_of_refitting():
    rng, kernel = np.random.default_rng(0), gp.Kernel.prior(SPACE).replace(noise=1.0)
    inputs = gp.features(SPACE, jnp.asarray(rng.integers(SPACE.counts, size=(12, 5))))
    y, used = np.float32(rng.normal(size=12)), np.arange(12) != 3
    model = jax.jit(gp.Posterior.fit)(SPACE, kernel, inputs, y, used, used)[0]
    matrix, centred = np.float64(kernel.matrix(SPACE, inputs, used)), y - float(model.offset)
    for row in np.flatnonzero(used):
        rest = used & (np.arange(12) != row)
        predicted = matrix[row, rest] @ np.linalg.solve(matrix[rest][:, rest], centred[rest])
        error = model.leave_one_out_errors()[row]
        assert error == pytest.approx(centred[row] - predicted, abs=1e-3)


def test_a_corner_is_undominated_and_can_go_no_lower():
    gains = np.random.default_rng(0).dirichlet(np.ones(3), 12).astype(np.float32)
    corners = jax.jit(jax.vmap(acquisition._corner, (None, 0, 0)))(
        gains, *np.mgrid[:12, :3].reshape(2, -1)
    )
    for corner in np.array(corners):
        assert not (gains > corner).all(1).any()
        for lower in (corner - 1e-5 * np.eye(3))[corner > 0]:
            assert (gains > lower).all(1).any()


def test_tuning_finds_the_relevant_variables_and_the_noise():
    rng, space = np.random.default_rng(0), Encoding.categorical(8, 3).space
    x, used = rng.integers(3, size=(150, 8)), np.ones(150, bool)
    tune = jax.jit(
        lambda y: (
            gp.tuned(
                gp.Tuning.prior(space),
                space,
                gp.features(space, x),
                used,
                gp.standardised(y, used),
                60,
            ).kernel
        )
    )
    clean, noisy = (tune(x[:, 0] * x[:, 1] + noise * rng.normal(size=150)) for noise in (0, 1))
    assert min(noisy.ard_weights[:2]) > max(noisy.ard_weights[2:])
    assert noisy.noise_variance > 30 * clean.noise_variance


def test_ordinary_values_are_only_standardised_and_outliers_are_tamed():
    values, used = np.random.default_rng(0).normal(size=60), np.arange(60) < 50
    np.testing.assert_allclose(
        gp.standardised(values, used)[:50], stats.zscore(values[:50]), atol=1e-4
    )
    values[:15] = -1e30
    tamed = np.asarray(gp.standardised(values, used))
    assert tamed[15:50].std() > 0.3 and tamed[:15].max() < tamed[15:50].min()
    assert not gp.standardised(np.ones(60), used).any()


def test_expected_improvement_is_scipys():
    u = np.linspace(-3.5, 3, 20)
    expected = np.log(2 * (u * stats.norm.cdf(u) + stats.norm.pdf(u)))
    np.testing.assert_allclose(acquisition.log_improvement(2 * u, 2), expected, atol=2e-3)
    assert (np.diff(acquisition.log_improvement(jnp.linspace(-90, 0, 200), 1)) > 0).all()


WEIGHTS = np.random.default_rng(0).normal(size=(6, 4))


def linear(x):
    return WEIGHTS[range(6), x].sum()


@pytest.mark.parametrize(
    "f, regret",
    [
        (linear, 0),
        (lambda x: 1e5 + 1e3 * linear(x), 0),
        (lambda x: np.nan if x[0] == WEIGHTS[0].argmin() else linear(x), 0),
        (lambda x: -1e30 if x[0] == WEIGHTS[0].argmin() else linear(x), 1),
        (lambda x: linear(x) + 0.2 * np.random.default_rng(x).normal(), 1),
        (lambda x: 0, np.inf),
    ],
    ids=["plain", "offset", "failures", "outliers", "noise", "constant"],
)
def test_it_needs_few_evaluations_and_repeats_none(f, regret):
    """Random search would find the best of these 4,096 points one time in 85."""
    seen = []
    problem = problems.from_python(
        lambda x: seen.append(tuple(x)) or f(x), Encoding.categorical(6, 4)
    )
    result = jaxeda.solve(problem, SEARCH, max_evaluations=48)
    assert (
        len(set(seen)) == 48
        and linear(result.best_point[0]) >= WEIGHTS.max(1).sum() - regret - 1e-9
    )


def test_batches_constraints_subsets_many_starting_points_and_vmap():
    gains, costs = np.random.default_rng(1).random((2, 16))
    problem = problems.from_function(
        lambda x: x @ gains, Encoding.subset(16, 6), violation=lambda x: x @ costs - 2
    )
    starts = np.random.default_rng(0).random((45, 16)).argsort(1) < 6
    algorithm = SEARCH.replace(ask_size=10)
    result = jaxeda.solve(
        problem, algorithm, seeds=3, chunk_size=3, initial_bits=starts, max_evaluations=125
    )
    everyone = problem.space.listing()
    values = np.sort((everyone @ gains)[everyone @ costs <= 2])
    assert result.feasible.all() and (result.best_fitness >= values[-3] - 1e-5).all()
    assert (result.generations == 8).all()


class TestRules:
    @staticmethod
    def solve(violation):
        problem = problems.from_python(lambda x: x @ np.arange(20), 20, violation=violation)
        return jaxeda.solve(problem, SEARCH, max_evaluations=40).best_run()

    def test_no_evaluation_is_spent_where_one_point_in_a_thousand_obeys(self):
        result = self.solve(lambda x: x.sum() > 3)
        assert (result.evaluations, result.invalid_evaluations) == (40, 0)
        assert result.best_fitness == 17 + 18 + 19

    def test_it_stops_when_all_that_obey_are_known(self):
        result = self.solve(lambda x: x.sum() - 1)
        assert (result.evaluations, result.status) == (21, jaxeda.Status.CONVERGED)

    def test_it_says_so_if_none_obeys(self):
        with pytest.warns(RuntimeWarning, match="No run found a feasible point"):
            result = self.solve(lambda x: x.sum() + 1)
        assert (result.evaluations, result.violation) == (1, 1)

    def test_an_error_in_the_rule_is_raised_as_it_is(self):
        with pytest.raises(ZeroDivisionError):
            self.solve(lambda x: -1 // abs(int(x.sum()) - 14))


def test_screening_gives_the_violation_through_wrappers_and_calls_no_objective():
    calls, bits = [], np.random.default_rng(0).integers(2, size=(30, 8))
    inner = problems.from_python(
        lambda x: calls.append(x) or 0,
        8,
        violation=lambda x: x[:4].sum() - 2,
        repair=lambda x: x | (np.arange(8) == 0),
    )
    problem = problems.constrain(problems.shuffle(inner), lambda x: x.sum() - 5)
    found = jax.jit(lambda p: p.screen(pack(bits), True).score.violation)(problem.for_program())
    assert not calls and found.any()
    np.testing.assert_array_equal(found, problem.violation(bits))


def test_three_objectives_beyond_the_window():
    tables = np.random.default_rng(0).normal(size=(3, 6, 4))
    everyone = np.array(list(np.ndindex(*[4] * 6)))
    problem = problems.from_function(
        lambda x: jnp.asarray(tables)[:, np.arange(6), x].sum(1),
        Encoding.categorical(6, 4),
        sense=("max", "min", "max"),
    )
    found = jaxeda.solve(problem, SEARCH.replace(ask_size=4), max_evaluations=64).front()[1]
    gains = tables[:, range(6), everyone].sum(2).T * [1, -1, 1]
    is_beaten = (gains[:, None] > found * [1, -1, 1] + 1e-4).all(2).any(0)
    assert np.sum(~is_beaten) >= 25  # Random points would give about one.


def test_the_default_pick():
    small, large = (problems.from_python(sum, n) for n in (200, 201))
    assert pick(small, max_evaluations=1000) == (jaxeda.SurrogateSearch(), None)
    for problem, options in (small, {"seeds": 112}), (large, {}), (small, {"keep_state": True}):
        assert pick(problem, max_evaluations=9, **options) == (jaxeda.Auto(), None)


def test_the_default_pick_fills_an_executor_and_resumes_at_that_width():
    with ThreadPoolExecutor(16) as pool:
        problem = problems.from_python(sum, 20, executor=pool)
        assert [pick(problem, max_evaluations=k)[0].ask_size for k in (9, 80, 500)] == [None, 8, 16]
        job = describe_job(Plan.of(problem, jaxeda.SurrogateSearch(ask_size=8)), [0], "1")
        assert pick(problem, max_evaluations=500, saved=job["settings"])[0].ask_size == 8


def test_a_large_offset_costs_nothing_and_a_repair_brings_few_repeats():
    rng, seen = np.random.default_rng(0), set()
    gains, weights = rng.integers(1, 20, (2, 20))

    def f(x):
        seen.add(x.tobytes())
        return 2 * 10**9 + x @ gains

    problem = problems.from_python(
        f, 20, dtype=np.uint32, repair=lambda x: x * (np.cumsum(x * weights) <= 80)
    )
    result, most = (
        jaxeda.solve(problem, SEARCH.replace(window=128), max_evaluations=60),
        np.zeros(81),
    )
    for gain, weight in zip(gains, weights, strict=True):
        most[weight:] = np.maximum(most[weight:], most[:-weight] + gain)
    assert len(seen) > 35 and result.best_fitness[0] - 2 * 10**9 >= 0.9 * most[-1]


@pytest.mark.parametrize("unit", [1e-50, 1e200])
def test_the_units_of_float64_values_change_no_target(unit, x64):
    def targets(unit):
        score, used = Score.of(unit * jnp.array([3.0, 1, 4, 1, 5]), "max"), np.ones(5, bool)
        return Window(np.zeros((5, 1)), score, used, ~used).targets(False).values[0]

    np.testing.assert_allclose(targets(unit), targets(1), atol=1e-6)
    assert targets(1).argmax() == 4
