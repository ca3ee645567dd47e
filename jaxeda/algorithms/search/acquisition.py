"""Choosing the points of greatest expected improvement, under a Gaussian process."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import erfc

from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.bits import materialise, random_words
from jaxeda.bits.sampling import advance_key, scramble_word
from jaxeda.models.gaussian_process import Tuning, features, product, standardised, tuned, whitener
from jaxeda.spaces import Space

RANDOM_POINTS = 8
"""Until so many have been measured, suggestions are random."""

_CLIMBERS, _MOVES = 6, 32  # In a round, each climber takes the best of so many random moves.
_ROUNDS, _LATER_ROUNDS = 32, 12  # For the first point of a batch, and for each of the others.
_OPTIMISM = 1.7  # Widens the predictions: a kernel fitted to its own choices is too sure of itself.


class Window(Pytree, tag="window"):
    """What the model knows: `positions` `[T, V]`, their `score`, and which rows are `used`.

    A row that `is_pending` is being evaluated. Any other without a valid score has failed.
    """

    positions: Array
    score: Score
    used: Array
    is_pending: Array

    def forgotten(self) -> "Window":
        """Free every row: one that only lost its score would count as a failure."""
        return self.replace(score=self.score.forgotten(), used=jnp.zeros_like(self.used))


class _KrigingBeliever(NamedTuple):
    """The posterior once a batch's earlier points are taken to have their predicted values."""

    positions: Array
    weighted: Array
    inverse_factor: Array
    used: Array
    incumbent: Array
    climbers: Array


def suggest(
    key: Array,
    space: Space,
    window: Window,
    tuning: Tuning,
    steps: Array | int,
    rows: int,
    count: Array | int,
) -> tuple[Array, Tuning]:
    """Tune the kernel for some `steps`, and return `[rows, V]`, of which `count` are new points.

    They differ from one another and from the window's, as long as such points can be found.
    """
    size, known = len(window.used), features(space, window.positions)
    values, is_measured, is_feasible, failures = _targets(window)
    tuning = tuned(tuning, space, known, is_measured, values, steps)
    kernel = tuning.kernel

    # The mean comes from the measured rows; the others only reduce the uncertainty.
    row_sets = jnp.stack([is_measured, window.used])
    measured, inverse_factor = lax.map(lambda u: whitener(kernel.matrix(space, known, u)), row_sets)
    whitened = product(measured, values)
    failure_weights = product(product(inverse_factor, failures[0]), inverse_factor)
    weights = jnp.stack([product(whitened, measured), failure_weights], 1)
    deviation = jnp.sqrt(jnp.sum(whitened**2) / jnp.maximum(is_measured.sum(), 1) + 1e-12)
    fitted = jnp.where(is_feasible, values - kernel.noise_variance * weights[:, 0], -jnp.inf)
    is_early = is_measured.sum() < RANDOM_POINTS

    def predict(believer: _KrigingBeliever, positions: Array) -> tuple[Array, Array, Array]:
        """Return each point's acquisition value, posterior mean and whitened correlations."""
        near = kernel.between(features(space, positions), believer.weighted)
        near = materialise(near * believer.used)
        mean, failure = product(near[:, :size], weights).T
        whitened = product(near, believer.inverse_factor.T)
        spread = jnp.sqrt(jnp.maximum(1 - jnp.sum(whitened**2, 1), 1e-6))
        acquisition = _log_improvement(mean - believer.incumbent, _OPTIMISM * deviation * spread)
        risk = (failure + failures[1]) / (0.3 + spread)
        acquisition -= jnp.where(failures[0].any(), jax.nn.softplus(3 * risk), 0)
        is_uninformed = is_early | jnp.isnan(acquisition)
        acquisition = jnp.where(is_uninformed, 0, jnp.maximum(acquisition, -1e30))
        matches = _digest(positions)[:, None] == _digest(believer.positions)
        is_repeat = (matches & believer.used).any(1)
        return jnp.where(is_repeat, -jnp.inf, acquisition), mean, whitened

    def choose_next(index: Array, believer: _KrigingBeliever) -> _KrigingBeliever:
        def climb(round: Array, climbers: Array) -> Array:
            round_key = advance_key(key, 256 * index + round)
            near = _random_neighbours(round_key, space, climbers, _MOVES - 1)
            near = materialise(jnp.concatenate([near, climbers[:, None]], 1))
            acquisition = predict(believer, near.reshape(-1, near.shape[2]))[0].reshape(-1, _MOVES)
            return near[np.arange(len(near)), acquisition.argmax(1)]

        random = space.sample_positions(advance_key(key, ~index), _CLIMBERS)
        is_new = is_early | (jnp.arange(len(random)) == index % len(random)) & (index > 0)
        climbers = jnp.where(is_new[:, None], random, believer.climbers)
        rounds = jnp.where(is_early, 1, jnp.where(index == 0, _ROUNDS, _LATER_ROUNDS))
        climbers = lax.fori_loop(0, rounds, climb, climbers)
        acquisition, means, whitened = predict(believer, climbers)
        best, at = acquisition.argmax(), size + index
        # The new point adds a row to the Cholesky factor, and so to its inverse.
        rest = jnp.maximum(1 - jnp.sum(whitened[best] ** 2), 0) + kernel.noise_variance
        row = (-product(whitened[best], believer.inverse_factor)).at[at].set(1) * lax.rsqrt(rest)
        own = kernel.weighted(space, features(space, climbers[best]))
        return _KrigingBeliever(
            believer.positions.at[at].set(climbers[best]),
            believer.weighted.at[at].set(own),
            believer.inverse_factor.at[at].set(row),
            believer.used.at[at].set(True),
            jnp.maximum(believer.incumbent, means[best]),
            climbers,
        )

    leaders = window.positions[lax.top_k(fitted, _CLIMBERS - 1)[1]]
    is_leader = np.arange(len(leaders)) < is_feasible.sum()
    random = space.sample_positions(key, _CLIMBERS)
    climbers = random.at[:-1].set(jnp.where(is_leader[:, None], leaders, random[:-1]))
    more = [(0, rows), (0, 0)]
    believer = _KrigingBeliever(
        jnp.pad(window.positions, more),
        jnp.pad(kernel.weighted(space, known), more),
        jnp.pad(inverse_factor, (0, rows)),
        jnp.pad(window.used, (0, rows)),
        jnp.maximum(fitted.max(), -9),
        climbers,
    )
    return lax.fori_loop(0, count, choose_next, believer).positions[size:], tuning


