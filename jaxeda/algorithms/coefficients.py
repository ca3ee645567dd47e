"""Converting a problem's coefficients, on the host, for a search that reads them."""

import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from jaxeda._core import checks
from jaxeda._core.precision import is_x64
from jaxeda._core.pytree import ArrayTree
from jaxeda.algorithms.base import Algorithm
from jaxeda.problems import Problem
from jaxeda.spaces import Context

Convert = Callable[[Sequence[Any], Context], Sequence[ArrayTree]]
"""Given each instance's `Coefficients`, and the problem's context, gives like pytrees."""

_CONVERTED: dict[Hashable, ArrayTree] = {}  # By a problem's id, for as long as it lives.


def from_energies(algorithm: Algorithm, problem: Problem, convert: Convert) -> ArrayTree:
    """Return what `convert` makes of a problem, computed once. A stack's has a leading axis."""
    if (known := (id(problem), convert, is_x64())) in _CONVERTED:
        return _CONVERTED[known]
    instances = [problem]
    if problem.batch_shape:
        host = jax.device_get(problem)
        instances = [jax.tree.map(operator.itemgetter(i), host) for i in range(len(problem))]
    if not (energies := [energy for each in instances if (energy := each.coefficients())]):
        raise TypeError(
            f"{type(algorithm).__name__} needs the coefficients of a quadratic model, a factor "
            f"graph or an assignment, without constrain, and {problem!r} has none. Use Auto."
        )
    trees = convert(energies, problem.context)
    tree = jax.tree.map(lambda *x: np.stack(x), *trees) if problem.batch_shape else trees[0]
    if checks.has_tracers(tree):
        return tree
    weakref.finalize(problem, _CONVERTED.pop, known, None)
    with jax.ensure_compile_time_eval():
        return _CONVERTED.setdefault(known, jax.device_put(tree))
