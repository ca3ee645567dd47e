"""The best k, a recommendation under noise, and Pareto fronts."""

import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import Encoding, Status, bits, cli, plots, problems
from jaxeda._core.score import Score
from jaxeda.algorithms.archive import Archive
from jaxeda.algorithms.operators import pareto
from jaxeda.batch.checkpoints.settings import describe_job
from jaxeda.batch.defaults import pick, plan_pick
from jaxeda.bits.scored import Scored
from jaxeda.loop.limits import population_size
from jaxeda.loop.recommendation import make_plan
from jaxeda.spaces import Bits, Context
from tests import reference

TABLE = np.random.default_rng(0).permutation(2**10)
EVERYONE = reference.all_points(10)


def undominated(gains):
    """Mark the rows that no other dominates, when more is better."""
    no_worse = (gains[:, None] >= gains).all(2)
    return ~(no_worse & ~no_worse.T).any(0)


@pytest.mark.parametrize("algorithm", [jaxeda.UMDA(population_size=150), jaxeda.GOMEA()], ids=type)
def test_top_is_the_best_distinct_feasible_points_evaluated(algorithm, tmp_path):
    seen = []

    def f(x):
        seen.append(reference.point_index(x))
        return np.nan if seen[-1] % 7 == 0 else TABLE[seen[-1]]

    problem = problems.from_python(f, 10, "min", violation=lambda x: x.sum() - 6)
    options = {"seeds": 2, "keep_best": 9, "checkpoint": tmp_path / "job", "checkpoint_tag": "1"}
    for budget in (301, 1200):
        result = jaxeda.solve(problem, algorithm, max_evaluations=budget, **options)
    good = [i for i in set(seen) if i % 7 and EVERYONE[i].sum() <= 6]
    points, fitness = result.top(9)
    assert (
        fitness.tolist() == sorted(TABLE[good])[:9] == TABLE[reference.point_index(points)].tolist()
    )
    (study := jaxeda.Study(10, "min")).tell(jaxeda.load(tmp_path / "job").top(3, as_frame=True))
    chex.assert_trees_all_equal(study.top(9), (points[:3], fitness[:3]))
    with pytest.raises(ValueError, match="keep_best limits, must be at most 9"):
        result.top(10)


def test_points_go_by_label_and_a_stack_keeps_its_instances_apart():
    graphs = [{("a", "b"): 1, ("b", "c"): weight} for weight in (2, 3)]
    stack, start = problems.stack(map(problems.maxcut, graphs)), {"c": 0, "b": 1, "a": 0}
    algorithm = jaxeda.RandomSearch(population_size=1)
    result = jaxeda.solve(stack, algorithm, max_generations=1, keep_best=2, initial_bits=start)
    assert [(points, *fitness) for points, fitness in result.top()] == [([start], 3), ([start], 4)]
    assert result.best_point == [[start], [start]]
    assert result.top(as_frame=True)[0].to_dict("records") == [start | {"fitness": 3}]
    for merged in result.pooled(), result.best_run():
        with pytest.raises(ValueError, match="of a stack, the whole result"):
            merged.top()
    colours = result.replace(_encoding=Encoding.categorical(2, [2, 4]), _labels=("u", "v"))
    assert colours.best_point[0] == [{"u": 0, "v": 3}]
    assert colours.replace(_labels=(0, 1)).best_point[0].tolist() == [[0, 3]]


def test_the_command_lists_the_best(capsys):
    assert (
        cli.main(
            [
                "solve",
                "onemax:6",
                "--algorithm",
                "umda",
                "--keep-best",
                "7",
                "--json",
                "--seeds",
                "9",
            ]
        )
        == 0
    )
    assert [each["fitness"] for each in json.loads(capsys.readouterr().out)["top"]] == [6] + [5] * 6


def noisy_onemax():
    return problems.from_function(
        lambda key, x: x.sum() + 5 * jax.random.normal(key), 30, noisy=True
    )


def test_a_recommendation_is_unbiased_and_its_error_is_calibrated(key):
    algorithm, options = jaxeda.UMDA(population_size=50), {"max_evaluations": 700, "recommend": 200}
    result = jaxeda.solve(noisy_onemax(), algorithm, seeds=800, **options)
    truth = result.recommended_bits.sum(1)
    misses = (result.recommended_fitness - truth) / result.recommended_error
    reference.assert_standard_normal(misses.mean() * np.sqrt(800))
    reference.assert_standard_normal((misses.var() - 1.02) / np.sqrt(2 / 800))  # Student's, of 104.
    assert truth.mean() > result.best_bits.sum(1).mean() + 1 and result.evaluations.max() == 700
    assert str(result).splitlines()[1].split()[0] == "recommended"
    alone = jaxeda.run(key, noisy_onemax(), algorithm, **options)
    chex.assert_trees_all_close(
        alone, jax.tree.map(lambda x: x[0], result).replace(seed=None), rtol=1e-5
    )


