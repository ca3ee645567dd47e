"""What every algorithm promises. Most tests share one compiled program for each algorithm."""

import pickle
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import jaxeda
from jaxeda import Status, problems
from tests import reference

N, SIZE, SEEDS, GENERATIONS = 10, 64, 8, 200
POINTS = reference.all_points(N)
ONES = POINTS.sum(1).astype(np.float32)
RUGGED = np.random.default_rng(0).integers(0, 1000, 2**N)
FRUSTRATED = ((POINTS @ np.random.default_rng(0).integers(-50, 50, (N, N))) * POINTS).sum(1)

GENERATIONAL = {
    "umda": jaxeda.UMDA(margin=0.05),
    "ifca": jaxeda.IFCA(margin=0.05, elitist=True, distinct=True),
    "tree-eda": jaxeda.TreeEDA(margin=0.05),
    "pada2": jaxeda.PADA2(margin=0.05),
    "fda": jaxeda.FDA([[0, 1, 2], [2, 3], [3, 4], [4, 0]], margin=0.05),
    "boa": jaxeda.BOA(margin=0.05),
    "hboa": jaxeda.HBOA(margin=0.05),
    "ecga": jaxeda.ECGA(margin=0.05),
    "deum": jaxeda.DEUM(sweeps=3, final_temperature=0.5),
    "pbil": jaxeda.PBIL(margin=0.05, learning_rate=0.3),
    "natural-gradient": jaxeda.NaturalGradient(margin=0.05, learning_rate=0.3),
    "random-search": jaxeda.RandomSearch(),
}
ALGORITHMS = {name: a.replace(population_size=SIZE) for name, a in GENERATIONAL.items()} | {
    "gomea": jaxeda.GOMEA(),
    "hill-climber": jaxeda.HillClimber(),
    "auto": jaxeda.Auto(),
    "surrogate": jaxeda.SurrogateSearch(window=32),
    "annealer": jaxeda.Annealer(ask_size=4),
}
BLACK_BOX = [name for name in ALGORITHMS if name != "annealer"]


def black_box(table, sense="max", optimum=None):
    """Any function of ten bits, as data."""

    def f(x, table):
        return table[x @ (1 << np.arange(N)[::-1])]

    return problems.from_function(f, N, sense, (np.asarray(table, np.float32),), optimum)


def quadratic(table, sense="max", optimum=None):
    """The QUBO with those values, which its points of at most two ones determine."""
    values = np.asarray(table, np.int64) - int(table[0])
    masks = 1 << np.arange(N)[::-1]
    linear = values[masks]
    pairs = np.triu(values[masks[:, None] | masks] - linear - linear[:, None], 1)
    matrix = pairs + np.diag(linear)
    np.testing.assert_array_equal(((POINTS @ matrix) * POINTS).sum(1), values)
    return problems.qubo(matrix, sense, optimum=optimum, offset=int(table[0]))


def rates_of(algorithm):
    """Return a rate's name, and values under which the search grows ever more random."""
    if isinstance(algorithm, jaxeda.DEUM):
        return "final_temperature", [algorithm.final_temperature, 1.5, 30]
    return (
        ("margin", [algorithm.margin, 0.25, 0.5]) if hasattr(algorithm, "margin") else (None, [0])
    )


def with_rate(algorithm, value):
    name, _ = rates_of(algorithm)
    return algorithm if name is None else algorithm.replace(**{name: value})


@pytest.fixture(params=ALGORITHMS, scope="module")
def algorithm(request):
    return ALGORITHMS[request.param]


def only(*names):
    """For a promise that not all make, or for plumbing, where one of each kind will do."""
    return pytest.mark.parametrize("algorithm", names, indirect=True, scope="module")


@pytest.fixture
def solve(algorithm):
    generations = 60 if isinstance(algorithm, jaxeda.SurrogateSearch) else GENERATIONS

    def solve(problem, algorithm=algorithm, seeds=SEEDS, **options):
        options = {"max_generations": generations, "history": 40, "keep_state": True} | options
        return jaxeda.solve(problem, algorithm, seeds=seeds, **options)

    return solve


@pytest.fixture
def lookup(algorithm):
    """Makes a problem from a table of values, in the form that the algorithm reads."""
    return quadratic if isinstance(algorithm, jaxeda.Annealer) else black_box


