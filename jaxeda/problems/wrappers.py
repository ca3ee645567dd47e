"""Problems that change points on their way to an inner problem, or scores on their way back."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array

from jaxeda._core.fitness_rules import Sense
from jaxeda.bits import Packed
from jaxeda.bits.scored import Scored
from jaxeda.problems.base import Problem, aligned
from jaxeda.problems.functions.host_objective import HostObjective


class Hidden(NamedTuple):
    """The `points` that an inner problem evaluates, and what makes the outer's scores of its.

    Attributes:
        worth: bool `[]` or `[size]`: those for which a Python function is to be called.
    """

    points: Packed
    reveal: Callable[[Scored], Scored]
    worth: Array | np.bool_ = np.True_


class Wrapper(Problem):
    """A problem that has an `inner` one evaluate its points."""

    inner: Problem

    @classmethod
    def around(cls, inner: Problem, *fields: Any) -> Self:
        """Build one with the `fields` of the subclass, and the common ones of `inner`."""
        common = {field.name: getattr(inner, field.name) for field in dataclasses.fields(Problem)}
        return cls(inner.anonymous().replace(needs_x64=False), *fields, **common)

    def hide(self, points: Packed) -> Hidden:
        """Return the points as `inner` sees them."""
        raise NotImplementedError

    def assess(self, key: Array, points: Packed, counted: Array) -> Scored:
        problem, hidden = unwrapped(self, points)
        return hidden.reveal(problem.assess(key, hidden.points, counted & hidden.worth))

    def screen(self, points: Packed, due: Array) -> Scored:
        problem, hidden = unwrapped(self, points)
        return hidden.reveal(problem.screen(hidden.points, due & hidden.worth))

    @property
    def host_objectives(self) -> Sequence[HostObjective]:
        return self.inner.host_objectives

    def with_sense(self, sense: Sense | None) -> Self:
        return super().with_sense(sense).replace(inner=self.inner.with_sense(sense))

    def unsparing(self) -> Self:
        return super().unsparing().replace(inner=self.inner.unsparing())

    def _error_at(self, value: Array) -> Array | float:
        return self.inner._error_at(value)

    def _tolerance_at(self, target: Array, tolerance: Array) -> Array:
        return self.inner._tolerance_at(target, tolerance)

    def working_bytes(self, size: int) -> int:
        return self.inner.working_bytes(size) + self.num_bits * size // 4

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        inners = aligned([problem.inner for problem in problems])
        return [p.replace(inner=inner) for p, inner in zip(problems, inners, strict=True)]


def unwrapped(problem: Problem, points: Packed) -> tuple[Problem, Hidden]:
    """Return the problem inside all wrappers, and the points as it sees them."""
    if not isinstance(problem, Wrapper):
        return problem, Hidden(points, lambda scored: scored)
    outer = problem.hide(points)
    problem, inner = unwrapped(problem.inner, outer.points)
    worth = outer.worth & inner.worth
    return problem, Hidden(inner.points, lambda scored: outer.reveal(inner.reveal(scored)), worth)
