"""The annealing kernel: sweeps of single-bit updates over many replicas of one quadratic energy.

Setting bit i changes the energy by its local field, `linear[i] + sum_j coupling[i, j] x[j]`. A bit
flips if that change is below a random threshold: the temperature times a number from a table.
In a sparse model, replicas lie along the minor axis, so each coupling is read once for all of them.
"""

import abc
import functools
import math
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import fitness_rules
from jaxeda._core.jit import by_platform
from jaxeda._core.lockstep import own_run, while_any
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import materialise, random_words
from jaxeda.bits.fusion import in_one_kernel
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import advance_key

GIBBS, METROPOLIS = 1, 8
"""Values of s in the chance `(1 + exp(s change / T)) ** (-1 / s)` of a flip.

Any s keeps the Boltzmann distribution. Metropolis's own rule, s = infinity, can cycle for ever.
"""

HEAT_BATH = 0
"""The rule for a choice among values, whose thresholds are Gumbel's."""

Thresholds = Callable[[Array, int], Array]
"""`thresholds(start, count)` gives those `[count, replicas]` of some consecutive rows."""


class Couplings(Pytree, abc.ABC):
    """An energy that can be swept.

    `linear` has the dtype of the local fields. It is `[rows]`, or `[rows, C]` if a row chooses
    among C values, and then takes C thresholds for each replica.
    """

    linear: Array

    levels: ClassVar[int] = 2**12
    """The quantiles in the table of thresholds."""

    @abc.abstractmethod
    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        """Offer a flip to each of the rows of `bits`, as `to_layout` gives them."""

    def labels(self) -> Array:
        """Return the variable of each row, which settles its random numbers."""
        return jnp.arange(len(self.linear))

    def to_layout(self, bits: Array) -> Array:
        """Turn zeros and ones `[n, replicas]` into an array whose axis 1 is the replicas."""
        return bits.astype(self.linear.dtype)

    def from_layout(self, rows: Array) -> Array:
        """Undo `to_layout`, giving booleans."""
        return rows != 0


