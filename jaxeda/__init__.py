"""Estimation of Distribution Algorithms for black-box binary optimisation, in JAX."""

from jaxeda import models, problems
from jaxeda.algorithms import EDA, FDA, IFCA, PADA2, UMDA, Algorithm, Info, State, TreeEDA
from jaxeda.batch import maximize, minimize, solve
from jaxeda.loop import Result, Status, Summary, init, run, step
from jaxeda.problems import Encoding

__version__ = "0.1.0"

__all__ = [
    "EDA",
    "FDA",
    "IFCA",
    "PADA2",
    "UMDA",
    "Algorithm",
    "Encoding",
    "Info",
    "Result",
    "State",
    "Status",
    "Summary",
    "TreeEDA",
    "init",
    "maximize",
    "minimize",
    "models",
    "problems",
    "run",
    "solve",
    "step",
]
