"""Random two-dimensional spin glasses, and their exact ground states."""

import numpy as np

from jaxeda._core import checks
from jaxeda.problems.base import Problem
from jaxeda.problems.structured.graphs import Graph
from jaxeda.problems.structured.quadratic import ising

MAX_EXACT_SIDE = 10


def spin_glass(side: int, seed: int = 0) -> Problem:
    """Minimise `-sum J s s'` over the bonds of a `side` x `side` torus, with `s = 2 x - 1`.

    Each coupling J is -1 or 1, drawn from `seed`. int32. Up to side 10 the optimum is the exact
    ground-state energy; beyond that it is unknown.
    """
    side = checks.integer("side", side, minimum=2)
    rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    right, down = couplings = 2 * rng.integers(0, 2, (2, side, side), np.int32) - 1
    sites = np.arange(side * side, dtype=np.int32).reshape(side, side)
    edges = [np.stack([sites, np.roll(sites, -1, axis)], -1) for axis in (1, 0)]
    optimum = ground_state_energy(right, down) if side <= MAX_EXACT_SIDE else None
    torus = Graph(side * side, np.reshape(edges, (-1, 2)), couplings.ravel())
    return ising(torus, optimum=optimum).replace(is_benchmark=True)


def ground_state_energy(right: np.ndarray, down: np.ndarray) -> int:
    """Return the lowest energy of a torus, given each site's couplings `[side, side]`.

    A transfer matrix in the (min, +) algebra, applied one site at a time. `energy[now, first]` is
    the least energy so far with these spins on the frontier and in the first row. Flipping all
    spins changes nothing, so half of the first rows are enough.
    """
    side = len(right)
    spins = 2 * ((np.arange(2**side)[:, None] >> np.arange(side)) & 1) - 1
    within_rows = (-(spins * np.roll(spins, -1, 1)) @ right.T).astype(np.int16)
    energy = np.where(np.eye(2**side, 2 ** (side - 1)), 0, 10_000).astype(np.int16)
    for row in range(side):
        energy += within_rows[:, row, None]
        for column, coupling in enumerate(down[row].astype(np.int16)):
            low, high = energy.reshape(2 ** (side - 1 - column), 2, -1).swapaxes(0, 1)
            to_low = np.minimum(low - coupling, high + coupling)
            to_high = np.minimum(low + coupling, high - coupling)
            energy = np.stack([to_low, to_high], 1).reshape(energy.shape)
    return int(energy.diagonal().min())
