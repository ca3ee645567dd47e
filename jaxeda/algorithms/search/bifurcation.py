"""Chains of latent vectors with momentum, driven by the gradient at the points that they round to.

Axes: `C` chains, and `[V, W]` as in `Relaxation`. Gradients come scaled to about 1.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.pytree import Pytree
from jaxeda.bits import materialise, random_words
from jaxeda.bits.scored import Gradients
from jaxeda.spaces.relaxation import Relaxation

_MEMORY = 20  # Steps, of the running means.
_FORGETTING = 0.99  # Of the weight of a curvature's observations, in each step.
_LEAST_MOVEMENT, _LEAST_PROFILE = 0.002, 0.001
_ALWAYS_ALLOWED = 3  # Changes in one step.
_THAWING, _MOST_THAW = 0.1, 3
_LEAK = 0.1  # Lets old violations fade from the penalty while others remain.


class Rates(NamedTuple):
    """What a chain's step depends on. Each is `[C, 1, 1]`.

    Attributes:
        gain: of the local field, in units of the Hessian's row norm.
        restoring: of the pull towards the nearest boundary, which keeps a variable undecided.
        noise: the largest random push.
        friction: the share of the velocity that is lost.
        changes: the most variables that change, on average, as a share of all.
        curvature: the weight of the Hessian's diagonal in the local field.
        fewest: a chain with fewer changes thaws. In units of the root of the number of variables.
        dual: the step of the Lagrange multipliers, relative to the gradient.
    """

    gain: Array
    restoring: Array
    noise: Array
    friction: Array
    changes: Array
    curvature: Array
    fewest: Array
    dual: Array


# Each kind of chain has `Rates` when hot and when cold, fitted to problems of its family.
KINDS = {
    # Networks and least squares: many variables dither about their real-valued optimum.
    "smooth": (
        (0.45, 0.04, 0.04, 0.1, 0.9, 0.85, 0.1, 0.3),
        (0.08, 0.02, 0.007, 0.24, 0.55, 1.7, 0.02, 0.02),
    ),
    # Independent sets, colouring and SAT: a few firm changes at a time, along plateaus.
    "stiff": (
        (3.5, 0.3, 0.3, 0.2, 0.05, 0.9, 0.55, 0.3),
        (4.0, 0.25, 0.05, 0.02, 0.015, 1.0, 0.15, 0.02),
    ),
    # Spin glasses and cuts: the variables bifurcate as the restoring force weakens.
    "glassy": (
        (0.6, 0.57, 0.1, 0.23, 0.45, 0.42, 0.1, 0.3),
        (0.4, 0.14, 0.006, 0.19, 0.4, 2.3, 0.02, 0.02),
    ),
    # Equalities as penalties: noise carries single variables over the barriers.
    "thermal": (
        (2.9, 0.06, 0.19, 0.16, 0.36, 1.07, 0.15, 0.3),
        (2.0, 0.04, 0.057, 0.03, 0.07, 1.33, 0.06, 0.02),
    ),
}


def rates_at(kinds: Array, cooled: Array) -> Rates:
    """Interpolate geometrically, for chains of `kinds` `[C]` so far `cooled` `[C]`, from 0 to 1."""
    hot, cold = jnp.float32(np.log(list(KINDS.values())))[kinds].swapaxes(0, 1)
    return Rates(*materialise(jnp.exp(hot + cooled[:, None] * (cold - hot))).T[..., None, None])


class Hessian(Pytree, tag="hessian"):
    """What the changes of the gradient along the chains have shown of it.

    Attributes:
        diagonal, weight: `[V, W]`: its weighted least-squares estimate, and the sum of the weights.
        response, movement: `[C, 1, 1]`, the mean squared changes of the gradient and the point.
        profile: `[V, W]`, each entry's response relative to the mean.
    """

    diagonal: Array
    weight: Array
    response: Array
    movement: Array
    profile: Array

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> Self:
        """Return the estimate before any step, given `(C, V, W)`."""
        zeros, ones = jnp.zeros((shape[0], 1, 1), jnp.float32), jnp.ones(shape[1:], jnp.float32)
        return cls(0 * ones, 0 * ones, zeros, zeros, ones)

    def after(self, step: Array, change: Array) -> "Hessian":
        """Take in the `change` `[C, V, W]` of the gradient over a `step` of the points."""
        squares = change**2
        # The other variables' moves are the noise in an observation, so quiet steps count most.
        weights = step / (_mean(squares) + 1e-3 * self.response + 1e-16)
        weight = _FORGETTING * self.weight + jnp.sum(weights * step, 0)
        error = jnp.sum(weights * (change - self.diagonal * step), 0)
        diagonal = self.diagonal + error / jnp.where(weight > 0, weight, 1)
        movement = _mean(step**2)
        rate = (movement > 0) * jnp.where(self.movement > 0, jnp.float32(1 / _MEMORY), 1)
        response = self.response + rate * (_mean(squares) - self.response)
        relative = squares / jnp.where(response > 0, response, 1)
        profile = self.profile + jnp.mean((movement > 0) * (relative - self.profile), 0) / _MEMORY
        movement = self.movement + rate * (movement - self.movement)
        return Hessian(diagonal, weight, response, movement, profile)

    def row_norms(self) -> Array:
        """Return `[C, V, W]`. Noise in the gradient adds to them, and so slows the chains."""
        mean = self.response / (self.movement + _LEAST_MOVEMENT)
        return jnp.sqrt(mean) * jnp.sqrt(self.profile + _LEAST_PROFILE)


class Chains(Pytree, tag="chains"):
    """Each chain's `latent` vector, within the relaxation's box, and its `velocity`.

    Attributes:
        thaw: `[C, 1, 1]`: the logarithm of what divides the gain, so that no chain stays frozen.
    """

    latent: Array
    velocity: Array
    thaw: Array

    @classmethod
    def at(cls, x: Array) -> Self:
        """Return chains at rest that only just round to the relaxed points `x`."""
        return cls(x - 0.45 * jnp.sign(x - 0.5), 0 * x, 0 * x[:, :1, :1])

    def step(
        self, key: Array, box: Relaxation, x: Array, gradient: Array, hessian: Hessian, rates: Rates
    ) -> tuple["Chains", Array]:
        """Descend the `gradient` at the relaxed points `x`. Also returns the next positions."""
        words = random_words(key, jnp.arange(x.size).reshape(x.shape))
        push, lottery = (jnp.float32(half) / 2**16 for half in (words >> 16, words & 0xFFFF))

        # The gradient at the boundary between two values is, on a quadratic, the cost of crossing.
        boundary, gap = box.boundary(self.latent)
        field = gradient + (rates.curvature - 1) * hessian.diagonal * (boundary - x)
        least = 1e-6 * _norm(gradient) + 1e-18  # A linear function has no curvature.
        force = -rates.gain * jnp.exp(-self.thaw) * field / jnp.maximum(hessian.row_norms(), least)
        force += 2 * rates.restoring * (boundary - self.latent) + rates.noise * gap * (2 * push - 1)
        velocity = materialise((1 - rates.friction) * self.velocity + force)

        velocity -= box.threshold(self.latent + velocity) - 0.5  # Rivals only move apart.
        free = self.latent + velocity
        latent = jnp.clip(free, 0, box.upper)
        latent, velocity = materialise((latent, jnp.where(latent == free, velocity, 0)))

        # Too many changes at once would undo one another, so the rest wait.
        due = jnp.sum(abs(latent - x) > gap / 2, (1, 2), jnp.float32, keepdims=True)
        allowed = jnp.maximum(rates.changes * box.shape[0], _ALWAYS_ALLOWED)
        shortfall = jnp.maximum(1 - due / (rates.fewest * box.shape[0] ** 0.5), -2)
        chains = Chains(latent, velocity, (self.thaw + _THAWING * shortfall).clip(0, _MOST_THAW))
        return chains, box.round(jnp.where(lottery[..., :1] * due < allowed, free, x))


def dual_ascent(
    penalty: Array, gradients: Gradients, away: Array, feasible: Array, rates: Rates
) -> tuple[Array, Array]:
    """Return the Lagrangian's gradient, and the new `penalty` `[C, V, W]` that is part of it.

    That grows along the violation's gradient, and fades while a chain is `feasible` `[C]`. Without
    such a gradient, it holds a chain back from going downhill or `away` from the best one.
    """
    gradient, normal = gradients
    guess = _unit(away) - _unit(gradient) / 2
    normal = guess if normal is None else jnp.where(_norm(normal) > 0, normal, guess)
    is_infeasible, scale = ~feasible[:, None, None], _norm(gradient)
    normal = is_infeasible * jnp.where(scale > 0, scale, 1) * _unit(normal)
    penalty += rates.dual * (normal - jnp.where(is_infeasible, _LEAK, 1) * penalty)
    return gradient + penalty + rates.dual * normal, penalty


def _unit(values: Array) -> Array:
    return values / (_norm(values) + 1e-20)


def _norm(values: Array) -> Array:
    return jnp.sqrt(_mean(values**2))


def _mean(values: Array) -> Array:
    """Return `[C, 1, 1]`, given `[C, V, W]`."""
    return values.mean((1, 2), keepdims=True)
