"""Preparing known coefficients for annealing: their layout, their dtype and their temperatures."""

import abc
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.padding import padded_alike
from jaxeda._core.pytree import Pytree, static
from jaxeda.models.inference import colouring
from jaxeda.models.inference.annealing import Couplings, Dense, Tiled, anneal
from jaxeda.problems.energy import Energy

MOST_SWEEPS = 16
_MOST_READS = 2**25  # Of couplings, in one generation.
_FEW_BITS, _DENSE_SHARE = 128, 1 / 16  # Beyond both, reading whole rows beats tiles.
# A dense model on a CPU. Its default budget is `_DENSE_BUDGET` generations times bits.
_FEW_REPLICAS, _BITS_PER_SWEEP, _MOST_DENSE_SWEEPS, _DENSE_BUDGET = 8, 16, 128, 2**21
_BYTES_PER_READ = 32  # Of its matrix: so much of a sweep costs about as much as a sparse coupling.
_HOT, _COLD = 0.35, 0.15  # Over the typical local field, and over the smaller coefficients.
# Cooling speeds up where the spread of the energies, over T sqrt(n), is below this heat capacity.
_LOW_HEAT, _MOST_SPEEDUP = 0.2, 8

Form = TypeVar("Form")


class Stage(NamedTuple):
    """A generation's part of a cooling schedule.

    Attributes:
        temperature: a function of the sweep.
        end: the share of the way from hot to cold that it reaches, or more: see `Landscape.length`.
        best: the positions `[V]` of the best point so far.
    """

    temperature: Callable[[Array], Array]
    end: Array
    best: Array


