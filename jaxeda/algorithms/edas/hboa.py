"""hBOA: decision trees and restricted tournaments in the generic loop."""

from dataclasses import KW_ONLY

from jax import Array

from jaxeda._core.pytree import static
from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.algorithms.operators.replacement import RestrictedTournament
from jaxeda.algorithms.operators.selection import Tournament
from jaxeda.models import DecisionTrees
from jaxeda.models.smoothing import Smoothed


class HBOA(Smoothed, ModelBased):
    """The hierarchical Bayesian Optimization Algorithm (Pelikan and Goldberg, 2001).

    Each generation selects by binary tournaments, grows a decision tree for each variable, and lets
    each sample replace a similar, worse member of the population.

    Args:
        population_size: by default 40 for each bit.
        num_selected: by default as many.
        max_parents, max_splits, penalty: as in `models.DecisionTrees`.
        selection_ratio, selection, replacement, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.hiff(16), HBOA(), seeds=4).success.tolist()
    [True, True, True, True]
    """

    _: KW_ONLY
    max_parents: int = static(default=DecisionTrees.max_parents)
    max_splits: int = static(default=DecisionTrees.max_splits)
    penalty: float | Array = DecisionTrees.penalty

    model = from_fields(DecisionTrees)
    _cost_per_bit = 32
    _points_per_bit = 40
    _selected_share = 1
    _default_selection = Tournament(2)
    _default_replacement = RestrictedTournament()
