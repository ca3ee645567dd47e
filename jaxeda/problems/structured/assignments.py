"""The quadratic assignment problem."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks, fitness_rules
from jaxeda._core.precision import as_leaf
from jaxeda.bits import Packed
from jaxeda.bits.packed import gather
from jaxeda.problems.base import Problem
from jaxeda.problems.energy import Flows
from jaxeda.problems.structured.graphs import check_square
from jaxeda.problems.structured.rounding import Summed, summed_fields
from jaxeda.problems.structured.terms import finite, summable
from jaxeda.spaces import Encoding

_AT_ONCE = 2**20  # Products.


class Assignment(Summed, tag="Assignment"):
    """See `assignment`. `a` and `b` are `[n, n]`."""

    a: Array
    b: Array

    def score(self, points: Packed) -> Array:
        def cost(order: Array) -> Array:
            terms = self.a * gather(gather(self.b, order).T, order).T
            return terms.sum(1, self.dtype).sum(dtype=self.dtype)  # By rows, it rounds less.

        size = min(points.size, max(1, _AT_ONCE // self.a.size))
        return lax.map(cost, self.space.read(points), batch_size=size)

    def coefficients(self) -> Flows:
        a, b = (x if checks.is_traced(x) else np.asarray(x) for x in (self.a, self.b))
        return Flows(a if self.sense == "min" else -a, b)

    def working_bytes(self, size: int) -> int:
        return 8 * size * self.num_bits + 16 * max(_AT_ONCE, self.a.size)


def assignment(
    a: Any, b: Any, *, optimum: float | None = None, tolerance: float | None = None
) -> Problem:
    """Minimise `sum a[i, j] b[p[i], p[j]]` over the permutations p, as SciPy and QAPLIB have it.

    If `a` holds the flows between facilities and `b` the distances between locations, `p[i]` is the
    location of facility i. Whole numbers are summed exactly.

    Args:
        a, b: square matrices of one size, which may be traced. They need not be symmetric.
        optimum, tolerance: as in `qubo`.

    >>> assignment([[0, 1], [0, 0]], [[0, 5], [7, 0]]).evaluate([[0, 1], [1, 0]]).tolist()
    [5, 7]
    """
    a, b = _matrix("a", a), _matrix("b", b)
    if a.shape != b.shape:
        raise ValueError(f"a and b must have one size, got shapes {a.shape} and {b.shape}.")
    space = Encoding.permutation(len(a))
    if checks.has_tracers((a, b)):
        kind = float if any(fitness_rules.is_float(x.dtype) for x in (a, b)) else int
        a, b = jnp.asarray(a, kind), jnp.asarray(b, kind)
        terms = (a * b).ravel()
    else:
        terms = _largest_terms(a, b)
    with jax.ensure_compile_time_eval():  # Under jit too, the host can then read them.
        matrices = as_leaf(a, terms.dtype), as_leaf(b, terms.dtype)
    return Assignment(*matrices, **summed_fields(space, "min", terms, optimum, tolerance))


def _matrix(name: str, given: Any) -> Any:
    given = given.toarray() if hasattr(given, "toarray") else given
    matrix = given if checks.is_traced(given) else finite(name, given)
    check_square(matrix)
    return matrix


def _largest_terms(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return `[n * n]` products whose sum no cost exceeds in size, in the dtype of the fitness.

    They pair the entries by rank. No difference between two costs exceeds that sum either.
    """
    first, second = (np.sort(np.abs(x.astype(np.float64)), None) for x in (a, b))
    terms = first * second * (1 + (min(a.min(), b.min()) < 0))
    if np.any(first % 1) or np.any(second % 1):
        return finite("The products of a and b", terms)
    is_float = "f" in (a.dtype.kind, b.dtype.kind)  # Such whole numbers may pass 64 bits.
    return summable("The products of a and b", terms if is_float else terms.astype(object))
