"""UMDA: the independence model in the generic loop."""

from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.models import Independent
from jaxeda.models.smoothing import Smoothed


class UMDA(Smoothed, ModelBased):
    """The Univariate Marginal Distribution Algorithm (Mühlenbein and Paaß, 1996).

    Each generation keeps the best half, and samples every bit with its frequency among them.

    Args:
        population_size: by default 20 for each bit.
        num_selected, selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.onemax(30), UMDA(), seeds=4).success.tolist()
    [True, True, True, True]
    """

    model = from_fields(Independent)
