"""What the plots share."""

from typing import Any

from jaxeda._core import extras


def or_new(ax: Any) -> Any:
    """Return `ax`, or that of a new figure."""
    if ax is not None:
        return ax
    return extras.require("matplotlib.pyplot", "jaxeda.plots").subplots(layout="constrained")[1]


def plain(text: object) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return str(text).replace("$", r"\$")
