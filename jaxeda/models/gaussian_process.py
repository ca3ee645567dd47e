"""A Gaussian process over mixed variables, with automatic relevance determination (ARD).

Each variable's value is a unit vector of features, so similarity in it is a dot product. With s the
mean similarity under the ARD weights, the kernel is `m s + (1 - m) exp(r (s - 1))`: an additive
part, and one with interactions of every order. In a sequence, a fitted share of s comes from the
pairs of adjacent variables. Axes: `T` rows of data, `F` features.
"""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.linalg import helmert

from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree
from jaxeda.bits import materialise
from jaxeda.spaces import Space, permutation

_LEAST_NOISE, _LEARNING_RATE = 3e-4, 0.1
_FREQUENCIES = 2.5, 7  # Of the waves along an ordered variable, in radians over its range.
_POWERS = 0.96, 0.04  # Each wave's share of the variable's similarity.
_MOST_FEATURES = 64  # Of a category; beyond, it is a number in base 8, with features by digit.
_MOST_LETTERS = 4  # In a sequence. A pair of them has about their square of features.

product = functools.partial(jnp.matmul, precision="highest")


def features(space: Space, positions: Array) -> Array:
    """Return float32 `[..., F]` for `positions` `[..., V]`: the variables', and then any pairs'."""
    owners, kinds, firsts, seconds, scales = _feature_table(space)
    own = positions[..., owners]
    found = (own >> firsts) % np.maximum(seconds >> 8, 1) == seconds % 256
    if kinds.any():
        last = np.maximum(np.array(space.counts, np.float32)[owners] - 1, 1)
        angles = own * (np.array(_FREQUENCIES, np.float32)[firsts * kinds] / last)
        found = jnp.where(kinds, jnp.sin(angles + np.float32(np.pi / 2 * seconds)), found)
    if not _is_sequence(space):
        return found * scales
    count = space.counts[0]
    contrasts = helmert(count).T.astype(np.float32) / (1 - 1 / count) ** 0.5  # Unit rows; sum 0.
    letters = sum(
        ((positions[..., None] == at) * contrasts[at] for at in range(count)), jnp.float32(0)
    )
    pairs = letters[..., 1:, :, None] * letters[..., :-1, None, :]
    return jnp.concatenate([found * scales, pairs.reshape(*own.shape[:-1], -1)], -1)


def _is_sequence(space: Space) -> bool:
    """Whether it is a string of bits, or of letters from one small alphabet."""
    are_alike = len(space.radices) == 1 < len(space.counts) and not any(space.ordered)
    return are_alike and space.counts[0] <= _MOST_LETTERS


@functools.lru_cache(16)
def _feature_table(space: Space) -> tuple[np.ndarray, ...]:
    """Return, for each feature, its variable, whether it is a wave's, two numbers and its scale.

    A wave's numbers are its index and its phase. A digit's are its shift, and `256 base + value`.
    """
    rows = []
    for owner, (count, ordered) in enumerate(zip(space.counts, space.ordered, strict=True)):
        if ordered and count > 2:
            waves = enumerate(np.sqrt(_POWERS))
            rows += [(owner, 1, wave, phase, scale) for wave, scale in waves for phase in (0, 1)]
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
    locality: Array

    @classmethod
    def prior(cls, space: Space) -> Self:
        """Return the most likely settings before any data."""
        zero = jnp.float32(0)
        return cls(jnp.zeros(len(space.counts), jnp.float32), zero, zero, zero, zero)

    @property
    def noise_variance(self) -> Array:
        """As a share of the signal's. Its floor keeps float32's factorisations sound."""
        return _LEAST_NOISE + jnp.exp(2.5 * self.noise - 5.5)

    def weighted(self, space: Space, inputs: Array) -> Array:
        """Scale features `[T, F]` by the ARD weights, as the second argument of `between`."""
        count, owners = len(space.counts), _feature_table(space)[0]
        deviation = max(0.4, 2 / count**0.5)  # The data settle few weights better than many.
        weights = jnp.exp(deviation * self.ard_weights)
        weights = (weights / weights.sum())[owners]
        if not _is_sequence(space):
            return inputs * weights
        share = jax.nn.sigmoid(2 * self.locality - 3)
        pairs = jnp.full(inputs.shape[-1] - len(owners), share / (count - 1))
        return inputs * jnp.concatenate([(1 - share) * weights, pairs])

    def between(self, inputs: Array, weighted: Array) -> Array:
        """Return the correlations `[count, T]` of some features with the `weighted` ones."""
        similarity = product(inputs, weighted.T)
        additive = jax.nn.sigmoid(1.5 * self.additivity - 0.5)
        rough = jnp.exp(jnp.exp(1.2 * self.roughness + 0.3) * (similarity - 1))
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


