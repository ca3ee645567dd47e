"""What every algorithm carries between generations, and what it reports about one."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda import _fitness
from jaxeda._counter import Counter
from jaxeda._fitness import Sense
from jaxeda._pytree import Pytree, static
from jaxeda.bits import Packed, label_of_largest, take, take_one
from jaxeda.bits.packed import gather


class Scored(Pytree):
    """Evaluated points.

    Attributes:
        points: `size` individuals.
        fitness: `[size]`, in the user's sign.
        valid: bool `[size]`; False where the fitness is missing, NaN or the worst infinity.
    """

    points: Packed
    fitness: Array
    valid: Array

    def take(self, indices: Array) -> "Scored":
        """Return the individuals at `indices`."""
        return Scored(
            take(self.points, indices), gather(self.fitness, indices), gather(self.valid, indices)
        )


class Info(Pytree):
    """What an observer wants to know after a generation.

    Attributes:
        best_fitness: the best so far.
        mean_fitness: the mean of this generation's valid values, as a float; NaN if it had none.
        evaluations: spent so far.
    """

    best_fitness: Array
    mean_fitness: Array
    evaluations: Any


class Record(Pytree):
    """The account of a run: its best point and what it has spent. See `Result` for the fields."""

    best_bits: Array
    best_fitness: Array
    generations: Array
    generation_of_best: Array
    evaluations: Counter
    evaluations_to_best: Counter
    invalid_evaluations: Counter
    sense: Sense = static()

    @classmethod
    def empty(cls, num_bits: int, sense: Sense, dtype: np.dtype) -> Self:
        """Return the record of a run that has evaluated nothing."""
        bits, worst = jnp.zeros(num_bits, jnp.int32), jnp.asarray(_fitness.worst(dtype, sense))
        zero, none = jnp.zeros((), int), Counter(jnp.uint32(0), jnp.uint32(0))
        return cls(bits, worst, zero, zero, none, none, none, sense)

    @property
    def found(self) -> Array:
        """Whether any valid point has been evaluated."""
        return (self.evaluations_to_best.high | self.evaluations_to_best.low) > 0

    def after(self, generation: Scored) -> Self:
        """Return the record with one more generation, evaluated in the order given."""
        size = generation.points.size
        keys = jnp.where(generation.valid, _fitness.rank_keys(generation.fitness, self.sense), 0)
        first = label_of_largest(keys, jnp.where(generation.valid, lax.iota(np.int32, size), size))
        any_valid, first = first < size, jnp.minimum(first, size - 1)
        fitness = gather(generation.fitness, first)
        new, old = (_fitness.rank_keys(f, self.sense) for f in (fitness, self.best_fitness))
        improved = any_valid & ((new > old) | ~self.found)
        candidate = self.replace(
            best_bits=take_one(generation.points, first),
            best_fitness=fitness,
            generation_of_best=self.generations,
            evaluations_to_best=self.evaluations + (first + 1),
        )
        best = jax.tree.map(lambda new, old: jnp.where(improved, new, old), candidate, self)
        return best.replace(
            generations=self.generations + 1,
            evaluations=self.evaluations + size,
            invalid_evaluations=self.invalid_evaluations + jnp.sum(~generation.valid),
        )

    def info(self, generation: Scored | None = None) -> Info:
        """Describe the last generation recorded, which is needed for its mean."""
        dtype = np.float64 if self.best_fitness.dtype.itemsize == 8 else np.float32
        mean = jnp.full((), jnp.nan, dtype)
        if generation is not None:
            mean = jnp.mean(generation.fitness.astype(dtype), where=generation.valid)
        return Info(self.best_fitness, mean, self.evaluations)


class State(Pytree):
    """One run between two generations: a pytree of plain arrays, with no key in it.

    Attributes:
        params: the parameters of `algorithm.model`.
        record: the best point and the counts, which the properties below read.
        memory: whatever else the algorithm keeps.
    """

    params: Any
    record: Record
    memory: Any

    @property
    def best_bits(self) -> Array:
        """int32 `[num_bits]`: the best point evaluated so far."""
        return self.record.best_bits

    @property
    def best_fitness(self) -> Array:
        """Its fitness, or the dtype's worst value before any valid point."""
        return self.record.best_fitness

    @property
    def generations(self) -> Array:
        """The generations so far."""
        return self.record.generations

    @property
    def evaluations(self) -> Array:
        """The evaluations so far."""
        return self.record.evaluations.to_int()

    @property
    def invalid_evaluations(self) -> Array:
        """How many of them were missing, NaN or the worst infinity."""
        return self.record.invalid_evaluations.to_int()
