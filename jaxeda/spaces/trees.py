"""Points that are pytrees of arrays, such as a network's masks or its quantised weights."""

import collections
import functools
import hashlib
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda._core import checks, fitness_rules
from jaxeda.spaces.categories import product_space
from jaxeda.spaces.encoding import MAX_CATEGORIES, MAX_VARIABLES, Encoding, Labels, Points
from jaxeda.spaces.subset import Subset
from jaxeda.spaces.values import as_plain_data


class TreeEncoding(Encoding):
    """See `Encoding.like`. The variables are the entries of each leaf in turn, in row-major order.

    Attributes:
        values: NumPy `[count]`, ascending, in the dtype of a point's leaves.
    """

    names = None

    def __init__(self, tree: Any, values: Any, ones: int | None) -> None:
        self.values, (self._shapes, self._structure) = _checked_values(values), _shapes_of(tree)
        self._length = length = sum(map(math.prod, self._shapes))
        checks.integer("The number of entries in the tree", length, maximum=MAX_VARIABLES)
        if ones is not None and len(self.values) > 2:
            raise ValueError(f"ones needs exactly two values, got {len(self.values)}.")
        self._ones = checks.optional_integer("ones", ones, 1, length - 1)
        counts, ordered = (len(self.values),) * length, (True,) * length
        self._use(Subset(length, self._ones) if self._ones else product_space(counts, ordered))
        rises = self.values.astype(float) - float(self.values[0])
        self._gap = float(rises[-1]) / (len(rises) - 1)
        if not np.allclose(levels := rises / self._gap, np.arange(len(rises)), 0, 1e-3):
            self._use(self.space.replace(levels=tuple(levels.tolist())))

    def unflatten(self, flat: Any) -> Points:
        """Turn entries `[..., length]` of any dtype into a tree with leaves `[..., *shape]`."""
        ends = np.cumsum(list(map(math.prod, self._shapes)))[:-1]
        xp: Any = np if type(flat) is np.ndarray else jnp
        pairs = zip(xp.split(flat, ends, -1), self._shapes, strict=True)
        return self._structure.unflatten(x.reshape(flat.shape[:-1] + shape) for x, shape in pairs)

    def from_positions(self, positions: Any) -> Points:
        return self.unflatten(self._entries(positions))

    def from_relaxed(self, x: jax.Array) -> Points:
        """Scaling `x` back would round the values, so it lends them only its gradient."""
        at = jnp.int32(x[:, 0] > 0) if self._ones else self.space.relaxation.round(x)
        exact = self._entries(at).astype(x.dtype)
        return self.unflatten(exact + self._gap * (x - jax.lax.stop_gradient(x))[:, 0])

    def to_positions(self, points: Points) -> Any:
        """A traced entry goes to the nearest value. Any other must be one, within rounding."""
        flat, values = self._flatten(points), self.values.astype(float)
        middles, is_float = (values[1:] + values[:-1]) / 2, self.values.dtype.kind == "f"
        if checks.is_traced(flat):
            if not (is_float or fitness_rules.is_float(flat.dtype)):  # Floats would round these.
                middles = np.floor(middles).astype(np.int32)
            return jnp.searchsorted(middles, flat, method="scan_unrolled").astype(np.int32)
        positions = np.searchsorted(middles, flat := flat.astype(float)).astype(np.int32)
        if (wrong := ~(abs(flat - values[positions]) <= 1e-6 * is_float * abs(values).max())).any():
            name = self.column_names[np.argwhere(wrong)[0, -1]]
            raise ValueError(f"{self} has no value {flat[wrong][0]:.9g}, at {name}.")
        self.space.check(positions)
        return positions

    def unstacked(self, points: Points) -> list[Points]:
        return list(map(self._structure.unflatten, zip(*jax.tree.leaves(points), strict=True)))

    @functools.cached_property
    def variables(self) -> dict[Any, Sequence[Any]]:  # type: ignore[override]
        return dict.fromkeys(range(self._length), self.values.tolist())

    @property
    def column_names(self) -> Labels:
        """As in "x['w'][0, 1]"."""
        leaves = jax.tree.leaves_with_path(self._blank())
        named = [("x" + jax.tree_util.keystr(path), leaf.shape) for path, leaf in leaves]
        return tuple(f"{name}{list(at) or ''}" for name, shape in named for at in np.ndindex(shape))

    def permuted(self, sources: Sequence[int]) -> Encoding:
        return self

    def to_saved(self) -> dict[str, Any]:
        return {"tree": _outline(self._blank()), "values": self.values, "ones": self._ones}

    def __hash__(self) -> int:
        return hash(self._shapes)

    def __repr__(self) -> str:
        saved, values = self.to_saved() | {"values": self.values.tolist()}, self.values
        digest = hashlib.sha256(repr(saved).encode()).hexdigest()[:12]
        ones = f", {self._ones} ones" if self._ones else ""
        kinds = f"{len(values)} values from {values[0]:g} to {values[-1]:g}{ones}"
        return f"Encoding.like({self._length} entries, {kinds}, digest {digest})"

    def _identity(self) -> Hashable:
        return self._shapes, self.values.dtype, self.values.tobytes(), self._ones, self._structure

    def _are_points(self, given: Points) -> bool:
        """Bits come as one array. If a point is one too, its shape decides, in favour of points."""
        if not isinstance(given, np.ndarray | jax.Array):
            return True
        is_bare = jax.tree.structure(given) == self._structure
        fits = is_bare and given.shape[given.ndim - len(self._shapes[0]) :] == self._shapes[0]
        return fits or given.shape[-1:] != (self.num_bits,)

    def _entries(self, positions: Any) -> Any:
        if not checks.is_traced(positions):
            return self.values[positions]
        if len(self.values) == 2:  # A selection vectorises, and a gather does not.
            return jnp.where(positions > 0, self.values[1], self.values[0])
        return jnp.asarray(self.values).at[positions].get(mode="clip")

    def _blank(self) -> Any:
        return self._structure.unflatten(jax.ShapeDtypeStruct(s, np.int32) for s in self._shapes)

    def _flatten(self, points: Points) -> Any:
        """Undo `unflatten`. A batch may also be a list of trees."""
        xp, structure = jnp if checks.has_tracers(points) else np, self._structure
        if type(points) is list and {*map(jax.tree.structure, points)} == {structure}:
            points = jax.tree.map(lambda *leaves: leaves, *points)
        try:
            leaves = list(map(xp.asarray, structure.flatten_up_to(points)))
        except (TypeError, ValueError) as error:
            raise ValueError(f"Expected a tree like {structure}: {error!s:.300}") from None
        batch = leaves[0].shape[: max(0, leaves[0].ndim - len(self._shapes[0]))]
        for (path, wanted), leaf in zip(jax.tree.leaves_with_path(self._blank()), leaves):  # noqa: B905
            if leaf.shape != batch + wanted.shape:
                name, shape = jax.tree_util.keystr(path), batch + wanted.shape
                raise ValueError(f"x{name} must have shape {shape}, got {leaf.shape}.")
        sizes = zip(leaves, map(math.prod, self._shapes), strict=True)
        flat = xp.concatenate([leaf.reshape(*batch, size) for leaf, size in sizes], -1)
        return fitness_rules.real_numbers("Points", flat)


