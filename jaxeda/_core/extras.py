"""Optional packages, imported only when they are used."""

import importlib
from typing import Any

_EXTRAS = {"matplotlib": "plots"}


def require(module: str, purpose: str) -> Any:
    """Return the module, or say which extra has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}, from the extra jaxeda[{_EXTRAS.get(package, package)}]: "
            f"pip install {package}"
        ) from error
