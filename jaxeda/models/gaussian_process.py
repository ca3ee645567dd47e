"""A Gaussian process over discrete variables, with automatic relevance determination (ARD).

Each variable's value is a unit vector of features, so similarity in it is a dot product.
With s the mean similarity under the ARD weights, the kernel is `m s + (1 - m) exp(r (s - 1))`: an
additive part, and one with interactions of every order. Axes: `T` rows of data, `F` features.
"""

import functools
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree
from jaxeda.spaces import Space

_ARD_DEVIATION = 0.4  # Of a weight's logarithm, under the prior.
_LEAST_NOISE, _LEARNING_RATE = 3e-4, 0.1
_RAMPS = 8  # Along a range, each of which turns a pair of features by a right angle.
_MOST_FEATURES = 64  # Of a category; beyond, it is a number in base 8, with features by digit.

product = functools.partial(jnp.matmul, precision="highest")


def features(space: Space, positions: Array) -> Array:
    """Return float32 `[..., F]` for `positions` `[..., V]`."""
    owners, kinds, firsts, seconds, scales = _feature_table(space)
    own = positions[..., owners]
    marks = (own >> firsts) % np.maximum(seconds >> 8, 1) == seconds % 256
    if not kinds.any():
        return marks * scales
    last = np.array(space.counts, np.float32)[owners] - 1
    ramp = jnp.clip(own * (np.minimum(last, _RAMPS) / np.maximum(last, 1)) - firsts, 0, 1)
    return jnp.where(kinds, jnp.sin(np.pi / 2 * jnp.abs(seconds - ramp)), marks) * scales


@functools.lru_cache(16)
def _feature_table(space: Space) -> tuple[np.ndarray, ...]:
    """Return, for each feature, its variable, whether it is a ramp's, two numbers and its scale.

    A ramp's numbers are its place and its side. A digit's are its shift, and `256 base + value`.
    """
    rows = []
    for owner, (count, ordered) in enumerate(zip(space.counts, space.ordered, strict=True)):
        if ordered and count > 2:
            ramps = min(count - 1, _RAMPS)
            rows += [(owner, 1, r, side, ramps**-0.5) for r in range(ramps) for side in (0, 1)]
        else:
            base = count if count <= _MOST_FEATURES else 8
            shifts = range(0, 1 if base == count else (count - 1).bit_length(), 3)
            scale = len(shifts) ** -0.5
            rows += [(owner, 0, s, 256 * base + v, scale) for s in shifts for v in range(base)]
    *whole, scales = np.array(rows).T
    return *(column.astype(np.int32) for column in whole), scales.astype(np.float32)


class Kernel(Pytree, tag="kernel"):
    """Its settings, each on a scale on which its prior is the standard normal distribution."""

    ard_weights: Array
    roughness: Array
    additivity: Array
    noise: Array

    @classmethod
    def prior(cls, space: Space) -> Self:
        """Return the most likely settings before any data."""
        zero = jnp.float32(0)
        return cls(jnp.zeros(len(space.counts), jnp.float32), zero, zero, zero)

    @property
    def noise_variance(self) -> Array:
        """As a share of the signal's. Its floor keeps float32's factorisations sound."""
        return _LEAST_NOISE + jnp.exp(2.5 * self.noise - 5)

    def weighted(self, space: Space, inputs: Array) -> Array:
        """Scale features `[T, F]` by the ARD weights, as the second argument of `between`."""
        weights = jnp.exp(_ARD_DEVIATION * self.ard_weights)
        return inputs * (weights / weights.mean())[_feature_table(space)[0]] / len(weights)

    def between(self, inputs: Array, weighted: Array) -> Array:
        """Return the correlations `[count, T]` of some features with the `weighted` ones."""
        similarity = product(inputs, weighted.T)
        additive = jax.nn.sigmoid(1.5 * self.additivity - 1)
        rough = jnp.exp(jnp.exp(1.2 * self.roughness) * (similarity - 1))
        return additive * similarity + (1 - additive) * rough

    def matrix(self, space: Space, inputs: Array, used: Array) -> Array:
        """Return the covariances `[T, T]` of noisy values. Rows that are not `used` stand apart."""
        inside = self.between(inputs, self.weighted(space, inputs)) * (used[:, None] & used)
        return inside + jnp.diag(jnp.where(used, self.noise_variance, 1))


