"""Pictures of results and models. Needs Matplotlib. Each returns its Axes, given or new."""

from jaxeda.plots.performance import (
    convergence as convergence,
    front as front,
    runtime_distribution as runtime_distribution,
    scaling as scaling,
    success as success,
)
from jaxeda.plots.structure import (
    junction_tree as junction_tree,
    linkage as linkage,
    network as network,
    transformation as transformation,
)
