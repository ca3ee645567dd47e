"""Any model, fitted behind a learned sequence of maps: XORs, or relabellings of categories."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxeda._core import checks, graphs
from jaxeda._core.padding import Count, Table
from jaxeda._core.pytree import Pytree, static, user_object
from jaxeda.bits import Packed, apply_maps, pack, undo_maps, unpack
from jaxeda.models.base import Data, Model, Params, fit_real, takes_categories
from jaxeda.models.categorical import digits, for_pair_search, from_digits, pair_bytes, to_digits
from jaxeda.models.learning.map_search import information_table, search_maps
from jaxeda.models.learning.relabelling import (
    apply_relabellings,
    no_maps,
    search_relabellings,
    undo_relabellings,
)
from jaxeda.models.plain import as_model
from jaxeda.spaces import Space


class TransformedParams(Pytree, tag="transformed-params"):
    """A transformation, and the model behind it.

    Attributes:
        maps: int32 `[max_maps, 2]`; in order, each `(j, k)` does `y[j] ^= y[k]`. Rows past
            `num_maps` are `(0, 0)`: padding, which is to be skipped.
        num_maps: how many maps were learned.
        inner: the inner model's parameters, over the transformed variables.
        permutations: on categories of at most C values, int32 `[max_maps, C, C]`. Map i then does
            `y[j] = permutations[i, y[k], y[j]]`.
        variables: on categories, the space of the points.
    """

    maps: Array
    num_maps: Array
    inner: Params
    permutations: Array | None = None
    variables: Space | None = None

    def to_networkx(self) -> Any:
        """Return a `MultiDiGraph` with an edge from k to j for each map, numbered by `step`."""
        maps = graphs.one_run(self.maps, 2)[: int(self.num_maps)]
        edges = [(k, j, {"step": step}) for step, (j, k) in enumerate(maps)]
        return graphs.networkx().MultiDiGraph(edges)


class Transformed(Model):
    """Learns XOR maps that make the bits as independent as it can, and fits `inner` behind them.

    On categories, if `inner` models them, a map relabels one variable by a permutation that depends
    on another's value.

    Args:
        inner: any model, a user's own included.
        max_maps: the most maps to learn; by default, one for each bit, or on categories two for
            each variable.

    >>> import jax
    >>> from jaxeda.models import Independent
    >>> params = Transformed(Independent()).fit(jax.random.key(0), [[0, 1], [1, 0]])
    >>> params.maps[: params.num_maps].tolist(), params.inner.probabilities.tolist()
    ([[0, 1]], [1.0, 0.5])
    """

    inner: Any = user_object()
    _: KW_ONLY
    max_maps: int | None = static(default=None)

    def __post_init__(self) -> None:
        as_model(self.inner)
        self._set(max_maps=checks.optional_integer("max_maps", self.max_maps, minimum=0))

    @property
    def _takes_categories(self) -> bool:  # type: ignore[override]
        return takes_categories(as_model(self.inner))

    def init(self, key: Array, blank: Data) -> TransformedParams:
        split = blank.space and digits(blank.space)
        maps, permutations = no_maps(self._max_maps(blank), max(split.counts) if split else 2)
        inner = as_model(self.inner).init(key, blank.replace(space=split))
        params = TransformedParams(maps, jnp.int32(0), inner)
        return params.replace(permutations=permutations, variables=blank.space) if split else params

    def fit_packed(self, key: Array, data: Data) -> TransformedParams:
        points, most = data.unweighted("Transformed"), self._max_maps(data)
        if split := data.space and digits(data.space):
            found = search_relabellings(split.read(points), data.members, max(split.counts), most)
            maps, permutations, points = *found[:2], split.write(found[2])
        else:
            (maps, points), permutations = search_maps(points, most, data.count, data.size), None
        previous = None if data.previous is None else data.previous.inner
        behind = data.replace(points=points, previous=previous, space=split)
        inner = fit_real(as_model(self.inner), key, behind)
        num_maps = jnp.sum(maps[:, 0] != maps[:, 1], dtype=jnp.int32)
        return TransformedParams(maps, num_maps, inner, permutations, data.space)

    def sample_packed(self, key: Array, params: TransformedParams, count: Count) -> Packed:
        return self._undo(key, params, as_model(self.inner).sample_packed(key, params.inner, count))

    def _mode(self, key: Array, params: TransformedParams) -> Array:
        behind = as_model(self.inner)._mode(key, params.inner)
        return unpack(self._undo(key, params, pack(behind[None] > 0.5)))[0]

    def _undo(self, key: Array, params: TransformedParams, points: Packed) -> Packed:
        if (space := params.variables) is None or params.permutations is None:
            return undo_maps(params.maps, points)
        positions = undo_relabellings(params.maps, params.permutations, digits(space).read(points))
        return from_digits(key, space, positions)

    def log_prob(self, params: TransformedParams, bits: ArrayLike) -> Array:
        if (space := params.variables) is None or params.permutations is None:
            x = checks.bits("bits", bits)
            y = unpack(apply_maps(params.maps, pack(x.reshape(-1, x.shape[-1]))))
        else:
            x = to_digits(space, bits)
            y = apply_relabellings(params.maps, params.permutations, x.reshape(-1, x.shape[-1]))
        return self.inner.log_prob(params.inner, y).reshape(x.shape[:-1])

    def _draws_first(self, blank: Data) -> bool:
        return as_model(self.inner)._draws_first(blank)

    def _tables(self) -> tuple[Table, ...] | None:
        inner = as_model(self.inner)._tables()
        return None if inner is None or super()._tables() is None else (*inner, information_table)

    def is_collapsed(self, params: TransformedParams) -> Array:
        return as_model(self.inner).is_collapsed(params.inner)

    def is_capped(self, params: TransformedParams) -> Array:
        return as_model(self.inner).is_capped(params.inner)

    def working_bytes(self, num_bits: int) -> int:
        return 12 * num_bits**2 + as_model(self.inner).working_bytes(num_bits)

    def _space(self, space: Space) -> Space:
        return for_pair_search(space)

    def _bytes_on(self, space: Space) -> int:
        return pair_bytes(space) + as_model(self.inner)._bytes_on(space)

    def _max_maps(self, data: Data) -> int:
        length = data.points.num_bits if data.space is None else 2 * len(digits(data.space).counts)
        return length if self.max_maps is None else self.max_maps
