"""Problems: benchmarks, users' functions, graphs and files."""

from jaxeda.problems.base import Problem
from jaxeda.problems.benchmarks.classic import (
    alternated_bits,
    deceptive3,
    first_polytree5,
    leading_ones,
    onemax,
    trap,
)
from jaxeda.problems.benchmarks.hierarchies import hiff, htrap
from jaxeda.problems.benchmarks.nk_landscapes import nk
from jaxeda.problems.benchmarks.spin_glasses import spin_glass
from jaxeda.problems.combinators import scramble, shuffle, stack
from jaxeda.problems.formats import read
from jaxeda.problems.functions.constraints import constrain
from jaxeda.problems.functions.jax_function import from_function
from jaxeda.problems.functions.python_function import from_ioh, from_python
from jaxeda.problems.structured.clauses import maxsat
from jaxeda.problems.structured.dimod_models import from_dimod
from jaxeda.problems.structured.knapsacks import knapsack
from jaxeda.problems.structured.potts_models import colouring, potts
from jaxeda.problems.structured.quadratic import ising, maxcut, qubo
from jaxeda.spaces import Encoding

__all__ = [
    "Encoding",
    "Problem",
    "alternated_bits",
    "colouring",
    "constrain",
    "deceptive3",
    "first_polytree5",
    "from_dimod",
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
    "potts",
    "qubo",
    "read",
    "scramble",
    "shuffle",
    "spin_glass",
    "stack",
    "trap",
]
