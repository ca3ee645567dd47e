"""Named booleans, bounded integers and categories, as bits and back."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks, fitness_rules

MAX_VALUES = 2**30


class Encoding:
    """Lays named variables out as bits, in the order given.

    A variable is `bool`, a `range` of integers, or a list of categories. Its position among its
    values is written in Gray code, so neighbours differ in one bit. Spare codes count back down
    from the last value, so every point decodes.

    Attributes:
        num_bits: the length of a point.
        variables: each name's values.

    >>> encoding = Encoding(bias=bool, depth=range(1, 7), kernel=["rbf", "linear", "poly"])
    >>> encoding.encode({"bias": True, "depth": 4, "kernel": "linear"}).tolist()
    [1, 0, 1, 0, 0, 1]
    >>> encoding.decode([1, 0, 1, 0, 0, 1])
    {'bias': True, 'depth': 4, 'kernel': 'linear'}
    """

    def __init__(self, variables: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        given = {**(variables or {}), **named}
        self.variables = {name: _values(name, kind) for name, kind in given.items()}
        self._widths = [(len(values) - 1).bit_length() for values in self.variables.values()]
        self.num_bits = sum(self._widths)
        if not self.num_bits:
            raise ValueError("An encoding needs a variable with at least two values.")

    def encode(self, values: Mapping[str, Any]) -> np.ndarray:
        """Return the int32 `[num_bits]` of one value for each name."""
        if set(values) != set(self.variables):
            raise ValueError(f"Expected values for {list(self.variables)}, got {list(values)}.")
        bits: list[int] = []
        for (name, options), width in zip(self.variables.items(), self._widths, strict=True):
            position = _position(name, options, values[name])
            bits += [(position ^ position >> 1) >> place & 1 for place in reversed(range(width))]
        return np.array(bits, np.int32)

    def decode(self, bits: Any) -> dict[str, Any]:
        """Return the values of one point `[num_bits]`: Python objects, or arrays if it is traced.

        Inside a JAX function, categories must be numbers that one dtype holds, and come in that
        dtype; for others, use `positions`.
        """
        positions = self.positions(bits)
        return {name: _pick(name, self.variables[name], at) for name, at in positions.items()}

    def positions(self, bits: Any) -> dict[str, Any]:
        """As `decode`, giving each value's position among its variable's values."""
        check: Any = checks.bits if checks.is_traced(bits) else checks.host_bits
        bits = check("bits", bits).astype(np.int32)
        if bits.shape != (self.num_bits,):
            raise ValueError(f"Expected one point of {self.num_bits} bits, got shape {bits.shape}.")
        positions, start = {}, 0
        for (name, values), width in zip(self.variables.items(), self._widths, strict=True):
            binary, start = bits[start : start + width].cumsum() % 2, start + width
            code = (binary << np.arange(width, dtype=np.int32)[::-1]).sum()
            positions[name] = code - (code >= len(values)) * (2 * (code - len(values)) + 1)
        return positions

    def __repr__(self) -> str:
        return f"Encoding({self.variables})"


def _values(name: str, kind: Any) -> Sequence[Any]:
    if kind is bool:
        return False, True
    if not isinstance(kind, range | list | tuple | np.ndarray):
        raise TypeError(f"{name} must be bool, a range or a list of categories, got {kind!r}.")
    checks.integer(f"The number of values of {name}", len(kind), maximum=MAX_VALUES)
    if isinstance(kind, range):
        return kind
    return tuple(kind.tolist() if isinstance(kind, np.ndarray) else kind)


def _position(name: str, options: Sequence[Any], value: Any) -> int:
    """Find a value among categories that may be equal but of different types, as 1 and True are."""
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
        return values[position]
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
