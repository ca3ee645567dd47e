"""jaxeda inside other libraries. Each name needs its extra, and imports it when first used."""

import importlib
from typing import Any

__all__ = ["DimodSampler", "OptunaSampler"]
_MODULES = {"DimodSampler": "dimod_sampler", "OptunaSampler": "optuna_sampler"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
