"""The base class of every record in the package: a frozen dataclass that is also a pytree."""

import contextlib
import dataclasses
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self, dataclass_transform

import jax

from jaxeda._core.snapshot import snapshot

ArrayTree = Any
"""Any pytree of arrays."""

RECORDS: dict[str, type] = {}
"""The records that can be saved, by their tags."""


def static(*, default: Any = dataclasses.MISSING, kw_only: Any = dataclasses.MISSING) -> Any:
    """Declare a field that sets a shape or a switch: a new value compiles a new program."""
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def host_only() -> Any:
    """Declare a field that no program depends on. JAX's transformations turn it to None."""
    return dataclasses.field(default=None, metadata={"host_only": True})


def user_object() -> Any:
    """Declare a field for a user's object: traced if it is a pytree, else static."""
    return dataclasses.field(metadata={"user_object": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static, user_object, dataclasses.field))
class Pytree:
    """Subclasses become frozen dataclasses whose fields are leaves unless declared `static`.

    JAX rebuilds pytrees around tracers and placeholders, so rebuilding skips `__post_init__`:
    validation runs only on what a user passes in.

    Saved files know a class by the `tag` in its header, and its fields by name. A change to
    either needs a migration, in `loop/migrations.py`.
    """

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__()
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, repr=False)(cls))  # type: ignore[arg-type]
        fields = tuple(field for field in fields if not field.metadata.get("host_only"))
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]
        keys = [jax.tree_util.GetAttrKey(name) for name in traced]
        names = fixed + traced
        wrapped = [names.index(field.name) for field in fields if field.metadata.get("user_object")]

        def flatten(self: Pytree) -> tuple[list[Any], Hashable]:
            values = [getattr(self, name) for name in names]
            for index in wrapped:
                values[index] = _wrap(self, values[index])
            return values[len(fixed) :], tuple(values[: len(fixed)])

        def flatten_with_keys(self: Pytree) -> tuple[list[Any], Hashable]:
            children, statics = flatten(self)
            return list(zip(keys, children, strict=True)), statics

        def unflatten(statics: Any, children: Iterable[Any]) -> Pytree:
            self, values = object.__new__(cls), [*statics, *children]
            for index in wrapped:
                if isinstance(values[index], _Opaque):
                    _REBUILT[id(self)] = values[index]
                    weakref.finalize(self, _REBUILT.pop, id(self), None)
                    values[index] = values[index].value
            vars(self).update(zip(names, values, strict=True))
            return self

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
        cls._tag = tag  # type: ignore[attr-defined]
        if tag is not None:
            RECORDS[tag] = cls

    def __post_init__(self) -> None:
        """Check the fields, and store their canonical forms with `_set`."""

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


@jax.tree_util.register_static
class _Opaque:
    """Carries a plain object through `jit`. Any change to what it holds compiles again."""

    def __init__(self, value: object) -> None:
        self.value = value
        digest, self._alive = snapshot(value)
        self._identity = _ORIGINS.get(digest, digest)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque) and self._identity == other._identity


_MOST_ORIGINS = 4096
_ORIGINS: dict[bytes, bytes] = {}
"""For what an object made of itself while it was traced, the digest of what it was before."""

_REBUILT: dict[int, _Opaque] = {}
"""By the id of a record that JAX rebuilt, its user's object as it was when flattened.

A job's copy of an algorithm so keeps one structure, even if a callback writes to the object.
"""


def _wrap(owner: Pytree, value: object) -> Any:
    if (known := _REBUILT.get(id(owner))) is not None and known.value is value:
        return known
    return _Opaque(value) if jax.tree_util.all_leaves([value]) else value


def is_built_in(kind: type) -> bool:
    """Whether a class is the package's own, and not a user's subclass."""
    return kind.__module__.startswith("jaxeda.")


def look_again(record: Any) -> None:
    """Let a record that JAX rebuilt see later changes to the users' objects in it."""
    if isinstance(record, Pytree):
        _REBUILT.pop(id(record), None)
        for part in vars(record).values():
            look_again(part)


@contextlib.contextmanager
def own_changes(value: object) -> Iterator[None]:
    """Around a call of a user's object: what it does to itself, such as caching, is no change."""
    if not jax.tree_util.all_leaves([value]):
        yield
        return
    before = _Opaque(value)
    yield
    if (after := snapshot(value)[0]) != before._identity:
        _ORIGINS[after] = before._identity
        if len(_ORIGINS) > _MOST_ORIGINS:
            _ORIGINS.pop(next(iter(_ORIGINS)), None)
