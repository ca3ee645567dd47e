"""Many runs at once: chunks, progress, and the calls that own them."""

import sys

from jaxeda.batch import comparisons
from jaxeda.batch.api import maximize, minimize, solve
from jaxeda.batch.comparisons import Bisection, bisect_population, compare
from jaxeda.batch.study import Study

sys.modules[f"{__name__}.studies"] = comparisons  # Its name in release 0.1.0, for pickles.

__all__ = ["Bisection", "Study", "bisect_population", "compare", "maximize", "minimize", "solve"]
