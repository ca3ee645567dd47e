"""What the loop asks of an algorithm, and ask and tell for those that work in whole generations."""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Sense
from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score, total_violation
from jaxeda.algorithms.state import Info, Record, State
from jaxeda.bits import Packed, pack, split_key, unpack
from jaxeda.bits.scored import Scored
from jaxeda.problems import Problem

DEFAULT_GENERATIONS = 100


class Allowance(NamedTuple):
    """What a generation may spend, and whether a best point ends the run.

    `evaluations`, int32, is 0 in a run that has ended while others in its batch go on.
    """

    evaluations: Array
    is_reached: Callable[[Score], Array]


class Algorithm(Pytree, abc.ABC):
    """A frozen pytree of settings: sizes and switches are static, rates are leaves."""

    def init(
        self,
        key: Array,
        num_bits: int,
        sense: Sense = "max",
        dtype: Any = jnp.float32,
        initial_bits: Any = None,
        constrained: bool = False,
    ) -> State:
        """Return the state before the first generation. Evaluates nothing.

        Args:
            key: consumed.
            num_bits: the length of a point.
            sense: "max" or "min".
            dtype: holds the fitness.
            initial_bits: `[k, num_bits]` points that lead the first generation.
            constrained: whether points will come with a violation.
        """
        num_bits = checks.integer("num_bits", num_bits)
        sense, dtype = fitness_rules.check_sense(sense), fitness_rules.check_dtype(dtype)
        starts = check_initial_bits(initial_bits, num_bits)
        self.check_starts(0 if starts is None else len(starts), num_bits)
        constrained = checks.switch("constrained", constrained)
        return _init(self, checks.key(key), starts, num_bits, dtype, sense, constrained)

    def check_starts(self, count: int, num_bits: int) -> None:
        """Refuse more starting points than the first generation holds."""
        if (size := self.generation_size(num_bits)) is not None and count > size:
            raise ValueError(f"initial_bits has {count} rows, more than population_size, {size}.")

    @abc.abstractmethod
    def start(self, key: Array, record: Record, starts: Packed | None) -> State:
        """Build the first state around an empty `record`."""

    @abc.abstractmethod
    def advance(
        self, key: Array, state: State, problem: Problem, allowance: Allowance
    ) -> tuple[State, Info]:
        """Run one generation. The loop allows at least `generation_size` evaluations, or none."""

    @abc.abstractmethod
    def generation_size(self, num_bits: int) -> int | None:
        """Return the evaluations that one generation takes, or None if that varies."""

    @abc.abstractmethod
    def batch_size(self, num_bits: int) -> int:
        """Return the most points that are evaluated at once."""

    @abc.abstractmethod
    def default_evaluations(self, num_bits: int) -> int:
        """Return the budget of a run that is given none."""

    @abc.abstractmethod
    def has_converged(self, state: State) -> Array:
        """Whether no later generation can find anything new."""

    def is_capped(self, state: State) -> Array:
        """Whether the model has ever reached a limit on its size."""
        return jnp.bool_(False)

    def working_bytes(self, num_bits: int) -> int:
        """Estimate one run's memory: a few packed populations, and their keys."""
        return self.batch_size(num_bits) * (num_bits // 2 + 24)


class AskTell(Algorithm):
    """An algorithm that proposes a whole population and then learns from its fitness."""

    @abc.abstractmethod
    def generation_size(self, num_bits: int) -> int:
        """Return the size of the population."""

    def batch_size(self, num_bits: int) -> int:
        return self.generation_size(num_bits)

    def default_evaluations(self, num_bits: int) -> int:
        return DEFAULT_GENERATIONS * self.generation_size(num_bits)

    @abc.abstractmethod
    def propose(self, key: Array, state: State) -> tuple[Packed, State]:
        """As `ask`, giving packed points."""

    @abc.abstractmethod
    def learn(self, key: Array, state: State, offspring: Scored) -> State:
        """Update `params` and `memory`. The record already includes `offspring`."""

    def advance(
        self, key: Array, state: State, problem: Problem, allowance: Allowance
    ) -> tuple[State, Info]:
        ask_key, tell_key = split_key(key)
        points, state = self.propose(ask_key, state)
        offspring = problem.assess(key, points, allowance.evaluations > 0)
        state = self.absorb(tell_key, state, offspring)
        return state, state.record.info(offspring.score)

    def ask(self, key: Array, state: State) -> tuple[Array, State]:
        """Return int32 `[population_size, num_bits]` to evaluate, and the state. Consumes `key`."""
        return _ask(self, checks.key(key), check_state(state))

    def tell(
        self, key: Array, state: State, bits: Any, fitness: Any, violation: Any = None
    ) -> State:
        """Learn from `bits` `[population_size, num_bits]` and their `fitness`. Consumes `key`.

        `fitness` `[population_size]` is in the user's own sign, with NaN where it is missing.
        After `init(constrained=True)`, `violation` has a number or a row of them for each point,
        as in `problems.constrain`.
        """
        record = check_state(state).record
        size = self.generation_size(len(record.best_bits))
        bits = checks.rows("bits", bits, len(record.best_bits))
        fitness, valid = fitness_rules.convert(
            "fitness", fitness, record.best.fitness.dtype, record.best.sense
        )
        if len(bits) != size or fitness.shape != (size,):
            raise ValueError(
                f"tell needs exactly {size} rows and {size} fitness values, with NaN for missing "
                f"ones; got bits of shape {bits.shape} and fitness of shape {fitness.shape}."
            )
        if (violation is None) != (record.best.violation is None):
            raise ValueError("tell takes a violation exactly when init had constrained=True.")
        if violation is not None:
            if not checks.is_traced(violation):
                violation = fitness_rules.host_numbers("violation", violation)
            if violation.shape[:1] != (size,):
                raise ValueError(f"Expected {size} violations, got shape {violation.shape}.")
            violation = total_violation(violation.reshape(size, -1))
        score = Score(fitness, valid, violation, record.best.sense)
        return _tell(self, checks.key(key), state, bits, score)

    def absorb(self, key: Array, state: State, offspring: Scored) -> State:
        """As `tell`, on evaluated points."""
        return self.learn(key, state.replace(record=state.record.after(offspring)), offspring)


def check_algorithm(algorithm: Any) -> Algorithm:
    """Return `algorithm` if it is one, with a single value for each rate."""
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"Expected an algorithm, such as jaxeda.IFCA(), got {algorithm!r}.")
    for name, value in vars(algorithm).items():
        if shape := getattr(value, "shape", ()):
            raise ValueError(f"{name} has shape {shape}: to sweep a rate, put run under jax.vmap.")
    return algorithm


