"""BOA: the Bayesian network in the generic loop."""

from dataclasses import KW_ONLY

from jax import Array

from jaxeda._core.pytree import static
from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.algorithms.operators.replacement import Elitist
from jaxeda.models import BayesianNetwork
from jaxeda.models.smoothing import Smoothed


class BOA(Smoothed, ModelBased):
    """The Bayesian Optimization Algorithm (Pelikan, Goldberg and Cantú-Paz, 1999).

    Each generation grows a network on the best points under the K2 score, and its samples replace
    the others. The paper keeps half of a population and samples the other half: that is
    `selection_ratio=1`, the default, with `population_size` as the half that is evaluated.

    Args:
        population_size: by default 30 for each bit.
        num_selected: by default as many.
        max_parents, penalty: as in `models.BayesianNetwork`.
        selection_ratio, selection, replacement, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.deceptive3(15), BOA(), seeds=4).success.tolist()
    [True, True, True, True]
    """

    _: KW_ONLY
    max_parents: int = static(default=BayesianNetwork.max_parents)
    penalty: float | Array = BayesianNetwork.penalty

    model = from_fields(BayesianNetwork)
    _cost_per_bit = 16
    _points_per_bit = 30
    _selected_share = 1
    _default_replacement = Elitist()
