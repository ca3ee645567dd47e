"""The built-in problems, enumerated against their definitions."""

from functools import partial

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from jaxeda import problems
from tests import reference

POLYTREE_TABLE = """
-1.141  1.334  -5.353 -1.700  0.063 -0.815 -0.952 -0.652
-0.753  1.723  -4.964 -1.311  1.454  0.576  0.439  0.739
-3.527 -1.051  -7.738 -4.085  1.002  0.124 -0.013  0.286
-6.664 -4.189 -10.876 -7.223 -1.133 -2.011 -2.148 -1.849
"""


def first_polytree5(x, problem):
    table = np.array(POLYTREE_TABLE.split(), float)
    return table[reference.point_index(x.reshape(len(x), -1, 5)[..., ::-1])].sum(1)


def spin_glass(x, problem, seed=0):
    side = round(problem.num_bits**0.5)
    right, down = 2 * np.random.default_rng(seed).integers(0, 2, (2, side, side), np.int32) - 1
    s = (2 * x - 1).reshape(-1, side, side)
    return -(right * s * np.roll(s, -1, 2) + down * s * np.roll(s, -1, 1)).sum((1, 2))


def nk(x, problem):
    tables = np.asarray(problem.entries, float).reshape(x.shape[1], -1)
    width = tables.shape[1].bit_length() - 1
    windows = [np.roll(x, -i, 1)[:, :width] for i in range(x.shape[1])]
    return sum(table[reference.point_index(w)] for table, w in zip(tables, windows, strict=True))


def hiff(bits):
    half = len(bits) // 2
    return len(bits) * (len(set(bits)) == 1) + (half and hiff(bits[:half]) + hiff(bits[half:]))


def htrap(bits, top=False):
    """Return the block's symbol, or None, and its worth."""
    if len(bits) == 1:
        return bits[0], 0
    symbols, worths = zip(*map(htrap, np.reshape(bits, (3, -1)).tolist()), strict=True)
    if None in symbols:
        return None, sum(worths)
    own = 1 if sum(symbols) == 3 else (0.9 if top else 1) * (1 - sum(symbols) / 2)
    return symbols[0] if len(set(symbols)) == 1 else None, sum(worths) + len(bits) * own


def scrambled_trap(x, problem):
    assert (problem.maps[:, 0] != problem.maps[:, 1]).all() and len(problem.maps) == 20
    hidden = reference.apply_maps(problem.maps, x) ^ np.asarray(problem.flips)
    return reference.block_sum(hidden, [3, 2, 1, 0, 4])


DEFINITIONS = {
    "onemax(16)": lambda x, _: x.sum(1),
    "leading_ones(11)": lambda x, _: x.cumprod(1).sum(1),
    "alternated_bits(1)": lambda x, _: np.zeros(2),
    "alternated_bits(16)": lambda x, _: np.abs(np.diff(x)).sum(1),
    "trap(15)": lambda x, _: reference.block_sum(x, [4, 3, 2, 1, 0, 5]),
    "trap(16, order=4)": lambda x, _: reference.block_sum(x, [3, 2, 1, 0, 4]),
    "deceptive3(15)": lambda x, _: reference.block_sum(x, [0.9, 0.8, 0, 1]),
    "first_polytree5(15)": first_polytree5,
    "hiff(16)": lambda x, _: np.array([hiff(row) for row in x.tolist()]),
    "htrap(9)": lambda x, _: np.array([htrap(row, top=True)[1] for row in x.tolist()]),
    "shuffle(leading_ones(7))": lambda x, p: x[:, p.order].cumprod(1).sum(1),
    "spin_glass(2, seed=1)": partial(spin_glass, seed=1),
    "spin_glass(3)": spin_glass,
    **{f"spin_glass(4, seed={seed})": partial(spin_glass, seed=seed) for seed in range(5)},
    "nk(5, 0)": nk,
    "nk(5, 4)": nk,
    **{f"nk(14, 3, seed={seed})": nk for seed in range(3)},
    "scramble(trap(12, order=4), 20)": scrambled_trap,
}


@pytest.mark.parametrize("call", DEFINITIONS)
def test_values_and_optimum(call):
    problem = eval(call, vars(problems).copy())
    points = reference.all_points(problem.num_bits)
    values, expected = np.asarray(problem.evaluate(points)), DEFINITIONS[call](points, problem)
    assert values.dtype == problem.dtype
    np.testing.assert_allclose(values, expected, rtol=2e-7, atol=1e-12)
    assert len(np.unique(values)) == len(np.unique(expected.round(9))), "ties must stay ties"

    best = expected.max() if problem.sense == "max" else expected.min()
    assert problem.has_optimum and problem.optimum == pytest.approx(best, rel=2e-7)
    within = np.abs(values - problem.optimum) <= problem.tolerance
    np.testing.assert_array_equal(within, np.abs(expected - best) < 1e-9)


