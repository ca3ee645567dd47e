"""The baseline that uses no model: first-improvement hill climbing with restarts."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.lockstep import choose, while_any
from jaxeda.algorithms.search.meter import Evaluate, Meter, Metered
from jaxeda.algorithms.state import Record, State
from jaxeda.bits import pack, uniform
from jaxeda.bits.scored import Scored


class HillClimber(Metered):
    """Flips one bit at a time, going round them in a random order, and keeps strict improvements.

    A generation is one climb, from a random point to a local optimum. The first starts from the
    best of `initial_bits`, if there are any.

    >>> import jaxeda
    >>> bool(jaxeda.solve(jaxeda.problems.onemax(50), HillClimber()).evaluations[0] <= 51)
    True
    """

    def begin(self, key: Array, record: Record) -> tuple[None, None]:
        return None, None

    def search(
        self, key: Array, state: State, meter: Meter, evaluate: Evaluate
    ) -> tuple[None, None, Meter]:
        n, is_given = len(meter.best_bits), (state.generations == 0) & meter.best.valid
        given = Scored(pack(meter.best_bits[None]), jax.tree.map(jnp.atleast_1d, meter.best))
        meter, random = evaluate(meter, uniform(key, n, 1), ~is_given)
        order = jax.random.permutation(key, n)

        def goes_on(carry: tuple[Array, Array, Meter, Scored]) -> Array:
            return (carry[1] > 0) & (carry[2].left > 0)

        def flip(carry: tuple[Array, Array, Meter, Scored]) -> tuple[Array, Array, Meter, Scored]:
            step, untried, meter, here = carry
            words = here.points.words ^ (jnp.arange(n) == order[step])[:, None].astype(jnp.uint32)
            meter, there = evaluate(meter, here.points.replace(words=words), untried > 0)
            improves = there.score.valid[0] & there.score.beats(here.score)[0]
            untried = jnp.where(improves, n - 1, jnp.maximum(untried - 1, 0))
            return (step + 1) % n, untried, meter, choose(improves, there, here)

        start = jnp.int32(0), jnp.int32(n), meter, choose(is_given, given, random)
        return None, None, while_any(goes_on, flip, start, stride=32)[2]

    def batch_size(self, num_bits: int) -> int:
        return 1
