"""The one protocol: an algorithm proposes points and learns from scores. It never evaluates."""

import abc
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.jit import bounded_jit
from jaxeda._core.pytree import Pytree, look_again
from jaxeda._core.score import Score, total_violation
from jaxeda.algorithms.state import Place, Record, State
from jaxeda.bits import Packed, pack, unpack
from jaxeda.bits.scored import Scored
from jaxeda.bits.variables import Variables
from jaxeda.problems import Encoding, Problem

DEFAULT_GENERATIONS = 100


class Algorithm(Pytree, abc.ABC):
    """A frozen pytree of settings: sizes and switches are static, rates are leaves.

    Users call `init`, `ask` and `tell`. A subclass writes their packed forms, `start`, `propose`
    and `learn`.
    """

    _is_exact = False  # Whether its arithmetic gives the same bits, however it is compiled.
    _needs_one_objective = False
    _calls_lapack = False  # Whether its time goes into libraries, and not into compiled loops.

    def init(
        self,
        key: Array,
        num_bits: Any,
        sense: Any = "max",
        dtype: Any = jnp.float32,
        initial_bits: Any = None,
        constrained: bool = False,
    ) -> State:
        """Return the state before the first generation. Evaluates nothing.

        Args:
            key: consumed.
            num_bits: the length of a point, or an `Encoding`. `ask` and `tell` deal in its bits.
            sense: "max" or "min", or a tuple for several objectives.
            dtype: holds the fitness.
            initial_bits: `[k, num_bits]`, or an encoding's points, that lead the first generation.
            constrained: whether points will come with a violation.
        """
        encoding = num_bits if isinstance(num_bits, Encoding) else None
        variables = num_bits if isinstance(num_bits, Variables) else encoding and encoding._layout
        num_bits = variables.num_bits if variables else checks.integer("num_bits", num_bits)
        sense, dtype = fitness_rules.check_senses(sense), fitness_rules.check_dtype(dtype)
        if self._needs_one_objective:
            fitness_rules.require_one(sense, type(self).__name__)
        starts = check_initial_bits(initial_bits, num_bits, encoding)
        self.check_starts(0 if starts is None else len(starts), num_bits)
        constrained = checks.switch("constrained", constrained)
        look_again(self)
        return _init(self, checks.key(key), starts, variables, num_bits, dtype, sense, constrained)

    def ask(self, key: Array, state: State) -> tuple[Array, State]:
        """Return int32 `[rows, num_bits]` to evaluate, and the state. Consumes `key`.

        `rows` never changes: it is `population_size` or `ask_size`. Only the rows marked in the new
        `state.wanted` need evaluating.
        """
        return _ask(self, checks.key(key), check_state(state, self))

    def tell(
        self, key: Array, state: State, bits: Any, fitness: Any, violation: Any = None
    ) -> State:
        """Learn from `bits` `[rows, num_bits]` and their `fitness`. Consumes `key`.

        `fitness` `[rows]` is in the user's own sign, with NaN where it is missing. Rows that are
        not in `state.wanted` are ignored, and not counted. After `init(constrained=True)`,
        `violation` has a number or a row of them for each point, as in `problems.constrain`.
        """
        state = check_state(state, self)
        best, size = state.record.best, self.ask_rows(len(state.best_bits))
        bits = checks.rows("bits", bits, len(state.best_bits))
        fitness, valid = fitness_rules.convert("fitness", fitness, best.fitness.dtype, best.sense)
        if len(bits) != size or fitness.shape != (size, *fitness_rules.value_shape(best.sense)):
            raise ValueError(
                f"tell needs exactly {size} rows and {size} fitness values, with NaN for missing "
                f"ones; got bits of shape {bits.shape} and fitness of shape {fitness.shape}."
            )
        if isinstance(state.memory, Place) and not checks.may_hold(state.memory.has_batch):
            raise ValueError(f"{type(self).__name__}.tell needs the state that ask returned.")
        if (violation is None) != (best.violation is None):
            raise ValueError("tell takes a violation exactly when init had constrained=True.")
        if violation is not None:
            if not checks.is_traced(violation):
                violation = fitness_rules.host_numbers("violation", violation)
            if violation.shape[:1] != (size,):
                raise ValueError(f"Expected {size} violations, got shape {violation.shape}.")
            violation = total_violation(violation.reshape(size, -1))
        return _tell(self, checks.key(key), state, bits, fitness, valid, violation)

    @abc.abstractmethod
    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        """Build the first state around an empty `record`."""

    def propose(self, key: Array, state: State) -> tuple[Packed, State]:
        """Return a batch of points."""
        raise NotImplementedError

    def learn(self, key: Array, state: State, offspring: Scored) -> State:
        """Update `params` and `memory` from a batch. The record already includes it."""
        raise NotImplementedError

    @abc.abstractmethod
    def generation_size(self, num_bits: int) -> int | None:
        """Return the size of a generation's one batch, or None if it takes many."""

    def ask_rows(self, num_bits: int) -> int:
        """Return how many points `propose` gives."""
        return self.generation_size(num_bits) or 1

    def batch_size(self, num_bits: int) -> int:
        """Return the most points that the loop evaluates at once."""
        return self.ask_rows(num_bits)

    def default_evaluations(self, num_bits: int) -> int:
        """Return the budget of a run that is given none."""
        return DEFAULT_GENERATIONS * self.batch_size(num_bits)

    def has_converged(self, state: State) -> Array:
        """Whether no later generation can find anything new."""
        return jnp.bool_(False)

    def is_capped(self, state: State) -> Array:
        """Whether the model has ever reached a limit on its size."""
        return jnp.bool_(False)

    def working_bytes(self, num_bits: int) -> int:
        """Estimate one run's memory: a few packed populations, and their keys."""
        return self.batch_size(num_bits) * (num_bits // 2 + 24)

    def check_starts(self, count: int, num_bits: int) -> None:
        """Refuse more starting points than the first generation holds."""
        if (size := self.generation_size(num_bits)) is not None and count > size:
            raise ValueError(f"initial_bits has {count} rows, more than population_size, {size}.")

    def _next_batch(self, key: Array, state: State) -> tuple[Packed, State]:
        """Do the work of `ask`."""
        return self._propose_legal(key, state)

    def _propose_legal(self, key: Array, state: State) -> tuple[Packed, State]:
        """As `propose`, with no spare code and no subset of the wrong size."""
        points, state = self.propose(key, state)
        return state.record.legal(key, points), state

    def _take_batch(self, key: Array, state: State, batch: Scored) -> State:
        """Do the work of `tell`."""
        return self.learn(key, state.replace(record=state.record.after(batch)), batch)

    def _bound_to(self, problem: Problem) -> Self:
        """Return the algorithm as the loop runs it on `problem`. Most know only its values."""
        return self

    def _for_instance(self, index: Array) -> Self:
        """Having been bound to a stack, return it as bound to one instance."""
        return self

    def _adopt(self, state: State) -> State:
        """Return a state that an earlier release saved in today's form, and any other as it is."""
        return state


def check_algorithm(algorithm: Any) -> Algorithm:
    """Return `algorithm` if it is one, with a single value for each rate."""
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"Expected an algorithm, such as jaxeda.IFCA(), got {algorithm!r}.")
    for name, value in vars(algorithm).items():
        if shape := getattr(value, "shape", ()):
            raise ValueError(f"{name} has shape {shape}: to sweep a rate, put run under jax.vmap.")
    look_again(algorithm)
    return algorithm


