"""Many runs at once: `solve`, and the comparisons that are built on it."""

from jaxeda.batch.api import maximize, minimize, solve
from jaxeda.batch.comparisons import Bisection, bisect_population, compare

__all__ = ["Bisection", "bisect_population", "compare", "maximize", "minimize", "solve"]
