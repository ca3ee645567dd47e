"""Tables indexed by a few variables: counting their patterns, and sampling given them.

A pattern is the variables' bits read as a binary number, the first highest. Variable -1 is padding,
and always 0. Small tables are handled for 32 individuals at once, and large ones by look-up.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits.counting import as_numbers, count_ones
from jaxeda.bits.packed import Packed, gather, num_words, occupied, transpose_blocks
from jaxeda.bits.sampling import RESOLUTION, binary_digits, draw, fair_words, salts_of

_FEW_VARIABLES = 4


def all_patterns(width: int) -> np.ndarray:
    """Return int32 `[2 ** width, width]`: row i is pattern i."""
    shifts = np.arange(width, dtype=np.int32)[::-1]
    return (np.arange(2**width, dtype=np.int32)[:, None] >> shifts) & 1


def pattern_masks(points: Packed, variables: Array) -> Packed:
    """Return sets `[m, 2 ** k]`: the individuals with each pattern of `variables` `[m, k]`."""
    rows = _rows(points.padded(0, 1).words, variables)
    masks = jnp.asarray(occupied(points.size))[None, None]
    for slot, bits in enumerate(all_patterns(variables.shape[1]).T):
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
        table = jnp.zeros(2**width, jnp.float32)
        return table.at[as_numbers(rows)[: points.size]].add(1 if weights is None else weights)

    return jax.vmap(histogram)(_rows(points.padded(0, 1).words, variables))


def ancestral(key: Array, order: Array, contexts: Array, probabilities: Array, size: int) -> Packed:
    """Draw `size` individuals one variable at a time, in `order` `[n]`. Consumes `key`.

    Variable v is 1 with the entry of `probabilities[v]` `[2 ** k]` that the pattern of the earlier
    variables `contexts[v]` `[k]` picks.
    """
    (n, width), length = contexts.shape, num_words(size)
    pick = planes_by_masks if width <= _FEW_VARIABLES else planes_by_lookup
    salts, columns = salts_of(key), jnp.arange(length, dtype=jnp.uint32)

    def draw_row(words: Array, step: tuple[Array, Array, Array]) -> tuple[Array, None]:
        variable, context, digits = step
        planes = pick(digits, _rows(words, context))
        row = draw(planes, fair_words(salts, variable * length + columns))
        return words.at[variable].set(row, mode="promise_in_bounds"), None

    steps = order.astype(jnp.uint32), gather(contexts, order)
    digits = gather(binary_digits(probabilities), order)
    words, _ = lax.scan(draw_row, jnp.zeros((n + 1, length), jnp.uint32), (*steps, digits))
    return Packed(words[:n] & occupied(size), size)


def planes_by_masks(digits: Array, rows: Array) -> Sequence[Array]:
    """Give each individual the entry of `digits` `[2 ** k]` for its pattern in `rows` `[k, W]`.

    Returns one packed row `[W]` for each binary place. Each variable halves the table.
    """

    def plane(place: int) -> Array:
        options = [-((entry >> place) & 1) for entry in entries]
        for row in rows[::-1]:
            pairs = zip(options[::2], options[1::2], strict=True)
            options = [zero ^ ((zero ^ one) & row) for zero, one in pairs]
        return options[0]

    entries = list(digits)
    return [plane(place) for place in range(RESOLUTION + 1)]


def planes_by_lookup(digits: Array, rows: Array) -> Sequence[Array]:
    """As `planes_by_masks`, in time that does not grow with the table."""
    return list(transpose_blocks(gather(digits, as_numbers(rows)).reshape(-1, 32).T))


def _rows(words: Array, variables: Array) -> Array:
    """Gather from words whose last row is zero, which padding then reads."""
    return gather(words, jnp.where(variables < 0, len(words) - 1, variables))
