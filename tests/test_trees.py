"""`Encoding.like`: points that are pytrees, and spaces of very many variables."""

import collections
import dataclasses
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import Encoding, problems
from jaxeda.bits import pack, unpack
from jaxeda.spaces import Bits, Categories, Subset, subset

KEY = jax.random.key(0)
SHAPES = {"w": (2, 2), "b": (1,)}
GOAL = {"w": np.array([[-1, 2], [0.5, 2]], np.float32), "b": np.array([-1], np.float32)}
TERNARY = Encoding.like(SHAPES, (2, -1, 0.5))
SEARCH = jaxeda.UMDA(population_size=64, margin=0.05)


class Pair(NamedTuple):
    second: Any
    first: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: Any
    bias: Any
    name: str = dataclasses.field(default="layer", metadata={"static": True})


def distance(x, goal=GOAL):
    return abs(x["w"] - goal["w"]).sum() + abs(x["b"] - goal["b"]).sum()


def assert_same(found, wanted):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), found, wanted)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ((1, -1), np.int32),
        ([True, False], bool),
        (range(5), np.int32),
        (np.linspace(-1, 1, 7), np.float32),
        ([-(2**31), 2**31 - 2, 2**31 - 1], np.int32),
    ],
)
def test_points_and_bits_correspond(values, dtype):
    encoding = Encoding.like([Layer(np.ones((2, 3)), None), Pair(jnp.ones(()), (0, 2)), ()], values)
    assert encoding.space.is_plain == (len(values) == 2)
    positions = np.random.default_rng(0).integers(len(values), size=(4, 2, 7))
    flat = np.sort(np.array(values, dtype))[positions]
    pair = Pair(flat[..., 6], np.zeros((4, 2, 0, 2), dtype))
    points = [Layer(flat[..., :6].reshape(4, 2, 2, 3), None), pair, ()]
    gray, width = positions ^ (positions >> 1), (len(values) - 1).bit_length()
    bits = np.array([list(np.binary_repr(g, width)) for g in gray.flat], np.int32).reshape(4, 2, -1)
    for transform in (lambda f: f), jax.jit:
        assert_same(transform(encoding.encode)(points), bits)
        assert_same(transform(encoding.decode)(bits), points)
        assert_same(transform(encoding.unflatten)(flat), points)


def test_solve_takes_and_gives_trees(tmp_path):
    other = jax.tree.map(lambda x: np.full_like(x, 0.5), GOAL)
    stack = problems.stack(
        problems.from_function(distance, Encoding.like(goal, [-1, 0.5, 2]), "min", (goal,))
        for goal in (GOAL, other)
    )
    options = {"seeds": 2, "max_generations": 1, "keep_best": 2, "checkpoint": tmp_path / "job"}
    result = jaxeda.solve(stack, SEARCH, initial_bits=[GOAL, other], **options)
    both = jax.tree.map(lambda *leaves: np.stack(leaves), GOAL, other)
    assert_same(result.best_run().best_point, both)
    assert_same(jaxeda.load(tmp_path / "job").best_point, result.best_point)
    assert_same(result.to_dataframe().best_point[3], other)
    assert result.top(as_frame=True)[0]["x['w'][1, 0]"][0] == 0.5
    assert stack[0].evaluate(both).tolist() == [0, 6]
    assert stack[0].evaluate(result.best_bits[1]).tolist() == [6, 6]
    assert len(repr(jax.tree.map(lambda x: x[0], result)).splitlines()) == 5


def test_traced_trees_under_jit_and_vmap():
    def best(goal):
        encoding = Encoding.like(goal, (-1, 0.5, 2))
        problem = problems.from_function(distance, encoding, "min", (goal,))
        start = jax.tree.map(lambda x: x + 0.2, goal)  # It goes to the nearest values.
        result = jaxeda.run(KEY, problem, SEARCH, initial_bits=start, max_generations=1)
        return result, result.best_point

    goals = TERNARY.decode(np.random.default_rng(0).integers(2, size=(3, 10)))
    result, points = jax.jit(jax.vmap(best))(goals)
    assert_same((points, result.best_point), (goals, goals))
    assert result.evaluations_to_best.tolist() == [1, 1, 1]


