"""Problems made from other problems: `scramble` and `stack`."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda import _checks
from jaxeda.bits import Packed, apply_maps
from jaxeda.bits.packed import occupied
from jaxeda.problems.base import Problem, check_problem


class Scrambled(Problem):
    """See `scramble`.

    Attributes:
        inner: the problem that sees the transformed points.
        maps: int32 `[num_maps, 2]`; in order, each `(j, k)` does `x[j] ^= x[k]`.
        flips: bool `[num_bits]`, the bits inverted after that.
    """

    inner: Problem
    maps: Array
    flips: Array

    def score(self, points: Packed, active: Array) -> Array:
        flips = jnp.where(self.flips[:, None], occupied(points.size), np.uint32(0))
        words = apply_maps(self.maps, points).words ^ flips
        return self.inner.score(points.replace(words=words), active)

    def working_bytes(self, size: int) -> int:
        return self.inner.working_bytes(size) + self.num_bits * size // 4

    def take_error(self) -> BaseException | None:
        return self.inner.take_error()

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        most = max(len(problem.maps) for problem in problems)
        return [
            problem.replace(
                inner=inner, maps=jnp.pad(problem.maps, ((0, most - len(problem.maps)), (0, 0)))
            )
            for problem, inner in zip(problems, _aligned([p.inner for p in problems]), strict=True)
        ]


def scramble(problem: Problem, num_maps: int, seed: int = 0) -> Problem:
    """Hide `problem` behind `num_maps` random XOR maps and random bit flips, drawn from `seed`.

    The transformation is one-to-one, so the optimum's value stays the same.
    """
    if check_problem(problem).batch_shape:
        return stack([scramble(instance, num_maps, seed) for instance in problem])
    n = problem.num_bits
    num_maps = _checks.integer("num_maps", num_maps, minimum=0)
    if n == 1 and num_maps:
        raise ValueError("An XOR map needs two bits, and this problem has one.")
    rng = np.random.default_rng(_checks.integer("seed", seed, minimum=0))
    targets = rng.integers(0, n, num_maps)
    sources = (targets + rng.integers(1, max(n, 2), num_maps)) % n
    return Scrambled(
        problem,
        jnp.asarray(np.stack([targets, sources], 1).astype(np.int32)),
        jnp.asarray(rng.random(n) < 0.5),
        num_bits=n,
        sense=problem.sense,
        optimum=problem.optimum,
        has_optimum=problem.has_optimum,
        tolerance=problem.tolerance,
    )


def stack(problems: Iterable[Problem]) -> Problem:
    """Join instances of one kind, sense and `num_bits` along a new leading axis.

    Edges and maps are padded to the longest. The stack can be indexed, iterated and vmapped over.
    """
    instances = [check_problem(problem) for problem in problems]
    if not instances:
        raise ValueError("stack needs at least one problem.")
    if any(problem.batch_shape for problem in instances):
        raise ValueError("stack takes single instances; join stacks with stack([*first, *second]).")
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *_aligned(instances))


def _aligned(problems: Sequence[Problem]) -> Sequence[Problem]:
    """Pad instances to common shapes, or say why they cannot share a program."""
    _require_equal("kind", [type(problem).__name__ for problem in problems])
    for name in ("num_bits", "sense", "dtype"):
        _require_equal(name, [getattr(problem, name) for problem in problems])
    problems = type(problems[0]).align(problems)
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
