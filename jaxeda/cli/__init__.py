"""The `jaxeda` command."""

import json
import sys
import time
from collections.abc import Sequence

import jax

from jaxeda.batch.job import Job
from jaxeda.cli import arguments, report
from jaxeda.loop.engine import Plan


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 2 for a mistake, which gets one line."""
    try:
        print(_solve(argv))
    except KeyboardInterrupt:
        print("jaxeda: interrupted", file=sys.stderr)
        return 130
    except (ValueError, TypeError, OSError, MemoryError, jax.errors.JaxRuntimeError) as error:
        named_file = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if named_file else str(error)  # type: ignore[union-attr]
        print("jaxeda: error:", " ".join(cause.split()) or "out of memory", file=sys.stderr)
        return 2
    return 0


def _solve(argv: Sequence[str] | None) -> str:
    options = arguments.parse(argv)
    problem = arguments.load_problem(options.problem, options.format, options.sense)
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
    result = job.run(progress=sys.stderr.isatty())
    facts = report.collect(options, job, result, compiled - started, time.perf_counter() - compiled)
    return json.dumps(facts) if options.json else report.as_text(facts)