def check_state(state: Any, algorithm: Algorithm) -> State:
    """Return `state` if it is that of one run."""
    if not isinstance(state, State):
        raise TypeError(f"Expected the state that init returned, got {type(state).__name__}.")
    if shape := jnp.shape(state.generations):
        raise ValueError(f"Expected one run's state, got a batch of shape {shape}: use jax.vmap.")
    look_again(algorithm)
    return algorithm._adopt(state)


def check_initial_bits(initial_bits: Any, num_bits: int, encoding: Encoding | None) -> Array | None:
    """Return starting points as int32 `[k, num_bits]`, or None if there are none."""
    if initial_bits is None:
        return None
    if encoding is not None:
        initial_bits = encoding._as_bits("initial_bits", initial_bits)
    bits = jnp.atleast_2d(checks.bits("initial_bits", initial_bits, num_bits))
    return checks.rows("initial_bits", bits) if bits.size else None


@functools.partial(jax.jit, static_argnames=("num_bits", "dtype", "sense", "constrained"))
def _init(
    algorithm: Algorithm,
    key: Array,
    starts: Array | None,
    variables: Variables | None,
    num_bits: int,
    dtype: np.dtype,
    sense: Sense,
    constrained: bool,
) -> State:
    record = Record.empty(num_bits, dtype, sense, constrained, variables)
    state = algorithm.start(key, record, None if starts is None else pack(starts))
    return state.replace(rows=algorithm.ask_rows(num_bits))


@bounded_jit
def _ask(algorithm: Algorithm, key: Array, state: State) -> tuple[Array, State]:
    points, after = algorithm._next_batch(key, state)
    return unpack(points), after.replace(rows=points.size)


@bounded_jit
def _tell(algorithm: Algorithm, key: Array, state: State, bits: Array, *told: Any) -> State:
    fitness, valid, violation = told
    score = Score.of(fitness, state.record.best.sense, violation)
    score = score.replace(valid=score.valid & valid.reshape(len(bits), -1).all(1))
    return algorithm._take_batch(key, state, Scored(pack(bits), score)).replace(rows=len(bits))
