"""Which algorithm runs when the user names none."""

import glob
import math
import os
from typing import Any

import jax

from jaxeda._core import saved_format
from jaxeda.algorithms import Algorithm, Annealer, Auto, SurrogateSearch
from jaxeda.problems.base import check_problem
from jaxeda.problems.structured.quadratic import Quadratic

_PICKS = {kind.__name__: kind for kind in (Annealer, Auto, SurrogateSearch)}
_FEW_VARIABLES, _FEW_EVALUATIONS = 200, 1000


def pick(
    problem: Any, needs_auto: bool, checkpoint: Any, evaluations: float = math.inf
) -> Algorithm:
    """Return that of the `checkpoint`, if there is one, or else the one that suits the problem.

    A call `needs_auto` if it looks at its states or counts its generations. `evaluations` are those
    of all its seeds.
    """
    is_given = isinstance(check_problem(problem), Quadratic) and not problem.is_benchmark
    if checkpoint is not None and (is_given or problem.host_objectives):
        path = os.fspath(checkpoint)
        for each in [path, *glob.glob(f"{glob.escape(path)}.{jax.process_index()}-of-*")]:
            if os.path.isfile(each):
                settings = saved_format.read(each).get("job", {}).get("settings", {})
                return _PICKS.get(settings.get("algorithm"), Auto)()
    length = len(problem.variables.counts) if problem.variables else problem.num_bits
    is_costly = (
        problem.host_objectives and length <= _FEW_VARIABLES and evaluations <= _FEW_EVALUATIONS
    )
    if needs_auto or not (is_given or is_costly):
        return Auto()
    return Annealer() if is_given else SurrogateSearch()
