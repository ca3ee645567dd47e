"""Tables of runs, rank tests, bisections over sizes, and long tables of histories."""

import csv
import io
import itertools

import jax
import numpy as np
import pandas
import pytest
from matplotlib.figure import Figure

import jaxeda
from jaxeda import plots, problems
from jaxeda.batch.comparisons import bisection

UMDA = jaxeda.UMDA()
GLASSES = problems.stack([problems.spin_glass(4, seed) for seed in range(2)])
OPTIONS = {"seeds": [3, 5, 8, 9], "max_generations": 14, "history": True}


def sweep(**options):
    return jaxeda.compare(
        {"=glasses": GLASSES, "onemax": lambda n: problems.onemax(2 * n)},
        {"umda": UMDA},
        sizes=[8],
        population_sizes=lambda n: [n, 3 * n] if n > 8 else 5 * n,
        **OPTIONS | options,
    )


@pytest.fixture(scope="module")
def runs():
    return sweep(per_run=True)


@pytest.fixture(scope="module")
def result():
    return jaxeda.solve(GLASSES, UMDA.replace(population_size=48), **OPTIONS)


def through_csv(table):
    return pandas.read_csv(io.StringIO(table.to_csv()))


def drawn(plot, table, **options):
    lines = plot(table, Figure().subplots(), **options).lines
    return {line.get_label(): line.get_xydata().tolist() for line in lines}


def test_a_row_for_each_run(runs, result):
    cells = runs.groupby(["problem", "n", "num_bits", "population_size", "sense"]).size()
    assert cells.to_dict() == {
        ("=glasses", 16, 16, 16, "min"): 8,
        ("=glasses", 16, 16, 48, "min"): 8,
        ("onemax", 8, 16, 40, "max"): 4,
    }
    expected = result.to_dataframe()
    found = runs[runs.population_size == 48].reset_index()[expected.columns]
    pandas.testing.assert_frame_equal(found, expected, check_dtype=False)
    with pytest.raises(TypeError, match="population_sizes must be an integer"):
        jaxeda.compare({"": GLASSES}, {"": UMDA}, population_sizes=np.sqrt)


def test_both_tables_draw_the_same(runs):
    table = sweep()
    for plot in plots.convergence, plots.runtime_distribution, plots.success, plots.scaling:
        np.testing.assert_equal(drawn(plot, runs), drawn(plot, table))
    bare = through_csv(runs)
    assert drawn(plots.runtime_distribution, bare) == drawn(plots.runtime_distribution, table)
    with pytest.raises(ValueError, match="history=True"):
        drawn(plots.runtime_distribution, bare, targets=5)
    apart = drawn(plots.runtime_distribution, table, targets=5)
    assert list(apart)[1] == "umda, =glasses, population 48"
    share = np.average([line[-1][1] for line in apart.values()], weights=table.runs)
    pooled = drawn(plots.runtime_distribution, runs, targets=5, pool=True)
    assert pooled["umda"][-1][1] == pytest.approx(share)


def table_of(samples, column="evaluations_to_best", **columns):
    """Return a table of runs with the `samples` in one column, where None is a failure."""
    rows = [
        {"algorithm": name, "seed": seed, "best_fitness": 0, "evaluations_to_best": seed}
        | {column: value or 0, "success": value is not None, "feasible": value is not None}
        for name, values in samples.items()
        for seed, value in enumerate(values)
    ]
    shared = {"problem": "p", "n": 9, "num_bits": 9, "population_size": None, "instance": 0}
    return pandas.DataFrame(rows).assign(
        **shared | {"sense": "max", "has_target": True, "noisy": False} | columns
    )


def share_of_wins(ours, theirs):
    return np.mean([(a < b) + (a == b) / 2 for a in ours for b in theirs])


def test_rank_test_agrees_with_counting_every_split():
    samples = {"a": [1, 2, 3, 4, 7], "b": [5, 6, 8, 10, 12], "c": [9, 11, 13, 14, 15]}
    tests = jaxeda.rank_test(table_of(samples))
    assert (tests.algorithm + tests.other).tolist() == ["ab", "ac", "bc"]
    for row in tests.itertuples():
        both = {*samples[row.algorithm], *samples[row.other]}
        effect = share_of_wins(samples[row.algorithm], samples[row.other])
        null = np.array([share_of_wins(s, both - set(s)) for s in itertools.combinations(both, 5)])
        p = np.mean(abs(null - 0.5) >= abs(effect - 0.5) - 1e-9)
        assert (row.effect, row.p_uncorrected) == pytest.approx((effect, p))
    assert tests.p_uncorrected.tolist() == pytest.approx(np.array([8, 2, 14]) / 252)
    assert tests.p_value.tolist() == pytest.approx(np.array([2 * 8, 3 * 2, 2 * 8]) / 252)