def _shapes_of(tree: Any) -> tuple[tuple[tuple[int, ...], ...], Any]:
    """Return the leaves' shapes, and the structure. Among arrays, `()` is a container."""
    has_arrays = any(hasattr(leaf, "shape") for leaf in jax.tree.leaves(tree))

    def is_shape(node: Any) -> bool:
        is_whole = type(node) is tuple and all(isinstance(n, int | np.integer) for n in node)
        return is_whole and not (has_arrays and node == ())

    leaves, structure = jax.tree.flatten_with_path(tree, is_shape)
    for path, leaf in leaves:
        if not (hasattr(leaf, "shape") or is_shape(leaf)):
            raise TypeError(
                f"tree{jax.tree_util.keystr(path)} must be an array or a shape such as (3,), got "
                f"{leaf!r}. Put None for what is not searched, as equinox.filter does."
            )
    shapes = (getattr(leaf, "shape", leaf) for _, leaf in leaves)
    return tuple(tuple(checks.integer("A length", n, 0) for n in s) for s in shapes), structure


def _checked_values(given: Any) -> np.ndarray:
    """Return them ascending, as bool, int32 or float32."""
    if isinstance(given, range):  # Before it is listed.
        checks.integer("The number of values", len(given), 2, MAX_CATEGORIES)
    values = np.asarray(None if checks.has_tracers(given) else given)
    is_float = jnp.issubdtype(values.dtype, jnp.floating)
    if values.ndim != 1 or not (is_float or values.dtype.kind in "biu"):
        raise TypeError(f"values must be a sequence of real numbers, not traced, got {given!r}.")
    checks.integer("The number of values", len(values), 2, MAX_CATEGORIES)
    with np.errstate(over="ignore"):
        held = values.astype(np.float32 if is_float else bool if values.dtype == bool else np.int32)
    if not np.all(np.isfinite(held) if is_float else held == values):
        raise ValueError(f"values must be finite, and fit in {held.dtype}, got {given!r}.")
    if len(distinct := np.unique(held)) < len(held):
        raise ValueError(f"values must all differ in {held.dtype}, got {given!r}.")
    return distinct


def _outline(node: Any) -> Any:
    """Describe a tree of shapes in plain data: a leaf's shape, or `[kind, keys, children]`."""
    if isinstance(node, jax.ShapeDtypeStruct):
        return node.shape
    pairs = jax.tree.leaves_with_path(node, lambda child: child is not node)
    keys = [getattr(k, "key", getattr(k, "name", getattr(k, "idx", k))) for (k,), _ in pairs]
    plain = as_plain_data(keys)
    kind = "namedtuple " * hasattr(node, "_asdict") + type(node).__name__
    kind = kind if plain == keys else "OrderedDict"  # Their text might sort otherwise.
    return [kind, plain, [_outline(child) for _, child in pairs]]


def from_outline(outline: Any) -> Any:
    """Undo `_outline`. A user's own node becomes an `OrderedDict`, to keep its leaves' order."""
    if isinstance(outline, tuple):
        return jax.ShapeDtypeStruct(outline, np.int32)
    kind, keys, children = outline[0], outline[1], list(map(from_outline, outline[2]))
    if kind.startswith("namedtuple "):
        return collections.namedtuple(kind.split()[1], keys, rename=True)(*children)
    items = collections.OrderedDict(zip(keys, children, strict=True))
    built_in = {"NoneType": None, "list": children, "tuple": tuple(children), "dict": dict(items)}
    return built_in.get(kind, items)
