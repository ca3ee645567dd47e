"""What every problem is: a pytree of instance data that scores packed populations."""

import abc
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda import _checks, _fitness
from jaxeda._fitness import Sense
from jaxeda._pytree import Pytree, static
from jaxeda.bits import Packed, pack


class Problem(Pytree, abc.ABC):
    """An objective over `num_bits` bits. Instance data are leaves, so instances share a program.

    Attributes:
        num_bits: the length of a point.
        sense: "max" or "min".
        optimum: the best value if `has_optimum`, else zero. Its dtype is that of the fitness.
        has_optimum: whether the best value is known.
        tolerance: how far short of a target still counts as reaching it.
    """

    _: KW_ONLY
    num_bits: int = static()
    sense: Sense = static()
    optimum: Array
    has_optimum: Array
    tolerance: Array

    @abc.abstractmethod
    def score(self, points: Packed, active: Array) -> Array:
        """Return one instance's fitness `[points.size]`.

        `active` is False in a run that has ended while others in its batch go on. Its values are
        thrown away, so only objectives with side effects need to look at it.
        """

    def evaluate(self, bits: Any) -> Array:
        """Return the fitness `[...]` of zeros and ones `[..., num_bits]`.

        A stack takes `[instances, ..., num_bits]`, or one point `[num_bits]` for all instances.
        """
        bits = _checks.bits("bits", bits, self.num_bits)
        shape = self.batch_shape
        if bits.ndim == 1:
            bits = jnp.broadcast_to(bits, (*shape, self.num_bits))
        if bits.shape[:-1][: len(shape)] != shape:
            raise ValueError(
                f"bits for a stack of shape {shape} must start with those axes, got {bits.shape}."
            )
        return _evaluate(self, bits) if bits.size else jnp.zeros(bits.shape[:-1], self.dtype)

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the fitness."""
        return self.optimum.dtype

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """`()` for one instance, `(instances,)` for a stack."""
        return self.has_optimum.shape

    def working_bytes(self, size: int) -> int:
        """Estimate the memory that scoring `size` points takes, beyond the points themselves."""
        return 64 * size

    def take_error(self) -> BaseException | None:
        """Return, and forget, the exception that host code raised while scoring."""
        return None

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        """Pad instances of this kind to common shapes, for `stack`."""
        return problems

    def __getitem__(self, index: Any) -> Self:
        count = len(self)
        if not _checks.is_traced(index):
            index = np.arange(count)[index]  # NumPy checks the bounds; JAX would clamp.
        return jax.tree.map(lambda leaf: leaf[index], self)

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError("A single problem has no instances to count or index; a stack has.")
        return self.batch_shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        shape = getattr(self.has_optimum, "shape", ())
        batch = f", batch_shape={shape}" if shape else ""
        return f"{type(self).__name__}(num_bits={self.num_bits}, sense={self.sense!r}{batch})"


def common_fields(
    num_bits: int, sense: Sense, dtype: Any, optimum: Any = None, tolerance: Any = 0
) -> dict[str, Any]:
    """Validate the fields that all problems have, and return them as keywords."""
    sense, dtype = _fitness.check_sense(sense), _fitness.check_dtype(dtype)
    value, known = _fitness.convert("optimum", 0 if optimum is None else optimum, dtype, sense)
    tolerance = _checks.rate("tolerance", tolerance)
    if np.ndim(value) or np.ndim(tolerance):
        raise ValueError("optimum and tolerance must be single numbers.")
    if not (_fitness.is_float(dtype) or _checks.is_traced(tolerance) or tolerance == 0):
        raise ValueError("Integer fitness compares exactly: set a target instead of a tolerance.")
    return {
        "num_bits": _checks.integer("num_bits", num_bits),
        "sense": sense,
        "optimum": jnp.asarray(value),
        "has_optimum": jnp.asarray(known & (optimum is not None)),
        "tolerance": jnp.asarray(tolerance, dtype),
    }


def check_problem(problem: Any) -> Problem:
    """Return `problem` if it is one."""
    if not isinstance(problem, Problem):
        hint = " Wrap a function with problems.from_function." if callable(problem) else ""
        raise TypeError(f"Expected a problem from jaxeda.problems, got {problem!r}.{hint}")
    return problem


@jax.jit
def _evaluate(problem: Problem, bits: Array) -> Array:
    if problem.batch_shape:
        return jax.vmap(_evaluate)(problem, bits)
    points = pack(bits.reshape(math.prod(bits.shape[:-1]), problem.num_bits))
    return problem.score(points, jnp.bool_(True)).reshape(bits.shape[:-1])
