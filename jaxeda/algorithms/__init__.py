"""The algorithms, one to a file, and the parts that they share."""

from jaxeda.algorithms.auto import Auto
from jaxeda.algorithms.base import Algorithm
from jaxeda.algorithms.edas.boa import BOA
from jaxeda.algorithms.edas.deum import DEUM
from jaxeda.algorithms.edas.ecga import ECGA
from jaxeda.algorithms.edas.eda import EDA
from jaxeda.algorithms.edas.fda import FDA
from jaxeda.algorithms.edas.hboa import HBOA
from jaxeda.algorithms.edas.ifca import IFCA
from jaxeda.algorithms.edas.natural_gradient import NaturalGradient
from jaxeda.algorithms.edas.pada2 import PADA2
from jaxeda.algorithms.edas.pbil import PBIL
from jaxeda.algorithms.edas.tree_eda import TreeEDA
from jaxeda.algorithms.edas.umda import UMDA
from jaxeda.algorithms.operators.replacement import Elitist, Generational, RestrictedTournament
from jaxeda.algorithms.operators.selection import Boltzmann, Tournament, Truncation
from jaxeda.algorithms.search.annealer import Annealer
from jaxeda.algorithms.search.gomea import GOMEA
from jaxeda.algorithms.search.hill_climber import HillClimber
from jaxeda.algorithms.search.random_search import RandomSearch
from jaxeda.algorithms.search.surrogate_search import SurrogateSearch
from jaxeda.algorithms.state import Info, State

__all__ = [
    "BOA",
    "DEUM",
    "ECGA",
    "EDA",
    "FDA",
    "GOMEA",
    "HBOA",
    "IFCA",
    "PADA2",
    "PBIL",
    "UMDA",
    "Algorithm",
    "Annealer",
    "Auto",
    "Boltzmann",
    "Elitist",
    "Generational",
    "HillClimber",
    "Info",
    "NaturalGradient",
    "RandomSearch",
    "RestrictedTournament",
    "State",
    "SurrogateSearch",
    "Tournament",
    "TreeEDA",
    "Truncation",
]