def test_failures_tie_for_last_and_holm_spans_the_table():
    some = table_of({"a": [900, None, None], "b": [None, None]})
    none = table_of({"a": [None] * 3, "b": [None] * 3}, problem="")
    tests = jaxeda.rank_test(through_csv(pandas.concat([some, none])))
    assert tests.effect.tolist() == [4 / 6, 0.5]
    assert 0.5 < tests.p_uncorrected[0] < 1 and tests.p_value.tolist() == [1, 1]


@pytest.mark.parametrize(("sense", "effect"), [("max", 2 / 6), ("min", 4 / 6)])
def test_fitness_is_ranked_exactly_in_its_sense_with_infeasible_runs_last(sense, effect):
    big = 2**60
    runs = table_of({"a": [big, big, big], "b": [big + 1, big + 1]}, "best_fitness", sense=sense)
    runs.loc[[0, 3], "feasible"] = False
    runs.loc[3, "best_fitness"] = 2 * big if sense == "max" else -big
    expected = effect + 1 / 12  # The two infeasible runs tie.
    for table, by in (runs, "fitness"), (runs.assign(has_target=False), None):
        test = jaxeda.rank_test(through_csv(table), by=by).iloc[0]
        assert (test.ranked_by, test.effect) == ("fitness", pytest.approx(expected))


def test_noisy_runs_are_ranked_by_their_recommendation():
    runs = table_of({"lucky": [8, 9], "good": [5, 6]}, "best_fitness", noisy=True)
    assert jaxeda.rank_test(runs).effect[0] == 1
    assert jaxeda.rank_test(runs.assign(recommended_fitness=[1, np.nan, 3, 4])).effect[0] == 0


def test_each_population_size_is_tested_apart(runs):
    (test,) = jaxeda.rank_test(runs).itertuples()
    times = runs.evaluations_to_best.where(runs.success, np.inf)
    assert (test.population_size, test.other_population_size) == (16, 48)
    assert test.effect == pytest.approx(share_of_wins(times[:8], times[8:16])) != 0.5


