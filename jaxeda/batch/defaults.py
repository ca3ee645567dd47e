"""Which algorithm runs when the user names none."""

import ast
import glob
import math
import os
from typing import Any

import jax

from jaxeda._core import saved_format
from jaxeda.algorithms import ECGA, UMDA, Algorithm, Annealer, Auto, SurrogateSearch
from jaxeda.problems.base import Problem, check_problem
from jaxeda.problems.structured.quadratic import Quadratic

_FEW_VARIABLES, _FEW_EVALUATIONS = 200, 1000
_NOISY_BITS = 1024  # Beyond, a model of pairs is too slow.
_NOISY_GENERATIONS, _RESERVED = 14, 10  # A budget holds so many generations, and a tenth is kept.


def pick(
    problem: Any, needs_auto: bool, checkpoint: Any, budget: Any = None, seeds: int = 1
) -> Algorithm:
    """Return that of the `checkpoint`, if there is one, or else the one that suits the problem.

    A call `needs_auto` if it looks at its states or counts its generations.
    """
    n, is_single = check_problem(problem).num_bits, isinstance(problem.sense, str)
    is_given = isinstance(problem, Quadratic) and not problem.is_benchmark
    if not (is_single and (is_given or problem.host_objectives or problem.noisy)):
        return Auto()
    if saved := _saved_settings(checkpoint):
        if problem.noisy and saved["algorithm"] in ("ECGA", "UMDA"):
            return _for_noise(n, ast.literal_eval(saved["algorithm.population_size"]))
        picks = {kind.__name__: kind for kind in (Annealer, SurrogateSearch)}
        return picks.get(saved["algorithm"], Auto)()
    length = len(problem.variables.counts) if problem.variables else n
    is_small = length <= _FEW_VARIABLES and (budget or math.inf) * seeds <= _FEW_EVALUATIONS
    if needs_auto:
        return Auto()
    if problem.host_objectives and is_small:
        return SurrogateSearch()
    if problem.noisy and (size := (budget or 4000 * n) // _NOISY_GENERATIONS) >= 10:
        return _for_noise(n, min(size, 60 * n))
    return Annealer() if is_given else Auto()


def reserve(problem: Problem, algorithm: Algorithm, checkpoint: Any, budget: Any) -> int | None:
    """Return the evaluations that a noisy problem's default algorithm keeps for `recommend`."""
    if saved := _saved_settings(checkpoint):
        return int(saved.get("recommend", 0)) or None
    budget = budget or algorithm.default_evaluations(problem.num_bits)
    return min(budget // _RESERVED, 2000) or None


def _for_noise(num_bits: int, size: int | None) -> Algorithm:
    """A population averages the noise out, and a margin keeps it from settling by chance."""
    kind = ECGA if num_bits <= _NOISY_BITS else UMDA
    return kind(population_size=size, margin=0.1 / max(num_bits, 2))


def _saved_settings(checkpoint: Any) -> dict[str, str]:
    if checkpoint is None:
        return {}
    path = os.fspath(checkpoint)
    for each in [path, *glob.glob(f"{glob.escape(path)}.{jax.process_index()}-of-*")]:
        if os.path.isfile(each):
            return saved_format.read(each).get("job", {}).get("settings", {})
    return {}
