"""Estimation of Distribution Algorithms for black-box binary optimisation, in JAX."""

from jaxeda import models, problems
from jaxeda.algorithms import EDA, FDA, IFCA, PADA2, UMDA, Algorithm, Info, State, TreeEDA
from jaxeda.batch import maximize, minimize, solve
from jaxeda.loop import Result, Status, Summary, init, run, step
from jaxeda.problems import Encoding

__version__ = "0.1.0"
from jaxeda.algorithms import (
    BOA,
    DEUM,
    ECGA,
    HBOA,
    PBIL,
    Boltzmann,
    Elitist,
    Generational,
    NaturalGradient,
    RestrictedTournament,
    Tournament,
    Truncation,
)
from jaxeda.batch import Bisection, bisect_population, compare
from jaxeda.loop import evaluations_per_success, success_interval

__all__ = [
    "BOA",
    "DEUM",
    "ECGA",
    "EDA",
    "FDA",
    "HBOA",
    "IFCA",
    "PADA2",
    "PBIL",
    "UMDA",
    "Algorithm",
    "Bisection",
    "Boltzmann",
    "Elitist",
    "Encoding",
    "Generational",
    "Info",
    "NaturalGradient",
    "RestrictedTournament",
    "Result",
    "State",
    "Status",
    "Summary",
    "Tournament",
    "TreeEDA",
    "Truncation",
    "bisect_population",
    "compare",
    "evaluations_per_success",
    "init",
    "maximize",
    "minimize",
    "models",
    "problems",
    "run",
    "solve",
    "step",
    "success_interval",
]
