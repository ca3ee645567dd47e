"""Permutations: the space, its model, its searches, and every way in."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from experiments import permutations
from jaxeda import Encoding, Status, bits, models, problems
from jaxeda.spaces.permutation import REVERSAL, SWAP
from tests.test_variables import assert_drawn_from

FOUR, FIVE, NINE = map(Encoding.permutation, (4, 5, 9))
COSTS = np.random.default_rng(0).integers(0, 100, (9, 9))


def every_order(n):
    return np.array(list(itertools.permutations(range(n))))


def cost(order):
    return COSTS[np.arange(9), order].sum()


def test_samples_and_repaired_random_bits_are_even(key):
    space, everyone = FIVE.space, every_order(5)
    repaired = space.legal(key, bits.uniform(jax.random.key(1), space.num_bits, 6000))
    for points in space.sample(key, 6000), repaired:
        assert_drawn_from(space.read(points), everyone, np.ones(120))
    rng = np.random.default_rng(0)
    assert_drawn_from([space.random_point(rng) for _ in range(6000)], everyone, np.ones(120))


def test_a_repair_keeps_what_it_can(key):
    space = FIVE.space
    repaired = space.read(
        space.legal(key, space.write(np.array([[4, 0, 3, 1, 2], [3, 3, 0, 1, 2]])))
    )
    assert repaired[0].tolist() == [4, 0, 3, 1, 2]
    assert repaired[1].tolist() in ([3, 4, 0, 1, 2], [4, 3, 0, 1, 2])


def test_the_moves_are_the_swaps_reversals_and_insertions():
    start, expected = [4, 0, 3, 1, 2], []
    for i, j in itertools.permutations(range(5), 2):
        rest, swapped = start[:i] + start[i + 1 :], list(start)
        swapped[i], swapped[j] = start[j], start[i]
        reversed_ = start[:j] + start[j : i + 1][::-1] + start[i + 1 :]
        expected += [[*rest[:j], start[i], *rest[j:]], swapped if i < j else reversed_]
    moved = FIVE.space.move(np.array(start), np.arange(FIVE.space.num_moves)[:, None])
    assert sorted(moved.tolist()) == sorted(expected)


@pytest.mark.parametrize("n", [2, 5])
def test_a_small_space_is_numbered_one_to_one(n):
    space = Encoding.permutation(n).space
    listed = bits.pack(space.listing())
    np.testing.assert_array_equal(space.read(listed), every_order(n))
    assert space.index(listed).tolist() == [*range(space.num_points)]


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: FOUR.encode([0, 2, 2, 1]), "each item once, but has 2 twice"),
        (lambda: FOUR.encode([1, 2, 3, 4]), "no value 4"),
        (lambda: FOUR.as_bits("initial_bits", np.zeros(8, int)), "has 0 twice"),
        (lambda: Encoding.permutation(1), "at least 2"),
        (lambda: Encoding.permutation(10**6), "at most"),
        (lambda: jaxeda.HistogramEDA().init(jax.random.key(0), 8), "Encoding.permutation"),
        (lambda: problems.scramble(problems.from_function(sum, FOUR), 1), "bits or categories"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_the_histograms_count_and_samples_follow_log_prob(key):
    orders, weights = np.array([[0, 1, 2, 3], [2, 0, 3, 1], [0, 1, 3, 2]]), np.array([1, 2, 5]) / 8
    model = models.Histograms(edge_share=0.3, bias=0.4)
    params, (nodes, edges) = model.fit(key, orders, weights, encoding=FOUR), np.full((2, 4, 4), 0.1)
    for order, weight in zip(orders, weights, strict=True):
        nodes[np.arange(4), order] += weight
        edges[order, np.roll(order, -1)] += weight
    chex.assert_trees_all_close((params.nodes, params.edges), (nodes, edges), rtol=1e-5)

    def chance(order, by_edges):
        rows = [edges[order[i - 1]] if by_edges and i else nodes[i] for i in range(4)]
        return np.prod([row[order[i]] / row[order[i:]].sum() for i, row in enumerate(rows)])

    everyone = every_order(4)
    chances = np.array([0.3 * chance(x, True) + 0.7 * chance(x, False) for x in everyone])
    np.testing.assert_allclose(np.exp(model.log_prob(params, everyone)), chances, rtol=1e-5)
    assert_drawn_from(model.sample(key, params, 8000), everyone, chances)


@pytest.mark.parametrize(
    "algorithm",
    [
        jaxeda.Auto(ask_size=20),
        jaxeda.HistogramEDA(),
        jaxeda.HillClimber(),
        jaxeda.TreeEDA(population_size=60),
        jaxeda.ECGA(population_size=60),
    ],
    ids=lambda algorithm: type(algorithm).__name__,
)
def test_a_python_objective_sees_only_permutations_and_is_improved(algorithm, tmp_path):
    seen = []
    problem = problems.from_python(lambda x: seen.append(x.copy()) or cost(x), NINE, "min")
    start = np.arange(9)[::-1]
    options = {"max_evaluations": 900, "initial_bits": start, "keep_state": True}
    result = jaxeda.solve(problem, algorithm, **options)
    assert (np.sort(seen) == np.arange(9)).all() and (seen[0] == start).all()
    assert result.best_fitness == min(map(cost, seen)) < 200  # One random order in a hundred is.
    assert np.mean(list(map(cost, seen[-100:]))) < 0.8 * COSTS.mean() * 9
    result.save(tmp_path / "result")
    loaded = jaxeda.load(tmp_path / "result")
    chex.assert_trees_all_equal(loaded, result)
    best = loaded.best_run()
    assert cost(best.best_point) == best.best_fitness
    assert sorted(NINE.decode(algorithm.mode(best.state))) == [*range(9)]


def test_auto_favours_the_moves_that_pay_and_resumes_exactly(tmp_path):
    """A tour on a circle needs reversals, and a linear assignment gains only from swaps."""
    _, (distances,), shortest = permutations.task(permutations.TOUR, 0)
    costs = np.random.default_rng(0).integers(0, 10**6, (40, 40), np.int32)

    def either(order, distances, costs):
        return permutations.tour(order, distances) + permutations.linear(order, costs)

    tasks = (distances, 0 * costs), (0 * distances, costs)
    stack = problems.stack(
        problems.from_function(either, Encoding.permutation(40), "min", t) for t in tasks
    )
    options = {"seeds": 3, "keep_state": True}
    result = jaxeda.solve(stack, max_evaluations=8000, **options)
    assert result.algorithm == "Auto" and (result.best_fitness[0] == shortest).all()
    early, resumed = (
        jaxeda.solve(stack, max_evaluations=budget, checkpoint=tmp_path / "job", **options)
        for budget in (2503, 8000)
    )
    climbers = early.state.memory.states[0].memory.search
    tour, linear = climbers.trials.sum((1, 2))
    assert linear[SWAP] > 0.6 * linear.sum() and tour[SWAP] < 0.5 * tour.sum()
    assert tour[REVERSAL] > 1.5 * linear[REVERSAL]
    chex.assert_trees_all_equal(resumed, result)


def test_two_objectives_give_the_whole_front_of_a_small_space():
    def both(order):
        return jnp.asarray(np.stack([COSTS, COSTS.T]))[:, np.arange(5), order].sum(1)

    best = jaxeda.solve(problems.from_function(both, FIVE, ("min", "min"))).best_run()
    values = np.array([both(order) for order in every_order(5)])
    front = {tuple(v) for v in values if not ((values <= v).all(1) & (values < v).any(1)).any()}
    points, fitness = best.front()
    assert set(map(tuple, fitness)) == front == {tuple(np.asarray(both(x))) for x in points}
    assert best.status == Status.CONVERGED and best.evaluations == 120


def test_a_study_of_orders_goes_through_its_files(tmp_path):
    study = jaxeda.Study(NINE, "min", tmp_path / "study.db")
    for _ in range(2):
        orders = study.ask(8)
        assert (np.sort(orders) == np.arange(9)).all()
        study.tell(orders, list(map(cost, orders)))
    study.to_csv(tmp_path / "study.csv")
    copy = jaxeda.Study(NINE, "min")
    copy.tell(tmp_path / "study.csv")
    for other in copy, jaxeda.Study(NINE, "min", tmp_path / "study.db"):
        chex.assert_trees_all_equal(other.top(16), study.top(16))
    with pytest.raises(ValueError, match="each item once"):
        study.tell([0] * 9, 1.0)


def test_a_differentiable_function_gets_permutation_matrices():
    problem = problems.from_function(lambda x: (x * COSTS).sum(), NINE, "min", differentiable=True)
    order = np.random.default_rng(0).permutation(9)
    assert problem.evaluate(order) == cost(order)
    assert type(jaxeda.batch.defaults.pick(problem)[0]) is jaxeda.Auto