def test_a_lucky_value_in_the_race_is_no_success():
    """The search sees 100 zeros, and half of the race's 300 values are above the target."""
    calls = []
    problem = problems.from_python(
        lambda x: calls.append(x) or len(calls) % 2 * 2 * (len(calls) > 100), 30, noisy=True
    )
    options = {"max_evaluations": 400, "recommend": 300, "target": 1}
    result = jaxeda.solve(problem, jaxeda.RandomSearch(population_size=10), **options).best_run()
    assert result.evaluations == len(calls) == 400 and result.recommended_fitness == pytest.approx(
        1
    )
    assert result.best_fitness == 0 and not result.success and result.status == jaxeda.Status.BUDGET


def test_a_noisy_problem_gets_a_recommendation_by_default():
    result = jaxeda.solve(noisy_onemax(), seeds=4, max_evaluations=20_000)
    assert result.recommended_bits.sum(1).mean() >= 29.5 and result.evaluations.max() <= 20_000


@pytest.mark.parametrize("recommend", [1, 1000, 1500, 1599])
def test_the_noisy_default_fits_what_recommend_leaves(recommend):
    algorithm, kept = pick(noisy_onemax(), max_evaluations=1600, recommend=recommend)
    size = population_size(algorithm, noisy_onemax().context) or 0
    assert kept == recommend and 7 * size <= 1600 - recommend


def noisy_ones(n, deviation=1):
    def f(key, x):
        return x.sum() + deviation * jax.random.normal(key)

    return problems.from_function(f, n, noisy=True)


def test_the_pick_leaves_generations_and_memory():
    small, large, exact = noisy_onemax(), noisy_ones(10_000), problems.onemax(10_000)
    for problem, budget, kind in [
        (small, 2000, jaxeda.UMDA),
        (small, 20_000, jaxeda.ECGA),
        (exact, 400, jaxeda.UMDA),
        (exact, 2000, jaxeda.HillClimber),
        (problems.onemax(40_000), np.inf, jaxeda.HillClimber),
        (exact, np.inf, jaxeda.Auto),
    ]:
        assert type(pick(problem, max_evaluations=budget)[0]) is kind
    warm, _ = pick(exact, max_evaluations=400, initial_bits=np.ones(10_000, int))
    assert warm == jaxeda.HillClimber()
    for budget in 50_000, None:  # UMDA takes some 2 sqrt(n) generations.
        plan = plan_pick(large, *pick(large, max_evaluations=budget), max_evaluations=budget)
        assert 150 < plan.budget.generations < plan.algorithm.population_size
    assert pick(large, max_evaluations=np.inf)[0].population_size < 500
    assert pick(large, max_evaluations=10**12)[0].population_size * 10_000 <= 2**30


def test_a_noisy_warm_start_is_improved_and_keeps_its_pick(tmp_path):
    """From random points, this budget stays below the start, of 1,600."""
    problem, start = noisy_ones(2000, 2), np.arange(2000) % 5 > 0
    options = {"initial_bits": start, "checkpoint": tmp_path / "job"}
    first, second = (jaxeda.solve(problem, max_evaluations=k, **options) for k in (2000, 3000))
    assert 1640 < first.recommended_bits.sum() < second.recommended_bits.sum()


@pytest.mark.parametrize("kind", [jaxeda.ECGA, jaxeda.UMDA])
def test_a_saved_job_keeps_an_earlier_pick(kind):
    algorithm = kind(population_size=71, margin=0.1 / 30)
    job = describe_job(make_plan(noisy_onemax(), algorithm, 100), np.arange(1), "1")
    assert pick(noisy_onemax(), saved=job["settings"]) == (algorithm, 100)


def test_a_race_survives_an_error_and_a_larger_budget_counts_every_call(tmp_path):
    """One call fails. 310 only measures the winner further; 450 searches, and races again."""
    calls = []

    def f(x):
        if len(calls) == 250:
            calls.append(None)
            raise KeyError
        calls.append(x)
        return x.sum()

    def solve(budget):
        options = {"recommend": 100, "checkpoint": tmp_path / "job", "checkpoint_tag": "1"}
        problem = problems.from_python(f, 12, noisy=True)
        return jaxeda.solve(problem, jaxeda.HillClimber(), max_evaluations=budget, **options)

    with pytest.raises(KeyError):
        solve(300)
    for budget in 300, 300, 310, 450:
        result = solve(budget)
        assert len(calls) - 1 == result.evaluations == budget and result.recommended_fitness == 12
    assert np.all(calls[301:311]) and not np.all(calls[311:351]) and np.all(calls[-52:])


