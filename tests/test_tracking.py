"""`track=g` against loops of `init` and `step`, in each program, in files and after a resume."""

import operator

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import Encoding, problems
from jaxeda._core import saved_format
from jaxeda.batch.compiling import sizing, ways

N = 12
WEIGHTS = np.random.default_rng(0).integers(-99, 99, (N, N))
QUADRATIC = problems.from_function(lambda x: x @ WEIGHTS @ x, N)
UMDA = jaxeda.UMDA(population_size=21, margin=0.05)
FUSED = {"max_seconds": np.inf}


def probabilities(state):
    return state.params.probabilities


def whole(state):
    return state


def by_hand(seed, problem, algorithm, track, generations, length=None):
    """Stack `track(state)` after each of so many steps, and repeat the last up to a `length`."""
    key, values = jax.random.key(seed), []
    state = jaxeda.init(jax.random.fold_in(key, 2**32 - 1), problem, algorithm)
    for generation in range(generations):
        state, _ = jaxeda.step(jax.random.fold_in(key, generation), state, problem, algorithm)
        values.append(track(state))
    values += values[-1:] * ((length or generations) - generations)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *values)


def at(tree, *index):
    return jax.tree.map(operator.itemgetter(index), tree)


def assert_same(actual, expected):
    chex.assert_trees_all_equal(actual, expected)
    chex.assert_trees_all_equal_shapes_and_dtypes(actual, expected)


@pytest.mark.parametrize("way", [{}, FUSED | {"chunk_size": 2}], ids=["stepped", "fused"])
def test_a_stack_tracks_each_run_and_repeats_its_last_entry(way, tmp_path):
    """The survivors have padding in the stepped program, which `track` must not see."""
    glasses = problems.stack([problems.spin_glass(3, seed) for seed in range(2)])
    algorithm, options = UMDA.replace(elitist=True), {"seeds": 3, "max_generations": 7} | way
    result = jaxeda.solve(glasses, algorithm, track=whole, **options)
    assert result.tracked.params.probabilities.shape == (2, 3, 7, 9)
    assert result.generations.min() < result.generations.max()
    for (instance, seed), generations in np.ndenumerate(result.generations):
        expected = by_hand(seed, glasses[instance], algorithm, whole, generations, 7)
        assert_same(at(result.tracked, instance, seed), expected)
    np.testing.assert_array_equal(result.tracked.evaluations, result.history.evaluations)
    assert_same(at(result.pooled().tracked, 4), at(result.tracked, 1, 1))
    best = result.best_run()
    assert_same(at(best.tracked, 1), at(result.tracked, 1, best.seed[1]))
    result.save(tmp_path / "result")
    assert_same(jaxeda.load(tmp_path / "result"), result)


def test_tracking_changes_nothing_else_and_follows_the_length_of_the_history():
    options = {"seeds": 2, "max_generations": 6, "keep_state": True}
    for history, length in (True, 6), (4, 4), (9, 9):
        result = jaxeda.solve(QUADRATIC, UMDA, history=history, track=probabilities, **options)
        expected = by_hand(1, QUADRATIC, UMDA, probabilities, min(6, length), length)
        assert_same(result.tracked[1], expected)
        plain = jaxeda.solve(QUADRATIC, UMDA, history=history, **options)
        assert_same(result.replace(tracked=None), plain)


def test_under_jit_and_vmap_it_may_capture_tracers():
    def search(seed, scale):
        options = {"max_generations": 5, "track": lambda state: scale * probabilities(state)}
        return jaxeda.run(jax.random.key(seed), QUADRATIC, UMDA, **options)

    tracked = jax.jit(jax.vmap(search))(np.arange(2), np.array([2.0, 4.0])).tracked
    for seed, scale in enumerate([2, 4]):
        assert_same(tracked[seed], scale * by_hand(seed, QUADRATIC, UMDA, probabilities, 5))


def test_captured_arrays_are_read_at_each_call_and_compile_nothing(compilations):
    weights, expected = np.ones(N, np.int32), by_hand(0, QUADRATIC, UMDA, whole, 3).best_bits

    def track(state):
        return state.best_bits @ weights

    for _ in range(2):
        compilations.clear()
        weights += np.arange(N, dtype=np.int32)
        result = jaxeda.solve(QUADRATIC, UMDA, max_generations=3, track=track)
        np.testing.assert_array_equal(result.tracked[0], expected @ weights)
    assert not compilations


def test_it_sees_the_whole_state_of_a_portfolio_whoever_has_the_turn(monkeypatch):
    """The run starts stepped, and ends fused."""
    monkeypatch.setattr("jaxeda.batch.job.choose_stepping", lambda *_: ways.Stepping(60, 64, [0]))
    problem = problems.from_function(lambda x: x @ WEIGHTS[:8, :8] @ x, Encoding.categorical(8, 3))
    result = jaxeda.solve(problem, max_generations=8, history=9, keep_state=True, track=whole)
    assert result.algorithm == "Auto" and result.state.memory.states[1].memory.search.spent > 0
    assert_same(at(result.tracked, 0), by_hand(0, problem, jaxeda.Auto(), whole, 8, 9))
    assert_same(at(result.tracked, 0, -1), at(result.state, 0))


