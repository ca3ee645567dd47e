"""The annealing kernel: sweeps of single-bit updates over many replicas of one quadratic energy.

Setting bit i changes the energy by its force, `linear[i] + sum_j coupling[i, j] x[j]`. A bit flips
if that change is below a random threshold, which is the temperature times a number from a table.
Replicas lie along the minor axis, so each coupling is read once for all of them.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import fitness_rules
from jaxeda._core.lockstep import own_run, while_any
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import materialise, random_words
from jaxeda.bits.packed import gather
from jaxeda.bits.sampling import advance_key

GIBBS, METROPOLIS = 1, 8
"""Values of s in the chance `(1 + exp(s change / T)) ** (-1 / s)` of a flip.

Any s keeps the Boltzmann distribution. Metropolis's own rule, s = infinity, can cycle for ever.
"""

_LEVELS = 2**12

Thresholds = Callable[[Array, int], Array]
"""`thresholds(start, count)` gives those `[count, replicas]` of some consecutive rows."""


class Couplings(Pytree, abc.ABC):
    """An energy, in a form that can be swept. `linear` `[rows]` has the dtype of the forces."""

    linear: Array

    @abc.abstractmethod
    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        """Offer a flip to each of the rows of `bits` `[rows, replicas]`."""

    def labels(self) -> Array:
        """Return the variable of each row, which settles its random numbers."""
        return jnp.arange(len(self.linear))

    def to_rows(self, bits: Array) -> Array:
        """Turn zeros and ones `[n, replicas]` into what `sweep` takes."""
        return bits.astype(self.linear.dtype)

    def from_rows(self, rows: Array) -> Array:
        """Undo `to_rows`, giving booleans."""
        return rows != 0


class Dense(Couplings):
    """A symmetric float `matrix` `[n, n]` with an empty diagonal. Bits are updated one by one."""

    matrix: Array

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        limits = materialise(thresholds(jnp.int32(0), len(bits)))

        def update(i: Array, bits: Array) -> Array:
            force = jnp.matmul(self.matrix[i], bits, precision="highest") + self.linear[i]
            flips = jnp.where(bits[i] > 0, -force, force) < limits[i]
            return bits.at[i].set(jnp.where(flips, 1 - bits[i], bits[i]))

        return lax.fori_loop(0, len(bits), update, bits)


class Tiled(Couplings):
    """A sparse energy, as in `colouring.Layout`. A set bit is held as the int8 -1.

    Attributes:
        variables: the variable in each row; any, in the rows that pad a tile.
        num_tiles: those in use; a stack pads the others.
        is_deep: whether any tile takes more than one step.
    """

    variables: Array
    rows: Array
    starts: Array
    neighbours: Array
    weights: Array
    num_tiles: Array
    is_deep: bool = static()

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        _, depth, width = self.weights.shape

        def add(bits: Array, step: Array, force: Array) -> Array:
            for k in range(depth):  # Unrolled, this is one kernel that writes each force once.
                neighbours, weights = (
                    _row(each, step, k) for each in (self.neighbours, self.weights)
                )
                force += _if_set(gather(bits, neighbours), weights[:, None])
            return force

        def update(tile: Array, bits: Array) -> Array:
            start, first = tile * width, gather(self.starts, tile)
            own = lax.dynamic_slice_in_dim(bits, start, width, allow_negative_indices=False)
            linear = lax.dynamic_slice_in_dim(
                self.linear, start, width, allow_negative_indices=False
            )
            force = add(bits, first, jnp.broadcast_to(linear[:, None], own.shape))
            if self.is_deep:
                last = gather(self.starts, tile + 1)
                force = lax.fori_loop(first + 1, last, functools.partial(add, bits), force)
            flips = jnp.where(own != 0, -force, force) < thresholds(start, width)
            new = materialise(own ^ -flips.astype(jnp.int8))
            return lax.dynamic_update_slice_in_dim(
                bits, new, start, 0, allow_negative_indices=False
            )

        return lax.fori_loop(jnp.int32(0), self.num_tiles, update, bits)

    def to_rows(self, bits: Array) -> Array:
        return gather(-bits.astype(jnp.int8), self.variables)

    def labels(self) -> Array:
        return self.variables

    def from_rows(self, rows: Array) -> Array:
        return gather(rows, self.rows) != 0


def anneal(
    key: Array,
    couplings: Couplings,
    bits: Array,
    sweeps: Any,
    temperature: Callable[[Array], Array],
    rule: int = METROPOLIS,
) -> Array:
    """Sweep `bits`, as `couplings.to_rows` gives them. Sweep k is at `temperature(k) >= 0`."""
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

    return while_any(lambda carry: carry[0] < sweeps, sweep, (jnp.int32(0), bits))[1]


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
    return (np.log(chances**-rule - 1) / rule).astype(np.float32)
