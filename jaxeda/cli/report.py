"""What the command prints."""

import argparse
import json
from typing import Any

import numpy as np

from jaxeda import Result
from jaxeda.batch.job import Job
from jaxeda.loop.result import bit_string


def collect(
    options: argparse.Namespace, job: Job, result: Result, compile_seconds: float, seconds: float
) -> dict[str, Any]:
    """Return the facts about a finished job, as values that JSON can hold."""
    problem, best = job.plan.problem, result.best_run()
    has_target, evaluations = bool(best.has_target), int(result.evaluations.sum())
    return {
        "best_fitness": _plain(best.best_fitness),
        "best_bits": best.best_bits.tolist(),
        "best_seed": int(best.seed),
        "problem": options.problem,
        "num_bits": problem.num_bits,
        "sense": problem.sense,
        "algorithm": options.algorithm,
        "population_size": job.plan.algorithm.generation_size(problem.num_bits),
        "seeds": job.num_runs,
        "target": _plain(job.plan.target.value) if has_target else None,
        "success_rate": float(result.success.mean()) if has_target else None,
        "share_at_best": float(np.mean(result.best_fitness == best.best_fitness)),
        "device": job.device.device_kind,
        "evaluations": evaluations,
        "seconds": seconds,
        "compile_seconds": compile_seconds,
        "evaluations_per_second": evaluations / seconds,
    }


def as_text(facts: dict[str, Any]) -> str:
    """Lay the facts out for a person."""
    if facts["target"] is None:
        share, goal = facts["share_at_best"], "the best value found; there was no target"
    else:
        share, goal = facts["success_rate"], f"the target, {facts['target']}"
    runs = facts["seeds"]
    lines = {
        "problem": "{problem}: {sense}imise over {num_bits:,} bits".format_map(facts),
        "algorithm": "{algorithm}, population {population_size:,}".format_map(facts),
        "best fitness": "{best_fitness} (seed {best_seed})".format_map(facts),
        "best bits": bit_string(facts["best_bits"]),
        "success rate": f"{share:.1%}: {round(share * runs):,} of {runs:,} runs reached {goal}",
        "device": facts["device"],
        "speed": "{evaluations_per_second:,.0f} evaluations a second ({evaluations:,} in "
        "{seconds:.2f} s, after compiling for {compile_seconds:.1f} s)".format_map(facts),
    }
    return "\n".join(f"{label:<14}{text}" for label, text in lines.items())


def _plain(value: Any) -> int | float:
    """Return a fitness as a Python number with its dtype's digits: 0.9, not 0.8999999761581421."""
    return json.loads(str(np.asarray(value)))
