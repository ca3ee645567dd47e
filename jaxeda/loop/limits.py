"""When a run stops: its budget and its target, as arrays, so that new values compile nothing."""

import math
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.counter import INT32_MAX, Counter
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.pytree import Pytree, static
from jaxeda.algorithms import Algorithm, State
from jaxeda.algorithms.state import Record
from jaxeda.problems import Problem
from jaxeda.spaces import Context

ENDLESS = 2**63 - 1
_DEFAULT_GENERATIONS, EVALUATIONS_PER_BIT = 100, 4000

DEFAULT_HISTORY = 1000
"""The most generations that `history=True` keeps."""


def is_infinite(limit: object) -> bool:
    """Whether a user's limit is `math.inf`."""
    return isinstance(limit, float | np.floating) and limit == math.inf


def default_evaluations(algorithm: Algorithm, context: Context) -> int:
    """Return the budget of a run that is given none."""
    sizes = algorithm.sizes(context)
    if algorithm.is_phased:
        return sizes.default_evaluations or EVALUATIONS_PER_BIT * context.num_bits
    return sizes.default_evaluations or _DEFAULT_GENERATIONS * sizes.rows


def population_size(algorithm: Algorithm, context: Context) -> int | None:
    """Return the size of a generation, or None if that varies."""
    return None if algorithm.is_phased else algorithm.sizes(context).rows


class Budget(Pytree):
    """The most generations and evaluations that a run may spend, and the `size` of a generation."""

    generations: Array | np.int32
    evaluations: Counter
    size: Array | int = 1

    @classmethod
    def of(
        cls,
        max_generations: int | None,
        max_evaluations: float | None,
        algorithm: Algorithm,
        context: Context,
        reserved: int = 0,
    ) -> Self:
        """Validate a user's limits, and let each tighten the other. `reserved` is left out."""
        generations = checks.optional_integer("max_generations", max_generations)
        max_evaluations = ENDLESS if is_infinite(max_evaluations) else max_evaluations
        evaluations = checks.optional_integer("max_evaluations", max_evaluations)
        if generations is None and evaluations is None:
            evaluations = default_evaluations(algorithm, context)
        evaluations = min(evaluations or ENDLESS, ENDLESS)
        if evaluations <= reserved:
            raise ValueError(
                f"recommend must be below the budget, {evaluations:,}, got {reserved:,}."
            )
        evaluations -= reserved * (evaluations < ENDLESS)
        size = population_size(algorithm, context)
        if size is not None and evaluations < size:
            raise ValueError(
                f"max_evaluations is {evaluations:,}, but one generation takes "
                f"{size:,}: raise it, or lower population_size."
            )
        generations = min(generations or INT32_MAX, evaluations // (size or 1), INT32_MAX)
        if size and not reserved:  # An earlier race counts as evaluations, but as no generation.
            evaluations = generations * size
        return cls(np.int32(generations), Counter.of(evaluations), size or 1)

    def share_spent(self, record: Record) -> Array:
        """Return how near a run is to its end, from 0 to 1."""
        generations = record.generations.astype(np.float32) / self.generations.astype(np.float32)
        return jnp.maximum(generations, record.evaluations.to_float() / self.evaluations.to_float())

    def remaining(self, record: Record) -> Array:
        """Return the evaluations left, as an int32 that saturates at both ends."""
        left = self.evaluations - record.evaluations
        return jnp.where(left.high < np.uint32(2**31), left.to_int32(), 0)

    def history_length(self, history: int | bool, is_tracked: bool) -> int:
        """Return how many generations the `history` keyword asks for. `track` implies True."""
        whole = min(int(self.generations), DEFAULT_HISTORY)
        if isinstance(history, bool | np.bool_):
            history = whole if history else 0
        return checks.optional_integer("history", history, minimum=0) or whole * is_tracked


class Target(Pytree):
    """A fitness `value` to stop at, if `enabled`. Both have the problem's batch shape.

    If the fitness `is_noisy`, no single value reaches it.
    """

    value: Array
    enabled: Array
    is_noisy: bool = static(default=False)

    @classmethod
    def of(cls, target: ArrayLike | None, problem: Problem) -> Self:
        """Validate a user's target. None is the known optimum, and infinity is no target."""
        if target is None:
            return cls(problem.optimum, problem.has_optimum, problem.noisy)
        fitness_rules.require_one(problem.sense, "A target")
        traced = checks.is_traced(target)
        xp: ModuleType = jnp if traced else np
        convert: Any = _traced_target if traced else _host_target
        value, enabled = convert(target, problem.dtype, problem.sense)
        if value.shape not in ((), problem.batch_shape):
            raise ValueError(
                f"target must be one number, or one for each instance, got shape {value.shape}."
            )
        value, enabled = (xp.broadcast_to(array, problem.batch_shape) for array in (value, enabled))
        return cls(value, enabled, problem.noisy)

    @property
    def stops(self) -> Array:
        """Whether a run ends on reaching it."""
        return self.enabled & (not self.is_noisy)


class Limits(Pytree):
    """What ends a member's work. Unless it `is_search`, only its counts enter the record."""

    budget: Budget
    target: Target
    tolerance: Array
    is_search: bool = static(default=True)

    def is_reached(self, record: Record) -> Array:
        """Whether the best point is feasible, and within the tolerance of the target or beyond."""
        best = record.best
        if best.others is not None or self.target.is_noisy:
            return jnp.bool_(False)
        return best.feasible & self.is_met(best.fitness, best.sense)

    def is_met(self, fitness: Array, sense: Sense) -> Array:
        """Whether there is a target, and `fitness` is within its tolerance or beyond."""
        value, enabled = self.target.value, self.target.enabled
        if sense == "max":
            return enabled & (fitness >= value - self.tolerance)
        return enabled & (fitness <= value + self.tolerance)

    def has_ended(self, algorithm: Algorithm, state: State) -> Array:
        """Whether a search is over, whatever its budget."""
        return self.is_reached(state.record) | has_converged(algorithm, state)

    def allow(self, algorithm: Algorithm, state: State) -> Array:
        """Whether a search may evaluate more: in the generation under way, or in another."""
        left = self.budget.remaining(state.record)
        may_open = state.generations < self.budget.generations
        if algorithm.is_phased:
            has_budget = (may_open | ~state.memory.is_idle) & (left > 0)
        else:
            has_budget = may_open & (left >= self.budget.size)
        return has_budget & ~self.has_ended(algorithm, state)


def has_converged(algorithm: Algorithm, state: State) -> Array:
    """Whether no later generation can find anything new."""
    return state.record.is_exhausted | algorithm.status(state).converged


def _host_target(target: ArrayLike, dtype: np.dtype, sense: Sense) -> tuple[np.ndarray, np.ndarray]:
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
    low, high = own.dtype.type(max(low, own.min)), own.dtype.type(min(high, own.max))
    clipped = jnp.clip(target, low, high)
    return clipped.astype(dtype), target <= clipped if sense == "max" else target >= clipped