class Dense(Couplings):
    """A symmetric `matrix` `[n, n]` with an empty diagonal. Bits are updated one by one.

    Its layout is `[2, replicas, n]`: the signs `1 - 2 x`, and the local fields. Only a flip changes
    those, so on a CPU a sweep reads just the rows of the bits that flip, which are few when cold.
    """

    matrix: Array

    def to_layout(self, bits: Array) -> Array:
        if fitness_rules.is_float(dtype := self.linear.dtype):
            x = bits.T.astype(dtype)
            fields = jnp.matmul(x, self.matrix, precision="highest") + self.linear
            return jnp.stack([1 - 2 * x, fields])
        # XLA's products of integers are slow. So start from zeros, and force the set bits to flip.
        zeros = jnp.stack([jnp.ones_like(self.linear), self.linear])[:, None]
        limits = jnp.where(bits != 0, np.iinfo(dtype).max, np.iinfo(dtype).min).astype(dtype)
        return self.sweep(zeros.repeat(bits.shape[1], 1), lambda start, count: limits)

    def from_layout(self, rows: Array) -> Array:
        return rows[0].T < 0

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        replicas = *bits, thresholds(jnp.int32(0), len(self.linear)).T

        def in_turns() -> tuple[Array, Array]:
            return in_one_kernel(lambda: lax.map(lambda one: self._flip_by_flip(*one), replicas))

        def together() -> tuple[Array, Array]:
            return jax.vmap(self._bit_by_bit)(*replicas)

        return jnp.stack(by_platform(cpu=in_turns, default=together))

    def _flip_by_flip(self, signs: Array, fields: Array, limits: Array) -> tuple[Array, Array]:
        """Sweep one replica, passing over the bits that stay."""

        def next_flip(first: Array, signs: Array, fields: Array) -> Array:
            def stays(i: Array) -> Array:
                return (i < len(signs)) & ~(_at(signs, i) * _at(fields, i) < _at(limits, i))

            return lax.while_loop(stays, lambda i: i + 1, first)

        def flip(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            i, signs, fields = carry
            after = self._moved(i, materialise(_at(signs, i)), signs, fields)
            return next_flip(i + 1, *after), *after

        start = next_flip(jnp.uint32(0), signs, fields), signs, fields
        return lax.while_loop(lambda carry: carry[0] < len(signs), flip, start)[1:]

    def _bit_by_bit(self, signs: Array, fields: Array, limits: Array) -> tuple[Array, Array]:
        """The same, in a loop of known length, in which an accelerator never waits for the host."""

        def offer(i: Array, replica: tuple[Array, Array]) -> tuple[Array, Array]:
            sign, field = (_at(each, i) for each in replica)
            return self._moved(i, sign * (sign * field < _at(limits, i)), *replica)

        return lax.fori_loop(0, len(signs), offer, (signs, fields))

    def _moved(self, i: Array, step: Array, signs: Array, fields: Array) -> tuple[Array, Array]:
        """Add a `step` of 1, 0 or -1 to bit i."""
        sign = _at(signs, i) - 2 * step
        signs = lax.dynamic_update_index_in_dim(signs, sign, i, 0, allow_negative_indices=False)
        return signs, fields + step * _at(self.matrix, i).astype(fields.dtype)


class InTiles(Couplings):
    """An energy that is laid out as in `colouring.lay_out`. A set bit is held as the int8 -1.

    Attributes:
        variables: the variable in each row; any, in the rows that pad a tile.
        rows: the row of each variable.
    """

    variables: Array
    rows: Array

    def to_layout(self, bits: Array) -> Array:
        return gather(-bits.astype(jnp.int8), self.variables)

    def labels(self) -> Array:
        return self.variables

    def from_layout(self, rows: Array) -> Array:
        return gather(rows, self.rows) != 0


class Tiled(InTiles):
    """A sparse quadratic energy.

    Attributes:
        neighbours, weights: `[steps, depth, width]`, rows and couplings. Padding weighs zero.
        is_deep: whether any tile takes more than one step.
    """

    starts: Array
    neighbours: Array
    weights: Array
    is_deep: bool = static()

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        _, depth, width = self.weights.shape

        def add(bits: Array, step: Array, field: Array) -> Array:
            for k in range(depth):  # Unrolled, this is one kernel that writes each field once.
                neighbours, weights = _row(self.neighbours, step, k), _row(self.weights, step, k)
                field += if_set(gather(bits, neighbours), weights[:, None])
            return field

        def bias(tile: Array) -> Array:
            linear = _slice(self.linear, tile * width, width)
            return jnp.broadcast_to(linear[:, None], (width, bits.shape[1]))

        def update(tile: Array, bits: Array) -> Array:
            first = gather(self.starts, tile)
            field = add(bits, first, bias(tile))
            if self.is_deep:
                last = gather(self.starts, tile + 1)
                field = lax.fori_loop(first + 1, last, functools.partial(add, bits), field)
            return flip_tile(bits, tile * width, field, thresholds)

        def by_tiles(bits: Array) -> Array:
            return lax.fori_loop(np.int32(0), np.int32(len(self.starts) - 1), update, bits)

        def by_steps(bits: Array) -> Array:
            """As one loop of known length, in which an accelerator never waits for the host."""

            def go(carry: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], None]:
                (bits, field), tile = carry, jnp.sum(self.starts[1:-1] <= step, dtype=jnp.int32)
                field = add(bits, step, jnp.where(step == self.starts[tile], bias(tile), field))
                is_due = step + 1 == self.starts[tile + 1]
                return (flip_tile(bits, tile * width, field, thresholds, is_due), field), None

            steps = jnp.arange(len(self.weights), dtype=jnp.int32)
            return lax.scan(go, (bits, bias(steps[0])), steps)[0][0]

        if not self.is_deep:
            return by_tiles(bits)
        return by_platform(bits, cpu=by_tiles, default=by_steps)


