"""Several algorithms that take turns, a generation at a time, on one run's record."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxeda.algorithms.search.sequential import Sequential
from jaxeda.algorithms.state import Place, Record, State
from jaxeda.bits import Packed
from jaxeda.bits.scored import Scored
from jaxeda.bits.variables import Variables


class Turns(Place, tag="turns"):
    """The members' `states`. The record, and the first one's `params`, are held by the run's."""

    states: tuple[State, ...]

    @property
    def is_idle(self) -> Array:
        return functools.reduce(jnp.logical_and, (each.memory.is_idle for each in self.states))

    @property
    def has_batch(self) -> Array:
        return functools.reduce(jnp.logical_or, (each.memory.has_batch for each in self.states))

    def wanted(self, rows: int) -> Array:
        marks = (s.memory.wanted(rows) & s.memory.has_batch[..., None] for s in self.states)
        return functools.reduce(jnp.logical_or, marks)


class Portfolio(Sequential):
    """A subclass names its members, and says when each is due. The first gets `initial_bits`."""

    @abc.abstractmethod
    def members(
        self,
        num_bits: int,
        constrained: bool,
        variables: Variables | None = None,
        sense: Any = "max",
    ) -> Sequence[Sequential]:
        """Return the members, each at the width that suits it."""

    @abc.abstractmethod
    def first_due(self, num_bits: int, variables: Variables | None) -> Sequence[float]:
        """Return the evaluations before which each member has no turn."""

    @abc.abstractmethod
    def are_due(self, record: Record, states: Sequence[State]) -> Sequence[Array]:
        """Say of each member but the first whether it wants the next generation."""

    @jax.jit
    def turn(self, state: State) -> Array:
        """Return the index of the member in mid-generation, or else of the last that is due."""
        states, turn = state.memory.states, jnp.int32(0)
        for index, is_due in enumerate(self.are_due(state.record, states), 1):
            turn = jnp.where(
                jnp.where(state.memory.is_idle, is_due, ~states[index].memory.is_idle), index, turn
            )
        return turn

    def hand_over(self, state: State, index: int) -> State:
        """Return a member's state, with the run's record."""
        own = state.memory.states[index]
        return own.replace(params=own.params if index else state.params, record=state.record)

    def take_back(self, state: State, index: int, own: State) -> State:
        """Undo `hand_over`, once the member has moved on."""
        states = list(state.memory.states)
        states[index] = states[index].replace(
            params=own.params if index else None, memory=own.memory
        )
        params = state.params if index else own.params
        return state.replace(params=params, record=own.record, memory=Turns(tuple(states)))

    def ask_rows(self, num_bits: int) -> int:
        return self.members(num_bits, False)[0].ask_rows(num_bits)

    def batch_size(self, num_bits: int) -> int:
        return max(member.batch_size(num_bits) for member in self.members(num_bits, False))

    def working_bytes(self, num_bits: int) -> int:
        return sum(member.working_bytes(num_bits) for member in self.members(num_bits, False))

    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        first, *others = self._members_of(record)
        states = [first.start(key, record, starts), *(m.start(key, record, None) for m in others)]
        params, states[0] = states[0].params, states[0].replace(params=None)
        return State(params, record, Turns(tuple(each.replace(record=None) for each in states)))

    def prepare(self, key: Array, state: State) -> State:
        return self._in_turn(state, lambda member, own: (None, member.prepare(key, own)))[1]

    def propose(self, key: Array, state: State) -> tuple[Packed, State]:
        return self._in_turn(state, lambda member, own: member.propose(key, own))

    def learn(self, key: Array, state: State, offspring: Scored) -> State:
        return self._in_turn(state, lambda m, own: (None, m.learn(key, own, offspring)))[1]

    def _members_of(self, record: Record) -> Sequence[Sequential]:
        return self.members(
            len(record.best_bits),
            record.best.violation is not None,
            record.variables,
            record.best.sense,
        )

    def _in_turn(
        self, state: State, act: Callable[[Sequential, State], tuple[Any, State]]
    ) -> tuple[Any, State]:
        """Let the member whose turn it is `act`, at the first one's width."""

        def branch(index: int, member: Sequential, state: State) -> tuple[Any, State]:
            if index:
                member = member.replace(ask_size=self.ask_rows(len(state.best_bits)))
            output, own = act(member, self.hand_over(state, index))
            return output, self.take_back(state, index, own)

        members = enumerate(self._members_of(state.record))
        return lax.switch(self.turn(state), [functools.partial(branch, *m) for m in members], state)
