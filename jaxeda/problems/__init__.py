"""Problems: benchmarks, users' functions, graphs and files."""

from jaxeda.problems.base import Problem
from jaxeda.problems.benchmarks import (
    alternated_bits,
    deceptive3,
    first_polytree5,
    leading_ones,
    onemax,
    trap,
)
from jaxeda.problems.combinators import scramble, stack
from jaxeda.problems.edges import maxcut
from jaxeda.problems.formats import read
from jaxeda.problems.jax_function import from_function
from jaxeda.problems.nk_landscapes import nk
from jaxeda.problems.python_function import from_python
from jaxeda.problems.spin_glasses import spin_glass

__all__ = [
    "Problem",
    "alternated_bits",
    "deceptive3",
    "first_polytree5",
    "from_function",
    "from_python",
    "leading_ones",
    "maxcut",
    "nk",
    "onemax",
    "read",
    "scramble",
    "spin_glass",
    "stack",
    "trap",
]
