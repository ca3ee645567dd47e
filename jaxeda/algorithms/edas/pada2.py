"""PADA2: the polytree in the generic loop."""

from dataclasses import KW_ONLY
from typing import Literal

from jax import Array

from jaxeda._core.pytree import static
from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.models import Polytree
from jaxeda.models.smoothing import Smoothed


class PADA2(Smoothed, ModelBased):
    """The Polytree Approximation Distribution Algorithm (Ochoa, Höns, Soto and Mühlenbein).

    Each generation keeps the best 30%, learns a polytree from the marginals of pairs, gives each
    family the distribution of greatest entropy that has those marginals, and samples along the
    junction tree. From "A Maximum Entropy Approach to Sampling in EDA: The Single Connected Case".

    Args:
        population_size, num_selected: by default 40 for each bit, and 30% of them.
        sampler, max_parents, threshold, sweeps, tour: as in `models.Polytree`.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.first_polytree5(20), PADA2(), seeds=4).success.tolist()
    [True, True, True, True]
    """

    _: KW_ONLY
    sampler: Literal["mes", "pls"] = static(default=Polytree.sampler)
    max_parents: int = static(default=Polytree.max_parents)
    threshold: float | Array = Polytree.threshold
    sweeps: int = static(default=Polytree.sweeps)
    tour: bool = static(default=Polytree.tour)

    model = from_fields(Polytree)
    _cost_per_bit = 4
    _points_per_bit = 40
    _selected_share = 0.3
