"""Tables indexed by a few variables: counting their patterns, and sampling given them.

A pattern is the variables' bits read as a binary number, the first highest. Variable -1 is padding,
and always 0. Small tables are handled for 32 individuals at once, and large ones by look-up.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.jit import by_platform
from jaxeda._core.padding import Count, capacity_of, value_of
from jaxeda._core.scatter import scatter_sum
from jaxeda.bits.counting import as_numbers, count_ones
from jaxeda.bits.fusion import materialise, unrolled_scan, whole_vectors
from jaxeda.bits.packed import Packed, gather, num_words, occupied, put, transpose_blocks
from jaxeda.bits.sampling import binary_digits, draw, fair_words, planes_of, salts_of

_FEW_VARIABLES = 4


def all_patterns(shape: Sequence[int]) -> np.ndarray:
    """Return int32 `[entries, k]`: the variables' values at each entry of a flattened table."""
    return np.indices(shape, np.int32).reshape(len(shape), math.prod(shape)).T


def pattern_masks(points: Packed, variables: Array) -> Packed:
    """Return sets `[m, 2 ** k]`: the individuals with each pattern of `variables` `[m, k]`."""
    rows = _rows(points.padded(0, 1).words, variables)
    masks = jnp.asarray(occupied(points.size))[None, None]
    for slot, bits in enumerate(all_patterns([2] * variables.shape[1]).T):
        masks &= rows[:, None, slot] ^ (bits[:, None] - 1).astype(np.uint32)
    return Packed(masks, points.size)


def count_patterns(points: Packed, variables: Array, weights: Array | None = None) -> Array:
    """Count the individuals, or add their `weights`, for each pattern of `variables` `[m, k]`.

    Returns float32 `[m, 2 ** k]`.
    """
    width = variables.shape[1]
    if weights is None and width <= _FEW_VARIABLES:
        return count_ones(pattern_masks(points, variables)).astype(jnp.float32)

    def histogram(rows: Array) -> Array:
        counted = jnp.ones(points.size, jnp.int32) if weights is None else jnp.float32(weights)
        return jnp.float32(scatter_sum(counted, as_numbers(rows)[: points.size], 2**width))

    return jax.vmap(histogram)(_rows(points.padded(0, 1).words, variables))


def ancestral(
    key: Array, order: Array, contexts: Array, probabilities: Array, count: Count
) -> Packed:
    """Draw `count` individuals one variable at a time, in `order` `[n]`. Consumes `key`.

    Variable v is 1 with the entry of `probabilities[v]` `[2 ** k]` that the pattern of the earlier
    variables `contexts[v]` `[k]` picks.
    """
    (n, width), size = contexts.shape, capacity_of(count)
    length, stride = whole_vectors(num_words(size)), jnp.uint32(num_words(value_of(count)))
    salts, variables = salts_of(key), order.astype(jnp.uint32)
    contexts, digits = gather(contexts, order), gather(binary_digits(probabilities), order)

    def fair(variables: Array) -> Iterator[Array]:
        return fair_words(salts, variables * stride + jnp.arange(length, dtype=jnp.uint32))

    def in_order(scan: Callable[..., Any], row_of: Callable[..., Array], *tables: Array) -> Array:
        def write(words: Array, step: tuple[Array, ...]) -> tuple[Array, None]:
            variable, context, *own = step
            return put(words, variable, row_of(_rows(words, context), *own)), None

        start = jnp.zeros((n + 1, length), jnp.uint32)
        return scan(write, start, (variables, contexts, *tables))[0]

    def draw_each() -> Array:
        pick = planes_by_masks if width <= _FEW_VARIABLES else planes_by_lookup
        return in_order(unrolled_scan, lambda r, v, d: draw(pick(d, r), fair(v)), variables, digits)

    def draw_all_first() -> Array:
        """One kernel draws a row for every pattern, so that each step only picks among them."""
        drawn = draw(planes_of(digits[..., None]), fair(variables[:, None, None]))
        return in_order(unrolled_scan, _pick, materialise(drawn))

    if width <= _FEW_VARIABLES:
        words = by_platform(cpu=draw_each, default=draw_all_first)
    else:
        words = draw_each()
    return Packed(words[:n, : num_words(size)] & occupied(size), size)


def planes_by_masks(digits: Array, rows: Array) -> Sequence[Array]:
    """Give each individual the entry of `digits` `[2 ** k]` for its pattern in `rows` `[k, W]`.

    Returns one packed row `[W]` for each binary place.
    """
    return [_pick(rows, options) for options in zip(*map(planes_of, digits), strict=True)]


def _pick(rows: Array, options: Any) -> Array:
    """Return the bits of the `2 ** k` `options` that `rows` `[k, W]` name. Each halves them."""
    for row in rows[::-1]:
        pairs = zip(options[::2], options[1::2], strict=True)
        options = [zero ^ ((zero ^ one) & row) for zero, one in pairs]
    return options[0]


def planes_by_lookup(digits: Array, rows: Array) -> Sequence[Array]:
    """As `planes_by_masks`, in time that does not grow with the table."""
    return list(transpose_blocks(gather(digits, as_numbers(rows)).reshape(-1, 32).T))


def _rows(words: Array, variables: Array) -> Array:
    """Gather from words whose last row is zero, which padding then reads."""
    return gather(words, jnp.where(variables < 0, len(words) - 1, variables))
