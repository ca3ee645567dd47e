"""Estimation of Distribution Algorithms for black-box binary optimisation, in JAX."""

from jaxeda import models, plots, problems
from jaxeda.algorithms import EDA, FDA, IFCA, PADA2, UMDA, Algorithm, Info, State, TreeEDA
from jaxeda.batch import maximize, minimize, solve
from jaxeda.loop import Result, Status, Summary, init, load, run, step
from jaxeda.problems import Encoding

__version__ = "0.1.0"
from jaxeda.algorithms import (
    BOA,
    DEUM,
    ECGA,
    GOMEA,
    HBOA,
    PBIL,
    Auto,
    Boltzmann,
    Elitist,
    Generational,
    HillClimber,
    NaturalGradient,
    RandomSearch,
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
    "GOMEA",
    "HBOA",
    "IFCA",
    "PADA2",
    "PBIL",
    "UMDA",
    "Algorithm",
    "Auto",
    "Bisection",
    "Boltzmann",
    "Elitist",
    "Encoding",
    "Generational",
    "HillClimber",
    "Info",
    "NaturalGradient",
    "RandomSearch",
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
    "load",
    "maximize",
    "minimize",
    "models",
    "plots",
    "problems",
    "run",
    "solve",
    "step",
    "success_interval",
]
