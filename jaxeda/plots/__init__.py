"""Pictures of results and models. Needs Matplotlib. Each returns its Axes, given or new."""

from jaxeda.plots.performance import convergence, front, runtime_distribution, scaling, success
from jaxeda.plots.structure import junction_tree, linkage, network, transformation

__all__ = [
    "convergence",
    "front",
    "junction_tree",
    "linkage",
    "network",
    "runtime_distribution",
    "scaling",
    "success",
    "transformation",
]
