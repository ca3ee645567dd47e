"""The work of `ask` and `tell`: the path of a batch, in two halves, with users' arrays between."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.jit import bounded_jit
from jaxeda._core.lockstep import choose, run_by_run, while_any
from jaxeda._core.pytree import ArrayTree
from jaxeda._core.score import Score, total_violation
from jaxeda.algorithms import batches
from jaxeda.algorithms.state import State
from jaxeda.algorithms.turns import take_turn
from jaxeda.bits import Packed, pack, unpack
from jaxeda.bits.sampling import advance_key
from jaxeda.bits.scored import Gradients, Scored

if TYPE_CHECKING:
    from jaxeda.algorithms.base import Algorithm

Search = tuple[Packed, Array]
"""A batch, and whether the run is still looking for one with a wanted row."""


@bounded_jit
def ask(key: Array, algorithm: "Algorithm", state: State) -> tuple[Array, State]:
    """Return the next batch, as int32 `[rows, num_bits]`, and the state."""
    context = state.context
    if algorithm.is_phased:
        points, state = _next_wanted_batch(key, algorithm, state)
    else:
        prepare_key = advance_key(key, jnp.uint32(1))
        state = batches.prepare(prepare_key, algorithm, context, state, jnp.bool_(True))
        points, state = batches.propose(key, algorithm, context, state)
    return unpack(points), state.replace(rows=points.size)


def _next_wanted_batch(key: Array, algorithm: "Algorithm", state: State) -> tuple[Packed, State]:
    """Prepare and propose until some row is wanted, skipping the batches that have none."""
    context = state.context
    empty = context.empty_batch(algorithm.sizes(context).rows)

    def attempt(
        member: "Algorithm", active: Array, state: State, search: Search
    ) -> tuple[State, Search]:
        member = _with_rows(member, state, empty.points.size)
        state = _prepare(active & ~state.memory.has_batch, state, key, member)
        points, asked = batches.propose(key, member, context, state)
        skipped, has_batch = asked, active & state.memory.has_batch
        if asked.memory.marked is not None:  # A list of points always wants its next one.
            skipped = batches.learn(key, member, context, asked, empty.replace(points=points))
        is_wanted = asked.memory.wanted(points.size).any()
        state = choose(has_batch, choose(is_wanted, asked, skipped), state)
        return state, choose(active, (points, ~(has_batch & is_wanted)), search)

    def next_attempt(carry: tuple[State, Search]) -> tuple[State, Search]:
        return take_turn(algorithm, context, attempt, carry[1][1], *carry)

    first = state, (empty.points, jnp.bool_(True))
    state, (points, _) = while_any(lambda carry: carry[1][1], next_attempt, first)
    return points, state


@run_by_run
def _prepare(is_due: Array, state: State, key: Array, member: "Algorithm") -> State:
    """Vmapped runs cannot wait for one another here, so at most batches some run's phase ends."""
    key = advance_key(key, state.record.evaluations.low)
    return batches.prepare(key, member, state.context, state, is_due)


def check_told(
    algorithm: "Algorithm",
    state: State,
    bits: ArrayLike,
    fitness: ArrayLike,
    violation: ArrayLike | None,
) -> tuple[Array, Array, Array, Array | None]:
    """Return a user's bits, their fitness in the run's dtype, its validity, and any violation."""
    context = state.context
    size, points = algorithm.sizes(context).rows, checks.rows("bits", bits, context.num_bits)
    values, valid = fitness_rules.convert("fitness", fitness, context.dtype, context.sense)
    if len(points) != size or values.shape != (size, *fitness_rules.value_shape(context.sense)):
        raise ValueError(
            f"tell needs exactly {size} rows and {size} fitness values, with NaN for missing "
            f"ones; got bits of shape {points.shape} and fitness of shape {values.shape}."
        )
    is_rounded = not isinstance(fitness, Array | np.ndarray) or fitness.dtype != context.dtype
    may_tie = is_rounded and not checks.has_tracers((state, fitness))
    if may_tie and state.evaluations < fitness_rules.FIRST_VALUES:  # Reading it waits for a device.
        fitness_rules.refuse_ties("fitness", fitness, context.dtype)
    if algorithm.is_phased and not checks.may_hold(state.memory.has_batch):
        raise ValueError(f"{type(algorithm).__name__}.tell needs the state that ask returned.")
    if (violation is not None) != context.constrained:
        raise ValueError("tell takes a violation exactly when init had constrained=True.")
    if violation is None:
        return points, values, valid, None
    amounts = fitness_rules.real_numbers("violation", violation)
    if amounts.shape[:1] != (size,):
        raise ValueError(f"Expected {size} violations, got shape {amounts.shape}.")
    return points, values, valid, total_violation(amounts.reshape(size, -1))


def check_gradients(
    algorithm: "Algorithm", state: State, fitness: ArrayTree, violation: ArrayTree
) -> Gradients | None:
    """Return a user's gradients in the coordinates of the relaxation, if they are to be read."""
    if not algorithm.reads_gradients:
        return None
    if fitness is None:
        raise ValueError(f"{type(algorithm).__name__}.tell needs gradient=, one for each row.")
    rows, (length, width) = algorithm.sizes(state.context).rows, state.space.relaxation.shape

    def relaxed(name: str, tree: ArrayTree) -> Array:
        leaves = [fitness_rules.real_numbers(name, leaf) for leaf in jax.tree.leaves(tree)]
        if isinstance(tree, dict) and len(tree) == length > 1:  # JAX has sorted its names.
            raise TypeError(f"Give {name} as an array, with the variables in the encoding's order.")
        if leaves and all(leaf.shape[:1] == (rows,) for leaf in leaves):
            flat = jnp.concatenate([jnp.float32(leaf).reshape(rows, -1) for leaf in leaves], 1)
            if state.space.is_binary and [x.shape for x in leaves] == [(rows, length, 2)]:
                flat = flat[:, 1::2] - flat[:, ::2]
            if flat.shape[1] == length * width:
                return flat.reshape(rows, length, width)
        raise ValueError(
            f"{name} must have {rows} rows of {length * width} numbers, "
            f"got the shapes {[leaf.shape for leaf in leaves]}."
        )

    own = None if violation is None else relaxed("violation_gradient", violation)
    return Gradients(relaxed("gradient", fitness), own)


@bounded_jit
def tell(
    key: Array,
    algorithm: "Algorithm",
    state: State,
    bits: Array,
    fitness: Array,
    valid: Array,
    violation: Array | None,
    gradients: Gradients | None,
) -> State:
    """Return the state after the batch that `check_told` and `check_gradients` gave."""
    context, rows = state.context, len(bits)
    score = Score.of(fitness, context.sense, violation)
    score = score.replace(valid=score.valid & valid.reshape(rows, -1).all(1))
    batch = Scored(pack(bits), score, gradients)

    def absorb(member: "Algorithm", active: Array, state: State, _: None) -> tuple[State, None]:
        told = batches.absorb(key, _with_rows(member, state, rows), context, state, batch)
        return choose(active, told, state), None

    return take_turn(algorithm, context, absorb, jnp.bool_(True), state, None)[0].replace(rows=rows)


def _with_rows(member: "Algorithm", state: State, rows: int) -> "Algorithm":
    """Give a portfolio's later members the first one's size of batch, since `ask` has only one."""
    return member if member.sizes(state.context).rows == rows else member.replace(ask_size=rows)
