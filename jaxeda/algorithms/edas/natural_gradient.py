"""The independence model, moved along its natural gradient by an Optax optimiser."""

from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks
from jaxeda._core.lockstep import choose
from jaxeda._core.padding import Count, Padded, table_of
from jaxeda._core.pytree import ArrayTree, Pytree, static
from jaxeda._core.score import Score
from jaxeda.algorithms.base import Algorithm, AlgorithmStatus, Sizes
from jaxeda.algorithms.operators.pareto import ranking
from jaxeda.algorithms.state import State, with_starts
from jaxeda.bits import Packed, bernoulli, materialise, unpack
from jaxeda.bits.scored import Scored
from jaxeda.models import Independent, IndependentParams
from jaxeda.spaces import Context

_UNITS = 2**24  # The weights are whole numbers with about this sum, and add up exactly.


class NaturalGradientState(Pytree, tag="gradient-memory"):
    """The points that lead the first generation, if any, and the `optimizer`'s state."""

    starts: Packed | None
    optimizer: ArrayTree


_State = State[IndependentParams, NaturalGradientState]


class NaturalGradient(Algorithm):
    """Information-geometric optimisation of independent bits (Ollivier and others, 2017).

    For probabilities p, the natural gradient of the expected rank weight is `sum w (x - p)`. The
    point of rank r among N gets a weight proportional to `max(0, ln(N / 2 + 1) - ln r)`.

    Args:
        optimizer: from Optax, such as `optax.adam(0.05)`; or a function of the learning rate
            that makes one, such as `optax.adam`. By default `optax.sgd`.
        learning_rate: for such a function, a number or an Optax schedule; by default 0.1. With no
            `optimizer` it is `N sqrt(n) / 7000` for n bits, kept within `[0.1, 1]`.
        population_size: by default 100.
        margin: probabilities are kept within `[margin, 1 - margin]`.

    >>> import jaxeda, optax
    >>> algorithm = NaturalGradient(optax.adam, learning_rate=optax.linear_schedule(0.1, 0.01, 50))
    >>> jaxeda.solve(jaxeda.problems.onemax(30), algorithm, seeds=4).success.tolist()
    [True, True, True, True]
    """

    optimizer: Any = static(default=None)
    _: KW_ONLY
    learning_rate: Any = None
    population_size: int | None = static(default=None)
    margin: float | Array = 0.01

    def __post_init__(self) -> None:
        rate, is_built = self.learning_rate, hasattr(self.optimizer, "update")
        if not (is_built or self.optimizer is None or callable(self.optimizer)):
            raise TypeError(f"optimizer must be one from Optax, got {self.optimizer!r}.")
        if is_built and rate is not None:
            raise ValueError("This optimizer has its own rate: leave learning_rate out.")
        if callable(rate):
            rate = rate if isinstance(rate, jax.tree_util.Partial) else jax.tree_util.Partial(rate)
        elif not is_built and (rate is not None or self.optimizer is not None):
            rate = checks.rate("learning_rate", 0.1 if rate is None else rate)
        self._set(
            learning_rate=rate,
            population_size=checks.optional_integer("population_size", self.population_size),
            margin=self.model.margin,
        )

    @property
    def model(self) -> Independent:
        """The model that `state.params` belongs to."""
        return Independent(margin=self.margin)

    def sizes(self, context: Context) -> Sizes:
        return Sizes(self.population_size or 100)

    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[IndependentParams, NaturalGradientState]:
        p = jnp.full(context.num_bits, 0.5, jnp.float32)
        return IndependentParams(p), NaturalGradientState(starts, self._optimizer(context).init(p))

    def propose(self, key: Array, context: Context, state: _State) -> tuple[Packed, _State]:
        size = context.population_size or self.sizes(context).rows
        points = bernoulli(key, state.params.probabilities, size)
        return with_starts(points, state.memory.starts, state), state

    def learn(self, key: Array, context: Context, state: _State, batch: Scored) -> _State:
        p, weights = state.params.probabilities, rank_weights(batch.score, context.population_size)
        ones = jnp.sum(weights[:, None] * unpack(batch.points), 0, dtype=jnp.int32)
        # Products go to memory, or a compiler might fuse them with a sum, which rounds differently.
        gradient = (ones.astype(p.dtype) - materialise(weights.sum().astype(p.dtype) * p)) / _UNITS
        step, optimizer = self._optimizer(context).update(-gradient, state.memory.optimizer, p)
        params = IndependentParams(self.model.within_margin(p + materialise(step).astype(p.dtype)))
        moved = state.replace(params=params, memory=state.memory.replace(optimizer=optimizer))
        return choose(batch.score.informative.any(), moved, state)

    def status(self, state: _State) -> AlgorithmStatus:
        return AlgorithmStatus(converged=self.model.is_collapsed(state.params))

    def current(self, key: Array, state: _State) -> Array:
        return state.params.probabilities

    def _at_capacity(self, context: Context, capacity: int) -> tuple[Self, Context]:
        size = Padded.of(self.sizes(context).rows, capacity, [weights_by_rank])
        roomy = self.replace(population_size=capacity, learning_rate=self._rate(context))
        return roomy, context.replace(population_size=size)

    def _rate(self, context: Context) -> Any:
        """Convergence takes 1.4 sqrt(n) / rate generations: by default some 10,000 evaluations."""
        default = min(max(self.sizes(context).rows * context.num_bits**0.5 / 7000, 0.1), 1.0)
        return default if self.optimizer is self.learning_rate is None else self.learning_rate

    def _optimizer(self, context: Context) -> Any:
        if hasattr(self.optimizer, "update"):
            return self.optimizer
        import optax  # Slow to import, and needed only here.

        rate = self._rate(context)
        return (self.optimizer or optax.sgd)(rate if callable(rate) else jnp.float32(rate))


def weights_by_rank(size: int) -> np.ndarray:
    """Return int32 `[size]`, in units of 2^-24, the best point's first."""
    weights = np.maximum(0, np.log(size / 2 + 1) - np.log(np.arange(1, size + 1)))
    return np.round(_UNITS * weights / weights.sum()).astype(np.int32)


def rank_weights(score: Score, count: Count | None) -> Array:
    """Return each point's weight. Ties go to the earlier, and the uninformative get 0."""
    size = len(score.valid)
    by_rank = table_of(count or size, weights_by_rank)[:size]
    order = jnp.lexsort([~key for key in reversed(ranking(score))])
    return jnp.where(score.informative, jnp.zeros(size, jnp.int32).at[order].set(by_rank), 0)