def check_state(state: Any) -> State:
    """Return `state` if it is that of one run."""
    if not isinstance(state, State):
        raise TypeError(f"Expected the state that init returned, got {type(state).__name__}.")
    if shape := state.best_fitness.shape:
        raise ValueError(f"Expected one run's state, got a batch of shape {shape}: use jax.vmap.")
    return state


def check_initial_bits(initial_bits: Any, num_bits: int) -> Array | None:
    """Return starting points as int32 `[k, num_bits]`, or None if there are none."""
    if initial_bits is None:
        return None
    bits = jnp.atleast_2d(checks.bits("initial_bits", initial_bits, num_bits))
    return checks.rows("initial_bits", bits) if bits.size else None


@functools.partial(jax.jit, static_argnames=("num_bits", "dtype", "sense", "constrained"))
def _init(
    algorithm: Algorithm,
    key: Array,
    starts: Array | None,
    num_bits: int,
    dtype: np.dtype,
    sense: Sense,
    constrained: bool,
) -> State:
    record = Record.empty(num_bits, dtype, sense, constrained)
    return algorithm.start(key, record, None if starts is None else pack(starts))


@jax.jit
def _ask(algorithm: AskTell, key: Array, state: State) -> tuple[Array, State]:
    points, state = algorithm.propose(key, state)
    return unpack(points), state


@jax.jit
def _tell(algorithm: AskTell, key: Array, state: State, bits: Array, score: Score) -> State:
    score = score.replace(valid=score.valid & fitness_rules.is_valid(score.fitness, score.sense))
    return algorithm.absorb(key, state, Scored(pack(bits), score))
