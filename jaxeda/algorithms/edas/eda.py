"""The generic loop: select, fit a model, sample it."""

import dataclasses
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.lockstep import choose, when
from jaxeda._core.padding import Count, Padded, capacity_of, value_of
from jaxeda._core.pytree import Pytree, is_built_in, static, user_object
from jaxeda.algorithms.base import Algorithm, AlgorithmStatus, Sizes
from jaxeda.algorithms.operators.replacement import Elitist, Generational, Replacement
from jaxeda.algorithms.operators.selection import (
    OwnSelection,
    Pool,
    Selection,
    SelectionFunction,
    Truncation,
)
from jaxeda.algorithms.state import Record, State, with_starts
from jaxeda.bits import Packed, count_ones, split_key, uniform
from jaxeda.bits.sampling import advance_key, bernoulli
from jaxeda.bits.scored import Scored
from jaxeda.models.base import Data, Model, Params, fit_real, takes_categories
from jaxeda.models.plain import PlainModel, as_model
from jaxeda.spaces import Context, Space

_HANDFUL = 32
_OPERATORS: dict[str, tuple[type, str]] = {
    "selection": (Selection, "Truncation(), Tournament(), Boltzmann() or a function"),
    "replacement": (Replacement, "Generational(), Elitist(), RestrictedTournament()"),
}


def from_fields(kind: type[Model]) -> property:
    """Return a `model` property that makes a `kind` from the fields of the same names."""

    def model(algorithm: Pytree) -> Model:
        """The model that `state.params` belongs to."""
        return kind(**{f.name: getattr(algorithm, f.name) for f in dataclasses.fields(kind)})

    return property(model)


class EDAState(Pytree, tag="population"):
    """The points that the generic loop holds on to.

    Attributes:
        starts: those that lead the first generation, if any.
        survivors: those that the replacement keeps, if any.
    """

    starts: Packed | None
    survivors: Scored | None


