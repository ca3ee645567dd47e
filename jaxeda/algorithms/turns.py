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
    """Return the index of the member that acts next. Most algorithms are their own only member."""
    if not isinstance(state.memory, PortfolioState):
        return jnp.int32(0)
    return cast("Portfolio", algorithm).turn(context, state)


def take_turn(
    algorithm: "Algorithm",
    context: Context,
    act: Callable[["Algorithm", Array, State, Extra], tuple[State, Extra]],
    active: Array,
    state: State,
    extra: Extra,
    only: int | None = None,
) -> tuple[State, Extra]:
    """Call `act(member, active, member's state, extra)` for the member whose turn it is.

    Some run must be `active`. Under `vmap`, each member acts if it is any run's turn, so `act` must
    leave the other runs as they are. With `only`, just that member is traced, and it must be due.
    """
    if not isinstance(state.memory, PortfolioState):
        return act(algorithm, own_run(active), state, extra)
    members = cast("Portfolio", algorithm).members(context)
    turn = whose_turn(algorithm, context, state)

    def turn_of(index: int, carry: tuple[State, Extra]) -> tuple[State, Extra]:
        state, is_due = carry[0], active & (turn == index)
        own = member_state(state, index)
        own, extra = take_turn(members[index], context, act, is_due, own, carry[1])
        return with_member_state(state, index, own), extra

    carry = state, extra
    if only is not None or len(members) == 1:
        return turn_of(only or 0, carry)
    for index in range(len(members)):
        is_due = any_run(active & (turn == index))
        carry = lax.cond(is_due, functools.partial(turn_of, index), lambda carry: carry, carry)
    return carry
