"""When a run stops: its budget and its target, as arrays, so that new values compile nothing."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.counter import INT32_MAX, Counter
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms import Algorithm
from jaxeda.algorithms.state import Record
from jaxeda.problems import Problem

ENDLESS = 2**63 - 1

DEFAULT_HISTORY = 1000
"""The most generations that `history=True` keeps."""


def is_infinite(limit: Any) -> bool:
    """Whether a user's limit is `math.inf`."""
    return isinstance(limit, float | np.floating) and limit == math.inf


class Budget(Pytree):
    """The most generations (int32) and evaluations that a run may spend."""

    generations: Any
    evaluations: Counter

    @classmethod
    def of(
        cls,
        max_generations: Any,
        max_evaluations: Any,
        algorithm: Algorithm,
        num_bits: int,
        reserved: int = 0,
    ) -> Self:
        """Validate a user's limits, and let each tighten the other. Some may be `reserved`."""
        generations = checks.optional_integer("max_generations", max_generations)
        max_evaluations = ENDLESS if is_infinite(max_evaluations) else max_evaluations
        evaluations = checks.optional_integer("max_evaluations", max_evaluations)
        if generations is None and evaluations is None:
            evaluations = algorithm.default_evaluations(num_bits)
        evaluations = min(evaluations or ENDLESS, ENDLESS)
        if evaluations <= reserved:
            raise ValueError(
                f"recommend must be below the budget, {evaluations:,}, got {reserved:,}."
            )
        evaluations -= reserved * (evaluations < ENDLESS)
        size = algorithm.generation_size(num_bits)
        if size is not None and evaluations < size:
            raise ValueError(
                f"max_evaluations is {evaluations:,}, but one generation takes "
                f"{size:,}: raise it, or lower population_size."
            )
        generations = min(generations or INT32_MAX, evaluations // (size or 1), INT32_MAX)
        return cls(np.int32(generations), Counter.of(generations * size if size else evaluations))

    def share_spent(self, record: Record) -> Array:
        """Return how near a run is to its end, from 0 to 1."""
        generations = record.generations.astype(np.float32) / self.generations.astype(np.float32)
        return jnp.maximum(generations, record.evaluations.to_float() / self.evaluations.to_float())

    def remaining(self, record: Record) -> Array:
        """Return the evaluations left, as an int32 that saturates."""
        return (self.evaluations - record.evaluations).to_int32()

    def history_length(self, history: Any) -> int:
        """Return how many generations the `history` keyword asks for."""
        if isinstance(history, bool | np.bool_):
            return min(int(self.generations), DEFAULT_HISTORY) if history else 0
        return checks.optional_integer("history", history, minimum=0) or 0


class Target(Pytree):
    """A fitness `value` to stop at, if `enabled`. Both have the problem's batch shape."""

    value: Any
    enabled: Any

    @classmethod
    def of(cls, target: Any, problem: Problem) -> Self:
        """Validate a user's target. None is the known optimum, and infinity is no target."""
        if target is None:
            return cls(problem.optimum, problem.has_optimum)
        fitness_rules.require_one(problem.sense, "A target")
        traced = checks.is_traced(target)
        xp: Any = jnp if traced else np
        value, enabled = (_traced_target if traced else _host_target)(
            target, problem.dtype, problem.sense
        )
        if value.shape not in ((), problem.batch_shape):
            raise ValueError(
                f"target must be one number, or one for each instance, got shape {value.shape}."
            )
        return cls(*(xp.broadcast_to(array, problem.batch_shape) for array in (value, enabled)))

    def is_reached(self, best: Score, tolerance: Array) -> Array:
        """Whether the best point is feasible, and within `tolerance` of the target or beyond."""
        if best.sense == "max":
            return self.enabled & best.feasible & (best.fitness >= self.value - tolerance)
        return self.enabled & best.feasible & (best.fitness <= self.value + tolerance)


def _host_target(target: Any, dtype: np.dtype, sense: Sense) -> tuple[np.ndarray, np.ndarray]:
    """Convert with Python's exact arithmetic. A value beyond the dtype's best turns it off."""
    number = float if fitness_rules.is_float(dtype) else int
    info = jnp.finfo(dtype) if number is float else jnp.iinfo(dtype)
    low, high = number(info.min), number(info.max)

    def convert(value: float) -> tuple[Any, bool]:
        if value != value:
            raise ValueError("target is NaN. Use infinity for no target, or None for the optimum.")
        if abs(value) == math.inf or (value > high if sense == "max" else value < low):
            return np.zeros((), dtype), False
        if number is int:
            value = math.ceil(value) if sense == "max" else math.floor(value)
        return fitness_rules.convert("target", min(max(value, low), high), dtype, sense)[0], True

    targets = fitness_rules.host_numbers("target", target)
    pairs = [convert(value) for value in targets.ravel().tolist()]
    values, enabled = np.array([v for v, _ in pairs], dtype), np.array([e for _, e in pairs], bool)
    return values.reshape(targets.shape), enabled.reshape(targets.shape)


def _traced_target(target: Array, dtype: np.dtype, sense: Sense) -> tuple[Array, Array]:
    """As `_host_target`, with nothing to raise: NaN turns it off too."""
    if fitness_rules.is_float(dtype):
        return target.astype(dtype), jnp.isfinite(target.astype(dtype))
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if fitness_rules.is_float(target.dtype):
        target = target.astype(jax.dtypes.canonicalize_dtype(float))
        target = jnp.ceil(target) if sense == "max" else jnp.floor(target)
        within = target < float(high + 1) if sense == "max" else target >= float(low)
        return target.astype(dtype), within & jnp.isfinite(target)  # The cast saturates.
    own = np.iinfo(target.dtype)
    clipped = jnp.clip(
        target, own.dtype.type(max(low, own.min)), own.dtype.type(min(high, own.max))
    )
    return clipped.astype(dtype), target <= clipped if sense == "max" else target >= clipped
