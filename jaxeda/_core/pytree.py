"""The base class of every record in the package: a frozen dataclass that is also a pytree."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any, Self, dataclass_transform

import jax

RECORDS: dict[str, type] = {}
"""The records that can be saved, by their tags."""


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that sets a shape or a switch: a new value compiles a new program."""
    return dataclasses.field(default=default, metadata={"static": True})


def host_only() -> Any:
    """Declare a field that no program depends on. JAX's transformations turn it to None."""
    return dataclasses.field(default=None, metadata={"host_only": True})


def carried(*, default: Any = dataclasses.MISSING, kw_only: bool = False) -> Any:
    """Declare a plain value that transformations keep, but that is no part of the structure."""
    metadata = {"static": True, "carried": True}
    return dataclasses.field(default=default, kw_only=kw_only, metadata=metadata)


def user_object() -> Any:
    """Declare a field for a user's object: traced if it is a pytree, else static."""
    return dataclasses.field(metadata={"user_object": True})


@dataclass_transform(
    frozen_default=True, field_specifiers=(static, carried, user_object, dataclasses.field)
)
class Pytree:
    """Subclasses become frozen dataclasses whose fields are leaves unless declared `static`.

    JAX rebuilds pytrees around tracers and placeholders, so rebuilding skips `__post_init__`:
    validation runs only on what a user passes in.

    Saved files know a class by the `tag` in its header, and its fields by name. Neither may change.
    """

    def __init_subclass__(cls, tag: str | None = None) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, repr=False)(cls))  # type: ignore[arg-type]
        fields = tuple(field for field in fields if not field.metadata.get("host_only"))
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]
        wrappers = {f.name: _Opaque.wrap for f in fields if f.metadata.get("user_object")}
        wrappers |= {f.name: _Carried for f in fields if f.metadata.get("carried")}
        keys = [jax.tree_util.GetAttrKey(name) for name in traced]

        def values(self: Pytree, names: list[str]) -> Iterable[Any]:
            for name in names:
                value = getattr(self, name)
                yield wrappers[name](value) if name in wrappers else value

        def flatten(self: Pytree) -> tuple[list[Any], Hashable]:
            return list(zip(keys, values(self, traced), strict=True)), tuple(values(self, fixed))

        def unflatten(statics: Any, children: Iterable[Any]) -> Pytree:
            self = object.__new__(cls)
            for name, value in zip(fixed + traced, (*statics, *children), strict=True):
                vars(self)[name] = value.value if isinstance(value, _Opaque | _Carried) else value
            return self

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
        cls._tag = tag  # type: ignore[attr-defined]
        if tag is not None:
            RECORDS[tag] = cls

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _set(self, **values: Any) -> None:
        """Store normalised field values from inside `__post_init__`."""
        vars(self).update(values)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


@dataclasses.dataclass(frozen=True)
class _Carried:
    """All are equal, whatever they hold."""

    value: Any = dataclasses.field(compare=False, repr=False)


@jax.tree_util.register_static
class _Opaque:
    """Carries a plain object through `jit`; rebinding one of its attributes compiles again."""

    def __init__(self, value: Any) -> None:
        self.value = value
        # Holding the attributes keeps their ids from being reused.
        self._attributes = copy.copy(getattr(value, "__dict__", {}))
        self._identity = id(value), tuple(map(id, self._attributes.values()))

    @classmethod
    def wrap(cls, value: Any) -> Any:
        return cls(value) if jax.tree_util.all_leaves([value]) else value

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque) and self._identity == other._identity
