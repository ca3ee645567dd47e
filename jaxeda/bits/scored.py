"""Packed points with their scores."""

from jax import Array

from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.bits.packed import Packed, take


class Scored(Pytree, tag="scored"):
    """`size` evaluated `points`, and their `score`, whose fields are `[size]`."""

    points: Packed
    score: Score

    def take(self, indices: Array) -> "Scored":
        """Return the individuals at `indices`."""
        return Scored(take(self.points, indices), self.score.take(indices))
