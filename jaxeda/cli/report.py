"""What the command prints."""

import argparse
import itertools
from typing import Any

import numpy as np

from jaxeda import Result, Status
from jaxeda.batch.job import Job
from jaxeda.loop.limits import population_size
from jaxeda.loop.printing import bit_string
from jaxeda.problems import Problem

_DEFAULT_BUDGET = "the default budget ended runs early; --max-evaluations inf uses all the time"


def collect(
    options: argparse.Namespace,
    problem: Problem,
    job: Job,
    result: Result,
    resumed: int,
    compile_seconds: float,
    seconds: float,
) -> dict[str, Any]:
    """Return the facts about a finished job, as values that JSON can hold.

    `resumed` is how many evaluations came from a checkpoint.
    """
    if not (best := result.best_run()).evaluations:
        raise ValueError("No run began within --max-seconds.")
    has_target, evaluations = bool(best.has_target), int(result.evaluations.sum())
    top = result.archive and result.archive.best(result.sense)
    is_at_best = result.feasible & (result.best_fitness == best.best_fitness)

    def values(bits: Any) -> list[int] | None:
        return None if problem.encoding is None else problem.encoding.decode(bits).tolist()

    return {
        "best_fitness": plain(best.best_fitness),
        "best_bits": best.best_bits.tolist(),
        "best_point": values(best.best_bits),
        "top": top
        and [
            {"fitness": plain(f), "bits": x.tolist(), "point": values(x)}
            for x, f in zip(*top, strict=True)
        ],
        "feasible": bool(best.feasible),
        "violation": plain(best.violation),
        "feasible_rate": float(result.feasible.mean()) if problem.constrained else None,
        "labels": problem.labels,
        "best_seed": int(best.seed),
        "problem": options.problem,
        "num_bits": problem.num_bits,
        "sense": problem.sense,
        "algorithm": options.algorithm,
        "population_size": population_size(job.plan.algorithm, job.plan.context),
        "seeds": job.num_runs,
        "target": plain(job.plan.target.value) if has_target else None,
        "success_rate": float(result.success.mean()) if has_target else None,
        "share_at_best": float(is_at_best.mean()),
        "device": job.hosts.devices[0].device_kind,
        "unfinished": int(np.sum(result.status == Status.TIME)),
        "note": result._remark and _DEFAULT_BUDGET,
        "evaluations": evaluations,
        "seconds": seconds,
        "compile_seconds": compile_seconds,
        "evaluations_per_second": (evaluations - resumed) / seconds,
    }


def as_text(facts: dict[str, Any]) -> str:
    """Lay the facts out for a person."""
    if facts["target"] is None:
        share, goal = facts["share_at_best"], "the best value found; there was no target"
    else:
        share, goal = facts["success_rate"], f"the target, {facts['target']}"
    runs, size = facts["seeds"], facts["population_size"]
    lines = {
        "problem": "{problem}: {sense}imise over {num_bits:,} bits".format_map(facts),
        "algorithm": facts["algorithm"] + (f", population {size:,}" if size else ""),
        "best fitness": "{best_fitness} (seed {best_seed})".format_map(facts),
        "best point" if facts["best_point"] else "best bits": _spelled(
            facts["best_point"], facts["best_bits"]
        ),
        "set to 1": _chosen_nodes(facts),
        "top": f"\n{'':14}".join(
            f"{each['fitness']}  {_spelled(each['point'], each['bits'])}"
            for each in facts["top"] or ()
        ),
        "feasible": _feasibility(facts),
        "success rate": f"{share:.1%}: {round(share * runs):,} of {runs:,} runs reached {goal}",
        "unfinished": facts["unfinished"] and f"{facts['unfinished']:,} runs, at --max-seconds",
        "note": facts["note"],
        "device": facts["device"],
        "speed": "{evaluations_per_second:,.0f} evaluations a second ({evaluations:,} in all; "
        "{seconds:.2f} s after compiling for {compile_seconds:.1f} s)".format_map(facts),
    }
    return "\n".join(f"{label:<14}{text}" for label, text in lines.items() if text)


def _spelled(point: list[int] | None, bits: list[int]) -> str:
    return " ".join(map(str, point)) if point else bit_string(bits)


def _chosen_nodes(facts: dict[str, Any]) -> str | None:
    if facts["labels"] is None:
        return None
    chosen = itertools.compress(facts["labels"], facts["best_bits"])
    return ", ".join(map(repr, chosen)) or "none"


def _feasibility(facts: dict[str, Any]) -> str | None:
    if facts["feasible_rate"] is None:
        return None
    if not facts["feasible"]:
        return f"NO: no run found a feasible point; this one's violation is {facts['violation']}"
    runs = facts["seeds"]
    return f"yes, as in {round(facts['feasible_rate'] * runs):,} of {runs:,} runs"


def plain(value: object) -> Any:
    """Return a Python number with the dtype's digits: 0.9, not 0.8999999761581421."""
    value = np.asarray(value)
    if value.dtype.kind != "f":
        return value.item()
    return float(str(value)) if np.isfinite(value) else None  # JSON has no infinity.
