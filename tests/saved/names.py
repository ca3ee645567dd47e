"""The public names and their parameters. `python -m tests.saved.names` prints them as JSON."""

import importlib
import inspect
import json

PACKAGES = ["", ".algorithms", ".batch", ".bits", ".loop", ".models", ".plots", ".problems"]
# Beyond those in the reference, the methods that a subclass writes or calls.
METHODS = [
    "init",
    "ask",
    "tell",
    "start",
    "advance",
    "propose",
    "learn",
    "absorb",
    "generation_size",
    "selection_size",
    "batch_size",
    "default_evaluations",
    "has_converged",
    "is_capped",
    "working_bytes",
    "fit",
    "sample",
    "log_prob",
    "fit_packed",
    "sample_packed",
    "is_collapsed",
    "evaluate",
    "violation",
    "assess",
    "score",
    "with_sense",
    "encode",
    "decode",
    "positions",
    "best_run",
    "summary",
    "pooled",
    "to_dataframe",
    "to_columns",
    "save",
    "to_networkx",
    "covering",
    "marginal",
    "sets",
    "energy",
    "select",
    "merge",
    "keep",
    "capacity",
    "replace",
]


def parameters(function):
    """Return each one's name, kind and default, as text."""
    return [
        f"{p.name} {p.kind.name} {'required' if p.default is p.empty else repr(p.default)}"
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    names = {}
    for package in PACKAGES:
        module = importlib.import_module(f"jaxeda{package}")
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            names[path] = parameters(thing) if callable(thing) and name != "Status" else []
            if inspect.isclass(thing) and package != ".algorithms":
                methods = [m for m in METHODS if inspect.isfunction(getattr(thing, m, None))]
                names |= {f"{path}.{m}": parameters(getattr(thing, m)) for m in methods}
    return names


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(held)}" for name, held in public_names().items())
    print("{\n" + ",\n".join(lines) + "\n}")
