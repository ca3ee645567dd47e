"""Bayesian optimisation: a Gaussian process of the objective proposes each point."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxeda._core import checks
from jaxeda._core.lockstep import when
from jaxeda._core.pytree import Pytree, static
from jaxeda.algorithms.search.acquisition import Window, suggest
from jaxeda.algorithms.search.sequential import IDLE, STARTS, Cursor, Phased
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import Packed
from jaxeda.bits.packed import copies
from jaxeda.bits.scored import Scored
from jaxeda.bits.variables import Variables
from jaxeda.models.gaussian_process import Tuning

SUGGESTING = STARTS + 1


class Experience(Pytree, tag="experience"):
    """The `window`, the `ages` of its rows in batches, and the points `suggested` from it."""

    window: Window
    ages: Array
    suggested: Packed


class SurrogateSearch(Phased):
    """For costly objectives: fits a Gaussian process, and evaluates where it expects most gain.

    The first 8 points are random. The kernel has an additive part and one with interactions, a
    relevance for each variable, and noise; all are fitted, and `state.params` holds them. A batch
    is chosen a point at a time, each believing the predictions for those before it. Failed and
    infeasible points are modelled too, and avoided. A generation is one batch, and the default
    budget is 200 evaluations or 10 batches. It takes any number of `initial_bits`.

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

    _calls_lapack = _needs_one_objective = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(window=checks.integer("window", self.window, 16, 4096))

    def ask_rows(self, num_bits: int) -> int:
        return self.ask_size or 1

    def default_evaluations(self, num_bits: int) -> int:
        return max(200, 10 * self.ask_rows(num_bits))

    def working_bytes(self, num_bits: int) -> int:
        rows = self._size + self.ask_rows(num_bits)
        return rows * (48 * rows + 200 * num_bits)

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        variables, nobody = _variables(record), jnp.zeros(self._size, bool)
        positions = jnp.zeros((self._size, len(variables.counts)), jnp.int32)
        window = Window(positions, record.no_scores(self._size), nobody, nobody)
        suggested = copies(record.best_bits > 0, self.ask_rows(0))
        experience = Experience(window, positions[:, 0], suggested)
        return State(Tuning.prior(variables), record, Cursor.idle(experience, starts))

    def next_phase(self, key: Array, state: State) -> State:
        cursor, variables, rows = state.memory, _variables(state.record), self.ask_rows(0)

        def opened(state: State) -> State:
            given = 0 if cursor.starts is None else cursor.starts.size
            steps = jnp.where(cursor.phase == STARTS, min(30, 2 * given), min(20, 1 + rows))
            window = cursor.search.window
            positions, tuning = suggest(key, variables, window, state.params, steps, rows, rows)
            experience = cursor.search.replace(suggested=variables.write(positions))
            return state.replace(params=tuning, memory=cursor.enter(SUGGESTING, rows, experience))

        closed = state.replace(memory=cursor.enter(IDLE, 0, cursor.search))
        return when(cursor.phase != SUGGESTING, opened, closed)

    def candidates(self, key: Array, state: State) -> tuple[Packed, Cursor]:
        return state.memory.search.suggested, state.memory

    def update(self, key: Array, state: State, batch: Scored) -> Cursor:
        return state.memory.replace(index=state.memory.size)

    def learn(self, key: Array, state: State, offspring: Scored) -> State:
        """Remember the batch, whether it was suggested or given.

        A suggestion that came back repaired is remembered too, with that score, or it would recur.
        """
        own, wanted = state.memory.search, state.memory.wanted(offspring.points.size)
        variables = _variables(state.record)
        told, suggested = variables.read(offspring.points), variables.read(own.suggested)
        was_repaired = wanted & (state.memory.phase == SUGGESTING) & (told != suggested).any(1)
        new, wanted = (
            offspring.joined(Scored(own.suggested, offspring.score)),
            jnp.append(wanted, was_repaired),
        )
        window, score = own.window, own.window.score
        rivals = score.take(jnp.arange(self._size)[:, None])
        is_leader = score.informative & (rivals.beats(score).sum(0) < self._size // 4)
        staleness = jnp.where(window.used, jnp.where(is_leader, 0, 1 + own.ages), 2**31 - 1)
        places = jnp.where(wanted, jnp.argsort(-staleness)[jnp.cumsum(wanted) - 1], self._size)
        window = window.replace(
            positions=window.positions.at[places].set(
                jnp.concatenate([told, suggested]), mode="drop"
            ),
            score=score.put(places, new.score),
            used=window.used.at[places].set(True, mode="drop"),
        )
        own = own.replace(window=window, ages=(own.ages + 1).at[places].set(0, mode="drop"))
        state = super().learn(key, state, offspring)
        return state.replace(memory=state.memory.replace(search=own))

    @property
    def _size(self) -> int:
        return max(self.window, 4 * self.ask_rows(0))


def _variables(record: Record) -> Variables:
    return record.variables or Variables.plain(len(record.best_bits))
