"""The algorithms, one to a file, and the parts that they share."""

from jaxeda.algorithms.base import Algorithm
from jaxeda.algorithms.state import Info, State
