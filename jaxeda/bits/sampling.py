"""Bit-sliced sampling: 32 individuals are drawn with each operation.

`jax.random.bits` would take most of a generation, so the words come from a keyed hash of a
counter, which fuses into one kernel. It is a statistical generator, not a cryptographic one.
"""

import itertools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.padding import Count, capacity_of
from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import Packed, num_words, occupied

RESOLUTION = 16
"""Probabilities are rounded to multiples of `2 ** -RESOLUTION`."""

_GOLDEN = np.uint32(0x9E3779B9)
_MULTIPLIERS = np.uint32(0x21F0AAAD), np.uint32(0x735A2D97)  # From the Hash Prospector project.


@jax.jit
def scramble_word(word: Array) -> Array:
    """Scramble uint32 one-to-one, so that each input bit flips about half of the output bits."""
    word = (word ^ (word >> 16)) * _MULTIPLIERS[0]
    word = (word ^ (word >> 15)) * _MULTIPLIERS[1]
    return word ^ (word >> 15)


def split_key(key: Array) -> tuple[Array, Array]:
    """Derive two new keys by hashing. `jax.random.split` would add a tenth to the compile time."""
    data, kind = jax.random.key_data(key), jax.random.key_impl(key)
    first, second = (scramble_word(data + salt) for salt in _MULTIPLIERS)
    return jax.random.wrap_key_data(first, impl=kind), jax.random.wrap_key_data(second, impl=kind)


@jax.jit
def advance_key(key: Array, number: Array) -> Array:
    """As `jax.random.fold_in`, by hashing, for a `number` that changes inside a tight loop."""
    salt = scramble_word(number.astype(jnp.uint32) + _GOLDEN)
    data = scramble_word(jax.random.key_data(key) ^ salt)
    return jax.random.wrap_key_data(data, impl=jax.random.key_impl(key))


def uniform(key: Array, num_bits: int, count: Count) -> Packed:
    """Draw `count` uniformly random individuals. Consumes `key`."""
    words = random_words(key, _counters(num_bits, count))
    return Packed(materialise(words & occupied(size := capacity_of(count))), size)


def bernoulli(key: Array, probabilities: Array, count: Count) -> Packed:
    """Draw `count` individuals whose bits are set with `probabilities` `[n]`. Consumes `key`."""
    digits, size = binary_digits(probabilities)[:, None], capacity_of(count)
    counters, real = _counters(len(probabilities), count), occupied(size)
    if num_words(size) < 64:  # Short rows would leave vector registers half empty: join them.
        digits = materialise(jnp.broadcast_to(digits, counters.shape)).ravel()
        counters, real = counters.ravel(), np.tile(real, len(probabilities))
    words = materialise(draw(planes_of(digits), fair_words(salts_of(key), counters)) & real)
    return Packed(words.reshape(len(probabilities), -1), size)


def random_words(key: Array, labels: Array) -> Array:
    """Return a uniformly random uint32 for each of the `labels`; equal labels get equal words."""
    return next(fair_words(salts_of(key), labels.astype(jnp.uint32)))


def fractions(words: Array) -> Array:
    """Turn random words into float32 that is uniform in [0, 1)."""
    return jnp.float32(words >> 8) / 2**24


def symmetric_words(key: Array, n: int) -> Array:
    """Return uint32 `[n, n]`: a random word for each pair, the same in either order."""
    own = materialise(random_words(key, jnp.arange(n, dtype=jnp.int32)))
    return scramble_word(own[:, None] + own)


def binary_digits(probabilities: Array) -> Array:
    """Round to uint32 fractions of `2 ** RESOLUTION`. One, 0.111..., has a further bit set.

    0 and 1 are exact, and no other probability is rounded to them.
    """
    scale = 2**RESOLUTION
    rounded = jnp.clip(jnp.round(probabilities.astype(jnp.float32) * scale), 1, scale - 1)
    digits = jnp.where(probabilities >= 1, 2 * scale - 1, jnp.where(probabilities > 0, rounded, 0))
    return digits.astype(jnp.uint32)


def planes_of(digits: Array) -> list[Array]:
    """Return a word of all zeros or all ones for each place of `binary_digits`, the last first."""
    return [-((digits >> place) & 1) for place in range(RESOLUTION + 1)]


def draw(planes: Sequence[Array], fair: Iterator[Array]) -> Array:
    """Draw words of bits, where `planes[d]` holds bit d of each one's `binary_digits`.

    Each bit becomes p's first binary digit with chance 1/2, its second with chance 1/4, and so on,
    which makes it 1 with chance p. Going from the last digit, a fair word picks the bits that each
    one leaves as they are.

    Only the leading half of the digits get new words. The others, which decide one bit in 256,
    take those again in mirror order, rotated. So each bit has 16 independent fair bits and exactly
    its chance, and two share at most one, for a covariance of at most `2 ** -17`.
    """
    leading = list(itertools.islice(fair, RESOLUTION // 2))
    trailing = [(word >> r) | (word << (32 - r)) for r, word in enumerate(leading[::-1], 1)]
    # The words are held XORed with the digit in hand, so that overwriting them is one AND.
    words = planes[RESOLUTION] ^ planes[0]
    for place, kept in enumerate(trailing + leading, 1):
        words = (words & kept) ^ (planes[place - 1] ^ (planes[place] if place < RESOLUTION else 0))
    return words


@jax.jit
def salts_of(key: Array) -> Array:
    """Digest a key into uint32 `[3]`. Keys as alike as `key(0)` and `key(1)` end up unrelated."""
    salts = scramble_word(_GOLDEN * jnp.arange(1, 4, dtype=jnp.uint32))
    for word in jax.random.key_data(key):
        salts = scramble_word(salts + word)
    return materialise(salts)


def fair_words(salts: Array, counters: Array) -> Iterator[Array]:
    """Hash each of the uint32 `counters` into a stream of independent words.

    Each counter gets its own start and stride. With one stride for all, neighbouring individuals
    correlate measurably (by about 0.003).
    """
    counter = scramble_word(counters + salts[0]) ^ salts[1]
    stride = scramble_word(counter + salts[2])
    while True:
        yield scramble_word(counter)
        counter += stride


def _counters(num_bits: int, count: Count) -> Array:
    """Number the words `[n, W]` of a population row by row, as they would be without padding."""
    width = num_words(capacity_of(count))
    counters = jnp.arange(num_bits * width, dtype=jnp.uint32).reshape(num_bits, -1)
    if isinstance(count, int):
        return counters
    spare = jnp.uint32(width - num_words(count.value))
    return counters - spare * jnp.arange(num_bits, dtype=jnp.uint32)[:, None]
