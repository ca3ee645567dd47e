"""`track=g`: a user's function of the state, whose values are logged with the history."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxeda._core.padding import resized
from jaxeda._core.precision import is_x64
from jaxeda._core.pytree import ArrayTree, static
from jaxeda.algorithms import State
from jaxeda.problems.functions.tracing import Traced, check_function
from jaxeda.problems.functions.widening import forgetting_copies

Track = Callable[[State], ArrayTree]


class Tracker(Traced):
    """A `Track` as a program, which gives the leaves of a pytree of this `structure`."""

    structure: Any = static(default=None)

    @classmethod
    def for_state(cls, track: Track, state: State) -> Self:
        """Trace `track` as it is now, on a state of these shapes."""
        check_function("track", track)
        try:  # JAX caches traces by function identity, and these lambdas are new each time.
            if is_x64():  # Captured arrays may have copies in 32 bits, which JAX would reuse.
                forgetting_copies(jax.make_jaxpr(lambda state: track(state))(state))
            traced, value = jax.make_jaxpr(lambda state: track(state), return_shape=True)(state)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                f"JAX cannot trace track ({type(error).__name__}). Write it with jax.numpy and "
                "without Python branches on the state, or apply that code to result.tracked."
            ) from error
        tracker = cls.of(forgetting_copies(traced), is_x64())
        return tracker.replace(structure=jax.tree.structure(value))

    @property
    def shapes(self) -> list[Any]:
        """The shape and dtype of each leaf."""
        return [var.aval for var in self.program.jaxpr.outvars]

    def leaves(self, state: State) -> list[Array]:
        """Apply it to one run's state, less any padding of a stepped program."""
        traced = ClosedJaxpr(self.program.jaxpr, self.captured)
        pairs = zip(jax.tree.leaves(state), traced.in_avals, strict=True)
        values = jaxpr_as_fun(traced)(*(resized(leaf, like.shape) for leaf, like in pairs))
        return list(map(jnp.asarray, values))
