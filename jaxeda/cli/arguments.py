"""From the words on the command line to a problem, an algorithm and limits."""

import argparse
import inspect
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jaxeda
from jaxeda import Algorithm, problems
from jaxeda._core.fitness_rules import Sense
from jaxeda.algorithms.edas.ifca import elitist_ifca
from jaxeda.problems.formats import FORMATS

ALGORITHMS: dict[str, Callable[[int, int | None], Algorithm]] = {
    "auto": lambda num_bits, size: without_population(jaxeda.Auto(), size),
    "annealer": lambda num_bits, size: without_population(jaxeda.Annealer(), size),
    "surrogate-search": lambda num_bits, size: without_population(jaxeda.SurrogateSearch(), size),
    "gomea": lambda num_bits, size: without_population(jaxeda.GOMEA(), size),
    "hill-climber": lambda num_bits, size: without_population(jaxeda.HillClimber(), size),
    "random-search": lambda num_bits, size: jaxeda.RandomSearch(population_size=size),
    "elitist-ifca": elitist_ifca,
    "ifca": lambda num_bits, size: jaxeda.IFCA(population_size=size),
    "umda": lambda num_bits, size: jaxeda.UMDA(population_size=size),
    "fda": lambda num_bits, size: jaxeda.FDA(population_size=size),
    "tree-eda": lambda num_bits, size: jaxeda.TreeEDA(population_size=size),
    "pada2": lambda num_bits, size: jaxeda.PADA2(population_size=size),
    "boa": lambda num_bits, size: jaxeda.BOA(population_size=size),
    "hboa": lambda num_bits, size: jaxeda.HBOA(population_size=size),
    "ecga": lambda num_bits, size: jaxeda.ECGA(population_size=size),
    "deum": lambda num_bits, size: jaxeda.DEUM(population_size=size),
    "histogram-eda": lambda num_bits, size: jaxeda.HistogramEDA(population_size=size),
    "pbil": lambda num_bits, size: jaxeda.PBIL(population_size=size),
    "natural-gradient": lambda num_bits, size: jaxeda.NaturalGradient(population_size=size),
    "pada2-pls": lambda num_bits, size: jaxeda.PADA2(population_size=size, sampler="pls"),
}

_BENCHMARKS: tuple[Callable[..., problems.Problem], ...] = (
    *(problems.onemax, problems.leading_ones, problems.alternated_bits, problems.trap),
    *(problems.deceptive3, problems.first_polytree5, problems.spin_glass, problems.nk),
    *(problems.hiff, problems.htrap),
)
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in _BENCHMARKS}

