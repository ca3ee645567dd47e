"""Control flow that stays cheap under `vmap`.

There, `cond` runs both branches, and `while_loop` copies its whole state on every trip to hold the
runs that have ended. Neither happens if all runs share one condition, which these functions
arrange. The price: the body must leave alone a run that did not ask for it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array, lax

Carry = TypeVar("Carry")


@jax.custom_batching.custom_vmap
def any_run(flag: Array) -> Array:
    """Return whether `flag` is set in any of the runs that are vmapped together."""
    return flag


@any_run.def_vmap
def _any_over_batch(size: int, batched: Any, flag: Array) -> tuple[Array, bool]:
    return any_run(flag.any()), False


def while_any(
    goes_on: Callable[[Carry], Array], body: Callable[[Carry], Carry], carry: Carry
) -> Carry:
    """As `lax.while_loop`, going on in all runs while any of them wants to."""
    return lax.while_loop(lambda carry: any_run(goes_on(carry)), body, carry)
