"""jaxeda inside other libraries. Each name needs its extra, and imports it when first used."""

import importlib
from typing import Any

from jaxeda._core import extras

__all__ = ["DimodSampler", "OptunaSampler"]
_EXTRAS = {"DimodSampler": "dimod", "OptunaSampler": "optuna"}


def __getattr__(name: str) -> Any:
    if name not in _EXTRAS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extras.require(_EXTRAS[name], name)
    return getattr(importlib.import_module(f"{__name__}.{_EXTRAS[name]}_sampler"), name)
