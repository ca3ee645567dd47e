"""The base class of every record in the package: a frozen dataclass that is also a pytree."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any, Self, dataclass_transform

import jax

RECORDS: dict[str, type] = {}
"""The package's own records by name, which is how saved files refer to them."""


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that sets a shape or a switch: a new value compiles a new program."""
    return dataclasses.field(default=default, metadata={"static": True})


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
    """

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, repr=False)(cls))  # type: ignore[arg-type]
        fields = tuple(field for field in fields if not field.metadata.get("host_only"))
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]
        users_own = {field.name for field in fields if field.metadata.get("user_object")}

        def flatten(self: Pytree) -> tuple[list[Any], Hashable]:
            values = vars(self) | {name: _Opaque.wrap(vars(self)[name]) for name in users_own}
            children = [(jax.tree_util.GetAttrKey(name), values[name]) for name in traced]
            return children, tuple(values[name] for name in fixed)

        def unflatten(statics: Any, children: Iterable[Any]) -> Pytree:
            self = object.__new__(cls)
            vars(self).update(zip(fixed, statics, strict=True))
            for name, child in zip(traced, children, strict=True):
                vars(self)[name] = child.value if isinstance(child, _Opaque) else child
            return self

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
        if (
            cls.__module__.startswith("jaxeda.")
            and RECORDS.setdefault(cls.__name__, cls) is not cls
        ):
            raise TypeError(f"Two records are named {cls.__name__}.")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _set(self, **values: Any) -> None:
        """Store normalised field values from inside `__post_init__`."""
        vars(self).update(values)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


@jax.tree_util.register_static
class _Opaque:
    """Carries a plain object through `jit`; rebinding one of its attributes compiles afresh."""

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
