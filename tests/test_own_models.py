"""How a user's model starts, and what happens when it is changed."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxeda
from jaxeda import EDA, models, problems

BITS = np.array([[1, 0, 1], [1, 0, 0], [0, 0, 0], [0, 1, 0]])
FITNESS, MISSING = np.array([4.0, 3, 2, 1]), np.full(4, np.nan)


class Trained:
    """Logits and an Optax state, made by the first fit."""

    optimizer = optax.adam(0.1)

    def fit(self, key, bits, params=None):
        if params is None:
            params = jnp.ones(bits.shape[1]), self.optimizer.init(jnp.ones(bits.shape[1]))
        step, state = self.optimizer.update(jax.nn.sigmoid(params[0]) - bits.mean(0), params[1])
        return params[0] + step, state

    def sample(self, key, params, count):
        return jax.random.bernoulli(key, jax.nn.sigmoid(params[0]), (count, len(params[0])))


class Started(Trained):
    def init(self, key, num_bits):
        return jnp.full(num_bits, 30.0), self.optimizer.init(jnp.zeros(num_bits))


def test_the_first_fit_is_to_real_rows(key):
    model = Trained()
    algorithm = EDA(models.Transformed(model, max_maps=0), population_size=4)
    state, expected = algorithm.tell(key, algorithm.init(key, 3), BITS, MISSING), None
    for count in 1, 2:
        state, expected = (
            algorithm.tell(key, state, BITS, FITNESS),
            model.fit(0, BITS[:2], expected),
        )
        logits, optimizer = state.params.inner
        np.testing.assert_allclose(logits, expected[0], rtol=1e-5)
        assert optimizer[0].count == count


def test_a_models_own_init_starts_it(key):
    algorithm = EDA(Started(), population_size=4)
    bits, state = algorithm.ask(key, algorithm.init(key, 3))
    assert bits.all() and state.params[1][0].count == 0
    logits, optimizer = algorithm.tell(key, state, BITS, FITNESS).params
    np.testing.assert_allclose(logits, [30, 29.9, 29.9], rtol=1e-5)
    assert optimizer[0].count == 1


@pytest.mark.parametrize(
    "init",
    [
        lambda self: 1 / 0,
        lambda self, low, high: pytest.fail("Called"),
        lambda self, key, bits: bits.mean(0),
        lambda self, key, n: jnp.ones(n),
        lambda self, key, n: setattr(self, "optimizer", None),
    ],
)
def test_an_init_with_another_purpose_is_left_alone(key, init):
    algorithm = EDA(type("Other", (Trained,), {"init": init})(), population_size=4)
    logits, optimizer = jax.eval_shape(lambda: algorithm.init(key, 3)).params
    assert logits.shape == optimizer[0].mu.shape == (3,)


def test_an_init_that_does_not_suit_fit_is_warned_of(key):
    class Broken(Trained):
        def init(self, key, num_bits):
            return jnp.zeros(num_bits, oops=True)

    with pytest.warns(RuntimeWarning, match="Broken.init is not used.*oops"):
        jax.eval_shape(lambda: EDA(Broken()).init(key, 3))


class Slotted:
    __slots__ = ("__hidden", "unset")

    def set(self, value):
        self.__hidden = value


class Busy:
    """Its chance is a class attribute. It writes to itself when traced, and when it runs."""

    chance = 0.0

    def __init__(self):
        self.traces, self.seen = 0, []

    def fit(self, key, bits):
        self.traces += 1
        return jnp.full(bits.shape[1], self.chance, jnp.float32)

    def sample(self, key, params, count):
        return jax.random.bernoulli(key, params, (count, len(params)))


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m, "rate", 1),
        lambda m: setattr(type(m).__base__, "shared", 1),
        lambda m: setattr(m.inner, "rate", 1),
        lambda m: m.inner.table["a"][0].append(1),
        lambda m: m.array.put(5000, 1),
        lambda m: m.slotted.set(1),
        lambda m: m.tags.add("new"),
        lambda m: m.partial.keywords.update(axis=1),
    ],
)
def test_any_change_makes_another_program(change):
    model = type("Own", (type("Base", (Busy,), {"shared": 0}),), {})()
    model.rate, model.array, model.slotted, model.tags = 0, np.zeros(10_000), Slotted(), set()
    model.inner = types.SimpleNamespace(rate=0, table={"a": ([],)}, owner=model)
    model.partial = functools.partial(jnp.sum, axis=0)
    algorithm = EDA(models.Transformed(model))
    before = jax.tree.structure(algorithm)
    assert jax.tree.structure(algorithm) == before
    change(model)
    assert jax.tree.structure(algorithm) != before


def test_solving_again_compiles_only_after_a_change(compilations):
    class Watched(Busy):
        def fit(self, key, bits):
            jax.debug.callback(self.seen.append, bits)
            return super().fit(key, bits)

    def succeeds(algorithm):
        return jaxeda.solve(problems.onemax(30), algorithm, max_generations=2).success.all()

    model = Watched()
    algorithm = jax.tree.map(lambda leaf: leaf, EDA(model, population_size=4))
    assert not succeeds(algorithm) and len(model.seen) == 2 and not model.seen[1].any()
    count = len(compilations)
    model.seen.clear()
    assert not succeeds(algorithm) and len(compilations) == count
    Watched.chance = 1.0
    assert succeeds(algorithm)
