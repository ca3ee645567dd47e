"""Directing a skeleton's edges into a polytree, after Rebane and Pearl.

`links` `[n]` is the skeleton: edge v joins variable v to `links[v]`, nearer the root, whose own
link is -1. Of the 2n arcs, arc v runs along edge v towards the root, and arc n + v away from it.
`max_parents` is one number, or `[n]`.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda.bits import materialise, random_words
from jaxeda.bits.fusion import unrolled_scan
from jaxeda.bits.packed import gather

NEVER = np.int32(2**31 - 1)


def orient_colliders(links: Array, costs: Array, max_parents: int | Array) -> Array:
    """Orient X - Z - Y as X -> Z <- Y, in the order of `costs[X, Y]`. Returns bool `[2n]`.

    A pair is skipped if its cost is `NEVER`, or if it would reverse an arc or pass `max_parents`.
    In a round, every Z takes its cheapest pair unless a cheaper one could still reverse an arc of
    it. That gives what one pair at a time would, in a few rounds.
    """
    tails, heads = _ends(links)
    arcs = jnp.arange(len(heads), dtype=jnp.int32)
    meet = (heads[:, None] == heads) & (arcs[:, None] != arcs)
    by_arc = materialise(gather(materialise(costs), tails).T)
    costs = jnp.where(meet, gather(by_arc, tails), NEVER)

    def least_at_head(values: Array) -> Array:
        return gather(jnp.full_like(links, NEVER).at[heads].min(values), heads)

    def take_pairs(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        chosen, _ = carry
        capacity = jnp.minimum(gather(max_parents - count_parents(links, chosen), heads), 2)
        need = jnp.where(_reverse(chosen) | (heads == tails), 3, 1 - chosen.astype(jnp.int32))

        def if_allowed(cost: Array, others_need: Array) -> Array:
            needed = need + others_need
            return jnp.where((needed > 0) & (needed <= capacity), cost, NEVER)

        best = if_allowed(costs, need[:, None]).min(0)
        cheapest = least_at_head(best)
        first = least_at_head(jnp.where(best == cheapest, arcs, NEVER))
        with_first = if_allowed(costs[arcs, first], gather(need, first))
        second = least_at_head(jnp.where(with_first == cheapest, arcs, NEVER))
        pair = (cheapest < NEVER) & ((arcs == first) | (arcs == second))
        safe = (cheapest < _reverse(best)) | ((cheapest == _reverse(best)) & (heads < tails))
        waits = least_at_head(jnp.where(pair & ~safe, 0, NEVER)) == 0
        return chosen | (pair & ~waits), pair.any()

    start = jnp.zeros(len(arcs), bool), jnp.bool_(True)
    return lax.while_loop(lambda carry: carry[1], take_pairs, start)[0]


def orient_rest(key: Array, links: Array, chosen: Array, max_parents: int | Array) -> Array:
    """Direct the other edges at random, with the fewest new meetings of heads. Returns `[2n]`.

    Each piece of undirected edges points away from a random one of its variables with the most
    parents. An arc that would pass `max_parents` is dropped.
    """
    n, (_, heads) = len(links), _ends(links)
    variables, num_parents = jnp.arange(n, dtype=jnp.int32), count_parents(links, chosen)
    free = (links >= 0) & ~chosen[:n] & ~chosen[n:]
    tie_breaks = (random_words(key, variables) % (2**26 // n)).astype(jnp.int32)
    claims = (num_parents << 26) + tie_breaks * n + variables

    def double(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        below, above = carry
        return (below.at[above].max(below), gather(above, above)), None

    start = claims, jnp.where(free, links, variables)
    (below, top), _ = unrolled_scan(double, start, length=n.bit_length(), scatters=True)
    source_is_below = below == gather(below, top)
    new = jnp.concatenate([free & source_is_below, free & ~source_is_below])
    return chosen | (new & gather(num_parents < max_parents, heads))


def list_parents(links: Array, chosen: Array, width: int) -> Array:
    """Return int32 `[n, width]`: the tails of each variable's arcs, ascending, then -1."""
    tails, heads = _ends(links)

    def next_parent(last: Array, _: None) -> tuple[Array, Array]:
        later = jnp.where(chosen & (tails > gather(last, heads)), tails, NEVER)
        parent = jnp.full_like(links, NEVER).at[heads].min(later)
        return parent, jnp.where(parent < NEVER, parent, -1)

    return unrolled_scan(next_parent, jnp.full_like(links, -1), None, width, scatters=True)[1].T


def count_parents(links: Array, chosen: Array) -> Array:
    """Return int32 `[n]`: how many of the `chosen` arcs end at each variable."""
    return jnp.zeros_like(links).at[_ends(links)[1]].add(chosen.astype(jnp.int32))


def ancestral_order(links: Array, chosen: Array) -> Array:
    """Return the variables `[n]` with parents first: sorted by a level that each arc raises."""
    n, (_, heads) = len(links), _ends(links)

    def double(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        level, above = carry
        return (level + gather(level, above), gather(above, above)), None

    rise = chosen[n:].astype(jnp.int32) - chosen[:n]
    (level, _), _ = unrolled_scan(double, (rise, heads[:n]), length=n.bit_length())
    return jnp.argsort(level).astype(jnp.int32)


def _ends(links: Array) -> tuple[Array, Array]:
    """Return the tails and the heads `[2n]` of the arcs. The root's two are loops."""
    variables = jnp.arange(len(links), dtype=jnp.int32)
    tails = jnp.concatenate([variables, jnp.where(links < 0, variables, links)])
    return tails, _reverse(tails)


def _reverse(values: Array) -> Array:
    """Give each arc the value of the one that runs against it."""
    return jnp.roll(values, len(values) // 2)
