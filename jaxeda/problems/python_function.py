"""Objectives that JAX cannot trace, called on the host."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda import _checks, _fitness
from jaxeda._fitness import Sense
from jaxeda._pytree import static
from jaxeda.bits import Packed, unpack
from jaxeda.problems.base import Problem, common_fields


class _HostObjective:
    """Calls a Python function on the rows of the active runs, and remembers what it raised."""

    def __init__(self, f: Callable[..., Any], batched: bool, dtype: np.dtype, sense: Sense) -> None:
        self.f, self.batched, self.dtype, self.sense = f, batched, dtype, sense
        self.error: BaseException | None = None

    def __call__(self, bits: Any, active: Any) -> np.ndarray:
        """Return the fitness `[..., size]` of `bits` `[..., size, n]` where `active` `[...]`."""
        bits, active = np.asarray(bits), np.asarray(active)
        fitness = np.zeros(bits.shape[:-1], self.dtype)
        if active.any():
            try:
                values = self._evaluate(bits[active].reshape(-1, bits.shape[-1]))
            except BaseException as error:
                self.error = error
                raise
            fitness[active] = values.reshape(-1, bits.shape[-2])
        return fitness

    def _evaluate(self, rows: np.ndarray) -> np.ndarray:
        values = self.f(rows) if self.batched else [self.f(row) for row in rows]
        fitness, valid = _fitness.convert("The objective's values", values, self.dtype, self.sense)
        if fitness.shape != (len(rows),):
            raise TypeError(
                f"The objective must return one number for each point, but {len(rows)} points "
                f"gave an array of shape {fitness.shape}."
            )
        if not (_fitness.is_float(self.dtype) or valid.all()):
            raise ValueError(f"The objective gave NaN or infinity, which {self.dtype} cannot hold.")
        return fitness


class PythonFunction(Problem):
    """See `from_python`."""

    objective: _HostObjective = static()

    def score(self, points: Packed, active: Array) -> Array:
        fitness = jax.ShapeDtypeStruct((points.size,), self.dtype)
        return jax.pure_callback(
            self.objective, fitness, unpack(points), active, vmap_method="broadcast_all"
        )

    def working_bytes(self, size: int) -> int:
        return 8 * self.num_bits * size

    def take_error(self) -> BaseException | None:
        error, self.objective.error = self.objective.error, None
        return error


def from_python(
    f: Callable[..., Any],
    num_bits: int,
    sense: Sense = "max",
    batched: bool = False,
    optimum: float | None = None,
    dtype: Any = jnp.float32,
    *,
    tolerance: float = 0,
) -> Problem:
    """Make a problem of any Python function on NumPy arrays.

    `f` is called for counted evaluations only, and `solve` re-raises what it raises.

    Args:
        f: maps int32 `[num_bits]` to a number or, if `batched`, `[rows, num_bits]` to `[rows]`,
            with the number of rows varying.
        num_bits, sense, optimum, tolerance: as in `from_function`.
        batched: whether `f` takes many points at once.
        dtype: holds the fitness. Floats round to it; integers must fit exactly.

    >>> from_python(lambda x: 2.5 if x[0] else -1, 2).evaluate([[1, 0], [0, 1]]).tolist()
    [2.5, -1.0]
    """
    if not callable(f):
        raise TypeError(f"The objective must be a function, got {f!r}.")
    fields = common_fields(num_bits, sense, dtype, optimum, tolerance)
    objective = _HostObjective(
        f, _checks.switch("batched", batched), fields["optimum"].dtype, sense
    )
    return PythonFunction(objective, **fields)
