"""The algorithms, one to a file, and the parts that they share."""

from jaxeda.algorithms.base import Algorithm
from jaxeda.algorithms.eda import EDA
from jaxeda.algorithms.fda import FDA
from jaxeda.algorithms.ifca import IFCA
from jaxeda.algorithms.pada2 import PADA2
from jaxeda.algorithms.state import Info, State
from jaxeda.algorithms.tree_eda import TreeEDA
from jaxeda.algorithms.umda import UMDA

__all__ = ["EDA", "FDA", "IFCA", "PADA2", "UMDA", "Algorithm", "Info", "State", "TreeEDA"]