def test_ground_state_of_side_ten():
    """Gauge-transforming a ferromagnet hides its ground state, and one flipped bond costs 2."""
    gauge = np.random.default_rng(0).choice([-1, 1], (10, 10))
    right, down = gauge * np.roll(gauge, -1, 1), gauge * np.roll(gauge, -1, 0)
    assert problems.benchmarks.spin_glasses.ground_state_energy(right, down) == -200
    down[9, 9] *= -1
    assert problems.benchmarks.spin_glasses.ground_state_energy(right, down) == -198
    assert problems.spin_glass(10).has_optimum and not problems.spin_glass(11).has_optimum


def random_graph(n, weights, seed=0):
    upper = np.triu(np.random.default_rng(seed).choice(weights, (n, n)), 1)
    return upper + upper.T


@pytest.mark.parametrize("weights", [[0], [0, 1], [-1, 0, 1], [4095, 4097, -4099]])
def test_maxcut_of_128_nodes_is_exact(weights):
    adjacency = random_graph(128, weights)
    points = np.random.default_rng(1).integers(0, 2, (70, 128))
    values = problems.maxcut(adjacency).evaluate(points)
    assert values.dtype == np.int32
    np.testing.assert_array_equal(values, reference.cut(adjacency, points))


def test_maxcut_from_every_kind_of_graph():
    adjacency, points = random_graph(7, [0, 0.25, -1.5]), reference.all_points(7)
    named = nx.relabel_nodes(nx.from_numpy_array(adjacency), dict(enumerate("gfedcba")))
    halves = np.triu(adjacency), np.tril(adjacency) + np.eye(7)
    for graph in (adjacency, adjacency.tolist(), sparse.csr_matrix(adjacency), named, *halves):
        values = problems.maxcut(graph).evaluate(points)
        np.testing.assert_array_equal(values, reference.cut(adjacency, points))
    assert problems.maxcut(nx.cycle_graph(4)).evaluate([0, 1, 0, 1]) == 4


def test_huge_weights_are_exact_with_x64_and_without(request):
    adjacency = np.array([[0, 2**60 + 1], [0, 0]])
    assert int(problems.maxcut(adjacency).evaluate([0, 1])) == 2**60 + 1
    request.getfixturevalue("x64")
    assert int(problems.maxcut(adjacency).evaluate([0, 1])) == 2**60 + 1


def test_stack_pads_indexes_and_evaluates():
    graphs = [random_graph(6, [0, 0, 1]), random_graph(6, [3, -7]), random_graph(6, [0])]
    singles = [problems.scramble(problems.maxcut(g), 2 * i, seed=i) for i, g in enumerate(graphs)]
    stack, points = problems.stack(iter(singles)), reference.all_points(6)
    assert stack.batch_shape == (3,) and len(list(stack)) == 3 and stack[1:].batch_shape == (2,)
    expected = np.stack([single.evaluate(points) for single in singles])
    np.testing.assert_array_equal(stack.evaluate(np.stack([points] * 3)), expected)
    np.testing.assert_array_equal(stack.evaluate(points[5]), expected[:, 5])
    np.testing.assert_array_equal(stack[-2].evaluate(points), expected[1])
    with pytest.raises(IndexError):
        stack[3]


@pytest.mark.parametrize(
    "call, message",
    [
        ("onemax(0)", "n must be at least 1"),
        ("onemax(2.5)", "n must be an integer"),
        ("trap(12)", "multiple of the block size, 5"),
        ("htrap(28)", "power of 3"),
        ("nk(4, 4)", "k must be at most 3"),
        ("onemax(3).evaluate([1, 0])", "3 bits along its last axis"),
        ("onemax(2).evaluate([1, 2])", "only 0 and 1, found 2"),
        ("maxcut([[0, 1, 0]])", "must be square"),
        ("maxcut([[0, 1], [2, 0]])", "must be symmetric"),
        ("maxcut([[0, float('nan')], [float('nan'), 0]])", "must be finite"),
        ("scramble(onemax(1), 1)", "needs two bits"),
        ("stack([])", "at least one"),
        ("stack([onemax(5), trap(5)])", "same kind: problem 0 has OneMax, and problem 1 has Trap"),
        ("stack([onemax(5), onemax(6)])", "same num_bits"),
        ("stack([trap(20), trap(20, 4)])", "different functions"),
        ("stack([onemax(2)] * 2).evaluate([[0, 1]] * 3)", "must start with those axes"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eval(call, vars(problems).copy())
