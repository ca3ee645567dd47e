"""What every problem is: a pytree of instance data that scores packed populations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules, precision
from jaxeda._core.fitness_rules import Sense, Senses
from jaxeda._core.precision import as_leaf
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import Score
from jaxeda.bits import Packed, materialise, pack
from jaxeda.bits.scored import Scored
from jaxeda.problems.energy import Coefficients
from jaxeda.problems.functions.host_objective import HostObjective
from jaxeda.spaces import Bits, Context, Encoding, Space
from jaxeda.spaces.base import MOST_LISTED
from jaxeda.spaces.encoding import ArrayEncoding, Labels, Points
from jaxeda.spaces.spins import point_encoding


class Problem(Pytree):
    """An objective over `num_bits` bits. Instance data are leaves, so instances share a program.

    Attributes:
        num_bits: the length of a point.
        sense: "max" or "min", or a tuple of them for several objectives.
        optimum: the best value if `has_optimum`, else zero. It has the fitness's widest dtype.
        has_optimum: whether the best value is known.
        tolerance: how far short of a target still counts as reaching it. Where weights are summed
            in floats, the default is the rounding of a good point's sum, and follows the target.
        labels: the name of each bit, if the problem came with names; else None.
        encoding: the `Encoding` of its points, or None if they are plain bits.
        spins: whether its points have -1 for a bit 0.
        constrained: whether a point can be infeasible.
        noisy: whether the fitness is random.
        differentiable: whether it has a gradient with respect to the point.
        repairs: whether it may evaluate other points than it is given.
        calls_python: whether evaluating calls a Python function.
        spares_calls: whether that function is not called at infeasible points.
        needs_x64: whether 32 bits would give wrong answers. `solve` and `evaluate` then use 64.
    """

    _: KW_ONLY
    num_bits: int = static()
    sense: Senses = static()
    optimum: Array
    has_optimum: Array
    tolerance: Array
    labels: Labels | None = static(default=None)
    encoding: Encoding | None = static(default=None)
    spins: bool = static(default=False)
    constrained: bool = static(default=False)
    noisy: bool = static(default=False)
    differentiable: bool = static(default=False)
    repairs: bool = static(default=False)
    calls_python: bool = static(default=False)
    spares_calls: bool = static(default=False)
    needs_x64: bool = static(default=False)

    def assess(self, key: Array, points: Packed, counted: Array) -> Scored:
        """Evaluate points for one instance. A subclass defines this, or just `score`.

        The values of points that are not `counted` (bool, `[]` or `[size]`) are thrown away, so
        only objectives with side effects need to look at it. Only noisy ones consume `key`.
        """
        violation = self.score_violation(points) if self.constrained else None
        fitness, violation = materialise((self.score(points), violation))
        return Scored(points, Score.of(fitness, self.sense, violation))

    def screen(self, points: Packed, due: Array) -> Scored:
        """As `assess`, for the violation of the points that are `due` alone. Nothing is counted."""
        if self.constrained:
            return self.assess(jax.random.key(0), points, jnp.bool_(False))
        return Scored(points, self.context.no_scores(points.size))

    def differentiate(self, key: Array, points: Packed) -> Scored:
        """As `assess`, with the `gradients` too, if it is `differentiable`."""
        raise NotImplementedError

    def score(self, points: Packed) -> Array:
        """Return one instance's fitness `[points.size]`."""
        raise NotImplementedError

    def score_violation(self, points: Packed) -> Array:
        """Return one instance's float32 violation `[points.size]`, if it is `constrained`."""
        raise NotImplementedError

    def coefficients(self) -> Coefficients | None:
        """Return one instance's coefficients, if it is known to be a sum of terms."""
        return None

    def evaluate(self, bits: Points, key: Array | None = None) -> Array:
        """Return the objective `[...]` of zeros and ones `[..., num_bits]`, feasible or not.

        A stack takes `[instances, ..., num_bits]`, or one point `[num_bits]` for all instances.
        A noisy problem needs a `key`. One with an `encoding` takes its points too.
        Values that take 64 bits come in NumPy, unless x64 is on.
        """
        if self.noisy and key is None and not self.calls_python:
            raise TypeError("This problem is noisy: call evaluate(bits, key).")
        return self._score_bits(bits, key).values

    def violation(self, bits: Points) -> Array:
        """As `evaluate`, giving how far each point is from feasible, in float32: 0 if it is."""
        score = self._score_bits(bits, None)
        if score.violation is None:
            return jnp.zeros(score.valid.shape, np.float32)
        return score.violation

    def _score_bits(self, bits: Points, key: Array | None) -> Score:
        if self.spins or self.encoding is not None:
            bits = self.point_encoding.as_bits("bits", bits)
        bits = checks.bits("bits", bits, self.num_bits)
        shape = self.batch_shape
        if bits.ndim == 1:
            bits = jnp.broadcast_to(bits, (*shape, self.num_bits))
        if bits.shape[:-1][: len(shape)] != shape:
            raise ValueError(
                f"bits for a stack of shape {shape} must start with those axes, got {bits.shape}."
            )
        if not bits.size:
            return Score.nothing(bits.shape[:-1], self.dtype, self.sense, self.constrained)
        key = jax.random.key(0) if key is None else checks.key(key)
        if not self.wants_x64() or checks.has_tracers((self, bits, key)):
            return _evaluate(self.for_program().unsparing(), bits, key)
        with precision.own_x64(), jax.core.eval_context():
            return jax.device_get(_evaluate(self.for_program().unsparing(), bits, key))

    def wants_x64(self, target: Any = None) -> bool:
        """Whether x64 is off, and the host should turn it on for this problem and `target`."""
        gains = self.needs_x64 or self.calls_python or self.rounds(target)
        return gains and not precision.is_x64()

    def rounds(self, target: Any) -> bool:
        """Whether a whole `target` would become another number in the present mode."""
        if target is None or checks.has_tracers(target) or precision.is_x64():
            return False
        numbers = fitness_rules.host_numbers("target", target)
        return precision.loses_whole_numbers(numbers, self.optimum.dtype)

    @property
    def host_objectives(self) -> Sequence[HostObjective]:
        """The Python functions that evaluating calls."""
        return ()

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the fitness."""
        dtype = self.optimum.dtype
        return dtype if self.needs_x64 else jax.dtypes.canonicalize_dtype(dtype)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """`()` for one instance, `(instances,)` for a stack."""
        return self.has_optimum.shape

    @property
    def space(self) -> Space:
        """What a point is, to an algorithm."""
        return Bits(self.num_bits) if self.encoding is None else self.encoding.space

    @property
    def point_encoding(self) -> Encoding:
        """That of the points which users give to it, and get from its results."""
        return point_encoding(self.num_bits, self.encoding, self.labels, self.spins)

    @property
    def context(self) -> Context:
        """What a black-box algorithm may know of it."""
        one_look_is_enough = self.encoding is not None and not (self.noisy or self.repairs)
        is_listed = one_look_is_enough and self.space.num_points <= MOST_LISTED
        return Context(self.space, self.sense, self.dtype, self.constrained, is_listed)

    def anonymous(self) -> Self:
        """Return it without users' names and values, so that new ones compile nothing."""
        encoding = self.encoding and ArrayEncoding(self.space)
        return self.replace(labels=None, spins=False, encoding=encoding)

    def require_precision(self) -> Self:
        """Return it, unless the present mode would make it wrong."""
        if self.needs_x64 and not precision.is_x64():
            raise ValueError(
                "This problem needs 64 bits: in 32, its values would wrap round or tie. "
                f"Use solve, or {precision.TURN_ON_X64}."
            )
        if self.needs_x64 and not any(map(precision.is_wide, jax.tree.leaves(self))):
            raise ValueError("This problem needs 64 bits, and JAX has cut its data to 32.")
        return self

    def for_program(self) -> Self:
        """Return it `anonymous`, and in the precision of the present mode."""
        return precision.in_mode(self.require_precision().anonymous().replace(needs_x64=False))

    def unsparing(self) -> Self:
        """Return one that calls a Python function at infeasible points too."""
        return self.replace(spares_calls=False)

    def without_optimum(self) -> Self:
        """Return the same objective, with its best value unknown."""
        zeros = np.zeros(self.batch_shape, self.optimum.dtype)
        return self.replace(optimum=as_leaf(zeros), has_optimum=as_leaf(zeros, bool))

    def with_sense(self, sense: Sense | None) -> Self:
        """Return the same objective, to be optimised in the given direction; None keeps it."""
        if sense is None or fitness_rules.check_sense(sense) == self.sense:
            return self
        fitness_rules.require_one(self.sense, "with_sense")
        return self.replace(sense=sense).without_optimum()

    def working_bytes(self, size: int) -> int:
        """Estimate the memory that scoring `size` points takes, beyond the points themselves."""
        return 64 * size

    def _error_at(self, value: Array) -> Array | float:
        """Estimate how far rounding may have moved a fitness of this `value`."""
        return 0

    def _tolerance_at(self, target: Array, tolerance: Array) -> Array:
        """Return what holds at `target`, given the `tolerance` of this problem or its wrapper."""
        return tolerance

    def _in_order(self, labels: Labels) -> Self:
        """Return one instance for a stack whose bits have its `labels` in another order."""
        raise ValueError(
            "These problems have the same labels in different orders, so a bit of their stack "
            "would have several meanings. Build them all with one list in labels=."
        )

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        """Pad instances of this kind to common shapes, for `stack`."""
        return problems

    def __getitem__(self, index: Any) -> Self:
        count = len(self)
        if checks.is_traced(index):
            return jax.tree.map(lambda leaf: jnp.asarray(precision.in_mode(leaf))[index], self)
        index = np.arange(count)[index]  # NumPy checks the bounds; JAX would clamp.
        return jax.tree.map(lambda leaf: leaf[index], self)

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError("A single problem has no instances to count or index; a stack has.")
        return self.batch_shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        shape = getattr(self.has_optimum, "shape", ())
        batch = f", batch_shape={shape}" if shape else ""
        return f"{type(self).__name__}(num_bits={self.num_bits}, sense={self.sense!r}{batch})"