@pytest.mark.parametrize(
    "limit, first, second", [("max_evaluations", 96, 176), ("max_generations", 3, 5)]
)
def test_a_noisy_history_is_of_the_search_and_goes_on_after_a_race(limit, first, second, tmp_path):
    """Three generations of 16 and a race of 48; then two more generations, and another race."""
    rng, values = np.random.default_rng(0), []

    def f(x):
        values.append(np.float32(x.sum() + rng.normal()))
        return values[-1]

    problem = problems.from_python(f, 30, noisy=True)
    algorithm = jaxeda.UMDA(population_size=16, margin=0.1)
    options = {"recommend": 48, "history": 5, "checkpoint": tmp_path / "job", "checkpoint_tag": "1"}
    for budget, generations, ends in (
        (first, 3, [16, 32, 48, 48, 48]),
        (second, 5, [16, 32, 48, 112, 128]),
    ):
        result = jaxeda.solve(problem, algorithm, **options, **{limit: budget}).best_run()
        history = result.history
        assert result.generations == generations and history.evaluations.tolist() == ends
        assert result.evaluations == len(values) == ends[-1] + 48
        searched = [max(values[:48][:end] + values[96:end]) for end in ends]
        assert history.best_fitness.tolist() == searched
        means = [np.mean(values[end - 16 : end]) for end in ends]
        np.testing.assert_allclose(history.mean_fitness, means, rtol=1e-5)
        fresh = np.float64(values[-24:])
        assert result.recommended_fitness == pytest.approx(fresh.mean(), 1e-5)
        assert result.recommended_error == pytest.approx(fresh.std(ddof=1) / 24**0.5, 1e-3)


def test_ranking_is_by_fronts_with_their_ends_first():
    gains = np.random.default_rng(0).permuted(np.tile(np.arange(60), (3, 1)), axis=1).T
    _, fronts, room = jax.jit(pareto.ranking)(
        Score.of(jnp.asarray(gains * [1, -1, 1]), ("max", "min", "max"))
    )
    left, expected = np.ones(60, bool), np.full(60, 60)
    while left.any():
        left[left] = ~undominated(gains[left])
        expected -= left
    np.testing.assert_array_equal(fronts, expected)
    first = np.flatnonzero(expected == 60)
    ends = {*first[gains[first].argmax(0)], *first[gains[first].argmin(0)]}
    assert set(first[np.asarray(room)[first] == np.asarray(room).max()]) == ends


@pytest.mark.optimised  # Thinning takes longer than compiling it.
def test_a_thinned_front_says_so():
    weights, senses = 2 ** np.arange(10), ("max", "min")
    problem = problems.from_function(lambda x, w: (x @ w, x @ w), 10, senses, args=(weights,))
    thinned = jaxeda.solve(problem, jaxeda.RandomSearch(), max_evaluations=2000)
    assert len(thinned.front()[1]) == 256 and thinned.capped.all()
    assert "thinned       1 had a front of over 256 points" in str(thinned)
    assert "thinned" in str(thinned.best_run()) and "capped" not in str(thinned)
    just_fits = problem.replace(args=(jnp.asarray(weights % 256),))
    whole = jaxeda.solve(just_fits, jaxeda.RandomSearch(), max_evaluations=4000)
    assert len(whole.front()[1]) == 256 and not whole.capped.any() and "thinned" not in str(whole)


@pytest.mark.parametrize("offset", [2**31 - 400, -(2**31) + 1])
def test_thinning_keeps_the_ends_of_integers_that_float32_merges(offset):
    x = np.random.default_rng(0).permutation(400).astype(np.int32) + offset
    batch = Scored(bits.pack(EVERYONE[:400]), Score.of(jnp.stack([x, x], 1), ("max", "min")))
    archive = Archive(Context(Bits(10), ("max", "min"), np.dtype(np.int32)).empty_batch(21))
    kept = np.sort(jax.jit(Archive.with_batch)(archive, batch).members.score.fitness) - offset
    assert (kept[0], kept[-1]) == (0, 399) and np.diff(kept).max() < 40


def test_a_full_front_thins_evenly_and_keeps_its_ends():
    x = np.random.default_rng(0).permutation(np.linspace(0, 1, 400) ** 2)
    batch = Scored(bits.pack(EVERYONE[:400]), Score.of(jnp.stack([x, x], 1), ("max", "min")))
    archive = Archive(Context(Bits(10), ("max", "min"), np.dtype(np.float32)).empty_batch(21))
    kept = np.sort(jax.jit(Archive.with_batch)(archive, batch).members.score.fitness)
    assert (kept[0], kept[-1]) == (0, 1) and 0.02 < np.diff(kept).min() < np.diff(kept).max() < 0.1


