"""The algorithms, one to a file, and the parts that they share."""

from jaxeda.algorithms.base import Algorithm
from jaxeda.algorithms.eda import EDA
from jaxeda.algorithms.ifca import IFCA
from jaxeda.algorithms.state import Info, State
from jaxeda.algorithms.umda import UMDA

__all__ = ["EDA", "IFCA", "UMDA", "Algorithm", "Info", "State"]
