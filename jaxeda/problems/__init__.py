"""Problems: benchmarks, users' functions, graphs and files."""

from jaxeda.problems.base import Problem as Problem
from jaxeda.problems.benchmarks.classic import (
    alternated_bits as alternated_bits,
    deceptive3 as deceptive3,
    first_polytree5 as first_polytree5,
    leading_ones as leading_ones,
    onemax as onemax,
    trap as trap,
)
from jaxeda.problems.benchmarks.hierarchies import hiff as hiff, htrap as htrap
from jaxeda.problems.benchmarks.nk_landscapes import nk as nk
from jaxeda.problems.benchmarks.spin_glasses import spin_glass as spin_glass
from jaxeda.problems.combinators import scramble as scramble, shuffle as shuffle, stack as stack
from jaxeda.problems.formats import read as read
from jaxeda.problems.functions.constraints import constrain as constrain
from jaxeda.problems.functions.jax_function import from_function as from_function
from jaxeda.problems.functions.python_function import (
    from_ioh as from_ioh,
    from_python as from_python,
)
from jaxeda.problems.structured.assignments import assignment as assignment
from jaxeda.problems.structured.clauses import maxsat as maxsat
from jaxeda.problems.structured.dimod_models import from_dimod as from_dimod
from jaxeda.problems.structured.knapsacks import knapsack as knapsack
from jaxeda.problems.structured.polynomials import polynomial as polynomial
from jaxeda.problems.structured.potts_models import colouring as colouring, potts as potts
from jaxeda.problems.structured.quadratic import ising as ising, maxcut as maxcut, qubo as qubo
from jaxeda.problems.structured.tables import factor_graph as factor_graph
