"""GOMEA: gene-pool optimal mixing with linkage trees, in a parameter-less pyramid."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks
from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import Score
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.search import directions
from jaxeda.algorithms.search.pyramid import Pyramid
from jaxeda.algorithms.state import State, first_best
from jaxeda.bits import Packed, pack, pack_last_axis, random_words, unpack, unpack_last_axis
from jaxeda.bits.counting import running_count
from jaxeda.bits.packed import gather
from jaxeda.bits.rows import copy_from_donors, empty_rows, from_rows, to_rows
from jaxeda.bits.sampling import advance_key, salts_of
from jaxeda.bits.scored import Scored
from jaxeda.models.learning.clustering import MOST_BITS, agreements, linkage_clusters
from jaxeda.models.linkage import Linkage
from jaxeda.spaces import Context, Space

ARRIVING, FLIPPING, MIXING = range(STARTS + 1, STARTS + 4)
"""A generation's phases: evaluating new points, local search, and then mixing with each level."""


class Climbers(Pytree, tag="climbers"):
    """The points that rise together, as `rows`; which are `present`; and which have `improved`."""

    rows: Array
    score: Score
    present: Array
    improved: Array


class GOMEAState(Pytree, tag="ascent"):
    """The `climbers` on their way through the `pyramid`.

    Attributes:
        level: the one that they mix with in this phase.
        sets: the linkage sets to try, as bit masks.
        donors, num_donors: that level's members, as columns, and how many there are.
        salt: while mixing, the seed that picks donors; in a local search, the space's `sweep`.
    """

    pyramid: Pyramid
    climbers: Climbers
    level: Array
    sets: Array
    donors: Array
    num_donors: Array
    salt: Array


_State = State[Linkage, Cursor[GOMEAState]]


