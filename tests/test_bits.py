"""The packed kernels against plain NumPy, on both sides of each word and block boundary."""

import ast
import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxeda import bits
from jaxeda.bits import counting, packed, ranking, tiles, xor_maps
from jaxeda.bits.bundles import Layout
from jaxeda.bits.ranking import ascending, largest
from tests import reference

SHAPES = [(1, 1), (31, 33), (64, 32), (333, 70)]


def random_bits(size, n, seed=0):
    return np.random.default_rng(seed).integers(0, 2, (size, n), np.int32)


def assert_holds(points, expected):
    """`points` is `expected` in the documented layout, with clean padding."""
    padded = np.pad(expected.T, ((0, 0), (0, -len(expected) % 32))).astype(np.uint8)
    words = np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u4")
    assert points.size == len(expected)
    np.testing.assert_array_equal(points.words, words)


def test_only_bits_touches_words():
    def touches(node):
        match node:
            case ast.Attribute(attr="words") | ast.keyword(arg="words"):
                return True
        return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Packed"

    package = Path(bits.__file__).parents[1]
    assert not [
        f"{path.relative_to(package)}:{node.lineno}"
        for path in package.rglob("*.py")
        if not path.is_relative_to(package / "bits")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if touches(node)
    ]


@pytest.mark.parametrize("size", [1, 32, 70])
def test_rows_and_logic(size):
    x, y = random_bits(size, 6), random_bits(size, 6, seed=1)
    a, b, picks = bits.pack(x), bits.pack(y), jnp.array([4, 0, 4])
    for points, expected in [
        (a & b, x & y),
        (a | b, x | y),
        (a ^ b, x ^ y),
        (~a, 1 - x),
        (a[1::2], x[:, 1::2]),
        (a[picks], x[:, picks]),
        (a.with_rows(jnp.array([0, 6]), b[:2]), np.hstack([y[:, :1], x[:, 1:]])),
        (a.padded(1, 2), np.pad(x, ((0, 0), (1, 2)))),
        (a.blocks(2).all(), x[:, ::2] & x[:, 1::2]),
        (a.split_by(b[0])[0], x & (1 - y[:, :1])),
        (a.split_by(b[0])[1], x & y[:, :1]),
        (packed.join_rows(a, b), np.hstack([x, y])),
        (packed.copies(x[0] == 1, size), np.tile(x[0], (size, 1))),
    ]:
        assert_holds(points, expected)
    with pytest.raises(TypeError, match="not iterable"):
        list(a)


def test_sums_over_variables_and_within_sets():
    x, sets = random_bits(70, 8), random_bits(70, 6, seed=1)
    points, weights = bits.pack(x), np.arange(8, dtype=np.int32)
    np.testing.assert_array_equal(counting.sum_bits(points), x.sum(1))
    np.testing.assert_array_equal(counting.sum_bits(points, weights), x @ weights)
    np.testing.assert_array_equal(counting.read_numbers(points), x @ (1 << weights[::-1]))
    ones, totals = counting.overlap_counter(points)(bits.pack(sets).blocks(3))
    np.testing.assert_array_equal(ones.reshape(6, 8), sets.T @ x)
    np.testing.assert_array_equal(totals.ravel(), sets.sum(0))


@pytest.mark.parametrize("most", [1, 9])
def test_sum_terms(most):
    x, rng = random_bits(333, 8), np.random.default_rng(0)
    rows, weights = rng.integers(0, 8, (600, 3)), rng.integers(-most, most + 1, 600, np.int32)
    points = bits.pack(x)
    sums = counting.sum_terms(points, lambda rows: points[rows].all(), rows, weights, most == 1)
    np.testing.assert_array_equal(sums, x[:, rows].all(2) @ weights)


@pytest.mark.parametrize("layout", [xor_maps.Columns, xor_maps.Differences])
def test_both_ways_of_mapping_a_variable(layout):
    x = random_bits(70, 6) * (np.arange(6) > 0)
    held = layout.of(bits.pack(x))
    for j, k in (1, 4), (3, 1), (0, 0), (1, 3):
        held, distances = held.mapped(jnp.int32(j), jnp.int32(k))
        x = reference.apply_maps([(j, k)], x)
        assert_holds(held.points(70), x)
        np.testing.assert_array_equal(distances, (x != x[:, j, None]).sum(0))