def _random_neighbours(key: Array, space: Space, positions: Array, count: int) -> Array:
    """Return `[size, count, V]`: random neighbours of each of the `positions` `[size, V]`."""
    labels = jnp.arange(len(positions) * count).reshape(-1, count, 1)
    moves = (random_words(key, labels) % space.num_moves).astype(jnp.int32)
    return space.move(positions[:, None], moves)


def _targets(window: Window) -> tuple[Array, Array, Array, tuple[Array, Array]]:
    """Return the values to raise, which rows have one, and which of those may be the best.

    Last comes the feasibility model's target, centred, and its mean; it is higher for failed and
    infeasible points. Until a point is feasible, the values are the violations.
    """
    score, is_done = window.score, window.used & ~window.is_pending
    # Differences from the median fit float32, whatever the offset.
    middle = jnp.argsort(~score.gains()[0])[score.valid.sum() // 2]
    losses = score.losses(score.take(middle))
    if losses.dtype == np.float64:  # Its units may lie beyond float32's range.
        sizes = jnp.where(score.valid & (losses != 0), jnp.abs(losses), jnp.nan)
        losses /= jnp.nan_to_num(jnp.nanmedian(sizes), nan=1)
    values = -jnp.nan_to_num(jnp.float32(losses))
    is_measured = is_done & score.valid
    is_feasible, harm = is_done & score.feasible, jnp.float32(1)
    if score.violation is not None:
        is_known = is_done & score.informative
        harm = score.violation / jnp.max(score.violation, where=is_known, initial=1e-30)
        harm = jnp.where(is_known, 0.5 + harm, 1)
        values = jnp.where(is_feasible.any(), values, -score.violation)
        is_measured = jnp.where(is_feasible.any(), is_measured, is_known)
    failures = jnp.where(is_feasible | ~is_feasible.any(), -1, harm)
    mean = jnp.sum(failures, where=is_done) / jnp.maximum(is_done.sum(), 1)
    may_lead = jnp.where(is_feasible.any(), is_feasible, is_measured)
    centred = is_done * (failures - mean)
    return standardised(values, is_measured), is_measured, may_lead, (centred, mean)


def _log_improvement(gain: Array, deviation: Array) -> Array:
    """Return the logarithm of the expected excess over 0 of a normal value, far into its tail."""
    u = gain / deviation
    near = jnp.maximum(u, -4)
    expected = near * erfc(-near / 2**0.5) / 2 + jnp.exp(-(near**2) / 2) / (2 * np.pi) ** 0.5
    return jnp.log(deviation * expected) + (near**2 - u**2) / 2


def _digest(positions: Array) -> Array:
    """Hash each point `[..., V]` to a word."""
    places = jnp.arange(positions.shape[-1], dtype=jnp.uint32)
    words = scramble_word(positions.astype(jnp.uint32) + scramble_word(places + 1))
    return words.sum(-1, jnp.uint32)