@pytest.fixture
def rugged(algorithm):
    """A table with many local optima."""
    return FRUSTRATED if isinstance(algorithm, jaxeda.Annealer) else RUGGED


def test_every_public_algorithm_is_here():
    public = {kind for kind in vars(jaxeda).values() if isinstance(kind, type)}
    algorithms = {kind for kind in public if issubclass(kind, jaxeda.Algorithm)}
    # Tables of bits have no gradient, and are no permutations.
    elsewhere = {jaxeda.Algorithm, jaxeda.EDA, jaxeda.GradientAnnealer, jaxeda.HistogramEDA}
    assert algorithms - set(map(type, ALGORITHMS.values())) == elsewhere


def test_values_keep_the_users_sign(solve, lookup):
    result = solve(lookup(5 + ONES, "min"), target=5)
    assert not result.best_bits.any() and (result.best_fitness == 5).all()
    assert result.success.all() and (result.status == Status.TARGET).all()
    history = result.history
    assert (np.diff(history.best_fitness) <= 0).all() and (history.best_fitness >= 5).all()
    assert (history.mean_fitness >= history.best_fitness).all() and (
        history.mean_fitness < 15
    ).all()


@only(*BLACK_BOX)
def test_nan_ranks_last_and_is_counted(solve, algorithm, lookup):
    result = solve(lookup(np.where(POINTS[:, 0], np.nan, -ONES), "min"))
    assert (result.best_bits == [0] + [1] * (N - 1)).all()
    share = result.invalid_evaluations.sum() / result.evaluations.sum()
    most = {jaxeda.RandomSearch: 0.51, jaxeda.DEUM: 0.51}
    assert 0 < share < most.get(type(algorithm), 0.4)


@only(*BLACK_BOX)
def test_ranks_are_all_that_matters(solve, algorithm, lookup):
    """A model of the values allows only a linear map. Auto finds these not quadratic."""
    values = np.random.default_rng(1).permutation(2**N) / 2**N + ONES
    models_values = isinstance(algorithm, jaxeda.DEUM | jaxeda.SurrogateSearch)
    if models_values:
        values = np.round(values * 64)
    changed = 4 * values - 1000 if models_values else np.exp(values) - 1000 / (1 + values)
    plain, mapped = (solve(lookup(t, "min"), max_generations=20) for t in (values, changed))
    chex.assert_trees_all_equal(plain.state.params, mapped.state.params)
    np.testing.assert_array_equal(plain.evaluations_to_best, mapped.evaluations_to_best)


def test_runs_stop_at_the_target_and_then_stop_changing(solve, algorithm, lookup):
    result = solve(lookup(ONES, "min", optimum=0), max_generations=10**9)
    assert result.success.all()
    assert len(set(result.evaluations)) > 1 or lookup is quadratic  # One annealing is enough.
    np.testing.assert_array_equal(result.generations, result.generation_of_best + 1)
    batch = 8 if algorithm.is_phased else SIZE
    assert (result.evaluations - result.evaluations_to_best < batch).all()
    for run, last in enumerate(result.generations):
        assert (result.history.evaluations[run, last - 1 :] == result.evaluations[run]).all()
    if not algorithm.is_phased:
        np.testing.assert_array_equal(result.evaluations, SIZE * result.generations)


def test_the_budget_is_never_exceeded(solve, algorithm, lookup):
    problem, whole = lookup(ONES, "min", optimum=0), not algorithm.is_phased
    budget = 59 if isinstance(algorithm, jaxeda.SurrogateSearch) else 3 * SIZE + 9
    result = solve(problem, max_evaluations=budget, target=np.inf)
    assert (result.evaluations == (3 * SIZE if whole else budget)).all()
    assert (result.status == Status.BUDGET).all() and not (result.success | result.has_target).any()
    assert (
        solve(problem, max_evaluations=10**6, max_generations=2, target=-1).generations == 2
    ).all()
    if whole:
        with pytest.raises(ValueError, match="max_evaluations is 5, but one generation takes 64"):
            solve(problem, max_evaluations=5)
    else:
        assert (solve(problem, max_evaluations=5, target=-1).evaluations == 5).all()


def test_one_short_of_the_optimum_is_no_success(solve, lookup):
    result = solve(lookup(1_000_021 + ONES, "min", optimum=1_000_020))
    assert (result.best_fitness == 1_000_021).all() and not result.success.any()


