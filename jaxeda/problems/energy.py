"""The coefficients of a QUBO, a Max-Cut or an Ising model, as one energy over bits to minimise."""

from typing import Any, NamedTuple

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
