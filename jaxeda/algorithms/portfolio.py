"""Several algorithms that take turns on one run's record."""

import abc
from collections.abc import Sequence

from jax import Array

from jaxeda._core.pytree import ArrayTree
from jaxeda.algorithms.base import Algorithm, Sizes
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.state import State
from jaxeda.algorithms.turns import MemberState, PortfolioState, member_state
from jaxeda.bits import Packed
from jaxeda.spaces import Context


class Portfolio(Phased):
    """It only says whose turn it is: `turns.take_turn` has that member propose and learn.

    The first member gets the `initial_bits`, and its `params` are the run's.
    """

    @abc.abstractmethod
    def members(self, context: Context) -> Sequence[Algorithm]:
        """Return the members, each with the size of batch that suits it."""

    @abc.abstractmethod
    def turn(self, context: Context, state: State[ArrayTree, PortfolioState]) -> Array:
        """Return the int32 index of the member that acts next."""

    def first_turns(self, context: Context) -> Sequence[float]:
        """Return the evaluations before which each member has no turn, and so needs no program."""
        return [0] * len(self.members(context))

    def sizes(self, context: Context) -> Sizes:
        sizes = [member.sizes(context) for member in self.members(context)]
        return Sizes(sizes[0].rows, sum(each.working_bytes for each in sizes))

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[ArrayTree, PortfolioState]:
        first, *others = self.members(context)
        params, memory = first.start(key, context, starts)
        states = (MemberState(*member.start(key, context, None)) for member in others)
        return params, PortfolioState((MemberState(None, memory), *states))

    def current(self, key: Array, state: State[ArrayTree, PortfolioState]) -> Array:
        return self.members(state.context)[0].current(key, member_state(state, 0))


def all_members(algorithm: Algorithm, context: Context) -> list[Algorithm]:
    """Return the algorithms that propose points for this one: itself, unless it is a portfolio."""
    if not isinstance(algorithm, Portfolio):
        return [algorithm]
    return [each for member in algorithm.members(context) for each in all_members(member, context)]
