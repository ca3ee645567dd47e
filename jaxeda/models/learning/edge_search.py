"""Growing a Bayesian network greedily under the K2 score: what BOA and hBOA share.

Scores are int32 multiples of `1 / SCALE` nats, so that they add up the same in any batch.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import while_any
from jaxeda.bits import Packed, label_of_largest, materialise
from jaxeda.bits.counting import overlap_counter
from jaxeda.bits.packed import gather
from jaxeda.models.base import Data

SCALE = 256

Structure = TypeVar("Structure")


def split_scorer(points: Packed) -> Callable[[Array, Packed], Array]:
    """Return `gains(child, leaves)`, int32 `[m, n]`: from splitting each leaf on each variable.

    Each of the m `leaves` is a set of points. One in which the variable `child` is 0 in m0 points
    and 1 in m1 scores `ln(m0! m1! / (m0 + m1 + 1)!)`.
    """
    count, table = overlap_counter(points), jnp.asarray(log_factorials(points.size + 1))

    def score(counts: Array) -> Array:
        m0, m1 = counts
        return gather(table, m0) + gather(table, m1) - gather(table, m0 + m1 + 1)

    def gains(child: Array, leaves: Packed) -> Array:
        ones, totals = count(leaves.split_by(points[child]))
        return score(ones) + score(totals - ones) - score(totals)

    return gains


def split_cost(data: Data, penalty: Any) -> Array:
    """Return `penalty` times half of ln M, for M points: the price of one more parameter."""
    price = data.of_count(lambda count: SCALE * np.log(count) / 2)
    return jnp.round(jnp.float32(penalty) * price).astype(jnp.int32)


def log_factorials(largest: int) -> np.ndarray:
    """Return int32 `[largest + 1]`. Large ones wrap round, which their differences undo."""
    logs = np.cumsum(np.log(np.maximum(np.arange(largest + 1), 1)))
    return np.round(SCALE * logs).astype(np.int64).astype(np.int32)


def grow(
    structure: Structure,
    gains: Array,
    extend: Callable[[Structure, Array, Array], tuple[Structure, Array]],
) -> tuple[Structure, Array]:
    """Take the step of largest gain while one is positive and closes no cycle.

    Args:
        structure: has no edges yet.
        gains: int32 `[n, n]`, for making the row's variable depend (further) on the column's.
        extend: `(structure, child, parent)` to the new structure and the child's new gains `[n]`.
            In a run that has finished, `child` is n, and writes there must be dropped.

    Returns:
        The structure, and the variables `[n]` with parents first.
    """
    n = len(gains)
    variables = jnp.arange(n, dtype=jnp.int32)

    def step(carry: tuple[Any, Array, Array, Array]) -> tuple[Any, Array, Array, Array]:
        structure, gains, reaches, _ = carry
        best = jnp.where(reaches, 0, gains).max(1)
        child = label_of_largest(best, variables)
        goes_on, below = gather(best, child) > 0, gather(reaches, child)
        parent = label_of_largest(jnp.where(below, 0, gather(gains, child)), variables)
        child = jnp.where(goes_on, child, n)
        structure, row = extend(structure, child, parent)
        above = materialise(gather(reaches.T, parent) & goes_on)
        gains = gains.at[child].set(jnp.maximum(row, 0), mode="drop")
        return structure, gains, reaches | (above[:, None] & below), goes_on

    start = structure, jnp.maximum(gains, 0), jnp.eye(n, dtype=bool), jnp.bool_(True)
    structure, _, reaches, _ = while_any(lambda carry: carry[3], step, start, stride=16)
    return structure, jnp.argsort(reaches.sum(0)).astype(jnp.int32)


def add_parent(parents: Array, parent: Array) -> tuple[Array, Array]:
    """Put `parent` in the first free slot of `parents` `[k]`, unless it has one. Marks its slot."""
    first_free = jnp.arange(len(parents)) == jnp.sum(parents >= 0)
    slot = (parents == parent) | (first_free & ~jnp.any(parents == parent))
    return jnp.where(slot, parent, parents), slot
