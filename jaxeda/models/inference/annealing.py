"""Annealed Gibbs sampling of an Ising energy."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.lockstep import while_any
from jaxeda.bits import Packed, materialise, pack, random_words, split_key, uniform, unpack
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import advance_key

# Quantiles from a table: a logarithm would round differently from compiler to compiler.
_LEVELS = (np.arange(2**12) + 0.5) / 2**12
_LOGISTIC = np.log(_LEVELS / (1 - _LEVELS)).astype(np.float32)


def anneal(
    key: Array,
    params: Any,
    count: int,
    sweeps: Array,
    hot: Any,
    cold: Any,
    quenches: int = 0,
) -> Packed:
    """Cool `count` Gibbs chains geometrically; then `quenches` sweeps at 0."""
    n, (start_key, chain_key) = len(params.fields), split_key(key)
    hot, cold, chains = jnp.float32(hot), jnp.float32(cold), jnp.arange(count, dtype=jnp.uint32)

    def goes_on(carry: tuple[Array, Array]) -> Array:
        return (sweeps > 0) & (carry[0] < sweeps + quenches)

    def sweep(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index, before = carry
        done = (index + 1).astype(jnp.float32) / sweeps.astype(jnp.float32)
        temperature = jnp.where(index < sweeps, hot * (cold / hot) ** done, 0)
        # A spin points up with chance sigmoid(-2 force / T): if the force is below logistic noise.
        labels = count * jnp.arange(n, dtype=jnp.uint32)[:, None] + chains
        draws = random_words(advance_key(chain_key, index), labels) % len(_LOGISTIC)
        noise = gather(jnp.asarray(_LOGISTIC), draws)
        thresholds = materialise(noise * (temperature / 2 / params.unit))

        def update(i: Array, spins: Array) -> Array:
            force = jnp.matmul(params.couplings[i], spins, precision="highest") + params.fields[i]
            return spins.at[i].set(2 * (force < thresholds[i]).astype(jnp.float32) - 1)

        return index + 1, jnp.where(goes_on(carry), lax.fori_loop(0, n, update, before), before)

    spins = (2 * unpack(uniform(start_key, n, count)).T - 1).astype(jnp.float32)
    return pack(while_any(goes_on, sweep, (jnp.int32(0), spins))[1].T > 0)