def aligned(problems: Sequence[Problem]) -> Sequence[Problem]:
    """Make instances `anonymous` and of one shape, or say why they cannot share a program."""
    _require_equal("kind", [type(problem).__name__ for problem in problems])
    for name in ("num_bits", "sense"):
        _require_equal(name, [getattr(problem, name) for problem in problems])
    _require_equal("dtype", [precision.narrow_dtype(problem.dtype) for problem in problems])
    _require_equal("encoding", [repr(problem.encoding) for problem in problems])
    needs_x64 = any(problem.needs_x64 for problem in problems)
    problems = type(problems[0]).align(
        [p.anonymous().replace(needs_x64=needs_x64) for p in problems]
    )
    _require_equal("shape of data", [[leaf.shape for leaf in jax.tree.leaves(p)] for p in problems])
    structures: list[Any] = [jax.tree.structure(problem) for problem in problems]
    for index, structure in enumerate(structures):
        if structure != structures[0]:
            raise ValueError(
                f"Problems 0 and {index} compute different functions, so they cannot be stacked. "
                "Give from_function one f, with the instances' data in args."
            )
    return problems


def _require_equal(name: str, values: list[Any]) -> None:
    for index, value in enumerate(values):
        if value != values[0]:
            raise ValueError(
                f"Stacked problems must have the same {name}: "
                f"problem 0 has {values[0]}, and problem {index} has {value}."
            )


