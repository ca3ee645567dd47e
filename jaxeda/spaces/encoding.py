"""Users' points, to and from the bits of a `Space`."""

import functools
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks, fitness_rules
from jaxeda.spaces import frames, values
from jaxeda.spaces.base import Space
from jaxeda.spaces.categories import product_space
from jaxeda.spaces.interval import Interval
from jaxeda.spaces.permutation import MAX_ITEMS, Permutation
from jaxeda.spaces.plain_bits import Bits
from jaxeda.spaces.subset import Subset

MAX_CATEGORIES, MAX_VARIABLES = 2**16, 10**7

Labels = tuple[Hashable, ...]
Points = Any
"""A point or a batch as users have it: arrays, dictionaries, lists of those, or a DataFrame."""


class Encoding:
    """Says what a point is. It goes wherever `num_bits` does, and objectives then get such points.

    Give named variables, each `bool`, a `range` of integers, an `Interval` or a list of categories,
    and a point is a dictionary. A list is ordered only if it has three or more numbers that rise or
    fall. A tuple of two numbers, which looks like bounds, is refused. See also `categorical`,
    `subset`, `permutation` and `like`.

    In the bits, each variable's position among its values is written in Gray code. Spare codes
    count back down from the last value, so every pattern decodes. Equal encodings share a
    compilation under `jax.jit`.

    Attributes:
        num_bits: the length of a point's bits.
        variables: each name's values; in the other forms, the names are 0, 1 and so on.

    >>> encoding = Encoding(bias=bool, depth=range(1, 7), kernel=["rbf", "linear", "poly"])
    >>> encoding.encode({"bias": True, "depth": 4, "kernel": "linear"}).tolist()
    [1, 0, 1, 0, 0, 1]
    >>> encoding.decode([1, 0, 1, 0, 0, 1])
    {'bias': True, 'depth': 4, 'kernel': 'linear'}
    """

    def __init__(self, variables: Mapping[Any, Any] | None = None, /, **named: Any) -> None:
        given = {**(variables or {}), **named}
        self.variables = {name: values.checked_values(name, kind) for name, kind in given.items()}
        kinds = self.variables.values()
        self._use(product_space(list(map(len, kinds)), list(map(values.is_ordered, kinds))))

    @staticmethod
    def categorical(length: int, counts: Any) -> "Encoding":
        """A point is int32 `[length]`, each in `range(counts)`; `counts` may have one for each.

        >>> Encoding.categorical(2, [3, 20]).decode([[1, 1, 0, 0, 0, 0, 1]]).tolist()
        [[2, 1]]
        """
        length = checks.integer("length", length, maximum=MAX_VARIABLES)
        if np.shape(counts) not in ((), (length,)):
            raise ValueError(f"counts must be one number or {length}, got {counts!r}.")
        each = counts if np.ndim(counts) else [counts] * length
        sizes = [checks.integer("A count", count, maximum=MAX_CATEGORIES) for count in each]
        return ArrayEncoding(product_space(sizes))

    @staticmethod
    def subset(length: int, size: int) -> "Encoding":
        """A point is int32 `[length]`, with exactly `size` ones."""
        length = checks.integer("length", length, 2, MAX_VARIABLES)
        size = checks.integer("size", size, 1, length - 1)
        return ArrayEncoding(Subset(length, size))

    @staticmethod
    def permutation(length: int) -> "Encoding":
        """A point is int32 `[length]`, with each of `range(length)` once."""
        return ArrayEncoding(Permutation(checks.integer("length", length, 2, MAX_ITEMS)))

    @staticmethod
    def like(tree: Any, values: Any = (0, 1), *, ones: int | None = None) -> "Encoding":
        """A point is a pytree with the shapes of `tree`, and a batch is one with leading axes.

        Args:
            tree: any pytree of arrays, or of shapes.
            values: the ordered numbers that each entry may take, held as bool, int32 or float32.
            ones: with two values, exactly so many entries of the whole tree take the larger.

        >>> Encoding.like({"b": (1,), "w": (1, 2)}, (-1, 1)).decode([1, 0, 1])["w"].tolist()
        [[-1, 1]]
        """
        from jaxeda.spaces.trees import TreeEncoding

        return TreeEncoding(tree, values, ones)

    def encode(self, values: Points) -> Any:
        """Return the int32 bits `[..., num_bits]` of a point or a batch.

        A batch of named points is a list of dictionaries, or a DataFrame. In JAX, it takes one.
        """
        return self.space.bits(self.to_positions(values))

    def decode(self, bits: Any) -> Points:
        """Return the point of `bits` `[num_bits]`, or the batch of `[..., num_bits]`.

        Named values are Python objects, and a batch is a list. Inside a JAX function they are
        arrays: categories must then be numbers that one dtype holds; for others, use `positions`.
        """
        return self.from_positions(self._read("bits", bits))

    def positions(self, bits: Any) -> dict[Any, Any]:
        """Return, by name, each value's position among its variable's values, as `[...]`."""
        return dict(zip(self.variables, _unstacked(self._read("bits", bits)), strict=True))

    # The rest serves the package. Positions are int32 `[..., V]`, as in `Space`.

    @property
    def names(self) -> Labels | None:
        """The keys of a point, or None if it is an array."""
        return tuple(self.variables)

    def to_positions(self, points: Points) -> Any:
        """Check a point or a batch, and return its positions."""
        if hasattr(points, "to_dict") and hasattr(points, "columns"):
            points = points[list(self.variables)].to_dict("records")
        if isinstance(points, str | numbers.Number):
            raise TypeError(f"Expected a value for each of {list(self.variables)}, got {points!r}.")
        if not hasattr(points, "keys"):
            batch = list(map(self.to_positions, points))
            return np.array(batch or np.zeros((0, len(self.variables))), np.int32)
        if set(points.keys()) != set(self.variables):
            raise ValueError(
                f"Expected values for {list(self.variables)}, got {list(points.keys())}."
            )
        found = [values.position_of(n, kind, points[n]) for n, kind in self.variables.items()]
        return (jnp if checks.has_tracers(found) else np).array(found, np.int32)

    def from_positions(self, positions: Any) -> Points:
        """Undo `to_positions`."""
        if positions.ndim > 2 and not checks.is_traced(positions):
            return list(map(self.from_positions, positions))
        if positions.ndim > 1 and not checks.is_traced(positions):
            return frames.records(self.columns(np.asarray(positions)))
        pairs = zip(self.variables.items(), _unstacked(positions), strict=True)
        return {name: values.value_at(name, kind, at) for (name, kind), at in pairs}

    def unstacked(self, points: Points) -> list[Points]:
        """Return each point of a batch."""
        return list(points)

    def from_relaxed(self, x: Array) -> Points:
        """Return the floats that a differentiable function gets for a relaxed point `[V, W]`."""

        def of_variable(kind: Sequence[Any], row: Array, one_hot: Array) -> Array:
            if isinstance(kind, range):
                return float(kind.start) + float(kind.step) * row[0]
            if isinstance(kind, Interval):
                return kind.at(row[0])
            if values.is_ordered(kind):
                at = jnp.clip(lax.stop_gradient(row[0]).astype(int), 0, len(kind) - 2)
                low, high = jnp.asarray(list(map(float, kind)), row.dtype)[at + np.arange(2)]
                return low + (high - low) * (row[0] - at)
            is_bool = values.identity(tuple(kind)) == values.identity((False, True))
            return one_hot[1] if is_bool else one_hot[: len(kind)]

        parts = zip(self.variables.items(), x, self._one_hot(x), strict=True)
        return {name: of_variable(kind, *rows) for (name, kind), *rows in parts}

    def _one_hot(self, x: Array) -> Array:
        return jnp.concatenate([1 - x, x], -1) if self.space.is_binary else x

    def as_bits(self, name: str, given: Points) -> Any:
        """Return the bits, with no spare code, of an argument that holds points or else bits."""
        if self._are_points(given):
            return self.encode(given)
        if not checks.is_traced(positions := self._read(name, given)):
            self.space.check(positions)
        return self.space.bits(positions)

    def columns(self, positions: np.ndarray) -> dict[Hashable, list[Any]]:
        """Return a table's columns for a batch: each variable's values, under `column_names`."""
        parts = zip(self.column_names, self.variables.values(), positions.T, strict=True)
        return {name: values.values_at(kind, column) for name, kind, column in parts}

    @property
    def column_names(self) -> Labels:
        """The variables' names, or "x0", "x1" and so on."""
        return self.names or tuple(f"x{index}" for index in range(len(self.variables)))

    def permuted(self, sources: Sequence[int]) -> "Encoding":
        """Return the encoding whose variable i is this one's `sources[i]`."""
        items = list(self.variables.items())
        return Encoding(dict(items[source] for source in sources))

    def to_saved(self) -> dict[str, Any]:
        """Describe it in plain data, for `from_saved`."""

        def described(kind: Sequence[Any]) -> Any:
            if isinstance(kind, range):
                return {"range": (kind.start, kind.stop, kind.step)}
            if isinstance(kind, Interval):
                return {"interval": (kind.low, kind.high, kind.log)}
            return values.as_plain_data(tuple(kind))

        items = self.variables.items()
        return {"named": [(values.as_plain_data(name), described(kind)) for name, kind in items]}

    @staticmethod
    def from_saved(saved: dict[str, Any]) -> "Encoding":
        """Undo `to_saved`."""
        from jaxeda.spaces.trees import from_outline

        if "tree" in saved:
            return Encoding.like(from_outline(saved["tree"]), saved["values"], ones=saved["ones"])
        if "layout" in saved:
            return ArrayEncoding(saved["layout"])

        def variable(described: Any) -> Sequence[Any]:
            if not isinstance(described, dict):
                return list(described)
            ((kind, arguments),) = described.items()
            return (range if kind == "range" else Interval)(*arguments)

        return Encoding({name: variable(described) for name, described in saved["named"]})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self.space)

    def __repr__(self) -> str:
        return f"Encoding({self.variables})"

    def _use(self, space: Space) -> None:
        self.space, self.num_bits = space, space.num_bits
        if not self.num_bits:
            raise ValueError("An encoding needs a variable with at least two values.")

    def _identity(self) -> Hashable:
        return values.identity(self.variables)

    def _are_points(self, given: Points) -> bool:
        return hasattr(given[0] if isinstance(given, list | tuple) and given else given, "keys")

    def _read(self, name: str, bits: Any) -> Any:
        """Check a user's bits, and return their positions."""
        return self.space.positions(checks.bits_in_place(name, bits, self.num_bits))


