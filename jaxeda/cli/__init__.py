"""The `jaxeda` command."""

import json
import sys
import time
import warnings
from collections.abc import Sequence

import jax

from jaxeda.batch.job import Job
from jaxeda.cli import arguments, output, report
from jaxeda.loop.engine import Plan


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 2 for a mistake, which gets one line."""
    try:
        _solve(argv)
    except KeyboardInterrupt:
        print("jaxeda: interrupted", file=sys.stderr)
        return 130
    except (ValueError, TypeError, OSError, MemoryError, jax.errors.JaxRuntimeError) as error:
        named_file = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if named_file else str(error)  # type: ignore[union-attr]
        print("jaxeda: error:", " ".join(cause.split()) or "out of memory", file=sys.stderr)
        return 2
    return 0


def _solve(argv: Sequence[str] | None) -> None:
    options = arguments.parse(argv)
    if options.output:
        output.check_destination(options.output, options.problem)
    problem = arguments.load_problem(
        options.problem, options.format, options.sense, options.instance
    )
    algorithm = arguments.ALGORITHMS[options.algorithm](problem.num_bits, options.population_size)
    plan = Plan.of(
        problem,
        algorithm,
        max_generations=options.max_generations,
        max_evaluations=options.max_evaluations,
        target=options.target,
    )
    job = Job(plan, options.seeds)
    started = time.perf_counter()
    job.compile()
    compiled = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # The report says it.
        result = job.run(progress=sys.stderr.isatty())
    facts = report.collect(
        options, problem, job, result, compiled - started, time.perf_counter() - compiled
    )
    print(json.dumps(facts) if options.json else report.as_text(facts))
    if options.output:
        output.write_runs(options.output, result)
