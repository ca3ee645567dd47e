"""Reading the top k points, or a Pareto front, out of the runs' archives, on the host."""

import numpy as np
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda._core.fitness_rules import Sense, Senses
from jaxeda._core.pytree import Pytree


class Kept(Pytree, tag="kept"):
    """A run's archive: int8 `bits` `[..., capacity, n]`, their `fitness`, and the places `used`.

    A front was `thinned` if it ever lost a point for lack of capacity.
    """

    bits: Array
    fitness: Array
    used: Array
    thinned: Array | None = None

    def best(self, sense: Senses, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the best distinct points of all its runs, best first, and their fitness.

        By default there are as many as one run's archive holds.
        """
        (bits, fitness), count = self._in_use(), count or self.used.shape[-1]
        order = np.argsort(_losses(fitness, sense), kind="stable")
        order = order[np.sort(np.unique(np.packbits(bits[order], 1), True, axis=0)[1])][:count]
        return bits[order], fitness[order]

    def front(self, senses: tuple[Sense, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return a point for each vector that none of any run dominates, in order."""
        bits, fitness = self._in_use()
        front = fitness_rules.undominated(np.stack(list(map(_losses, fitness.T, senses)), 1))
        return bits[front], fitness[front]

    def _in_use(self) -> tuple[np.ndarray, np.ndarray]:
        used = np.asarray(self.used)
        return np.asarray(self.bits)[used].astype(np.int32), np.asarray(self.fitness)[used]


def _losses(fitness: np.ndarray, sense: Senses) -> np.ndarray:
    """Return ranks, the best the lowest."""
    ranks = np.unique(fitness, return_inverse=True)[1]
    return -ranks if sense == "max" else ranks