@pytest.mark.parametrize("size, n", SHAPES)
def test_moving_individuals(size, n):
    x, other = random_bits(size, n), random_bits(size // 2 + 1, n, seed=1)
    few, many = (np.random.default_rng(2).integers(0, size, k) for k in (size // 9 + 1, size))

    @jax.jit
    def moves(x, other):
        a, b = bits.pack(x), bits.pack(other)
        moved = (
            a,
            packed.transpose(a),
            bits.take(a, few),
            bits.take(a, many),
            packed.concatenate(a, b),
        )
        overlaid = packed.overlay(a, b, True), packed.overlay(a, b, False)
        return moved + overlaid, bits.unpack(a), packed.take_one(a, jnp.int32(size - 1))

    moved, unpacked, last = moves(x, other)
    expected = (
        x,
        x.T,
        x[few],
        x[many],
        np.vstack([x, other]),
        np.vstack([other, x[len(other) :]]),
        x,
    )
    for points, rows in zip(moved, expected, strict=True):
        assert_holds(points, rows)
    np.testing.assert_array_equal(unpacked, x)
    np.testing.assert_array_equal(last, x[-1])


@pytest.mark.parametrize("size, n", [*SHAPES, (600, 20), (40, 255), (40, 600)])
def test_counting(size, n):
    x = random_bits(size, n)
    x[0] = 1  # Fills every counter to its brim.
    weights = np.random.default_rng(1).integers(-(2**20), 2**20, n, np.int32)

    @jax.jit
    def counts(x):
        points = bits.pack(x)
        sums = counting.tally(points.words), counting.weighted_tally(weights, points.words)
        return bits.count_ones(points), bits.pair_distances(points), *(s[:size] for s in sums)

    expected = x.sum(0), x.T @ (1 - x) + (1 - x).T @ x, x.sum(1), x @ weights
    for got, wanted in zip(counts(x), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_xor_maps_apply_and_undo():
    x = random_bits(70, 6)
    maps = jnp.asarray(np.random.default_rng(0).integers(0, 6, (40, 2)))
    assert (maps[:, 0] == maps[:, 1]).any()
    mapped = bits.apply_maps(maps, bits.pack(x))
    assert_holds(mapped, reference.apply_maps(maps, x))
    assert_holds(bits.undo_maps(maps, mapped), x)
    in_blocks = xor_maps.block_by_block(maps.astype(np.uint32), bits.pack(x).words)
    np.testing.assert_array_equal(in_blocks, mapped.words)


@pytest.mark.parametrize("size, count", [(1, 1), (64, 64), (333, 1), (1500, 400)])
def test_largest_is_a_stable_sort(size, count):
    rng, largest = np.random.default_rng(size), jax.jit(bits.largest, static_argnums=1)
    for spread in (1, 3, 50, 2**32):
        flag, key = rng.random(size) < 0.2, rng.integers(0, spread, size, np.uint32)
        order = np.lexsort((np.arange(size), ~key, ~flag))
        assert sorted(largest([flag, key], count).tolist()) == sorted(order[:count])
        labels = rng.permutation(size).astype(np.int32)
        assert bits.label_of_largest(key, labels) == labels[key == key.max()].min()


@pytest.mark.parametrize("split", [ranking.split_by_halves, ranking.split_by_digits])
@pytest.mark.parametrize("dtype, size", [(np.uint8, 70), (np.uint32, 1100), (np.uint64, 33)])
def test_each_back_ends_split_holds_the_largest(split, dtype, size, request):
    rng, top = np.random.default_rng(size), np.iinfo(dtype).max
    edges = np.array([0, 1, top // 2, top - 1, top], dtype)
    pools = edges, edges[:1], edges[-1:], edges[:2], rng.integers(0, top, size, dtype)
    if dtype == np.uint64:
        request.getfixturevalue("x64")
    jitted = jax.jit(lambda keys, count: bits.unpack_last_axis(split(keys, count)))
    for count in 1, size // 3, size:
        for first, last in itertools.product(pools, repeat=2):
            keys = [rng.choice(first, size), rng.random(size) < 0.5, rng.choice(last, size)]
            order = np.lexsort([~key for key in keys[::-1]])
            found = np.asarray(jitted(keys, count)).nonzero()[1][:count]
            assert sorted(found) == sorted(order[:count])


def test_first_ones():
    x = random_bits(200, 1)[:, 0]
    x[32:96] = 0
    found = jax.jit(ranking.first_ones, static_argnums=1)(bits.pack_last_axis(x), int(x.sum()))
    np.testing.assert_array_equal(found, np.flatnonzero(x))


@pytest.mark.parametrize("n", [3, 70])
def test_find_duplicates(n):
    rng, find = np.random.default_rng(n), jax.jit(bits.find_duplicates)
    for kinds in (1, 30, 1000):
        pool = random_bits(kinds, n, seed=kinds)
        pool[: kinds // 2, :-1] = 0  # Rows that differ in their last bit alone.
        x, eligible = pool[rng.integers(0, kinds, 1000)], rng.random(1000) < 0.9
        _, firsts = np.unique(x[eligible], axis=0, return_index=True)
        expected = eligible.copy()
        expected[np.flatnonzero(eligible)[firsts]] = False
        np.testing.assert_array_equal(find(bits.pack(x), eligible), expected)


@pytest.mark.parametrize("tiling", [tiles.by_bits, tiles.by_words])
def test_each_back_ends_tiles_keep_the_order(tiling):
    x, weights = random_bits(2500, 9), np.arange(9)
    tiled = jax.jit(lambda words: tiling(lambda tile, at: weights @ tile + 100 * at, words))
    np.testing.assert_array_equal(
        tiled(bits.pack(x).words)[:2500], x @ weights + 100 * np.arange(2500)
    )


@pytest.mark.parametrize("size", [1, 200, 600])
def test_ascending_is_a_stable_argsort(size):
    keys = np.random.default_rng(size).integers(0, 50, size).astype(np.uint32) << 26
    np.testing.assert_array_equal(jax.jit(ascending)(keys), np.argsort(keys, kind="stable"))


def test_a_bundle_holds_scalars_in_one_array_and_gives_back_their_bits():
    scalars = [np.True_, np.False_, np.int32(-7), np.uint32(2**32 - 1), np.float32(-0.0)]
    tree = {"scalars": scalars, "nan": np.float32("nan"), "others": (np.int8(3), np.ones(2, bool))}
    for most, arrays in (0, 3), (2, 2):
        layout = Layout(tree, most)
        bundle, rows = layout.pack(tree), jax.tree.map(lambda x: np.array([x]), tree)
        assert len(jax.tree.leaves(bundle)) == arrays
        assert layout.pack_rows(rows, 1).small.tobytes() == np.asarray(bundle.small).tobytes()
        for unpacked in layout.unpack(bundle), layout.unpack(layout.pack_rows(rows, 1)):
            for old, new in zip(*map(jax.tree.leaves, (tree, unpacked)), strict=True):
                assert (old.dtype, old.tobytes()) == (new.dtype, np.asarray(new).tobytes())


def test_vmapped_searches_for_a_cut_end_when_most_keys_are_zero():
    rng = np.random.default_rng(0)
    keys = rng.integers(1, 2**32, (16, 64), np.uint32) >> rng.integers(0, 31, (16, 1), np.uint32)
    keys *= rng.random(keys.shape) < np.linspace(0, 0.5, 16)[:, None]
    chosen = jax.jit(jax.vmap(lambda row: largest([row], 20)))(keys)
    expected = np.argsort(-keys.astype(np.int64), kind="stable")[:, :20]
    np.testing.assert_array_equal(np.sort(chosen), np.sort(expected))
