"""Tables of points: `Encoding.columns` gives the variables' columns, and a table adds its own."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from jaxeda._core import extras

if TYPE_CHECKING:
    from pandas import DataFrame


_Name = TypeVar("_Name", bound=Hashable)


def free_name(name: str, taken: Container[Hashable]) -> str:
    """Return the name of one of the table's own columns, which no variable has."""
    return free_name(name + "_", taken) if name in taken else name


def records(columns: Mapping[_Name, Iterable[object]]) -> list[dict[_Name, object]]:
    """Return a dictionary for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def data_frame(columns: Mapping[Hashable, Sequence[object]], caller: str) -> "DataFrame":
    """Return a DataFrame in which categories of different types keep them."""
    pandas = extras.require("pandas", caller)
    mixed = (name for name, column in columns.items() if len(set(map(type, column))) > 1)
    series = {name: pandas.Series(columns[name], dtype=object) for name in mixed}
    return pandas.DataFrame({**columns, **series})
