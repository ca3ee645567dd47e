"""`Annealer` as one of dimod's samplers."""

from typing import Any

import numpy as np

from jaxeda._core import checks, extras
from jaxeda.algorithms.search.annealer import Annealer
from jaxeda.batch.api import solve
from jaxeda.problems import from_dimod

dimod = extras.require("dimod", "DimodSampler")

_GENERATIONS = 32


class DimodSampler(dimod.Sampler):  # type: ignore[name-defined]
    """A `dimod.Sampler` whose reads are independent runs of `Annealer`. Needs the extra `dimod`.

    `sample`, `sample_qubo` and `sample_ising` take `num_reads` (by default 1), `seed` (by default
    a new one each time) and each read's `max_evaluations` (by default 32 generations' worth).
    A read is its run's best point, and dimod computes its energy. With `keep_best=k`, the rows are
    instead the k best distinct points of all the reads.

    >>> DimodSampler().sample_ising({"a": 1}, {("a", "b"): 2}, seed=0).first.energy.item()
    -3.0
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keywords of `sample`."""
        return {"num_reads": [], "seed": [], "max_evaluations": [], "keep_best": []}

    @property
    def properties(self) -> dict[str, Any]:
        """It has none."""
        return {}

    def sample(
        self,
        bqm: Any,
        num_reads: int = 1,
        seed: int | None = None,
        max_evaluations: int | None = None,
        keep_best: int | None = None,
        **unknown: Any,
    ) -> Any:
        """Return a `dimod.SampleSet` with a row for each read."""
        self.remove_unknown_kwargs(**unknown)
        num_reads = checks.integer("num_reads", num_reads)
        seed = checks.optional_integer("seed", seed, 0)
        if not bqm.num_variables:
            return dimod.SampleSet.from_samples_bqm((np.empty((num_reads, 0), np.int8), []), bqm)
        problem, algorithm = from_dimod(bqm), Annealer()
        if max_evaluations is None:
            max_evaluations = _GENERATIONS * algorithm.sizes(problem.context).rows
        seeds = np.random.SeedSequence(seed).generate_state(num_reads).tolist()
        options: Any = {"seeds": seeds, "max_evaluations": max_evaluations, "keep_best": keep_best}
        result = solve(problem, algorithm, **options)
        kept = result.archive and result.archive.best(result.sense)
        bits = kept[0] if kept else result.best_bits
        values = 2 * bits - 1 if bqm.vartype is dimod.SPIN else bits
        return dimod.SampleSet.from_samples_bqm((values.astype(np.int8), problem.labels), bqm)
