"""Objectives written in JAX, scored in tiles that fit the device."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.precision import Both, narrow_dtype, wide_dtype
from jaxeda._core.score import Score
from jaxeda.bits import Packed, materialise, unpack
from jaxeda.bits.scored import Gradients, Scored
from jaxeda.bits.tiles import map_tiles, tile_size
from jaxeda.problems.base import Problem, common_fields, space_fields
from jaxeda.problems.functions.arguments import argument, argument_shape, decoded
from jaxeda.problems.functions.constraints import constrain
from jaxeda.problems.functions.probes import with_precision
from jaxeda.problems.functions.tracing import Traced, check_args, check_function, trace
from jaxeda.spaces import Bits, Encoding


class JaxFunction(Problem, tag="JaxFunction"):
    """See `from_function`. The `objective` takes a key's data, a point and `args`.

    Until the problem is made ready `for_program`, that may be `Both`.
    """

    args: tuple[Any, ...]
    objective: Traced

    def assess(self, key: Array, points: Packed, counted: Array) -> Scored:
        objective = self._with_noise(key)

        def of_bits(bits: Array, row: Array) -> Array:
            return objective(argument(self, bits), row)

        # Individuals lie on the minor axis of a tile, which vectorises.
        return self._scored(points, map_tiles(jax.vmap(of_bits, in_axes=(1, 0)), points))

    def differentiate(self, key: Array, points: Packed) -> Scored:
        x, rows = argument(self, unpack(points)), jnp.arange(points.size, dtype=jnp.uint32)
        both = jax.vmap(jax.value_and_grad(self._with_noise(key)))
        fitness, gradient = materialise(both(materialise(x), rows))
        return self._scored(points, fitness).replace(gradients=Gradients(jnp.float32(gradient)))

    def _with_noise(self, key: Array) -> Callable[[Array, Array], Array]:
        """Return the objective as a function of its `argument` and of its row in the batch."""
        seed = jax.random.bits(key, (2,), np.uint32) if self.noisy else jnp.zeros(2, np.uint32)

        def objective(x: Array, row: Array) -> Array:
            if not self.noisy:
                return self.objective(seed, x, self.args)
            own = jax.random.fold_in(_key_from(seed), row)
            return self.objective(jax.random.key_data(own), x, self.args)

        return objective

    def _scored(self, points: Packed, fitness: Array) -> Scored:
        return Scored(points, Score.of(materialise(fitness.astype(self.dtype)), self.sense))

    def _error_at(self, value: Array) -> float:
        return 0 if self.noisy else np.inf  # Noise hides it; otherwise it is unknown.

    def working_bytes(self, size: int) -> int:
        largest = max(self.num_bits, self.objective.largest_value)
        return self.num_bits * size // 8 + 4 * largest * tile_size(size)


def from_function(
    f: Callable[..., Any],
    num_bits: int | Encoding,
    sense: Senses = "max",
    args: tuple[Any, ...] = (),
    optimum: float | None = None,
    noisy: bool = False,
    *,
    tolerance: float = 0,
    violation: Callable[..., Any] | None = None,
    repair: Callable[..., Any] | None = None,
    differentiable: bool = False,
) -> Problem:
    """Make a problem of `f(x, *args)`, written in JAX.

    `f` is traced now, with what it captures now. Problems whose functions differ only in the
    values of arrays, captured or in `args`, share a compilation and can be stacked. It is traced
    with x64 too, and tried at 64 points both ways, which sets `needs_x64`.

    Args:
        f: maps one int32 vector `[num_bits]` of zeros and ones to a real or boolean scalar.
        num_bits: the length of that vector; or an `Encoding`, whose points `f` then gets.
        sense: "max" or "min"; or a tuple of 2 to 4, if `f` gives so many objectives.
        args: arrays, or pytrees of them, passed after `x`. They are the problem's leaves.
        optimum: the best value, if known. Runs stop on reaching it.
        noisy: call `f(key, x, *args)`, with a new key for every evaluation. `best_fitness` is then
            the luckiest single value; see `recommend` in `run`.
        tolerance: for float fitness, how far short of a target still counts as reaching it.
        violation, repair: as in `constrain`; they get `args` too.
        differentiable: `f` and `violation` get floats, and categories as one-hot rows
            `[length, count]`, so that `GradientAnnealer`, then the default, can follow their
            gradients. They are still only called at points. A value with its gradient counts as
            one evaluation.

    >>> problem = from_function(lambda x, w: w @ x, 3, args=(jnp.array([1, -2, 4]),))
    >>> problem.evaluate([[1, 0, 1], [0, 1, 0]]).tolist()
    [5, -2]
    """
    check_function("The objective", f)
    args, noisy = check_args(args), checks.switch("noisy", noisy)
    seed = jax.ShapeDtypeStruct((2,), np.uint32)
    differentiable, fields = checks.switch("differentiable", differentiable), space_fields(num_bits)
    encoding = fields.get("encoding")
    shape = fitness_rules.value_shape(fitness_rules.check_senses(sense))
    point = argument_shape(encoding.space if encoding else Bits(fields["num_bits"]), differentiable)

    def fitness(seed: Array, x: Array, args: tuple[Any, ...]) -> Array:
        x = decoded(encoding, x)
        value = _as_fitness(f(_key_from(seed), x, *args) if noisy else f(x, *args), shape)
        if differentiable and not fitness_rules.is_float(value.dtype):
            raise TypeError(f"The objective returned {value.dtype}, which has no gradient.")
        return value

    objective, needs_x64 = trace("the objective", fitness, seed, point, args)
    fields = common_fields(num_bits, sense, _widest_dtype(objective), optimum, tolerance)
    needs_x64 |= fields.pop("needs_x64")
    kind = {"noisy": noisy, "differentiable": differentiable, "needs_x64": needs_x64}
    problem: Problem = JaxFunction(args, cast(Traced, objective), **kind, **fields)
    if violation is None and repair is None:
        return with_precision(problem)
    return constrain(problem, violation, repair, args).replace(**fields)


def _widest_dtype(objective: Traced | Both) -> np.dtype:
    """Return the fitness's dtype with x64, of which JAX makes the one without."""
    if not isinstance(objective, Both):
        return objective.dtype
    narrow, wide = objective.narrow.dtype, objective.wide.dtype
    return wide if narrow_dtype(wide) == narrow else wide_dtype(narrow)


def _key_from(seed: Array) -> Array:
    """Make a Threefry key, whatever the run's kind: under vmap, others ignore all keys but one."""
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def _as_fitness(value: Any, shape: tuple[int, ...]) -> Array:
    """Return what the objective gave in a fitness dtype: a scalar, or a vector of this `shape`."""
    if shape and jnp.shape(value := jnp.asarray(value)) != shape:
        raise TypeError(f"The objective must return {shape[0]} numbers, got shape {value.shape}.")
    if not isinstance(value, Array | np.ndarray | np.generic | int | float):
        raise TypeError(f"The objective must return one number, but it returned {value!r}.")
    if np.shape(value) != shape:
        raise TypeError(
            "The objective must return one number, "
            f"but it returned an array of shape {np.shape(value)}. "
            "For several objectives, give from_function a sense for each."
        )
    value = jnp.asarray(value)
    return value.astype(fitness_rules.real_dtype(value.dtype))
