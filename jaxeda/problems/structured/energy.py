"""The coefficients of a QUBO, a Max-Cut or an Ising model, as one energy over bits to minimise."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks
from jaxeda.problems.base import Problem
from jaxeda.problems.combinators import Shuffled
from jaxeda.problems.structured.quadratic import Ising, Quadratic, Qubo
from jaxeda.problems.structured.terms import Terms

MAX_TRACED_BITS = 2**14


class Energy(NamedTuple):
    """`x' couplings x / 2 + linear' x`: the fitness, up to a constant and its sign.

    `couplings` `[n, n]` is symmetric, with an empty diagonal: SciPy's CSR in float64 or, if the
    problem is traced, a JAX array.
    """

    couplings: Any
    linear: Any


def has_coefficients(problem: Problem) -> bool:
    """Whether `energy_of` can read it."""
    if isinstance(problem, Shuffled):
        return has_coefficients(problem.inner)
    return isinstance(problem, Quadratic)


def energy_of(problem: Any) -> Energy:
    """Return one instance's energy."""
    if isinstance(problem, Shuffled):
        (couplings, linear), order = energy_of(problem.inner), problem.order
        if checks.is_traced(order) and not checks.is_traced(linear):
            couplings, linear = jnp.array(couplings.toarray(), float), jnp.array(linear, float)
        back = (order if checks.is_traced(order) else np.asarray(order)).argsort()
        return Energy(couplings[back][:, back], linear[back])
    n, sign = problem.num_bits, 1 if problem.sense == "min" else -1
    pairs, diagonal = _symmetric(problem.pairs, n + isinstance(problem, Ising))
    if isinstance(problem, Qubo):
        return Energy(sign * pairs, sign * diagonal)
    # An edge is cut by x + y - 2 x y. An Ising bond counts double; a matrix has each edge twice.
    scale = sign * (1 + isinstance(problem, Ising)) / (1 if isinstance(problem.pairs, Terms) else 2)
    return Energy(-2 * scale * pairs[:n, :n], scale * pairs.sum(1)[:n])


def _symmetric(pairs: Any, side: int) -> tuple[Any, Any]:
    """Return a matrix plus its transpose, off the diagonal; and its diagonal."""
    is_list = isinstance(pairs, Terms)
    if any(map(checks.is_traced, jax.tree.leaves(pairs))):
        if side > MAX_TRACED_BITS + 1:
            raise ValueError(
                f"Traced coefficients become a dense matrix, of at most {MAX_TRACED_BITS:,} bits. "
                "Close over the problem instead of passing it through jit or vmap."
            )
        if is_list:
            pairs = jnp.zeros((side, side)).at[*pairs.rows.T].add(pairs.weights.astype(float))
        pairs = pairs.astype(float)
        return jnp.where(jnp.eye(side, dtype=bool), 0, pairs + pairs.T), pairs.diagonal()
    from scipy import sparse  # Slow to import.

    if is_list:
        entries = np.asarray(pairs.weights, np.float64), tuple(np.asarray(pairs.rows).T)
    matrix = sparse.csr_array(entries if is_list else np.asarray(pairs, np.float64), (side, side))
    half = sparse.triu(matrix + matrix.T, 1, "csr")
    return sparse.csr_array(half + half.T), matrix.diagonal()
