"""The baseline that learns nothing."""

from dataclasses import KW_ONLY

from jax import Array

from jaxeda._core import checks
from jaxeda._core.pytree import static
from jaxeda.algorithms.base import Algorithm
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import Packed, overlay, uniform
from jaxeda.bits.scored import Scored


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

    def generation_size(self, num_bits: int) -> int:
        return self.population_size or 100

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        return State(None, record, starts)

    def propose(self, key: Array, state: State) -> tuple[Packed, State]:
        n = len(state.best_bits)
        points = uniform(key, n, self.generation_size(n))
        if state.memory is not None:
            points = overlay(points, state.memory, state.generations == 0)
        return points, state

    def learn(self, key: Array, state: State, offspring: Scored) -> State:
        return state
