"""I-FCA's greedy search for maps, on variables with many values.

The map `(j, k)` relabels `y[j]` by a permutation that depends on the value of `y[k]`. The one that
lowers the entropy of `y[j]` most sorts each row of their joint counts. On two values that is the
XOR of `map_search`, perhaps inverted. More values call for `_postponed` and `_aligned` too.

Axes: `V` variables of at most `C` values, `size` points, `m` maps.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import while_any
from jaxeda.bits import Packed, count_ones, label_of_largest, materialise
from jaxeda.bits.counting import pair_counts
from jaxeda.bits.packed import gather, put
from jaxeda.models.categorical import ENTROPY_UNIT, chance_information, entropy_terms, indicators

_DEVIATIONS = 1.5  # By which a gain must pass chance, since the best of many is taken.
_RIVAL_SHARE = 0.7  # Of a map's gain, from which another that reads its variable goes first.
_ALIGNED_RADICES = range(3, 9)  # Aligning counts triples, so its time grows as C^3.
_LEAST_ALIGNMENT = 2  # What it must gain, in nats over all the points.
_FEW_VALUES = 32  # Up to which comparing all pairs of counts takes the place of a sort.


class _Search(NamedTuple):
    """The `positions` `[V, size]` so far, their value `sets` `[V, C]`, and `gains` `[j, k]`."""

    positions: Array
    sets: Packed
    gains: Array
    maps: Array
    permutations: Array
    num_steps: Array


def search_relabellings(
    positions: Array, members: Packed, radix: int, max_maps: int
) -> tuple[Array, Array, Array]:
    """Apply the map that lowers its variable's entropy most, while one beats chance.

    Ties go to the lowest j, then the lowest k. Only the `members` of `positions` count.

    Returns:
        The maps, int32 `[m, 2]`, padded with `(0, 0)`; their permutations, int32 `[m, C, C]`, with
        the new `y[j]` at `[y[k], y[j]]`; and the transformed positions `[size, V]`.
    """
    length, total = positions.shape[1], count_ones(members)[0]
    pairs = np.arange(length**2, dtype=np.int32).reshape(length, length)

    def step(search: _Search) -> _Search:
        positions, sets, gains, maps, permutations, index = search
        offered = gains * ~_postponed(gains)[:, None] if radix > 2 else gains
        j, k = pair = jnp.stack(jnp.divmod(label_of_largest(offered, jnp.asarray(pairs)), length))
        cells = materialise(sets[k][:, None] & sets[j])
        permutation = _ranks(count_ones(cells))
        if radix in _ALIGNED_RADICES:
            permutation = _aligned(permutation, cells, sets, pair, total)
        permutation = materialise(jnp.where(j == k, np.arange(radix, dtype=np.int32), permutation))
        positions = _relabel(positions, pair, permutation)
        own = materialise(indicators(gather(positions, j)[:, None], radix) & members)
        sets = sets.with_rows(j, own)
        joints = materialise(count_ones(sets[:, :, None] & own))
        as_target, as_source = _gain(jnp.stack([joints, joints.mT]), total)
        gains = allowed(put(put(gains, j, as_target), np.s_[:, j], as_source))
        maps, permutations = put(maps, index, pair), put(permutations, index, permutation)
        return _Search(positions, sets, gains, maps, permutations, index + 1)

    def allowed(gains: Array) -> Array:
        return jnp.where(np.eye(length, dtype=bool), 0, jnp.maximum(gains, 0))

    sets = materialise(indicators(positions, radix) & members)
    joints = pair_counts(sets, total)[1][1].reshape(length, radix, length, radix)
    gains = allowed(_gain(joints.transpose(2, 0, 1, 3), total))
    maps, permutations = no_maps(max_maps, radix)
    search = _Search(positions.T, sets.blocks(radix), gains, maps, permutations, jnp.int32(0))
    if max_maps:
        search = while_any(lambda s: s.gains.any() & (s.num_steps < max_maps), step, search)
    return search.maps, search.permutations, search.positions.T


def no_maps(max_maps: int, radix: int) -> tuple[Array, Array]:
    """Return maps and permutations that do nothing."""
    permutations = jnp.tile(jnp.arange(radix, dtype=jnp.int32), (max_maps, radix, 1))
    return jnp.zeros((max_maps, 2), jnp.int32), permutations


def apply_relabellings(maps: Array, permutations: Array, positions: Array) -> Array:
    """Apply `maps` `[m, 2]` with their `permutations` to `positions` `[size, V]`, first to last."""
    steps = maps, permutations
    return lax.scan(lambda y, step: (_relabel(y, *step), None), positions.T, steps)[0].T


def undo_relabellings(maps: Array, permutations: Array, positions: Array) -> Array:
    """Invert `apply_relabellings`."""
    return apply_relabellings(
        maps[::-1], jnp.argsort(permutations[::-1]).astype(jnp.int32), positions
    )


def _postponed(gains: Array) -> Array:
    """Return bool `[V]`: the variables that another's best map, nearly as good, has yet to read.

    A relabelling learned from noisy counts would blur what that map can read in them.
    """
    variables, best, sources = np.arange(len(gains)), gains.max(1), gains.argmax(1)
    is_rival = (sources[sources] != variables) & (best > _RIVAL_SHARE * best[sources])
    waits = ((sources == variables[:, None]) & is_rival).any(1)
    return waits & (~waits & (best > 0)).any()


def _aligned(permutation: Array, cells: Packed, sets: Packed, pair: Array, total: Array) -> Array:
    """Return the `permutation` of the map `pair`, or one that serves a second map onto y[j] better.

    If y[j] also depends on a third variable, two of its values can be about as common, and sorting
    then matches them across the rows at random, which hides that dependence. Sorting only the
    points with the third's commonest value does not. `cells` are the sets `[y[k], y[j]]`.
    """
    triples = materialise(count_ones(sets[:, :, None, None] & cells))  # [third, its value, ...]
    thirds, joint = np.arange(len(triples)), count_ones(cells)
    commonest = triples[thirds, triples.sum((2, 3)).argmax(1)]
    others = _ranks(commonest * len(joint) - permutation)  # Ties keep the order of all the points.
    candidates = materialise(jnp.stack([jnp.broadcast_to(permutation, others.shape), others]))
    mapped = materialise(_merged(triples, candidates[:, :, None]))
    entropies = _entropy(_piled(mapped), total)
    is_barred = (thirds[:, None] == pair).any(1)
    plain, aligned = jnp.where(is_barred, 2**30, entropies)
    third = aligned.argmin()
    gains_more = (plain.min() - aligned[third]) * ENTROPY_UNIT * total > _LEAST_ALIGNMENT
    gains_alone = _entropy(mapped[1, third].sum(0), total) < _entropy(joint.sum(0), total)
    return jnp.where(gains_more & gains_alone, others[third], permutation)


def _gain(joints: Array, total: Array) -> Array:
    """Return int32 `[...]`: the entropy that sorting `[..., y[k], y[j]]` saves y[j], less chance.

    Sorting always finds some in a large table, and maps that fit only noise would end the mixing.
    """
    rows, columns = joints.sum(-1), joints.sum(-2)
    seen = (rows > 0).sum(-1), (columns > 0).sum(-1)
    chance = chance_information(*seen, total, _DEVIATIONS) / ENTROPY_UNIT
    return _entropy(columns, total) - _entropy(_piled(joints), total) - chance.astype(jnp.int32)


def _ranks(counts: Array) -> Array:
    """Return each count's int32 place in its row, the largest first. Equals keep their order.

    So the values that a variable lacks, which have no counts, stay at the end.
    """
    if (radix := counts.shape[-1]) > _FEW_VALUES:
        return jnp.argsort(jnp.argsort(-counts)).astype(jnp.int32)
    is_earlier = np.tri(radix, k=-1, dtype=np.int32)
    return jnp.sum(counts[..., None, :] + is_earlier > counts[..., None], -1, dtype=jnp.int32)


def _piled(joints: Array) -> Array:
    """Return `[..., C]`: the sum of the sorted rows of `joints` `[..., C, C]`."""
    if joints.shape[-1] > _FEW_VALUES:
        return jnp.sort(joints, stable=False).sum(-2)
    return _merged(joints, _ranks(joints))


def _merged(joints: Array, permutations: Array) -> Array:
    """Return `[..., C]`: the counts of y[j] after the `permutations` of `joints` `[..., C, C]`."""
    values = np.arange(joints.shape[-1])
    return jnp.sum(joints[..., None] * (permutations[..., None] == values), (-3, -2), jnp.int32)


def _entropy(counts: Array, total: Array) -> Array:
    return entropy_terms(counts, total).sum(-1, dtype=jnp.int32)


def _relabel(positions: Array, pair: Array, permutation: Array) -> Array:
    target, source = gather(positions, pair)
    return put(positions, pair[0], gather(permutation.ravel(), source * len(permutation) + target))
