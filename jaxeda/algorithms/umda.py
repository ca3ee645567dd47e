"""UMDA: the independence model in the generic loop."""

from dataclasses import KW_ONLY

from jax import Array

from jaxeda.algorithms.eda import ModelBased
from jaxeda.models import Independent, Model


class UMDA(ModelBased):
    """The Univariate Marginal Distribution Algorithm (Mühlenbein and Paaß, 1996).

    Each generation keeps the best half, and samples every bit with its frequency among them.

    Args:
        population_size, num_selected, selection_ratio, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.onemax(30), UMDA(), seeds=4).success.tolist()
    [True, True, True, True]
    """

    _: KW_ONLY
    pseudo_counts: float | Array = 0.0
    margin: float | Array = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(pseudo_counts=self.model.pseudo_counts, margin=self.model.margin)

    @property
    def model(self) -> Independent:
        """The model that `state.params` belongs to."""
        return Independent(pseudo_counts=self.pseudo_counts, margin=self.margin)

    def _model(self) -> Model:
        return self.model