class Posterior(NamedTuple):
    """A process given some rows: their `weighted` features `[T, F]`, and what follows from them.

    Attributes:
        inverse_factor: `[T, T]`, which whitens correlations with the rows, and ignores unused ones.
        weights, offset: `[T]` and `[]`, which make the mean of those correlations.
        deviation: the signal's, under the prior.
    """

    kernel: Kernel
    weighted: Array
    inverse_factor: Array
    weights: Array
    offset: Array
    deviation: Array

    @classmethod
    def fit(
        cls,
        space: Space,
        kernel: Kernel,
        inputs: Array,
        values: Array,
        is_measured: Array,
        used: Array,
    ) -> tuple[Self, Array]:
        """Return it, and its mean `[T]` at the measured rows. Others only reduce the variance."""
        order = jnp.argsort(~is_measured)  # Their own factor is then the leading block.
        back = permutation.inverse(order)
        white = whitener(kernel.matrix(space, inputs[order], used[order]))
        marks, count = is_measured[order], jnp.maximum(is_measured.sum(dtype=np.float32), 1)
        whitened, ones = (product(white, x * marks) * marks for x in (values[order], np.float32(1)))
        offset = product(whitened, ones) / (product(ones, ones) + 1e-12)  # By least squares.
        whitened -= offset * ones
        weights = product(whitened, white)[back]
        deviation = jnp.sqrt(jnp.sum(whitened**2) / count + 1e-12)
        weighted = kernel.weighted(space, inputs)
        posterior = cls(kernel, weighted, white[back][:, back] * used, weights, offset, deviation)
        return posterior, values - kernel.noise_variance * weights

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """Return the mean and the deviation `[size]` of the true value at `inputs` `[size, F]`."""
        mean, variance, _ = self._conditional(inputs)
        return mean, self.deviation * jnp.sqrt(variance)

    def leave_one_out_errors(self) -> Array:
        """Return `[T]`: each used row's value, less what the other rows predict for it."""
        return self.weights / jnp.maximum(jnp.sum(self.inverse_factor**2, 0), 1e-12)

    def believe(self, space: Space, row: Array, inputs: Array, counts: Array) -> tuple[Self, Array]:
        """Add a point `[F]` at an unused `row`, as if it had its mean, which is returned too.

        Unless it `counts`, the posterior stays as it is.
        """
        mean, variance, whitened = (x[0] for x in self._conditional(inputs[None]))
        # The point adds a row to the Cholesky factor, and so to its inverse.
        new = (-product(whitened, self.inverse_factor)).at[row].set(1)
        new *= counts * lax.rsqrt(variance + self.kernel.noise_variance)
        return self._replace(
            weighted=self.weighted.at[row].set(self.kernel.weighted(space, inputs)),
            inverse_factor=self.inverse_factor.at[row].set(new),
        ), mean

    def _conditional(self, inputs: Array) -> tuple[Array, Array, Array]:
        """Return the mean, the share of the variance that is left, and whitened correlations."""
        near = materialise(self.kernel.between(inputs, self.weighted))
        whitened = product(near, self.inverse_factor.T)
        variance = jnp.maximum(1 - jnp.sum(whitened**2, 1), 1e-6)
        return self.offset + product(near, self.weights), variance, whitened


def tuned(
    tuning: Tuning, space: Space, inputs: Array, used: Array, values: Array, steps: Array | int
) -> Tuning:
    """Take `steps` of Adam up the kernel's posterior, with the signal's variance profiled out."""
    values, count = _centred(values, used)

    def step(_: Array, tuning: Tuning) -> Tuning:
        matrix, pull_back = jax.vjp(lambda k: k.matrix(space, inputs, used), tuning.kernel)
        inverse = product((white := whitener(matrix)).T, white)
        weights = product(inverse, values)
        variance = product(weights, values) / count + 1e-12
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
    order = jnp.argsort(values := jnp.where(used, values, jnp.inf))
    gaps = jnp.nan_to_num(jnp.diff(values[order]), nan=0, posinf=0)
    sizes = jnp.sort(jnp.where(gaps > 0, gaps, jnp.inf))
    is_small = jnp.arange(len(gaps)) < 0.8 * jnp.sum(gaps > 0) - 1
    widest = jnp.sum(gaps, where=gaps <= jnp.max(sizes, where=is_small, initial=0))
    gaps = jnp.where(widest > 0, jnp.minimum(gaps, widest), gaps)
    gaps /= jnp.maximum(gaps.max(), 1e-37)
    levels = jnp.zeros_like(values).at[order[1:]].set(jnp.cumsum(gaps))
    centred, count = _centred(levels, used)
    return centred * lax.rsqrt(jnp.sum(centred**2) / count + 1e-12)


def _centred(values: Array, used: Array) -> tuple[Array, Array]:
    """Return `values` `[T]` less their mean, or 0 where not `used`; and their count, at least 1."""
    count = jnp.maximum(used.sum(dtype=jnp.float32), 1)
    return jnp.where(used, values - jnp.sum(values, where=used) / count, 0), count