class Landscape(Pytree, abc.ABC, Generic[Form]):
    """An energy that is ready to be annealed, and the moves that suit it.

    Attributes:
        couplings: in multiples of `unit`.
        unit: in the units of the fitness.
        hot, cold: the temperatures between which it freezes, in multiples of `unit` too.
        sweeps: int32, how many make a generation.
        most_sweeps: the most of any instance in its stack.
        replicas: how many suit it.
    """

    couplings: Form
    unit: Array
    hot: Array
    cold: Array
    sweeps: Array
    most_sweeps: int = static()
    replicas: int = static()

    most_generations: ClassVar[int] = 2048

    def default_generations(self, num_bits: int) -> int:
        """Return how many a run without a budget makes."""
        return min(max(4 * num_bits, 128), self.most_generations)

    @abc.abstractmethod
    def move(self, key: Array, x: Array, stage: Stage) -> Array:
        """Make a generation's moves on the positions `x` `[V, replicas]`."""

    @property
    def selections(self) -> int:
        """The resamplings in one schedule, or one in each generation if it has fewer."""
        return 64

    @property
    def length(self) -> int:
        """Where a schedule ends. It is cold at 1, and from there on reheats parts of one point."""
        return 1

    @property
    def walkers(self) -> int:
        """How many of the last replicas make a search of their own, and must not be replaced."""
        return 0

    @property
    def replica_bytes(self) -> int:
        """The memory that one replica's moves take, beyond a few bytes for each bit."""
        return 0

    def temperature(self, cooled: Array) -> Array:
        """Return that at a share of the way from `hot` to `cold`, on a logarithmic scale."""
        return self.hot * (self.cold / self.hot) ** cooled

    def speedup(self, spread: Array, cooled: Array, length: int) -> Array:
        """Return how much faster to cool `length` variables whose fitness has this `spread`."""
        spread = jnp.maximum(jnp.float32(abs(spread / self.unit)), 1e-30)
        speedup = _LOW_HEAT * length**0.5 * self.temperature(cooled) / spread
        return jnp.clip(speedup, 1, _MOST_SPEEDUP)

    def cooling(self, start: Any, end: Any, quenches: Any) -> Callable[[Array], Array]:
        """Return each sweep's temperature between two shares of the way. A quench ends at zero."""
        warm = self.sweeps - quenches * jnp.minimum(2, (self.sweeps + 1) // 2)

        def temperature(sweep: Array) -> Array:
            share = (sweep + 0.5) / warm
            return jnp.where(sweep < warm, self.temperature(start + (end - start) * share), 0)

        return temperature


class SweptLandscape(Landscape[Couplings]):
    """One whose variables are updated one at a time."""

    def move(self, key: Array, x: Array, stage: Stage) -> Array:
        couplings, heat = self.couplings, stage.temperature
        rows = couplings.to_layout(x)
        rows = anneal(key, couplings, rows, self.sweeps, heat, stride=self.most_sweeps)
        return couplings.from_layout(rows)


class DenseLandscape(SweptLandscape):
    """A dense one on a CPU, where replicas take turns: few of them make more sweeps."""

    def default_generations(self, num_bits: int) -> int:
        usual = super().default_generations(num_bits)
        return max(usual, min(_FEW_REPLICAS * usual, _DENSE_BUDGET // num_bits))


def landscapes(energies: Sequence[Energy], float_type: np.dtype) -> list[Landscape]:
    """Prepare instances of one size, padded to the same shapes. Padding changes no sweep."""
    n, (units, energies) = len(energies[0].linear), zip(*map(in_units, energies), strict=True)
    forms: Sequence[Couplings]
    if checks.is_traced(energies[0].linear):
        forms, reads = [Dense(e.linear, e.couplings) for e in energies], [n * n] * len(energies)
    else:
        reads = [energy.couplings.nnz + n for energy in energies]
        is_dense = n > _FEW_BITS and max(reads) > _DENSE_SHARE * n * n
        dtype = field_type(list(map(_reach, energies)), float_type)
        forms = (_dense if is_dense else _tiled)(energies, dtype)
    kind, replicas, sweeps = SweptLandscape, default_replicas(n), sweeps_for(reads)
    if isinstance(first := forms[0], Dense) and n > _FEW_BITS and jax.default_backend() == "cpu":
        # An evaluation reads the whole matrix and a sweep few of its rows, so more go between two.
        most = np.clip(n // _BITS_PER_SWEEP, MOST_SWEEPS, _MOST_DENSE_SWEEPS)
        sweeps = sweeps_for([first.matrix.nbytes // _BYTES_PER_READ] * len(forms), most)
        kind, replicas = DenseLandscape, _FEW_REPLICAS
    parts, fixed = zip(forms, units, energies, sweeps, strict=True), (int(sweeps.max()), replicas)
    return [kind(form, u, *temperatures(e), own, *fixed) for form, u, e, own in parts]


def in_units(energy: Energy) -> tuple[Any, Energy]:
    """Return `unit_of` its coefficients, or 1 if they are traced, and the energy in that unit."""
    couplings, linear = energy
    unit = 1 if checks.is_traced(linear) else unit_of(np.append(couplings.data, linear))
    scaled = Energy(couplings / unit, linear / unit)
    return np.array(unit, jax.dtypes.canonicalize_dtype(float)), scaled


def sweeps_for(reads: list[int], most: int = MOST_SWEEPS) -> Any:
    """Return int32 `[instances]`: the sweeps of a generation, if one makes so many `reads`."""
    return np.clip(_MOST_READS // np.array(reads), 1, most).astype(np.int32)


def default_replicas(num_bits: int) -> int:
    """Return how many replicas of a quadratic energy fill a CPU's vectors, or else its cache."""
    return 128 if num_bits <= 2**16 else 32


def temperatures(energy: Energy, scale: float = 1) -> tuple[Any, Any]:
    """A glass starts to freeze near half the deviation of a bit's local field at random points.

    It is frozen when its smaller coefficients, as bits or as spins, can no longer be overcome.
    That deviation is `scale` times what it is on uniform bits.
    """
    couplings, linear = energy
    xp: ModuleType = jnp if checks.is_traced(linear) else np
    deviations = scale * xp.sqrt((couplings * couplings).sum(1)) / 2
    typical = deviations.sum() / xp.maximum((deviations > 0).sum(), 1)
    typical = xp.where(typical > 0, typical, xp.maximum(abs(linear).max(), 1e-30))

    def smaller(values: Any) -> Any:
        """The lowest tenth's edge, of the values that are more than rounding."""
        real = abs(values.ravel()) > 1e-7 * typical
        ranked = xp.sort(xp.append(xp.where(real, abs(values.ravel()), xp.inf), xp.inf))
        return ranked[real.sum() // 10]

    pairs = couplings if xp is jnp else couplings.data
    sizes = smaller(pairs) / 2, smaller(linear), smaller(linear + couplings.sum(1) / 2), typical
    return xp.float32(_HOT * typical), xp.float32(_COLD * xp.min(xp.stack(sizes)))


def unit_of(values: np.ndarray) -> float:
    """Return the common divisor of whole coefficients, or else the largest coefficient."""
    values = np.abs(values)
    if np.all(values == np.round(values)) and values.max() < 2**62:
        return float(np.gcd.reduce(values.astype(np.int64))) or 1
    return values.max()


def field_type(reaches: Sequence[tuple[float, bool]], floats: Any) -> np.dtype:
    """Return the narrowest type for the local fields of some instances. Partial sums may wrap.

    Each of the `reaches` is an instance's largest, and whether all are whole.
    """
    largest, are_whole = zip(*reaches, strict=True)
    fits = (t for t in (np.int8, np.int16, np.int32) if max(largest) < 0.99 * np.iinfo(t).max)
    return np.dtype(next(fits, floats) if all(are_whole) else floats)


def _reach(energy: Energy) -> tuple[float, bool]:
    couplings, linear = energy
    largest = np.max(abs(linear + couplings.sum(1) / 2) + abs(couplings).sum(1) / 2)
    return largest, all(np.all(values == np.round(values)) for values in (couplings.data, linear))


def _cast(values: Any, dtype: np.dtype) -> Any:
    """Whole numbers that do not fit wrap."""
    return (values.astype(np.int64) if dtype.kind == "i" else values).astype(dtype)


def _dense(energies: Sequence[Energy], dtype: np.dtype) -> list[Dense]:
    """Reading the matrix is most of a sweep, so it takes the narrowest type that holds it."""
    entries = [(abs(energy.couplings).max(), dtype.kind == "i") for energy in energies]
    narrow = field_type(entries, dtype)
    return [Dense(_cast(e.linear, dtype), _cast(e.couplings, narrow).toarray()) for e in energies]


def _tiled(energies: Sequence[Energy], dtype: np.dtype) -> list[Tiled]:
    def edges(graph: Any) -> np.ndarray:
        ends = np.array(graph.nonzero())
        return ends[:, ends[0] < ends[1]].T

    degrees = [np.diff(energy.couplings.indptr) for energy in energies]
    scopes = [[edges(energy.couplings)] for energy in energies]
    width, depth, layouts = colouring.tile_all(degrees, scopes)
    steps = [
        colouring.lay_out(d, rows, width, depth, 1)
        for d, (rows, _) in zip(degrees, layouts, strict=True)
    ]
    is_deep, forms = any(len(slots) >= len(starts) for starts, slots in steps), []
    for (graph, linear), (rows, variables), (starts, slots) in zip(
        energies, layouts, steps, strict=True
    ):
        read = rows[graph.indices], _cast(graph.data, dtype)
        tables = (colouring.fill(slots, each) for each in read)
        fields: Any = _cast(linear[variables], dtype), variables, rows, starts, *tables, is_deep
        forms.append(Tiled(*fields))
    return padded_alike(forms)
