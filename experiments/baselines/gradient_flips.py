"""Flipping bits by their gradient, as a JAX user would first write it. It knows its budget."""

import jax
import jax.numpy as jnp


def flip_by_gradient(key, f, n, steps, curved, chains=8):
    """Flip several bits at once, chosen by the gradient of f."""
    both = jax.vmap(jax.value_and_grad(f))

    def step(carry, now):
        x, value, slope, bend, shift, best = carry
        key, share = now
        gain = -(1 - 2 * x) * slope - bend / 2
        wanted = 1.5 * (0.05 * n / 1.5) ** (1 - share)
        heat = 0.35 * 0.15**share * jnp.mean(jnp.abs(gain), 1, keepdims=True)
        for _ in range(3):  # Newton's method, for the shift at which `wanted` bits flip.
            chance = jax.nn.sigmoid((gain - gain.max(1, keepdims=True)) / heat + shift)
            total = chance.sum(1, keepdims=True)
            shift += jnp.clip(
                jnp.log(wanted / total) * total / (chance * (1 - chance)).sum(1, keepdims=True),
                -4,
                4,
            )
        flips = jax.random.uniform(key, x.shape) < chance
        new = jnp.where(flips, 1 - x, x)
        value, new_slope = both(new)
        if curved:  # The change in a flipped bit's own slope estimates its curvature.
            count = flips.sum(0)
            seen = ((new_slope - slope) * (new - x)).sum(0)
            bend += (seen - count * bend) / (count + 8)
        return (new, value, new_slope, bend, shift, jnp.minimum(best, value.min())), None

    x = jnp.float32(jax.random.bernoulli(key, 0.5, (chains, n)))
    start = x, *both(x), jnp.zeros(n), jnp.zeros((chains, 1)), jnp.inf
    return jax.lax.scan(step, start, (jax.random.split(key, steps), jnp.linspace(0, 1, steps)))[0][
        -1
    ]
