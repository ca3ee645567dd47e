"""Under a user's own `jax.jit` and `jax.vmap`, the answers are those without."""

import chex
import jax
import numpy as np
import pytest

import jaxeda
from jaxeda import Encoding, problems
from jaxeda.algorithms.base import Sizes

SEARCH = jaxeda.RandomSearch(population_size=50)


def run(key, problem):
    return jaxeda.run(key, problem, SEARCH, max_evaluations=1000, keep_best=2)


def test_a_result_keeps_its_encoding(key):
    wanted = np.array([3, 2, 3])
    problem = problems.from_function(lambda x: -abs(x - wanted).sum(), Encoding.categorical(3, 4))
    plain, jitted = run(key, problem), jax.jit(run)(key, problem)
    assert jitted.best_point.tolist() == [3, 2, 3]
    np.testing.assert_equal(jitted.top(2), plain.top(2))
    swept = jax.vmap(run, (0, None))(jax.random.split(key, 4), problem)
    assert swept.best_point.tolist() == [[3, 2, 3]] * 4
    assert jax.jit(lambda key: run(key, problem).best_point)(key).tolist() == [3, 2, 3]


def test_a_result_keeps_its_labels(key):
    jitted = jax.jit(run)
    for first, second in "ab", "xy":
        problem = problems.qubo({(first, first): -1, (second, second): 1})
        assert jitted(key, problem).best_point == {first: 1, second: 0}


def test_each_python_objective_gets_the_points_of_its_own_encoding(key):
    def f(point):
        return point["k"]

    jitted = jax.jit(run)
    for values in range(8), range(100, 108), range(8):
        result = jitted(key, problems.from_python(f, Encoding(k=values)))
        assert result.best_point == {"k": values[-1]} and result.best_fitness == values[-1]


def test_wanted_has_the_rows_of_each_state(key):
    wanted = jax.jit(lambda state: state.wanted)
    for size in 10, 20:
        algorithm = jaxeda.UMDA(population_size=size)
        _, state = algorithm.ask(key, algorithm.init(key, 8))
        assert wanted(state).tolist() == [True] * size


def test_vmapped_ask_and_tell_prepare_a_phase_only_in_the_runs_that_need_one(key):
    """Whole runs are compared too, since each takes its own way through the phases."""
    calls = []

    class Counted(jaxeda.GOMEA):
        def prepare(self, key, context, state):
            jax.debug.callback(lambda _: calls.append(None), state.generations)
            return super().prepare(key, context, state)

    def search(key):
        def ask_and_tell(state, key):
            bits, state = algorithm.ask(key, state)
            fitness = (bits[:, 1:] != bits[:, :-1]).sum(1)
            return algorithm.tell(jax.random.fold_in(key, 1), state, bits, fitness), None

        return jax.lax.scan(ask_and_tell, algorithm.init(key, 12), jax.random.split(key, 100))[0]

    algorithm, keys = Counted(), jax.random.split(key, 6)
    one_by_one = jax.block_until_ready(jax.lax.map(search, keys))
    needed = len(calls)
    together = jax.block_until_ready(jax.vmap(search)(keys))
    chex.assert_trees_all_equal(together, one_by_one)
    assert len(set(together.evaluations.tolist())) > 1
    assert 0 < len(calls) - needed <= needed


class TenAtRandom(jaxeda.Algorithm):
    def sizes(self, context):
        return Sizes(rows=10)

    def start(self, key, context, starts):
        return None, None

    def propose(self, key, context, state):
        return context.space.sample(key, 10), state

    def learn(self, key, context, state, batch):
        return state


def test_a_users_algorithm_stays_within_the_budget(key):
    calls = []
    problem = problems.from_python(lambda x: calls.append(x) or x.sum(), 40)
    assert jaxeda.solve(problem, TenAtRandom(), max_evaluations=25).evaluations == len(calls) == 20
    jitted = jax.jit(lambda key: jaxeda.run(key, problem, TenAtRandom(), max_evaluations=25))
    assert jitted(key).evaluations == 20 and len(calls) == 40


def test_a_batch_of_another_size_than_the_stated_one_is_refused():
    class Misstated(TenAtRandom):
        def sizes(self, context):
            return Sizes(rows=1)

    with pytest.raises(ValueError, match="must give 1 points of 40 bits, and gave 10 of 40"):
        jaxeda.solve(problems.onemax(40), Misstated(), max_evaluations=25)
