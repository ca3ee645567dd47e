"""The package as a whole: its layers, its names, and the examples in its documentation."""

import ast
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxeda
from docs import write_reference

ROOT = Path(__file__).parents[1]
LAYERS = [
    "_core",
    "bits",
    "spaces",
    "problems",
    "models",
    "algorithms",
    "loop",
    "study",
    "batch",
    "integrations",
    "plots",
    "cli",
]
PAGES = [
    *(ROOT / f"{name}.md" for name in ("README", "CONTRIBUTING", "CHANGELOG")),
    *sorted(ROOT.glob("docs/*.md")),
]
PAGES_WITH_EXAMPLES = [page for page in PAGES if "```python" in page.read_text()]


def imported_modules(source):
    """Yield what is imported, with the top package standing for all that it holds."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("jaxeda/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS[:-2])
def test_imports_point_down(layer):
    allowed = tuple(f"jaxeda.{below}" for below in LAYERS[: LAYERS.index(layer) + 1])
    for path in (ROOT / "jaxeda" / layer).rglob("*.py"):
        for name in imported_modules(path.read_text()):
            assert name.startswith(allowed) or not name.startswith("jaxeda"), (path, name)


@pytest.mark.parametrize("module", [jaxeda, jaxeda.models, jaxeda.plots, jaxeda.problems])
def test_public_names_exist_and_are_documented(module):
    """Dataclasses and named tuples make up a docstring of their signature, which is none."""
    for name in write_reference.public_names(module):
        assert not (getattr(module, name).__doc__ or f"{name}(").startswith(f"{name}("), name


def test_importing_starts_no_back_end_and_loads_no_extras():
    code = (
        "import sys, jax, jaxeda; jax.config.update('jax_num_cpu_devices', 2);"
        "assert not {'pandas', 'networkx', 'matplotlib', 'ioh', 'dimod', 'optuna'}"
        " & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"needs matplotlib, from the extra jaxeda\[plots\]"):
        jaxeda.plots.convergence({})


def test_the_reference_is_that_of_the_docstrings():
    assert (ROOT / "docs" / "reference.md").read_text() == write_reference.page(), "make reference"


def test_the_reference_keeps_an_entry_that_wraps_as_one_item():
    def function(first, second):
        """Summary.

        Args:
            first,
                second: one line,
                and another: with a colon.

        Returns:
            A pair: these two.
        """

    assert write_reference.prose(inspect.getdoc(function)) == (
        "Summary.\n\n**Args**\n\n- `first`, `second`: one line, and another: with a colon.\n\n"
        "**Returns**\n\nA pair: these two.\n"
    )


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_saved_with_their_outputs(path):
    cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
    kinds = {output["output_type"] for cell in cells for output in cell["outputs"]}
    assert all(cell["execution_count"] for cell in cells), "make saved-notebooks"
    assert kinds and "error" not in kinds


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (page.name, name, anchor)


def test_the_files_that_contributing_names_exist():
    for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "CONTRIBUTING.md").read_text()):
        folders = ROOT, ROOT / "jaxeda", ROOT / "jaxeda" / "algorithms"
        assert any((folder / name).exists() for folder in folders), name


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_and_print_what_they_say(page, capsys, tmp_path, monkeypatch):
    """A comment after a `print` is the line that it prints."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.M)
    assert promised and all(line in printed for line in promised), printed
