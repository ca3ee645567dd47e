"""The algorithms, one to a file, and the parts that they share."""

from jaxeda.algorithms.auto import Auto
from jaxeda.algorithms.base import Algorithm
from jaxeda.algorithms.boa import BOA
from jaxeda.algorithms.deum import DEUM
from jaxeda.algorithms.ecga import ECGA
from jaxeda.algorithms.eda import EDA
from jaxeda.algorithms.fda import FDA
from jaxeda.algorithms.gomea import GOMEA
from jaxeda.algorithms.hboa import HBOA
from jaxeda.algorithms.hill_climber import HillClimber
from jaxeda.algorithms.ifca import IFCA
from jaxeda.algorithms.natural_gradient import NaturalGradient
from jaxeda.algorithms.pada2 import PADA2
from jaxeda.algorithms.pbil import PBIL
from jaxeda.algorithms.random_search import RandomSearch
from jaxeda.algorithms.replacement import Elitist, Generational, RestrictedTournament
from jaxeda.algorithms.selection import Boltzmann, Tournament, Truncation
from jaxeda.algorithms.state import Info, State
from jaxeda.algorithms.tree_eda import TreeEDA
from jaxeda.algorithms.umda import UMDA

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
    "Tournament",
    "TreeEDA",
    "Truncation",
]
