"""I-FCA: the independence model behind learned XOR maps, in the generic loop."""

from dataclasses import KW_ONLY

from jaxeda._core.pytree import static
from jaxeda.algorithms.edas.eda import ModelBased
from jaxeda.models import Independent, Transformed
from jaxeda.models.smoothing import Smoothed


class IFCA(Smoothed, ModelBased):
    """The Independence Function Composition Algorithm (Corsano, Cucci, Malagò and Matteucci).

    Each generation keeps the best points, greedily composes maps `y[j] ^= y[k]` that lower the sum
    of their bits' entropies, samples independent bits in that space, and undoes the maps. The
    defaults are the paper's, from "Implicit Model Selection based on Variable Transformations in
    Estimation of Distribution".

    On categories, which the paper does not treat, a map relabels one variable by a permutation that
    depends on another's value.

    Args:
        population_size: for n bits, by default n^2.2, kept between 20n and 400n.
        num_selected: by default 5n, or half of the population if that is less.
        max_maps: the most maps in a generation; by default n, or on categories two for each
            variable.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> result = jaxeda.solve(jaxeda.problems.alternated_bits(25), IFCA(), seeds=4)
    >>> result.best_fitness.tolist()
    [24, 24, 24, 24]
    """

    _: KW_ONLY
    max_maps: int | None = static(default=None)

    @property
    def model(self) -> Transformed:
        return Transformed(Independent(**self.smoothing), max_maps=self.max_maps)

    def _default_population(self, num_bits: int) -> int:
        return min(max(int(num_bits**2.2), 20 * num_bits), 400 * num_bits)

    def _default_selected(self, num_bits: int, population_size: int) -> int:
        return min(5 * num_bits, population_size // 2)


def elitist_ifca(num_bits: int, population_size: int | None = None) -> IFCA:
    """Return I-FCA's better variant: elitist and distinct, with N = 40n, S = 15n and 2n maps."""
    size = 40 * num_bits if population_size is None else population_size
    selected = max(1, min(15 * num_bits, 3 * size // 8))
    return IFCA(
        population_size=size,
        num_selected=selected,
        max_maps=2 * num_bits,
        elitist=True,
        distinct=True,
    )