@pytest.mark.parametrize("way", [{}, FUSED], ids=["stepped", "fused"])
def test_a_race_is_not_tracked(way):
    problem = problems.from_function(lambda k, x: x.sum() + jax.random.bits(k) % 3, N, noisy=True)

    def track(state):
        return {"model": state.params, "spent": state.evaluations, "constant": np.float32(1.5)}

    options = {"max_evaluations": 4 * 21 + 40, "recommend": 40, "history": 6} | way
    result = jaxeda.solve(problem, UMDA, track=track, **options)
    assert result.evaluations == 124
    assert_same(at(result.tracked, 0), by_hand(0, problem, UMDA, track, 4, 6))


def test_a_python_objective_is_tracked_in_64_bits_and_by_name(tmp_path):
    space, offsets = (
        Encoding({("a", 0): [2, 3, 5], ("b", np.int64(0)): range(300)}),
        np.array([0.1, 1 + 1e-12]),
    )
    shift = jax.jit(lambda x: x + offsets)
    shift(1.0)  # JAX now holds a copy in 32 bits.
    problem = problems.from_python(lambda x: 1 + 1e-12 * x["a", 0] * x["b", 0], space)

    def track(state):
        return space.decode(state.best_bits), state.best_fitness + offsets

    result = jaxeda.solve(problem, jaxeda.RandomSearch(population_size=3), history=4, track=track)
    points, shifted = at(result.tracked, 0)
    fitness = 1 + 1e-12 * points["a", 0] * points["b", 0]
    assert_same(shifted, result.history.best_fitness[0, :, None] + offsets)
    assert_same(fitness, result.history.best_fitness[0])
    result.save(tmp_path / "result")
    assert_same(jaxeda.load(tmp_path / "result").tracked, result.tracked)


@pytest.mark.parametrize(
    "algorithm, budgets, way",
    [(UMDA, [42, 147], FUSED), (jaxeda.HillClimber(), [7, 150, 151, 400], {})],
    ids=["whole generations", "generations cut short"],
)
def test_a_resumed_job_tracks_as_an_unbroken_one(algorithm, budgets, way, tmp_path):
    options = {"seeds": 2, "track": whole, "checkpoint": tmp_path / "job"} | way
    for budget in budgets:
        resumed = jaxeda.solve(QUADRATIC, algorithm, max_evaluations=budget, **options)
    assert_same(jaxeda.load(tmp_path / "job"), resumed)
    complete = resumed.generations[1] - algorithm.is_phased
    assert complete > 1
    expected = by_hand(1, QUADRATIC, algorithm, whole, complete)
    assert_same(at(resumed.tracked, 1, slice(complete)), expected)
    assert (resumed.tracked.evaluations[:, -1] == budget).all()


def test_a_checkpoint_refuses_another_track(tmp_path):
    def solve(track):
        return jaxeda.solve(QUADRATIC, UMDA, max_generations=2, track=track, checkpoint=path)

    def dot(weights):
        return lambda state: state.best_bits @ weights

    path = tmp_path / "job"
    first = solve(dot(WEIGHTS[0]))
    for track, cause in [
        (None, r"track was 'int32\[\]', and is now not set"),
        (probabilities, r"and is now 'float32\[12\]'"),
        (lambda state: state.best_bits.sum(), "the tracked function changed"),
        (dot(WEIGHTS[1]), "the tracked function changed, at track.captured"),
        (lambda state: jax.pure_callback(int, jnp.int32(0), state.generations), "checkpoint_tag"),
    ]:
        with pytest.raises(ValueError, match=cause):
            solve(track)
    assert_same(solve(dot(WEIGHTS[0].copy())), first)
    saved = saved_format.read(path)
    saved_format.write(path, saved | {"job": saved["job"] | {"versions": "earlier"}})
    with pytest.warns(RuntimeWarning, match="track differs"):
        solve(dot(WEIGHTS[1]))


def test_compare_keeps_the_tracked_values():
    options = {"seeds": 2, "max_generations": 6, "track": probabilities}
    table = jaxeda.compare({"": QUADRATIC}, {"": UMDA}, **options)
    assert_same(table.result[0].tracked[1], by_hand(1, QUADRATIC, UMDA, probabilities, 6))


def test_too_large_a_value_is_refused_before_compiling(monkeypatch, compilations):
    def track(state):
        return jnp.zeros(2**22) + state.best_fitness  # 16 MiB.

    monkeypatch.setattr(sizing, "_host_bytes", lambda: 2**31)
    with pytest.raises(ValueError, match=r"result.tracked needs 6.2 GiB.* history=k"):
        jaxeda.solve(QUADRATIC, UMDA, seeds=4, track=track)
    with pytest.raises(ValueError, match=r"One run needs .* Shrink what track returns"):
        jaxeda.solve(QUADRATIC, UMDA, track=track)
    assert not {"step_slots", "advance_slots"} & set(compilations)


@pytest.mark.parametrize(
    "track, message",
    [
        ("probabilities", "track must be a function"),
        (False, "track must be a function"),
        (lambda state: float(state.best_fitness), "JAX cannot trace track"),
        (lambda state: np.sort(probabilities(state)), "JAX cannot trace track"),
        (lambda state: state.best_bits[state.best_bits > 0], "JAX cannot trace track"),
        (lambda state: "text", "not a valid JAX type"),
    ],
)
def test_a_bad_track_is_refused(track, message):
    with pytest.raises(TypeError, match=message):
        jaxeda.maximize(jnp.sum, N, algorithm=UMDA, track=track)
