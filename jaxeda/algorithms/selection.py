"""Selection: which evaluated points the model is fitted to."""

from jaxeda.bits import find_duplicates, largest
from jaxeda.problems.scored import Scored


def truncate(pool: Scored, count: int, distinct: bool) -> Scored:
    """Keep the best `count`, with ties going to the earlier.

    Invalid points rank last. If `distinct`, repeats of an earlier point rank just above them.
    """
    keys, valid = pool.score.keys(), pool.score.valid
    if distinct:
        keys.insert(0, valid & ~find_duplicates(pool.points, valid))
    return pool.take(largest(keys, count))
