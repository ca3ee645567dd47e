"""What a run, or a batch of runs, found and spent."""

import enum
import html
import operator
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, extras, fitness_rules, saved_format
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.pytree import Pytree, host_only, static
from jaxeda.algorithms import Info, State
from jaxeda.loop.answers import Kept
from jaxeda.loop.printing import bit_string, describe
from jaxeda.loop.summary import Summary, summarise
from jaxeda.spaces import frames
from jaxeda.spaces.encoding import Labels, Points
from jaxeda.spaces.spins import point_encoding

if TYPE_CHECKING:
    from pandas import DataFrame
from jaxeda.spaces import Encoding

_COLUMNS = (
    *("best_fitness", "success", "feasible", "violation", "evaluations", "generations"),
    *("evaluations_to_best", "generation_of_best", "invalid_evaluations"),
)
_WHOLE_STACK = "of a stack, the whole result and not its best_run() or pooled()"


class Status(enum.IntEnum):
    """Why a run ended; the first that applies."""

    TARGET = 0
    """It reached the target."""
    NO_VALID_POINT = 1
    """Every evaluation was NaN or the worst infinity."""
    CONVERGED = 2
    """The model could only sample one point, or every point of a small `Encoding` was seen."""
    BUDGET = 3
    """It spent `max_generations` or `max_evaluations`."""
    TIME = 4
    """`solve` reached `max_seconds` first, or the checkpoint was saved, before it could end."""
    NO_GRADIENT = 5
    """In place of `CONVERGED` or `BUDGET`: each gradient that it read was zero or not finite."""


