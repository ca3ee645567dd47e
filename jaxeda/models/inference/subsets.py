"""Annealing a quadratic energy over the subsets of one size, with no penalty.

In a sweep each of the `k` members leaves in turn, and a heat bath picks who comes in: another, or
the same. So every move is a swap. Each replica keeps the local fields of all `n` variables.
"""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks
from jaxeda._core.padding import padded, padded_alike
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import marked_indices
from jaxeda.bits import materialise, random_words
from jaxeda.bits.packed import gather, put
from jaxeda.bits.ranking import first_least
from jaxeda.bits.sampling import advance_key
from jaxeda.models.inference.annealing import HEAT_BATH, Couplings, threshold_table
from jaxeda.models.inference.landscape import Landscape, Stage, in_units, sweeps_for, temperatures
from jaxeda.problems.energy import Energy

_CANDIDATES = 512  # So many consecutive variables bid for each place.
_REPLICAS = 4
_DENSE_SHARE = 1 / 8  # Of the variables, as neighbours of one.


class Rows(Pytree, abc.ABC):
    """An energy whose couplings are read a row at a time.

    `linear` is `[n]`. All have the dtype of the fitness, so sums of whole numbers never drift.
    """

    linear: Array

    @abc.abstractmethod
    def added(self, fields: Array, variable: Array, sign: int) -> Array:
        """Return the local `fields` `[n]` once a variable has come in or, with -1, gone out."""


class DenseRows(Rows):
    """A symmetric `matrix` `[n, n]` with an empty diagonal."""

    matrix: Array

    def added(self, fields: Array, variable: Array, sign: int) -> Array:
        return fields + sign * gather(self.matrix, variable)


class SparseRows(Rows):
    """Compressed sparse rows, followed by `degree` zeros: the length of the longest."""

    starts: Array
    neighbours: Array
    weights: Array
    degree: int = static()

    def added(self, fields: Array, variable: Array, sign: int) -> Array:
        entries = gather(self.starts, variable) + lax.iota(np.int32, self.degree)
        is_own = entries < gather(self.starts, variable + 1)
        weights = jnp.where(is_own, sign * gather(self.weights, entries), 0)
        near = gather(self.neighbours, entries).astype(np.uint32)
        return fields.at[near].add(weights, mode="promise_in_bounds")


class _Replica(NamedTuple):
    """`members` `[k]`, `is_member` `[n]`, and the local `fields` `[n]` once the next has left."""

    members: Array
    is_member: Array
    fields: Array


class SubsetLandscape(Landscape[Rows]):
    """A quadratic energy of exactly `size` ones."""

    size: int = static()

    most_generations = 256

    @property
    def selections(self) -> int:
        return 2 * self.replicas

    def move(self, key: Array, x: Array, stage: Stage) -> Array:
        levels = Couplings.levels
        gumbels = jnp.asarray(np.resize(threshold_table(HEAT_BATH, levels), levels + _CANDIDATES))
        labels = jnp.arange(self.size * x.shape[1], dtype=jnp.int32).reshape(self.size, -1)
        refill = jax.vmap(self._refilled, (0, None, 0, None))

        def sweep(index: Array, replicas: _Replica) -> _Replica:
            noise = materialise(gumbels * jnp.float32(stage.temperature(index)))
            draws = lax.iota(np.int32, self.size), random_words(advance_key(key, index), labels)
            return lax.scan(lambda r, draw: (refill(r, *draw, noise), None), replicas, draws)[0]

        return lax.fori_loop(0, self.sweeps, sweep, jax.vmap(self._replica, 1)(x > 0)).is_member.T

    def _replica(self, is_member: Array) -> _Replica:
        rows, members = self.couplings, marked_indices(is_member)[: self.size]
        fields = lax.scan(lambda f, v: (rows.added(f, v, 1), None), rows.linear, members[1:])[0]
        return _Replica(members, is_member, fields)

    def _refilled(self, replica: _Replica, seat: Array, word: Array, noise: Array) -> _Replica:
        """Give a member's `seat` to the variable whose field, less some `noise`, is least."""
        (members, is_member, fields), n = replica, len(replica.fields)
        width, old = min(n, _CANDIDATES), gather(members, seat)
        # Windows that overhang an end are pushed back, so that the ends bid as often as the rest.
        first = jnp.clip(jnp.int32((word >> 6) % (n + width)) - width, 0, n - width)
        noise = lax.dynamic_slice_in_dim(noise, word % Couplings.levels, width + 1)
        own, is_in = (lax.dynamic_slice_in_dim(x, first, width) for x in (fields, is_member))
        bids = jnp.where(is_in, jnp.inf, _excess(own, gather(fields, old)) - noise[:-1])
        is_outbid = bids.min() < -noise[-1]
        new = jnp.where(is_outbid, first + first_least(bids), old)
        leaves = new if self.size == 1 else gather(members, (seat + 1) % self.size)
        old, new, leaves = materialise((old, new, leaves))  # The arrays then change in place.
        fields = self.couplings.added(self.couplings.added(fields, new, 1), leaves, -1)
        return _Replica(put(members, seat, new), put(put(is_member, old, False), new, True), fields)


def _excess(fields: Array, base: Array) -> Array:
    """Return float32 `fields - base`: subtracted before it is rounded, unless that could wrap."""
    rough = jnp.float32(fields) - jnp.float32(base)
    return jnp.where(abs(rough) < 2**30, jnp.float32(fields - base), rough)


def subset_landscapes(energies: Sequence[Energy], dtype: np.dtype, size: int) -> list[Landscape]:
    """Prepare instances of one size, padded to the same shapes."""
    n, is_traced = len(energies[0].linear), checks.is_traced(energies[0].linear)
    degrees = [n if is_traced else int(np.diff(e.couplings.indptr).max()) for e in energies]
    degree, sweeps, made = max(degrees), sweeps_for([size * (_CANDIDATES + d) for d in degrees]), []
    for (unit, energy), own in zip(map(in_units, energies), sweeps, strict=True):
        matrix, linear = (part.astype(dtype) for part in energy)
        if degree > _DENSE_SHARE * n:
            form: Rows = DenseRows(linear, matrix if is_traced else matrix.toarray())
        else:
            near, weights = (
                padded(x, matrix.nnz + degree + 1) for x in (matrix.indices, matrix.data)
            )
            form = SparseRows(linear, matrix.indptr, near, weights, degree)
        # Fields vary less than they would with half of the bits set.
        hot, cold = temperatures(energy, 2 * (size * (n - size)) ** 0.5 / n)
        made.append(SubsetLandscape(form, unit, hot, cold, own, int(sweeps.max()), _REPLICAS, size))
    return padded_alike(made)
