"""Heat-bath sweeps of a sum of tables: each variable is drawn anew, given all the others.

Axes: `V` variables of up to `C` values, `R` replicas, and `K` other variables in a term.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.padding import padded, resized
from jaxeda.bits import materialise
from jaxeda.bits.packed import gather
from jaxeda.models.inference import colouring
from jaxeda.models.inference.annealing import InTiles, Thresholds
from jaxeda.problems.energy import Factors

FORBIDDEN = 1e25
"""A forbidden entry, until it is `cut` to the penalty. Unlike infinity, it can weigh zero."""


class Occurrences(NamedTuple):
    """Terms as one of their variables sees them. `others` and `strides` are `[..., K]`.

    Its values cost `weights` times the entries from `offsets + strides @ x[others]` on.
    """

    others: Any
    strides: Any
    offsets: Any
    weights: Any

    def places(self, values: Array) -> Array:
        """Return `[..., R]`, where the entries start, given the others' `values` `[..., K, R]`."""
        parts = (self.strides[..., k, None] * values[..., k, :] for k in range(values.shape[-2]))
        return sum(parts, self.offsets[..., None])

    def take(self, index: Array) -> "Occurrences":
        """Return some of them."""
        return Occurrences(*(gather(part, index) for part in self))


def rows_at(entries: Array, places: Array, count: int) -> Array:
    """Return `[..., count]`: the entries from each of the `places` on."""
    axes = lax.GatherDimensionNumbers((places.ndim,), (), (0,))
    return lax.gather(entries, places[..., None], axes, (count,), mode="promise_in_bounds")


def cut(costs: Array, penalty: Array) -> Array:
    """As `jnp.minimum`, whose care for NaN would double the time of a sweep."""
    return jnp.where(costs < penalty, costs, penalty)


class TableEnergy(NamedTuple):
    """A sum of tables on the host. Each has a least entry of 0.

    Attributes:
        linear: `[V, C]`, the sum of those on one variable; infinity past its count.
        entries: the rest, once for each of their axes, which is then the last; and C zeros.
        occurrences: `[N]` of those, in the order of their variables.
        variables, terms: `[N]`, whose each occurrence is.
    """

    counts: np.ndarray
    linear: np.ndarray
    entries: np.ndarray
    occurrences: Occurrences
    variables: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(cls, factors: Factors, num_others: int, dtype: np.dtype) -> Self:
        """Arrange factors whose costs are finite, with room for so many others in each term."""
        counts, columns = factors.counts, np.arange(factors.counts.max())
        linear = np.where(columns < counts[:, None], 0.0, np.inf)
        none, no_others = np.zeros(0, int), np.zeros((0, num_others), int)
        parts: list[Any] = [(no_others, no_others, none, none, none, none)]
        entries, size, num_terms = [], 0, 0
        for scopes, which, weights, costs in factors.tables:
            if scopes.shape[1] == 1:
                np.add.at(
                    linear[:, : costs.shape[1]], scopes[:, 0], weights[:, None] * costs[which]
                )
                continue
            terms, shape = num_terms + np.arange(len(scopes)), (len(scopes), num_others)
            for axis in range(scopes.shape[1]):
                turned = np.moveaxis(costs, axis + 1, -1)
                sizes = np.cumprod(turned.shape[:0:-1])[::-1]
                others = resized(np.delete(scopes, axis, 1), shape)
                strides = np.broadcast_to(padded(sizes[1:], num_others), shape)
                offsets = size + sizes[0] * which
                parts.append((others, strides, offsets, weights, scopes[:, axis], terms))
                entries.append(turned.astype(dtype).ravel())
                size += turned.size
            num_terms += len(scopes)
        if size >= 2**31 - len(columns):
            raise ValueError(
                f"Annealer holds a table once for each variable: {size:,} is too many."
            )
        *indices, weights, variables, terms = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(variables, kind="stable")
        others, strides, offsets = (each[order].astype(np.int32) for each in indices)
        own = Occurrences(others, strides, offsets, weights[order].astype(dtype))
        joined = np.concatenate([*entries, np.zeros(len(columns), dtype)])
        return cls(counts, linear.astype(dtype), joined, own, variables[order], terms[order])

    @property
    def degrees(self) -> np.ndarray:
        """`[V]`: the occurrences of each variable."""
        return np.bincount(self.variables, minlength=len(self.counts))


class HeatBath(InTiles):
    """A `TableEnergy` in tiles. Rows hold int32 positions, and `linear` is `[rows, C]`.

    Attributes:
        occurrences: `[steps, depth, width]`, whose others are rows.
        penalty: no term costs more.
        is_warm: bool `[rows, R]`, if only some rows have a temperature, and the rest descend.
    """

    starts: Array
    occurrences: Occurrences
    entries: Array
    penalty: Array
    is_warm: Array | None = None

    levels = 2**16  # Many values share the chance that one flip would have.

    @classmethod
    def of(cls, energies: Sequence[TableEnergy], scopes: Any, replicas: int) -> list[Self]:
        """Lay out the instances of a stack, given the `scopes` of each one's groups of terms."""
        read = replicas * max(energies[0].linear.shape[1], 8) / 64
        degrees = [energy.degrees for energy in energies]
        width, depth, layouts = colouring.tile_all(degrees, scopes, read, colouring.SHALLOW)
        forms = []
        for energy, (rows, variables) in zip(energies, layouts, strict=True):
            starts, slots = colouring.lay_out(energy.degrees, rows, width, depth)
            listed = energy.occurrences._replace(others=rows[energy.occurrences.others])
            own = Occurrences(*(colouring.fill(slots, part) for part in listed))
            linear, most = energy.linear[variables], energy.entries.dtype.type(FORBIDDEN)
            fields: Any = linear, variables, rows, starts, own, energy.entries, most
            forms.append(cls(*fields))
        return forms

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        (_, depth, width), count = self.occurrences.weights.shape, self.linear.shape[1]

        def update(tile: Array, x: Array) -> Array:
            def add(step: Array, fields: Array) -> Array:
                own = self.occurrences.take(step)
                places, weights = materialise((own.places(gather(x, own.others)), own.weights))
                for k in range(depth):  # Unrolled, this is one kernel that writes each field once.
                    costs = weights[k, :, None, None] * rows_at(self.entries, places[k], count)
                    fields += cut(costs, self.penalty)
                return fields

            linear = lax.dynamic_slice_in_dim(self.linear, start := tile * width, width)
            noise = thresholds(start, width).reshape(width, -1, count)
            if self.is_warm is not None:
                noise *= lax.dynamic_slice_in_dim(self.is_warm, start, width)[..., None]
            fields = linear[:, None] - noise
            fields = lax.fori_loop(self.starts[tile], self.starts[tile + 1], add, fields)
            return lax.dynamic_update_slice_in_dim(x, lax.argmin(fields, 2, jnp.int32), start, 0)

        return lax.fori_loop(np.int32(0), np.int32(len(self.starts) - 1), update, bits)

    def to_layout(self, bits: Array) -> Array:
        """Take positions `[V, R]`."""
        return gather(bits, self.variables)

    def from_layout(self, rows: Array) -> Array:
        """Give positions `[V, R]`."""
        return gather(rows, self.rows)
