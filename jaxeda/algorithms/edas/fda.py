"""FDA: a known structure in the generic loop."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from jaxeda._core.pytree import static
from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.models import Factorized
from jaxeda.models.smoothing import Smoothed


class FDA(Smoothed, ModelBased):
    """The Factorized Distribution Algorithm (Mühlenbein, Mahnig and Ochoa, 1999). Needs NetworkX.

    For an objective that is a sum of terms whose variables are known. Each generation fits the
    cliques of a junction tree around them to the best points, and samples along it.

    Args:
        subsets: the variables of each term, counted from 0. With an `Encoding` they are its
            variables, in order, and not their bits.
        max_entropy, sweeps: as in `models.Factorized`.
        population_size, num_selected: by default 40 for each bit, and 30% of them.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> blocks = [range(start, start + 5) for start in range(0, 30, 5)]
    >>> jaxeda.solve(jaxeda.problems.trap(30), FDA(blocks), seeds=4).best_fitness.tolist()
    [30, 30, 30, 30]
    """

    subsets: Sequence[Sequence[int]] = static()
    _: KW_ONLY
    max_entropy: bool = static(default=Factorized.max_entropy)
    sweeps: int = static(default=Factorized.sweeps)

    model = from_fields(Factorized)
    _cost_per_bit = 4
    _points_per_bit = 40
    _selected_share = 0.3
