"""Algorithms that evaluate as they go, and the meter that every evaluation passes through."""

import abc
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms.base import Algorithm, Allowance
from jaxeda.algorithms.state import Info, Record, State, first_best, mean_dtype
from jaxeda.bits import Packed, take_one
from jaxeda.bits.sampling import advance_key
from jaxeda.bits.scored import Scored
from jaxeda.problems import Problem


class Meter(Pytree):
    """The account of a generation in progress.

    Attributes:
        best_bits, best: the run's best point so far.
        left, spent: int32, the evaluations still allowed and those made in this generation.
        to_best: the position among those of a new best point; 0 without one.
        valid, total: how many of them were valid, and the sum of their fitness.
    """

    best_bits: Array
    best: Score
    left: Array
    spent: Array
    to_best: Array
    valid: Array
    total: Array

    @classmethod
    def open(cls, record: Record, allowed: Array) -> Self:
        """Start a generation."""
        zero, total = jnp.int32(0), jnp.zeros((), mean_dtype(record.best.fitness.dtype))
        return cls(record.best_bits, record.best, allowed, zero, zero, zero, total)

    def close(self, record: Record) -> tuple[Record, Info]:
        """Add the generation to `record`."""
        record = record.extended(
            self.best_bits, self.best, self.to_best, self.spent, self.spent - self.valid
        )
        return record, record.info().replace(
            mean_fitness=self.total / self.valid.astype(self.total.dtype)
        )

    def paused(self, unless: Array) -> Self:
        """Return a meter that allows nothing, `unless` the run is to go on."""
        return self.replace(left=jnp.where(unless, self.left, 0))


Evaluate = Callable[[Meter, Packed, Array], tuple[Meter, Scored]]
"""`evaluate(meter, points, wanted)` scores the `wanted` points, in order, while the meter allows.

The others get the scores of empty places: no value that was not counted reaches the search.
"""


class SearchMemory(Pytree):
    """The points to evaluate first, if any, and whatever the `search` keeps."""

    starts: Packed | None
    search: Any


class Metered(Algorithm):
    """An algorithm whose next point depends on the last. It takes any budget, and never converges.

    It stops within a generation on reaching the target or the budget.
    """

    @abc.abstractmethod
    def begin(self, key: Array, record: Record) -> tuple[Any, Any]:
        """Return the first `params`, and what the search keeps."""

    @abc.abstractmethod
    def search(
        self, key: Array, state: State, meter: Meter, evaluate: Evaluate
    ) -> tuple[Any, Any, Meter]:
        """Run a generation of at least one evaluation. Returns those two again, and the meter."""

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        params, search = self.begin(key, record)
        return State(params, record, SearchMemory(starts, search))

    def advance(
        self, key: Array, state: State, problem: Problem, allowance: Allowance
    ) -> tuple[State, Info]:
        def evaluate(meter: Meter, points: Packed, wanted: Array) -> tuple[Meter, Scored]:
            return _evaluate(key, problem, allowance, meter, points, wanted)

        meter, starts = Meter.open(state.record, allowance.evaluations), state.memory.starts
        if starts is not None:
            is_first = state.generations == 0
            meter = when(is_first, lambda meter: evaluate(meter, starts, is_first)[0], meter)
        params, search, meter = self.search(key, state, meter, evaluate)
        record, info = meter.close(state.record)
        return State(params, record, SearchMemory(starts, search)), info

    def generation_size(self, num_bits: int) -> None:
        return None

    def default_evaluations(self, num_bits: int) -> int:
        return 4000 * num_bits

    def has_converged(self, state: State) -> Array:
        return jnp.bool_(False)


def _evaluate(
    key: Array, problem: Problem, allowance: Allowance, meter: Meter, points: Packed, wanted: Array
) -> tuple[Meter, Scored]:
    wanted = jnp.broadcast_to(wanted, points.size)
    positions = _running_count(wanted)
    counted = wanted & (positions <= meter.left)
    scored = problem.assess(advance_key(key, meter.spent), points, counted)
    nothing = Score.nothing((), problem.dtype, problem.sense, problem.constrained)
    score = choose(counted, scored.score, nothing)

    first, count = first_best(score), jnp.minimum(positions[-1], meter.left)
    new = take_one(scored.points, first), score.take(first), meter.spent + positions[first]
    improved = new[1].valid & new[1].beats(meter.best)
    best_bits, best, to_best = choose(improved, new, (meter.best_bits, meter.best, meter.to_best))
    meter = Meter(
        best_bits,
        best,
        jnp.where((to_best > 0) & allowance.is_reached(best), 0, meter.left - count),
        meter.spent + count,
        to_best,
        meter.valid + score.valid.sum(dtype=jnp.int32),
        meter.total + jnp.sum(score.fitness.astype(meter.total.dtype), where=score.valid),
    )
    return meter, Scored(scored.points, score)


def _running_count(flags: Array) -> Array:
    """As `cumsum`, in one kernel for a few."""
    if len(flags) > 32:
        return jnp.cumsum(flags, dtype=jnp.int32)
    return jnp.sum(flags[:, None] & np.tri(len(flags), dtype=bool).T, 0, dtype=jnp.int32)
