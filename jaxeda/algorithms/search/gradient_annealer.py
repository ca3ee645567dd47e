"""Annealing of a differentiable function, by chains that follow its gradient.

Axes: `C` chains, and `[V, W]` as in `Relaxation`. `bifurcation.py` has a chain's step.
"""

from dataclasses import KW_ONLY
from typing import Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.counter import INT32_MAX
from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms.base import AlgorithmStatus, Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.search.bifurcation import KINDS, Chains, Hessian, dual_ascent, rates_at
from jaxeda.algorithms.state import State, first_best
from jaxeda.bits import Packed
from jaxeda.bits.packed import take_one
from jaxeda.bits.scored import Gradients, Scored
from jaxeda.spaces import Context, Space

STEPPING = STARTS + 1
_CHAINS, HORIZON = 8, 2**14

_GENERATION, _FIRST_COOLING, _MOST_BLIND = 16, 8, 128  # In steps.
_FINITE_SHARE = 0.9  # A gradient with fewer finite entries misleads, and counts as none.
_REHEATED = 0.1, 0.6  # The followers restart from so far cooled, each from its own place.


class Schedule(Pytree, tag="gradient-schedule"):
    """The cooling under way.

    Half of the chains are scouts, which keep their kinds and restart hot. The followers restart at
    the leader, and take the kind of the best scout.

    Attributes:
        step, begin, end: in steps since the start or since `forget_best`. The last is a float.
        kinds, best: `[C]`: each chain's place in `KINDS`, and its best score in this cooling.
        leader: the bits of the best of those.
        has_leader: whether there was one when this cooling began.
    """

    step: Array
    begin: Array
    end: Array
    kinds: Array
    best: Score
    leader: Array
    has_leader: Array

    @property
    def followers(self) -> Array:
        """bool `[C]`."""
        return self.has_leader & (np.arange(len(self.kinds)) >= len(self.kinds) // 2)

    @property
    def cooled(self) -> Array:
        """`[C]`: how far the next step is from hot to cold."""
        share = jnp.float32(self.step + 1 - self.begin) / (jnp.ceil(self.end) - self.begin)
        count = len(self.kinds)
        reheated = np.interp(np.arange(count), [count // 2, count - 1], _REHEATED)
        return share + (1 - share) * self.followers * reheated.astype(np.float32)

    def scored(self, batch: Scored) -> Self:
        """Take in the chains' scores. The first points displace no leader that was given."""
        score, row = batch.score, first_best(batch.score)
        leads = score.take(row).beats(self.best).all() & ((self.step > 0) | ~self.has_leader)
        leader = jnp.where(leads, take_one(batch.points, row), self.leader)
        return self.replace(best=choose(score.beats(self.best), score, self.best), leader=leader)

    def restarted(self, horizon: Array) -> Self:
        """Begin the next cooling. One of them ends after `horizon` steps."""
        is_first, scouts = self.end == 0, jnp.arange(max(1, len(self.kinds) // 2))
        halvings = jnp.maximum(jnp.floor(jnp.log2(horizon / _FIRST_COOLING)), 0)
        kind = self.kinds[first_best(self.best.take(scouts))]
        return self.replace(
            begin=self.step,
            end=jnp.where(is_first, horizon / 2**halvings, 2 * self.end),
            kinds=jnp.where(self.followers & ~is_first, kind, self.kinds),
            best=self.best.forgotten(),
            has_leader=self.has_leader | ~is_first,
        )

    def forgotten(self) -> Self:
        """Go back to short coolings, from the same leader."""
        zero = jnp.zeros_like(self.step)
        return self.replace(step=zero, begin=zero, end=0 * self.end, best=self.best.forgotten())


class GradientAnnealerState(Pytree, tag="gradient-annealing"):
    """The chains' next `points`, and the `previous` ones with the `gradient` that they descended.

    Attributes:
        penalty: with constraints, `[C, V, W]`: their gradients, weighted by Lagrange multipliers.
        unit: the largest entry of the first gradients that were finite and not zero; until then, 0.
    """

    points: Packed
    previous: Packed
    gradient: Array
    penalty: Array | None
    chains: Chains
    hessian: Hessian
    schedule: Schedule
    unit: Array


_State = State[None, Cursor[GradientAnnealerState]]


class GradientAnnealer(Phased):
    """Chains that change many variables at once, for a function with `differentiable=True`.

    Each chain moves a real latent vector with momentum, and the function and its gradient are
    evaluated at the point that this rounds to, as in discrete simulated bifurcation (Goto and
    others, 2021). A pull towards the boundaries between values, and some noise, weaken as it cools.
    Step sizes and curvature come from how the gradient changes, so a constant factor does not
    matter. Constraints get Lagrange multipliers.

    Restarts double the length of the cooling. Half of the chains restart hot, with four kinds of
    rates among them. The others take the kind that did best, and restart from the last cooling's
    best point or, at first, from the best of the `initial_bits`. A chain that hardly moves gives
    the gradient less weight, until it does.

    A generation is 16 steps of every chain. If the gradients of the first 128 steps are all zero
    or not finite, the run ends with `Status.NO_GRADIENT`.

    Args:
        horizon: a cooling ends after so many evaluations, and after half and twice as many, and so
            on. Any budget works, and one that ends with a cooling wastes nothing, so give yours.
            The default is the default budget.
        ask_size: the chains; by default 8, the fewest that try all four kinds.

    >>> import jaxeda
    >>> f = lambda x: (x @ jnp.array([3.0, 5.0, 9.0, 14.0]) - 17) ** 2 + x.sum()
    >>> jaxeda.minimize(f, 4, differentiable=True, max_evaluations=500).best_bits.tolist()
    [[1, 0, 0, 1]]
    """

    _: KW_ONLY
    horizon: int | Array = HORIZON

    reads_gradients = True
    _cost_per_bit = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        if not checks.is_traced(self.horizon):
            self._set(horizon=min(checks.integer("horizon", self.horizon), INT32_MAX))

    def sizes(self, context: Context) -> Sizes:
        fitness_rules.require_one(context.sense, "GradientAnnealer")
        chains, (length, width) = self.ask_size or _CHAINS, context.space.relaxation.shape
        return Sizes(chains, 48 * chains * length * width, HORIZON, _GENERATION)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[None, Cursor[GradientAnnealerState]]:
        points = context.space.sample(key, count := self.sizes(context).rows)
        x, zero, end = _relaxed(context.space, points), jnp.int32(0), jnp.float32(0)
        kinds, leader = jnp.arange(count, dtype=jnp.int32) % len(KINDS), take_one(points, zero)
        best = context.no_scores(count)
        schedule = Schedule(zero, zero, end, kinds, best, leader, jnp.bool_(False))
        penalty = 0 * x if context.constrained else None
        chains, hessian = Chains.at(x), Hessian.unknown(x.shape)
        search = GradientAnnealerState(
            points, points, 0 * x, penalty, chains, hessian, schedule, end
        )
        return None, Cursor.idle(search, starts)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, search = state.memory, state.memory.search
        if cursor.starts is not None:
            given = search.schedule.replace(leader=state.best_bits, has_leader=jnp.bool_(True))
            has_start = (cursor.phase == STARTS) & state.record.best.informative
            search = search.replace(schedule=choose(has_start, given, search.schedule))
        size = _GENERATION * search.points.size
        closed, opened = cursor.enter(IDLE, 0, search), cursor.enter(STEPPING, size, search)
        return state.replace(memory=choose(cursor.phase == STEPPING, closed, opened))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        return state.memory.search.points, state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        search, space, box = state.memory.search, context.space, context.space.relaxation
        schedule, x = search.schedule.scored(batch), _relaxed(space, batch.points)
        is_over, horizon = schedule.step >= schedule.end, jnp.float32(self.horizon) // len(x) - 1
        schedule = choose(is_over, schedule.restarted(jnp.maximum(horizon, 1)), schedule)
        rates, leader = rates_at(schedule.kinds, schedule.cooled), space.positions(schedule.leader)
        at_leader = jnp.float32(box.relax(leader))

        scaled, unit = _scaled(cast(Gradients, batch.gradients), search.unit)
        gradient = scaled.fitness if context.sense == "min" else -scaled.fitness
        if (penalty := search.penalty) is not None:
            both, feasible = scaled._replace(fitness=gradient), batch.score.feasible
            gradient, penalty = dual_ascent(penalty, both, x - at_leader, feasible, rates)

        hessian = search.hessian.after(
            x - _relaxed(space, search.previous), gradient - search.gradient
        )
        chains, positions = search.chains.step(key, box, x, gradient, hessian, rates)

        def restarted(moved: tuple[Array, Array]) -> tuple[Array, Array]:
            follows = schedule.followers[:, None]
            latent = jnp.where(follows[..., None], at_leader, moved[0])
            return latent, jnp.where(follows, leader, moved[1])

        latent, positions = when(is_over, restarted, (chains.latent, positions))
        search = GradientAnnealerState(
            space.write(positions),
            batch.points,
            gradient,
            penalty,
            chains.replace(latent=latent),
            hessian,
            schedule.replace(step=schedule.step + 1),
            unit,
        )
        return state.replace(memory=state.memory.advanced(len(x), search))

    def status(self, state: _State) -> AlgorithmStatus:
        search = state.memory.search
        steps = search.schedule.step * (search.unit == 0)
        return AlgorithmStatus(converged=steps >= _MOST_BLIND, lacks_gradient=steps > 0)

    def current(self, key: Array, state: _State) -> Array:
        return state.memory.search.schedule.leader


def _scaled(gradients: Gradients, unit: Array) -> tuple[Gradients, Array]:
    """Put 0 for what is not finite, and keep the squares of the rest within float32."""

    def usable(gradient: Array) -> Array:
        is_finite = jnp.isfinite(gradient)
        has_enough = is_finite.mean((1, 2), keepdims=True) >= _FINITE_SHARE
        return jnp.where(is_finite & has_enough, gradient, 0)

    finite = jax.tree.map(usable, gradients)
    largest = jnp.array([abs(g).max() for g in jax.tree.leaves(finite)]).max()
    unit = jnp.where(unit > 0, unit, largest)
    return jax.tree.map(lambda g: (g / jnp.where(unit > 0, unit, 1)).clip(-1e9, 1e9), finite), unit


def _relaxed(space: Space, points: Packed) -> Array:
    return jnp.float32(space.relaxation.relax(space.read(points)))
