"""The `jaxeda` command."""

import json
import os
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxeda.batch.api import solve_by
from jaxeda.batch.job import Job
from jaxeda.cli import arguments, output, report
from jaxeda.loop.result import Result

_MISTAKES = ValueError, TypeError, OSError, ImportError, MemoryError, jax.errors.JaxRuntimeError
_SOLVE_KEYWORDS = (
    *("seeds", "max_generations", "max_evaluations", "max_seconds", "target", "keep_best"),
    *("checkpoint", "checkpoint_seconds"),
)


def command() -> int:
    """As `main`, in a process of its own, which keeps compiled programs on disk for the next."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxeda")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 2 for a mistake, which gets one line."""
    try:
        _solve(argv)
    except KeyboardInterrupt:
        print("jaxeda: interrupted", file=sys.stderr)
        return 130
    except _MISTAKES as error:
        named_file = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if named_file else str(error)  # type: ignore[union-attr]
        print("jaxeda: error:", " ".join(cause.split()) or "out of memory", file=sys.stderr)
        return 2
    return 0


def _solve(argv: Sequence[str] | None) -> None:
    options = arguments.parse(argv)
    for flag, path in ("--output", options.output), ("--plot", options.plot):
        if path:
            output.check_destination(flag, path, [options.problem, options.checkpoint])
    history = bool(options.plot or options.checkpoint)  # A later call may add --plot.
    keywords = arguments.file_keywords(options)
    problem = arguments.load_problem(
        options.problem, options.format, options.sense, options.instance, **keywords
    )
    algorithm = None
    if options.algorithm is not None:
        make = arguments.ALGORITHMS[options.algorithm]
        algorithm = make(problem.num_bits, options.population_size)
    given = {name: getattr(options, name) for name in _SOLVE_KEYWORDS}
    facts = {}

    def run(job: Job) -> Result:
        if algorithm is None:
            picked = arguments.without_population(job.plan.algorithm, options.population_size)
            options.algorithm = type(picked).__name__.lower()
        started = time.perf_counter()
        resumed, compiled_first = job.compile().evaluations, job.compile_seconds
        compiled = time.perf_counter()
        result = job.run(progress=sys.stderr.isatty())
        compiling = compiled - started + job.compile_seconds - compiled_first
        seconds = time.perf_counter() - started - compiling
        facts.update(report.collect(options, problem, job, result, resumed, compiling, seconds))
        return result

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ of \d+ runs|No run found")  # The report says it.
        result = solve_by(run, problem, algorithm, history=history, **given)
    print(json.dumps(facts) if options.json else report.as_text(facts))
    if options.output:
        output.write_runs(options.output, result)
    if options.plot:
        title = f"{options.algorithm} on {Path(options.problem).name}"
        output.write_plot(options.plot, result, title)