class Tuning(Pytree, tag="tuning"):
    """A `kernel`, and Adam's running means of its gradient and of the squares."""

    kernel: Kernel
    mean: Kernel
    squares: Kernel

    @classmethod
    def prior(cls, space: Space) -> Self:
        """Return the start."""
        kernel = Kernel.prior(space)
        return cls(kernel, kernel, jax.tree.map(jnp.ones_like, kernel))


def whitener(matrix: Array) -> Array:
    """Return the inverse of the lower Cholesky factor."""
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)


def tuned(
    tuning: Tuning, space: Space, inputs: Array, used: Array, values: Array, steps: Array | int
) -> Tuning:
    """Take `steps` of Adam up the kernel's posterior, with the signal's variance profiled out."""

    def step(_: Array, tuning: Tuning) -> Tuning:
        matrix, pull_back = jax.vjp(lambda k: k.matrix(space, inputs, used), tuning.kernel)
        inverse = product((white := whitener(matrix)).T, white)
        weights = product(inverse, values)
        variance = product(weights, values) / jnp.maximum(used.sum(dtype=jnp.float32), 1) + 1e-12
        (slope,) = pull_back((jnp.outer(weights, weights) / variance - inverse) / 2)
        slope = jax.tree.map(jnp.subtract, slope, tuning.kernel)
        mean = jax.tree.map(lambda m, g: 0.6 * m + 0.4 * g, tuning.mean, slope)
        squares = jax.tree.map(lambda v, g: 0.9 * v + 0.1 * g * g, tuning.squares, slope)
        ascent = jax.tree.map(lambda m, v: _LEARNING_RATE * m * lax.rsqrt(v + 0.1), mean, squares)
        kernel = jax.tree.map(lambda x, d: jnp.clip(x + d, -3, 3), tuning.kernel, ascent)
        # If the factorisation failed, more noise mends it.
        noisier = tuning.replace(kernel=tuning.kernel.replace(noise=tuning.kernel.noise + 0.5))
        return choose(jnp.isfinite(slope.noise), Tuning(kernel, mean, squares), noisier)

    return lax.fori_loop(0, steps, step, tuning)


def standardised(values: Array, used: Array) -> Array:
    """Return the `used` values `[T]` with mean 0 and deviation 1, and zeros.

    No gap between two neighbours in rank stays wider than the smaller four fifths of the gaps
    together. That leaves ordinary data alone, and tames outliers however many there are.
    """
    values = jnp.clip(values, -1e37, 1e37)
    ranked = jnp.sort(jnp.where(used, values, jnp.inf))
    gaps = jnp.nan_to_num(ranked[1:] - ranked[:-1], nan=0, posinf=0)
    rank = jnp.sum((gaps[:, None] > gaps) & (gaps > 0), 1)
    widest = jnp.sum(gaps, where=rank < 0.8 * jnp.sum(gaps > 0) - 1)
    gaps = jnp.where(widest > 0, jnp.minimum(gaps, widest), gaps)
    gaps /= jnp.maximum(gaps.max(), 1e-37)
    levels = jnp.sum(jnp.where(ranked[1:] <= values[:, None], gaps, 0), 1)
    count = jnp.maximum(used.sum(dtype=jnp.float32), 1)
    centred = jnp.where(used, levels - jnp.sum(levels, where=used) / count, 0)
    return centred * lax.rsqrt(jnp.sum(centred**2) / count + 1e-12)