def test_constant_fitness(solve, lookup):
    result = solve(lookup(0 * ONES, "min"), max_generations=20)
    assert (result.evaluations_to_best == 1).all() and (result.best_fitness == 0).all()
    chex.assert_tree_all_finite(result.state.params)


def test_new_rates_limits_and_data_compile_nothing(solve, algorithm, compilations, lookup):
    solve(lookup(ONES + 2, "min"), max_generations=25)
    compilations.clear()
    at = 1 if isinstance(algorithm, jaxeda.DEUM) else -1  # Having converged, it starts afresh.
    means = [
        solve(lookup(ONES + 1, "min"), with_rate(algorithm, rate), max_generations=20 + i)
        .history.mean_fitness[:, at]
        .mean()
        for i, rate in enumerate(rates_of(algorithm)[1])
    ]
    assert (np.diff(means) > 0).all() and not compilations


def test_a_seed_is_the_same_run_in_any_batch(solve, lookup, rugged):
    problem, seeds = lookup(rugged, "min"), [7, 2**32 - 1, 0, 3, 4, 5, 6, 1, 2, 9, 0]
    vmapped = {"chunk_size": SEEDS, "max_seconds": np.inf}  # By default, so few run one by one.
    batch = solve(problem, seeds=seeds, max_generations=30, **vmapped).replace(seed=None)
    np.testing.assert_array_equal(
        rugged[reference.point_index(batch.best_bits)], batch.best_fitness
    )
    if lookup is quadratic:  # Every first annealing ends at the optimum.
        assert len(np.unique(batch.history.mean_fitness, axis=0)) > 5
    else:
        assert len(set(batch.evaluations_to_best)) > 5
    third, last = (jax.tree.map(lambda x, i=index: x[i], batch) for index in (2, 10))
    chex.assert_trees_all_equal(third, last)


@only("ifca", "natural-gradient", "gomea", "hill-climber", "annealer")
def test_a_seed_is_the_same_run_under_vmap_and_step_by_step(solve, algorithm, lookup, rugged):
    problem = lookup(rugged, "min")
    last = jax.tree.map(lambda x: x[0], solve(problem, max_generations=30).replace(seed=None))

    def run(rate):
        options = {"max_generations": 30, "history": 40, "keep_state": True}
        return jaxeda.run(jax.random.PRNGKey(0), problem, with_rate(algorithm, rate), **options)

    swept = jax.vmap(run)(jnp.array(rates_of(algorithm)[1], jnp.float32))
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[0], swept), last, rtol=1e-5)

    state = jax.tree.map(lambda x: x[0], solve(problem, max_generations=10).state)
    for generation in range(10, 30):
        before, key = (
            pickle.loads(pickle.dumps(state)),
            jax.random.fold_in(jax.random.key(0), generation),
        )
        state, info = jaxeda.step(key, jax.device_put(before), problem, algorithm)
    chex.assert_trees_all_close(state, last.state, rtol=1e-5)
    assert (info.evaluations, info.best_fitness) == (last.evaluations, last.best_fitness)
    fresh = jax.eval_shape(jaxeda.init, key, problem, algorithm)
    chex.assert_trees_all_equal_shapes_and_dtypes(fresh, state)


def test_results_with_their_states_can_be_saved(solve, tmp_path, lookup, rugged):
    result = solve(lookup(rugged, "min"), max_generations=3)
    result.save(tmp_path / "result")
    loaded = jaxeda.load(tmp_path / "result")
    assert jax.tree.structure(loaded) == jax.tree.structure(result)
    chex.assert_trees_all_equal(loaded, result, strict=True)


