"""Block Gibbs sampling of a sum of tables: many variables are drawn at once, given the others.

A block has a small treewidth once the others are fixed. Its variables are summed out in turn, each
sending a message over its separator (bucket elimination; Dechter, 1999), and are then drawn in
reverse. Axes: `B` blocks, separators of up to `M` entries and `S` variables, and as in `heat_bath`.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core.padding import padded, resized
from jaxeda._core.pytree import Pytree, static
from jaxeda.bits import materialise
from jaxeda.bits.packed import gather, put
from jaxeda.models.inference.factors.heat_bath import Occurrences, TableEnergy, cut, rows_at

_MOST_SEPARATOR, _MOST_BUCKET, _MOST_IN_ALL = 64, 256, 2**19  # Entries, for one replica.
_MOST_VARIABLES, _MOST_OCCURRENCES = 4096, 2**18
_MOST_BLOCKS, _MOST_ELIMINATIONS = 64, 2**15  # The second bounds the time spent choosing them.


class Block(Pytree):
    """The variables to draw, and their buckets.

    Attributes:
        size, order: their number; and `[V]`, they in the order of elimination, the last repeated.
        separators, strides: `[V, S]`, by variable: those that its message is over, the next to be
            eliminated first; and their strides in it, which are 0 for padding.
        starts, members: the occurrences in the i-th bucket are `members[starts[i]:starts[i + 1]]`.
    """

    size: Array
    order: Array
    separators: Array
    strides: Array
    starts: Array
    members: Array


class BlockSampler(Pytree):
    """A `TableEnergy`, and B `blocks` of it along a leading axis, whose `capacity` is M."""

    counts: Array
    linear: Array
    occurrences: Occurrences
    blocks: Block
    capacity: int = static()

    @staticmethod
    def capacity_for(energy: TableEnergy) -> int:
        """Return M, or 0 if the problem is too large or few variables would fit in a separator."""
        (length, count), pairs = energy.linear.shape, len(energy.variables)
        capacity = min(_MOST_SEPARATOR, _MOST_BUCKET // count, _MOST_IN_ALL // (length * count))
        fits = length <= _MOST_VARIABLES and 0 < pairs <= _MOST_OCCURRENCES
        return capacity * bool(fits and np.mean(energy.counts[energy.variables] <= capacity) > 0.25)

    @classmethod
    def of(cls, energy: TableEnergy, capacity: int) -> Self:
        """Choose blocks at random, favouring the variables that have been in few."""
        rng, length, own = np.random.default_rng(0), len(energy.counts), energy.occurrences
        graph, uses, blocks = np.zeros((length, length), bool), np.zeros(length), []
        graph[energy.variables.repeat(np.sum(own.strides > 0, 1)), own.others[own.strides > 0]] = 1
        for _ in range(min(_MOST_BLOCKS, _MOST_ELIMINATIONS // length)):
            separators = eliminate(graph.copy(), energy.counts, capacity, uses, rng)
            uses[list(separators)] += 1
            blocks.append(_block(energy, separators, capacity))
        stacked = jax.tree.map(lambda *parts: np.int32(np.stack(parts)), *blocks)
        fields: Any = np.int32(energy.counts), energy.linear, own, stacked, capacity
        return cls(*fields)

    def resample(
        self, entries: Array, penalty: Array, x: Array, key: Array, temperature: Array
    ) -> Array:
        """Draw a random block of the positions `x` `[V, R]` from its Boltzmann distribution."""
        (length, count), keys = self.linear.shape, jax.random.split(key)
        chosen = jax.random.randint(keys[0], (), 0, len(self.blocks.size), jnp.int32)
        block = jax.tree.map(lambda part: gather(part, chosen), self.blocks)
        heat = jnp.maximum(temperature, 1e-20).astype(entries.dtype)

        # A term's place is the sum of what the fixed variables and the separator's entry give.
        terms, parents = self.occurrences.take(block.members), block.separators[:, 0]
        fixed = terms.places(gather(put(x, block.order, jnp.int32(0)), terms.others))
        owners = block.order.repeat(jnp.diff(block.starts), total_repeat_length=len(block.members))
        values = self._separator_values(block)
        free = _shares(block, values, owners, terms.others, terms.strides)
        routes = _shares(block, values, parents, block.separators, block.strides)
        fixed, free, routes, weights = materialise((fixed, free, routes, terms.weights))

        def add(term: Array, bucket: Array) -> Array:
            places = materialise(gather(free, term)[:, None] + gather(fixed, term))
            return bucket + cut(gather(weights, term) * rows_at(entries, places, count), penalty)

        def sum_out(i: Array, buckets: Array) -> Array:
            variable = gather(block.order, i)
            bucket = gather(buckets, variable) + gather(self.linear, variable)
            bucket = lax.fori_loop(
                gather(block.starts, i), gather(block.starts, i + 1), add, bucket
            )
            least = bucket.min(2)
            message = least - heat * jnp.log(jnp.exp((least[..., None] - bucket) / heat).sum(2))
            message = (gather(block.strides, variable)[0] > 0) * (message - message.min(0))
            route = gather(routes, variable)[:, None] + np.arange(count, dtype=np.int32)
            sent = gather(materialise(message), jnp.minimum(route, self.capacity - 1)).swapaxes(
                1, 2
            )
            buckets, parent = put(buckets, variable, bucket), gather(parents, variable)
            return put(buckets, parent, gather(buckets, parent) + sent)

        buckets = jnp.zeros((length, self.capacity, x.shape[1], count), entries.dtype)
        buckets = lax.fori_loop(np.int32(0), block.size, sum_out, buckets)
        noise = temperature * jax.random.gumbel(keys[1], (*x.shape, count), jnp.float32)

        def draw(i: Array, x: Array) -> Array:
            variable = gather(block.order, block.size - 1 - i)
            scope, strides = gather(block.separators, variable), gather(block.strides, variable)
            entry = jnp.sum(strides[:, None] * gather(x, scope), 0, jnp.int32)
            row = (variable * self.capacity + entry) * x.shape[1] + lax.iota(np.int32, x.shape[1])
            fields = gather(buckets.reshape(-1, count), row) - gather(noise, variable)
            return put(x, variable, lax.argmin(fields, 1, jnp.int32))

        return lax.fori_loop(np.int32(0), block.size, draw, x)

    def _separator_values(self, block: Block) -> Array:
        """Return `[V, S, M]`: the value of each variable in a separator, at each of its entries."""
        entries = np.arange(self.capacity, dtype=np.int32)
        radices = gather(self.counts, block.separators)[..., None]
        values = lax.rem(lax.div(entries[None, None], block.strides[..., None].clip(1)), radices)
        return materialise(values * (block.strides[..., None] > 0))


def _shares(block: Block, values: Array, owners: Array, scopes: Array, strides: Array) -> Array:
    """Return `[N, M]`: what each entry of the `owners`' separators adds to an index.

    The indices have `strides` `[N, k]` for the variables in `scopes`.
    """
    same = scopes[:, :, None] == gather(block.separators, owners)[:, None]
    own = materialise(jnp.sum(same * strides[..., None], 1, jnp.int32))
    return jnp.sum(own[..., None] * gather(values, owners), 1, jnp.int32)


def eliminate(
    graph: np.ndarray, counts: np.ndarray, capacity: int, uses: np.ndarray, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Return a block's variables in order, each with its neighbours when it was eliminated.

    The variable with the smallest separator goes next. If that would exceed the `capacity`, its
    neighbours with the most `uses` are fixed instead. `graph`, bool `[V, V]`, is filled in.
    """
    bits, is_open, separators = np.log2(counts), counts > 1, {}
    sizes = graph @ bits + 2 * rng.random(len(counts))
    turns = uses + 2 * rng.random(len(counts))
    while is_open.any():
        variable = int(np.where(is_open, sizes, np.inf).argmin())
        near = np.flatnonzero(graph[variable] & is_open)
        near = near[np.argsort(turns[near])]
        fits = np.cumsum(bits[near]) <= np.log2(capacity) + 1e-9
        separators[variable], gone = (kept := near[fits]), np.append(near[~fits], variable)
        is_open[gone] = False
        joined = ~graph[np.ix_(kept, kept)] & (kept[:, None] != kept)
        graph[np.ix_(kept, kept)] |= joined
        sizes -= bits[gone] @ graph[gone]
        sizes[kept] += joined @ bits[kept]
    return separators


def _block(energy: TableEnergy, neighbours: dict[int, np.ndarray], capacity: int) -> Block:
    """Put each term in the bucket of the first of its variables to be eliminated."""
    length, order = len(energy.counts), np.array(list(neighbours), int)
    ranks = np.full(length, length)
    ranks[order] = np.arange(len(order))
    separators, strides = np.zeros((2, length, capacity.bit_length() - 1), int)
    for variable, near in neighbours.items():
        scope = order[np.sort(ranks[near][ranks[near] < length])]
        separators[variable, : len(scope)] = scope
        strides[variable, : len(scope)] = np.cumprod(energy.counts[scope]) // energy.counts[scope]
    first, own = np.full(energy.terms.max() + 1, length - 1), ranks[energy.variables]
    np.minimum.at(first, energy.terms, own)
    members = np.flatnonzero(own == first[energy.terms])
    members = members[np.argsort(own[members], kind="stable")]
    starts = np.searchsorted(own[members], np.arange(length + 1))
    order, members = resized(order, (length,), "edge"), padded(members, len(first))
    fields: Any = len(neighbours), order, separators, strides, starts, members
    return Block(*fields)
