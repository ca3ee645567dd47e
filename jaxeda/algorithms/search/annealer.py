"""Population annealing of a problem's own energy, for when its coefficients are known."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.coefficients import from_energies
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.state import State, mean_dtype
from jaxeda.bits import Packed, materialise, pack, take, unpack
from jaxeda.bits.packed import copies
from jaxeda.bits.scored import Scored
from jaxeda.models.inference.assignments import assignment_landscapes
from jaxeda.models.inference.factors.landscape import factor_landscapes
from jaxeda.models.inference.landscape import Landscape, Stage, default_replicas, landscapes
from jaxeda.models.inference.subsets import subset_landscapes
from jaxeda.problems import Problem
from jaxeda.problems.energy import Factors, Flows
from jaxeda.spaces import Context, Subset

SWEEPING = STARTS + 1

_MOST_IN_PAIRS = 256


class AnnealerState(Pytree, tag="cooling"):
    """A cooling schedule under way.

    Attributes:
        replicas: their current points.
        done: the share of the way from hot to cold, in the logarithm of the temperature. It goes
            on to the landscape's `length`.
        step: the share that a generation takes, before any speed-up.
        speedup: its factor for the next generation.
    """

    replicas: Packed
    done: Array
    step: Array
    speedup: Array


_State = State[None, Cursor[AnnealerState]]


class Annealer(Phased):
    """Samples the Boltzmann distribution of a problem whose coefficients are known, ever colder.

    It takes a `qubo`, `ising`, `maxcut`, `maxsat`, `polynomial`, `factor_graph`, `potts`,
    `colouring` or `assignment`. On tables it adds block Gibbs sampling, a tabu search or the
    reheating of regions, where they suit the problem. With `ones=k`, a sweep offers each member's
    place to the others. On an assignment of n items, a tabu search of 4 n swaps stands in for the
    sweeps; its first swaps are random, and fewer as it cools.

    A generation is 16 Monte Carlo sweeps of every replica, which the loop then evaluates, so each
    counted evaluation is 16 sweeps. From about a million edges it is fewer, down to 1; on a CPU, a
    dense model of over 256 bits gets up to 128. The first cooling schedule takes one generation,
    and each restart doubles its length. As in population annealing (Hukushima and Iba, 2003),
    replicas are resampled on the way: here the best quarter replaces the worst. The temperatures
    come from the coefficients, and those at which the energy hardly varies pass quickly. The
    default budget is 4 generations a bit, from 128 to 2,048, or to 256 on tables and subsets, and
    512 on assignments. On a CPU, a dense model of under 1,024 bits gets up to 8,192.

    `initial_bits` are evaluated first, and the first annealing starts from the best, half way down.
    It reads the coefficients, so it has no `ask` and `tell` of its own, and its evaluations are no
    measure of black-box efficiency.

    Args:
        ask_size: the replicas; by default 128 for a quadratic model of up to 65,536 bits, 32 for a
            larger one or for clauses, 8 for a dense one on a CPU, 16 for tables, or 4 with a tabu
            search, 4 with `ones`, and up to 8 for an assignment.

    >>> import jaxeda
    >>> triangle = jaxeda.problems.maxcut({(0, 1): 1, (1, 2): 2, (0, 2): 3})
    >>> jaxeda.solve(triangle, Annealer(), max_evaluations=7).best_fitness.tolist()
    [5]
    """

    def sizes(self, context: Context) -> Sizes:
        n, landscape = context.num_bits, context.coefficients
        if not landscape:
            return Sizes(self.ask_size or default_replicas(n))
        replicas, each = self.ask_size or landscape.replicas, 12 * n + landscape.replica_bytes
        return Sizes(replicas, each * replicas, landscape.default_generations(n) * replicas)

    def _continuing(self, state: State) -> Self:
        """The default replicas depend on the device, and on whether the problem is traced."""
        nodes = jax.tree.leaves(state, lambda node: isinstance(node, AnnealerState))
        held = (node.replicas.size for node in nodes if isinstance(node, AnnealerState))
        return self if self.ask_size else self.replace(ask_size=next(held, None))

    def read_coefficients(self, problem: Problem) -> Landscape:
        return from_energies(self, problem, _landscapes)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Cursor[AnnealerState]]:
        replicas, one = context.space.sample(key, self.sizes(context).rows), jnp.float32(1)
        search = AnnealerState(replicas, 0 * one, one, one)
        return None, Cursor.idle(search, starts)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, search = state.memory, state.memory.search
        if cursor.starts is not None:  # The first annealing only warms the best starting point.
            given = copies(state.best_bits > 0, search.replicas.size)
            warm = search.replace(replicas=given, done=jnp.float32(0.5))
            search = choose(cursor.phase == STARTS, warm, search)
        closed = cursor.enter(IDLE, 0, search)
        opened = cursor.enter(SWEEPING, search.replicas.size, search)
        return state.replace(memory=choose(cursor.phase == SWEEPING, closed, opened))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        search, landscape = state.memory.search, context.coefficients
        space, end = context.space, _end(search, landscape)
        x, best = space.positions(unpack(search.replicas)), space.positions(state.best_bits)
        temperature = landscape.cooling(search.done, end, end >= 1)
        best = jnp.where(state.record.best.valid, best, x[-1])
        moved = landscape.move(key, x.T, Stage(temperature, end, best))
        return pack(space.bits(moved.T)), state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        cursor, search, landscape = state.memory, state.memory.search, context.coefficients
        n, size, end = len(context.space.counts), batch.points.size, _end(search, landscape)
        order, quarter = _best_first(batch.score), batch.points.size // 4

        def select(points: Packed) -> Packed:
            return take(points, jnp.concatenate([order[: size - quarter], order[:quarter]]))

        selections = landscape.selections
        selects = jnp.floor(end * selections) > jnp.floor(search.done * selections)
        replicas = when(selects & (end < 1), select, batch.points)
        if landscape.length > 1:
            replicas = choose(end >= 1, take(batch.points, order[:1].repeat(size)), replicas)
        good, bad = (batch.score.take(order[i]) for i in (quarter, ~quarter))
        speedup = landscape.speedup(bad.losses(good), end, n)
        cooled = AnnealerState(replicas, end, search.step, speedup)
        slower = jnp.maximum(search.step / 2, 2**-20)
        fresh = AnnealerState(context.space.sample(key, size), 0 * end, slower, jnp.float32(1))
        moved = choose(end >= landscape.length, fresh, cooled)
        if walkers := landscape.walkers:
            bits = unpack(moved.replicas).at[-walkers:].set(unpack(batch.points)[-walkers:])
            moved = moved.replace(replicas=pack(bits))
        return state.replace(memory=cursor.advanced(size, moved))

    def current(self, key: Array, state: _State) -> Array:
        search = state.memory.search  # Resampling puts the best first; a restart draws all anew.
        return jnp.where(search.done > 0, unpack(search.replicas)[0], state.best_bits)


def _landscapes(energies: Sequence[Any], context: Context) -> Sequence[Landscape]:
    floats = np.dtype(mean_dtype(context.dtype))
    if isinstance(energies[0], Flows):
        return assignment_landscapes(energies)
    if isinstance(energies[0], Factors):
        return factor_landscapes(energies, floats)
    if isinstance(context.space, Subset):
        return subset_landscapes(energies, context.dtype, context.space.size)
    return landscapes(energies, floats)


def _end(search: AnnealerState, landscape: Landscape) -> Array:
    is_cold = search.done >= 1
    step = search.step * jnp.where(is_cold, 1, search.speedup)
    return jnp.minimum(search.done + step, jnp.where(is_cold, landscape.length, 1))


def _best_first(score: Score) -> Array:
    """As `Score.best_first`. For a few replicas, comparing all pairs is faster than a sort."""
    if len(score.valid) > _MOST_IN_PAIRS:
        return score.best_first()
    score = materialise(score)  # Or XLA would work out each score's mask again for every pair.
    places = jnp.arange(len(score.valid), dtype=jnp.int32)
    column = jax.tree.map(lambda leaf: leaf[:, None], score)
    is_ahead = column.beats(score) | (~score.beats(column) & (places[:, None] < places))
    return jnp.zeros_like(places).at[is_ahead.sum(0)].set(places)
