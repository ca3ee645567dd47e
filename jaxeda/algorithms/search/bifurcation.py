"""Chains of latent vectors with momentum, driven by the gradient at the points that they round to.

Axes: `C` chains, and `[V, W]` as in `Relaxation`.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.bits import materialise, random_words
from jaxeda.spaces.relaxation import Relaxation

_MEMORY = 20  # Steps, of the running means.
_PRIOR_MOVES = 6  # A curvature moves by 1 / (1 + this) of the way to each observation.
_LEAST_MOVEMENT, _LEAST_PROFILE = 0.002, 0.05
_FEWEST_CHANGES = 3
_DUAL_RATES, _LEAK = (0.3, 0.02), 0.1  # Hot and cold. The leak lets old violations fade.


class Rates(NamedTuple):
    """What a chain's step depends on. Each is `[C, 1, 1]`.

    Attributes:
        gain: of the local field, in units of the Hessian's row norm.
        restoring: of the pull towards the nearest boundary, which keeps a variable undecided.
        noise: the largest random push.
        friction: the share of the velocity that is lost.
        changes: the most variables that change, on average, as a share of all.
        curvature: the weight of the Hessian's diagonal in the local field.
    """

    gain: Array
    restoring: Array
    noise: Array
    friction: Array
    changes: Array
    curvature: Array


# [smooth, stiff][hot, cold][rate]. Smooth chains dither many variables about their real-valued
# optimum, as suits a network. Stiff ones make a few firm changes, as suits large penalties.
_RATES = np.array(
    [
        [[0.18, 0.35, 0.05, 0.12, 0.5, 1.0], [0.09, 0.01, 0.005, 0.3, 1.0, 2.0]],
        [[0.5, 0.5, 0.12, 0.15, 0.4, 1.0], [0.6, 0.15, 0.02, 0.12, 0.2, 1.3]],
        [[2.5, 0.5, 0.14, 0.33, 0.2, 1.0], [6.5, 0.2, 0.01, 0.1, 0.03, 0.8]],
    ]
)


def rates_at(stiffness: Array, cooled: Array) -> Rates:
    """Interpolate geometrically, for chains of `stiffness` `[C]` so far `cooled` `[C]`, 0 to 1."""
    logs = [hot + cooled[:, None] * (cold - hot) for hot, cold in jnp.log(jnp.float32(_RATES))]
    side = 2 * stiffness[:, None] - 1
    rates = materialise(
        jnp.exp(logs[1] + abs(side) * (jnp.where(side < 0, logs[0], logs[2]) - logs[1]))
    )
    return Rates(*rates.T[:, :, None, None])


class Hessian(Pytree, tag="hessian"):
    """What the changes of the gradient along the chains have shown of it.

    Attributes:
        diagonal: `[V, W]`.
        response, movement: `[C, 1, 1]`, the mean squared changes of the gradient and the point.
        profile: `[V, W]`, each entry's response relative to the mean.
    """

    diagonal: Array
    response: Array
    movement: Array
    profile: Array

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> Self:
        """Return the estimate before any step, given `(C, V, W)`."""
        zeros, ones = jnp.zeros((shape[0], 1, 1), jnp.float32), jnp.ones(shape[1:], jnp.float32)
        return cls(0 * ones, zeros, zeros, ones)

    def after(self, step: Array, change: Array) -> "Hessian":
        """Take in the `change` `[C, V, W]` of the gradient over a `step` of the points."""
        moved, squares = jnp.sum(step**2, 0), change**2
        diagonal = (jnp.sum(change * step, 0) + _PRIOR_MOVES * self.diagonal) / (
            moved + _PRIOR_MOVES
        )
        movement = _mean(step**2)
        rate = (movement > 0) * jnp.where(self.movement > 0, jnp.float32(1 / _MEMORY), 1)
        response = self.response + rate * (_mean(squares) - self.response)
        relative = squares / jnp.where(response > 0, response, 1)
        profile = self.profile + jnp.mean((movement > 0) * (relative - self.profile), 0) / _MEMORY
        return Hessian(
            diagonal, response, self.movement + rate * (movement - self.movement), profile
        )

    def row_norms(self) -> Array:
        """Return `[C, V, W]`. Noise in the gradient adds to them, and so slows the chains."""
        mean = self.response / (self.movement + _LEAST_MOVEMENT)
        return jnp.sqrt(mean) * jnp.sqrt(self.profile + _LEAST_PROFILE)


class Chains(Pytree, tag="chains"):
    """Each chain's `latent` vector, within the relaxation's box, and its `velocity`."""

    latent: Array
    velocity: Array

    def step(
        self, key: Array, box: Relaxation, x: Array, gradient: Array, hessian: Hessian, rates: Rates
    ) -> tuple["Chains", Array]:
        """Descend the `gradient` at the relaxed points `x`. Also returns the next positions."""
        upper = box.upper
        words = random_words(key, jnp.arange(x.size).reshape(x.shape))
        push, lottery = (jnp.float32(half) / 2**16 for half in (words >> 16, words & 0xFFFF))

        # The gradient at the boundary between two values is, on a quadratic, the cost of crossing.
        boundary = jnp.clip(jnp.floor(self.latent), 0, jnp.maximum(upper - 1, 0)) + 0.5
        field = gradient + (rates.curvature - 1) * hessian.diagonal * (boundary - x)
        least = 1e-3 * _norm(gradient) + 1e-30  # A linear function has none.
        force = -rates.gain * field / jnp.maximum(hessian.row_norms(), least)
        force += 2 * rates.restoring * (boundary - self.latent) + rates.noise * (2 * push - 1)
        velocity = materialise((1 - rates.friction) * self.velocity + force)

        velocity -= box.threshold(self.latent + velocity) - 0.5  # Rivals only move apart.
        free = self.latent + velocity
        latent = jnp.clip(free, 0, upper)
        chains = materialise(Chains(latent, jnp.where(latent == free, velocity, 0)))

        # Too many changes at once would undo one another, so the rest wait.
        due = jnp.sum(abs(chains.latent - x) > 0.5, (1, 2), jnp.float32, keepdims=True)
        allowed = jnp.maximum(rates.changes * box.shape[0], _FEWEST_CHANGES)
        return chains, box.round(jnp.where(lottery[..., :1] * due < allowed, free, x))


def penalised(
    gradient: Array, penalty: Array, normal: Array | None, away: Array, score: Score, cooled: Array
) -> tuple[Array, Array]:
    """Return the Lagrangian's gradient, and the `penalty` in it after a step of dual ascent.

    That grows along the violation's gradient, the `normal`, and fades while a chain is feasible.
    Where there is none, the direction `away` from the best chain stands in for it.
    """
    normal = away if normal is None else jnp.where(_norm(normal) > 0, normal, away)
    is_infeasible, unit = ~score.feasible[:, None, None], _norm(gradient)
    normal *= is_infeasible * jnp.where(unit > 0, unit, 1) / (_norm(normal) + 1e-20)
    rate = (_DUAL_RATES[0] * (_DUAL_RATES[1] / _DUAL_RATES[0]) ** cooled)[:, None, None]
    penalty += rate * (normal - jnp.where(is_infeasible, _LEAK, 1) * penalty)
    return gradient + penalty + rate * normal, penalty


def _norm(values: Array) -> Array:
    return jnp.sqrt(_mean(values**2))


def _mean(values: Array) -> Array:
    """Return `[C, 1, 1]`, given `[C, V, W]`."""
    return values.mean((1, 2), keepdims=True)
