"""Batches, and what a result can do."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxeda
from jaxeda import Status, problems
from jaxeda.batch import job
from jaxeda.loop.plan import Plan
from tests import reference

UMDA = jaxeda.UMDA(population_size=40)
GLASSES = problems.stack([problems.spin_glass(4, seed) for seed in range(3)])


@pytest.fixture(scope="module")
def result():
    return jaxeda.solve(GLASSES, UMDA, seeds=20, history=True, max_generations=12)


def test_shapes_and_types(result):
    assert all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(result))
    assert result.best_bits.shape == (3, 20, 16) and result.history.best_fitness.shape == (
        3,
        20,
        12,
    )
    counts = "evaluations generations evaluations_to_best generation_of_best invalid_evaluations"
    assert {getattr(result, name).dtype for name in counts.split()} == {np.dtype(np.int64)}
    assert result.history.evaluations.dtype == np.int64 and result.state is None
    np.testing.assert_array_equal(GLASSES.evaluate(result.best_bits), result.best_fitness)
    np.testing.assert_array_equal(result.success, result.best_fitness == GLASSES.optimum[:, None])
    assert set(result.status.ravel()) == {Status.TARGET, Status.CONVERGED, Status.BUDGET}


def test_chunks_slices_and_the_bar_change_nothing(result, monkeypatch, capsys):
    monkeypatch.setattr(job, "SLICE_SECONDS", 0)
    options = {"history": True, "max_generations": 12, "progress": True}
    chex.assert_trees_all_equal(
        jaxeda.solve(GLASSES, UMDA, seeds=20, chunk_size=7, **options), result
    )
    output = capsys.readouterr()
    assert "60/60 runs" in output.err and not output.out


def test_solve_is_run_vmapped_over_instances_and_seeds(result):
    def run(problem, seed):
        return jaxeda.run(jax.random.key(seed), problem, UMDA, history=True, max_generations=12)

    mapped = jax.jit(jax.vmap(jax.vmap(run, (None, 0)), (0, None)))(GLASSES, jnp.arange(20))
    chex.assert_trees_all_close(mapped, result.replace(seed=None))
    np.testing.assert_array_equal(mapped.best_run().best_bits, result.best_run().best_bits)


def test_best_run(result):
    for sense, sign in [("min", 1), ("max", -1)]:
        best = result.replace(sense=sense).best_run()
        for i in range(3):
            seed = min(
                range(20),
                key=lambda s: (sign * result.best_fitness[i, s], result.evaluations_to_best[i, s]),
            )
            assert best.seed[i] == seed and (best.best_bits[i] == result.best_bits[i, seed]).all()
    assert best.history.best_fitness.shape == (3, 12)


def test_summary(result):
    summary = result.summary()
    for i, wins in enumerate(result.success):
        interval = stats.binomtest(wins.sum(), 20).proportion_ci()
        assert summary.success_rate[i] == wins.mean()
        assert [end[i] for end in summary.success_interval] == pytest.approx(list(interval))
        spent = result.evaluations_to_best[i, wins].sum() + result.evaluations[i, ~wins].sum()
        assert summary.evaluations_per_success[i] == spent / wins.sum()
        assert summary.fitness_quantiles[0.5][i] == sorted(result.best_fitness[i])[9]
    failed = jax.tree.map(lambda x: x[0], result).replace(success=np.zeros(20, bool)).summary()
    assert failed[:4] == (20, 0, (0, pytest.approx(1 - 0.025 ** (1 / 20))), np.inf)


def test_the_bootstrap_interval_covers_the_true_cost():
    """Each run costs 100 and succeeds with chance 1/2, so a success costs 200."""
    success = np.random.default_rng(0).random((200, 100)) < 0.5
    _, (low, high) = jaxeda.evaluations_per_success(success, np.full((200, 100), 100), 0.9)
    covered = np.mean((low <= 200) & (high >= 200))
    reference.assert_standard_normal((covered - 0.9) / np.sqrt(0.09 / 200))
    assert jaxeda.evaluations_per_success([True, False], [5, 9])[1] == (5, np.inf)


def test_a_comparison_is_one_tidy_table(result):
    table = jaxeda.compare(
        {"glasses": GLASSES, "onemax": problems.onemax},
        {"umda": jaxeda.UMDA(), "climber": jaxeda.HillClimber()},
        sizes=[12],
        population_sizes=[40],
        seeds=20,
        history=True,
        max_generations=12,
    ).set_index(["problem", "algorithm"])
    row = table.loc["glasses", "umda"]
    assert len(table) == 4 and (row.runs, row.success_rate) == (60, result.success.mean())
    assert (
        row.evaluations_per_success_low
        < row.evaluations_per_success
        < row.evaluations_per_success_high
    )
    assert table.loc["onemax", "climber"].evaluations_per_success <= 13


def test_dataframe(result):
    frame = result.to_dataframe()
    row = frame[(frame.instance == 2) & (frame.seed == 5)].iloc[0]
    assert len(frame) == 60 and row.best_fitness == result.best_fitness[2, 5]
    assert row.status == Status(result.status[2, 5]).name
    assert list(map(int, row.best_bits)) == result.best_bits[2, 5].tolist()


def test_printing(result):
    assert f"success       {result.success.sum()} of 60" in str(result)
    one = jax.tree.map(lambda x: x[0, 0], result)
    assert "".join(map(str, one.best_bits)) in str(one) and len(str(one).splitlines()) <= 6
    assert f">{result.success.sum()} of 60</td>" in result._repr_html_()
    assert "Result(" in repr(jax.tree.map(np.ndim, result))


def test_memory_does_not_grow_with_the_budget(key):
    def memory(generations):
        run = jax.jit(lambda key: jaxeda.run(key, GLASSES[0], UMDA, max_generations=generations))
        analysis = run.lower(key).compile().memory_analysis()
        return analysis.temp_size_in_bytes, analysis.output_size_in_bytes

    assert memory(10) == memory(10_000)


def test_default_limits():
    plan = Plan.of(GLASSES, UMDA, history=True)
    assert (plan.budget.generations, plan.history_length) == (100, 100)
    assert Plan.of(GLASSES, UMDA, history=True, max_generations=10**12).history_length == 1000


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: jaxeda.solve(GLASSES, seeds=0), "seeds must be at least 1"),
        (lambda: jaxeda.solve(GLASSES, seeds=[]), "number of seeds must be at least 1"),
        (lambda: jaxeda.solve(GLASSES, seeds=[-1]), "seed must be at least 0"),
        (lambda: jaxeda.solve(GLASSES, seeds=[2**32]), "seed must be at most"),
        (lambda: jaxeda.solve(GLASSES, seeds=10**12), "seeds must be at most"),
        (lambda: jaxeda.solve(GLASSES, target=np.nan), "target is NaN"),
        (lambda: jaxeda.solve(GLASSES, target=[1, 2]), "one for each instance"),
        (lambda: jaxeda.solve(GLASSES, max_generations=0), "max_generations must be at least 1"),
        (lambda: jaxeda.solve(GLASSES, jaxeda.UMDA), "Expected an algorithm"),
        (lambda: jaxeda.solve(GLASSES, jaxeda.UMDA(margin=[0.1, 0.2])), "margin.*jax.vmap"),
        (lambda: jaxeda.solve(jnp.sum), "from_function"),
        (
            lambda: jaxeda.solve(problems.onemax(10**7), jaxeda.Auto()),
            "needs about .* GiB.*Shrink the number of bits",
        ),
        (lambda: jax.jit(jaxeda.solve)(GLASSES), "use jaxeda.run"),
        (lambda: jaxeda.run(jax.random.key(0), GLASSES, UMDA), "use solve or jax.vmap"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
