"""Estimation of Distribution Algorithms for black-box discrete optimisation, in JAX."""

from jaxeda import integrations, models, plots, problems
from jaxeda._core import VERSION as __version__
from jaxeda.algorithms.auto import Auto as Auto
from jaxeda.algorithms.base import Algorithm as Algorithm
from jaxeda.algorithms.edas.boa import BOA as BOA
from jaxeda.algorithms.edas.deum import DEUM as DEUM
from jaxeda.algorithms.edas.ecga import ECGA as ECGA
from jaxeda.algorithms.edas.eda import EDA as EDA
from jaxeda.algorithms.edas.fda import FDA as FDA
from jaxeda.algorithms.edas.hboa import HBOA as HBOA
from jaxeda.algorithms.edas.histogram_eda import HistogramEDA as HistogramEDA
from jaxeda.algorithms.edas.ifca import IFCA as IFCA
from jaxeda.algorithms.edas.natural_gradient import NaturalGradient as NaturalGradient
from jaxeda.algorithms.edas.pada2 import PADA2 as PADA2
from jaxeda.algorithms.edas.pbil import PBIL as PBIL
from jaxeda.algorithms.edas.tree_eda import TreeEDA as TreeEDA
from jaxeda.algorithms.edas.umda import UMDA as UMDA
from jaxeda.algorithms.operators.replacement import (
    Elitist as Elitist,
    Generational as Generational,
    RestrictedTournament as RestrictedTournament,
)
from jaxeda.algorithms.operators.selection import (
    Boltzmann as Boltzmann,
    Tournament as Tournament,
    Truncation as Truncation,
)
from jaxeda.algorithms.search.annealer import Annealer as Annealer
from jaxeda.algorithms.search.gomea import GOMEA as GOMEA
from jaxeda.algorithms.search.gradient_annealer import GradientAnnealer as GradientAnnealer
from jaxeda.algorithms.search.hill_climber import HillClimber as HillClimber
from jaxeda.algorithms.search.random_search import RandomSearch as RandomSearch
from jaxeda.algorithms.search.surrogate.search import SurrogateSearch as SurrogateSearch
from jaxeda.algorithms.state import Info as Info, State as State
from jaxeda.batch.api import maximize as maximize, minimize as minimize, solve as solve
from jaxeda.batch.comparisons.bisection import (
    Bisection as Bisection,
    bisect_population as bisect_population,
)
from jaxeda.batch.comparisons.histories import history_table as history_table
from jaxeda.batch.comparisons.statistics import (
    rank_test as rank_test,
    scaling_exponents as scaling_exponents,
)
from jaxeda.batch.comparisons.sweeps import compare as compare
from jaxeda.loop.api import init as init, run as run, step as step
from jaxeda.loop.migrations import load as load
from jaxeda.loop.result import Result as Result, Status as Status
from jaxeda.loop.summary import (
    Summary as Summary,
    evaluations_per_success as evaluations_per_success,
    success_interval as success_interval,
)
from jaxeda.spaces import Encoding as Encoding, Interval as Interval
from jaxeda.study.study import Study as Study