class ArrayEncoding(Encoding):
    """The points of a `space` as arrays of positions, or as dictionaries of them by `labels`."""

    def __init__(self, space: Space, labels: Labels | None = None) -> None:
        self._use(space)
        self._labels = labels

    @functools.cached_property
    def variables(self) -> dict[Any, Sequence[Any]]:  # type: ignore[override]
        return dict(enumerate(map(range, self.space.counts)))

    @property
    def names(self) -> Labels | None:
        """Labels that count from 0 index an array just as well, so they are no names."""
        labels = self._labels
        return labels if labels and labels != tuple(range(len(labels))) else None

    def to_positions(self, points: Points) -> Any:
        counts, points = np.array(self.space.counts), self._without_labels(points)
        points = fitness_rules.real_numbers("Points", points)
        if points.shape[-1:] != counts.shape:
            raise ValueError(
                f"{self} has points of length {len(counts)}, got shape {points.shape}."
            )
        if not checks.is_traced(points):
            if (wrong := (points < 0) | (points >= counts) | (points != points // 1)).any():
                raise ValueError(
                    f"{self} has no value {points[wrong][0]}, at {np.argwhere(wrong)[0].tolist()}."
                )
            self.space.check(points)
        return points.astype(np.int32)

    def from_positions(self, positions: Any) -> Points:
        if (names := self.names) is None:
            return positions
        if checks.is_traced(positions):
            return dict(zip(names, _unstacked(positions), strict=True))
        if positions.ndim > 1:
            return list(map(self.from_positions, positions))
        return dict(zip(names, positions.tolist(), strict=True))

    def from_relaxed(self, x: Array) -> Points:
        return x[:, 0] if self.space.is_binary and not self.space.is_product else self._one_hot(x)

    def as_bits(self, name: str, given: Points) -> Any:
        return super().as_bits(name, self._without_labels(given))

    def permuted(self, sources: Sequence[int]) -> Encoding:
        return ArrayEncoding(self.space.permuted(sources))

    def to_saved(self) -> dict[str, Any]:
        return {"layout": self.space}

    def __repr__(self) -> str:
        return f"Encoding.{self.space}"

    def _identity(self) -> Hashable:
        return self.space, values.identity(self._labels)

    def _are_points(self, given: Points) -> bool:
        """An array that could be either is taken as points; plain bits are checked as bits."""
        could_be_bits = np.shape(given)[-1:] == (self.num_bits,) != (len(self.space.counts),)
        return not (could_be_bits or self.space.is_plain)

    def _without_labels(self, points: Points) -> Points:
        """Turn dictionaries by label into lists. Anything else is returned as it is."""
        if self._labels is None:
            return points
        if isinstance(points, list | tuple) and points and isinstance(points[0], list | Mapping):
            return list(map(self._without_labels, points))
        if not isinstance(points, Mapping):
            return points
        if odd := set(points) ^ set(self._labels):
            raise ValueError(
                f"A point needs a value for each label and no more: see {odd.pop()!r}."
            )
        return [points[label] for label in self._labels]


def labelled(num_bits: int, encoding: Encoding | None, labels: Labels | None) -> Encoding:
    """Return the encoding of the points that users give to a problem and get from its results."""
    if encoding is not None and (labels is None or encoding.names):
        return encoding
    return ArrayEncoding(Bits(num_bits) if encoding is None else encoding.space, labels)


def _unstacked(positions: np.ndarray | Array) -> list[Any]:
    return list((jnp if checks.is_traced(positions) else np).moveaxis(positions, -1, 0))
