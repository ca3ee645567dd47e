"""What every algorithm carries between batches, and what it reports about a generation."""

from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.counter import Counter
from jaxeda._core.lockstep import choose
from jaxeda._core.precision import in_mode
from jaxeda._core.pytree import ArrayTree, Pytree, static
from jaxeda._core.score import Score, leaders
from jaxeda.algorithms.archive import FRONT_SIZE, Archive
from jaxeda.algorithms.cursor import PhasedMemory
from jaxeda.bits import Packed, label_of_largest
from jaxeda.bits.counting import running_count
from jaxeda.bits.packed import gather, overlay, take_one
from jaxeda.bits.scored import Scored
from jaxeda.spaces import Context, Space

Params = TypeVar("Params")
Memory = TypeVar("Memory")


class Info(Pytree, tag="info"):
    """What an observer wants to know after a generation.

    Attributes:
        best_fitness: that of the best point so far.
        mean_fitness: the mean of this generation's valid values, as a float; NaN if it had none.
        evaluations: spent so far.
        feasible: whether the best point so far is valid and breaks no constraint.
    """

    best_fitness: Array
    mean_fitness: Array
    evaluations: Any  # A `Counter` inside the loop.
    feasible: Array


class Record(Pytree, tag="record"):
    """The account of a run: its best point and what it has spent. See `Result` for most fields.

    Attributes:
        seen: in a listed space, bool `[num_points]`: the points that have been evaluated.
        archive: further good points, if they are wanted.
    """

    best_bits: Array
    best: Score
    generations: Array
    generation_of_best: Array
    evaluations: Counter
    evaluations_to_best: Counter
    invalid_evaluations: Counter
    seen: Array | None = None
    archive: Archive | None = None

    @classmethod
    def empty(cls, context: Context) -> Self:
        """Return the record of a run that has evaluated nothing."""
        zero, none = jnp.zeros((), int), Counter(jnp.uint32(0), jnp.uint32(0))
        seen = jnp.zeros(context.space.num_points, bool) if context.is_listed else None
        has_front = isinstance(context.sense, tuple)
        archive = Archive(context.empty_batch(FRONT_SIZE)) if has_front else None
        bits = jnp.zeros(context.num_bits, jnp.int32)
        return cls(bits, context.no_scores(), zero, zero, none, none, none, seen, archive)

    @property
    def is_exhausted(self) -> Array:
        """Whether every point has been evaluated."""
        return jnp.bool_(False) if self.seen is None else self.seen.all()

    @property
    def num_valid(self) -> Array:
        """How many evaluations were valid, as an int32 that saturates."""
        return (self.evaluations - self.invalid_evaluations).to_int32()

    def opened(self, is_new: Array) -> Self:
        """Count one more generation if one `is_new`. Its batches follow."""
        return self.replace(generations=self.generations + is_new)

    def forgotten(self) -> Self:
        """Keep only the counts."""
        bits, seen = jax.tree.map(jnp.zeros_like, (self.best_bits, self.seen))
        best, archive = _forgotten((self.best, self.archive))
        archive = archive and archive.replace(thinned=jax.tree.map(jnp.zeros_like, archive.thinned))
        return self.replace(best_bits=bits, best=best, seen=seen, archive=archive)

    def with_counts_of(self, other: Self) -> Self:
        """Keep these points, and take the `other`'s counts of evaluations."""
        invalid = other.invalid_evaluations
        return self.replace(evaluations=other.evaluations, invalid_evaluations=invalid)

    def with_batch(self, batch: Scored, counted: Array) -> Self:
        """Add the `counted` points of a batch, in their order. That is bool `[size]`, or `[]`."""
        scores = batch.score.only(counted)
        first = first_best(scores)
        best = scores.take(first)
        spent, place = counted * jnp.int32(batch.points.size), first + 1
        if counted.ndim:
            places = running_count(counted)
            spent, place = places[-1], gather(places, first)
        improved = self.replace(
            best_bits=take_one(batch.points, first),
            best=best.reported(),
            generation_of_best=self.generations - 1,
            evaluations_to_best=self.evaluations + place,
        )
        return choose(best.informative & best.beats(self.best), improved, self).replace(
            archive=self.archive and self.archive.with_batch(Scored(batch.points, scores)),
            evaluations=self.evaluations + spent,
            invalid_evaluations=self.invalid_evaluations + (spent - scores.valid.sum()),
        )


def mean_dtype(dtype: np.dtype) -> type[np.floating]:
    """Return the float type for means of this fitness."""
    return np.float64 if dtype.itemsize == 8 else np.float32


def first_best(scores: Score) -> Array:
    """Return the index of the first of the best points; any index if none is informative."""
    (informative, *middle, last), size = scores.keys(), len(scores.valid)
    leading = leaders(middle, among=informative)
    labels = jnp.where(leading, lax.iota(np.int32, size), size - 1)
    return label_of_largest(jnp.where(leading, last, 0), labels)


class State(Pytree, Generic[Params, Memory], tag="state"):
    """One run between two batches: a pytree of plain arrays, with no key in it.

    Attributes:
        params: what has been learned: the parameters of `algorithm.model`, or a `Linkage`.
        record: the best point and the counts; read them through the properties below.
        memory: whatever else the algorithm keeps.
        rows: how many points `ask` gives.
        space: what a point is.
    """

    params: Params
    record: Record
    memory: Memory
    rows: int = static()
    space: Space = static()

    @property
    def context(self) -> Context:
        """What the run knows of its problem, less any coefficients."""
        best, is_listed = self.record.best, self.record.seen is not None
        dtype, constrained = np.dtype(best.fitness.dtype), best.violation is not None
        return Context(self.space, best.sense, dtype, constrained, is_listed)

    @property
    def wanted(self) -> Array:
        """bool `[rows]`: the rows of the last `ask` to evaluate. The others are padding."""
        if isinstance(self.memory, PhasedMemory):
            return self.memory.wanted(self.rows)
        return jnp.ones((*jnp.shape(self.generations), self.rows), bool)

    @property
    def best_bits(self) -> Array:
        """int32 `[num_bits]`: the best point evaluated so far."""
        return self.record.best_bits

    @property
    def best_fitness(self) -> Array:
        """Its fitness, or the dtype's worst value if it has no valid one."""
        return self.record.best.values

    @property
    def feasible(self) -> Array:
        """Whether it is valid and breaks no constraint."""
        return self.record.best.feasible

    @property
    def generations(self) -> Array:
        """The generations begun so far."""
        return self.record.generations

    @property
    def evaluations(self) -> Array:
        """The evaluations so far."""
        return self.record.evaluations.to_int()

    @property
    def invalid_evaluations(self) -> Array:
        """How many of them were missing, NaN or the worst infinity."""
        return self.record.invalid_evaluations.to_int()

    def forget_best(self) -> Self:
        """Return the state without its best point, or any other value of a changed objective.

        The model and the counts stay. It takes a batch of states too.
        """
        return _forgotten(in_mode(self))


@jax.jit
def _forgotten(tree: ArrayTree) -> ArrayTree:
    """Replace each part that holds values of the objective by its `forgotten()`."""

    def forgets(node: Any) -> bool:
        return hasattr(type(node), "forgotten")

    return jax.tree.map(lambda x: x.forgotten() if forgets(x) else x, tree, is_leaf=forgets)


def with_starts(points: Packed, starts: Packed | None, state: State) -> Packed:
    """Put the user's `starts`, if any, at the head of a generation if it is the first."""
    return points if starts is None else overlay(points, starts, state.generations == 0)
