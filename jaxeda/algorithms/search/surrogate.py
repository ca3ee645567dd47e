"""Recognising a quadratic objective from its values, and measuring its coefficients."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda._core.lockstep import while_any
from jaxeda._core.score import Score
from jaxeda.algorithms.search.meter import Evaluate, Meter
from jaxeda.bits import pack, uniform, unpack
from jaxeda.bits.patterns import all_patterns
from jaxeda.models import MarkovNetworkParams

_CUBES = 8


def is_quadratic(key: Array, meter: Meter, evaluate: Evaluate) -> tuple[Meter, Array]:
    """Test, in 64 evaluations, whether the objective is a polynomial of degree 1 or 2.

    Flipping three disjoint sets of bits in all eight ways spans a cube. The values of such a
    polynomial at its corners, with alternating signs, add up to 0.
    """
    n, corners = len(meter.best_bits), all_patterns(3)
    base, low, high = unpack(uniform(key, n, 3 * _CUBES)).reshape(3, _CUBES, n)
    flips = jnp.asarray(np.pad(corners, ((0, 0), (0, 1))))[:, low + 2 * high]
    meter, scored = evaluate(meter, pack((base ^ flips).reshape(-1, n)), jnp.bool_(True))
    score = scored.score
    values = _losses(score, score.take(jnp.int32(0))).reshape(8, _CUBES)
    for _ in range(3):
        values = values[::2] - values[1::2]
    is_float = fitness_rules.is_float(score.fitness.dtype)
    rounding = (
        32 * jnp.finfo(score.fitness.dtype).eps * jnp.abs(score.fitness).max() if is_float else 0
    )
    varies = (score.fitness != score.fitness[0]).any()
    return meter, score.valid.all() & varies & (jnp.abs(values).max() <= rounding)


def measure(meter: Meter, evaluate: Evaluate) -> tuple[Meter, MarkovNetworkParams]:
    """Find the coefficients, from each flip of one or two bits of the best point.

    That takes `n (n + 1) / 2` evaluations.
    """
    n, base_bits, base = len(meter.best_bits), meter.best_bits, meter.best
    variables = jnp.arange(n, dtype=jnp.int32)

    def goes_on(carry: tuple[Array, Meter, Array]) -> Array:
        return (2 * carry[0] <= n) & (carry[1].left > 0)

    def flip_pairs(carry: tuple[Array, Meter, Array]) -> tuple[Array, Meter, Array]:
        """Flip each bit together with the one `gap` further round."""
        gap, meter, losses = carry
        others = (variables + gap) % n
        flips = (variables[:, None] == variables) | (others[:, None] == variables)
        wanted = (2 * gap < n) | ((2 * gap == n) & (variables < gap))
        meter, scored = evaluate(meter, pack(base_bits ^ flips), wanted)
        loss = _losses(scored.score, base).astype(jnp.float32)
        rows = jnp.where(scored.score.valid & jnp.isfinite(loss), variables, n)
        return gap + 1, meter, losses.at[rows, others].set(loss, mode="drop")

    start = jnp.int32(0), meter, jnp.zeros((n, n), jnp.float32)
    _, meter, losses = while_any(goes_on, flip_pairs, start)
    alone = losses.diagonal()
    together = jnp.where(np.eye(n), 0, losses + losses.T - (alone[:, None] + alone))
    # A flip is (1 - b s) / 2, where b is the base's spin and s the new one.
    spins = (2 * base_bits - 1).astype(jnp.float32)
    couplings, fields = together * spins[:, None] * spins, -spins * (2 * alone + together.sum(0))
    return meter, MarkovNetworkParams.of(couplings, fields, jnp.bool_(False))


def _losses(score: Score, base: Score) -> Any:
    """Return how much worse each fitness is than the base's. Integers stay integers."""
    values, origin = score.fitness, base.fitness
    if not fitness_rules.is_float(values.dtype):
        signed = np.dtype(f"int{8 * max(4, values.dtype.itemsize)}")
        values, origin = values.astype(signed), origin.astype(signed)
    return origin - values if score.sense == "max" else values - origin
