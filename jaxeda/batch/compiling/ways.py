"""Whether a job is stepped, and for how long. That depends on the call alone, never on a clock."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxeda._core.counter import INT32_MAX
from jaxeda.algorithms.portfolio import Portfolio
from jaxeda.loop.plan import Plan

NEVER = INT32_MAX

# Costs are rough nanoseconds on one core.
_SHORT_JOB = 1e9
_PATIENCE = 4  # Runs change over once they have cost so many short jobs.
_STEP = 10_000  # For each run, whatever its batch.
_MOST_RUNS = 256
_CAPACITY_RATIO, _MOST_SPARE = 4, 1024
_MOST_PADDED_BITS = 2**23  # Beyond, spare rows would take memory that matters.


class Stepping(NamedTuple):
    """How a job is stepped.

    Attributes:
        evaluations: after so many, or `NEVER`, a run goes on in the fused program.
        capacity: for the population.
        members: those to compile at once. The others wait until it is their turn.
    """

    evaluations: int
    capacity: int
    members: Sequence[int]


def choose_stepping(
    plan: Plan, devices: list[jax.Device], num_runs: int, is_timed: bool, largest: int = 0
) -> Stepping | None:
    """Return how a job starts stepped, or None if it is fused throughout.

    An accelerator would wait for the host at each step, and a job that `is_timed` wants all its
    speed. A sweep that will reach the `largest` population has more to gain from stepping, and
    shares that one's capacity if this is cheap.
    """
    rows = plan.algorithm.sizes(plan.context).rows
    likely, capacity = _likely_evaluations(plan, rows), _capacity(plan, rows)
    short_job = _SHORT_JOB * (_PATIENCE if largest else 1)

    def affordable(capacity: int) -> float:
        """Return the evaluations of each run that make a short job."""
        batch = plan.at_capacity(capacity).algorithm.sizes(plan.context).rows
        return short_job / num_runs * rows / (_STEP + _model_cost(plan) + batch * _point_cost(plan))

    if plan.problem.calls_python:
        members = range(len(plan.members)) if is_timed else _likely_members(plan, likely)
        return Stepping(NEVER, capacity, members)
    is_one_cpu = len(devices) == 1 and devices[0].platform == "cpu"
    if not is_one_cpu or is_timed or num_runs > _MOST_RUNS:
        return None
    if likely > (short := affordable(capacity)):
        return None
    evaluations = int(min(_PATIENCE * short, NEVER - 1))
    if largest > capacity and likely <= affordable(shared := _capacity(plan, largest)):
        capacity = shared
    return Stepping(evaluations, capacity, _likely_members(plan, likely))


def _point_cost(plan: Plan) -> float:
    return plan.problem.num_bits * plan.algorithm._cost_per_bit


def _model_cost(plan: Plan) -> float:
    """Learning a model of pairs may pass n times over its table, whatever the population."""
    n, algorithm = plan.problem.num_bits, plan.algorithm
    has_pairs = not algorithm.is_phased and algorithm.sizes(plan.context).working_bytes >= n**2
    return has_pairs * n**3 / 8


def _capacity(plan: Plan, population_size: int) -> int:
    """Round up to a power of four, and to as many points as cost no more than a step."""
    if population_size * plan.problem.num_bits > _MOST_PADDED_BITS:
        return population_size
    least = max(population_size, min(_STEP / _point_cost(plan), _MOST_SPARE))
    return _CAPACITY_RATIO ** math.ceil(math.log(least - 0.5, _CAPACITY_RATIO))


def _likely_evaluations(plan: Plan, rows: int) -> float:
    """Guess a run's length on n bits.

    A phased generation tries some 40 n points, and a target takes 2 n^2. Others take n generations.
    """
    n, budget, is_phased = plan.problem.num_bits, plan.budget, plan.algorithm.is_phased
    to_target = (2 * n**2 if is_phased else n * rows) if np.all(plan.target.stops) else math.inf
    generation = 40.0 * n if is_phased else rows
    budgeted = min(float(budget.evaluations.to_int()), generation * int(budget.generations))
    return min(budgeted, to_target) + plan.reserved


def _likely_members(plan: Plan, evaluations: float) -> list[int]:
    """Return the members that a run will probably reach."""
    algorithm = plan.algorithm
    firsts = algorithm.first_turns(plan.context) if isinstance(algorithm, Portfolio) else []
    late = {index for index, first in enumerate(firsts) if index and first >= evaluations}
    return [index for index in range(len(plan.members)) if index not in late]
