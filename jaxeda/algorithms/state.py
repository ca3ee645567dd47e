"""What every algorithm carries between batches, and what it reports about a generation."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.counter import Counter
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree, carried
from jaxeda._core.score import Score, leaders
from jaxeda.algorithms.archive import FRONT_SIZE, Archive
from jaxeda.bits import Packed, label_of_largest, take_one, uniform
from jaxeda.bits.counting import running_count
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import advance_key
from jaxeda.bits.scored import Scored
from jaxeda.bits.variables import Variables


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
    evaluations: Any
    feasible: Array


class Record(Pytree, tag="record"):
    """The account of a run: its best point and what it has spent. See `Result` for the fields.

    With an `Encoding`, it has its `variables`; of a small one, it marks the points `seen`.
    It has an `archive` if more than one answer is wanted.
    """

    best_bits: Array
    best: Score
    generations: Array
    generation_of_best: Array
    evaluations: Counter
    evaluations_to_best: Counter
    invalid_evaluations: Counter
    variables: Variables | None = None
    seen: Array | None = None
    archive: Any = None

    @classmethod
    def empty(
        cls,
        num_bits: int,
        dtype: np.dtype,
        sense: Sense,
        constrained: bool,
        variables: Variables | None = None,
    ) -> Self:
        """Return the record of a run that has evaluated nothing."""
        bits, nothing = jnp.zeros(num_bits, jnp.int32), Score.nothing((), dtype, sense, constrained)
        zero, none = jnp.zeros((), int), Counter(jnp.uint32(0), jnp.uint32(0))
        seen = jnp.zeros(variables.num_points, bool) if variables and variables.is_listed else None
        record = cls(bits, nothing, zero, zero, none, none, none, variables, seen)
        return record.keeping(FRONT_SIZE) if isinstance(sense, tuple) else record

    def keeping(self, room: int, leans: bool = False) -> Self:
        """Return it with an empty archive."""
        return self.replace(archive=Archive.empty(len(self.best_bits), self.no_scores(room), leans))

    @property
    def grouping(self) -> Variables | None:
        """The `variables`, unless they are plain bits."""
        return None if self.variables is None or self.variables.are_plain else self.variables

    @property
    def is_exhausted(self) -> Array:
        """Whether every point has been evaluated."""
        return jnp.bool_(False) if self.seen is None else self.seen.all()

    def legal(self, key: Array, points: Packed) -> Packed:
        """Return proposed bits as points of the space."""
        return (
            points
            if self.grouping is None
            else self.grouping.legal(advance_key(key, jnp.uint32(0)), points)
        )

    def random_points(self, key: Array, size: int) -> Packed:
        """Draw uniformly random points."""
        if self.grouping is None:
            return uniform(key, len(self.best_bits), size)
        return self.grouping.uniform(key, size)

    def cleared(self) -> Self:
        """Return the record of a new run of this kind."""
        return jax.tree.map(jnp.zeros_like, self).replace(best=self.no_scores())

    def no_scores(self, *shape: int) -> Score:
        """Return the scores of empty places, of this run's kind."""
        best = self.best
        return Score.nothing(shape, best.fitness.dtype, best.sense, best.violation is not None)

    def opened(self) -> Self:
        """Count one more generation. Its batches follow."""
        return self.replace(generations=self.generations + 1)

    def with_batch(self, batch: Scored, counted: Array | None = None) -> Self:
        """Add the `counted` (bool `[size]`; by default all) points of a batch, in their order."""
        scores = batch.score if counted is None else batch.score.only(counted)
        first = first_best(scores)
        best = scores.take(first)
        spent, place = jnp.int32(batch.points.size), first + 1
        if counted is not None:
            places = running_count(counted)
            spent, place = places[-1], gather(places, first)
        improved = self.replace(
            best_bits=take_one(batch.points, first),
            best=best.reported(),
            generation_of_best=self.generations - 1,
            evaluations_to_best=self.evaluations + place,
        )
        return choose(best.informative & best.beats(self.best), improved, self).replace(
            seen=self.seen_with(batch.points, True if counted is None else counted),
            archive=self.archive and self.archive.with_batch(Scored(batch.points, scores)),
            evaluations=self.evaluations + spent,
            invalid_evaluations=self.invalid_evaluations + (spent - scores.valid.sum()),
        )

    def seen_with(self, points: Packed, marks: Any) -> Array | None:
        """Return `seen`, with the marked points added."""
        if self.seen is None or self.variables is None:
            return None
        return self.seen.at[self.variables.index(points)].max(marks)

    def after(self, generation: Scored) -> Self:
        """Add a generation of one batch."""
        return self.opened().with_batch(generation)

    def info(self, generation: Score | None = None) -> Info:
        """Describe the last generation recorded, which is needed for its mean."""
        dtype = mean_dtype(self.best.fitness.dtype)
        mean = jnp.full((), jnp.nan, dtype)
        if generation is not None:
            mean = jnp.mean(generation.fitness.astype(dtype), where=generation.valid)
        return Info(self.best.values, mean, self.evaluations, self.best.feasible)


def mean_dtype(dtype: np.dtype) -> Any:
    """Return the float type for means of this fitness."""
    return np.float64 if dtype.itemsize == 8 else np.float32


def first_best(scores: Score) -> Array:
    """Return the index of the first of the best points; any index if none is informative."""
    (informative, *middle, last), size = scores.keys(), len(scores.valid)
    leading = leaders(middle, among=informative)
    labels = jnp.where(leading, lax.iota(np.int32, size), size - 1)
    return label_of_largest(jnp.where(leading, last, 0), labels)


class Place(Pytree):
    """The memory of an algorithm whose generations take many batches."""

    @property
    def is_idle(self) -> Array:
        """Whether it is between two generations."""
        raise NotImplementedError

    @property
    def has_batch(self) -> Array:
        """Whether it can propose points without further preparation."""
        raise NotImplementedError

    def wanted(self, rows: int) -> Array:
        """Return bool `[rows]`: which of the points last proposed it wants evaluated."""
        raise NotImplementedError


class State(Pytree, tag="state"):
    """One run between two batches: a pytree of plain arrays, with no key in it.

    Attributes:
        params: what has been learned: the parameters of `algorithm.model`, or a `Linkage`.
        record: the best point and the counts, which the properties below read.
        memory: whatever else the algorithm keeps.
        rows: how many points `ask` gives.
    """

    params: Any
    record: Record
    memory: Any
    rows: int = carried(default=1)

    @property
    def wanted(self) -> Array:
        """bool `[rows]`: the rows of the last `ask` to evaluate. The others are padding."""
        if isinstance(self.memory, Place):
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
