"""Simulated bifurcation as one would first write it in JAX: the baseline for dense annealing."""

import jax
import jax.numpy as jnp


def bifurcate(key, weights, steps, replicas=32):
    """Discrete simulated bifurcation (Goto and others, 2021), for the largest cut."""
    scale = 0.5 / (weights.std() * len(weights) ** 0.5)

    def step(carry, pump):
        x, y = carry
        y += (pump - 1) * x - scale * (weights @ jnp.sign(x))
        x += y
        return (jnp.clip(x, -1, 1), jnp.where(jnp.abs(x) > 1, 0, y)), None

    start = tuple(0.1 * jax.random.uniform(key, (2, len(weights), replicas), minval=-1))
    spins = jnp.sign(jax.lax.scan(step, start, jnp.linspace(0, 1, steps))[0][0])
    return jnp.max(weights.sum() - jnp.sum(spins * (weights @ spins), 0)) / 4
