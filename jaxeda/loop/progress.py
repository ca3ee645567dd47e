"""A run between two batches: its state, its history, and any batch that the budget cut short."""

from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import ArrayTree, Pytree
from jaxeda.algorithms import Info, State
from jaxeda.algorithms.state import mean_dtype
from jaxeda.bits import Packed, materialise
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

    def after(self, answer: "Answer", is_whole: Array) -> "Tally":
        """Add a batch."""
        total = self.total + answer.total
        count = self.count + answer.batch.score.valid.sum(dtype=jnp.int32)
        kept = jnp.where(is_whole, total, self.total), jnp.where(is_whole, count, self.count)
        # XLA turns division by a constant into a product, which rounds differently.
        return Tally(*kept, total / materialise(count).astype(total.dtype))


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


class Answer(NamedTuple):
    """A `batch` with scores, its rows that are to be `counted`, and the `total` of valid values."""

    batch: Scored
    counted: Array
    total: Array


class Request(NamedTuple):
    """All that an objective gets of a batch.

    Attributes:
        key: the data of a key, for noise.
        due: the rows of the `points` that need a value.
        earlier: the values that have been paid for, if the budget had cut this batch short.
    """

    key: Array
    points: Packed
    due: Array
    cut: Cut
    earlier: Scored | None

    def answered(self, batch: Scored, known: Array | None = None) -> Answer:
        """Take the scores of the points. By default all that were due are `known`."""
        if self.earlier is not None:
            batch = batch.where(self.cut.new, self.earlier)
        score = (batch := batch.only(self.cut.allowed)).score
        total = jnp.sum(score.fitness.astype(mean_dtype(score.fitness.dtype)), where=score.valid)
        return Answer(batch, self.cut.new if known is None else self.cut.new & known, total)


class Progress(Pytree, tag="progress"):
    """What the loop carries from batch to batch.

    A batch that the budget cuts short is recorded, but not learned from. If a checkpoint's budget
    then grows, the same batch is proposed again, and only its remaining rows count.

    Attributes:
        running: whether there is more to evaluate.
        history, tally: if a history is wanted, each generation's `Plan.entry` along a leading axis,
            and the running mean.
        recorded: with a checkpoint, how many rows of the next batch the record already holds.
        paid: if the objective is also Python's, the last such batch of each size, so that no row is
            evaluated twice.
    """

    state: State
    history: ArrayTree
    running: Array
    tally: Tally | None = None
    recorded: Array | None = None
    paid: dict[int, Scored] | None = None

    def request(
        self, key: Array, points: Packed, wanted: Array, left: Array, active: Array
    ) -> Request:
        """Cut the `wanted` rows of an `active` run's batch to the evaluations that are `left`."""
        if wanted.ndim == 0:  # A generation of one batch only begins if the budget covers it.
            return Request(key, points, active, Cut(*[jnp.bool_(True)] * 4), None)
        wanted &= active
        places = running_count(wanted) - (0 if self.recorded is None else self.recorded)
        allowed = wanted & (places <= left)
        new = allowed if self.recorded is None else allowed & (places > 0)
        cut = Cut(allowed, new, places[-1] <= left, places[-1] < left)
        if self.paid is None:
            return Request(key, points, allowed, cut, None)
        return Request(key, points, new, cut, self.paid[points.size])

    def noted(self, cut: Cut, batch: Scored, active: Array) -> Self:
        """Note the rows of an `active` run's batch, if it was cut short."""
        if self.recorded is None:
            return self
        recorded = jnp.where(cut.is_whole, 0, cut.allowed.sum(dtype=jnp.int32))
        paid, rows = self.paid, batch.points.size
        paid = paid and paid | {rows: choose(active & ~cut.is_whole, batch, paid[rows])}
        return self.replace(recorded=jnp.where(active, recorded, self.recorded), paid=paid)

    def info(self) -> Info:
        """Describe the generation under way. It needs the `tally`."""
        assert self.tally is not None
        record = self.state.record
        return Info(record.best.values, self.tally.mean, record.evaluations, record.best.feasible)

    def logged(self, active: Array, entry: ArrayTree) -> Self:
        """Write the present generation's `entry` into the history, if the run is `active`."""
        at = jnp.where(active, self.state.generations - 1, len(jax.tree.leaves(self.history)[0]))
        history = jax.tree.map(lambda log, x: log.at[at].set(x, mode="drop"), self.history, entry)
        return self.replace(history=history)

    def filled_history(self) -> ArrayTree:
        """Return the history of one run or many, with a run's last entry in all later places."""

        def filled(log: Array) -> Array:
            xp: ModuleType = np if isinstance(log, np.ndarray) else jnp
            last = xp.maximum(self.state.generations - 1, 0)[..., None]
            runs = np.indices(last.shape)[:-1]
            return log[(*runs, xp.minimum(np.arange(log.shape[len(runs)]), last))]

        return jax.tree.map(filled, self.history)
