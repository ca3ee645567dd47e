"""GOMEA: gene-pool optimal mixing with linkage trees, in a parameter-less pyramid."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.lockstep import choose, when, while_any
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import Score
from jaxeda.algorithms.search.meter import Evaluate, Meter, Metered
from jaxeda.algorithms.search.pyramid import Pyramid
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import Packed, materialise, pack, pack_last_axis, uniform, unpack, unpack_last_axis
from jaxeda.bits.packed import ALL_ONES, gather
from jaxeda.bits.sampling import advance_key, salts_of, scramble_word
from jaxeda.models.linkage import Linkage, cluster, distances


class _Climbers(Pytree):
    """The points that rise through the pyramid together, as its rows, and their scores."""

    rows: Array
    score: Score
    present: Array


class GOMEA(Metered):
    """The Gene-pool Optimal Mixing Evolutionary Algorithm, in a pyramid with no population size.

    After Thierens and Bosman (2011), and Goldman and Punch's P3 (2014). In a generation, a few
    random points try each bit flip once (the very first, until none helps) and join the lowest
    level. Then, level by level, they copy each set of that level's linkage tree from a random
    member that differs there, keeping what is no worse. Those that improved join the next level.
    `state.params` is the lowest level's `Linkage`.

    Args:
        num_climbers: the points that rise together, after generations of 1, 2, 4 and so on. More
            are faster for each evaluation, but need more evaluations. By default 8 up to 200 bits,
            then 16, and 32 from 500 bits.
        num_levels, level_size: the pyramid's room. In a full level, the newest replaces the oldest.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.trap(30), GOMEA(), seeds=4).best_fitness.tolist()
    [30, 30, 30, 30]
    """

    _: KW_ONLY
    num_climbers: int | None = static(default=None)
    num_levels: int = static(default=16)
    level_size: int = static(default=128)

    def __post_init__(self) -> None:
        self._set(
            num_climbers=checks.optional_integer("num_climbers", self.num_climbers),
            num_levels=checks.integer("num_levels", self.num_levels),
            level_size=checks.integer(
                "level_size", self.level_size, max(32, self.num_climbers or 0), 2**15
            ),
        )

    def begin(self, key: Array, record: Record) -> tuple[Linkage, Pyramid]:
        n = len(record.best_bits)
        pyramid = Pyramid.empty(n, self.num_levels, self.level_size)
        masks = jnp.zeros((2 * n, pyramid.rows.shape[-1]), jnp.uint32)
        return Linkage(masks, jnp.int32(0)), pyramid

    def search(
        self, key: Array, state: State, meter: Meter, evaluate: Evaluate
    ) -> tuple[Linkage, Pyramid, Meter]:
        n = len(meter.best_bits)
        meter, climbers = self._newcomers(key, state.generations, meter, evaluate)

        def is_open(carry: tuple[Any, ...]) -> Array:
            level, _, pyramid, meter, _ = carry
            higher = (np.arange(self.num_levels) >= level) & (pyramid.added > 1)
            return (meter.left > 0) & ((level < 0) | higher.any())

        def rise(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            """Mix with one level. Level -1 has all zeros and all ones, and so tries every flip."""
            level, kept, pyramid, meter, before = carry
            inside = jnp.clip(level, 0, self.num_levels - 1)
            own_key = advance_key(key, ~meter.spent)
            ends = jnp.zeros_like(pyramid.rows[0]).at[1].set(ALL_ONES)
            donors, size = choose(
                level < 0, (ends, jnp.int32(2)), (pyramid.rows[inside], pyramid.sizes[inside])
            )
            mixes = is_open(carry) & (size > 1)
            clusters = when(
                mixes & (level >= 0),
                lambda _: cluster(own_key, distances(_to_packed(donors, n), size)),
                jnp.zeros_like(kept.masks[:n]),
            )
            linkage = Linkage.of(own_key, clusters)
            meter, after = _mix(
                own_key,
                linkage.replace(count=mixes * linkage.count),
                donors,
                size,
                before,
                meter,
                evaluate,
            )
            improved = mixes & after.score.beats(before.score)
            again = (level < 0) & (state.generations == 0) & improved.any()
            rises = mixes & ~again & after.score.valid & ((level < 0) | improved)
            pyramid = pyramid.add(jnp.minimum(level + 1, self.num_levels - 1), after.rows, rises)
            kept = choose(mixes & (level <= 0), linkage, kept)
            return jnp.where(again, level, level + 1), kept, pyramid, meter, after

        start = jnp.int32(-1), state.params, state.memory.search, meter, climbers
        return while_any(is_open, rise, start)[1:4]

    def batch_size(self, num_bits: int) -> int:
        return self.num_climbers or (8 if num_bits <= 200 else 16 if num_bits < 500 else 32)

    def working_bytes(self, num_bits: int) -> int:
        return 24 * num_bits**2 + self.num_levels * self.level_size * (num_bits // 2 + 16)

    def _newcomers(
        self, key: Array, generation: Array, meter: Meter, evaluate: Evaluate
    ) -> tuple[Meter, _Climbers]:
        """Draw and evaluate random points. The very first is the best starting point, if any."""
        n, lanes = len(meter.best_bits), np.arange(self.batch_size(len(meter.best_bits)))
        present = jnp.asarray(lanes) < 1 << jnp.minimum(generation, 30)
        is_given = (lanes == 0) & (generation == 0) & meter.best.valid
        given_bits, given_score = meter.best_bits, meter.best
        meter, scored = evaluate(meter, uniform(key, n, len(lanes)), present & ~is_given)
        bits = jnp.where(is_given[:, None], given_bits, unpack(scored.points))
        return meter, _Climbers(
            pack_last_axis(bits), choose(is_given, given_score, scored.score), present
        )


def _mix(
    key: Array,
    linkage: Linkage,
    donors: Array,
    num_donors: Array,
    climbers: _Climbers,
    meter: Meter,
    evaluate: Evaluate,
) -> tuple[Meter, _Climbers]:
    """Try each set in turn, from one of the first `num_donors` `donors` that differs on it."""
    n = len(meter.best_bits)
    lanes = len(climbers.rows)
    places = jnp.arange(len(donors), dtype=jnp.uint32)
    salt, last = salts_of(key)[0], np.uint32(2 ** (len(donors) - 1).bit_length() - 1)
    labels, columns = places + len(donors) * jnp.arange(lanes, dtype=jnp.uint32)[:, None], donors.T
    available = materialise(climbers.present[:, None] & (places.astype(jnp.int32) < num_donors))

    def goes_on(carry: tuple[Array, Meter, _Climbers]) -> Array:
        return (carry[0] < linkage.count) & (carry[1].left > 0)

    def try_set(carry: tuple[Array, Meter, _Climbers]) -> tuple[Array, Meter, _Climbers]:
        index, meter, climbers = carry
        mask = jax.lax.dynamic_index_in_dim(linkage.masks, index, keepdims=False)
        rows = climbers.rows
        differs = ((rows.T[:, :, None] ^ columns[:, None]) & mask[:, None, None]).max(0) > 0
        luck = scramble_word(salt + index.astype(jnp.uint32) * labels.size + labels) | np.uint32(
            2**31
        )
        draws = jnp.where(differs & available, (luck & ~last) | places, 0).max(1)
        wanted = (draws > 0) & (index < linkage.count)
        trials = materialise(rows ^ ((rows ^ gather(donors, draws & last)) & mask))
        points = _to_packed(trials, n)
        meter, scored = evaluate(meter, points, wanted)
        if scored.points is not points:  # They were repaired.
            trials = pack_last_axis(unpack(scored.points))
        keeps = wanted & ~climbers.score.beats(scored.score)
        rows = jnp.where(keeps[:, None], trials, rows)
        score = choose(keeps, scored.score, climbers.score)
        return index + 1, meter, climbers.replace(rows=rows, score=score)

    return while_any(goes_on, try_set, (jnp.int32(0), meter, climbers), stride=32)[1:]


def _to_packed(rows: Array, num_bits: int) -> Packed:
    return materialise(pack(unpack_last_axis(rows)[:, :num_bits]))
