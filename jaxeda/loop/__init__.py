"""One run: `init`, `step`, `run`, and the `Result`."""

from jaxeda.loop.api import init, run, step
from jaxeda.loop.migrations import load
from jaxeda.loop.result import Result, Status
from jaxeda.loop.summary import Summary, evaluations_per_success, success_interval

__all__ = [
    "Result",
    "Status",
    "Summary",
    "evaluations_per_success",
    "init",
    "load",
    "run",
    "step",
    "success_interval",
]
