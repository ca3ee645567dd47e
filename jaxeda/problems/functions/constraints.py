"""Users' own constraints, in JAX, on any problem."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.jit import bounded_jit
from jaxeda._core.precision import in_mode, x64_mode
from jaxeda._core.score import total_violation
from jaxeda.bits import Packed, materialise, pack, unpack
from jaxeda.bits.scored import Gradients, Scored
from jaxeda.bits.tiles import map_tiles
from jaxeda.problems.base import Problem, check_problem
from jaxeda.problems.combinators import stack
from jaxeda.problems.functions.arguments import argument, argument_shape, decoded
from jaxeda.problems.functions.probes import can_try, sample_bits, with_precision
from jaxeda.problems.functions.tracing import Traced, check_args, check_function, trace
from jaxeda.problems.wrappers import Hidden, Wrapper
from jaxeda.spaces.encoding import labelled
from jaxeda.spaces.frames import records


class Constrained(Wrapper, tag="Constrained"):
    """See `constrain`. `measure` and `repair` each take a point and `args`."""

    args: tuple[Any, ...]
    measure: Traced | None
    repair: Traced | None

    def hide(self, points: Packed) -> Hidden:
        if (repair := self.repair) is not None:
            points = materialise(pack(jax.vmap(lambda x: repair(x, self.args))(unpack(points))))
        if self.measure is None:
            return Hidden(points, lambda scored: scored)
        if not self.spares_calls or self.inner.repairs:
            return Hidden(points, lambda scored: _violated(scored, self._measured(scored.points)))
        violation = self._measured(points)
        return Hidden(points, lambda scored: _violated(scored, violation, True), violation == 0)

    def differentiate(self, key: Array, points: Packed) -> Scored:
        hidden = self.hide(points)
        scored = hidden.reveal(self.inner.differentiate(key, hidden.points))
        if self.measure is None:
            return scored
        x, (fitness, inner) = argument(self, unpack(scored.points)), cast(Any, scored.gradients)
        own = jnp.float32(jax.vmap(jax.grad(self.measure), (0, None))(x, self.args))
        return scored.replace(gradients=Gradients(fitness, own if inner is None else own + inner))

    def _measured(self, points: Packed) -> Array:
        def of_bits(bits: Array, _: Array) -> Array:
            return cast(Traced, self.measure)(argument(self, bits), self.args)

        return map_tiles(jax.vmap(of_bits, (1, 0)), points).astype(np.float32)

    def _error_at(self, value: Array) -> Array | float:
        return self.inner._error_at(value) if self.repair is None else np.inf

    def working_bytes(self, size: int) -> int:
        copies = 1 if self.repair is None else 8
        return self.inner.working_bytes(size) + copies * self.num_bits * size


def _violated(scored: Scored, violation: Array, spared: bool = False) -> Scored:
    """Add a `violation`. If points with one were spared, the inner problem has none for them."""
    if (inner := scored.score.violation) is not None:
        violation += jnp.where(spared & (violation > 0), 0, inner)
    return scored.replace(score=scored.score.replace(violation=materialise(violation)))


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
            the others by the sum of what is above 0. A Python objective is not called at those.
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
    args, point = check_args(args), argument_shape(problem.space, False)

    def traced(name: str, function: Any, tidy: Callable[[Any], Array], x: Any) -> tuple[Any, bool]:
        if function is None:
            return None, False
        check_function(name, function)

        def on_point(x: Array, args: tuple[Any, ...]) -> Array:
            return tidy(function(decoded(problem.encoding, x), *args))

        return trace(name, on_point, x, args)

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

    measured = argument_shape(problem.space, problem.differentiable)
    measure, is_measure_wide = traced("violation", violation, as_violation, measured)
    repaired, is_repair_wide = traced("repair", repair, as_point, point)
    wrapped = Constrained.around(problem, args, measure, repaired).replace(
        constrained=problem.constrained or bool(measure),
        repairs=problem.repairs or bool(repaired),
        needs_x64=problem.needs_x64 or is_measure_wide or is_repair_wide,
    )
    if repaired and can_try(wrapped):
        _try_repair(wrapped, repair, args)
    return with_precision(wrapped.without_optimum())


def _try_repair(problem: Problem, repair: Any, args: tuple[Any, ...]) -> None:
    """Refuse one that returns what is no point, which a compiled program could not report."""
    encoding = labelled(problem.num_bits, problem.encoding, None)

    def of_all(bits: Array, args: tuple[Any, ...]) -> Any:
        return jax.vmap(lambda x: repair(decoded(problem.encoding, x), *args))(bits)

    with x64_mode(problem.needs_x64), jax.core.eval_context():
        points = jax.device_get(bounded_jit(of_all, 0)(sample_bits(problem.space), in_mode(args)))
    if encoding.names and isinstance(points, dict):
        points = records(points)
    try:
        encoding.to_positions(points)
    except ValueError as error:
        raise ValueError(f"repair must return a point of the problem. {error}") from None
