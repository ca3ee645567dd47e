"""What a run, or a batch of runs, found and spent."""

import enum
from collections.abc import Callable, Hashable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks, extras, fitness_rules, saved_format
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.pytree import Pytree, host_only, static
from jaxeda.algorithms import Info, State
from jaxeda.loop.summary import Summary, summarise

_COLUMNS = (
    "best_fitness",
    "success",
    "feasible",
    "violation",
    "evaluations",
    "generations",
    "evaluations_to_best",
    "generation_of_best",
    "invalid_evaluations",
)


class Status(enum.IntEnum):
    """Why a run ended; the first that applies."""

    TARGET = 0
    """It reached the target."""
    NO_VALID_POINT = 1
    """Every evaluation was NaN or the worst infinity."""
    CONVERGED = 2
    """The model could only sample one point."""
    BUDGET = 3
    """It spent `max_generations` or `max_evaluations`."""
    TIME = 4
    """`solve` reached `max_seconds` first, or the checkpoint was saved, before it could end."""


class Result(Pytree, tag="result"):
    """A pytree with no leading axes from `run`, and `[seeds]` or `[instances, seeds]` from `solve`.

    Attributes:
        best_bits: int32 `[..., num_bits]`, the best point ever evaluated.
        best_fitness: its objective, feasible or not; the dtype's worst value if none was valid.
        feasible: whether it is valid and breaks no constraint.
        violation: how far it is from that, in float32.
        success: whether it is feasible, and within `problem.tolerance` of the target, or beyond.
        evaluations, generations: spent.
        evaluations_to_best: the position, from 1, of the evaluation that first gave `best_fitness`;
            0 if no point was valid.
        generation_of_best: its generation, from 0.
        invalid_evaluations: how many were NaN or the worst infinity.
        status: the value of a `Status`.
        has_target: whether there was a target to reach.
        capped: whether the model ever reached a cap on its parents, splits, groups or edges.
        sense: "max" or "min".
        history: with `history=k`, an `Info` whose fields are `[..., k]`.
        state: with `keep_state=True`, the last `State`.
        seed: from `solve`, each run's seed.
        algorithm: the name of its class. JAX's transformations turn it to None.
    """

    best_bits: Any
    best_fitness: Any
    feasible: Any
    violation: Any
    success: Any
    evaluations: Any
    generations: Any
    evaluations_to_best: Any
    generation_of_best: Any
    invalid_evaluations: Any
    status: Any
    has_target: Any
    capped: Any
    sense: Sense = static()
    history: Info | None = None
    state: State | None = None
    seed: Any = None
    algorithm: str | None = host_only()
    _labels: tuple[Hashable, ...] | None = host_only()
    _remark: str | None = host_only()

    @property
    def best_point(self) -> Any:
        """`best_bits` as `{label: bit}`, in lists for many runs, if the problem has `labels`."""

        def named(bits: Any) -> Any:
            if bits.ndim > 1:
                return list(map(named, bits))
            return dict(zip(self._labels or (), bits.tolist(), strict=True))

        return self.best_bits if self._labels is None else named(np.asarray(self.best_bits))

    def best_run(self) -> Self:
        """Drop the seed axis, keeping each instance's best run; of equals, the quickest."""
        fitness = self.best_fitness
        if fitness.ndim == 0:
            return self
        xp: Any = jnp if isinstance(fitness, jax.Array) else np
        if self.sense == "max":
            fitness = -fitness if fitness_rules.is_float(fitness.dtype) else ~fitness
        to_best = self.evaluations_to_best
        best = xp.lexsort((to_best, fitness, self.violation, to_best == 0))[..., 0]
        index = (*xp.indices(best.shape), best)
        return self._map(lambda leaf: leaf[index])

    def pooled(self) -> Self:
        """Merge the axes of instances and seeds into one, as for a summary over all runs."""
        axes = self.best_fitness.ndim
        return self._map(lambda leaf: leaf.reshape(-1, *leaf.shape[axes:]))

    def summary(self) -> Summary:
        """Return statistics over the seeds of each instance."""
        worst = fitness_rules.worst(self.best_fitness.dtype, self.sense)
        fitness = np.where(self.feasible, self.best_fitness, worst)
        fields = fitness, self.success, self.evaluations, self.evaluations_to_best
        return summarise(*(np.atleast_1d(field) for field in fields))

    def to_dataframe(self) -> Any:
        """Return a pandas DataFrame with a row for each run, and `best_bits` as text."""
        return extras.require("pandas", "to_dataframe").DataFrame(self.to_columns())

    def to_columns(self) -> dict[str, Any]:
        """Return the columns of `to_dataframe` as a dictionary, without pandas."""
        shape = np.shape(self.best_fitness)
        columns: dict[str, Any] = {}
        if len(shape) > 1:
            columns["instance"] = np.arange(np.prod(shape)) // shape[-1]
        if self.seed is not None:
            columns["seed"] = np.ravel(self.seed)
        columns |= {name: np.ravel(getattr(self, name)) for name in _COLUMNS}
        columns["status"] = [Status(value).name for value in np.ravel(self.status)]
        rows = np.reshape(self.best_bits, (-1, self.best_bits.shape[-1]))
        return columns | {"best_bits": [bit_string(row) for row in rows]}

    def save(self, path: saved_format.Destination) -> None:
        """Write it to one file, which `jaxeda.load` reads. An old file is replaced in one step."""
        saved_format.write(path, {"result": self._to_save()})

    def __repr__(self) -> str:
        if not self._has_values():
            return super().__repr__()
        title, rows = _describe(self)
        return "\n".join([title, *(f"  {name:<14}{text}" for name, text in rows.items())])

    def _repr_html_(self) -> str | None:
        if not self._has_values():
            return None
        title, rows = _describe(self)
        cell = '<{0} style="text-align: left; overflow-wrap: anywhere">{1}</{0}>'.format
        body = "".join(
            f"<tr>{cell('th', name)}{cell('td', text)}</tr>" for name, text in rows.items()
        )
        return f"<table><caption>{title}</caption>{body}</table>"

    def _map(self, function: Callable[[Any], Any]) -> Self:
        """As `jax.tree.map`, keeping the fields that are the host's."""
        kept = {name: getattr(self, name) for name in ("algorithm", "_labels", "_remark")}
        return jax.tree.map(function, self).replace(**kept)

    def _to_save(self) -> Self:
        """Return it without labels, unless they are text, numbers or tuples of those."""

        def plain(label: Any) -> Any:
            if type(label) is tuple:
                return tuple(map(plain, label))
            if not isinstance(label, str | int | float | np.number):
                raise TypeError
            return label.item() if isinstance(label, np.generic) else label

        try:
            return self.replace(_labels=self._labels and plain(self._labels))
        except TypeError:
            return self.replace(_labels=None)

    def _has_values(self) -> bool:
        leaves = jax.tree.leaves(self)
        arrays = all(isinstance(leaf, np.ndarray | np.generic | jax.Array) for leaf in leaves)
        return arrays and not any(map(checks.is_traced, leaves))


