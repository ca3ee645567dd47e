"""Packed points with their scores."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose
from jaxeda._core.padding import Count
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.bits.packed import Packed, concatenate, pack, take


class Gradients(NamedTuple):
    """Those of the `fitness` and of any `violation`: float32 `[size, V, W]`, as in `Relaxation`."""

    fitness: Array
    violation: Array | None = None


class Scored(Pytree, tag="scored"):
    """`size` evaluated `points`, and their `score`, whose fields are `[size]`.

    A batch has `gradients` if it is for an algorithm that `reads_gradients`.
    """

    points: Packed
    score: Score
    gradients: Gradients | None = None

    def take(self, indices: Array) -> "Scored":
        """Return the individuals at `indices`."""
        return Scored(take(self.points, indices), self.score.take(indices))

    def where(self, kept: Array, other: "Scored") -> "Scored":
        """Return these individuals where `kept` `[size]`, and elsewhere the `other`'s."""
        return Scored(self.points.where(kept, other.points), choose(kept, self.score, other.score))

    def only(self, kept: Array) -> "Scored":
        """Make empty places of the individuals that are not `kept` `[size]`."""
        return self.replace(score=self.score.only(kept))

    def first(self, count: Count) -> "Scored":
        """Make empty places, with all bits zero, of the padding past a `count`."""
        if isinstance(count, int):
            return self
        kept = jnp.arange(count.capacity) < count.value
        return Scored(self.points & pack(kept[:, None]), self.score.only(kept))

    def joined(self, second: "Scored") -> "Scored":
        """Return these individuals, and then the `second` ones."""
        scores = jax.tree.map(jnp.append, self.score, second.score)
        return Scored(concatenate(self.points, second.points), scores)
