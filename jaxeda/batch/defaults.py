"""Which algorithm runs when the user names none."""

import glob
import os
from typing import Any

import jax

from jaxeda._core import saved_format
from jaxeda.algorithms import Algorithm, Annealer, Auto
from jaxeda.problems.structured.quadratic import Quadratic

_PICKS = {"Annealer": Annealer, "Auto": Auto}


def pick(problem: Any, needs_auto: bool, checkpoint: Any) -> Algorithm:
    """Return that of the `checkpoint`, if there is one; else `Annealer` for a user's coefficients.

    A call `needs_auto` if it looks at its states or counts its generations.
    """
    is_given = isinstance(problem, Quadratic) and not problem.is_benchmark
    if checkpoint is not None:
        path = os.fspath(checkpoint)
        for each in [path, *glob.glob(f"{glob.escape(path)}.{jax.process_index()}-of-*")]:
            if is_given and os.path.isfile(each):
                settings = saved_format.read(each).get("job", {}).get("settings", {})
                return _PICKS.get(settings.get("algorithm"), Auto)()
    return Annealer() if is_given and not needs_auto else Auto()
