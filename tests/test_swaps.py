"""Problems that are searched by swaps: quadratic assignments, and QUBOs with k ones."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxeda
from jaxeda import cli, problems
from jaxeda.models.inference.assignments import Swaps
from jaxeda.models.inference.landscape import Stage
from tests import reference
from tests.test_permutations import every_order
from tests.test_variables import assert_drawn_from

A, B = np.random.default_rng(0).integers(-20, 50, (2, 8, 8))
ORDERS = every_order(8)


def costs(a, b, orders=ORDERS):
    return (a * b[orders[:, :, None], orders[:, None]]).sum((1, 2))


@pytest.mark.parametrize(
    "a, b, dtype",
    [(A, B, "int32"), (A * 10**5, B * 10**4, "int64"), (A / 7, sparse.csr_array(B), "float32")],
)
def test_the_cost_is_the_sum(a, b, dtype):
    values = problems.assignment(a, b).evaluate(ORDERS[::999])
    expected = costs(a, sparse.csr_array(b).toarray(), ORDERS[::999])
    assert values.dtype == dtype
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-2)


@pytest.mark.parametrize("a, b", [(A, B), (A + A.T, B), (A, B + B.T)])
def test_the_table_holds_the_change_from_every_swap(a, b):
    swaps, order = jax.device_put(Swaps.of(problems.assignment(a, b).coefficients())), ORDERS[777]
    walk, step = swaps.start(jnp.int32(order)), jax.jit(swaps.swapped)
    for pair in [0, 5], [5, 2], [3, 3], [7, 0]:
        walk = step(walk, jnp.int32(pair), jnp.int32([9, 9]))
    order = np.array(walk.order)
    near = np.tile(order, (8, 8, 1))
    for i, j in np.ndindex(8, 8):
        near[i, j, [i, j]] = order[[j, i]]
    expected = costs(a, b, near.reshape(64, 8)) - costs(a, b, order[None])
    np.testing.assert_array_equal(walk.changes.ravel(), expected)
    assert costs(a, b, order[None]) - costs(a, b, np.array([walk.best])) == walk.excess
    assert walk.until[0, 7] == 9 and walk.until[1, 4] == 0


def test_the_default_reaches_the_optima_of_a_stack_shuffled_too():
    matrices = [(A, B), (A + A.T, B), (B, A + A.T)]
    instances = [problems.assignment(a, b).with_sense("max") for a, b in matrices]
    result = jaxeda.solve(problems.shuffle(problems.stack(instances), 1), max_evaluations=64)
    assert result.algorithm == "Annealer"
    assert result.best_fitness[:, 0].tolist() == [costs(a, b).max() for a, b in matrices]


def test_traced_coefficients_are_annealed(key):
    def best(a, b):
        pair = problems.assignment(a, b), problems.qubo(a, ones=3)
        return [jaxeda.run(key, p, jaxeda.Annealer(), max_generations=8).best_fitness for p in pair]

    x = np.eye(8)[list(itertools.combinations(range(8), 3))].sum(1)
    expected = [costs(A / 4, B).min(), ((x @ A / 4) * x).sum(1).min()]
    np.testing.assert_allclose(jax.jit(best)(A / 4, B), expected, rtol=1e-6)


@pytest.mark.parametrize("width, name", [(8, "a.txt"), (5, "a.dat"), (128, None)])
def test_qaplib_files_are_read_wherever_their_lines_break(tmp_path, width, name):
    rows = (
        " ".join(map(str, row[at : at + width])) for row in [*A, *B] for at in range(0, 8, width)
    )
    path = tmp_path / (name or "flat")
    path.write_text("\r\n 8\r\n\r\n" + ("\r\n" if name else " ").join(rows))
    problem = problems.read(path, None if name else "qaplib")
    np.testing.assert_array_equal(problem.coefficients(), [A, B])


def test_the_command_prints_the_best_order(tmp_path, capsys):
    np.savetxt(tmp_path / "a.dat", np.vstack([A, B]), "%d", header="8", comments="")
    assert cli.main(["solve", str(tmp_path / "a.dat"), "--max-evaluations", "64", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (
        facts["best_fitness"] == costs(A, B).min() == costs(A, B, np.array([facts["best_point"]]))
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ("2\n0 1\n1 0\n0 1\n", "line 4: the file ends after 2 of 4 entries of the second"),
        ("2 7\n0 1\n1 0\n0 1\n1 0\n", "more numbers"),
        ("2\n0 1\n1 nan\n0 1\n1 0\n", "line 3: an entry must be a finite"),
        ("100000\n0 1\n", "the number of items must be"),
    ],
)
def test_damaged_qaplib_files(tmp_path, text, message):
    (tmp_path / "a.dat").write_text(text)
    with pytest.raises(ValueError, match=message):
        problems.read(tmp_path / "a.dat", "qaplib")


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: problems.assignment(A, B[1:, 1:]), "one size"),
        (lambda: problems.assignment(A[1:], B), "must be square"),
        (lambda: problems.assignment(A, B * np.nan), "b must be finite"),
        (lambda: problems.assignment(A * 10**9, B * 10**9), "more than 64 bits"),
        (lambda: problems.qubo(A, ones=8), "ones must be at most 7"),
        (lambda: problems.qubo(A, ones=2).evaluate([1] * 8), "must have 2 ones"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.parametrize("n, ones", [(6, 3), (17, 1), (17, 2)])
def test_sweeps_of_subsets_sample_the_boltzmann_distribution(key, n, ones):
    """A chain of 17 has sparse rows. More samples would show the grain of the table of noise."""
    rng = np.random.default_rng(n)
    matrix = rng.uniform(-1, 1, (n, n)) * (1 if n == 6 else np.eye(n) + np.eye(n, k=1))
    landscape = jaxeda.Annealer().read_coefficients(problems.qubo(matrix, ones=ones))
    assert hasattr(landscape.couplings, "matrix") == (n == 6)
    everyone = np.eye(n, dtype=int)[list(itertools.combinations(range(n), ones))].sum(1)
    stage = Stage(lambda _: 0.8 / landscape.unit, 0, None)
    moved = jax.jit(lambda x: landscape.move(key, x, stage))(everyone[[0] * 2000].T)
    assert_drawn_from(moved.T, everyone, np.exp(-((everyone @ matrix) * everyone).sum(1) / 0.8))


def test_named_subsets_are_stacked_in_one_order_and_solved():
    """Pairs in conflict cost so much that sums in float32 would lose the other weights."""
    matrix, x = np.random.default_rng(1).integers(-9, 9, (16, 16)), reference.all_points(16)
    matrix[np.arange(6), np.arange(6) + 1] = -3 * 10**8
    names, x = [f"asset {i}" for i in range(16)], x[x.sum(1) == 7]
    orders = [(matrix, names), (matrix[::-1, ::-1], names[::-1])]
    stack = problems.stack(problems.qubo(q, "max", ones=7, labels=own) for q, own in orders)
    result, values = jaxeda.solve(stack, max_evaluations=64), ((x @ matrix) * x).sum(1)
    assert result.algorithm == "Annealer" and (result.best_fitness == values.max()).all()
    assert result.best_point[1][0] == dict(zip(names, x[values.argmax()], strict=True))


def test_the_best_members_are_found_beyond_one_window_of_candidates():
    """The first variable and its neighbour differ by more than an int32 holds."""
    weights = np.random.default_rng(1).integers(0, 100, 3000)
    weights[[0, 1, 1500, 2999]] = -(2 * 10**9), 2 * 10**9, -100, -100
    chain = sparse.diags_array([1.0 * weights, np.ones(2999)], offsets=[0, 1])
    best = jaxeda.solve(problems.qubo(chain, ones=3), max_evaluations=64).best_run()
    assert np.flatnonzero(best.best_point).tolist() == [0, 1500, 2999]
