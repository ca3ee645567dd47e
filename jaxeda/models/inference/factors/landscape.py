"""Choosing the moves that suit a sum of factors, and making a generation of them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.padding import padded_alike
from jaxeda.models.inference.annealing import HEAT_BATH, anneal
from jaxeda.models.inference.factors import regions
from jaxeda.models.inference.factors.blocks import BlockSampler
from jaxeda.models.inference.factors.conjunctions import Clauses
from jaxeda.models.inference.factors.heat_bath import HeatBath, TableEnergy
from jaxeda.models.inference.factors.scales import in_units, term_variances
from jaxeda.models.inference.factors.tabu import Tabu
from jaxeda.models.inference.landscape import Landscape, Stage, SweptLandscape, sweeps_for
from jaxeda.problems.energy import Factors

_CLAUSE_REPLICAS, _TABLE_REPLICAS, _BESIDE_TABU = 32, 16, 4
_REHEATED, _RECOOLED = 3, 0.15  # A region's first and last temperatures, over the hot one.
_REHEATING = 3  # The generations that reheat, over those that cool.
_BLOCK_ENTRIES, _MOST_BLOCKS = 512, 16  # In a generation: of a variable's separators, and in all.
_TABU_STEPS = 8192


class FactorLandscape(SweptLandscape):
    """A sum of factors, which is only swept.

    Attributes:
        penalties: `[2]`, what a violation costs when hot, and when cold: more than all the rest.
    """

    couplings: HeatBath | Clauses
    penalties: Array

    @property
    def selections(self) -> int:
        return self.replicas // 2  # More would leave only the descendants of one.

    def move(self, key: Array, x: Array, stage: Stage) -> Array:
        penalised = self.replace(couplings=self._penalised(stage.end))
        return SweptLandscape.move(penalised, key, x, stage)

    def _penalised(self, cooled: Array) -> Any:
        (first, last), most = self.penalties, self.couplings.penalty
        penalty = jnp.minimum(first * (last / first) ** (cooled**2), most)
        return self.couplings.replace(penalty=penalty.astype(most.dtype))


class TableLandscape(FactorLandscape):
    """A sum of tables, with those of the further moves that suit it."""

    tabu: Tabu | None
    blocks: BlockSampler | None
    regions: Array | None

    most_generations = 256

    @property
    def length(self) -> int:
        return 1 + _REHEATING * (self.regions is not None)

    @property
    def walkers(self) -> int:
        return int(self.tabu is not None)

    @property
    def replica_bytes(self) -> int:
        entries = math.prod(self.couplings.linear.shape[-2:])
        return 8 * entries * (self.blocks.capacity if self.blocks else 1)

    def move(self, key: Array, x: Array, stage: Stage) -> Array:
        keys, reheats = jax.random.split(key, 5), stage.end > 1
        cooled = jnp.where(reheats, jax.random.uniform(keys[0], (), jnp.float32), stage.end)
        couplings = self._penalised(cooled)
        if self.regions is not None:
            is_warm = regions.draw(keys[1], self.regions, x.shape[1]) | ~reheats
            couplings = couplings.replace(is_warm=couplings.to_layout(is_warm))

        cold = jnp.maximum(_RECOOLED * self.hot, self.cold)
        again = self.replace(hot=_REHEATED * self.hot, cold=cold).cooling(0, 1, True)

        def temperature(sweep: Array) -> Array:
            return jnp.where(reheats, again(sweep), stage.temperature(sweep))

        rows, stride = couplings.to_layout(x), self.most_sweeps
        rows = anneal(keys[2], couplings, rows, self.sweeps, temperature, HEAT_BATH, stride)
        moved = couplings.from_layout(rows)
        if self.tabu is not None:
            return moved.at[:, -1].set(self.tabu.search(keys[3], x[:, -1], stage.best, _TABU_STEPS))
        if self.blocks is not None:
            count = min(_BLOCK_ENTRIES // self.blocks.capacity, _MOST_BLOCKS)
            shares = np.arange(1, count + 1, dtype=np.float32) / count
            heats = jnp.where(reheats, 0, stage.temperature(jnp.float32(self.sweeps - 1) * shares))
            resample = functools.partial(self.blocks.resample, couplings.entries, couplings.penalty)
            draws = jax.random.split(keys[4], count), heats
            moved = lax.scan(lambda x, draw: (resample(x, *draw), None), moved, draws)[0]
        # The last replica keeps the point that was reheated, in case all the others are worse.
        return moved.at[:, -1].set(jnp.where(reheats & (x.shape[1] > 1), x, moved)[:, -1])


def factor_landscapes(given: Sequence[Factors], floats: np.dtype) -> list[Landscape]:
    """Prepare instances of one space, padded to the same shapes."""
    scales, instances = zip(*map(in_units, given), strict=True)
    length, replicas = len(given[0].counts), _CLAUSE_REPLICAS
    kind: type[FactorLandscape] = FactorLandscape
    moves: list[Any] = [()] * len(given)
    if any(each.conjunctions for each in instances):
        if any(each.tables for each in instances):
            raise ValueError("Annealer takes a stack of polynomials or one of tables, not of both.")
        forms: Any = Clauses.of([each.conjunctions for each in instances], length, floats)
    else:
        scopes = [[group.scopes for group in each.tables] for each in instances]
        arity = max((each.shape[1] for own in scopes for each in own), default=0)
        energies = [TableEnergy.of(each, max(arity - 1, 1), floats) for each in instances]
        has_tabu = all(map(Tabu.suits, energies))
        kind, replicas = TableLandscape, _BESIDE_TABU if has_tabu else _TABLE_REPLICAS
        forms = HeatBath.of(energies, scopes, replicas)
        moves = [(Tabu.of(energy), None, None) for energy in energies if has_tabu]
        moves = moves or _blocks_and_regions(instances, energies)
    sweeps, made = sweeps_for([scale.reads for scale in scales]), []
    for form, scale, own, further in zip(forms, scales, sweeps, moves, strict=True):
        unit = np.array(scale.unit, jax.dtypes.canonicalize_dtype(float))
        heats, penalties = np.array([(scale.hot, scale.cold), scale.penalties], np.float32)
        fields: Any = form, unit, *heats, own, int(sweeps.max()), replicas, penalties, *further
        made.append(kind(*fields))
    return padded_alike(made)


def _blocks_and_regions(instances: Sequence[Factors], energies: list[TableEnergy]) -> list[Any]:
    """Return each instance's further moves, as far as they suit all. There is no tabu search."""
    capacity, length = min(map(BlockSampler.capacity_for, energies)), len(energies[0].counts)
    moves = []
    for factors, energy in zip(instances, energies, strict=True):
        strengths = ((scopes, own**0.25) for scopes, own in term_variances(factors, 1))
        grown = regions.grow(strengths, length) if length <= regions.MOST_VARIABLES else None
        moves.append((None, BlockSampler.of(energy, capacity) if capacity else None, grown))
    return moves