class Result(Pytree, tag="result"):
    """A pytree with no leading axes from `run`, and `[seeds]` or `[instances, seeds]` from `solve`.

    Attributes:
        best_bits: int32 `[..., num_bits]`, the best point ever evaluated.
        best_fitness: its objective, feasible or not; the dtype's worst value if none was valid.
        feasible: whether it is valid and breaks no constraint.
        violation: how far it is from that, in float32.
        success: whether it is feasible, and within `problem.tolerance` of the target, or beyond.
            Under noise, `recommended_fitness` must be, by three standard errors.
        evaluations, generations: spent.
        evaluations_to_best: the position, from 1, of the evaluation that first gave `best_fitness`;
            0 if no point was valid.
        generation_of_best: its generation, from 0.
        invalid_evaluations: how many were NaN or the worst infinity.
        status: the value of a `Status`.
        has_target: whether there was a target to reach.
        capped: whether the model ever reached a cap on its parents, splits, groups or edges, or
            the Pareto front was thinned to fit `keep_best`, by default 256 points.
        sense: "max" or "min".
        history: with `history=k`, an `Info` whose fields are `[..., k]`.
        tracked: with `track=g`, `g(state)` after each generation of the history: a pytree whose
            leaves are `[..., k, *shape]`.
        state: with `keep_state=True`, the last `State`.
        seed: from `solve`, each run's seed.
        archive: the points that were kept; read them with `top` or `front`.
        recommended_bits: with `recommend`, the point to use under noise.
        recommended_fitness, recommended_error: the mean and standard error of evaluations of it
            that played no part in choosing it; NaN if the job stopped before those.
        algorithm: the name of its class. JAX's transformations turn it to None.
    """

    best_bits: Array
    best_fitness: Array
    feasible: Array
    violation: Array
    success: Array
    evaluations: Array
    generations: Array
    evaluations_to_best: Array
    generation_of_best: Array
    invalid_evaluations: Array
    status: Array
    has_target: Array
    capped: Array
    sense: Senses = static()
    history: Info | None = None
    tracked: Any = None
    state: State | None = None
    seed: Any = None
    archive: Kept | None = None
    recommended_bits: Any = None
    recommended_fitness: Any = None
    recommended_error: Any = None
    algorithm: str | None = host_only()
    _labels: Labels | None = static(default=None)
    _spins: bool = static(default=False)
    _encoding: Encoding | None = static(default=None)
    _remark: str | None = host_only()

    @property
    def best_point(self) -> Points:
        """`best_bits` as a point: decoded if the problem has an `Encoding`, then by its `labels`.

        Labels make it `{label: value}`, unless they are 0, 1 and so on, which index an array too.
        Named points of many runs come in lists, and trees with leading axes.
        """
        return self._points(self.best_bits)

    @property
    def recommended_point(self) -> Points:
        """As `best_point`, for `recommended_bits`."""
        return None if self.recommended_bits is None else self._points(self.recommended_bits)

    def top(self, count: int | None = None, as_frame: bool = False) -> Any:
        """Return `points, fitness`: the best distinct feasible points of all seeds, best first.

        The points are as `best_point`. It needs `keep_best`, which `count` may not exceed.
        `as_frame` gives a DataFrame instead, which `Study.tell` takes: a column for each variable,
        and "fitness". For a stack, it gives a list with the answer of each instance.
        """
        fitness_rules.require_one(self.sense, "top")
        if self.archive is None:
            raise ValueError(f"top needs a result of keep_best; and {_WHOLE_STACK}.")
        capacity = self.archive.used.shape[-1]
        count = checks.optional_integer("count, which keep_best limits,", count, 1, capacity)
        if self.status.ndim > 1:
            return [each.top(count, as_frame) for each in self._instances()]
        bits, fitness = self.archive.best(self.sense, count)
        return self._frame(bits, fitness) if as_frame else (self._points(bits), fitness)

    def front(self) -> Any:
        """As `top`, giving the points of the Pareto front, and fitness `[count, objectives]`."""
        if not isinstance(self.sense, tuple):
            raise ValueError("front needs several objectives: give sense a tuple.")
        if self.archive is None:
            raise ValueError(f"front needs, {_WHOLE_STACK}.")
        if self.status.ndim > 1:
            return [each.front() for each in self._instances()]
        bits, fitness = self.archive.front(self.sense)
        return self._points(bits), fitness

    def best_run(self) -> Self:
        """Drop the seed axis, keeping each instance's best run; of equals, the quickest.

        With a recommendation, that is by `recommended_fitness`, which then flatters it a little.
        """
        if self.status.ndim == 0:
            return self
        best = self._ranking()[..., 0]
        index = (*np.indices(best.shape), best)
        return self._with_fewer_axes(lambda leaf: leaf[index])

    def pooled(self) -> Self:
        """Merge the axes of instances and seeds into one, as for a summary over all runs."""
        runs, axes = self.status.size, self.status.ndim
        return self._with_fewer_axes(lambda leaf: leaf.reshape(runs, *leaf.shape[axes:]))

    def summary(self) -> Summary:
        """Return statistics over the seeds of each instance."""
        fitness_rules.require_one(self.sense, "summary")
        worst = fitness_rules.worst(self.best_fitness.dtype, self.sense)
        fitness = np.where(self.feasible, self.best_fitness, worst)
        fields = fitness, self.success, self.evaluations, self.evaluations_to_best
        return summarise(*(np.atleast_1d(field) for field in fields))

    def to_dataframe(self) -> "DataFrame":
        """Return a pandas DataFrame with a row for each run, and `best_bits` as text.

        With an `Encoding` it has `best_point` too, and a column for each name that is free.
        """
        return extras.require("pandas", "to_dataframe").DataFrame(self.to_columns())

    def to_columns(self) -> dict[str, Any]:
        """Return the columns of `to_dataframe` as a dictionary, without pandas."""
        shape = np.shape(self.status)
        columns: dict[str, Any] = {}
        if len(shape) > 1:
            columns["instance"] = np.arange(np.prod(shape)) // shape[-1]
        if self.seed is not None:
            columns["seed"] = np.ravel(self.seed)
        columns |= {name: np.ravel(getattr(self, name)) for name in _COLUMNS}
        if isinstance(self.sense, tuple):
            columns["best_fitness"] = list(np.reshape(self.best_fitness, (-1, len(self.sense))))
        if self.recommended_bits is not None:
            recommended = np.reshape(self.recommended_bits, (-1, self.best_bits.shape[-1]))
            columns["recommended_bits"] = [bit_string(row) for row in recommended]
            for name in "recommended_fitness", "recommended_error":
                columns[name] = np.ravel(getattr(self, name))
        columns["status"] = [Status(value).name for value in np.ravel(self.status)]
        rows = np.reshape(np.asarray(self.best_bits), (-1, self.best_bits.shape[-1]))
        columns["best_bits"] = [bit_string(row) for row in rows]
        return columns if self._encoding is None else self._with_points(columns, rows)

    def save(self, path: saved_format.Destination) -> None:
        """Write it to one file, which `jaxeda.load` reads. An old file is replaced in one step."""
        saved_format.write(path, {"result": self._to_save()})

    def __repr__(self) -> str:
        if not self._has_values():
            return super().__repr__()
        title, rows = describe(self._map(np.asarray), Status)
        return "\n".join([title, *(f"  {name:<14}{text}" for name, text in rows.items())])

    def _repr_html_(self) -> str | None:
        if not self._has_values():
            return None
        title, rows = describe(self._map(np.asarray), Status)
        cell = '<{0} style="text-align: left; overflow-wrap: anywhere">{1}</{0}>'.format
        body = "".join(
            f"<tr>{cell('th', name)}{cell('td', html.escape(text))}</tr>"
            for name, text in rows.items()
        )
        return f"<table><caption>{title}</caption>{body}</table>"

    @property
    def _point_encoding(self) -> Encoding:
        return point_encoding(self.best_bits.shape[-1], self._encoding, self._labels, self._spins)

    def _points(self, bits: Any) -> Points:
        """Return the points of `bits` `[..., num_bits]`: all that users get come from here."""
        encoding = self._point_encoding
        return encoding.decode(bits) if self._encoding or self._spins or encoding.names else bits

    def _with_points(self, columns: dict[Any, Any], bits: np.ndarray) -> dict[Any, Any]:
        """Add a column of the points, and one for each named variable whose name is free."""
        encoding = self._point_encoding
        columns = columns | {"best_point": encoding.unstacked(self._points(bits))}
        own = encoding.columns(encoding.space.positions(bits)) if encoding.names else {}
        return columns | {name: column for name, column in own.items() if name not in columns}

    def _frame(self, bits: np.ndarray, fitness: np.ndarray) -> "DataFrame":
        encoding = self._point_encoding
        columns = encoding.columns(encoding.space.positions(bits))
        columns[frames.free_name("fitness", columns)] = list(fitness)
        return frames.data_frame(columns, "as_frame")

    def _ranking(self) -> Any:
        """Return the indices `[..., seeds]` of each instance's runs, the best first."""
        xp: ModuleType = jnp if isinstance(self.status, jax.Array) else np
        to_best, senses = self.evaluations_to_best, fitness_rules.each_sense(self.sense)
        columns = list(xp.moveaxis(self.best_fitness.reshape(*to_best.shape, -1), -1, 0))
        if self.recommended_fitness is not None:
            columns, senses = [self.recommended_fitness, *columns], 2 * senses
        losses = [
            x if sense == "min" else -x if fitness_rules.is_float(x.dtype) else ~x
            for x, sense in zip(columns, senses, strict=True)
        ]
        return xp.lexsort((to_best, *losses[::-1], self.violation, to_best == 0))

    def _instances(self) -> list[Self]:
        return [self._map(operator.itemgetter(index)) for index in range(len(self.status))]

    def _with_fewer_axes(self, function: Callable[[Any], Any]) -> Self:
        """As `_map`. A stack's archives go, since its instances would then pass for seeds."""
        return (self.replace(archive=None) if self.status.ndim > 1 else self)._map(function)

    def _map(self, function: Callable[[Any], Any]) -> Self:
        """As `jax.tree.map`, keeping the fields that are the host's."""
        return jax.tree.map(function, self).replace(algorithm=self.algorithm, _remark=self._remark)

    def _to_save(self) -> Self:
        """Return it as plain data. Labels go unless they are text, numbers or tuples of those."""

        def plain(label: Any) -> Any:
            if type(label) is tuple:
                return tuple(map(plain, label))
            if not isinstance(label, str | int | float | np.number):
                raise TypeError
            return label.item() if isinstance(label, np.generic) else label

        saved = self.replace(_encoding=self._encoding and self._encoding.to_saved())
        try:
            return saved.replace(_labels=self._labels and plain(self._labels))
        except TypeError:
            return saved.replace(_labels=None)

    def _has_values(self) -> bool:
        leaves = jax.tree.leaves(self)
        arrays = all(isinstance(leaf, np.ndarray | np.generic | jax.Array) for leaf in leaves)
        return arrays and not checks.has_tracers(leaves)
