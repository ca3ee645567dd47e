"""The good points that a run keeps: its best distinct ones, or its Pareto front."""

from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import when, while_any
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import marked_indices
from jaxeda.algorithms.operators import pareto
from jaxeda.bits import count_ones, find_duplicates, largest, pack
from jaxeda.bits.scored import Scored

FRONT_SIZE = 256
"""The points of a front that are kept, unless `keep_best` says otherwise."""

_FRONT_CHUNK = 256  # Of a batch, that meet a front at once.
_RECENT = 100  # About so many of the latest points make up `recent_mean`.


class Archive(Pytree, tag="archive"):
    """Feasible points, with empty places last.

    Attributes:
        members: with one objective, the best distinct points, best first. With several, a point
            for each vector of values that none dominates; beyond its capacity, the most crowded go.
        recent_mean: if a recommendation is wanted, float32 `[n]`: the mean of the latest points.
        thinned: with several objectives, whether any point has gone for lack of capacity.
        is_noisy: whether repeats of a point may differ. Each member then has its luckiest value.
    """

    members: Scored
    recent_mean: Array | None = None
    thinned: Array | None = None
    is_noisy: bool = static(default=False)

    def __post_init__(self) -> None:
        if self.thinned is None and self.members.score.others is not None:
            self._set(thinned=jnp.bool_(False))

    def with_batch(self, batch: Scored) -> "Archive":
        """Take in evaluated points. Padding has the scores of empty places."""
        if self.thinned is not None:
            return _with_front(self, batch)
        archive = self.replace(members=_with_best(self.members, batch, self.is_noisy))
        if self.recent_mean is None:
            return archive
        count = batch.score.valid.sum(dtype=jnp.float32)
        mean = count_ones(batch.points & pack(batch.score.valid[:, None])) / jnp.maximum(count, 1)
        rate = jnp.minimum(count / _RECENT, 1)
        moved = self.recent_mean + rate * (mean - self.recent_mean)
        return archive.replace(recent_mean=jnp.float32(moved))


def _with_best(members: Scored, batch: Scored, is_noisy: bool) -> Scored:
    capacity, size = members.points.size, batch.points.size

    def may_enter(members: Scored) -> Array:
        return batch.score.feasible & batch.score.beats(members.score.take(jnp.int32(capacity - 1)))

    def merged(members: Scored, new: Scored) -> Scored:
        everyone = members.joined(new)
        everyone = everyone.take(everyone.score.best_first())
        valid = everyone.score.valid
        return _compacted(everyone, valid & ~find_duplicates(everyone.points, valid), capacity)

    waiting = may_enter(members)
    if size <= 4 * capacity:
        return when(waiting.any(), lambda held: merged(held, batch.only(waiting)), members)

    def admit(carry: tuple[Scored, Array, Array]) -> tuple[Scored, Array, Array]:
        """Merge the best that wait. Only if they were not enough are all repeats sought."""
        members, waiting, again = carry
        if not is_noisy:
            waiting = when(again, lambda new: new & ~find_duplicates(batch.points, new), waiting)
        best = jnp.sort(largest([waiting, batch.score.keys()[-1]], 2 * capacity))
        members = merged(members, batch.take(best).only(waiting[best]))
        return members, waiting.at[best].set(False) & may_enter(members), jnp.bool_(True)

    # A batch with nothing better than the best is probably full of repeats.
    is_stale = ~batch.score.beats(members.score.take(jnp.int32(0))).any()
    return while_any(lambda carry: carry[1].any(), admit, (members, waiting, is_stale))[0]


def _with_front(archive: Archive, batch: Scored) -> Archive:
    capacity, size = archive.members.points.size, batch.points.size

    def merged(archive: Archive, new: Scored) -> Archive:
        everyone = archive.members.joined(new)
        score, order = everyone.score, np.arange(everyone.points.size)
        covers = pareto.covers(score, score)
        stays = score.valid & ~(covers & (~covers.T | (order[:, None] < order))).any(0)
        overflows = stays.sum() > capacity
        stays = when(overflows, lambda marks: pareto.thinned(score, marks, capacity), stays)
        members = _compacted(everyone, stays, capacity)
        return archive.replace(members=members, thinned=cast(Array, archive.thinned) | overflows)

    def admit(archive: Archive, new: Scored) -> Archive:
        enters = new.score.feasible & ~pareto.covers(archive.members.score, new.score).any(0)
        return when(enters.any(), lambda held: merged(held, new.only(enters)), archive)

    if size <= _FRONT_CHUNK:
        return admit(archive, batch)
    chunks = np.minimum(np.arange(size + -size % _FRONT_CHUNK), size - 1).reshape(-1, _FRONT_CHUNK)
    indices = jnp.asarray(chunks)
    return lax.scan(lambda held, at: (admit(held, batch.take(at)), None), archive, indices)[0]


def _compacted(everyone: Scored, stays: Array, capacity: int) -> Scored:
    return everyone.take(marked_indices(stays)[:capacity]).only(jnp.arange(capacity) < stays.sum())
