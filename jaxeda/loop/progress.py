"""A run between two batches: its state, its history, and any batch that the budget cut short."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import when
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms import Info, State
from jaxeda.algorithms.state import mean_dtype
from jaxeda.bits import materialise
from jaxeda.bits.counting import running_count
from jaxeda.bits.scored import Scored


class Tally(Pytree, tag="tally"):
    """The `total` and `count` of a generation's valid values in whole batches, and their `mean`.

    The mean also takes in a batch that the budget cut short.
    """

    total: Array
    count: Array
    mean: Array

    @classmethod
    def empty(cls, dtype: np.dtype) -> Self:
        """Return that of no values, for fitness of this dtype."""
        zero = jnp.zeros((), mean_dtype(dtype))
        return cls(zero, jnp.int32(0), zero + jnp.nan)

    def after(self, score: Score, is_whole: Array) -> "Tally":
        """Add a batch."""
        total = self.total + jnp.sum(score.fitness.astype(self.total.dtype), where=score.valid)
        count = self.count + score.valid.sum(dtype=jnp.int32)
        kept = jnp.where(is_whole, total, self.total), jnp.where(is_whole, count, self.count)
        # XLA turns division by a constant into a product, which rounds differently.
        return Tally(*kept, total / materialise(count).astype(total.dtype))

    def info(self, state: State) -> Info:
        """Describe the generation that it tallies, which led to `state`."""
        record = state.record
        return Info(record.best.values, self.mean, record.evaluations, record.best.feasible)


class Cut(NamedTuple):
    """The wanted rows of a batch that the budget covers.

    Attributes:
        allowed: bool `[rows]`, or `[]` for all.
        new: those of them that the record does not hold yet.
        is_whole: whether the budget covers all the wanted rows.
        has_more: whether any budget is left after them.
    """

    allowed: Array
    new: Array
    is_whole: Array
    has_more: Array


class Progress(Pytree, tag="progress"):
    """What the loop carries from batch to batch.

    A batch that the budget cuts short is recorded, but not learned from. If a checkpoint's budget
    then grows, the same batch is proposed again, and only its remaining rows count.

    Attributes:
        running: whether there is more to evaluate.
        history, tally: if a history is wanted, `Info` with a leading axis, and the running mean.
        recorded: with a checkpoint, how many rows of the next batch the record already holds.
        paid: if the objective is also Python's, the last such batch of each size, so that no row is
            evaluated twice.
    """

    state: State
    history: Info | None
    running: Array
    tally: Tally | None = None
    recorded: Array | None = None
    paid: dict[int, Scored] | None = None

    def cut(self, wanted: Array, left: Array, active: Array) -> Cut:
        """Cut the `wanted` rows of an `active` run's batch to the evaluations that are `left`."""
        if wanted.ndim == 0:  # A generation of one batch only begins if the budget covers it.
            return Cut(*[jnp.bool_(True)] * 4)
        wanted &= active
        places = running_count(wanted) - (0 if self.recorded is None else self.recorded)
        allowed = wanted & (places <= left)
        new = allowed if self.recorded is None else allowed & (places > 0)
        return Cut(allowed, new, places[-1] <= left, places[-1] < left)

    def evaluated(
        self, assess: Callable[[Array], Scored], cut: Cut, active: Array
    ) -> tuple[Scored, Self]:
        """Return the batch with its allowed rows scored, and note them if it is cut short."""
        progress = self
        if self.recorded is not None:
            recorded = jnp.where(cut.is_whole, 0, cut.allowed.sum(dtype=jnp.int32))
            progress = self.replace(recorded=jnp.where(active, recorded, self.recorded))
        if self.paid is None:
            return assess(active & cut.allowed).only(cut.allowed), progress
        earlier = self.paid[len(cut.new)]
        batch = assess(cut.new).where(cut.new, earlier)
        paid = self.paid | {len(cut.new): when(active & ~cut.is_whole, lambda _: batch, earlier)}
        return batch.only(cut.allowed), progress.replace(paid=paid)

    def logged(self, active: Array) -> Self:
        """Write the generation under way into the history, if the run is `active`."""
        if self.history is None or self.tally is None:
            return self
        entry = jnp.where(active, self.state.generations - 1, len(self.history.feasible))
        info = self.tally.info(self.state)
        history = jax.tree.map(lambda log, x: log.at[entry].set(x, mode="drop"), self.history, info)
        return self.replace(history=history)
