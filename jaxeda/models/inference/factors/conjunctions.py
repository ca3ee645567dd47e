"""Sweeps of single-bit updates on a sum of conjunctions, such as the clauses that are false."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.padding import resized
from jaxeda._core.pytree import Pytree
from jaxeda.bits import materialise
from jaxeda.bits.packed import gather
from jaxeda.models.inference import colouring
from jaxeda.models.inference.annealing import InTiles, Thresholds, flip_tile, if_set
from jaxeda.models.inference.landscape import field_type
from jaxeda.problems.energy import Conjunctions
from jaxeda.problems.structured.factor_graphs import length_class

_MOST_UNROLLED = 4  # Literals.
_READ = 2  # What a term costs a sweep, in rows of bits read.


class Group(Pytree):
    """The occurrences of variables in conjunctions of up to k literals, `[steps, depth, width]`.

    Attributes:
        literals: `[T, k]`. A literal is twice a row, and one more if it is negated.
        terms: the term of each occurrence.
        weights: what the term adds to the local field if all its other literals hold.
    """

    starts: Array
    literals: Array
    terms: Array
    weights: Array

    def add_fields(self, bits: Array, tile: Array, fields: Array, penalty: Array) -> Array:
        """Add the terms to a tile's local `fields` `[width, replicas]`."""
        (_, depth, width), length = self.terms.shape, self.literals.shape[1]
        own = tile * width + np.arange(width, dtype=np.int32)[:, None]

        def add(step: Array, fields: Array) -> Array:
            literals = gather(self.literals, gather(self.terms, step))
            weights = gather(self.weights, step).clip(-penalty, penalty)
            literals, weights = materialise((literals, weights))
            rows, negated = literals >> 1, -jnp.int8(literals & 1)
            is_own = -jnp.int8(rows == own)

            def hold(*at: Any) -> Array:
                return (gather(bits, rows[at]) ^ negated[at][..., None]) | is_own[at][..., None]

            for k in range(depth):
                if length > _MOST_UNROLLED:
                    holds = hold(k).max(1)
                else:
                    each = (hold(k, slice(None), place) for place in range(length))
                    holds = functools.reduce(operator.and_, each)
                fields += if_set(holds, weights[k][:, None])
            return fields

        return lax.fori_loop(self.starts[tile], self.starts[tile + 1], add, fields)


class Clauses(InTiles):
    """Groups of conjunctions in tiles.

    Attributes:
        penalty: no term weighs more.
    """

    groups: list[Group]
    penalty: Array

    @classmethod
    def of(cls, instances: Sequence[list[Conjunctions]], n: int, floats: np.dtype) -> list[Self]:
        """Lay out the instances of a stack, whose weights are finite."""
        instances = _by_length(instances)
        listed = [[_occurrences(group, n) for group in groups] for groups in instances]
        degrees = [sum((each[0] for each in lists), np.zeros(n, int)) for lists in listed]
        scopes = [[group.scopes for group in groups] for groups in instances]
        width, depth, layouts = colouring.tile_all(degrees, scopes, _READ, colouring.SHALLOW)
        most = max(abs(g.weights).max(initial=1) for groups in instances for g in groups)
        dtype, forms = field_type([_reach(lists) for lists in listed], floats), []
        for groups, lists, (rows, variables) in zip(instances, listed, layouts, strict=True):
            laid = []
            for group, (own, terms, weights) in zip(groups, lists, strict=True):
                literals = (2 * rows[group.scopes] + 1 - group.values).astype(np.int32)
                literals = resized(literals, (max(len(literals), 1), literals.shape[1]))
                deep = depth if literals.shape[1] <= _MOST_UNROLLED else 1
                starts, slots = colouring.lay_out(own, rows, width, deep)
                tables = (colouring.fill(slots, each) for each in (terms, weights.astype(dtype)))
                parts: Any = starts, literals, *tables
                laid.append(Group(*parts))
            fields: Any = np.zeros(len(variables), dtype), variables, rows, laid, dtype.type(most)
            forms.append(cls(*fields))
        return forms

    def sweep(self, bits: Array, thresholds: Thresholds) -> Array:
        width = self.groups[0].terms.shape[2]

        def update(tile: Array, bits: Array) -> Array:
            fields = jnp.zeros((width, bits.shape[1]), self.linear.dtype)
            for group in self.groups:
                fields = group.add_fields(bits, tile, fields, self.penalty)
            return flip_tile(bits, tile * width, fields, thresholds)

        return lax.fori_loop(np.int32(0), np.int32(len(self.linear) // width), update, bits)


def _by_length(instances: Sequence[list[Conjunctions]]) -> list[list[Conjunctions]]:
    """Give each instance one group for each `length_class`, as wide as any in the stack."""

    def class_of(group: Conjunctions) -> int:
        return length_class(group.scopes.shape[1])

    every = sorted((g for groups in instances for g in groups), key=lambda g: g.scopes.shape[1])
    lengths = {class_of(group): group.scopes.shape[1] for group in every}

    def joined(groups: list[Conjunctions], length: int) -> Conjunctions:
        none = np.zeros((0, length), np.int32)
        parts = [(none, none, np.zeros(0))]
        for scopes, values, weights in groups:
            wide = len(weights), length
            parts.append((resized(scopes, wide, "edge"), resized(values, wide, "edge"), weights))
        return Conjunctions(*map(np.concatenate, zip(*parts, strict=True)))

    return [
        [joined([g for g in groups if class_of(g) == c], length) for c, length in lengths.items()]
        for groups in instances
    ]


def _reach(lists: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> tuple[float, bool]:
    """Return the largest local field, and whether all are whole, given `_occurrences`."""
    sums = (np.bincount(np.arange(len(d)).repeat(d), abs(w), len(d)) for d, _, w in lists)
    return float(np.max(sum(sums))), all(np.all(w % 1 == 0) for *_, w in lists)


def _occurrences(group: Conjunctions, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each variable's degree; and, by variable, its terms and their signed weights."""
    count, length = group.scopes.shape
    pairs = group.scopes * np.int64(count) + np.arange(count)[:, None]
    first = np.unique(pairs, return_index=True)[1]
    terms, signs = (first // length).astype(np.int32), 2 * np.int8(group.values.ravel()[first]) - 1
    return (
        np.bincount(group.scopes.ravel()[first], minlength=n),
        terms,
        signs * group.weights[terms],
    )
