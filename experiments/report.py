"""A long experiment's cells: measured once, kept across interruptions, and written as Markdown."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from experiments.common import hardware, table_row

RESULTS = Path(__file__).parent / "results"


class Report:
    """Takes `--quick` and `--output` from the command line."""

    def __init__(self, name: str, title: str, argv: Sequence[str] | None = None) -> None:
        parser = argparse.ArgumentParser(description=title)
        parser.add_argument("--quick", action="store_true", help="a few small cells, few runs")
        parser.add_argument("--output", type=Path, help="default: experiments/results, or build")
        options = parser.parse_args(argv)
        self.quick = options.quick
        folder = options.output or (Path("build") if self.quick else RESULTS)
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{name}.md"
        self._kept = folder / f"{name}.partial.json"
        self._cells = json.loads(self._kept.read_text()) if self._kept.exists() else {}
        command = f"python -m experiments.{name}" + " --quick" * self.quick
        self._lines = [f"# {title}", "", f"Written by `{command}`, on {hardware()}."]

    def each(self, measure: Callable[..., Any], cells: Iterable[tuple]) -> Iterator[tuple]:
        """Yield each cell, and what `measure(*cell)` gives now or gave before an interruption."""
        for cell in tqdm(list(cells), measure.__name__, unit="cell", file=sys.stderr):
            name = f"{measure.__name__}{tuple(cell)}"
            if name not in self._cells:
                self._cells[name] = measure(*cell)
                scratch = self._kept.with_suffix(".tmp")
                scratch.write_text(json.dumps(self._cells, default=float))
                scratch.replace(self._kept)
            yield cell, self._cells[name]

    def add(self, *lines: str) -> None:
        self._lines += ["", *lines]

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.add(*(table_row(*row) for row in [header, ["---"] * len(header), *rows]))

    def finish(self) -> None:
        print(text := "\n".join(self._lines))
        self.path.write_text(text + "\n", encoding="utf-8")
        self._kept.unlink(missing_ok=True)
