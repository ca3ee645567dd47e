"""A real variable, and the fine grid on which searches take it."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxeda._core import checks

_VALUES = 2**16


@dataclasses.dataclass(frozen=True)
class Interval(Sequence[float]):
    """A real variable of a named `Encoding`, from `low` to `high`, both included.

    Searches take it as the sequence of 65,536 evenly spaced values. A `Study` suggests those, and
    keeps the exact values that it is told.

    Args:
        low, high: finite numbers.
        log: whether to space the logarithms evenly, as suits a concentration or a learning rate.

    >>> rate = Interval(1e-4, 1, log=True)
    >>> rate[0], round(rate[len(rate) // 2], 4), rate[-1]
    (0.0001, 0.01, 1.0)
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        for name in "low", "high":
            if not isinstance(end := getattr(self, name), numbers.Real):
                raise TypeError(f"An Interval's {name} must be a real number, got {end!r}.")
            object.__setattr__(self, name, float(end))
        object.__setattr__(self, "log", checks.switch("log", self.log))
        if not 0 < self.high - self.low < math.inf or (self.log and self.low <= 0):
            raise ValueError(f"{self} needs finite bounds with {'0 < ' * self.log}low < high.")
        if self.high - self.low < 1e-10 * max(-self.low, self.high):
            raise ValueError(
                f"{self} is too narrow for floats: search the offset from low instead."
            )

    def __len__(self) -> int:
        return _VALUES

    def __getitem__(self, position: Any) -> Any:
        if isinstance(at := range(_VALUES)[position], range):
            return self.at(np.array(at)).tolist()
        return float(self.at(at))

    def __contains__(self, value: object) -> bool:
        """Whether it is a number between the bounds, but for their rounding to six digits."""
        slack = [min(5e-6 * abs(end), (self.high - self.low) / _VALUES) for end in self._bounds]
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return is_number and self.low - slack[0] <= float(value) <= self.high + slack[1]  # type: ignore[arg-type]

    def at(self, positions: Any) -> Any:
        """Return the values at some `positions`, whole or not, in NumPy or JAX."""
        xp: ModuleType = jnp if checks.is_traced(positions) else np
        (low, high), share = self._scaled, xp.asarray(positions, float) / (_VALUES - 1)
        values = (1 - share) * low + share * high
        values = xp.exp(values) if self.log else values
        if xp is jnp:  # The ends must have a gradient too, and stay in bounds.
            return values + lax.stop_gradient(jnp.clip(values, *self._bounds) - values)
        return np.where(share == 0, self.low, np.where(share == 1, self.high, values))

    def nearest(self, values: Any) -> Any:
        """Undo `at`, giving int32."""
        xp: ModuleType = jnp if checks.is_traced(values) else np
        (low, high), values = self._scaled, xp.clip(values, *self._bounds)
        share = ((xp.log(values) if self.log else values) - low) / (high - low)
        return xp.clip(xp.round(share * (_VALUES - 1)), 0, _VALUES - 1).astype(np.int32)

    @property
    def _bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def _scaled(self) -> tuple[float, float]:
        return (math.log(self.low), math.log(self.high)) if self.log else self._bounds