class ModelBased(Algorithm):
    """The loop that `EDA` documents. A subclass has a `model`, and may change the defaults."""

    _: KW_ONLY
    population_size: int | None = static(default=None)
    num_selected: int | None = static(default=None)
    selection_ratio: float | None = static(default=None)
    selection: Selection | SelectionFunction | None = None
    replacement: Replacement | None = None
    elitist: bool = static(default=False)
    distinct: bool = static(default=False)

    # What the fields above stand for when they are None.
    _points_per_bit: ClassVar[int] = 20
    _selected_share: ClassVar[float | None] = None  # Half, rounded down.
    _default_selection: ClassVar[Selection] = Truncation()
    _default_replacement: ClassVar[Replacement] = Generational()

    def __post_init__(self) -> None:
        self._set(
            population_size=checks.optional_integer("population_size", self.population_size),
            num_selected=checks.optional_integer("num_selected", self.num_selected),
            elitist=checks.switch("elitist", self.elitist),
            distinct=checks.switch("distinct", self.distinct),
        )
        if self.selection_ratio is not None:
            if self.num_selected is not None:
                raise ValueError("Give num_selected or selection_ratio, not both.")
            self._set(selection_ratio=checks.ratio("selection_ratio", self.selection_ratio))
        if self.population_size is not None:
            self.selection_size(1)
        if callable(self.selection) and not isinstance(self.selection, type | Selection):
            self._set(selection=OwnSelection(self.selection))
        for name, (kind, examples) in _OPERATORS.items():
            if not isinstance(part := getattr(self, name), kind | None):
                raise TypeError(f"{name} must be one of {examples}, got {part!r}.")
        if self.elitist and self.replacement is not None:
            raise ValueError("elitist=True stands for replacement=Elitist(): give only one.")
        model: Any = self._model()  # Making it checks its fields, whose tidy values come back.
        shared = {} if "model" in vars(self) else vars(model)
        self._set(**{name: value for name, value in shared.items() if name in vars(self)})

    def _model(self) -> Model:
        """Return the model, with the packed interface."""
        return as_model(self.model)  # type: ignore[attr-defined]

    def _selection(self) -> Selection:
        return self.selection if isinstance(self.selection, Selection) else self._default_selection

    def _replacement(self) -> Replacement:
        return self.replacement or (Elitist() if self.elitist else self._default_replacement)

    def _default_population(self, num_bits: int) -> int:
        return self._points_per_bit * num_bits

    def _default_selected(self, num_bits: int, population_size: int) -> int:
        share = self._selected_share
        return population_size // 2 if share is None else round(share * population_size)

    def generation_size(self, num_bits: int) -> int:
        """Return `population_size`, or its default."""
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

    def sizes(self, context: Context) -> Sizes:
        n, model, space = context.num_bits, self._model(), self._categories(context)
        working_bytes = model.working_bytes(n) if space is None else model._bytes_on(space)
        return Sizes(self.generation_size(n), working_bytes)

    def start(self, key: Array, context: Context, starts: Packed | None) -> tuple[Params, EDAState]:
        params = self._model().init(key, self._blank(context))
        capacity = capacity_of(self._replacement().capacity(*self._counts(context)))
        survivors = context.empty_batch(capacity) if capacity else None
        return params, EDAState(starts, survivors)

    def propose(
        self, key: Array, context: Context, state: State[Params, EDAState]
    ) -> tuple[Packed, State]:
        n, model, (size, _) = context.num_bits, self._model(), self._counts(context)

        def sample(_: Packed | None = None) -> Packed:
            points = self._sample(key, context, state)
            if points.num_bits != n:
                raise ValueError(f"The model sampled points of {points.num_bits} bits, not {n}.")
            return points

        def mutated(points: Packed) -> Packed:
            """Flip a quarter of the bits, and half as many each generation, down to about one."""
            rate = 0.25 / (1 << jnp.maximum(state.generations - 1, 0) % max(n.bit_length() - 2, 1))
            return points ^ bernoulli(advance_key(key, jnp.uint32(1)), jnp.full(n, rate), size)

        if model._draws_first(self._blank(context)):
            points = sample()
        else:  # Random points, until there has been something to fit.
            is_fitted = state.record.evaluations_to_best.to_int32() > 0  # Outlasts `forget_best`.
            points = when(is_fitted, sample, uniform(key, n, size))
        if _can_starve(state.record):
            points = when(_is_starved(state.record), mutated, points)
        return with_starts(points, state.memory.starts, state), state

    def _sample(self, key: Array, context: Context, state: State[Params, EDAState]) -> Packed:
        return self._model().sample_packed(key, state.params, self._counts(context)[0])

    def learn(
        self, key: Array, context: Context, state: State[Params, EDAState], batch: Scored
    ) -> State:
        merge_key, select_key = split_key(split_key(key)[0])
        replacement, survivors = self._replacement(), state.memory.survivors
        size, count = self._counts(context)
        kept, merged = replacement.capacity(size, count), batch
        if survivors is not None:
            merged = replacement.merge(merge_key, batch, survivors, size)
        has_joined = merged.points.size > batch.points.size
        pool = Pool(merged, self.distinct, value_of(size) + has_joined * value_of(kept))
        selected = self._selection().select(select_key, pool, count).first(count)
        has_news, record = batch.score.informative.any(), state.record
        real = selected.score.informative & has_news
        is_early = record.num_valid <= batch.score.valid.sum(dtype=jnp.int32)
        space = self._categories(context)
        data = Data(
            selected.points, None, selected.score, state.params, real, is_early, space, count
        )
        params = choose(real.any(), fit_real(self._model(), key, data), state.params)
        if survivors is not None:
            survivors = choose(has_news, replacement.keep(pool, kept).first(kept), survivors)
        return state.replace(params=params, memory=state.memory.replace(survivors=survivors))

    def status(self, state: State[Params, EDAState]) -> AlgorithmStatus:
        model = self._model()
        is_free = ~_is_starved(state.record) if _can_starve(state.record) else True
        converged = model.is_collapsed(state.params) & is_free
        return AlgorithmStatus(converged, model.is_capped(state.params))

    def current(self, key: Array, state: State[Params, EDAState]) -> Array:
        model = self._model()
        mode = model._mode(key, state.params)
        if state.space.is_product:
            return mode
        # The mode may be no point of the space. Marginals say which of its bits should give way.
        return mode + 2**-16 * count_ones(model.sample_packed(key, state.params, 256)) / 256

    def _try_out(self, context: Context) -> None:
        if isinstance(model := self._model(), PlainModel) and not checks.has_tracers(model):
            model.try_out(jax.eval_shape(self._blank, context.replace(coefficients=None)))

    def _at_capacity(self, context: Context, capacity: int) -> tuple[Self, Context]:
        n, tables = context.num_bits, self._model()._tables()
        kinds = type(self._selection()), type(self._replacement())
        if tables is None or OwnSelection in kinds or not all(map(is_built_in, kinds)):
            return self, context
        usual, count = max(1, self._default_selected(n, capacity)), self.selection_size(n)
        selected = Padded.of(count, usual if count <= usual else capacity, tables)
        size = Padded.of(self.generation_size(n), capacity)
        sizes = {"num_selected": selected.capacity, "selection_ratio": None}
        roomy = self.replace(population_size=capacity, **sizes)
        return roomy, context.replace(population_size=size, num_selected=selected)

    def _counts(self, context: Context) -> tuple[Count, Count]:
        """Return how many points a generation has, and how many of them are selected."""
        size = context.population_size or self.generation_size(context.num_bits)
        return size, context.num_selected or self.selection_size(context.num_bits)

    def _blank(self, context: Context) -> Data:
        """Return zeros in the shapes that the model is fitted to."""
        empty = context.empty_batch(self.selection_size(context.num_bits))
        return Data(empty.points, score=empty.score, space=self._categories(context)).blank()

    def _categories(self, context: Context) -> Space | None:
        """Return the space, if the model is to work on variables and not on their bits."""
        space, model = context.space, self._model()
        return model._space(space) if takes_categories(model) and not space.is_binary else None


