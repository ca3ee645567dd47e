"""`Auto`: optimal mixing, I-FCA and a quadratic surrogate, taking turns on one budget."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jaxeda._core.pytree import ArrayTree
from jaxeda.algorithms.edas.ifca import elitist_ifca
from jaxeda.algorithms.phased import Phased
from jaxeda.algorithms.portfolio import Portfolio
from jaxeda.algorithms.search.gomea import GOMEA
from jaxeda.algorithms.search.iterated_local_search import IteratedLocalSearch
from jaxeda.algorithms.search.pairwise import PairwiseSearch
from jaxeda.algorithms.search.quadratic import QuadraticSearch
from jaxeda.algorithms.search.restarts import Restarts
from jaxeda.algorithms.state import Record, State
from jaxeda.algorithms.turns import PortfolioState
from jaxeda.models import Linkage
from jaxeda.spaces import Context, Permutation

# The schedule, in evaluations over the square of the number of bits.
_QUADRATIC_FROM, _IFCA_FROM = 0.25, 4
_IFCA_SHARE = 0.75  # Of the evaluations from then on.
_IFCA_BITS = 200  # Its time for an evaluation grows as n^2, so from here its share falls as fast.
_IFCA_PATIENCE = 15  # Generations without a better point before it restarts.
_ANNEALINGS = 7
_PAIRWISE_FROM = 3  # In evaluations over the size of a point's neighbourhood.
_PAIRWISE_SHARE, _PAIRWISE_ANNEALINGS = 0.85, 24
_PORTFOLIO_BITS = range(8, 2049)  # With fewer or more bits, only mixing runs.


class Auto(Portfolio):
    """The default: a portfolio with nothing to set, which sees only fitness values.

    A generation is a turn of one of its members. Its strategy may change between releases; for n
    bits it is now:

    - `GOMEA` starts, and takes every turn that the others leave.
    - After n^2 / 4 evaluations, it tests whether the objective is quadratic. If so, it estimates
      the QUBO's coefficients in n^2 / 2 more, anneals that surrogate, and evaluates the results.
    - After 4 n^2, elitist `IFCA` with restarts gets 3 evaluations in 4; above 200 bits, fewer.

    On categories, a surrogate with terms in pairs of variables takes the place of the last two.
    On permutations an iterated local search runs alone, and favours the kind of move that pays.
    With several objectives, only `GOMEA` runs. `state.params` is `GOMEA`'s, where it runs.

    Args:
        ask_size: the rows of every batch, to keep many workers or a GPU busy at some price in
            evaluations. By default `ask` gives `GOMEA`'s few, and the loop what suits a member.

    >>> import jaxeda
    >>> hidden = jaxeda.problems.scramble(jaxeda.problems.onemax(24), 48)
    >>> jaxeda.solve(hidden, Auto(), seeds=4).best_fitness.tolist()
    [24, 24, 24, 24]
    """

    _is_exact = True

    def members(self, context: Context) -> Sequence[Phased]:
        n, space, rows = context.num_bits, context.space, self.ask_size
        if isinstance(context.sense, tuple) or context.is_listed:
            return [GOMEA(ask_size=rows)]
        if isinstance(space, Permutation):
            return [IteratedLocalSearch(ask_size=rows)]
        if not space.is_plain and PairwiseSearch.suits(space) and not context.constrained:
            return [GOMEA(ask_size=rows), PairwiseSearch(space, ask_size=rows)]
        if not space.is_plain or n not in _PORTFOLIO_BITS:
            return [GOMEA(ask_size=rows)]
        ifca = elitist_ifca(n, 40 * n + -40 * n % (rows or 1)).replace(num_selected=10 * n)
        quadratic = QuadraticSearch(num_chains=max(32, rows or 0), ask_size=rows)
        members = [GOMEA(ask_size=rows), Restarts(ifca, _IFCA_PATIENCE, ask_size=rows), quadratic]
        return members[:2] if context.constrained else members

    def first_turns(self, context: Context) -> Sequence[float]:
        squared, count = context.num_bits**2, len(self.members(context))
        if not context.space.is_plain:
            return [0, _PAIRWISE_FROM * context.space.num_moves][:count]
        return [0, _IFCA_FROM * squared, _QUADRATIC_FROM * squared][:count]

    def turn(self, context: Context, state: State[Linkage, PortfolioState]) -> Array:
        """Return the member that is in the middle of a generation, or else the last that is due."""
        turn, members = jnp.int32(0), self.members(context)
        for index, first in list(enumerate(self.first_turns(context)))[1:]:
            cursor = state.memory.states[index].memory
            is_due = _is_due(members[index], cursor.search, state.record, first)
            turn = jnp.where(jnp.where(state.memory.is_idle, is_due, ~cursor.is_idle), index, turn)
        return turn


def _is_due(member: Phased, search: ArrayTree, record: Record, first: float) -> Array:
    """Whether a member, whose own state is `search`, wants the next generation."""
    n, spent = len(record.best_bits), record.evaluations.to_float()
    has_base = record.best.valid  # A surrogate is estimated around the best point.
    if isinstance(member, Restarts):
        return search.spent <= _IFCA_SHARE * min(1, (_IFCA_BITS / n) ** 2) * (spent - first)
    stage = search.stage * search.base.valid  # `forget_best` takes a surrogate back to its test.
    if isinstance(member, PairwiseSearch):
        has_share = search.spent <= _PAIRWISE_SHARE * spent
        return (stage <= _PAIRWISE_ANNEALINGS) & has_share & (spent >= first) & has_base
    # Three short annealings come at once, and then one for each n^2 evaluations.
    due_from = jnp.where(stage < 4, first, n**2 * (jnp.float32(stage) - 2))
    return (stage <= _ANNEALINGS) & (spent >= due_from) & has_base
