"""The one dispatch over a portfolio's members, which the loop and ask and tell both use."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

import jax.numpy as jnp
from jax import Array, lax

from jaxeda._core.lockstep import any_run, own_run
from jaxeda._core.pytree import ArrayTree, Pytree
from jaxeda.algorithms.cursor import PhasedMemory
from jaxeda.algorithms.state import State
from jaxeda.spaces import Context

if TYPE_CHECKING:
    from jaxeda.algorithms.base import Algorithm
    from jaxeda.algorithms.portfolio import Portfolio

Extra = TypeVar("Extra")


class MemberState(Pytree, tag="member-state"):
    """A member's `State`, less the record that all share. The first's `params` are the run's."""

    params: ArrayTree
    memory: ArrayTree


class PortfolioState(PhasedMemory, tag="turns"):
    """The members' `states`. At most one of them is in the middle of a generation."""

    states: tuple[MemberState, ...]

    @property
    def is_idle(self) -> Array:
        return functools.reduce(jnp.logical_and, (each.memory.is_idle for each in self.states))

    @property
    def has_batch(self) -> Array:
        return functools.reduce(jnp.logical_or, (each.memory.has_batch for each in self.states))

    def wanted(self, rows: int) -> Array:
        marks = (s.memory.wanted(rows) & s.memory.has_batch[..., None] for s in self.states)
        return functools.reduce(jnp.logical_or, marks)


def member_state(state: State[ArrayTree, PortfolioState], index: int) -> State:
    """Return the state that a member sees."""
    own = state.memory.states[index]
    return state.replace(params=own.params if index else state.params, memory=own.memory)


def with_member_state(state: State[ArrayTree, PortfolioState], index: int, own: State) -> State:
    """Undo `member_state`, once the member has moved on."""
    states = list(state.memory.states)
    states[index] = MemberState(own.params if index else None, own.memory)
    params = state.params if index else own.params
    return state.replace(params=params, record=own.record, memory=PortfolioState(tuple(states)))


def whose_turn(algorithm: "Algorithm", context: Context, state: State) -> Array:
    """Return the index among `all_members` of the one that acts next."""
    if not isinstance(state.memory, PortfolioState):
        return jnp.int32(0)
    portfolio, index, first = cast("Portfolio", algorithm), jnp.int32(0), 0
    turn = portfolio.turn(context, state)
    for place, member in enumerate(portfolio.members(context)):
        own = member_state(state, place)
        index = jnp.where(turn == place, first + whose_turn(member, context, own), index)
        first += len(member_paths(own))
    return index


def member_paths(state: State) -> list[tuple[int, ...]]:
    """Return, for each of `all_members`, the indices that lead to it through nested portfolios."""
    if not isinstance(state.memory, PortfolioState):
        return [()]
    places = range(len(state.memory.states))
    return [(i, *path) for i in places for path in member_paths(member_state(state, i))]


def opened_member(state: State, path: tuple[int, ...]) -> tuple[State, Callable[[State], State]]:
    """Return the state of the member at a `path`, and a function that puts a new one there."""
    if not path:
        return state, lambda own: own
    own, close = opened_member(member_state(state, path[0]), path[1:])
    return own, lambda own: with_member_state(state, path[0], close(own))


def take_turn(
    algorithm: "Algorithm",
    context: Context,
    act: Callable[["Algorithm", Array, State, Extra], tuple[State, Extra]],
    active: Array,
    state: State,
    extra: Extra,
) -> tuple[State, Extra]:
    """Call `act(member, active, member's state, extra)` for the member whose turn it is.

    Some run must be `active`. Under `vmap`, each member acts if it is any run's turn, so `act` must
    leave the other runs as they are.
    """
    if not isinstance(state.memory, PortfolioState):
        return act(algorithm, own_run(active), state, extra)
    portfolio = cast("Portfolio", algorithm)
    members, turn = portfolio.members(context), portfolio.turn(context, state)

    def turn_of(index: int, carry: tuple[State, Extra]) -> tuple[State, Extra]:
        state, is_due = carry[0], active & (turn == index)
        own = member_state(state, index)
        own, extra = take_turn(members[index], context, act, is_due, own, carry[1])
        return with_member_state(state, index, own), extra

    carry = state, extra
    if len(members) == 1:
        return turn_of(0, carry)
    for index in range(len(members)):
        is_due = any_run(active & (turn == index))
        carry = lax.cond(is_due, functools.partial(turn_of, index), lambda carry: carry, carry)
    return carry