def _can_starve(record: Record) -> bool:
    """Whether rows can be invalid, with no violation to learn from."""
    return record.best.violation is None and fitness_rules.is_float(record.best.fitness.dtype)


def _is_starved(record: Record) -> Array:
    """Whether the model stands on a handful of valid rows, since most have been invalid."""
    valid = record.num_valid
    return (valid > 0) & (valid < _HANDFUL) & (record.invalid_evaluations.to_int32() > valid)


class EDA(ModelBased):
    """The generic Estimation of Distribution Algorithm.

    Starting from a uniformly random population, each generation keeps the best points, fits
    `model` to them, and samples the next population from it.

    Args:
        model: one of `jaxeda.models`, or any object with `fit(key, bits) -> params` and
            `sample(key, params, count) -> bits` in JAX, on int32 `[count, num_bits]`. If it has
            `init(key, num_bits) -> params`, the first population is sampled from those.
        population_size: points evaluated in a generation; by default 20 for each bit.
        num_selected: points that the model is fitted to; by default half of the population.
        selection_ratio: `num_selected` as a share of the population.
        selection: `Truncation()`, the default, `Tournament(size)`, `Boltzmann(beta)`, or a JAX
            function `g(key, fitness, count)` that returns `count` indices into `fitness`. A higher
            `fitness` is better: it is negated to minimise, and below all others where a
            point is invalid. With constraints, several objectives or `distinct`, it holds ranks.
        replacement: `Generational()`, the default, `Elitist()` or `RestrictedTournament(window)`.
        elitist: short for `replacement=Elitist()`: the best points compete with the next ones.
        distinct: repeats of a point rank below all other valid points.

    >>> import jax, jaxeda
    >>> algorithm = EDA(jaxeda.models.Independent(margin=0.02), population_size=100, elitist=True)
    >>> int(jaxeda.run(jax.random.key(0), jaxeda.problems.onemax(20), algorithm).best_fitness)
    20
    """

    model: Any = user_object()
