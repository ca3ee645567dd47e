"""Booleans, integers, categories and subsets, as bits and back."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda.bits.variables import Variables

MAX_VALUES, MAX_CATEGORIES, MAX_VARIABLES = 2**30, 2**16, 10**6


class Encoding:
    """Says what a point is. It goes wherever `num_bits` does, and objectives then get such points.

    Give named variables, each `bool`, a `range` of integers or a list of categories, and a point is
    a dictionary. A range is ordered, and a list is not. See also `categorical` and `subset`.

    In the bits, each variable's position among its values is written in Gray code. Spare codes
    count back down from the last value, so every pattern decodes.

    Attributes:
        num_bits: the length of a point's bits.
        variables: each name's values; in `categorical` and `subset`, the names are 0, 1 and so on.

    >>> encoding = Encoding(bias=bool, depth=range(1, 7), kernel=["rbf", "linear", "poly"])
    >>> encoding.encode({"bias": True, "depth": 4, "kernel": "linear"}).tolist()
    [1, 0, 1, 0, 0, 1]
    >>> encoding.decode([1, 0, 1, 0, 0, 1])
    {'bias': True, 'depth': 4, 'kernel': 'linear'}
    """

    _is_named = True  # Otherwise a point is an array of positions.

    def __init__(self, variables: Mapping[Any, Any] | None = None, /, **named: Any) -> None:
        given = {**(variables or {}), **named}
        self.variables = {name: _values(name, kind) for name, kind in given.items()}
        kinds = self.variables.values()
        self._layout = Variables(tuple(map(len, kinds)), tuple(isinstance(k, range) for k in kinds))
        self.num_bits = self._layout.num_bits
        if not self.num_bits:
            raise ValueError("An encoding needs a variable with at least two values.")

    @classmethod
    def categorical(cls, length: int, counts: Any) -> Self:
        """A point is int32 `[length]`, each in `range(counts)`; `counts` may have one for each.

        >>> Encoding.categorical(2, [3, 20]).decode([[1, 1, 0, 0, 0, 0, 1]]).tolist()
        [[2, 1]]
        """
        length = checks.integer("length", length, maximum=MAX_VARIABLES)
        if np.shape(counts) not in ((), (length,)):
            raise ValueError(f"counts must be one number or {length}, got {counts!r}.")
        each = counts if np.ndim(counts) else [counts] * length
        sizes = [checks.integer("A count", count, maximum=MAX_CATEGORIES) for count in each]
        return cls._of(Variables(tuple(sizes), (False,) * length))

    @classmethod
    def subset(cls, length: int, size: int) -> Self:
        """A point is int32 `[length]`, with exactly `size` ones."""
        length = checks.integer("length", length, 2, MAX_VARIABLES)
        size = checks.integer("size", size, 1, min(length - 1, 2**31 // length))
        return cls._of(Variables((2,) * length, (False,) * length, size))

    def encode(self, values: Any) -> Any:
        """Return the int32 bits `[..., num_bits]` of a point or a batch.

        A batch of named points is a list of dictionaries, or a DataFrame. In JAX, it takes one.
        """
        if not self._is_named:
            return self._layout.bits(self._checked(values))
        if hasattr(values, "to_dict") and hasattr(values, "columns"):
            values = values[list(self.variables)].to_dict("records")
        if not hasattr(values, "keys"):
            if isinstance(values, str | numbers.Number):
                raise TypeError(
                    f"Expected a value for each of {list(self.variables)}, got {values!r}."
                )
            return np.array(
                [self.encode(each) for each in values] or np.zeros((0, self.num_bits)), np.int32
            )
        if set(values.keys()) != set(self.variables):
            raise ValueError(
                f"Expected values for {list(self.variables)}, got {list(values.keys())}."
            )
        positions = [_position(name, kind, values[name]) for name, kind in self.variables.items()]
        xp: Any = jnp if any(map(checks.is_traced, positions)) else np
        return self._layout.bits(xp.array(positions, np.int32))

    def decode(self, bits: Any) -> Any:
        """Return the point of `bits` `[num_bits]`, or the batch of `[..., num_bits]`.

        Named values are Python objects, and a batch is a list. Inside a JAX function they are
        arrays: categories must then be numbers that one dtype holds; for others, use `positions`.
        """
        return self._values_at(self._positions(bits))

    def positions(self, bits: Any) -> dict[str, Any]:
        """Return, by name, each value's position among its variable's values, as `[...]`."""
        return dict(zip(self.variables, _columns(self._positions(bits)), strict=True))

    def __repr__(self) -> str:
        counts, chosen = self._layout.counts, self._layout.chosen
        if self._is_named:
            return f"Encoding({self.variables})"
        if chosen is not None:
            return f"Encoding.subset({len(counts)}, {chosen})"
        return (
            f"Encoding.categorical({len(counts)}, {counts if len(set(counts)) > 1 else counts[0]})"
        )

    @classmethod
    def _of(cls, layout: Variables) -> Self:
        encoding = cls(dict(enumerate(map(range, layout.counts))))
        encoding._layout, encoding._is_named = layout, False
        return encoding

    def _in_order(self, sources: Sequence[int]) -> "Encoding":
        """Return the encoding whose variable i is this one's `sources[i]`."""
        if self._is_named:
            items = list(self.variables.items())
            return Encoding(dict(items[source] for source in sources))
        return self._of(self._layout.replace(counts=tuple(self._layout.counts[s] for s in sources)))

    def _positions(self, bits: Any) -> Any:
        check: Any = checks.bits if checks.is_traced(bits) else checks.host_bits
        bits = check("bits", bits).astype(np.int32)
        if bits.shape[-1:] != (self.num_bits,):
            raise ValueError(
                f"Expected one point of {self.num_bits} bits or a batch, got shape {bits.shape}."
            )
        return self._layout.positions(bits)

    def _values_at(self, positions: Any) -> Any:
        if not self._is_named:
            return positions
        if positions.ndim > 1 and not checks.is_traced(positions):
            return list(map(self._values_at, positions))
        pairs = zip(self.variables.items(), _columns(positions), strict=True)
        return {name: _pick(name, values, at) for (name, values), at in pairs}

    def _checked(self, points: Any) -> Any:
        """Return the points of `categorical` or `subset` as int32."""
        counts, chosen = np.array(self._layout.counts), self._layout.chosen
        is_traced = any(map(checks.is_traced, jax.tree.leaves(points)))
        points = jnp.asarray(points) if is_traced else fitness_rules.host_numbers("Points", points)
        if points.shape[-1:] != counts.shape:
            raise ValueError(
                f"{self} has points of length {len(counts)}, got shape {points.shape}."
            )
        if not is_traced:
            if (wrong := (points < 0) | (points >= counts) | (points != points // 1)).any():
                raise ValueError(
                    f"{self} has no value {points[wrong][0]}, at {np.argwhere(wrong)[0].tolist()}."
                )
            if chosen is not None and (wrong := np.atleast_1d(points.sum(-1) != chosen)).any():
                found = np.atleast_1d(points.sum(-1))[wrong][0]
                raise ValueError(f"A point of {self} must have {chosen} ones, not {found}.")
        return points.astype(np.int32)

    def _as_bits(self, name: str, given: Any) -> Any:
        """Return the legal bits of what a user has: points, or else their bits."""
        first = given[0] if isinstance(given, list | tuple) and given else given
        if self._is_named:
            are_points = hasattr(first, "keys")
        else:
            are_points = (
                np.shape(given)[-1:] != (self.num_bits,) or len(self.variables) == self.num_bits
            )
        if are_points:
            return self.encode(given)
        if not any(map(checks.is_traced, jax.tree.leaves(given))):
            given = checks.host_bits(name, given)
        return self._layout.bits(self._positions(given))

    def _to_save(self) -> dict[str, Any]:
        """Describe it in plain data. A category that is none is kept as its `repr`."""

        def plain(value: Any) -> Any:
            if type(value) in (tuple, list):
                return type(value)(map(plain, value))
            value = value.item() if isinstance(value, np.generic) else value
            return value if value is None or type(value) in (str, bool, int, float) else repr(value)

        def kind(values: Sequence[Any]) -> Any:
            if isinstance(values, range):
                return {"range": (values.start, values.stop, values.step)}
            return plain(values)

        if not self._is_named:
            return {"layout": self._layout}
        return {"named": [(plain(name), kind(values)) for name, values in self.variables.items()]}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        if "layout" in saved:
            return cls._of(saved["layout"])
        return cls({k: range(*v["range"]) if isinstance(v, dict) else v for k, v in saved["named"]})


def _columns(positions: Any) -> list[Any]:
    return list((jnp if checks.is_traced(positions) else np).moveaxis(positions, -1, 0))


def _values(name: str, kind: Any) -> Sequence[Any]:
    if kind is bool:
        return False, True
    if not isinstance(kind, range | list | tuple | np.ndarray):
        raise TypeError(f"{name} must be bool, a range or a list of categories, got {kind!r}.")
    checks.integer(f"The number of values of {name}", len(kind), maximum=MAX_VALUES)
    if isinstance(kind, range):
        return kind
    return tuple(kind.tolist() if isinstance(kind, np.ndarray) else kind)


def _position(name: str, options: Sequence[Any], value: Any) -> Any:
    """Find a value among categories that may be equal but of different types, as 1 and True are."""
    if checks.is_traced(value):
        if isinstance(options, range):
            return jnp.clip((value - options.start) // options.step, 0, len(options) - 1)
        return jnp.argmax(jnp.asarray(options) == value)
    plain = value.item() if hasattr(value, "item") and np.size(value) == 1 else value
    if isinstance(options, range):
        if plain in options:
            return options.index(plain)
    else:
        same = (at for at, option in enumerate(options) if option is value)
        if (position := next(same, None)) is not None:
            return position
        if equal := [at for at, option in enumerate(options) if _equal(option, plain)]:
            likeness = [_types(value), _types(plain)]
            alike = (at for types in likeness for at in equal if _types(options[at]) == types)
            return next(alike, equal[0])
    raise ValueError(f"{name} must be one of {options}, got {plain!r}.")


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return bool(np.all(first == second))


def _types(value: Any) -> Any:
    return (type(value), *map(_types, value)) if isinstance(value, tuple | list) else type(value)


def _pick(name: str, values: Sequence[Any], position: Any) -> Any:
    if not checks.is_traced(position):
        return values[int(position)]
    if isinstance(values, range):
        dtype = jax.dtypes.canonicalize_dtype(int)
        fitness_rules.convert(name, np.array([values[0], values[-1]], object), dtype, "max")
        # Both ends fit, so the result does, even if the step or a product wraps on the way.
        step = np.array(values.step % 2**64, np.uint64).astype(dtype)
        return values.start + step * position.astype(dtype)
    if not all(isinstance(value, numbers.Real | np.bool_) for value in values):
        raise TypeError(f"JAX cannot hold the categories of {name}: use encoding.positions(x).")
    whole = [int(value) for value in values if isinstance(value, numbers.Integral)]
    dtype = jnp.result_type(*dict(zip(map(type, values), values, strict=True)).values())
    if dtype.kind != "b":
        fitness_rules.convert(name, np.array(whole, object), dtype, "max")
    if fitness_rules.is_float(dtype):
        fitness_rules.convert(name, np.array(values, float), dtype, "max")
    return jnp.asarray(values)[position]
