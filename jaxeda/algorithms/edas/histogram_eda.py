"""An EDA for permutations: node and edge histograms, sampled within templates."""

from dataclasses import KW_ONLY
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.edas.eda import EDAState, ModelBased, from_fields
from jaxeda.algorithms.operators.replacement import Generational, RestrictedTournament
from jaxeda.algorithms.state import State
from jaxeda.bits import Packed, random_words, split_key
from jaxeda.models import Histograms, HistogramsParams
from jaxeda.spaces import Context

_POPULATION, _GENERATIONS = 32, 2000


class HistogramEDA(ModelBased):
    """For permutations, after Tsutsui's node and edge histogram based sampling algorithms.

    A new point copies a random survivor, its *template*, and draws some of its places again from
    `models.Histograms`: a segment from the edges, or scattered places from the nodes. It replaces
    the nearest survivor if it is better. With `replacement=Generational()` there are no
    templates, and all places are drawn. The default budget is 2,000 generations.

    Args:
        population_size: by default 32.
        num_selected: by default as many, or half without templates.
        edge_share, bias: as in `models.Histograms`.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.

    >>> import jaxeda
    >>> misplaced = lambda order: jnp.sum(order != jnp.arange(12))
    >>> space = jaxeda.Encoding.permutation(12)
    >>> jaxeda.minimize(misplaced, space, algorithm=HistogramEDA(), target=0).success.tolist()
    [True]
    """

    _: KW_ONLY
    edge_share: float | Array = Histograms.edge_share
    bias: float | Array = Histograms.bias

    model = from_fields(Histograms)
    _cost_per_bit = 32
    _default_replacement = RestrictedTournament(_POPULATION)

    def sizes(self, context: Context) -> Sizes:
        sizes = super().sizes(context)
        return sizes._replace(default_evaluations=_GENERATIONS * sizes.rows)

    def _default_population(self, num_bits: int) -> int:
        return _POPULATION

    def _default_selected(self, num_bits: int, population_size: int) -> int:
        return population_size // (2 if isinstance(self._replacement(), Generational) else 1)

    def _sample(
        self, key: Array, context: Context, state: State[HistogramsParams, EDAState]
    ) -> Packed:
        if (survivors := state.memory.survivors) is None:
            return super()._sample(key, context, state)
        (key, draw_key), space = split_key(key), context.space
        n, size = len(space.counts), self.generation_size(context.num_bits)
        by_edges, places = self.model.draw_kinds(key, size), jnp.arange(n, dtype=jnp.int32)
        words = jnp.int32(random_words(key, jnp.arange(size * (n + 3)).reshape(size, -1)) >> 1)
        templates = survivors.take(words[:, 0] % survivors.points.size)
        length = 2 + words[:, 1:2] % (n - 1)
        start = words[:, 2:3] % (n + length - 3) - length + 2  # A segment may overhang either end.
        in_segment = (places >= start) & (places < start + length)
        is_free = jnp.where(by_edges[:, None], in_segment, words[:, 3:] % n < length)
        is_empty = ~templates.score.informative[:, None]
        orders = jnp.where(is_empty, places, space.read(templates.points))
        return space.write(state.params.redrawn(draw_key, orders, is_empty | is_free, by_edges))

    def _at_capacity(self, context: Context, capacity: int) -> tuple[Self, Context]:
        return self, context
