"""`Annealer` as one of dimod's samplers."""

import inspect
import math
from typing import Any

import numpy as np

from jaxeda._core import checks, extras
from jaxeda.algorithms.search.annealer import Annealer
from jaxeda.batch.api import solve
from jaxeda.problems import from_dimod

dimod = extras.require("dimod", "DimodSampler")

_GENERATIONS = 32


class DimodSampler(dimod.Sampler, dimod.Initialized):  # type: ignore[name-defined]
    """A `dimod.Sampler` whose reads are independent runs of `Annealer`. Needs the extra `dimod`.

    A read is its run's best point, and dimod computes its energy. `sample_qubo` and `sample_ising`
    take the keywords of `sample`.

    >>> DimodSampler().sample_ising({"a": 1}, {("a", "b"): 2}, seed=0).first.energy.item()
    -3.0
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keywords of `sample`."""
        return {name: [] for name in list(inspect.signature(self.sample).parameters)[1:-1]}

    @property
    def properties(self) -> dict[str, Any]:
        """It has none."""
        return {}

    def sample(
        self,
        bqm: Any,
        num_reads: int | None = None,
        seed: int | None = None,
        max_evaluations: float | None = None,
        keep_best: int | None = None,
        initial_states: Any = None,
        initial_states_generator: str = "random",
        time_limit: float | None = None,
        timeout: float | None = None,
        **unknown: Any,
    ) -> Any:
        """Return a `dimod.SampleSet` with a row for each read.

        Args:
            bqm: the model.
            num_reads: by default as many as the `initial_states`, or 1.
            seed: by default a new one each time.
            max_evaluations: for each read; by default 32 generations' worth, or all of the time.
            keep_best: give instead so many of the best distinct points of all the reads.
            initial_states: samples, one for each read, which then ends on no worse a point.
            initial_states_generator: if those are too few: "random", "tile", or "none" to refuse.
            time_limit: seconds for all reads, after compilation. Those not begun give no row.
            timeout: the same, as milliseconds for each read.
        """
        self.remove_unknown_kwargs(**unknown)
        seed = checks.optional_integer("seed", seed, 0)
        given = 0 if initial_states is None else len(dimod.as_samples(initial_states)[0])
        parsed = self.parse_initial_states(bqm, initial_states, initial_states_generator, num_reads)
        if not bqm.num_variables:
            return parsed.initial_states
        shifted = bqm.copy()
        shifted.offset = 0  # It could only cost precision.
        problem, algorithm, count = from_dimod(shifted), Annealer(), parsed.num_reads
        if timeout is not None:
            time_limit = min(checks.rate("timeout", timeout) * count / 1000, time_limit or math.inf)
        if max_evaluations is None:
            usual = _GENERATIONS * algorithm.sizes(problem.context).rows
            max_evaluations = usual if time_limit is None else math.inf
        seeds = np.random.SeedSequence(seed).generate_state(count)
        states, bits = parsed.initial_states.samples(sorted_by=None), []
        for first, reads in _groups(count, given, initial_states_generator == "tile"):
            result = solve(
                problem,
                algorithm,
                seeds=seeds[reads],
                max_evaluations=max_evaluations,
                keep_best=keep_best,
                initial_bits=dict(states[first]) if first < given else None,
                max_seconds=time_limit and time_limit * len(reads) / count,
            )
            has_begun = result.evaluations > 0
            kept = result.archive and result.archive.best(result.sense)
            bits.append(kept[0] if kept else result.best_bits[has_begun])
        values = np.concatenate(bits).astype(np.int8)
        values = 2 * values - 1 if bqm.vartype is dimod.SPIN else values
        samples = dimod.SampleSet.from_samples_bqm((values, problem.labels), bqm)
        if keep_best is None:
            return samples
        distinct = samples.aggregate().truncate(keep_best)
        distinct.record.num_occurrences[:] = 1
        return distinct


def _groups(count: int, given: int, is_tiled: bool) -> list[tuple[int, np.ndarray]]:
    """Group the reads by their initial state. Number `given` stands for none."""
    reads = np.arange(count)
    starts = reads % given if is_tiled else np.minimum(reads, given)
    return [(start, reads[starts == start]) for start in np.unique(starts).tolist()]
