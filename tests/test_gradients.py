"""`differentiable=True` and `GradientAnnealer`, against enumeration and gradients by hand."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import jaxeda
from jaxeda import Encoding, GradientAnnealer, Status, problems
from jaxeda.algorithms.search.bifurcation import Hessian
from jaxeda.bits import pack
from tests import reference

N, RNG = 14, np.random.default_rng(0)
POINTS, Q = reference.all_points(N), RNG.normal(size=(N, N)).astype(np.float32)
VALUES = ((POINTS @ Q) * POINTS).sum(1)


def quadratic(x, matrix):
    return x @ matrix @ x


def qubo(matrix=Q, space=N, sense="min", **options):
    return problems.from_function(
        quadratic, space, sense, (matrix,), differentiable=True, **options
    )


def gradients(problem, positions):
    points = pack(problem.space.bits(jnp.array([positions])))
    scored = jax.jit(type(problem).differentiate)(problem.for_program(), jax.random.key(0), points)
    return jax.tree.map(lambda leaf: leaf[0], scored.gradients)


def test_the_default_finds_the_optimum_at_any_scale_and_stops_within_its_budget():
    for scale in 1e-25, 1, 1e25:
        result = jaxeda.solve(qubo(Q * scale), seeds=4, max_evaluations=1003)
        assert result.algorithm == "GradientAnnealer" and (result.evaluations == 1003).all()
        assert (result.best_bits == POINTS[VALUES.argmin()]).all()


def test_it_solves_thousands_of_bits_in_fewer_evaluations_than_bits():
    """The optimum of each pair is (1, 1), and a single flip from (0, 0) is uphill."""
    weights = jnp.float32(np.exp(RNG.normal(size=1500)))

    def f(x):
        return weights @ (4 * x["a"] * x["b"] - x["a"] - x["b"])

    encoding = Encoding.like({"a": (1500,), "b": (1500,)})
    result = jaxeda.maximize(f, encoding, differentiable=True, max_evaluations=1000)
    assert result.best_fitness[0] > 0.98 * 2 * weights.sum()


def test_each_kind_of_variable_comes_as_floats_with_its_gradient():
    def f(x):
        assert x["kind"].shape == (3,) and x["on"].dtype == x["depth"].dtype == jnp.result_type(
            float
        )
        return 5 * x["on"] + x["depth"] ** 2 + x["kind"] @ jnp.array([1.0, 2.0, 4.0])

    encoding = Encoding(on=bool, depth=range(10, 0, -2), kind=["a", "b", "c"])
    problem = problems.from_function(f, encoding, differentiable=True)
    assert problem.evaluate({"on": True, "depth": 6, "kind": "c"}) == 45
    assert gradients(problem, [1, 2, 2]).fitness.tolist() == [[0, 5, 0], [-24, 0, 0], [1, 2, 4]]

    table = jnp.array([[1.0, 4.0], [3.0, 2.0]])
    pairs = Encoding.categorical(2, 2)
    problem = problems.from_function(lambda x: jnp.sum(x * table), pairs, differentiable=True)
    assert problem.evaluate([1, 0]) == 7 and gradients(problem, [1, 0]).fitness.tolist() == [
        [3],
        [-1],
    ]

    uneven = Encoding.like((3,), (0, 1, 5))
    problem = problems.from_function(
        lambda x: x @ x, uneven, differentiable=True, violation=lambda x: x[0] - 2
    )
    assert problem.evaluate(np.array([5, 1, 0])) == 26
    found = gradients(problem, [2, 1, 0])
    assert np.hstack(found).tolist() == [[25, 2.5], [5, 0], [0, 0]]  # By the mean gap, 2.5.


def test_uneven_values_are_searched_by_their_distances():
    values, rng = (-8, -1, -0.1, 0, 0.1, 1, 8), np.random.default_rng(1)
    matrix, planted = jnp.float32(rng.normal(size=(60, 20))), jnp.float32(rng.choice(values, 20))

    def f(x):
        return jnp.sum((matrix @ (x - planted)) ** 2)

    encoding = Encoding.like(planted, values)
    result = jaxeda.minimize(f, encoding, differentiable=True, max_evaluations=4000)
    assert (result.best_point == planted).all() and result.best_fitness == 0


def test_mixed_variables_reach_the_optimum_by_enumeration():
    table = jnp.float32(RNG.normal(size=(6, 5)))

    def f(x):
        return (
            x["a"] @ table @ x["b"] + (x["c"] - 37 * x["d"] - 20) ** 2 / 100 - x["d"] + x["c"] / 99
        )

    encoding = Encoding(a=list("uvwxyz"), b=list("abcde"), c=range(100), d=bool)
    result = jaxeda.minimize(f, encoding, differentiable=True, seeds=4, max_evaluations=2000)
    rest = (
        (c - 37 * d - 20) ** 2 / 100 - d + c / 99 for c, d in itertools.product(range(100), (0, 1))
    )
    np.testing.assert_allclose(result.best_fitness, table.min() + min(rest), 1e-5)


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"space": Encoding.subset(N, 4)}, POINTS.sum(1) == 4),
        (
            {"violation": lambda x, _: jnp.array([abs(x.sum() - 3), x[0] - 0.5])},
            (POINTS.sum(1) == 3) & (POINTS[:, 0] == 0),
        ),
    ],
    ids=["subset", "constraints"],
)
def test_restricted_optima_agree_with_enumeration(options, allowed):
    assert not allowed[VALUES.argmin()]
    result = jaxeda.solve(qubo(**options), seeds=4, max_evaluations=3000)
    assert (result.best_bits == POINTS[allowed][VALUES[allowed].argmin()]).all()


def test_a_constraint_without_a_gradient_and_a_repair_are_obeyed():
    problem = qubo(violation=lambda x, _: x.sum() > 5, repair=lambda x, _: x.at[1].set(1))
    result = jaxeda.solve(problem, seeds=4, max_evaluations=3000)
    assert (result.best_bits.sum(1) <= 5).all() and result.best_bits[:, 1].all()
    allowed = VALUES[(POINTS.sum(1) <= 5) & (POINTS[:, 1] == 1)]
    assert (result.best_fitness < np.quantile(allowed, 0.02)).all()


def test_under_noise_it_recommends_the_true_optimum():
    target = jnp.float32(RNG.integers(0, 4, 50))

    def f(key, x):
        return jnp.sum((x - target - jax.random.normal(key, x.shape)) ** 2)

    options = {"noisy": True, "differentiable": True, "max_evaluations": 4000}
    result = jaxeda.minimize(f, Encoding.like(target, range(4)), **options)
    assert (result.recommended_point == target).mean() >= 0.96 and result.evaluations == 4000


def test_the_curvature_of_a_quadratic_is_found_from_its_gradients():
    def after(hessian, step):
        return hessian.after(step[None, :, None], (step @ (Q + Q.T))[None, :, None])

    hessian = Hessian.unknown((1, N, 1))
    for step in np.eye(N, dtype=np.float32):
        hessian = after(hessian, -2 * step)
    np.testing.assert_allclose(hessian.diagonal[:, 0], 2 * np.diag(Q), 1e-5)
    # A step of all variables at once sees whole rows, and must count for little.
    errors = after(hessian, np.ones(N, np.float32)).diagonal[:, 0] - 2 * np.diag(Q)
    assert np.linalg.norm(errors) < np.linalg.norm((Q + Q.T).sum(1) - 2 * np.diag(Q)) / 5


@pytest.mark.parametrize(
    "f", [lambda x: jnp.where(x == 1, 1.0, 0).sum(), lambda x: jnp.sqrt(x).sum()]
)
def test_it_says_when_there_is_no_gradient(f):
    with pytest.warns(RuntimeWarning, match="gradient was zero or not finite"):
        result = jaxeda.maximize(f, 100, differentiable=True)
    assert result.status == Status.NO_GRADIENT and result.evaluations < 1100


def test_a_grown_budget_resumes_and_seeds_are_runs(tmp_path):
    problem, options = qubo(), {"seeds": 2, "history": 8, "checkpoint": tmp_path / "job"}
    jaxeda.solve(problem, max_evaluations=300, **options)
    resumed = jaxeda.solve(problem, max_evaluations=1000, **options)
    algorithm, key = GradientAnnealer(horizon=300), jax.random.key(1)
    alone = jaxeda.run(key, problem, algorithm, max_evaluations=1000, history=8)
    np.testing.assert_allclose(resumed.history.mean_fitness[1], alone.history.mean_fitness, 1e-5)


def test_ask_and_tell_take_trees_and_follow_a_changed_objective(key):
    encoding, algorithm = Encoding.like({"w": (4, 5), "b": (3,)}, (-1.0, 0, 1)), GradientAnnealer()
    state = algorithm.init(key, encoding)

    def loss(x, goal):
        return -sum(jnp.sum((x[name] - goal[name]) ** 2) for name in x)

    both = jax.jit(jax.vmap(jax.value_and_grad(loss), (0, None)))
    for _ in range(2):
        goal = {"w": RNG.integers(-1, 2, (4, 5)), "b": RNG.integers(-1, 2, 3)}
        state = state.forget_best()
        for step in range(40):
            bits, state = algorithm.ask(own := jax.random.fold_in(key, step), state)
            fitness, gradient = both(encoding.decode(bits), goal)
            state = algorithm.tell(own, state, bits, fitness, gradient=gradient)
        assert state.best_fitness == loss(encoding.decode(algorithm.mode(state)), goal) == 0
    bits, state = algorithm.ask(key, state)
    with pytest.raises(ValueError, match="needs gradient="):
        algorithm.tell(key, state, bits, fitness)
    with pytest.raises(ValueError, match="8 rows of 23 numbers"):
        algorithm.tell(key, state, bits, fitness, gradient=gradient["w"])


def test_followers_begin_at_the_initial_bits(key):
    start, algorithm = POINTS[VALUES.argmax()], GradientAnnealer()
    state = algorithm.init(key, N, "min", initial_bits=start)
    for _ in range(2):  # The start itself, and then random points.
        bits, state = algorithm.ask(key, state)
        state = algorithm.tell(
            key, state, bits, ((bits @ Q) * bits).sum(1), gradient=bits @ (Q + Q.T)
        )
    assert (algorithm.ask(key, state)[0] == start).all(1).tolist()[4:] == [True] * 4


def test_what_has_no_gradient_is_refused():
    with pytest.raises(TypeError, match="int32, which has no gradient"):
        problems.from_function(lambda x: jnp.sum(x > 0, dtype=jnp.int32), 4, differentiable=True)
    for problem in problems.onemax(N), problems.shuffle(qubo()):
        with pytest.raises(TypeError, match="differentiable=True"):
            jaxeda.solve(problem, GradientAnnealer())
    with pytest.raises(ValueError, match="horizon"):
        GradientAnnealer(horizon=0)


@pytest.mark.all_platforms
def test_it_lowers_for_accelerators_in_a_program_that_does_not_grow():
    def lowered(length):
        encoding = Encoding.like((length,), range(3))
        problem = problems.from_function(jnp.sum, encoding, differentiable=True)
        runs = jax.jit(jax.vmap(lambda key: jaxeda.run(key, problem, GradientAnnealer())))
        keys = jax.random.split(jax.random.key(0), 2)
        return export.export(runs, platforms=["cuda", "tpu"])(keys).mlir_module()

    short, long = lowered(5000), lowered(50_000)
    assert "callback" not in long and len(long) < 1.1 * len(short)
