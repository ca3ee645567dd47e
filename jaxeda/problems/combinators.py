"""Problems made from other problems: `scramble`, `shuffle` and `stack`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxeda._core import checks, precision
from jaxeda._core.padding import padded
from jaxeda.bits import Packed, apply_maps, materialise, undo_maps
from jaxeda.bits.packed import copies
from jaxeda.bits.scored import Scored
from jaxeda.problems.base import Problem, aligned, check_problem
from jaxeda.problems.energy import Coefficients, require_host
from jaxeda.problems.wrappers import Hidden, Wrapper


class Scrambled(Wrapper, tag="Scrambled"):
    """See `scramble`.

    Attributes:
        maps: int32 `[num_maps, 2]`; in order, each `(j, k)` does `x[j] += x[k]`, modulo the number
            of values of `x[j]`. On bits that is an XOR.
        flips: `[length]`, added likewise after that: bool on bits, and otherwise uint32.
    """

    maps: Array
    flips: Array

    def hide(self, points: Packed) -> Hidden:
        def reveal(scored: Scored) -> Scored:
            return scored.replace(points=self._undo(scored.points) if self.repairs else points)

        if self.space.is_binary:
            return Hidden(apply_maps(self.maps, points) ^ copies(self.flips, points.size), reveal)
        positions = self._add(self.maps, jnp.uint32(self.space.read(points).T), 1)
        return Hidden(self._write(positions + self.flips[:, None]), reveal)

    def _undo(self, points: Packed) -> Packed:
        if self.space.is_binary:
            return undo_maps(self.maps, points ^ copies(self.flips, points.size))
        positions = jnp.uint32(self.space.read(points).T) + self._counts - self.flips[:, None]
        return self._write(self._add(self.maps[::-1], positions % self._counts, -1))

    @property
    def _counts(self) -> Array:
        return jnp.asarray(self.space.counts, jnp.uint32)[:, None]

    def _add(self, maps: Array, positions: Array, sign: int) -> Array:
        """Add or subtract along `maps` in uint32 `positions` `[length, size]`."""

        def step(x: Array, pair: Array) -> tuple[Array, None]:
            (j, k), count = pair, self._counts[pair[0]]
            amount = jnp.where(j == k, 0, x[k]) % count
            return x.at[j].set((x[j] + (amount if sign > 0 else count - amount)) % count), None

        return lax.scan(step, positions, maps)[0]

    def _write(self, positions: Array) -> Packed:
        return self.space.write(jnp.int32(positions % self._counts).T)

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        most = max(len(problem.maps) for problem in problems)
        return [p.replace(maps=padded(p.maps, most)) for p in super().align(problems)]


class Shuffled(Wrapper, tag="Shuffled"):
    """See `shuffle`. The inner problem sees `x[order]`."""

    order: Array

    def hide(self, points: Packed) -> Hidden:
        def reveal(scored: Scored) -> Scored:
            own = points.with_rows(self.order, scored.points) if self.repairs else points
            return scored.replace(points=own)

        return Hidden(materialise(points[self.order]), reveal)

    def coefficients(self) -> Coefficients | None:
        if (terms := self.inner.coefficients()) is None or self.space.is_binary:
            return terms and terms.shuffled(self.order)
        # A variable goes where its bits go. Those with one value have none, and are all alike.
        own, inner = self.space, self.inner.space
        order: Any = np.zeros(len(own.counts), np.int32)
        order[inner.owners] = own.owners[require_host(self.order)]
        order[inner.widths == 0] = np.flatnonzero(own.widths == 0)
        return terms.shuffled(order)

    def _in_order(self, labels: tuple[Hashable, ...]) -> Self:
        return self  # An order of its own is the purpose of a shuffle.


def scramble(problem: Problem, num_maps: int, seed: int = 0) -> Problem:
    """Hide `problem` behind `num_maps` random XOR maps and random bit flips, drawn from `seed`.

    On categories, a map adds one variable's position to another's, modulo that one's number of
    values, and a flip adds a random number. The transformation is one-to-one, so the optimum's
    value stays the same.
    """
    if check_problem(problem).batch_shape:
        return stack([scramble(instance, num_maps, seed) for instance in problem])
    if not (space := problem.space).is_product:
        raise TypeError(f"scramble takes bits or categories: its sums would be no {space}.")
    n = len(space.counts)
    num_maps = checks.integer("num_maps", num_maps, minimum=0)
    if n == 1 and num_maps:
        raise ValueError("A map needs two bits or variables, and this problem has one.")
    rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    targets = rng.integers(0, n, num_maps)
    sources = (targets + rng.integers(1, max(n, 2), num_maps)) % n
    maps = jnp.asarray(np.stack([targets, sources], 1).astype(np.int32))
    flips = rng.random(n) < 0.5 if space.is_binary else rng.integers(space.counts, dtype=np.uint32)
    scrambled = Scrambled.around(problem, maps, jnp.asarray(flips))
    return scrambled.replace(labels=None, spins=False, differentiable=False)


def shuffle(problem: Problem, seed: int = 0) -> Problem:
    """Put the variables of `problem` in a random order, drawn from `seed`. Labels move along."""
    if check_problem(problem).batch_shape:
        return stack([shuffle(instance, seed) for instance in problem])
    rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    order = rng.permutation(len(problem.space.counts))
    sources = np.argsort(order).tolist()
    bit_order = np.argsort(np.argsort(order[problem.space.owners], kind="stable"))
    labels = problem.labels and tuple(problem.labels[source] for source in sources)
    with jax.ensure_compile_time_eval():  # Under jit too, the host can then read it.
        shuffled = Shuffled.around(problem, jnp.asarray(bit_order.astype(np.int32)))
    encoding = problem.encoding and problem.encoding.permuted(sources)
    return shuffled.replace(labels=labels, encoding=encoding, differentiable=False)


def stack(problems: Iterable[Problem]) -> Problem:
    """Join instances of one kind, sense and `num_bits` along a new leading axis.

    Edges, clauses and maps are padded to the longest, and labels are kept if all have the same.
    Graphs with the same nodes in different orders are put in the order of the first.
    The stack can be indexed, iterated and vmapped over.
    """
    instances = [check_problem(problem) for problem in problems]
    if not instances:
        raise ValueError("stack needs at least one problem.")
    if any(problem.batch_shape for problem in instances):
        raise ValueError("stack takes single instances; join stacks with stack([*first, *second]).")
    instances = _in_one_order(instances)
    labels = {problem.labels for problem in instances}
    stacked = jax.tree.map(precision.stacked, *aligned(instances))
    shared = labels.pop() if len(labels) == 1 else None
    spins = all(problem.spins for problem in instances)
    return stacked.replace(labels=shared, spins=spins, encoding=instances[0].encoding)


def _in_one_order(instances: list[Problem]) -> list[Problem]:
    """Give instances with the same labels one order. Bits without labels go by their numbers."""
    if all(p.labels is None or (p.encoding and p.space.is_product) for p in instances):
        return instances
    orders = [problem.labels or tuple(range(problem.num_bits)) for problem in instances]
    if len(set(map(frozenset, orders))) > 1 or len(set(orders[0])) < len(orders[0]):
        return instances
    first = next((i for i, problem in enumerate(instances) if problem.labels is None), 0)
    pairs, wanted = zip(instances, orders, strict=True), orders[first]
    return [problem if order == wanted else problem._in_order(wanted) for problem, order in pairs]