class GOMEA(Phased):
    """The Gene-pool Optimal Mixing Evolutionary Algorithm, in a pyramid with no population size.

    After Thierens and Bosman (2011), and Goldman and Punch's P3 (2014). In a generation, a few
    random points try each bit flip once (the very first, until none helps) and join the lowest
    level. Then, level by level, they copy each set of that level's linkage tree from a random
    member that differs there, keeping what is no worse. Those that improved join the next level.
    `state.params` is the lowest level's `Linkage`.

    On an `Encoding`, its sets hold whole variables, and its local search is `HillClimber`'s. With
    several objectives it follows Luong, La Poutré and Bosman (2014): some climbers work at one
    objective or at a weighting, and the others accept what the front so far does not dominate.

    Args:
        num_climbers: the points that rise together, after generations of 1, 2, 4 and so on. More
            are faster for each evaluation, but need more evaluations. By default 8 up to 200 bits,
            then 16, and 32 from 500 bits.
        num_levels, level_size: the pyramid's capacity. A full level drops its oldest member.
        ask_size: in place of `num_climbers`, to fill every batch. So many rise from the first
            generation on, and one that has no donor for a set flips it instead of waiting.

    >>> import jaxeda
    >>> jaxeda.solve(jaxeda.problems.trap(30), GOMEA(), seeds=4).best_fitness.tolist()
    [30, 30, 30, 30]
    """

    _: KW_ONLY
    num_climbers: int | None = static(default=None)
    num_levels: int = static(default=16)
    level_size: int = static(default=128)

    _is_exact = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            num_climbers=checks.optional_integer("num_climbers", self.num_climbers),
            num_levels=checks.integer("num_levels", self.num_levels),
            level_size=checks.integer(
                "level_size", self.level_size, max(32, self.num_climbers or 0), 2**15
            ),
        )
        if self.ask_size and self.num_climbers:
            raise ValueError("Give ask_size or num_climbers, not both.")

    def sizes(self, context: Context) -> Sizes:
        n = context.num_bits
        rows = self.ask_size or self.num_climbers or (8 if n <= 200 else 16 if n < 500 else 32)
        pyramid = self.num_levels * max(self.level_size, rows) * (n // 2 + 16)
        return Sizes(rows, pyramid + 24 * min(n, MOST_BITS) ** 2 + 2 * n**2, stride=8)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[Linkage, Cursor[GOMEAState]]:
        n, count = context.num_bits, self.sizes(context).rows
        pyramid = Pyramid.empty(n, self.num_levels, max(self.level_size, count))
        nobody, zero, units = jnp.zeros(count, bool), jnp.int32(0), len(context.space.counts)
        sets, tree = empty_rows(n, 2 * units), Linkage(empty_rows(units, 2 * units), zero)
        climbers = Climbers(empty_rows(n, count), context.no_scores(count), nobody, nobody)
        search = GOMEAState(pyramid, climbers, zero, sets, pyramid.rows[0].T, zero, jnp.uint32(0))
        return tree, Cursor.idle(search, starts, nobody)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, search, n = state.memory, state.memory.search, context.num_bits
        climbers, ended = search.climbers, cursor.phase

        # The very first climber flips bits until none helps, as do, with several objectives, those
        # that follow one objective or a weighting.
        if climbers.score.others is None:
            again = climbers.improved & (state.generations == 1) & (self.ask_size is None)
        else:
            again = climbers.improved & directions.are_directed(climbers.score)
            repeats = (ended == FLIPPING) & again.any() & (self.ask_size is None)
            climbers = climbers.replace(present=again | ~repeats)
        flips = (ended == ARRIVING) | ((ended == FLIPPING) & again.any())
        # After local search all join the lowest level, and after mixing the improved join the next.
        rises = (ended >= FLIPPING) & ~flips
        above = jnp.where(ended == MIXING, search.level + 1, 0)
        joining = rises & climbers.score.informative & (climbers.improved | (ended == FLIPPING))
        pyramid = search.pyramid.add(above, climbers.rows, joining)
        level, mixes = pyramid.next_level(above)
        mixes &= rises

        donors, num_donors = gather(pyramid.rows, level), mixes * gather(pyramid.sizes, level)
        space, units = context.space, len(context.space.counts)

        def cluster(_: Array) -> Array:
            points = from_rows(donors, n)
            if space.is_binary:
                return linkage_clusters(key, points, num_donors)
            return linkage_clusters(key, *agreements(space.read(points), num_donors))

        tree = Linkage.of(key, when(mixes, cluster, empty_rows(units, units)))
        arrives, masks, salt, count = ended <= STARTS, tree.masks, salts_of(key)[0], tree.count
        if not space.is_plain:  # On plain bits, an empty tree's single bits are the moves.
            masks = pack_last_axis(unpack_last_axis(masks)[:, space.owners])
            salt = jnp.where(flips, space.sweep(key).astype(jnp.uint32), salt)
            count = jnp.where(flips, space.num_moves, count)
        climbers = choose(arrives, self._newcomers(key, context, state), climbers)
        climbers = climbers.replace(improved=jnp.zeros_like(climbers.improved))
        sets = jnp.where(arrives, 0, masks)  # Newcomers are evaluated as they are.
        search = GOMEAState(pyramid, climbers, level, sets, donors.T, num_donors, salt)
        phase = jnp.where(arrives, ARRIVING, jnp.where(flips, FLIPPING, mixes * MIXING))
        size = jnp.where(arrives, 1, jnp.where(phase == IDLE, 0, count))
        lowest = choose(mixes & (level == 0), tree, state.params)
        return state.replace(params=lowest, memory=cursor.enter(phase, size, search))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        cursor, search = state.memory, state.memory.search
        climbers, seen = search.climbers, state.record.seen
        mask = gather(search.sets, jnp.minimum(cursor.index, len(search.sets) - 1))
        draws = len(climbers.rows) * search.donors.shape[1]
        salt = search.salt + cursor.index.astype(jnp.uint32) * draws
        donors, count = search.donors, search.num_donors
        trials, has_donor = copy_from_donors(salt, climbers.rows, donors, count, mask)
        tries = has_donor | (cursor.phase != MIXING) | (self.ask_size is not None)
        is_known = (cursor.phase == ARRIVING) & climbers.score.informative
        points = from_rows(trials, context.num_bits)
        if not context.space.is_plain:
            here, sweep = from_rows(climbers.rows, points.num_bits), search.salt.astype(jnp.int32)
            near = context.space.neighbours(here, sweep, cursor.index)
            points, tries = choose(cursor.phase == FLIPPING, near, (points, tries))
        marked = climbers.present & tries & ~is_known
        if seen is not None:
            points, marked = _unseen(key, context.space, seen, points, marked)
        return points, state.replace(memory=cursor.replace(marked=marked))

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, climbers = state.memory, state.memory.search.climbers
        old, new, record = climbers.score, batch.score, state.record
        accepts, improves = ~old.beats(new), new.beats(old)
        if new.others is not None and record.archive is not None:
            front = record.archive.members.score
            accepts, improves = directions.judged(old, new, front, record.generations)
        keeps = new.informative & accepts  # Rows that were not wanted are empty places.
        climbers = climbers.replace(
            rows=jnp.where(keeps[:, None], to_rows(batch.points), climbers.rows),
            score=choose(keeps, batch.score, climbers.score),
            improved=climbers.improved | (keeps & improves),
        )
        return state.replace(memory=cursor.advanced(1, cursor.search.replace(climbers=climbers)))

    def current(self, key: Array, state: _State) -> Array:
        climbers = state.memory.search.climbers
        return unpack(from_rows(climbers.rows, state.space.num_bits))[first_best(climbers.score)]

    def _newcomers(self, key: Array, context: Context, state: _State) -> Climbers:
        """Draw random points. The very first is the best starting point, if there is one."""
        best, archive = state.record.best, state.record.archive
        places = jnp.arange(self.sizes(context).rows)
        count = self.ask_size or 1 << jnp.minimum(state.generations - 1, 30)
        is_given = (places == 0) & (state.generations == 1) & best.informative
        random = context.space.sample(key, len(places))
        if best.others is not None and archive is not None:
            unknown = Scored(random, context.no_scores(len(places)))
            new = directions.newcomers(key, archive.members, unknown, state.generations)
            return Climbers(to_rows(new.points), new.score, places >= 0, places >= 0)
        bits = jnp.where(is_given[:, None], state.best_bits, unpack(random))
        present = places < count
        return Climbers(pack_last_axis(bits), best.only(is_given), present, present)


def _unseen(
    key: Array, space: Space, seen: Array, points: Packed, marked: Array
) -> tuple[Packed, Array]:
    """In a listed space, put new points in place of repeats, which would teach nothing."""
    own = space.index(space.legal(advance_key(key, jnp.uint32(0)), points))
    is_twin = ((own[:, None] == own) & marked & np.tri(len(own), k=-1, dtype=bool)).any(1)
    repeats = marked & (gather(seen, own) | is_twin)
    taken = seen.at[own].max(marked)
    noise = random_words(key, jnp.arange(len(taken))) >> 8
    priorities = jnp.where(taken, -1, noise.astype(jnp.float32))
    free = lax.top_k(priorities, min(len(own), len(taken)))[1]
    turn = running_count(repeats) - 1
    points = pack(gather(jnp.asarray(space.listing()), jnp.where(repeats, free[turn], own)))
    return points, marked & (seen.all() | ~repeats | (turn < jnp.sum(~taken)))
