"""Testing whether a black box is a Potts model, estimating its tables, and annealing them."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import fitness_rules
from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import Score, marked_indices
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.search.quadratic import REFUTED, cube_corners, is_quadratic
from jaxeda.algorithms.state import State
from jaxeda.bits import Packed, random_words, split_key
from jaxeda.bits.packed import gather
from jaxeda.bits.scored import Scored
from jaxeda.models.inference.annealing import HEAT_BATH, OneHot, anneal
from jaxeda.spaces import Context, Space
from jaxeda.spaces.base import MOST_LISTED

TESTING, PROBING, FILLING, SAMPLING = range(STARTS + 1, STARTS + 5)

_MOST_VARIABLES, _MOST_OPTIONS, _LONGEST_PHASE = 160, 1600, 2**14
_MOST_PRODUCTS = 2**33  # In one annealing.
_HOT, _COLD = 0.6, 0.08  # Over the typical local field.


class PairwiseState(Pytree, tag="chart"):
    """What is known of the objective around a base point.

    An *option* is a variable with one of its values, and an *entry* is the base with two options,
    or with one twice. Tables are `[V, C, V, C]`, for V variables of at most C values.

    Attributes:
        stage: 0 before the test, then the number of the next annealing, or `REFUTED`.
        spent: its evaluations, in float32.
        base_positions, base: the base, and its score.
        table, known: how much worse each entry is than the base, and whether that was measured.
        positions: `[count, V]`, the points of a test or an annealing.
        entries: those that the phase measures, as indices into a table.
        scores: those of the phase's points.
    """

    stage: Array
    spent: Array
    base_positions: Array
    base: Score
    table: Array
    known: Array
    positions: Array
    entries: Array
    scores: Score


_State = State[None, Cursor[PairwiseState]]


class PairwiseSearch(Phased):
    """Its first generation tests whether the objective is a sum of terms in pairs of variables.

    If so, each later one probes every pair that has shown no interaction yet with one more entry,
    measures all the entries of those that have, anneals that surrogate, and evaluates the results.
    """

    space: Space = static()

    @staticmethod
    def suits(space: Space) -> bool:
        """Whether its tables are small, and the space is not."""
        count, options = len(space.counts), len(space.counts) * max(space.counts)
        fits = 3 <= count <= _MOST_VARIABLES and options <= _MOST_OPTIONS
        return fits and space.is_product and space.num_points > MOST_LISTED

    def sizes(self, context: Context) -> Sizes:
        return Sizes(self.ask_size or 64, 40 * math.prod(self._shape) ** 2)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Cursor[PairwiseState]]:
        positions = jnp.zeros((64, self._shape[0]), jnp.int32)
        table = jnp.zeros(2 * self._shape, jnp.float32)
        entries = jnp.zeros(min(_LONGEST_PHASE, table.size), jnp.int32)
        fields = positions[0], context.no_scores(), table, table > 0, positions, entries
        scores = context.no_scores(len(entries))
        search = PairwiseState(jnp.int32(0), jnp.float32(0), *fields, scores)
        return None, Cursor.idle(search, starts)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, search, ended = state.memory, state.memory.search, state.memory.phase
        opens, count = ended <= STARTS, len(search.positions)
        phase = jnp.where(opens, jnp.where(search.base.valid, PROBING, TESTING), ended + 1)
        phase = jnp.where((ended == TESTING) | (ended == SAMPLING), IDLE, phase)

        passed = is_quadratic(search.scores.take(jnp.arange(count)))
        stage = jnp.where(passed, 1, jnp.int32(REFUTED))
        best = self.space.positions(state.best_bits)
        based = search.replace(stage=stage, base_positions=best, base=state.record.best)
        based = based.replace(table=jnp.zeros_like(search.table), known=False & search.known)
        search = choose(ended == TESTING, based, search)
        stage = search.stage + (ended == SAMPLING)
        search = search.replace(stage=stage, spent=search.spent + cursor.size)
        has_measured = (ended == PROBING) | (ended == FILLING)
        search = when(has_measured, lambda search: _entered(search, cursor.size), search)

        wanted = jnp.where(phase == PROBING, *self._to_measure(key, search)).ravel()
        entries = marked_indices(wanted)[: len(search.entries)]
        tests = self._cubes(key, count)
        positions = when(phase == SAMPLING, lambda _: self._annealed(key, search), tests)
        size = jnp.minimum(wanted.sum(), len(entries))
        size = jnp.where((phase == PROBING) | (phase == FILLING), size, (phase != IDLE) * count)
        search = search.replace(entries=entries, positions=positions)
        return state.replace(memory=cursor.enter(phase, size, search))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        cursor, search = state.memory, state.memory.search
        at, everyone = cursor.indices(self.sizes(context).rows), jnp.arange(self._shape[0])
        entries = gather(search.entries, jnp.minimum(at, len(search.entries) - 1))[:, None]
        u, a, v, b = jnp.unravel_index(entries, search.table.shape)
        changed = jnp.where(everyone == u, a, jnp.where(everyone == v, b, search.base_positions))
        listed = gather(search.positions, jnp.minimum(at, len(search.positions) - 1))
        measures = (cursor.phase == PROBING) | (cursor.phase == FILLING)
        return self.space.write(jnp.where(measures, changed, listed).astype(jnp.int32)), state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, search, rows = state.memory, state.memory.search, batch.points.size
        search = search.replace(scores=search.scores.put(cursor.indices(rows), batch.score))
        return state.replace(memory=cursor.advanced(rows, search))

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.space.counts), max(self.space.counts)

    @property
    def _exists(self) -> np.ndarray:
        """bool `[V, C]`: the options."""
        return np.arange(self._shape[1]) < np.array(self.space.counts)[:, None]

    def _cubes(self, key: Array, count: int) -> Array:
        """As `cube_corners`, with two random values of each variable standing for 0 and 1."""
        (corner_key, value_key), cubes = split_key(key), count // 8
        values = self.space.sample_positions(value_key, 2 * cubes).reshape(2, cubes, -1)
        corners = cube_corners(corner_key, self._shape[0], count).reshape(8, cubes, -1)
        return jnp.where(corners > 0, values[0], values[1]).reshape(count, -1)

    def _to_measure(self, key: Array, search: PairwiseState) -> tuple[Array, Array]:
        """Mark the probes, with any single changes; and the entries of pairs that interact."""
        u, a, v, b = jnp.indices(search.table.shape, sparse=True)
        differs = self._exists & (jnp.arange(self._shape[1]) != search.base_positions[:, None])
        unknown = differs[:, :, None, None] & differs & ~search.known
        is_linked = (_interactions(search) != 0).any((1, 3), keepdims=True)
        labels = jnp.arange(unknown.size).reshape(unknown.shape)
        priorities = jnp.where(unknown & (u < v) & ~is_linked, random_words(key, labels) | 1, 0)
        probes = (priorities > 0) & (priorities == priorities.max((1, 3), keepdims=True))
        return probes | (unknown & (u == v) & (a == b)), unknown & (u < v) & is_linked

    def _annealed(self, key: Array, search: PairwiseState) -> Array:
        (count, most), chains = self._shape, len(search.positions)
        pairs, alone = _interactions(search), _alone(search.table)
        pairs += pairs.transpose(2, 3, 0, 1)
        # As whole numbers, they add up the same in any order.
        largest = jnp.maximum(jnp.maximum(jnp.abs(pairs).max(), jnp.abs(alone).max()), 1e-30)
        grid = 2**22 // max(count, most)
        pairs, alone = (jnp.round(x / largest * grid) for x in (pairs, alone))
        # Centred, a table's entries are the local fields that a random neighbour adds.
        centred = pairs - jnp.round(pairs.sum(1, keepdims=True) / most)
        centred -= jnp.round(centred.sum(3, keepdims=True) / most)
        strongest = jnp.maximum(jnp.abs(centred).max(), 1)
        squares = jnp.round((centred / strongest) ** 2 * 512).astype(jnp.int32).sum(dtype=jnp.int32)
        typical_field = strongest * jnp.sqrt(squares / (512 * count * most**2))
        affordable = _MOST_PRODUCTS // (chains * pairs.size)
        sweeps = jnp.minimum(32 << jnp.minimum(search.stage, 6), affordable)

        def temperature(sweep: Array) -> Array:
            cooling = _HOT * (_COLD / _HOT) ** (sweep / sweeps)
            return jnp.where(sweep < sweeps, jnp.float32(typical_field) * cooling, 0)

        linear = jnp.where(self._exists, alone, jnp.inf).ravel()
        energy = OneHot(linear, pairs.reshape(count, most, -1))
        bits = energy.to_layout(self.space.sample_positions(split_key(key)[0], chains).T)
        return energy.from_layout(anneal(key, energy, bits, sweeps + 2, temperature, HEAT_BATH)).T


def _entered(search: PairwiseState, count: Array) -> PairwiseState:
    """Put the phase's scores in the table. An invalid one counts as the base's."""
    values = search.scores.losses(search.base).astype(jnp.float32)
    values = jnp.where(search.scores.valid & jnp.isfinite(values), values, 0)
    at = jnp.where(jnp.arange(len(values)) < count, search.entries, search.table.size)

    def put(table: Array, new: Array | bool) -> Array:
        return table.ravel().at[at].set(new, mode="drop").reshape(table.shape)

    return search.replace(table=put(search.table, values), known=put(search.known, True))


def _alone(table: Array) -> Array:
    """Return `[V, C]`: what each option costs alone."""
    return table.reshape(table.shape[0] * table.shape[1], -1).diagonal().reshape(table.shape[:2])


def _interactions(search: PairwiseState) -> Array:
    """Return what each known entry costs beyond its options alone, if more than rounding."""
    alone, (u, _, v, _) = _alone(search.table), jnp.indices(search.table.shape, sparse=True)
    extra, fitness = search.table - (alone[:, :, None, None] + alone), search.base.fitness
    rounding = 4 * np.finfo(np.float32).eps * jnp.abs(search.table).max()
    if fitness_rules.is_float(fitness.dtype):
        rounding += jnp.float32(8 * jnp.finfo(fitness.dtype).eps * jnp.abs(fitness))
    has_singles = _alone(search.known)
    is_known = search.known & has_singles[:, :, None, None] & has_singles
    return jnp.where(is_known & (u < v) & (jnp.abs(extra) > rounding), extra, 0)
