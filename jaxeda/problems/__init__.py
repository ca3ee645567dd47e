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
from jaxeda.problems.clauses import maxsat
from jaxeda.problems.combinators import scramble, shuffle, stack
from jaxeda.problems.constraints import constrain
from jaxeda.problems.encoding import Encoding
from jaxeda.problems.formats import read
from jaxeda.problems.hierarchies import hiff, htrap
from jaxeda.problems.jax_function import from_function
from jaxeda.problems.knapsacks import knapsack
from jaxeda.problems.nk_landscapes import nk
from jaxeda.problems.python_function import from_ioh, from_python
from jaxeda.problems.quadratic import ising, maxcut, qubo
from jaxeda.problems.spin_glasses import spin_glass

__all__ = [
    "Encoding",
    "Problem",
    "alternated_bits",
    "constrain",
    "deceptive3",
    "first_polytree5",
    "from_function",
    "from_ioh",
    "from_python",
    "hiff",
    "htrap",
    "ising",
    "knapsack",
    "leading_ones",
    "maxcut",
    "maxsat",
    "nk",
    "onemax",
    "qubo",
    "read",
    "scramble",
    "shuffle",
    "spin_glass",
    "stack",
    "trap",
]