_TABLE_SWITCHES = {
    "header": "whether a table's first row names its columns",
    "comments": "whether a table's lines that start with # are comments",
    "labels": "whether an edge list's nodes stay text, even if all are numbers",
    "fields": "whether an Ising model's diagonal holds its fields",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the options, or raise ValueError."""
    parser = _Parser(prog="jaxeda", description=jaxeda.__doc__)
    parser.add_argument("--version", action="version", version=f"jaxeda {jaxeda.__version__}")
    solve = parser.add_subparsers(required=True, dest="command").add_parser(
        "solve",
        help="optimise a benchmark or a file",
        epilog=f"Benchmarks: {' '.join(map(_usage, BENCHMARKS))}",
    )
    add = solve.add_argument
    add("problem", metavar="PROBLEM", help="a file, or a benchmark such as trap:60 or nk:40,k=3")
    usual = "default: annealer for a file, but auto for a knapsack or a benchmark"
    add("--algorithm", type=str.lower, choices=ALGORITHMS, help=usual)
    add("--seeds", type=_count, default=1, metavar="N", help="independent runs (default: 1)")
    add("--population-size", type=_count, metavar="N", help="default: from the number of bits")
    add("--max-evaluations", type=_budget, metavar="N", help="the budget of each run, or inf")
    add("--max-generations", type=_count, metavar="N", help="likewise; with neither, a default")
    add("--max-seconds", type=_number, metavar="S", help="for the whole job, after compilation")
    stop = "stop at this value (default: the known optimum; inf: never)"
    add("--target", type=_number, metavar="F", help=stop)
    unsettled = "where the content does not settle it: %(choices)s"
    add("--format", choices=FORMATS, metavar="NAME", help=unsettled)
    add("--instance", type=_count, default=1, metavar="N", help="in a file of several (default: 1)")
    add("--num-colours", type=_count, metavar="K", help="colour a DIMACS graph with so many")
    for keyword, meaning in _TABLE_SWITCHES.items():
        add(f"--{keyword}", action=argparse.BooleanOptionalAction, help=meaning)
    edge = "an edge list's nodes and weight, by name or by position from 0"
    add("--columns", type=re.compile(" *, *").split, metavar="A,B[,W]", help=edge)
    add("--decimal", choices=(".", ","), metavar="MARK", help="a table's decimal mark: . or ,")
    add("--sense", choices=("max", "min"), help="default: the problem's own")
    add("--keep-best", type=_count, metavar="K", help="list the best distinct points of all runs")
    add("--json", action="store_true", help="print one JSON object")
    add("--output", type=Path, metavar="FILE", help="write a row for each run, as .csv or .json")
    add("--plot", type=Path, metavar="FILE", help="draw the convergence, as .png, .svg or .pdf")
    add("--checkpoint", metavar="FILE", help="save to this file, and resume from it")
    add("--checkpoint-seconds", type=_number, default=60, metavar="S", help="default: 60")
    return parser.parse_args(argv)


def file_keywords(options: argparse.Namespace) -> dict[str, Any]:
    """Return those of `problems.read`'s keywords that flags have given."""
    names = *_TABLE_SWITCHES, "columns", "decimal", "num_colours"
    given = {name: getattr(options, name) for name in names}
    return {keyword: value for keyword, value in given.items() if value is not None}


def load_problem(
    text: str, format: str | None, sense: Sense | None, instance: int = 1, **keywords: Any
) -> problems.Problem:
    """Read the file that `text` names or, failing that, build the benchmark."""
    name, _, values = text.partition(":")
    name = name.lower().replace("-", "_")
    if os.path.isfile(text) or name not in BENCHMARKS:
        if not os.path.exists(text):
            raise ValueError(
                f"{text}: no such file, nor one of the benchmarks {', '.join(BENCHMARKS)}."
            )
        return problems.read(text, format, instance, sense, **keywords)
    if flags := ["format"] * (format is not None) + ["instance"] * (instance != 1) + [*keywords]:
        raise ValueError(f"--{flags[0].replace('_', '-')} is for files, and {text} is a benchmark.")
    return _benchmark(name, values).with_sense(sense)


def without_population(algorithm: Algorithm, size: int | None) -> Algorithm:
    """Return an algorithm that has no population, unless the user gave it a `size`."""
    if size is not None:
        name = type(algorithm).__name__
        raise ValueError(f"{name} has no --population-size: choose an --algorithm such as ifca.")
    return algorithm


def _benchmark(name: str, text: str) -> problems.Problem:
    args: list[int] = []
    keywords: dict[str, Any] = {}
    try:
        for item in re.split("[,:]", text):
            keyword, _, value = item.rpartition("=")
            if keyword:
                keywords[keyword.strip()] = int(value)
            else:
                args.append(int(value))
        inspect.signature(BENCHMARKS[name]).bind(*args, **keywords)
    except (ValueError, TypeError):
        raise ValueError(
            f"Write the benchmark as {_usage(name)} with whole numbers, not {name}:{text}"
        ) from None
    return BENCHMARKS[name](*args, **keywords)


def _usage(name: str) -> str:
    """Describe a benchmark's arguments, as in `trap:N[,order=5]`."""
    parameters = inspect.signature(BENCHMARKS[name]).parameters.values()
    required = ",".join(p.name.upper() for p in parameters if p.default is p.empty)
    optional = "".join(f"[,{p.name}={p.default}]" for p in parameters if p.default is not p.empty)
    return f"{name}:{required}{optional}"


def _number(text: str) -> int | float:
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, got {text!r}") from None


def _count(text: str) -> int:
    """Accept 250000, 250_000 and 2.5e5."""
    value = _number(text)
    if not (value >= 1 and value % 1 == 0):
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(value)


def _budget(text: str) -> float:
    return math.inf if _number(text) == math.inf else _count(text)
