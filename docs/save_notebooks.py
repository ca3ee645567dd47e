"""Runs the notebooks, or those named, and saves them with their outputs: `make saved-notebooks`.

What they write to standard error, such as progress bars and warnings, is shown here and not saved.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"


def is_kept(output: nbformat.NotebookNode) -> bool:
    if output.get("name") == "stderr":
        print(output.text.rstrip().rpartition("\r")[2], file=sys.stderr)
        return False
    return "application/vnd.jupyter.widget-view+json" not in output.get("data", {})


def save(path: Path) -> None:
    notebook = nbformat.read(path, nbformat.NO_CONVERT)
    metadata = dict(notebook.metadata)
    options = {"record_timing": False, "coalesce_streams": True, "store_widget_state": False}
    with tempfile.TemporaryDirectory() as empty:  # No file of an earlier run may shape the outputs.
        nbclient.execute(notebook, cwd=empty, **options)
    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(is_kept, cell.outputs))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = str([output.get("text") or output.data.get("text/plain") for output in outputs])
    for folder in NOTEBOOKS.parent, Path.home(), sys.prefix, tempfile.gettempdir():
        if f"{folder}{os.sep}" in printed:
            sys.exit(f"{path.name} prints a path in {folder}, so it has not been saved.")
    nbformat.write(notebook, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as settings:
        Path(settings, "matplotlibrc").write_text("figure.dpi: 72\n")  # Keeps the files small.
        os.environ["MATPLOTLIBRC"] = settings
        for each in sys.argv[1:] or sorted(NOTEBOOKS.glob("*.ipynb")):
            print(Path(each).name, flush=True)
            save(Path(each))
