"""Many runs at once: chunks, progress, and the calls that own them."""

from jaxeda.batch.api import maximize, minimize, solve
from jaxeda.batch.studies import Bisection, bisect_population, compare

__all__ = ["Bisection", "bisect_population", "compare", "maximize", "minimize", "solve"]
