"""`SurrogateSearch`'s next points, given a whole table of measurements on the host.

The model and the choice are that algorithm's. The window is not: a run forgets for good as it goes,
whereas this one is larger, and is picked anew from the table for each batch.
"""

import functools
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array

from jaxeda._core.jit import bounded_jit
from jaxeda._core.padding import padded
from jaxeda._core.score import Score
from jaxeda.algorithms.search.acquisition import RANDOM_POINTS, Window, suggest
from jaxeda.models.gaussian_process import Tuning
from jaxeda.spaces import Space

_SIZES = 128, 320, 640, 1024  # A program is compiled for each size of window that a table reaches.
_BATCH, _TUNING_STEPS = 32, 40


def suggestions(
    seed: list[int],
    space: Space,
    positions: np.ndarray,
    gains: np.ndarray,
    is_pending: np.ndarray,
    count: int,
) -> np.ndarray:
    """Return `[count, V]`, or fewer if the space runs out: distinct points that are in no row.

    Args:
        seed: settles the randomness.
        space: what a point is.
        positions: `[rows, V]`, oldest first.
        gains: float64 `[rows]`, the more the better; NaN for a failure or a pending point.
        is_pending: bool `[rows]`.
        count: how many are wanted.
    """
    rng, before = np.random.default_rng(seed), len(positions)
    positions = positions.astype(np.int32)
    taken = {row.tobytes() for row in positions}
    count = min(count, space.num_points - len(taken))
    spares = _random_points(rng, space, len(taken) + count)
    tuning, steps = Tuning.prior(space), _TUNING_STEPS
    while (wanted := min(_BATCH, before + count - len(positions))) > 0:
        if np.sum(gains == gains) < RANDOM_POINTS:  # These need no program.
            new = np.array([next(spares) for _ in range(wanted)], np.int32)
        else:
            key = jax.random.key(int(rng.integers(2**31)))
            window = _window(positions, gains, is_pending)
            found, tuning = _next_batch(key, space, window, tuning, steps, wanted)
            new, steps = np.array(found)[:wanted], 0
        for row in new:  # The window may not hold the whole table.
            while row.tobytes() in taken:
                row[:] = next(spares)
            taken.add(row.tobytes())
        positions = np.concatenate([positions, new])
        gains = np.append(gains, [np.nan] * wanted)
        is_pending = np.append(is_pending, [True] * wanted)
    return positions[before:]


@functools.partial(bounded_jit, effort=1)
def _next_batch(
    key: Array, space: Space, window: Window, tuning: Tuning, steps: int, count: int
) -> tuple[Array, Tuning]:
    return suggest(key, space, window, tuning, steps, _BATCH, count)


def _window(positions: np.ndarray, gains: np.ndarray, is_pending: np.ndarray) -> Window:
    """Of too many rows, keep the best to fill half, and then the pending and the latest."""
    size = next((size for size in _SIZES if size >= len(gains)), _SIZES[-1])
    is_best = np.argsort(-gains, kind="stable").argsort() < min(size // 2, np.sum(gains == gains))
    rows = np.lexsort((np.arange(len(gains)), is_pending, is_best))[-size:]
    values, finite = gains[rows], gains[np.isfinite(gains)]
    if len(finite):  # float32 then holds their differences, whatever their offset and units.
        values = values - np.median(finite)
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        values = values / np.median(sizes.tolist() or [1])

    fitness = np.nan_to_num(values).clip(-1e30, 1e30).astype(np.float32)
    score = Score(padded(fitness, size), padded(values == values, size), None, "max")
    marks = padded(rows >= 0, size), padded(is_pending[rows], size)
    return Window(padded(positions[rows], size), score, *marks)


def _random_points(rng: np.random.Generator, space: Space, needed: int) -> Iterator[np.ndarray]:
    """Yield random points: without repeats if half are `needed`, so that the last are found."""
    if space.num_points <= 2 * needed:
        yield from space.positions(rng.permutation(space.listing()).astype(np.int32))
    while True:
        yield space.random_point(rng)
