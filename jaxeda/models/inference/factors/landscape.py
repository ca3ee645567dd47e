"""Preparing a sum of factors for annealing: its moves, its temperatures and its penalties."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.padding import padded_alike, resized
from jaxeda.models.inference.annealing import HEAT_BATH, METROPOLIS, anneal
from jaxeda.models.inference.factors.blocks import Blocks
from jaxeda.models.inference.factors.conjunctions import Clauses
from jaxeda.models.inference.factors.heat_bath import FORBIDDEN, HeatBath, TableEnergy
from jaxeda.models.inference.factors.tabu import Tabu
from jaxeda.models.inference.landscape import Landscape, sweeps_for, unit_of
from jaxeda.problems.energy import Conjunctions, Factors

_REPLICAS = {HeatBath: 8, Clauses: 32}
_HOT, _COLD = 0.35, 0.12  # Over the typical local field, and over the smaller costs.
_FIRST_PENALTY = 2  # Over the largest cost.
_BLOCK_ENTRIES = 128  # In all the separators that a variable has in one generation.
_TABU_STEPS = 4096


class FactorLandscape(Landscape):
    """A sum of tables or of conjunctions, with the further moves that suit it.

    Attributes:
        penalties: `[2]`, what a violation costs when hot, and when cold: more than all the rest.
    """

    couplings: HeatBath | Clauses
    penalties: Array
    blocks: Blocks | None
    tabu: Tabu | None

    def cool(
        self, key: Array, x: Array, temperature: Callable[[Array], Array], end: Array
    ) -> Array:
        first, last = self.penalties
        most = self.couplings.penalty
        penalty = jnp.minimum(first * (last / first) ** (end**2), most).astype(most.dtype)
        couplings, keys = self.couplings.replace(penalty=penalty), jax.random.split(key)
        rule = HEAT_BATH if isinstance(couplings, HeatBath) else METROPOLIS
        rows = couplings.to_layout(x)
        rows = anneal(keys[0], couplings, rows, self.sweeps, temperature, rule, self.most_sweeps)
        x = jnp.int32(couplings.from_layout(rows))
        if (blocks := self.blocks) is None:
            return x

        def resample(x: Array, move: tuple[Array, Array]) -> tuple[Array, None]:
            return blocks.resample(move[0], x, couplings.entries, penalty, move[1]), None

        count = _BLOCK_ENTRIES // blocks.capacity
        heats = temperature(self.sweeps * np.arange(1, count + 1, dtype=np.float32) / count - 1)
        return lax.scan(resample, x, (jax.random.split(keys[1], count), heats))[0]

    def walk(self, key: Array, x: Array, record: Array) -> Array:
        return self.tabu.search(key, x, record, _TABU_STEPS)


def factor_landscapes(instances: Sequence[Factors], dtype: np.dtype) -> list[FactorLandscape]:
    """Prepare instances of one kind and space, padded to the same shapes."""
    floats = np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    scales, instances = zip(*map(_scaled, instances), strict=True)
    blocks: Any = [None] * len(instances)
    forms, tabus = blocks, blocks
    if any(each.conjunctions for each in instances):
        groups, n = _by_length([each.conjunctions for each in instances]), len(instances[0].counts)
        forms = Clauses.of(groups, n, floats)
    else:
        scopes = [[group.scopes for group in each.tables] for each in instances]
        arity = max((each.shape[1] for own in scopes for each in own), default=0)
        energies = [TableEnergy.of(each, max(arity - 1, 1), floats) for each in instances]
        forms = HeatBath.of(energies, scopes, _REPLICAS[HeatBath])
        if all(map(Tabu.suits, energies)):
            tabus = list(map(Tabu.of, energies))
        elif capacity := min(map(Blocks.capacity_for, energies)):
            blocks = [Blocks.of(energy, capacity) for energy in energies]
    sweeps, replicas = sweeps_for([scale.reads for scale in scales]), _REPLICAS[type(forms[0])]
    made = []
    for form, scale, own, *moves in zip(forms, scales, sweeps, blocks, tabus, strict=True):
        unit = np.array(scale.unit, jax.dtypes.canonicalize_dtype(float))
        fields: Any = unit, np.float32(scale.hot), np.float32(scale.cold), own, int(sweeps.max())
        made.append(FactorLandscape(form, *fields, replicas, np.float32(scale.penalties), *moves))
    return padded_alike(made)


class _Scale(NamedTuple):
    """As in `FactorLandscape`. A sweep `reads` so many costs for each replica."""

    unit: float
    hot: float
    cold: float
    penalties: tuple[float, float]
    reads: int


def _scaled(factors: Factors) -> tuple[_Scale, Factors]:
    """Return them in units of the largest cost, with no table below 0, and `FORBIDDEN` for inf."""
    tables, terms = (
        [],
        [],
    )  # Of each group: scopes, and each term's largest and least positive cost.
    for scopes, which, weights, costs in factors.tables:
        flat = costs.reshape(len(costs), -1)
        flat = flat - np.nan_to_num(flat.min(1, keepdims=True), posinf=0)
        peaks = flat.max(1, where=flat < np.inf, initial=0)
        least = flat.min(1, where=flat > 1e-7 * peaks[:, None], initial=np.inf)
        tables.append((scopes, which, weights, flat.reshape(costs.shape)))
        terms.append((scopes, weights * peaks[which], weights * least[which]))
    for scopes, _, weights in factors.conjunctions:
        terms.append((scopes, np.nan_to_num(abs(weights), posinf=0), abs(weights)))
    peaks, least = (np.concatenate([[0.0], *(term[i] for term in terms)]) for i in (1, 2))
    peak, least = peaks.max() or 1.0, least[(least > 0) & (least < np.inf)]
    unit = unit_of(np.append(peaks, peak)) if factors.conjunctions else peak
    cold = _COLD * (np.quantile(least, 0.1) if len(least) else peak) / unit
    penalties = _FIRST_PENALTY * peak / unit, (_FIRST_PENALTY * peak + peaks.sum()) / unit

    variances, n = np.zeros(len(factors.counts)), len(factors.counts)
    for scopes, which, weights, costs in tables:
        cut = np.minimum(costs, peak / weights.min()).reshape(len(costs), -1)
        own = cut.var(1)[which] * (weights / unit) ** 2
        variances += np.bincount(scopes.ravel(), own.repeat(scopes.shape[1]), n)
    for scopes, _, weights in factors.conjunctions:
        own = (np.minimum(abs(weights), peak) / unit) ** 2 / 4
        variances += np.bincount(scopes.ravel(), own.repeat(scopes.shape[1]), n)
    hot = max(_HOT * np.sqrt(variances).sum() / max(np.count_nonzero(variances), 1), 2 * cold)

    def finite(costs: np.ndarray) -> np.ndarray:
        return np.where(np.isinf(costs), FORBIDDEN, costs)

    scaled = factors._replace(
        tables=[
            group._replace(weights=w / w.max(), costs=finite(costs * (w.max() / unit)))
            for group, (_, _, w, costs) in zip(factors.tables, tables, strict=True)
        ],
        conjunctions=[g._replace(weights=np.minimum(g.weights / unit, penalties[1])) for g in factors.conjunctions],
    )
    reads = sum(term[0].size for term in terms) + n
    return _Scale(unit, hot, cold, penalties, reads * int(factors.counts.max())), scaled


def _by_length(instances: list[list[Conjunctions]]) -> list[list[Conjunctions]]:
    """Give each instance one group for each class of length, which reaches to a power of four."""

    def class_of(group: Conjunctions) -> int:
        return max((group.scopes.shape[1] - 1).bit_length() + 1, 2) // 2

    every = sorted((g for groups in instances for g in groups), key=lambda g: g.scopes.shape[1])
    lengths = {class_of(group): group.scopes.shape[1] for group in every}

    def joined(groups: list[Conjunctions], length: int) -> Conjunctions:
        none = np.zeros((0, length), np.int32)
        parts = [(none, none, np.zeros(0))]
        for *literals, weights in groups:
            wide = (resized(each, (len(weights), length), "edge") for each in literals)
            parts.append((*wide, weights))
        return Conjunctions(*map(np.concatenate, zip(*parts, strict=True)))

    return [
        [joined([g for g in groups if class_of(g) == c], length) for c, length in lengths.items()]
        for groups in instances
    ]
