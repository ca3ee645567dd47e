"""`Auto`: optimal mixing, I-FCA and a quadratic surrogate, taking turns on one budget."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose, when
from jaxeda._core.pytree import Pytree
from jaxeda.algorithms.edas.ifca import IFCA
from jaxeda.algorithms.search import surrogate
from jaxeda.algorithms.search.gomea import GOMEA
from jaxeda.algorithms.search.meter import Evaluate, Meter, Metered, SearchMemory
from jaxeda.algorithms.search.pyramid import Pyramid
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import split_key
from jaxeda.models import Linkage, MarkovNetworkParams
from jaxeda.models.markov_network import anneal

# The portfolio's schedule, in evaluations over the square of the number of bits.
_SURROGATE_FROM, _IFCA_FROM = 0.25, 4
_IFCA_SHARE = 0.75  # Of the evaluations from then on.
_IFCA_BITS = 200  # Its time for an evaluation grows as n^2, so from here its share falls as fast.
_IFCA_PATIENCE = 15  # Generations without a better point before it restarts.
_ANNEALINGS, _CHAINS, _FIRST_SWEEPS = 7, 32, 16
_MOST_UPDATES = 2**17  # Of single bits, in one annealing.
_PORTFOLIO_BITS = range(8, 2049)  # With fewer or more bits, only mixing runs.


class _Transforming(Pytree):
    """I-FCA's own run, since its last restart, and all that it has `spent`, in float32."""

    state: State
    spent: Array


class _Annealing(Pytree):
    """The measured `energy`, and the `stage`: 0 before the test, then the next annealing."""

    energy: MarkovNetworkParams
    stage: Array


class _Portfolio(Pytree):
    pyramid: Pyramid
    transforming: _Transforming | None
    annealing: _Annealing | None


class Auto(Metered):
    """The default: a portfolio with nothing to set, which sees only fitness values.

    A generation is a turn of one of its members. Its strategy may change between releases; for n
    bits it is now:

    - `GOMEA` starts, and takes every turn that the others leave.
    - After n^2 / 4 evaluations, it tests whether the objective is quadratic. If so, it measures the
      coefficients in n^2 / 2 more, anneals that copy, and evaluates the results.
    - After 4 n^2, elitist `IFCA` with restarts gets 3 evaluations in 4; above 200 bits, fewer.

    `state.params` is `GOMEA`'s.

    >>> import jaxeda
    >>> hidden = jaxeda.problems.scramble(jaxeda.problems.onemax(24), 48)
    >>> jaxeda.solve(hidden, Auto(), seeds=4).best_fitness.tolist()
    [24, 24, 24, 24]
    """

    def begin(self, key: Array, record: Record) -> tuple[Linkage, _Portfolio]:
        n, (linkage, pyramid) = len(record.best_bits), GOMEA().begin(key, record)
        if n not in _PORTFOLIO_BITS:
            return linkage, _Portfolio(pyramid, None, None)
        transforming = _Transforming(_ifca(n).start(key, record, None), jnp.float32(0))
        annealing = _Annealing(MarkovNetworkParams.flat(n), jnp.int32(0))
        return linkage, _Portfolio(
            pyramid, transforming, annealing if record.best.violation is None else None
        )

    def search(
        self, key: Array, state: State, meter: Meter, evaluate: Evaluate
    ) -> tuple[Linkage, _Portfolio, Meter]:
        n, own = len(meter.best_bits), state.memory.search
        spent, undecided = state.record.evaluations.to_float(), meter.left > 0

        def take_turn(is_due: Any, turn: Any, held: Any, meter: Meter) -> tuple[Any, Meter]:
            """Give the generation to the first member that is due."""
            nonlocal undecided
            wanted, undecided = undecided & is_due, undecided & ~is_due
            return when(
                wanted, lambda c: turn(key, c[0], c[1].paused(wanted), evaluate), (held, meter)
            )

        def mix(key: Array, held: Any, meter: Meter, evaluate: Evaluate) -> tuple[Any, Meter]:
            inner = State(held[0], state.record, SearchMemory(None, held[1]))
            linkage, pyramid, meter = GOMEA().search(key, inner, meter, evaluate)
            return (linkage, pyramid), meter

        annealing, transforming = own.annealing, own.transforming
        if annealing is not None:
            stage = annealing.stage
            due_from = n**2 * jnp.where(stage < 4, _SURROGATE_FROM, stage.astype(jnp.float32) - 2)
            is_due = (stage <= _ANNEALINGS) & (spent >= due_from) & meter.best.valid
            annealing, meter = take_turn(is_due, _anneal, annealing, meter)
        if transforming is not None:
            share = _IFCA_SHARE * min(1, (_IFCA_BITS / n) ** 2)
            is_due = transforming.spent <= share * (spent - _IFCA_FROM * n**2)
            transforming, meter = take_turn(is_due, _transform, transforming, meter)
        (linkage, pyramid), meter = take_turn(
            jnp.bool_(True), mix, (state.params, own.pyramid), meter
        )
        return linkage, _Portfolio(pyramid, transforming, annealing), meter

    def batch_size(self, num_bits: int) -> int:
        return (_ifca(num_bits) if num_bits in _PORTFOLIO_BITS else GOMEA()).batch_size(num_bits)

    def working_bytes(self, num_bits: int) -> int:
        others = _ifca(num_bits).working_bytes(num_bits) + 16 * num_bits**2
        return GOMEA().working_bytes(num_bits) + others * (num_bits in _PORTFOLIO_BITS)