@pytest.mark.parametrize("kind", ["jax", "python", "batched"])
def test_constraints_get_and_return_trees(kind):
    functions = {
        "f": lambda x: x["w"].sum((-2, -1)) + x["b"][..., 0],
        "violation": lambda x: x["w"][..., 0, 0] - 1,
        "repair": lambda x: x | {"b": 0 * x["b"] + 0.5},
    }
    if kind == "jax":
        problem = problems.from_function(num_bits=TERNARY, **functions)
    else:
        problem = problems.from_python(num_bits=TERNARY, batched=kind == "batched", **functions)
    points = [GOAL, jax.tree.map(lambda x: 0 * x + 2, GOAL)]
    assert problem.evaluate(points).tolist() == [4, 8.5]
    assert problem.violation(points).tolist() == [0, 1]


def test_a_bare_array_keeps_its_floats_in_python():
    problem = problems.from_python(np.sum, Encoding.like((2, 2), (0.25, 1)))
    assert problem.evaluate([[1, 0.25], [0.25, 0.25]]) == problem.evaluate(np.eye(4)[0]) == 1.75


def test_pruning_to_exactly_k():
    encoding = Encoding.like(SHAPES, (False, True), ones=2)
    result = jaxeda.maximize(lambda x: jnp.sum(x["w"] * GOAL["w"]), encoding, algorithm=SEARCH)
    assert_same(result.best_run().best_point, jax.tree.map(lambda x: x == 2, GOAL))


def test_a_file_keeps_every_leaf_in_its_place(tmp_path):
    def tree(layer):
        return {"z": [layer((2,), (1,)), None], "a": (Pair((1, 2), ()), {3: (2,)})}

    encoding, bits = Encoding.like(tree(Layer), range(4)), np.arange(16) % 3 % 2
    scalars = dict.fromkeys([field.name for field in dataclasses.fields(jaxeda.Result)][1:13], 0)
    jaxeda.Result(bits, **scalars, sense="max", _encoding=encoding).save(tmp_path / "result")
    loaded, point = jaxeda.load(tmp_path / "result").best_point, encoding.decode(bits)
    assert_same(jax.tree.leaves(loaded), jax.tree.leaves(point))
    assert_same(loaded["z"], [collections.OrderedDict(list(vars(point["z"][0]).items())[:2]), None])
    assert type(loaded["a"]) is tuple
    assert (loaded["a"][0]._fields, list(loaded["a"][1])) == (Pair._fields, [3])


