"""FDA: a known structure in the generic loop."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, fields
from typing import Self

from jaxeda._core.pytree import static
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.edas.eda import ModelBased
from jaxeda.models import Factorized
from jaxeda.models.smoothing import Smoothed
from jaxeda.problems import Problem
from jaxeda.spaces import Context


class FDA(Smoothed, ModelBased):
    """The Factorized Distribution Algorithm (Mühlenbein, Mahnig and Ochoa, 1999). Needs NetworkX.

    For an objective that is a sum of terms whose variables are known. Each generation fits the
    cliques of a junction tree around them to the best points, and samples along it.

    Args:
        subsets: the variables of each term, counted from 0. With an `Encoding` they are its
            variables, in order, and not their bits. By default they are those of the problem's
            terms, if it is given by tables, clauses or coefficients; a stack's are pooled.
        max_entropy, sweeps: as in `models.Factorized`.
        population_size, num_selected: by default 40 for each bit, and 30% of them.
        selection_ratio, selection, replacement, elitist, distinct: as in `EDA`.
        pseudo_counts, margin: as in `models.Independent`.

    >>> import jaxeda
    >>> blocks = [range(start, start + 5) for start in range(0, 30, 5)]
    >>> jaxeda.solve(jaxeda.problems.trap(30), FDA(blocks), seeds=4).best_fitness.tolist()
    [30, 30, 30, 30]
    """

    subsets: Sequence[Sequence[int]] | None = static(default=None)
    _: KW_ONLY
    max_entropy: bool = static(default=Factorized.max_entropy)
    sweeps: int = static(default=Factorized.sweeps)

    _cost_per_bit = 4
    _points_per_bit = 40
    _selected_share = 0.3

    def __post_init__(self) -> None:
        is_given = self.subsets is not None
        super().__post_init__()
        self._set(subsets=self.subsets if is_given else None)

    @property
    def model(self) -> Factorized:
        """The model that `state.params` belongs to."""
        own = {field.name: getattr(self, field.name) for field in fields(Factorized)}
        own["subsets"] = () if self.subsets is None else self.subsets
        return Factorized(**own)

    def sizes(self, context: Context) -> Sizes:
        if self.subsets is None:
            raise TypeError("ask and tell see no problem's terms: give FDA its subsets.")
        return super().sizes(context)

    def _for_problem(self, problem: Problem) -> Self:
        if self.subsets is not None:
            return self
        subsets: set[tuple[int, ...]] = set()
        for instance in problem if problem.batch_shape else [problem]:
            if (terms := instance.coefficients()) is None:
                raise TypeError(
                    f"{problem!r} does not list its terms. Give FDA its subsets, or let PADA2 "
                    "learn a structure."
                )
            rows = (row for scopes in terms.scopes() for row in scopes.tolist())
            subsets.update(tuple(sorted(set(row))) for row in rows)
        return self.replace(subsets=sorted(subsets))