@only("ifca", "hboa", "deum", "natural-gradient", "auto", "hill-climber")
def test_traps_with_starting_points_constraints_and_instances_that_fail(algorithm):
    def trap(x, offset, most):
        return jnp.array([4, 3, 2, 1, 0, 5])[x.reshape(4, 5).sum(1)].sum() + offset

    def build(offset, most):
        args = np.float32(offset), most
        return problems.from_function(
            trap, 20, args=args, violation=lambda x, _, most: x.sum() - most
        )

    stack = problems.stack([build(0, 20), build(np.nan, 20), build(-np.inf, 20), build(0, 6)])
    starts = np.array([[1, 0] * 10, [1] * 20, [0, 1] * 10])
    if not algorithm.is_phased:
        algorithm = algorithm.replace(population_size=333)
    with pytest.warns(RuntimeWarning, match="16 of 32 runs found no valid point"):
        result = jaxeda.solve(stack, algorithm, seeds=8, initial_bits=starts, max_evaluations=3000)
    assert result.best_bits[0].all() and (result.evaluations_to_best[0] == 2).all()
    assert (result.status[1:3] == Status.NO_VALID_POINT).all()
    np.testing.assert_array_equal(result.invalid_evaluations[1:3], result.evaluations[1:3])
    bits = result.best_bits[3]
    assert result.feasible[::3].all() and (bits.sum(1) <= 6).all()
    np.testing.assert_array_equal(
        reference.block_sum(bits, [4, 3, 2, 1, 0, 5]), result.best_fitness[3]
    )
    for wrong, message in (starts[:, 1:], "20 bits along its last"), (2 * starts, "only 0 and 1"):
        with pytest.raises(ValueError, match=message):
            jaxeda.solve(stack, algorithm, initial_bits=wrong)


def test_one_bit_and_a_population_of_two(algorithm):
    if isinstance(algorithm, jaxeda.FDA):
        algorithm = algorithm.replace(subsets=[[0]])
    if not algorithm.is_phased:
        algorithm = algorithm.replace(population_size=2)
    is_annealer = isinstance(algorithm, jaxeda.Annealer)
    problem = problems.qubo([[1]], "max", optimum=1) if is_annealer else problems.onemax(1)
    result = jaxeda.solve(problem, algorithm, seeds=16, keep_state=True, max_generations=999)
    assert result.success.all() and result.best_bits.all()
    chex.assert_tree_all_finite(result.state.params)


@pytest.mark.parametrize(
    "algorithm",
    ALGORITHMS.values(),
    ids=lambda algorithm: type(algorithm).__name__,
)
@pytest.mark.all_platforms
def test_lowers_for_accelerators_without_callbacks(algorithm):
    is_annealer = isinstance(algorithm, jaxeda.Annealer)
    problem = problems.spin_glass(4) if is_annealer else black_box(ONES)
    if not algorithm.is_phased:
        algorithm = algorithm.replace(population_size=2000)
    batch = jax.vmap(lambda key: jaxeda.run(key, problem, algorithm, history=True))
    keys = jax.random.split(jax.random.key(0), 4)
    module = export.export(jax.jit(batch), platforms=["cuda", "tpu"])(keys).mlir_module()
    assert "stablehlo.while" in module
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|outfeed)", module)


@pytest.mark.parametrize("name", ["umda", "natural-gradient", "random-search"])
def test_ask_and_tell(key, name):
    algorithm = ALGORITHMS[name]
    state = algorithm.init(key, N, initial_bits=POINTS[:1])
    assert (state.evaluations, state.generations, state.best_fitness) == (0, 0, -np.inf)
    shares = []
    for generation in range(100):
        ask_key, tell_key = jax.random.split(jax.random.fold_in(key, generation))
        bits, state = algorithm.ask(ask_key, state)
        assert bits.shape == (SIZE, N) and bits.dtype == np.int32
        assert state.wanted.tolist() == [True] * SIZE and (generation or not bits[0].any())
        fitness = np.asarray(bits).sum(1) / 2
        shares.append(fitness.mean() / 5)
        fitness[::8] = np.nan
        state = algorithm.tell(tell_key, state, np.asarray(bits), fitness)
    assert state.best_bits.all() and state.best_fitness == N / 2
    assert (state.evaluations, state.invalid_evaluations) == (100 * SIZE, 100 * 8)
    assert (max(shares) > 0.7) == (name != "random-search")
    with pytest.raises(ValueError, match="exactly 64 rows"):
        algorithm.tell(key, state, bits[1:], fitness[1:])
    with pytest.raises(ValueError, match="65 rows, more than population_size, 64"):
        algorithm.init(key, N, initial_bits=POINTS[:65])
    with pytest.raises(TypeError, match="population_size shapes the compiled program"):
        jax.vmap(lambda size: algorithm.replace(population_size=size))(jnp.array([10, 20]))