def test_only_equal_encodings_look_alike():
    same = Encoding.like(GOAL, np.array([-1, 0.5, 2]))
    assert (same, hash(same), repr(same)) == (TERNARY, hash(TERNARY), repr(TERNARY))
    assert repr(same) == "Encoding.like(5 entries, 3 values from -1 to 2, digest 02e38c99c4c9)"
    trees = [(2, 3), (3, 2), [(2, 3)], ((2, 3),), [(2, 3), None], {"w": (2, 3)}, {"v": (2, 3)}]
    encodings = [Encoding.like(tree) for tree in [*trees, Layer((2, 3), None), Pair((2, 3), None)]]
    encodings += [Encoding.like((2, 3), v) for v in [(0.0, 1.0), (False, True), (0, 1, 2)]]
    encodings += [Encoding.like((2, 3), ones=2), Encoding.categorical(6, 2)]
    assert all(a != b and repr(a) != repr(b) for a, b in itertools.combinations(encodings, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Encoding.like((2,), [1]), "at least 2"),
        (lambda: Encoding.like((2,), [1, 1 + 1e-12]), "must all differ in float32"),
        (lambda: Encoding.like((2,), [0, np.nan]), "finite"),
        (lambda: Encoding.like((2,), [0, 2**31]), "fit in int32"),
        (lambda: Encoding.like((2,), ["a", "b"]), "real numbers"),
        (lambda: Encoding.like({"w": [2, 3]}), r"tree\['w'\]\[0\] must be an array or a shape"),
        (lambda: Encoding.like({}), "number of entries"),
        (lambda: Encoding.like((4,), range(3), ones=2), "exactly two values"),
        (lambda: Encoding.like((4,), ones=4), "at most 3"),
        (lambda: Encoding.like((3,), ones=2).encode([1, 0, 0]), "must have 2 ones"),
        (lambda: TERNARY.encode({"w": GOAL["w"]}), "Expected a tree like"),
        (lambda: TERNARY.encode(GOAL | {"w": np.ones(4)}), r"x\['w'\] must have shape \(2, 2\)"),
        (lambda: TERNARY.encode(GOAL | {"b": [np.nan]}), r"no value nan, at x\['b'\]\[0\]"),
        (lambda: problems.from_function(distance, TERNARY, repair=lambda x: x | {"b": x["b"] + 1}),
         "repair must return a point"),
        (lambda: jaxeda.Study(TERNARY), "takes no Encoding.like"),
    ],
)  # fmt: skip
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("options", [{}, {"values": range(3)}, {"ones": 2000}])
def test_programs_hold_no_table_of_the_entries(options):
    encoding = Encoding.like({"w": (100, 300), "b": (300,)}, **options)
    space = encoding.space

    def everything(key):
        points = space.legal(key, space.sample(key, 2))
        points = space.neighbours(points, space.sweep(key), jnp.int32(3))[0]
        return encoding.encode(encoding.decode(unpack(points)))

    assert len(jax.jit(everything).lower(KEY).as_text()) < 200_000  # A table takes 240,000.


def test_alike_variables_have_the_moves_of_the_general_case():
    alike, mixed = Categories((5,) * 3, (True,) * 3), Categories((5, 5, 5, 1), (True,) * 4)
    assert alike.num_moves == mixed.num_moves == 18
    positions, moves = jnp.array([0, 2, 4, 0]), jnp.arange(18)[:, None]
    assert_same(alike.move(positions[:3], moves), mixed.move(positions, moves)[:, :3])
    keys = jax.random.split(KEY, 16)
    assert_same(jax.vmap(alike.sweep)(keys), jax.vmap(mixed.sweep)(keys))


def test_a_few_long_points_are_written_as_many_are():
    space = Categories((5,) * 2000, (True,) * 2000)
    positions = np.random.default_rng(0).integers(5, size=(32, 2000), dtype=np.int32)
    few, many = jax.jit(lambda x: (space.write(x[:31]), space.write(x)))(positions)
    assert_same(few.words, many.words & 0x7FFFFFFF)
    assert_same(jax.jit(space.read)(few), positions[:31])


def test_large_subsets(monkeypatch):
    space = Encoding.subset(10**6, 500_000).space
    assert min(space.num_points, Bits(10**6).num_points) > 2**63
    start = np.arange(10**6, dtype=np.int32) % 2
    moved = np.asarray(jax.jit(space.move)(start, np.array([[0], [space.num_moves - 1]], np.int32)))
    assert (moved != start).sum(1).tolist() == [2, 2]
    assert moved.sum(1).tolist() == [500_000] * 2

    bits = np.random.default_rng(0).random((3, 3000)) < np.array([[0.1], [0.5], [0.9]])
    bits[1] = np.arange(3000) % 2

    def legal():
        return unpack(jax.jit(lambda x: Subset(3000, 1500).legal(KEY, pack(x)))(bits))

    found = legal()
    assert found.sum(1).tolist() == [1500] * 3
    assert (found[1] == bits[1]).all()
    monkeypatch.setattr(subset, "_FEW_TO_SORT", 3000)
    assert_same(found, legal())