def load(path: saved_format.Destination) -> Result:
    """Read a saved result, with NumPy arrays. A checkpoint gives its job's result so far."""
    return saved_format.read(path)["result"]


def bit_string(bits: Any) -> str:
    """Write zeros and ones `[num_bits]` as text, the first bit leftmost."""
    return "".join(map(str, np.asarray(bits).tolist()))


def _describe(result: Result) -> tuple[str, dict[str, str]]:
    """Return a title, and a few named lines."""
    result = result._map(np.asarray)
    shape, best = result.best_fitness.shape, result.best_run()
    runs = " x ".join(map(str, shape)) + " runs" if result.best_fitness.size > 1 else "1 run"
    rows = {
        "best fitness": np.array2string(
            np.asarray(best.best_fitness), threshold=8, max_line_width=1000
        )
    }
    if len(shape) < 2:
        bits = bit_string(best.best_bits)
        rows["best bits"] = bits if len(bits) <= 200 else bits[:200] + "..."
    if result.violation.any():
        rows["feasible"] = f"{result.feasible.sum()} of {result.feasible.size}"
    if result.has_target.any():
        rows["success"] = f"{result.success.sum()} of {result.has_target.sum()}"
    if result.capped.any():
        rows["capped"] = f"{result.capped.sum()} reached a limit on the model's size"
    rows["evaluations"] = f"{result.evaluations.mean():,.0f} a run"
    counts = [(np.sum(result.status == status), status.name) for status in Status]
    rows["status"] = ", ".join(f"{n} {name}" for n, name in counts if n)
    if result._remark:
        rows["note"] = result._remark
    by = f" with {result.algorithm}" if result.algorithm else ""
    return f"Result of {runs}, {result.sense}imising {result.best_bits.shape[-1]} bits{by}", rows
