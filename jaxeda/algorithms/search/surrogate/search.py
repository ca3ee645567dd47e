"""Bayesian optimisation: a Gaussian process of the objective proposes each point."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.lockstep import when
from jaxeda._core.pytree import Pytree, static
from jaxeda._core.score import exceeds
from jaxeda.algorithms.base import AlgorithmStatus, Sizes
from jaxeda.algorithms.cursor import IDLE, STARTS, Cursor
from jaxeda.algorithms.operators import pareto
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.search.surrogate.suggest import Domain, prior, suggest, tune
from jaxeda.algorithms.search.surrogate.window import Window
from jaxeda.algorithms.state import State
from jaxeda.bits import Packed
from jaxeda.bits.scored import Scored
from jaxeda.models.gaussian_process import Tuning
from jaxeda.problems import Problem
from jaxeda.spaces import Context

SUGGESTING, STUCK = STARTS + 1, STARTS + 2


class SurrogateState(Pytree, tag="experience"):
    """The `window`, the `ages` of its rows in batches, and the points `suggested` from it."""

    window: Window
    ages: Array
    suggested: Packed


_State = State[Tuning, Cursor[SurrogateState]]


class SurrogateSearch(Phased):
    """For costly objectives: fits a Gaussian process, and maximises the expected improvement.

    The first 10 points are random. The kernel has an additive part and one with interactions, an
    automatic relevance determination (ARD) weight for each variable, and noise; all are fitted, and
    `state.params` holds them, for each objective and then for a feasibility model. That learns
    where points fail. A batch is chosen a point at a time, by the kriging believer. A generation is
    one batch, and the default budget is 200 evaluations or 10 batches. It takes any number of
    `initial_bits`, and up to four objectives.

    A problem's `violation` is taken to be cheap: it is checked at thousands of points, and no point
    that breaks it is proposed. A run converges when no new one that obeys it is found. Under `ask`
    and `tell` there is no problem, so violations go to the feasibility model.

    Args:
        ask_size: the points of a batch; by default 1.
        window: the points that it remembers and does not repeat. Its time depends on this, and not
            on the evaluations so far. When it is full, the oldest go, unless they are among the
            best quarter.

    >>> import jaxeda
    >>> result = jaxeda.solve(jaxeda.problems.onemax(12), SurrogateSearch(window=32))
    >>> bool(result.evaluations[0] < 32)
    True
    """

    _: KW_ONLY
    window: int = static(default=256)

    _calls_lapack = _is_black_box = learns_from_starts = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(window=checks.integer("window", self.window, 16, 4096))

    def sizes(self, context: Context) -> Sizes:
        rows = self.ask_size or 1
        modelled, models = self._size + rows, 1 + len(fitness_rules.each_sense(context.sense))
        row_bytes = 32 * modelled + models * (8 * modelled + 100 * context.num_bits)
        return Sizes(rows, modelled * row_bytes, max(200, 10 * rows))

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[Tuning, Cursor[SurrogateState]]:
        positions = jnp.zeros((self._size, len(context.space.counts)), jnp.int32)
        nobody, suggested = jnp.zeros(self._size, bool), context.empty_batch(self.ask_size or 1)
        window = Window(positions, context.no_scores(self._size), nobody, nobody)
        search = SurrogateState(window, positions[:, 0], suggested.points)
        return prior(context.space, len(window.score.objectives)), Cursor.idle(search, starts)

    def prepare(self, key: Array, context: Context, state: _State) -> _State:
        cursor, space, rows = state.memory, context.space, self.sizes(context).rows

        def opened(state: _State) -> _State:
            given = 0 if cursor.starts is None else cursor.starts.size
            steps = jnp.where(cursor.phase == STARTS, min(30, 2 * given), min(20, 1 + rows))
            window, domain = cursor.search.window, Domain(space, context.coefficients)
            tunings = tune(domain, window, state.params, steps)
            positions, count = suggest(key, domain, window, tunings.kernel, rows, rows)
            # A run that finds nothing feasible still has a result: its point of least violation.
            count = jnp.maximum(count, ~window.used.any())
            search = cursor.search.replace(suggested=space.write(positions))
            phase = jnp.where(count > 0, SUGGESTING, STUCK)
            return state.replace(params=tunings, memory=cursor.enter(phase, count, search))

        closed = state.replace(memory=cursor.enter(IDLE, 0, cursor.search))
        return when(cursor.phase != SUGGESTING, opened, closed)

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        return state.memory.search.suggested, state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        """Remember the batch, whether it was suggested or given.

        A suggestion that came back repaired is remembered too, with that score, or it would recur.
        """
        own, wanted = state.memory.search, state.memory.wanted(batch.points.size)
        told, suggested = context.space.read(batch.points), context.space.read(own.suggested)
        was_repaired = wanted & (state.memory.phase == SUGGESTING) & (told != suggested).any(1)
        new = batch.joined(Scored(own.suggested, batch.score))
        wanted = jnp.append(wanted, was_repaired)
        window, score = own.window, own.window.score
        keys = pareto.ranking(score)
        num_ahead = exceeds([key[:, None] for key in keys], keys).sum(0)
        is_leader = score.informative & (num_ahead < self._size // 4)
        staleness = jnp.where(window.used, jnp.where(is_leader, 0, 1 + own.ages), 2**31 - 1)
        places = jnp.where(wanted, jnp.argsort(-staleness)[jnp.cumsum(wanted) - 1], self._size)
        positions = window.positions.at[places].set(jnp.concatenate([told, suggested]), mode="drop")
        used = window.used.at[places].set(True, mode="drop")
        window = window.replace(positions=positions, score=score.put(places, new.score), used=used)
        own = own.replace(window=window, ages=(own.ages + 1).at[places].set(0, mode="drop"))
        return state.replace(memory=state.memory.advanced(batch.points.size, own))

    def status(self, state: _State) -> AlgorithmStatus:
        """It has converged once it finds no new point that obeys the constraints."""
        return AlgorithmStatus(converged=state.memory.phase == STUCK)

    def read_coefficients(self, problem: Problem) -> Problem | None:
        """Return a problem that has constraints, of which it reads nothing else."""
        return problem.for_program() if problem.constrained else None

    @property
    def _size(self) -> int:
        """The rows of the window, which holds at least four batches."""
        return max(self.window, 4 * (self.ask_size or 1))
