"""eCGA: the marginal product model in the generic loop."""

from dataclasses import KW_ONLY

from jaxeda._core.pytree import static
from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.algorithms.operators.selection import Tournament
from jaxeda.models import MarginalProduct
from jaxeda.models.smoothing import Smoothed


class ECGA(Smoothed, ModelBased):
    """The extended Compact Genetic Algorithm (Harik, 1999).

    Each generation selects by tournaments of 16, partitions the bits by minimum description length,
    and samples each group from its own frequencies.

    Args:
        population_size: by default 60 for each bit.
        num_selected: by default as many.
        max_group_size: as in `models.MarginalProduct`.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.trap(20, order=4), ECGA(), seeds=4).success.tolist()
    [True, True, True, True]
    """

    _: KW_ONLY
    max_group_size: int = static(default=MarginalProduct.max_group_size)

    model = from_fields(MarginalProduct)
    _cost_per_bit = 32
    _points_per_bit = 60
    _selected_share = 1
    _default_selection = Tournament(16)
