"""A problem's coefficients, as an energy to minimise: quadratic, factors, or flows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core import checks


class Energy(NamedTuple):
    """`x' couplings x / 2 + linear' x`: the fitness, up to a constant and its sign.

    `couplings` `[n, n]` is symmetric, with an empty diagonal: SciPy's CSR in float64 or, if the
    problem is traced, a JAX array.
    """

    couplings: Any
    linear: Any

    def shuffled(self, order: Array) -> "Energy":
        """Return the energy of x, if this is that of `x[order]`."""
        couplings, linear = self
        if checks.is_traced(order) and not checks.is_traced(linear):
            couplings, linear = jnp.array(couplings.toarray(), float), jnp.array(linear, float)
        back = (order if checks.is_traced(order) else np.asarray(order)).argsort()
        return Energy(couplings[back][:, back], linear[back])

    def scopes(self) -> list[np.ndarray]:
        """Return the variables `[T, 2]` of the terms that join two."""
        require_host(self.linear)
        return [np.transpose(self.couplings.nonzero())]


class Tables(NamedTuple):
    """Terms of one shape. Term t costs `weights[t] * costs[which[t]][x[scopes[t]]]`.

    Attributes:
        scopes: `[T, k]`, at least one variable each, and none twice.
        which, weights: `[T]`. Weights are positive.
        costs: float64 `[tables, *shape]`. Infinity forbids an entry.
    """

    scopes: np.ndarray
    which: np.ndarray
    weights: np.ndarray
    costs: np.ndarray


class Conjunctions(NamedTuple):
    """Terms on bits, of like lengths. Term t costs `weights[t]` where `x[scopes[t]] == values[t]`.

    A falsified clause is one, and so is a product of bits.

    Attributes:
        scopes, values: `[T, k]`. A term may repeat a variable, but only with the same value.
        weights: float64 `[T]`, of either sign and not 0. Infinity forbids.
    """

    scopes: np.ndarray
    values: np.ndarray
    weights: np.ndarray


class Factors(NamedTuple):
    """A sum of terms, on the host: the fitness, up to a constant and its sign.

    `counts` `[V]` are the variables' numbers of values.
    """

    counts: np.ndarray
    tables: list[Tables]
    conjunctions: list[Conjunctions]

    def shuffled(self, order: Array | np.ndarray) -> "Factors":
        """Return the factors of x, if these are those of `x[order]`."""
        order = require_host(order)
        return Factors(
            self.counts[order.argsort()],
            [terms._replace(scopes=order[terms.scopes]) for terms in self.tables],
            [terms._replace(scopes=order[terms.scopes]) for terms in self.conjunctions],
        )

    def scopes(self) -> list[np.ndarray]:
        """Return the variables `[T, k]` of each group of terms."""
        return [terms.scopes for terms in self.tables + self.conjunctions]


class Flows(NamedTuple):
    """`sum a[i, j] b[p[i], p[j]]` for a permutation p: the fitness, up to its sign.

    Both are `[n, n]`, in the dtype of the fitness: NumPy's arrays, unless the problem is traced.
    """

    a: Any
    b: Any

    def shuffled(self, order: Array | np.ndarray) -> "Flows":
        """Return the flows of p, if these are those of `p[order]`."""
        back = require_host(order).argsort()
        return Flows(self.a[back][:, back], self.b)

    def scopes(self) -> list[np.ndarray]:
        """Return the places `[T, 2]` that have a flow between them."""
        return [np.argwhere(require_host(self.a))]


Coefficients = Energy | Factors | Flows


def require_host(data: Any) -> Any:
    """Return a pytree of a problem's arrays in NumPy, unless they are traced."""
    if checks.has_tracers(data):
        raise ValueError(
            "The terms of a traced problem cannot be read: close over the problem, instead of "
            "passing it through jit or vmap."
        )
    return jax.tree.map(np.asarray, data)