@pytest.mark.parametrize(
    "algorithm",
    [None, jaxeda.UMDA(population_size=300, margin=0.1, elitist=True, distinct=True)],
    ids=["default", "umda"],
)
def test_fronts_are_those_of_enumeration(algorithm, tmp_path):
    weights, space = np.random.default_rng(0).integers(1, 30, (3, 8, 3)), Encoding.categorical(8, 3)
    everyone, senses = np.array(list(np.ndindex(*[3] * 8))), ("max", "min")

    def values(x):
        return jnp.asarray(weights)[:, np.arange(8), x].sum(1)

    problem = problems.from_function(
        lambda x: values(x)[:2], space, senses, violation=lambda x: values(x)[2] - 125
    )
    table = weights[:, np.arange(8), everyone].sum(2).T
    table = np.unique(table[table[:, 2] <= 125, :2], axis=0)
    expected = table[undominated(table * [1, -1])][::-1]
    jaxeda.solve(problem, algorithm, seeds=2, max_evaluations=15_000).save(tmp_path / "result")
    result = jaxeda.load(tmp_path / "result")
    points, fitness = result.front()
    assert fitness.tolist() == expected.tolist() == problem.evaluate(points).tolist()
    assert result.best_run().best_fitness.tolist() == expected[0].tolist() and "front" in str(
        result
    )
    assert plots.front(result).lines[0].get_xydata().tolist() == expected.tolist()
    assert len(result.to_dataframe()) == 2


def test_three_objectives_from_python_and_by_ask_and_tell(key):
    senses, seen = ("max", "min", "max"), []

    def f(x):
        seen.append((x[:5].sum(), x[3:8].sum(), np.nan if x[0] > x[9] else x[6:].sum()))
        return seen[-1]

    algorithm = jaxeda.RandomSearch(population_size=40)
    result = jaxeda.solve(problems.from_python(f, 10, senses), algorithm, max_generations=3)
    table = np.unique([row for row in seen if row[2] == row[2]], axis=0)
    assert sorted(result.front()[1].tolist()) == table[undominated(table * [1, -1, 1])].tolist()
    x, state = algorithm.ask(key, algorithm.init(key, 10, senses))
    state = algorithm.tell(key, state, x, [f(row) for row in np.asarray(x)])
    assert (state.best_fitness * np.array([1, -1, 1])).tolist() == max(
        [a, -b, c] for a, b, c in seen[-40:] if c == c
    )


TWO = problems.from_function(lambda x: (x.sum(), x[0]), 5, ("max", "min"))


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: jaxeda.solve(TWO, target=3), "A target needs one objective"),
        (lambda: jaxeda.solve(TWO, history=True), "history needs one objective"),
        (lambda: jaxeda.solve(TWO, jaxeda.HillClimber()), "HillClimber needs one objective"),
        (lambda: jaxeda.solve(TWO, jaxeda.DEUM()), "DEUM do, needs one objective"),
        (lambda: problems.from_function(jnp.sum, 5, ("max", "min")), "must return 2 numbers"),
        (lambda: problems.from_python(sum, 5, ("max",) * 5), "2 to 4 objectives"),
        (lambda: jaxeda.solve(problems.onemax(5), recommend=9), "noisy=True"),
        (lambda: jaxeda.solve(noisy_onemax(), max_evaluations=9, recommend=9), "below the budget"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_a_callback_sees_progress_and_can_stop_and_a_comparison_keeps_its_histories():
    problem, algorithm, spent = problems.onemax(9), jaxeda.RandomSearch(), []
    options = {"seeds": 1, "target": 99, "history": 5}

    def callback(result):
        spent.append(result.evaluations.item())
        return len(spent) == 3

    result = jaxeda.solve(problem, algorithm, max_generations=10**9, callback=callback, **options)
    assert result.status == Status.TIME and 0 < spent[0] < spent[1] < spent[2] <= result.evaluations
    table = jaxeda.compare({"a": problem, "b": problem}, {"random": algorithm}, **options)
    assert [line.get_label() for line in plots.convergence(table).lines] == [
        "random, a",
        "random, b",
    ]


def test_local_search_ends_on_a_plateau_of_one_objective():
    problem = problems.from_function(lambda x: (x[:10].sum(), x.sum()), 20, ("max", "min"))
    assert (jaxeda.solve(problem, seeds=3, max_evaluations=3000).generations > 1).all()