def _ifca(n: int) -> IFCA:
    return IFCA(
        population_size=40 * n, num_selected=10 * n, max_maps=2 * n, elitist=True, distinct=True
    )


def _transform(
    key: Array, own: _Transforming, meter: Meter, evaluate: Evaluate
) -> tuple[_Transforming, Meter]:
    """Run a generation of I-FCA, and restart it if it has stalled."""
    ifca, (ask_key, tell_key), before = (
        _ifca(len(meter.best_bits)),
        split_key(key),
        meter.spent,
    )
    points, state = ifca.propose(ask_key, own.state)
    meter, offspring = evaluate(meter, points, jnp.bool_(True))
    state = ifca.absorb(tell_key, state, offspring)
    stalled = state.generations - state.record.generation_of_best > _IFCA_PATIENCE
    fresh = ifca.start(key, state.record.cleared(), None)
    return _Transforming(
        choose(stalled, fresh, state), own.spent + (meter.spent - before).astype(jnp.float32)
    ), meter


def _anneal(
    key: Array, own: _Annealing, meter: Meter, evaluate: Evaluate
) -> tuple[_Annealing, Meter]:
    """Test and measure the objective or, later, anneal its copy for twice as long as last time."""

    def learn(carry: tuple[_Annealing, Meter]) -> tuple[_Annealing, Meter]:
        meter, passed = surrogate.is_quadratic(key, carry[1].paused(own.stage == 0), evaluate)
        meter, energy = surrogate.measure(meter.paused(passed), evaluate)
        return _Annealing(energy, jnp.where(passed, own.stage + 1, _ANNEALINGS + 1)), meter

    def sample(carry: tuple[_Annealing, Meter]) -> tuple[_Annealing, Meter]:
        meter = carry[1].paused(own.stage > 0)
        sweeps = jnp.minimum(
            (_FIRST_SWEEPS << own.stage) // 2, _MOST_UPDATES // len(meter.best_bits)
        )
        sweeps = jnp.where(meter.left > 0, sweeps, 0)
        points = anneal(key, own.energy, _CHAINS, sweeps, 0.7, 0.1, quenches=2)
        return own.replace(stage=own.stage + 1), evaluate(meter, points, jnp.bool_(True))[0]

    is_active = meter.left > 0
    learned = when(is_active & (own.stage == 0), learn, (own, meter))
    return when(is_active & (own.stage > 0), sample, learned)
