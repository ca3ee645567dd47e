"""PBIL: the incremental independence model in the generic loop."""

from dataclasses import KW_ONLY

from jax import Array

from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.models import Incremental
from jaxeda.models.smoothing import Smoothed


class PBIL(Smoothed, ModelBased):
    """Population-Based Incremental Learning (Baluja, 1994).

    Each generation moves a vector of probabilities towards its best point, and mutates it.

    Args:
        population_size: by default 100.
        num_selected: the points whose mean it moves towards; by default 1.
        learning_rate, mutation_probability, mutation_shift: as in `models.Incremental`.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.onemax(30), PBIL(), seeds=4).success.tolist()
    [True, True, True, True]
    """

    _: KW_ONLY
    learning_rate: float | Array = Incremental.learning_rate
    mutation_probability: float | Array = Incremental.mutation_probability
    mutation_shift: float | Array = Incremental.mutation_shift

    model = from_fields(Incremental)

    def _default_population(self, num_bits: int) -> int:
        return 100

    def _default_selected(self, num_bits: int, population_size: int) -> int:
        return 1
