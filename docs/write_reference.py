"""Writes reference.md from the docstrings of the public names: `make reference`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import jaxeda

# Users call these. The other methods are how the package's layers talk to each other.
METHODS = {
    jaxeda.Algorithm: ["init", "ask", "tell"],
    jaxeda.Result: [
        "best_point",
        "recommended_point",
        "top",
        "front",
        "best_run",
        "summary",
        "pooled",
        "to_dataframe",
        "to_columns",
        "save",
    ],
    jaxeda.State: [
        "wanted",
        "best_bits",
        "best_fitness",
        "feasible",
        "generations",
        "evaluations",
        "invalid_evaluations",
    ],
    jaxeda.Study: [
        "ask",
        "tell",
        "give_up",
        "pending",
        "top",
        "best_point",
        "best_fitness",
        "front",
        "predict",
        "to_dataframe",
        "to_csv",
    ],
    jaxeda.Encoding: ["categorical", "subset", "permutation", "encode", "decode", "positions"],
    jaxeda.problems.Problem: ["evaluate", "violation", "dtype", "batch_shape", "with_sense"],
    jaxeda.models.Model: ["fit", "sample", "log_prob"],
    jaxeda.models.JunctionTree: ["covering", "marginal"],
    jaxeda.models.Linkage: ["sets"],
    jaxeda.models.MarkovNetworkParams: ["energy"],
}
# Users never call the constructors of these, nor those of the classes whose names end in "Params".
NEVER_BUILT = {
    jaxeda.Algorithm,
    jaxeda.Bisection,
    jaxeda.Info,
    jaxeda.Result,
    jaxeda.State,
    jaxeda.Status,
    jaxeda.Summary,
    jaxeda.problems.Problem,
    jaxeda.models.Fit,
    jaxeda.models.JunctionTree,
    jaxeda.models.Linkage,
    jaxeda.models.Model,
    jaxeda.models.Network,
}


def signature(function: object) -> str:
    if isinstance(function, property) or function in NEVER_BUILT:
        return ""
    if function.__name__.endswith("Params"):
        return ""
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return re.sub(r"<class '.*?(\w+)'>", r"\1", str(inspect.Signature(parameters)))


def item(text: str) -> str:
    """Turn "a, b: meaning", over any number of lines, into an item of a list."""
    names, meaning = " ".join(text.split()).split(": ", 1)
    return f"- {', '.join(f'`{name}`' for name in names.split(', '))}: {meaning}\n"


def prose(docstring: str) -> str:
    """Turn a docstring's sections into Markdown. An entry goes on while it is indented."""

    def section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2])
        if title != "Returns":
            body = "".join(map(item, re.split(r"\n(?=\S)", body)))
        return f"**{title}**\n\n{body}"

    pattern = r"^(Args|Attributes|Returns|Raises):\n((?: {4}.*\n)+)"
    return re.sub(pattern, section, docstring.strip() + "\n", flags=re.M)


def statuses() -> str:
    """List `Status`'s members. Python drops their docstrings, so those come from the source."""
    _, *body = ast.parse(inspect.getsource(jaxeda.Status)).body[0].body
    pairs = zip(jaxeda.Status, body[1::2], strict=True)
    return "".join(item(f"{status.name}: {string.value.value}") for status, string in pairs)


def entry(name: str, thing: object, level: int) -> Iterator[str]:
    text, _, example = inspect.getdoc(thing).partition("\n>>>")
    yield f"{'#' * level} {name}\n"
    if call := signature(thing):
        yield f"`{name}{call}`\n"
    yield prose(text)
    if example:
        yield f"```pycon\n>>>{example}\n```\n"
    if thing is jaxeda.Status:
        yield statuses()
    methods = METHODS.get(thing, []) if inspect.isclass(thing) else []
    for method in methods + ["to_networkx"] * hasattr(thing, "to_networkx"):
        yield from entry(f"{name}.{method}", getattr(thing, method), level + 1)


def public_names(module: ModuleType) -> list[str]:
    """Return the names of a module's functions and classes, lazily imported ones too."""
    names = getattr(module, "__all__", vars(module))
    return [name for name in names if name[0] != "_" and callable(getattr(module, name))]


def page() -> str:
    lines = ["# API reference\n", "`make reference` writes this page from the docstrings.\n"]
    for module in jaxeda, jaxeda.problems, jaxeda.models, jaxeda.plots, jaxeda.integrations:
        lines.append(f"## {module.__name__}\n")
        for name in sorted(
            public_names(module), key=lambda name: (name[0].isupper(), name.lower())
        ):
            lines += entry(name, getattr(module, name), 3)
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