@pytest.mark.parametrize(
    ("change", "by", "message"),
    [
        (lambda runs: runs.drop(columns="seed"), None, "per_run=True"),
        (lambda runs: runs.to_dict(), None, "per_run=True.*got dict"),
        (lambda runs: runs.astype(str), None, "True or False"),
        (lambda runs: runs.assign(sense="max, min"), None, "one objective"),
        (lambda runs: runs[:2], None, "two algorithms"),
        (lambda runs: pandas.concat([runs, runs]), None, "'a' has the same seed twice"),
        (lambda runs: runs.assign(has_target=False), "evaluations", "no target"),
        (lambda runs: runs, "time", "by must be"),
    ],
)
def test_rank_test_refuses(change, by, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxeda.rank_test(change(table_of({"a": [1, 2], "b": [3, 4]})), by=by)


@pytest.fixture
def needs(monkeypatch, result):
    """Runs succeed where `needs.rule(num_bits, population)` holds, or in that share of them."""

    def solve(problem, algorithm, largest, seeds, **options):
        solve.calls.append((problem.num_bits, size := algorithm.population_size))
        success = np.arange(100) < 100 * solve.rule(problem.num_bits, size)
        runs = jax.tree.map(lambda x: x[0, np.zeros(100, int)], result.replace(history=None))
        return runs.replace(
            success=success, evaluations_to_best=np.full(100, size * problem.num_bits)
        )

    solve.calls = []
    monkeypatch.setattr(bisection, "solve_in_sweep", solve)
    return solve


def test_bisection_finds_the_edge(needs):
    needs.rule = lambda n, size: size / 700
    size, _, tried = jaxeda.bisect_population(GLASSES, UMDA, success_rate=0.5, precision=0.01)
    assert 344 <= size <= 347 and tried[size] >= 0.5 > tried[256] and len(tried) < 14
    for limit in {"largest": 77}, {"max_evaluations": 77}:
        with pytest.raises(ValueError, match="Even a population of 77 succeeds in only 11%"):
            jaxeda.bisect_population(GLASSES, UMDA, **limit)


@pytest.mark.parametrize("sizes", [[4, 20, 40, 80], [80, 4, 40, 20]])
def test_a_warm_start_changes_no_answer(needs, sizes):
    needs.rule = lambda n, size: n**2 <= size <= 3 * n**2
    alone = [jaxeda.bisect_population(problems.onemax(n), UMDA).population_size for n in sizes]
    cold, needs.calls = needs.calls, []
    table = jaxeda.bisect_population(problems.onemax, UMDA, sizes=sizes)
    assert table.population_size.tolist() == alone and len(set(needs.calls)) == len(needs.calls)
    assert len(needs.calls) < len(cold) or sizes != sorted(sizes)
    assert table.largest_failed.isna().tolist() == [n == 4 for n in sizes]
    assert (table.largest_failed.fillna(0) < table.n**2).all()


def test_sizes_that_fail_lose_no_others(needs):
    def rule(n, size):
        if n == 50:
            raise ValueError("One run needs about 99 GiB.")
        return size >= n**2

    needs.rule, options = rule, {"largest": 2000, "precision": 1e-6}
    with pytest.warns(UserWarning) as caught:
        table = jaxeda.bisect_population(problems.onemax, UMDA, sizes=[99, 10, 50, 20], **options)
    assert [str(warning.message)[:36] for warning in caught] == [
        "UMDA on onemax, n = 99: Even a popul",
        "UMDA on onemax, n = 50: One run need",
    ]
    np.testing.assert_array_equal(table.population_size, [np.nan, 100, np.nan, 400])
    assert list(drawn(plots.scaling, table)) == ["UMDA, exponent 2.00"]
    with pytest.raises(ValueError, match="GiB"):
        jaxeda.bisect_population(problems.onemax, UMDA, sizes=[50, 10])
    with pytest.raises(TypeError, match="give a function of a size"):
        jaxeda.bisect_population(problems.onemax(9), UMDA, sizes=[50, 10])


def test_scaling_of_bisections(needs):
    def colours(n):
        return problems.colouring(np.eye(n, k=1) + np.eye(n, k=-1), 4)

    needs.rule, options = lambda n, size: size >= n**2, {"sizes": [4, 8, 16], "precision": 1e-6}
    table = jaxeda.bisect_population(colours, {"a": UMDA, "b": jaxeda.PBIL()}, **options)
    assert table.n.tolist()[::2] == [4, 8, 16] and table.num_bits.tolist()[::2] == [8, 16, 32]
    flat = table[table.algorithm == "a"].assign(algorithm="c", population_size=[10, 40, 20])
    lines = drawn(plots.scaling, both := through_csv(pandas.concat([table, flat])), x="n")
    assert list(lines) == ["a, exponent 2.00", "b, exponent 2.00", "c, exponent 0.50"]
    assert lines["a, exponent 2.00"] == [[4, 64], [8, 256], [16, 1024]]
    errors = jaxeda.scaling_exponents(both).standard_error
    assert errors.tolist() == pytest.approx([0, 0, np.sqrt(3) / 2], abs=1e-6)
    costs = jaxeda.scaling_exponents(table, y="evaluations_per_success")
    assert costs.exponent.tolist() == pytest.approx([3, 3])
    with pytest.raises(ValueError, match="same names"):
        jaxeda.scaling_exponents(pandas.concat([table, table]))
    with pytest.raises(ValueError, match="y must be one of"):
        jaxeda.scaling_exponents(table, y="seconds")


def test_the_long_table_gives_back_each_history(result):
    table = jaxeda.history_table(result)
    assert set(table.algorithm_name) == {"UMDA"} and table.data_id.nunique() == 8
    for (instance, seed), rows in table.groupby(["instance", "run_id"]):
        index = instance, OPTIONS["seeds"].index(seed)
        spent, best = result.history.evaluations[index], result.history.best_fitness[index]
        assert [rows.raw_y[rows.evaluations <= each].min() for each in spent] == best.tolist()
        assert rows.evaluations[rows.raw_y.idxmin()] == result.evaluations_to_best[index]
        assert rows.evaluations.iloc[-1] == result.evaluations[index]
        assert (np.diff(rows.evaluations) > 0).all() and (np.diff(rows.raw_y[:-1]) < 0).all()


def test_a_run_that_was_never_feasible_keeps_a_row(result):
    history = result.history.replace(feasible=np.zeros_like(result.history.feasible))
    table = jaxeda.history_table(result.replace(history=history, feasible=~result.feasible))
    assert table.raw_y.tolist() == [np.inf] * 8
    assert table.evaluations.tolist() == result.evaluations.ravel().tolist()


def test_names_stay_text_in_the_file(runs, tmp_path):
    table = jaxeda.history_table(runs, path := tmp_path / "histories.csv")
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert {row["function_name"] for row in rows} == {"'=glasses", "onemax"}
    assert rows[0]["algorithm_name"] == "umda, population 16" and table.data_id.nunique() == 20
    assert [float(row["raw_y"]) for row in rows] == table.raw_y.tolist() and table.raw_y[0] < 0
