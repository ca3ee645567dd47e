"""The annealing kernel: sweeps of single-bit updates over many replicas of one quadratic energy.

Setting bit i changes the energy by its local field, `linear[i] + sum_j coupling[i, j] x[j]`. A bit
flips if that change is below a random threshold: the temperature times a number from a table.
Replicas lie along the minor axis, so each coupling is read once for all of them.
"""

import abc
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import fitness_rules
from jaxeda._core.jit import by_platform
from jaxeda._core.lockstep import own_run, while_any
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import materialise, random_words
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import advance_key

GIBBS, METROPOLIS = 1, 8
"""Values of s in the chance `(1 + exp(s change / T)) ** (-1 / s)` of a flip.

Any s keeps the Boltzmann distribution. Metropolis's own rule, s = infinity, can cycle for ever.
"""

HEAT_BATH = 0
"""The rule for `OneHot`, whose thresholds are Gumbel's."""

_LEVELS = 2**12

Thresholds = Callable[[Array, int], Array]
"""`thresholds(start, count)` gives those `[count, replicas]` of some consecutive rows."""


class Couplings(Pytree, abc.ABC):
    """An energy that can be swept. `linear` `[rows]` has the dtype of the local fields."""

    linear: Array

    @abc.abstractmethod
    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        """Offer a flip to each of the rows of `bits` `[rows, replicas]`."""

    def labels(self) -> Array:
        """Return the variable of each row, which settles its random numbers."""
        return jnp.arange(len(self.linear))

    def to_layout(self, bits: Array) -> Array:
        """Turn zeros and ones `[n, replicas]` into what `sweep` takes."""
        return bits.astype(self.linear.dtype)

    def from_layout(self, rows: Array) -> Array:
        """Undo `to_layout`, giving booleans."""
        return rows != 0


class Dense(Couplings):
    """A symmetric float `matrix` `[n, n]` with an empty diagonal. Bits are updated one by one."""

    matrix: Array

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        limits = materialise(thresholds(jnp.int32(0), len(bits)))

        def update(i: Array, bits: Array) -> Array:
            field = jnp.matmul(self.matrix[i], bits, precision="highest") + self.linear[i]
            flips = jnp.where(bits[i] > 0, -field, field) < limits[i]
            return bits.at[i].set(jnp.where(flips, 1 - bits[i], bits[i]))

        return lax.fori_loop(0, len(bits), update, bits)


class Tiled(Couplings):
    """A sparse energy, as in `colouring.Layout`. A set bit is held as the int8 -1.

    Attributes:
        variables: the variable in each row; any, in the rows that pad a tile.
        is_deep: whether any tile takes more than one step.
    """

    variables: Array
    rows: Array
    starts: Array
    neighbours: Array
    weights: Array
    is_deep: bool = static()

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        _, depth, width = self.weights.shape

        def add(bits: Array, step: Array, field: Array) -> Array:
            for k in range(depth):  # Unrolled, this is one kernel that writes each field once.
                neighbours, weights = _row(self.neighbours, step, k), _row(self.weights, step, k)
                field += _if_set(gather(bits, neighbours), weights[:, None])
            return field

        def of_tile(rows: Array, tile: Array) -> Array:
            return lax.dynamic_slice_in_dim(rows, tile * width, width, allow_negative_indices=False)

        def bias(tile: Array) -> Array:
            return jnp.broadcast_to(of_tile(self.linear, tile)[:, None], (width, bits.shape[1]))

        def flip(bits: Array, tile: Array, field: Array, is_due: Array | bool = True) -> Array:
            own, start = of_tile(bits, tile), tile * width
            flips = is_due & (jnp.where(own != 0, -field, field) < thresholds(start, width))
            new = materialise(own ^ -flips.astype(jnp.int8))
            return lax.dynamic_update_slice_in_dim(
                bits, new, start, 0, allow_negative_indices=False
            )

        def update(tile: Array, bits: Array) -> Array:
            first = gather(self.starts, tile)
            field = add(bits, first, bias(tile))
            if self.is_deep:
                last = gather(self.starts, tile + 1)
                field = lax.fori_loop(first + 1, last, functools.partial(add, bits), field)
            return flip(bits, tile, field)

        def by_tiles(bits: Array) -> Array:
            return lax.fori_loop(np.int32(0), np.int32(len(self.starts) - 1), update, bits)

        def by_steps(bits: Array) -> Array:
            """As one loop of known length, in which an accelerator never waits for the host."""

            def go(carry: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], None]:
                (bits, field), tile = carry, jnp.sum(self.starts[1:-1] <= step, dtype=jnp.int32)
                field = add(bits, step, jnp.where(step == self.starts[tile], bias(tile), field))
                return (flip(bits, tile, field, step + 1 == self.starts[tile + 1]), field), None

            steps = jnp.arange(len(self.weights), dtype=jnp.int32)
            return lax.scan(go, (bits, bias(steps[0])), steps)[0][0]

        if not self.is_deep:
            return by_tiles(bits)
        return by_platform(bits, cpu=by_tiles, default=by_steps)

    def to_layout(self, bits: Array) -> Array:
        return gather(-bits.astype(jnp.int8), self.variables)

    def labels(self) -> Array:
        return self.variables

    def from_layout(self, rows: Array) -> Array:
        return gather(rows, self.rows) != 0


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
    replicas, dtype = bits.shape[1], couplings.linear.dtype
    table = jnp.asarray(np.resize(_threshold_table(rule), _LEVELS + replicas))

    def sweep(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index, before = carry
        scaled = table * jnp.float32(temperature(index))
        if not fitness_rules.is_float(dtype):
            most = min(np.iinfo(dtype).max, 2**31 - 2**7)
            scaled = jnp.clip(jnp.ceil(scaled), -most, most)
        # A row reads the table from a random place on, so it draws one number for all its replicas.
        places = random_words(advance_key(key, index), couplings.labels()) % _LEVELS
        scaled, places = materialise((scaled.astype(dtype), places))

        def thresholds(start: Array, count: int) -> Array:
            own = lax.dynamic_slice_in_dim(places, start, count, allow_negative_indices=False)
            return jax.vmap(lambda place: lax.dynamic_slice_in_dim(scaled, place, replicas))(own)

        after = couplings.sweep(before, thresholds)
        return index + 1, jnp.where(own_run(index < sweeps), after, before)

    return while_any(lambda carry: carry[0] < sweeps, sweep, (jnp.int32(0), bits), stride)[1]


def _row(array: Array, step: Array, k: int) -> Array:
    """Return `array[step, k]`, as a slice of its own that XLA will not share between kernels."""
    start = step.astype(np.uint32), np.uint32(k), np.uint32(0)
    return lax.dynamic_slice(array, start, (1, 1, array.shape[2])).ravel()


def _if_set(bits: Array, weights: Array) -> Array:
    """Return the weights where `bits` are -1, and 0 where they are 0."""
    if fitness_rules.is_float(weights.dtype):
        return jnp.where(bits != 0, weights, 0)
    return bits.astype(weights.dtype) & weights


@functools.cache
def _threshold_table(rule: int) -> np.ndarray:
    """Return evenly spaced quantiles of the threshold, shuffled. A table rounds alike anywhere."""
    chances = (np.random.RandomState(0).permutation(_LEVELS) + 0.5) / _LEVELS
    table = np.log(chances**-rule - 1) / rule if rule else -np.log(-np.log(chances))
    return table.astype(np.float32)
