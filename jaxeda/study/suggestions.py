"""`SurrogateSearch`'s next points, given a whole table of measurements on the host.

The model and the choice are that algorithm's. The window is not: a run forgets for good as it goes,
whereas this one is larger, and is picked anew from the table for each batch.
"""

import functools
import itertools
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array

from jaxeda._core.jit import bounded_jit
from jaxeda.algorithms.search.surrogate.suggest import MOST_TRIES, Domain, prior, suggest, tune
from jaxeda.algorithms.search.surrogate.window import RANDOM_POINTS, Window
from jaxeda.models.gaussian_process import Kernel
from jaxeda.problems import from_python
from jaxeda.spaces import Space, product_space
from jaxeda.spaces.encoding import ArrayEncoding
from jaxeda.study.evidence import Evidence, Violations

_BATCH, _TUNING_STEPS = 32, 40
_MOST_TUNED = 256  # Rows. More cost their cube in every step, and move the kernel little.


def suggestions(
    seed: list[int],
    space: Space,
    known: Evidence,
    count: int,
    violations: Violations | None = None,
    fixed: np.ndarray | None = None,
) -> np.ndarray:
    """Return `[count, V]`, or fewer if no more are found: distinct points that are not `known`.

    They have no `violations`, and share the positions `[V]` that are `fixed` at 0 or more.
    """
    rng, before = np.random.default_rng(seed), len(known.positions)
    fixed = np.full(len(space.counts), -1, np.int32) if fixed is None else fixed
    taken = {row.tobytes() for row in known.positions}
    rule = None
    if violations:
        rule = from_python(np.sum, ArrayEncoding(space), batched=True, violation=violations)
    domain, kernels = Domain(space, rule and rule.for_program(), fixed), None

    def is_allowed(row: np.ndarray) -> bool:
        return row.tobytes() not in taken and not (violations and violations(row[None])[0] > 0)

    most_listed = max(2 * (len(taken) + count), MOST_TRIES if rule else 0)
    spares = _random_points(rng, space, fixed, most_listed)
    while (wanted := min(_BATCH, before + count - len(known.positions))) > 0:
        chosen: list[np.ndarray] = []
        if rule or known.num_informative >= RANDOM_POINTS:  # Random points need no program.
            kernels = kernels or tuned_kernels(domain, known, violations)
            key = jax.random.key(int(rng.integers(2**31)))
            window = known.window(violations)
            rows, found = jax.device_get(_next_batch(key, domain, window, kernels, wanted))
            if rule:
                rule.host_objectives[0].raise_screening_error()
            chosen = list(rows[:found])
        new = []
        # The window may not hold the whole table, and the program lists no small space.
        for row in itertools.chain(chosen, itertools.islice(spares, MOST_TRIES + 2 * len(taken))):
            if is_allowed(row):
                taken.add(row.tobytes())
                new.append(row)
                if len(new) == wanted:
                    break
        known = known.with_pending(np.array(new, np.int32).reshape(-1, len(fixed)))
        if len(new) < wanted:
            break
    return known.positions[before:]


def tuned_kernels(domain: Domain, known: Evidence, violations: Violations | None = None) -> Kernel:
    """Return each model's kernel, tuned from the prior."""
    return _tuned_kernels(domain, known.thinned(_MOST_TUNED).window(violations))


@functools.partial(bounded_jit, effort=1)
def _tuned_kernels(domain: Domain, window: Window) -> Kernel:
    start = prior(domain.space, len(window.score.objectives))
    return tune(domain, window, start, _TUNING_STEPS).kernel


@functools.partial(bounded_jit, effort=1)
def _next_batch(
    key: Array, domain: Domain, window: Window, kernels: Kernel, count: int
) -> tuple[Array, Array]:
    return suggest(key, domain, window, kernels, _BATCH, count)


def free_part(space: Space, fixed: np.ndarray) -> Space:
    """Return the space in which the `fixed` variables have just one value."""
    counts = np.where(fixed < 0, space.counts, 1).tolist()
    return space if fixed.max() < 0 else product_space(counts)


def _random_points(
    rng: np.random.Generator, space: Space, fixed: np.ndarray, most_listed: int
) -> Iterator[np.ndarray]:
    """Yield random points: in a small space each just once, so that the last are found."""
    free, pinned = free_part(space, fixed), np.maximum(fixed, 0)
    if free.num_points == 1:  # It has no bits to list.
        yield pinned
    elif free.num_points <= most_listed:
        yield from pinned + free.positions(rng.permutation(free.listing()).astype(np.int32))
    else:
        yield from (pinned + free.random_point(rng) for _ in itertools.count())
