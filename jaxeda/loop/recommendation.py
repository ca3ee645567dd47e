"""`recommend=k`: once the search has ended, a race joins the run as its last member."""

import math
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.counter import Counter
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.lockstep import choose
from jaxeda.algorithms import Algorithm, State
from jaxeda.algorithms.archive import Archive
from jaxeda.algorithms.cursor import STARTS
from jaxeda.algorithms.portfolio import Portfolio
from jaxeda.algorithms.search import racing
from jaxeda.algorithms.turns import member_state, with_member_state
from jaxeda.loop.limits import ENDLESS, Budget, Limits
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress
from jaxeda.loop.result import Result, Status
from jaxeda.problems.base import Problem, check_problem
from jaxeda.spaces import Context

_SEARCH, _RACE = range(2)
_SURE = 3  # Standard errors by which an estimate must pass the target.


def make_plan(
    problem: Problem, algorithm: Algorithm, recommend: int | None = None, **options: Any
) -> Plan:
    """As `Plan.of`, with the keyword `recommend` too."""
    if (reserved := checks.optional_integer("recommend", recommend, 1, 2**30)) is None:
        return Plan.of(problem, algorithm, **options)
    fitness_rules.require_one(check_problem(problem).sense, "recommend")
    if not problem.noisy:
        raise ValueError("recommend is for a problem made with noisy=True.")
    if options.get("target") is None:  # No estimate surely passes the optimum.
        options["target"] = math.inf
    return RacingPlan.of(problem, algorithm, reserved=reserved, **options)


class SearchThenRace(Portfolio):
    """The `search` has every turn that its `limits` allow, and the `race` the rest."""

    search: Algorithm
    race: racing.Race
    limits: Limits

    def members(self, context: Context) -> list[Algorithm]:
        return [self.search, self.race]

    def turn(self, context: Context, state: State) -> Array:
        is_searching = self.limits.allow(self.search, member_state(state, _SEARCH))
        return jnp.where(is_searching, _SEARCH, _RACE).astype(jnp.int32)


class RacingPlan(Plan):
    """A plan whose `reserved` evaluations go to a race, which adds only to the run's counts."""

    @property
    def schedule(self) -> SearchThenRace:
        return SearchThenRace(self.algorithm, racing.Race(self.reserved), self.limits)

    def limits_for(self, member: Algorithm) -> Limits:
        """The race ends by itself, after exactly the reserved evaluations, and has no target."""
        if not isinstance(member, racing.Race):
            return self.limits
        endless, never = Budget(np.int32(0), Counter.of(ENDLESS)), np.False_
        return Limits(endless, self.target.replace(enabled=never), self.problem.tolerance, False)

    def progress_from(self, state: State) -> Progress:
        """Under noise, a batch that was cut short is evaluated afresh if the budget grows."""
        return super().progress_from(state).replace(recorded=None, paid=None)

    def resumed(self, state: State) -> State:
        """A search that goes on needs a new race. If it cannot, the winner gets what is new."""
        own = member_state(state, _RACE)
        cursor, with_race = own.memory, self.budget.evaluations + self.reserved
        left = jnp.minimum((with_race - state.record.evaluations).to_int32(), self.reserved)
        left *= state.generations < self.budget.generations
        longer = choose(cursor.is_idle, cursor.enter(racing.MEASURING, left, cursor.search), cursor)
        cursor = choose(self.is_searching(state), cursor.enter(STARTS, 0, cursor.search), longer)
        return with_member_state(state, _RACE, own.replace(memory=cursor))

    def goes_on(self, state: State) -> Array:
        return ~member_state(state, _RACE).memory.is_idle

    def is_searching(self, state: State) -> Array:
        return self.schedule.turn(self.context, state) == _SEARCH

    def search_state(self, state: State) -> State:
        return member_state(state, _SEARCH)

    def conclude(self, progress: Progress) -> Result:
        bits, fitness, error = racing.verdict(member_state(progress.state, _RACE).memory)
        result, sense = super().conclude(progress), self.context.sense
        at_worst = fitness + (-_SURE if sense == "max" else _SURE) * error
        is_feasible = ~member_state(progress.state, _RACE).memory.search.is_out[0]
        success = is_feasible & self.limits.is_met(at_worst, cast(Sense, sense))
        return result.replace(
            recommended_bits=bits,
            recommended_fitness=fitness,
            recommended_error=error,
            success=success,
            status=jnp.where(success, Status.TARGET, result.status).astype(jnp.int32),
        )

    def _empty_archive(self) -> Archive:
        members = self.context.empty_batch(max(self.keep_best, racing.LUCKY))
        return Archive(members, jnp.full(self.context.num_bits, 0.5, jnp.float32), is_noisy=True)
