"""The Chow-Liu tree in the generic loop."""

from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.models import Tree
from jaxeda.models.smoothing import Smoothed


class TreeEDA(Smoothed, ModelBased):
    """The EDA that fits a Chow-Liu tree to the best points of each generation, and samples it.

    Args:
        population_size, num_selected: by default 40 for each bit, and 30% of them.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.alternated_bits(20), TreeEDA(), seeds=4).best_fitness.tolist()
    [19, 19, 19, 19]
    """

    model = from_fields(Tree)
    _cost_per_bit = 4
    _points_per_bit = 40
    _selected_share = 0.3
