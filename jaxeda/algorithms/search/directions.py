"""Where `GOMEA`'s climbers start and what they accept, when there are several objectives.

After Luong, La Poutré and Bosman (2014), the search leans on an archive of the front, and some of
it works at each objective alone. A climber's row settles its part: the first work at one objective
each, every third of the others at a random weighting, and the rest explore from lonely points.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxeda._core.lockstep import choose
from jaxeda._core.score import Score
from jaxeda.algorithms.operators import pareto
from jaxeda.bits import random_words
from jaxeda.bits.sampling import fractions, scramble_word
from jaxeda.bits.scored import Scored


def newcomers(key: Array, front: Scored, random: Scored, generation: Array) -> Scored:
    """Put members of the `front` in place of some `random` points; its ends, every other time."""
    score, rows = front.score, np.arange(random.points.size)
    is_extreme, is_weighted = _parts(len(rows), len(score.objectives))
    labels = jnp.arange(len(rows) * len(score.valid)).reshape(len(rows), -1)
    chances = fractions(random_words(key, labels))
    loneliness = jnp.minimum(pareto.isolation(score, score.valid), 1)
    lonely = jnp.where(score.valid, jnp.log(chances + 1e-9) / loneliness, -jnp.inf).argmax(1)
    ends = jnp.stack([jnp.where(score.valid, gain, 0).argmax() for gain in score.gains()])
    members = front.take(jnp.where(is_extreme, ends[rows % len(ends)], lonely))
    is_member = members.score.valid & ~is_weighted & (~is_extreme | (generation % 2 == 0))
    return members.where(is_member, random)


def judged(old: Score, new: Score, front: Score, generation: Array) -> tuple[Array, Array]:
    """Return which `new` points the climbers accept, and which of those are improvements."""
    count, rows = len(old.objectives), np.arange(len(old.valid))
    is_extreme, is_weighted = _parts(len(rows), count)
    labels = np.arange(len(rows) * count, dtype=np.uint32).reshape(count, -1)
    weights = scramble_word(labels + labels.size * generation.astype(jnp.uint32)) >> 8
    weights = jnp.where(is_extreme, np.arange(count)[:, None] == rows, weights.astype(jnp.float32))
    before, after = (jnp.stack(pareto.scaled(each, front.valid, front)) for each in (old, new))
    gain = jnp.sum(weights * (after - before), 0)

    pairs = list(zip(new.gains(), old.gains(), strict=True))
    no_worse = jnp.stack([a >= b for a, b in pairs]).all(0)
    differs = jnp.stack([a != b for a, b in pairs]).any(0)
    on_front = ~(pareto.covers(front, new) & ~pareto.covers(new, front).T).any(0)
    by_direction = ((gain > 0) | no_worse, (gain > 0) | (no_worse & differs))
    by_front = (no_worse | on_front, (no_worse | on_front) & differs)
    verdict = choose(is_extreme | is_weighted, by_direction, by_front)
    by_violation = ~old.beats(new), new.beats(old)
    return choose(old.feasible & new.feasible, verdict, by_violation)


def are_directed(score: Score) -> np.ndarray:
    """Mark the climbers that have a direction, and so a local optimum to reach."""
    return np.logical_or(*_parts(len(score.valid), len(score.objectives)))


def _parts(rows: int, objectives: int) -> tuple[np.ndarray, np.ndarray]:
    """Mark the climbers that work at one objective, and those that work at a weighting."""
    later = np.arange(rows) - objectives
    return later < 0, (later >= 0) & (later % 3 == 0)
