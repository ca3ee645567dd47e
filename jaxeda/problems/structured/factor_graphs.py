"""Sums of terms over a few variables each: tables, and conjunctions of literals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.padding import padded, padded_alike
from jaxeda._core.precision import as_leaf
from jaxeda._core.pytree import Pytree
from jaxeda.bits.counting import sum_bits, sum_blocks
from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import Packed, gather, join_rows
from jaxeda.problems.energy import Conjunctions, Factors, Tables, require_host
from jaxeda.problems.structured.rounding import Summed
from jaxeda.problems.structured.terms import Terms


class Lookups(Pytree):
    """T terms on k variables. Term t reads the entry at `starts[t] + strides[t] @ x[scopes[t]]`.

    Attributes:
        scopes, strides: int32 `[T, k]`.
        starts: int32 `[T]`.
        weights: `[T]`, which multiply the entries. Padding weighs zero, and none weighs less.
    """

    scopes: Any
    strides: Any
    starts: Any
    weights: Any

    def total(self, points: Packed | Array, value: Callable[[Array, Array], Array]) -> Array:
        """Sum `value(entry's index, weight)` over the terms, for bits or positions `[V, size]`."""

        def offsets(scopes: Array, strides: Array) -> Array:
            if isinstance(points, Packed):
                return jax.vmap(sum_bits)(materialise(points[scopes]), strides)
            terms = (
                s[:, None] * gather(points, v) for v, s in zip(scopes.T, strides.T, strict=True)
            )
            return sum(terms, jnp.zeros_like(points[:1]))

        def add(block: Lookups) -> Array:
            index = materialise(block.starts[:, None] + offsets(block.scopes, block.strides))
            values = value(index, block.weights[:, None])
            return values.sum(0, values.dtype)

        return sum_blocks(add, self, 32)

    @classmethod
    def align(cls, lists: Sequence[Self]) -> list[Self]:
        """Pad to one length."""
        return padded_alike(lists, edge=())


class FactorGraph(Summed, tag="FactorGraph"):
    """A sum of terms. Its violation is the number of forbidden entries and hard terms that hold.

    Attributes:
        lookups: the terms that read a table, by their number of variables.
        entries: `[E]`, every distinct table in a row, with 0 where an entry is forbidden.
        forbidden: bool `[E]`.
        soft, hard: conjunctions on bits, as `by_length` groups them.
    """

    lookups: dict[int, Lookups] = field(default_factory=dict)
    entries: Array | np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    forbidden: Array | np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    soft: dict[int, Terms] = field(default_factory=dict)
    hard: dict[int, Terms] = field(default_factory=dict)

    def score(self, points: Packed) -> Array:
        def cost(index: Array, weights: Array) -> Array:
            return gather(jnp.asarray(self.entries, self.dtype), index) * weights.astype(self.dtype)

        return sum(self._totals(points, self.soft, cost), jnp.zeros(points.size, self.dtype))

    def score_violation(self, points: Packed) -> Array:
        def is_broken(index: Array, weights: Array) -> Array:
            return jnp.int32(gather(jnp.asarray(self.forbidden), index) & (weights > 0))

        counts = self._totals(points, self.hard, is_broken)
        return sum(counts, jnp.zeros(points.size, np.int32)).astype(np.float32)

    def _totals(
        self, points: Packed, conjunctions: dict[int, Terms], value: Callable[[Array, Array], Array]
    ) -> Iterator[Array]:
        if conjunctions:
            literals = join_rows(points, ~points.padded(0, 1))
            for _, terms in sorted(conjunctions.items()):
                yield terms.total(points, lambda rows: literals[rows].all())
        if self.lookups:
            read = points if self.space.is_binary else materialise(self.space.read(points).T)
            yield from (terms.total(read, value) for _, terms in sorted(self.lookups.items()))

    def coefficients(self) -> Factors:
        data = self.lookups, self.entries, self.forbidden, self.soft, self.hard
        lookups, entries, forbidden, soft, hard = require_host(data)
        counts, sign = np.array(self.space.counts), 1.0 if self.sense == "min" else -1.0
        costs = np.where(forbidden, np.inf, sign * entries.astype(np.float64))
        tables = [group for terms in lookups.values() for group in _tables(terms, costs, counts)]
        kinds = [(terms, sign) for terms in soft.values()] + [(t, np.inf) for t in hard.values()]
        conjunctions = [_conjunctions(terms, scale, self.num_bits) for terms, scale in kinds]
        return Factors(counts, tables, [group for group in conjunctions if len(group.weights)])

    def working_bytes(self, size: int) -> int:
        unpacked = 0 if self.space.is_binary else 8 * self.num_bits
        return (128 + 512 * len(self.lookups) + self.num_bits // 4 + unpacked) * size

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        length = max(len(problem.entries) for problem in problems)
        lookups, soft, hard = (
            _align([getattr(p, name) for p in problems]) for name in ("lookups", "soft", "hard")
        )
        return [
            p.replace(
                lookups=lookups[i],
                entries=padded(p.entries, length),
                forbidden=padded(p.forbidden, length),
                soft=soft[i],
                hard=hard[i],
                constrained=any(problem.constrained for problem in problems),
            )
            for i, p in enumerate(super().align(problems))
        ]

    @classmethod
    def of_tables(
        cls, lookups: dict[int, Lookups], entries: np.ndarray, forbidden: Any = False, **fields: Any
    ) -> Self:
        """Build one from host data, as `tabulated` gives it, and the `fields` of any problem."""
        data = lookups, entries, np.broadcast_to(forbidden, entries.shape)
        with jax.ensure_compile_time_eval():  # Under jit too, the host can then read them.
            leaves = jax.tree.map(as_leaf, data)
        return cls(*leaves, constrained=bool(np.any(forbidden)), **fields)


def tabulated(
    factors: Iterable[tuple[Sequence[int], np.ndarray]],
) -> tuple[dict[int, Lookups], list[np.ndarray]]:
    """Return the terms of `(scope, table)` pairs, and the distinct tables, flat and in order."""
    starts: dict[Any, int] = {}
    rows: dict[int, list[tuple[int, ...]]] = {}
    tables, size = [], 0
    for scope, table in factors:
        key = table.dtype, tuple(table.flat) if table.dtype == object else table.tobytes()
        if (start := starts.setdefault(key, size)) == size:
            tables.append(table.ravel())
            size = checks.integer("The tables' number of entries", size + table.size, 1, 2**31 - 1)
        rows.setdefault(len(scope), []).append((*scope, *table.shape, start))

    def lookups(k: int, terms: Any) -> Lookups:
        shapes = terms[:, k:-1]
        strides = np.cumprod(shapes[:, ::-1], 1, np.int32)[:, ::-1] // shapes
        return Lookups(terms[:, :k], strides, terms[:, -1], np.ones_like(terms[:, -1]))

    return {k: lookups(k, np.array(terms, np.int32)) for k, terms in rows.items()}, tables


def length_class(lengths: Any) -> Any:
    """Return the class of conjunctions of these lengths: c has those of up to `4 ** c` literals."""
    return np.searchsorted(4 ** np.arange(1, 20), lengths) + 1


def by_length(
    rows: np.ndarray, lengths: np.ndarray, weights: np.ndarray, chosen: np.ndarray, n: int
) -> dict[int, Terms]:
    """Group conjunctions on n bits by `length_class`, so that a long one does not widen the rest.

    Args:
        rows: all literals in a row: i holds where bit i is 1, and n + i where it is 0.
        lengths: `[m]`, how many of them each conjunction has. One with none always holds.
        weights, chosen: the weights of those to take, and bool `[m]`, which marks them.
    """
    starts = np.where(lengths > 0, np.cumsum(lengths) - lengths, len(rows))[chosen]
    rows, lengths = np.append(rows, 2 * n), np.maximum(lengths[chosen], 1)
    classes = length_class(lengths)

    def group(members: np.ndarray) -> Terms:
        places = np.minimum(np.arange(lengths[members].max()), lengths[members, None] - 1)
        return Terms.of(rows[starts[members, None] + places], weights[members])

    with jax.ensure_compile_time_eval():
        return {int(c): group(classes == c) for c in np.unique(classes)}


def _tables(terms: Any, costs: np.ndarray, counts: np.ndarray) -> Iterator[Tables]:
    """Group host `Lookups` by shape, without the variables that repeat or make no difference."""
    scopes, starts, k = terms.scopes, terms.starts, terms.scopes.shape[1]
    same = scopes[:, :, None] == scopes[:, None]
    strides = (same * terms.strides[:, None]).sum(2)
    matters = ~np.tril(same, -1).any(2) & (counts[scopes] > 1) & (strides != 0)
    live = np.flatnonzero(matters.any(1) & (terms.weights > 0))
    layouts = np.hstack([counts[scopes] * matters, strides * matters])[live]
    layouts, kinds = np.unique(layouts, axis=0, return_inverse=True)
    for kind, layout in enumerate(layouts):
        members, axes = live[kinds.ravel() == kind], np.flatnonzero(layout[:k])
        offsets = sum(map(np.multiply, np.indices(layout[axes], sparse=True), layout[k + axes]))
        firsts, which = np.unique(starts[members], return_inverse=True)
        weights = terms.weights[members].astype(np.float64)
        yield Tables(scopes[members][:, axes], which, weights, costs[np.add.outer(firsts, offsets)])


def _conjunctions(terms: Any, scale: float, n: int) -> Conjunctions:
    """Return host `Terms` without those that weigh nothing, always hold or never do."""
    codes = np.sort(2 * (terms.rows % n) + (terms.rows < n), 1)
    never = ((codes[:, 1:] ^ codes[:, :-1]) == 1).any(1)
    live = (terms.weights != 0) & (terms.rows[:, 0] < 2 * n) & ~never
    codes = codes[live]
    return Conjunctions(codes >> 1, codes & 1, scale * terms.weights[live].astype(np.float64))


Group = TypeVar("Group", Terms, Lookups)


def _align(instances: list[dict[int, Group]]) -> list[dict[int, Group]]:
    aligned: list[dict[int, Group]] = [{} for _ in instances]
    for key, example in {key: terms for each in instances for key, terms in each.items()}.items():
        empty = jax.tree.map(lambda leaf: leaf[:0], example)
        lists = example.align([each.get(key, empty) for each in instances])
        for groups, terms in zip(aligned, lists, strict=True):
            groups[key] = terms
    return aligned
