"""Named booleans, bounded integers and categories, as bits and back."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks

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
            value = values[name].item() if hasattr(values[name], "item") else values[name]
            if value not in options:
                raise ValueError(f"{name} must be one of {options}, got {value!r}.")
            position = options.index(value)
            bits += [(position ^ position >> 1) >> place & 1 for place in reversed(range(width))]
        return np.array(bits, np.int32)

    def decode(self, bits: Any) -> dict[str, Any]:
        """Return the values of one point `[num_bits]`: Python objects, or arrays if it is traced.

        Inside a JAX function, categories must be numbers; for others, use `positions`.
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


def _pick(name: str, values: Sequence[Any], position: Any) -> Any:
    if not checks.is_traced(position):
        return values[position]
    if isinstance(values, range):
        return values.start + values.step * position
    if not all(isinstance(value, numbers.Real) for value in values):
        raise TypeError(f"JAX cannot hold the categories of {name}: use encoding.positions(x).")
    return jnp.asarray(values)[position]
