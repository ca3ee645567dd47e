"""Users' own constraints, in JAX, on any problem."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.score import total_violation
from jaxeda.bits import Packed, materialise, pack, unpack
from jaxeda.bits.scored import Scored
from jaxeda.bits.tiles import map_tiles
from jaxeda.problems.base import Problem, Reveal, Wrapper, check_problem
from jaxeda.problems.combinators import stack
from jaxeda.problems.functions.tracing import Traced, check_args, check_function
from jaxeda.spaces import Encoding


class Constrained(Wrapper, tag="Constrained"):
    """See `constrain`. `measure` and `repair` each take a point and `args`."""

    args: tuple[Any, ...]
    measure: Traced | None
    repair: Traced | None

    def hide(self, points: Packed) -> tuple[Packed, Reveal]:
        if (repair := self.repair) is not None:
            points = materialise(pack(jax.vmap(lambda x: repair(x, self.args))(unpack(points))))
        return points, self._measured

    def _measured(self, scored: Scored) -> Scored:
        if (measure := self.measure) is None:
            return scored
        violation = map_tiles(jax.vmap(lambda x, _: measure(x, self.args), (1, 0)), scored.points)
        if scored.score.violation is not None:
            violation += scored.score.violation
        return scored.replace(score=scored.score.replace(violation=materialise(violation)))

    def working_bytes(self, size: int) -> int:
        copies = 1 if self.repair is None else 8
        return self.inner.working_bytes(size) + copies * self.num_bits * size


def constrain(
    problem: Problem,
    violation: Callable[..., Any] | None = None,
    repair: Callable[..., Any] | None = None,
    args: tuple[Any, ...] = (),
) -> Problem:
    """Add constraints, written in JAX, to any problem. Its optimum is then no longer known.

    Args:
        problem: one instance or a stack.
        violation: `violation(x, *args)` gives a number, or an array with one for each constraint.
            A point is feasible where none is above 0 (or True). Feasible points rank first, and
            the others by the sum of what is above 0.
        repair: `repair(x, *args)` gives the point that is evaluated, learned from and reported in
            place of x. It should leave a repaired point as it is.
        args: arrays, or pytrees of them.

    >>> from jaxeda.problems import onemax
    >>> constrain(onemax(4), lambda x: x.sum() - 2).violation([[1, 0, 0, 0], [1, 1, 1, 0]]).tolist()
    [0.0, 1.0]
    """
    if check_problem(problem).batch_shape:
        return stack(constrain(instance, violation, repair, args) for instance in problem)
    if violation is None and repair is None:
        return problem
    args, point = check_args(args), jax.ShapeDtypeStruct((problem.num_bits,), np.int32)

    def trace(name: str, function: Any, tidy: Callable[[Any], Array]) -> Traced | None:
        if function is None:
            return None
        check_function(name, function)

        def on_bits(x: Array, args: tuple[Any, ...]) -> Array:
            return tidy(function(decoded(problem.encoding, x), *args))

        return Traced.of(name, on_bits, point, args)

    def as_violation(amounts: Any) -> Array:
        if amounts is None:
            raise TypeError("violation must return a number or an array, but it returned None.")
        return total_violation(jnp.ravel(jnp.asarray(amounts)))

    def as_point(bits: Any) -> Array:
        bits = bits if problem.encoding is None else problem.encoding.encode(bits)
        if np.shape(bits) != point.shape:
            raise TypeError(
                f"repair must return {point.shape[0]} bits, got shape {np.shape(bits)}."
            )
        return jnp.asarray(bits) != 0

    measure = trace("violation", violation, as_violation)
    repaired = trace("repair", repair, as_point)
    wrapped = Constrained.around(problem, args, measure, repaired).without_optimum()
    constrained, repairs = problem.constrained or bool(measure), problem.repairs or bool(repaired)
    return wrapped.replace(constrained=constrained, repairs=repairs)


def decoded(encoding: Encoding | None, bits: Array) -> Any:
    """Return what a user's JAX function gets for one point's `bits`."""
    if encoding is None:
        return bits
    return encoding.from_positions(materialise(encoding.space.positions(bits)))
