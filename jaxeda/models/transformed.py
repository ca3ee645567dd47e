"""Any model, fitted behind a learned sequence of XOR maps."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxeda._core import checks, graphs
from jaxeda._core.padding import Count, Table
from jaxeda._core.pytree import Pytree, static, user_object
from jaxeda.bits import Packed, apply_maps, pack, undo_maps, unpack
from jaxeda.models.base import Data, Model, Params, fit_real
from jaxeda.models.learning.map_search import information_table, search_maps
from jaxeda.models.plain import as_model


class TransformedParams(Pytree, tag="transformed-params"):
    """A transformation, and the model behind it.

    Attributes:
        maps: int32 `[max_maps, 2]`; in order, each `(j, k)` does `y[j] ^= y[k]`. Rows past
            `num_maps` are `(0, 0)`, which does nothing.
        num_maps: how many maps were learned.
        inner: the inner model's parameters, over the transformed bits.
    """

    maps: Array
    num_maps: Array
    inner: Params

    def to_networkx(self) -> Any:
        """Return a `MultiDiGraph` with an edge from k to j for each map, numbered by `step`."""
        maps = graphs.one_run(self.maps, 2)[: int(self.num_maps)]
        edges = [(k, j, {"step": step}) for step, (j, k) in enumerate(maps)]
        return graphs.networkx().MultiDiGraph(edges)


class Transformed(Model):
    """Learns XOR maps that make the bits as independent as it can, and fits `inner` behind them.

    Args:
        inner: any model, a user's own included.
        max_maps: the most maps to learn; by default, as many as there are bits.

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

    def init(self, key: Array, blank: Data) -> TransformedParams:
        maps = jnp.zeros((self._max_maps(blank), 2), jnp.int32)
        return TransformedParams(maps, jnp.int32(0), as_model(self.inner).init(key, blank))

    def fit_packed(self, key: Array, data: Data) -> TransformedParams:
        points, most = data.unweighted("Transformed"), self._max_maps(data)
        maps, points = search_maps(points, most, data.count, data.size)
        previous = None if data.previous is None else data.previous.inner
        inner = fit_real(as_model(self.inner), key, data.replace(points=points, previous=previous))
        return TransformedParams(maps, jnp.sum(maps[:, 0] != maps[:, 1], dtype=jnp.int32), inner)

    def sample_packed(self, key: Array, params: TransformedParams, count: Count) -> Packed:
        return undo_maps(params.maps, as_model(self.inner).sample_packed(key, params.inner, count))

    def log_prob(self, params: TransformedParams, bits: ArrayLike) -> Array:
        bits = checks.bits("bits", bits)
        points = apply_maps(params.maps, pack(bits.reshape(-1, bits.shape[-1])))
        return self.inner.log_prob(params.inner, unpack(points)).reshape(bits.shape[:-1])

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

    def _max_maps(self, data: Data) -> int:
        return data.points.num_bits if self.max_maps is None else self.max_maps
