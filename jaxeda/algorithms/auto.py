"""`Auto`: optimal mixing, I-FCA and a quadratic surrogate, taking turns on one budget."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import jax.numpy as jnp
from jax import Array

from jaxeda.algorithms.edas.ifca import IFCA
from jaxeda.algorithms.search.gomea import GOMEA
from jaxeda.algorithms.search.moves import count_moves
from jaxeda.algorithms.search.pairwise import PairwiseSearch
from jaxeda.algorithms.search.portfolio import Portfolio
from jaxeda.algorithms.search.quadratic import QuadraticSearch
from jaxeda.algorithms.search.restarts import Restarts
from jaxeda.algorithms.search.sequential import Sequential
from jaxeda.algorithms.state import Record, State
from jaxeda.bits.variables import Variables

# The schedule, in evaluations over the square of the number of bits.
_QUADRATIC_FROM, _IFCA_FROM = 0.25, 4
_IFCA_SHARE = 0.75  # Of the evaluations from then on.
_IFCA_BITS = 200  # Its time for an evaluation grows as n^2, so from here its share falls as fast.
_IFCA_PATIENCE = 15  # Generations without a better point before it restarts.
_ANNEALINGS = 7
_PAIRWISE_FROM, _PAIRWISE_SHARE, _CHARTINGS = 3, 0.85, 24  # Its start is in sweeps of all moves.
_PORTFOLIO_BITS = range(8, 2049)  # With fewer or more bits, only mixing runs.


class Auto(Portfolio):
    """The default: a portfolio with nothing to set, which sees only fitness values.

    A generation is a turn of one of its members. Its strategy may change between releases; for n
    bits it is now:

    - `GOMEA` starts, and takes every turn that the others leave.
    - After n^2 / 4 evaluations, it tests whether the objective is quadratic. If so, it measures the
      coefficients in n^2 / 2 more, anneals that copy, and evaluates the results.
    - After 4 n^2, elitist `IFCA` with restarts gets 3 evaluations in 4; above 200 bits, fewer.

    On categories, a search for terms in pairs of variables takes the place of the last two.
    With several objectives, only `GOMEA` runs. `state.params` is `GOMEA`'s.

    Args:
        ask_size: the rows of every batch, to keep many workers or a GPU busy at some price in
            evaluations. By default `ask` gives `GOMEA`'s few, and the loop what suits a member.

    >>> import jaxeda
    >>> hidden = jaxeda.problems.scramble(jaxeda.problems.onemax(24), 48)
    >>> jaxeda.solve(hidden, Auto(), seeds=4).best_fitness.tolist()
    [24, 24, 24, 24]
    """

    _is_exact = True

    def members(
        self,
        num_bits: int,
        constrained: bool,
        variables: Variables | None = None,
        sense: Any = "max",
    ) -> Sequence[Sequential]:
        n, rows = num_bits, self.ask_size
        if isinstance(sense, tuple):
            return [GOMEA(ask_size=rows)]
        if _are_grouped(variables) and PairwiseSearch.suits(variables) and not constrained:
            return [GOMEA(ask_size=rows), PairwiseSearch(variables, ask_size=rows)]
        if _are_grouped(variables) or n not in _PORTFOLIO_BITS:
            return [GOMEA(ask_size=rows)]
        ifca = IFCA(
            population_size=40 * n + -40 * n % (rows or 1),
            num_selected=10 * n,
            max_maps=2 * n,
            elitist=True,
            distinct=True,
        )
        quadratic = QuadraticSearch(num_chains=max(32, rows or 0), ask_size=rows)
        members = [GOMEA(ask_size=rows), Restarts(ifca, _IFCA_PATIENCE, ask_size=rows), quadratic]
        return members[:2] if constrained else members

    def first_due(self, num_bits: int, variables: Variables | None) -> Sequence[float]:
        if _are_grouped(variables):
            return 0, _PAIRWISE_FROM * count_moves(variables)
        return 0, _IFCA_FROM * num_bits**2, _QUADRATIC_FROM * num_bits**2

    def are_due(self, record: Record, states: Sequence[State]) -> Sequence[Array]:
        n, spent, due = len(record.best_bits), record.evaluations.to_float(), []
        if _are_grouped(record.variables):
            start = self.first_due(n, record.variables)[1]
            return [
                (chart.stage <= _CHARTINGS)
                & (chart.spent <= _PAIRWISE_SHARE * spent)
                & (spent >= start)
                & record.best.valid
                for chart in (each.memory.search for each in states[1:])
            ]
        _, ifca_from, quadratic_from = self.first_due(n, None)
        if len(states) > 1:
            share = _IFCA_SHARE * min(1, (_IFCA_BITS / n) ** 2)
            due.append(states[1].memory.search.spent <= share * (spent - ifca_from))
        if len(states) > 2:  # Three short annealings come at once, and then one for each n^2.
            stage = states[2].memory.search.stage
            due_from = jnp.where(stage < 4, quadratic_from, n**2 * (jnp.float32(stage) - 2))
            due.append((stage <= _ANNEALINGS) & (spent >= due_from) & record.best.valid)
        return due


def _are_grouped(variables: Variables | None) -> TypeGuard[Variables]:
    """Whether it treats them as more than bits. A listed space needs no member but `GOMEA`."""
    return variables is not None and (variables.is_listed or not variables.are_plain)
