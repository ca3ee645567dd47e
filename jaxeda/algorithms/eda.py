"""The generic loop: select, fit a model, sample it."""

import abc
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxeda import _checks
from jaxeda._pytree import Pytree, foreign, static
from jaxeda.algorithms.base import Generational
from jaxeda.algorithms.replacement import pool_with
from jaxeda.algorithms.selection import truncate
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import Packed, overlay, uniform
from jaxeda.bits.packed import num_words
from jaxeda.models.base import Data, Model
from jaxeda.models.plain import as_model
from jaxeda.models.smoothing import Smoothing
from jaxeda.problems.scored import Scored


class Memory(Pytree):
    """The points that the generic loop holds on to.

    Attributes:
        starts: those that lead the first generation, if any.
        survivors: the last selected set, if the algorithm is elitist.
    """

    starts: Packed | None
    survivors: Scored | None


class ModelBased(Generational):
    """The loop that `EDA` documents. A subclass names its model, and may change the sizes."""

    _: KW_ONLY
    population_size: int | None = static(default=None)
    num_selected: int | None = static(default=None)
    selection_ratio: float | None = static(default=None)
    elitist: bool = static(default=False)
    distinct: bool = static(default=False)

    def __post_init__(self) -> None:
        self._set(
            population_size=_checks.optional_integer("population_size", self.population_size),
            num_selected=_checks.optional_integer("num_selected", self.num_selected),
            elitist=_checks.switch("elitist", self.elitist),
            distinct=_checks.switch("distinct", self.distinct),
        )
        if self.selection_ratio is not None:
            if self.num_selected is not None:
                raise ValueError("Give num_selected or selection_ratio, not both.")
            self._set(selection_ratio=_checks.ratio("selection_ratio", self.selection_ratio))
        if self.population_size is not None:
            self.selection_size(1)
        self._model()

    @abc.abstractmethod
    def _model(self) -> Model:
        """Return the model, with the packed interface."""

    def _default_population(self, num_bits: int) -> int:
        return 20 * num_bits

    def _default_selected(self, num_bits: int, population_size: int) -> int:
        return population_size // 2

    def generation_size(self, num_bits: int) -> int:
        return self.population_size or self._default_population(num_bits)

    def selection_size(self, num_bits: int) -> int:
        """Return how many points the model is fitted to."""
        size = self.generation_size(num_bits)
        if self.selection_ratio is not None:
            return max(1, round(self.selection_ratio * size))
        if self.num_selected is None:
            return max(1, self._default_selected(num_bits, size))
        if self.num_selected > size:
            raise ValueError(
                f"num_selected is {self.num_selected}, more than population_size, {size}."
            )
        return self.num_selected

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        n = len(record.best_bits)
        size, count = self.generation_size(n), self.selection_size(n)
        if starts is not None and starts.size > size:
            raise ValueError(
                f"initial_bits has {starts.size} rows, more than population_size, {size}."
            )
        points = Packed(jnp.zeros((n, num_words(count)), jnp.uint32), count)
        nobody = Scored(points, record.no_scores(count))
        blank = Data(points, fitness=jnp.zeros_like(nobody.score.fitness), sense=record.best.sense)
        params = self._model().init(key, blank)
        return State(params, record, Memory(starts, nobody if self.elitist else None))

    def propose(self, key: Array, state: State) -> tuple[Packed, State]:
        n, model, is_first = len(state.best_bits), self._model(), state.generations == 0
        points = model.sample_packed(key, state.params, self.generation_size(n))
        if points.num_bits != n:
            raise ValueError(f"The model sampled points of {points.num_bits} bits, not {n}.")
        if not model.starts_uniform:
            points = overlay(points, uniform(key, n, points.size), is_first)
        if state.memory.starts is not None:
            points = overlay(points, state.memory.starts, is_first)
        return points, state

    def learn(self, key: Array, state: State, offspring: Scored) -> State:
        count = self.selection_size(offspring.points.num_bits)
        selected = truncate(pool_with(offspring, state.memory.survivors), count, self.distinct)
        score = selected.score
        data = Data(selected.points, None, score.fitness, state.params, score.sense)
        memory = state.memory.replace(survivors=selected if self.elitist else None)
        return state.replace(params=self._model().fit_packed(key, data), memory=memory)

    def has_converged(self, state: State) -> Array:
        return self._model().is_collapsed(state.params)

    def working_bytes(self, num_bits: int) -> int:
        return super().working_bytes(num_bits) + self._model().working_bytes(num_bits)


class Named(Smoothing, ModelBased):
    """A published algorithm: the loop around a model that it builds from its own fields."""

    def __post_init__(self) -> None:
        self._set(**{name: value for name, value in vars(self.model).items() if name in vars(self)})
        Smoothing.__post_init__(self)
        ModelBased.__post_init__(self)

    @property
    @abc.abstractmethod
    def model(self) -> Model:
        """The model that `state.params` belongs to."""

    def _model(self) -> Model:
        return self.model


class NetworkBased(Named):
    """The sizes of the PADA2 paper, for models with a structure: 40 points a bit, and 30% kept."""

    def _default_population(self, num_bits: int) -> int:
        return 40 * num_bits

    def _default_selected(self, num_bits: int, population_size: int) -> int:
        return round(0.3 * population_size)


class EDA(ModelBased):
    """The generic Estimation of Distribution Algorithm.

    Starting from a uniformly random population, each generation keeps the best points, fits
    `model` to them, and samples the next population from it.

    Args:
        model: one of `jaxeda.models`, or any object with `fit(key, bits) -> params` and
            `sample(key, params, count) -> bits` in JAX, on int32 `[count, num_bits]`.
        population_size: points evaluated in a generation; by default 20 for each bit.
        num_selected: points that the model is fitted to; by default half of the population.
        selection_ratio: `num_selected` as a share of the population.
        elitist: the selected points compete again with the next population, at no evaluations.
        distinct: repeats of a point rank below all other valid points.

    >>> import jax, jaxeda
    >>> algorithm = EDA(jaxeda.models.Independent(margin=0.02), population_size=100, elitist=True)
    >>> int(jaxeda.run(jax.random.key(0), jaxeda.problems.onemax(20), algorithm).best_fitness)
    20
    """

    model: Any = foreign()

    def _model(self) -> Model:
        return as_model(self.model)