def common_fields(
    num_bits: int | Encoding, sense: Senses, dtype: Any, optimum: Any = None, tolerance: Any = 0
) -> dict[str, Any]:
    """Validate the fields that all problems have, and return them as keywords."""
    sense, dtype = fitness_rules.check_senses(sense), fitness_rules.real_dtype(dtype)
    if optimum is not None:
        fitness_rules.require_one(sense, "An optimum")
    first = fitness_rules.each_sense(sense)[0]
    value, known = fitness_rules.convert("optimum", 0 if optimum is None else optimum, dtype, first)
    tolerance = checks.rate("tolerance", tolerance)
    if np.ndim(value) or np.ndim(tolerance):
        raise ValueError("optimum and tolerance must be single numbers.")
    if not (fitness_rules.is_float(dtype) or checks.is_traced(tolerance) or tolerance == 0):
        raise ValueError("Integer fitness compares exactly: set a target instead of a tolerance.")
    return {
        **space_fields(num_bits),
        "sense": sense,
        "optimum": as_leaf(value, dtype),
        "has_optimum": as_leaf(known & (optimum is not None), bool),
        "tolerance": as_leaf(tolerance, dtype),
        "needs_x64": not checks.is_traced(value) and precision.loses_whole_numbers(value, dtype),
    }


def space_fields(space: int | Encoding) -> dict[str, Any]:
    """Return the fields that say what a point is, given `num_bits` or an `Encoding`."""
    if isinstance(space, Encoding):
        return {"num_bits": space.num_bits, "encoding": space}
    return {"num_bits": checks.integer("num_bits", space)}


def check_problem(problem: object) -> Problem:
    """Return `problem` if it is one."""
    if not isinstance(problem, Problem):
        hint = " Wrap a function with problems.from_function." if callable(problem) else ""
        raise TypeError(f"Expected a problem from jaxeda.problems, got {problem!r}.{hint}")
    return problem


def score_bits(problem: Problem, bits: Array, key: Array) -> Score:
    """Score `bits` `[..., num_bits]`, given a problem that is ready `for_program`."""
    if problem.batch_shape:
        return jax.vmap(score_bits, (0, 0, None))(problem, bits, key)
    points = pack(bits.reshape(math.prod(bits.shape[:-1]), problem.num_bits))
    score = problem.assess(key, points, jnp.bool_(True)).score
    return jax.tree.map(lambda leaf: leaf.reshape(bits.shape[:-1]), score)


_evaluate = jax.jit(score_bits)
