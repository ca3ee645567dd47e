"""One run: `init`, `step`, `run`, and the `Result`."""

from jaxeda.loop.api import init, run, step
from jaxeda.loop.result import Result, Status
from jaxeda.loop.summary import Summary

__all__ = ["Result", "Status", "Summary", "init", "run", "step"]
