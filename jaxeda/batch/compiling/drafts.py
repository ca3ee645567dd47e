"""Which jobs start on drafts, and which give the same bits however they are compiled."""

import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jaxeda.algorithms.portfolio import Portfolio
from jaxeda.bits.scored import Scored
from jaxeda.loop.plan import Plan

_SMALL_JOB = 2e7  # Evaluations times bits.
# What these do to floats is the same however it is compiled.
_EXACT = re.compile(
    "bitcast_convert_type|broadcast_in_dim|concatenate|convert_element_type|copy.*|gather|max|min"
    "|dynamic_(update_)?slice|neg|optimization_barrier|pad|pure_callback|reshape|select_n"
    "|slice|squeeze|transpose"
)


def is_small(plan: Plan, num_runs: int) -> bool:
    """Whether a job may well be over before the optimised program would have compiled."""
    work = num_runs * _likely_evaluations(plan) * plan.problem.num_bits
    return plan.algorithm.is_phased and not plan.reserved and work <= _SMALL_JOB


def _likely_evaluations(plan: Plan) -> float:
    """Guess a run's length: a generation tries some 40 points a bit, and a target takes 2 n^2."""
    n, budget = plan.problem.num_bits, plan.budget
    to_target = 2 * n**2 if np.all(plan.target.enabled) else math.inf
    return min(float(budget.evaluations.to_int()), 40.0 * n * int(budget.generations), to_target)


def likely_members(plan: Plan) -> list[int | None]:
    """Return the members that a run will probably reach."""
    if not isinstance(plan.algorithm, Portfolio):
        return [0]
    starts = plan.algorithm.first_turns(plan.context)
    return [index for index, start in enumerate(starts) if start < _likely_evaluations(plan)]


def rounds_alike(plan: Plan) -> bool:
    """Whether no result can depend on how floats are added up, or on fused multiplications."""
    is_exact = vars(type(plan.algorithm)).get("_is_exact")
    if plan.history_capacity or isinstance(plan.problem.sense, tuple) or not is_exact:
        return False
    return not any(
        jnp.issubdtype(getattr(result.aval, "dtype", int), jnp.inexact)
        for equation in equations(_assess.trace(plan).jaxpr.jaxpr, set())
        if not _EXACT.fullmatch(equation.primitive.name)
        for result in equation.outvars
    )


@jax.jit
def _assess(plan: Plan) -> Scored:
    problem = plan.instance(jnp.uint32(0)).problem
    points = plan.context.empty_batch(plan.algorithm.sizes(plan.context).rows).points
    return problem.assess(jax.random.key(0), points, jnp.ones(points.size, bool))


def equations(jaxpr: Jaxpr, seen: set[int]) -> Iterator[JaxprEqn]:
    """Yield the operations, with those inside loops, branches and calls in place of these."""
    seen.add(id(jaxpr))
    for equation in jaxpr.eqns:
        held = jax.tree.leaves(list(equation.params.values()))
        inner: list[Any] = [
            getattr(x, "jaxpr", x) for x in held if isinstance(x, Jaxpr | ClosedJaxpr)
        ]
        if not inner:
            yield equation
        for each in inner:
            yield from equations(each, seen) if id(each) not in seen else ()
