"""Algorithms whose next points depend on the last ones, so that a generation takes many batches."""

from dataclasses import KW_ONLY

from jaxeda._core import checks
from jaxeda._core.pytree import static
from jaxeda.algorithms.base import Algorithm


class Phased(Algorithm):
    """A generation is a series of phases, and the memory is a `Cursor`. It takes any budget.

    `prepare` does the costly work between two phases, such as building a tree, and enters the next:
    a generation's first after `IDLE` or `STARTS`, and `IDLE`, with a size of 0, after its last.
    Within a phase, `propose` gives the batch at the cursor, and `learn` moves the cursor past it.
    Rows that were not wanted come back as empty places. In the loop, runs that are vmapped together
    wait for one another at the end of a phase, and so share the costly work.
    """

    _: KW_ONLY
    ask_size: int | None = static(default=None)

    is_phased = True

    def __post_init__(self) -> None:
        self._set(ask_size=checks.optional_integer("ask_size", self.ask_size, maximum=2**15))
