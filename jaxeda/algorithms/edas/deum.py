"""DEUM: the Markov network in the generic loop."""

from dataclasses import KW_ONLY

from jax import Array

from jaxeda._core.pytree import static
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.edas.eda import ModelBased, from_fields
from jaxeda.models import MarkovNetwork
from jaxeda.spaces import Context


class DEUM(ModelBased):
    """Distribution Estimation Using Markov networks (Shakya and others, 2009), in its DEUMce form.

    It keeps the best 30%, links the bits with more than twice the mean mutual information, fits an
    Ising energy to their fitness, and anneals it. On a quadratic problem, one such step finds the
    optimum, and the I-FCA paper takes no more: that is `max_generations=2`.

    Args:
        population_size: for n bits, by default n^2.2, and at least 20n.
        significance, max_edges, sweeps, initial_temperature, final_temperature: as in
            `models.MarkovNetwork`.
        num_selected, selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.

    >>> import jaxeda
    >>> problem = jaxeda.problems.alternated_bits(25)
    >>> jaxeda.solve(problem, DEUM(), seeds=4, max_generations=2).success.tolist()
    [True, True, True, True]
    """

    _: KW_ONLY
    significance: float | Array = MarkovNetwork.significance
    max_edges: int | None = static(default=MarkovNetwork.max_edges)
    sweeps: int = static(default=MarkovNetwork.sweeps)
    initial_temperature: float | Array = MarkovNetwork.initial_temperature
    final_temperature: float | Array = MarkovNetwork.final_temperature

    model = from_fields(MarkovNetwork)
    _cost_per_bit = 256
    _selected_share = 0.3

    def _default_population(self, num_bits: int) -> int:
        return max(int(num_bits**2.2), 20 * num_bits)

    def sizes(self, context: Context) -> Sizes:
        rows, model_bytes, *_ = super().sizes(context)
        return Sizes(rows, model_bytes + 16 * context.num_bits * rows)
