"""What evaluating gives, and the order in which points rank."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.lockstep import choose
from jaxeda._core.pytree import Pytree, static


class Score(Pytree, tag="score"):
    """What evaluating gave, for one point or an array of them.

    The `informative` points rank by least violation, and then by best fitness. The rest tie last.

    Attributes:
        fitness: the objective, in the user's sign.
        valid: False where the fitness is missing, NaN or the worst infinity.
        violation: float32, 0 where the point is feasible; None without constraints.
        sense: a tuple if there are several objectives, of which `fitness` is the first.
        others: the further objectives, which break its ties in order.
    """

    fitness: Array
    valid: Array
    violation: Array | None
    sense: Any = static()
    others: tuple[Array, ...] | None = None

    @classmethod
    def of(cls, fitness: Array, sense: Any, violation: Array | None = None) -> Self:
        """Score points by their fitness, with a last axis for several objectives, and violation."""
        valid = fitness_rules.is_valid(fitness, sense)
        if not isinstance(sense, tuple):
            return cls(fitness, valid, violation, sense)
        first, *others = jnp.moveaxis(fitness, -1, 0)
        return cls(first, valid.all(-1), violation, sense, tuple(others))

    @classmethod
    def nothing(cls, shape: tuple[int, ...], dtype: Any, sense: Any, constrained: bool) -> Self:
        """Return the scores of empty places, which nothing ranks below."""
        senses = fitness_rules.each_sense(sense)
        first, *others = (jnp.full(shape, fitness_rules.worst(dtype, each)) for each in senses)
        violation = jnp.full(shape, np.inf, np.float32) if constrained else None
        return cls(first, jnp.zeros(shape, bool), violation, sense, tuple(others) or None)

    @property
    def objectives(self) -> tuple[Array, ...]:
        """The values of each objective."""
        return self.fitness, *(self.others or ())

    @property
    def values(self) -> Array:
        """The fitness as users see it, with a last axis if there are several objectives."""
        xp: ModuleType = np if isinstance(self.fitness, np.ndarray) else jnp
        return self.fitness if self.others is None else xp.stack(self.objectives, -1)

    def gains(self) -> list[Array]:
        """Return each objective as unsigned keys, the best the largest, and 0 where invalid."""
        pairs = zip(self.objectives, fitness_rules.each_sense(self.sense), strict=True)
        return [jnp.where(self.valid, fitness_rules.rank_keys(*pair), 0) for pair in pairs]

    @property
    def feasible(self) -> Array:
        """Whether each point is valid and breaks no constraint."""
        return self.valid if self.violation is None else self.valid & (self.violation == 0)

    @property
    def informative(self) -> Array:
        """Whether each point is valid, or infeasible by a known amount. Only those teach."""
        if self.violation is None:
            return self.valid
        return self.valid | ((self.violation > 0) & (self.violation < np.inf))

    def keys(self) -> list[Array]:
        """Return boolean or unsigned keys, the best the largest. Each breaks the ties before it."""
        if self.violation is None:
            return [self.valid, *self.gains()]
        violation = jnp.where(self.informative, fitness_rules.rank_keys(self.violation, "min"), 0)
        return [self.informative, violation, *self.gains()]

    def reported(self) -> Self:
        """Return these scores as users see them: an invalid fitness is the dtype's worst value."""
        return self.only(self.valid).replace(violation=self.violation)

    def beats(self, other: "Score") -> Array:
        """Whether each point ranks strictly above the `other`."""
        return exceeds(self.keys(), other.keys())

    def best_first(self) -> Array:
        """Return the indices `[size]` that sort the points. Equals keep their order."""
        return jnp.lexsort([~key for key in self.keys()[::-1]])

    def losses(self, base: "Score") -> Any:
        """Return how much worse each fitness is than the `base`'s. Integers stay integers."""
        values, origin = self.fitness, base.fitness
        if not fitness_rules.is_float(values.dtype):
            signed = np.dtype(f"int{8 * max(4, values.dtype.itemsize)}")
            values, origin = values.astype(signed), origin.astype(signed)
        return origin - values if self.sense == "max" else values - origin

    def shortfall(self, eligible: Array) -> Array:
        """Return float32 `[size]`: how far each point is behind the best of the `eligible` ones.

        That is in fitness if one of them is feasible, and otherwise in violation.
        """
        fitness_rules.require_one(
            self.sense, "Weighing points by fitness, as Boltzmann and DEUM do,"
        )

        def behind(values: Array, sense: Sense) -> Array:
            values = jnp.where(eligible, values, fitness_rules.worst(values.dtype, sense))
            best = values.max() if sense == "max" else values.min()
            high, low = (best, values) if sense == "max" else (values, best)
            if fitness_rules.is_float(values.dtype):
                return jnp.where(values == best, 0, high - low).astype(np.float32)
            gap = fitness_rules.rank_keys(high, "max") - fitness_rules.rank_keys(low, "max")
            return gap.astype(np.float32)

        gap = behind(self.fitness, self.sense)
        if self.violation is None:
            return gap
        return jnp.where((eligible & self.feasible).any(), gap, behind(self.violation, "min"))

    def only(self, kept: Array) -> Self:
        """Return these scores where `kept`, and elsewhere those of empty places."""
        nothing = self.nothing((), self.fitness.dtype, self.sense, self.violation is not None)
        return choose(kept, self, nothing)

    def forgotten(self) -> Self:
        """Return as many empty places. `State.forget_best` calls this wherever it finds it."""
        return self.only(jnp.bool_(False))

    def put(self, indices: Array, new: Self) -> Self:
        """Replace the scores at `indices`. Any past the end are dropped."""
        return jax.tree.map(lambda old, new: old.at[indices].set(new, mode="drop"), self, new)

    def take(self, indices: Array) -> Self:
        """Return the scores at `indices`."""
        indices = indices.astype(np.uint32)
        return jax.tree.map(lambda leaf: leaf.at[indices].get(mode="promise_in_bounds"), self)


def total_violation(amounts: Any) -> Any:
    """Add up by how much each constraint `[..., constraints]` is above 0, in JAX or NumPy.

    Returns float32 `[...]`. NaN counts as infinity, and nothing above 0 is rounded to it.
    """
    xp: ModuleType = jnp if isinstance(amounts, Array) else np
    with np.errstate(over="ignore"):
        excess = xp.maximum(amounts.astype(np.float32), np.finfo(np.float32).tiny)
    excess = xp.where(amounts != amounts, np.float32(np.inf), excess * (amounts > 0))
    return excess.sum(-1, dtype=np.float32)


def marked_indices(marks: Array) -> Array:
    """Return int32 `[size]`: the indices of the entries that bool `marks` has set, then zeros."""
    size = len(marks)
    places = jnp.where(marks, jnp.cumsum(marks, dtype=jnp.int32) - 1, size)
    return jnp.zeros(size, jnp.int32).at[places].set(jnp.arange(size, dtype=jnp.int32), mode="drop")


def leaders(keys: Sequence[Array], among: Array | None = None) -> Array:
    """Mark the entries that no other exceeds: of all, or of those marked in `among`."""
    ahead = jnp.ones(keys[0].shape, bool) if among is None else among
    for key in keys:
        ahead &= key == jnp.where(ahead, key, jnp.zeros_like(key)).max()
    return ahead


def exceeds(keys: Sequence[Array], others: Sequence[Array]) -> Array:
    """Compare two lists of keys, as `Score.keys` gives them."""
    ahead = keys[0] > others[0]
    if len(keys) == 1:
        return ahead
    return ahead | ((keys[0] == others[0]) & exceeds(keys[1:], others[1:]))
