"""Evaluating a few dozen points with and without x64, to see whether 32 bits serve a problem."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.jit import bounded_jit
from jaxeda._core.precision import is_wide, is_x64, x64_mode
from jaxeda._core.score import Score
from jaxeda.problems.base import Problem, score_bits
from jaxeda.problems.functions.tracing import Traced
from jaxeda.spaces import Space

COUNT, MOST_ANSWERS = 64, 16
_GROSS = 1e-3  # An error, as a share of the range of the values.
VISIBLE = 1e-5  # An error, as a share of the value itself.
_MANY = 1 / 8  # Of the points. A few may lie on a threshold, where any rounding tips them.
_NOISE = 1e-14  # The rounding of a sum in float64, as a share.


def sample_points(space: Space, count: int) -> np.ndarray:
    """Return positions `[count, V]`. Checkpoints hold their values, so they must never change."""
    rng = np.random.RandomState(0)  # NumPy has frozen its stream.
    if not space.is_product:
        return np.array([space.random_point(rng) for _ in range(count)])
    bits = [rng.rand(space.num_bits) < share for share in np.linspace(0, 1, count)]
    return space.positions(np.array(bits, np.int32))


def sample_bits(space: Space) -> np.ndarray:
    """Return int32 `[COUNT, num_bits]`: points from all first values to all last ones."""
    points = sample_points(space, COUNT)
    if space.is_product:
        points[-1] = np.array(space.counts) - 1
    return space.bits(points)


def with_precision(problem: Problem) -> Problem:
    """Mark a function that `needs_x64`: in 32 bits it overflows, or misjudges many points."""
    if not _is_rounded(problem):
        return problem
    narrow, wide = _both_ways(problem, sample_bits(problem.space))
    is_needed = _misjudges(narrow, wide).mean() > _MANY
    for rounded, exact in map(_without_markers, narrow.objectives, wide.objectives):
        if exact.dtype == np.int64 and np.any(abs(exact) > 2**62):
            raise ValueError(
                "The objective's whole values pass 2^62, and may have wrapped round. "
                "Use floats or, for a hash, uint32."
            )
        finite = exact[np.isfinite(exact)].astype(float)
        is_off = _differ(rounded, exact, _GROSS * np.ptp(finite) if len(finite) else 0)
        overflows = is_off & np.isfinite(exact) & (abs(exact.astype(float) - rounded) >= 2**31)
        is_misranked = _overtakes(rounded[:, None], exact[:, None], rounded, exact).any()
        is_needed |= overflows.any() and (is_misranked or exact.dtype.kind != "f")
        is_needed |= is_misranked and is_off.mean() > _MANY
    return problem.replace(needs_x64=bool(is_needed))


def may_be_rounded(problem: Problem, fitness: Any) -> bool:
    """Whether 64 bits could say otherwise of points with this `fitness` `[..., runs]`."""
    if not _is_rounded(problem):
        return False
    with np.errstate(invalid="ignore"):
        is_close = problem._error_at(fitness.T) <= VISIBLE * abs(fitness.T)
    return problem.constrained or not np.all(is_close & np.isfinite(fitness.T))


def answers_hold(problem: Problem, bits: np.ndarray) -> bool:
    """Whether 64 bits confirm what some runs found in 32: `bits` `[..., runs, n]`, the best first.

    Their values and feasibility must be true, and no neighbour that beats the first may have
    seemed no better, unless it gains next to nothing, as on the flat top of a smooth function.
    """
    count = bits.shape[-2]
    points = np.concatenate([bits, _neighbours(problem.space, bits[..., 0, :], COUNT - count)], -2)
    narrow, wide = _both_ways(problem, points)
    wrong = [_misjudges(narrow, wide)[..., :count]]
    senses = fitness_rules.each_sense(problem.sense)
    pairs = map(_without_markers, narrow.objectives, wide.objectives)
    for (rounded, exact), sense in zip(pairs, senses, strict=True):
        wrong.append(_differ(rounded, exact, VISIBLE * abs(exact))[..., :count])
        others, first = (rounded, exact), (rounded[..., :1], exact[..., :1])
        is_hidden = _overtakes(*others, *first) if sense == "max" else _overtakes(*first, *others)
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(abs(exact.astype(float) - exact[..., :1]), nan=np.inf)
        usual = np.quantile(gaps[..., count:], 0.25, -1, method="lower", keepdims=True)
        wrong.append(is_hidden & wide.feasible & (gaps >= _GROSS * usual))
    return not any(map(np.any, wrong))


def _is_rounded(problem: Problem) -> bool:
    """Whether it runs in 32 bits here, and holds all that it takes to run in 64."""
    is_narrow = not (is_x64() or problem.needs_x64 or problem.calls_python)
    has_wide_form = any(map(is_wide, jax.tree.leaves(problem))) or bool(_functions(problem))
    return is_narrow and has_wide_form and can_try(problem)


def can_try(problem: Problem) -> bool:
    """Whether its JAX functions can be called now, and at no cost to the user."""
    return all(each.is_pure for each in _functions(problem)) and not checks.has_tracers(problem)


def _functions(problem: Problem) -> list[Traced]:
    parts = jax.tree.leaves(problem, is_leaf=lambda part: isinstance(part, Traced))
    return [part for part in parts if isinstance(part, Traced)]


def _both_ways(problem: Problem, bits: np.ndarray) -> tuple[Score, Score]:
    """Score points in 32 bits and in 64, with one program that is quick to compile."""
    narrow = problem.for_program()
    with jax.core.eval_context():
        try:
            with x64_mode(True):
                return jax.device_get(_probe((narrow, problem.for_program()), bits))
        except (TypeError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
            return 2 * jax.device_get(_probe((narrow,), bits))  # This device lacks the 64 bits.


@functools.partial(bounded_jit, effort=0)
def _probe(problems: tuple[Problem, ...], bits: Array) -> tuple[Score, ...]:
    return tuple(score_bits(problem, bits, jax.random.key(0)) for problem in problems)


def _neighbours(space: Space, bits: np.ndarray, count: int) -> np.ndarray:
    """Return `[..., count, n]`: each point with one variable changed, or with two exchanged."""
    rng, counts, rows = np.random.RandomState(0), np.array(space.counts), np.arange(count)
    positions = np.repeat(space.positions(bits)[..., None, :], count, -2)
    first = np.resize(rng.permutation(len(counts)), count)
    one = positions[..., rows, first, None]
    partners = (positions != one) & (counts == counts[first, None])
    second = (partners * rng.randint(1, 256, partners.shape[-2:], np.uint8)).argmax(-1)[..., None]
    swaps = partners.any(-1, keepdims=True) & ((rows % 2 == 0) | (not space.is_product))[:, None]
    other = np.take_along_axis(positions, second, -1)
    np.put_along_axis(positions, second, np.where(swaps, one, other), -1)
    positions[..., rows, first] = np.where(swaps, other, (one + 1) % counts[first, None])[..., 0]
    return space.bits(positions)


def _without_markers(rounded: Any, exact: Any) -> tuple[np.ndarray, np.ndarray]:
    """Put 0 where both are their types' least or largest values, as after `nan_to_num`."""
    info: Any = jnp.finfo if fitness_rules.is_float(exact.dtype) else jnp.iinfo
    marks = [(x <= info(x.dtype).min) | (x >= info(x.dtype).max) for x in (rounded, exact)]
    return np.where(marks[0] & marks[1], 0, rounded), np.where(marks[0] & marks[1], 0, exact)


def _overtakes(rounded: Any, exact: Any, other_rounded: Any, other_exact: Any) -> np.ndarray:
    """Mark the values that truly exceed the others, but do not once they are rounded."""
    is_real = _differ(exact, other_exact, _NOISE * abs(exact))
    return is_real & (exact > other_exact) & ~(rounded > other_rounded)


def _differ(values: Any, exact: Any, allowed: Any) -> np.ndarray:
    """Mark the values that are further off than `allowed`; whole ones, if they are off at all."""
    if not fitness_rules.is_float(exact.dtype):
        return values != exact
    allowed = np.nan_to_num(np.asarray(allowed, float))
    return ~np.isclose(values.astype(float), exact.astype(float), 0, allowed, equal_nan=True)


def _misjudges(narrow: Score, wide: Score) -> np.ndarray:
    """Mark where the feasibility differs, unless by as little as 0.1 + 0.2 exceeds 0.3."""
    if narrow.violation is None or wide.violation is None:
        return np.zeros(wide.valid.shape, bool)
    noise = _NOISE * wide.violation.max(initial=1, where=np.isfinite(wide.violation))
    return np.not_equal(narrow.violation > 0, wide.violation > noise * (narrow.violation == 0))
