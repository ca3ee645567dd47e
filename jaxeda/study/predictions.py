"""What a study's model expects of points that have not been measured."""

import functools

import jax
import numpy as np
from jax import Array

from jaxeda._core.jit import bounded_jit
from jaxeda._core.padding import padded
from jaxeda.algorithms.search.surrogate.suggest import Domain
from jaxeda.models.gaussian_process import Kernel, Posterior, features
from jaxeda.spaces import Space
from jaxeda.study.evidence import Evidence
from jaxeda.study.suggestions import tuned_kernels

_MOST_ROWS, _CHUNK = 2048, 256


def predictions(
    space: Space, known: Evidence, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true gains' means and deviations `[count, K]` at `positions` `[count, V]`."""
    known = known.take(np.isfinite(known.gains).all(1))
    if len(known.gains) < 2:
        raise ValueError(f"predict needs two measurements or more, and has {len(known.gains)}.")
    domain = Domain(space, None, np.full(len(space.counts), -1, np.int32))
    kernels = jax.device_get(tuned_kernels(domain, known))
    own = known.thinned(_MOST_ROWS)  # Choosing the best, as `ask` does, would bias the mean.
    size = max(128, 2 ** (len(own.gains) - 1).bit_length())
    middle, unit = own.gains.mean(0), np.ptp(own.gains, axis=0)
    scaled = padded(np.float32((own.gains - middle) / np.where(unit > 0, unit, 1)), size)
    data, used = padded(own.positions, size), np.arange(size) < len(own.gains)
    result = np.zeros((2, len(positions), len(middle)))
    for index, values in enumerate(scaled.T):
        model = _fit(space, jax.tree.map(lambda x, at=index: x[at], kernels), data, values, used)
        for start in range(0, len(positions), _CHUNK):
            chunk = positions[start : start + _CHUNK]
            found = np.array(_predict(space, model, padded(chunk, _CHUNK)))
            result[:, start : start + _CHUNK, index] = found[:, : len(chunk)]
    widening = 1 + 2 / len(own.gains)  # For the error in a kernel that few rows have tuned.
    return middle + unit * result[0], np.where(unit > 0, unit * widening * result[1], np.inf)


@functools.partial(bounded_jit, effort=1)
def _fit(space: Space, kernel: Kernel, positions: Array, values: Array, used: Array) -> Posterior:
    return Posterior.fit(space, kernel, features(space, positions), values, used, used)[0]


@functools.partial(bounded_jit, effort=1)
def _predict(space: Space, model: Posterior, positions: Array) -> tuple[Array, Array]:
    return model.predict(features(space, positions))
