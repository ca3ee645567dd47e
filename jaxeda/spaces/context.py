"""All that an algorithm may know of a problem."""

import jax.numpy as jnp
import numpy as np

from jaxeda._core.fitness_rules import Senses
from jaxeda._core.padding import Padded
from jaxeda._core.pytree import ArrayTree, Pytree, static
from jaxeda._core.score import Score
from jaxeda.bits.packed import copies
from jaxeda.bits.scored import Scored
from jaxeda.spaces.base import Space


class Context(Pytree):
    """It holds neither the objective nor users' names, so neither shapes an algorithm's code.

    Attributes:
        space: what a point is.
        sense: "max" or "min", or a tuple of them for several objectives.
        dtype: that of the fitness.
        constrained: whether scores come with a violation.
        is_listed: whether the run marks the points of a small space as it evaluates them.
        coefficients: what `Algorithm.read_coefficients` gave, if anything.
        population_size, num_selected: in a program that is made for a capacity, the true numbers.
    """

    space: Space = static()
    sense: Senses = static()
    dtype: np.dtype = static()
    constrained: bool = static(default=False)
    is_listed: bool = static(default=False)
    coefficients: ArrayTree = None
    population_size: Padded | None = None
    num_selected: Padded | None = None

    @property
    def num_bits(self) -> int:
        """The bits of a point."""
        return self.space.num_bits

    def no_scores(self, *shape: int) -> Score:
        """Return the scores of empty places, which rank below every point."""
        return Score.nothing(shape, self.dtype, self.sense, self.constrained)

    def empty_batch(self, size: int) -> Scored:
        """Return `size` empty places."""
        return Scored(copies(jnp.zeros(self.num_bits, bool), size), self.no_scores(size))
