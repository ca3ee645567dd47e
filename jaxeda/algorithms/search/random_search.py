"""The baseline that learns nothing."""

from dataclasses import KW_ONLY
from typing import Self

from jax import Array

from jaxeda._core import checks
from jaxeda._core.padding import Padded
from jaxeda._core.pytree import static
from jaxeda.algorithms.base import Algorithm, Sizes
from jaxeda.algorithms.state import State, with_starts
from jaxeda.bits import Packed, uniform
from jaxeda.bits.scored import Scored
from jaxeda.spaces import Context


class RandomSearch(Algorithm):
    """Evaluates uniformly random points, `population_size` at a time; by default 100.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.onemax(8), RandomSearch()).best_fitness.tolist()
    [8]
    """

    _: KW_ONLY
    population_size: int | None = static(default=None)

    def __post_init__(self) -> None:
        self._set(population_size=checks.optional_integer("population_size", self.population_size))

    def sizes(self, context: Context) -> Sizes:
        return Sizes(self.population_size or 100)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Packed | None]:
        return None, starts

    def propose(self, key: Array, context: Context, state: State) -> tuple[Packed, State]:
        points = uniform(key, context.num_bits, context.population_size or self.sizes(context).rows)
        return with_starts(points, state.memory, state), state

    def learn(self, key: Array, context: Context, state: State, batch: Scored) -> State:
        return state

    def _at_capacity(self, context: Context, capacity: int) -> tuple[Self, Context]:
        size = Padded.of(self.sizes(context).rows, capacity)
        return self.replace(population_size=capacity), context.replace(population_size=size)