class OneHot(Couplings):
    """Variables of C values, each as C bits of which one is set. `matrix` is `[V, C, V * C]`.

    A variable takes the value whose local field, less its threshold, is least.
    """

    matrix: Array

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        count, values, _ = self.matrix.shape
        limits = materialise(thresholds(jnp.int32(0), len(bits)) - self.linear[:, None])
        limits = limits.reshape(count, values, -1)

        def update(i: Array, bits: Array) -> Array:
            fields = jnp.matmul(self.matrix[i], bits, precision="highest")
            new = jnp.arange(values)[:, None] == jnp.argmin(fields - limits[i], 0)
            return lax.dynamic_update_slice_in_dim(bits, new.astype(bits.dtype), i * values, 0)

        return lax.fori_loop(0, count, update, bits)

    def to_layout(self, bits: Array) -> Array:
        """Take positions `[V, replicas]`."""
        marks = bits[:, None] == jnp.arange(self.matrix.shape[1])[:, None]
        return marks.reshape(len(self.linear), -1).astype(self.linear.dtype)

    def from_layout(self, rows: Array) -> Array:
        """Give positions `[V, replicas]`."""
        return rows.reshape(*self.matrix.shape[:2], -1).argmax(1).astype(jnp.int32)


def anneal(
    key: Array,
    couplings: Couplings,
    bits: Array,
    sweeps: Array | int,
    temperature: Callable[[Array], Array],
    rule: int = METROPOLIS,
    stride: int = 4,
) -> Array:
    """Sweep `bits`, as `couplings.to_layout` gives them. Sweep k is at `temperature(k) >= 0`.

    An accelerator makes `stride` sweeps at a time, and discards those that were not wanted.
    """
    draws, dtype = bits.shape[1] * math.prod(couplings.linear.shape[1:]), couplings.linear.dtype
    table = jnp.asarray(
        np.resize(threshold_table(rule, levels := couplings.levels), levels + draws)
    )

    def sweep(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index, before = carry
        scaled = table * jnp.float32(temperature(index))
        if not fitness_rules.is_float(dtype):
            most = min(np.iinfo(dtype).max, 2**31 - 2**7)
            scaled = jnp.clip(jnp.ceil(scaled), -most, most)
        # A row reads the table from a random place on, so it draws one number for all its replicas.
        places = random_words(advance_key(key, index), couplings.labels()) % levels
        scaled, places = materialise((scaled.astype(dtype), places))

        def thresholds(start: Array, count: int) -> Array:
            own = _slice(places, start, count)
            return jax.vmap(lambda place: lax.dynamic_slice_in_dim(scaled, place, draws))(own)

        after = couplings.sweep(before, thresholds)
        return index + 1, jnp.where(own_run(index < sweeps), after, before)

    return while_any(lambda carry: carry[0] < sweeps, sweep, (jnp.int32(0), bits), stride)[1]


def flip_tile(
    bits: Array, start: Array, fields: Array, thresholds: Thresholds, is_due: Array | bool = True
) -> Array:
    """Offer a flip to the rows from `start` on, whose local `fields` are `[width, replicas]`."""
    own = _slice(bits, start, len(fields))
    flips = is_due & (jnp.where(own != 0, -fields, fields) < thresholds(start, len(fields)))
    new = materialise(own ^ -flips.astype(jnp.int8))
    return lax.dynamic_update_slice_in_dim(bits, new, start, 0, allow_negative_indices=False)


def _slice(rows: Array, start: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(rows, start, count, allow_negative_indices=False)


def _at(array: Array, index: Array) -> Array:
    return _slice(array, index, 1)[0]


def _row(array: Array, step: Array, k: int) -> Array:
    """Return `array[step, k]`, as a slice of its own that XLA will not share between kernels."""
    start = step.astype(np.uint32), np.uint32(k), np.uint32(0)
    return lax.dynamic_slice(array, start, (1, 1, array.shape[2])).ravel()


def if_set(bits: Array, weights: Array) -> Array:
    """Return the weights where `bits` are -1, and 0 where they are 0."""
    if fitness_rules.is_float(weights.dtype):
        return jnp.where(bits != 0, weights, 0)
    return bits.astype(weights.dtype) & weights


@functools.cache
def threshold_table(rule: int, levels: int) -> np.ndarray:
    """Return evenly spaced quantiles of the threshold, shuffled. A table rounds alike anywhere."""
    chances = (np.random.RandomState(0).permutation(levels) + 0.5) / levels
    table = np.log(chances**-rule - 1) / rule if rule else -np.log(-np.log(chances))
    return table.astype(np.float32)
