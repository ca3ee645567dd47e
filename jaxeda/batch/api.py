"""The host-side ways in: many seeds and instances in one call."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxeda._core.fitness_rules import Sense
from jaxeda._core.precision import own_x64
from jaxeda._core.saved_format import Destination
from jaxeda.algorithms import Algorithm
from jaxeda.batch.checkpoints.checkpoint import Checkpoint, open_checkpoint
from jaxeda.batch.compiling.sizing import check_devices
from jaxeda.batch.defaults import pick, plan_pick
from jaxeda.batch.job import Callback, Job, Seeds
from jaxeda.loop.recommendation import make_plan
from jaxeda.loop.result import Result, Status
from jaxeda.loop.tracking import Track
from jaxeda.problems import from_function
from jaxeda.problems.base import Problem, check_problem
from jaxeda.problems.functions.probes import MOST_ANSWERS, VISIBLE, answers_hold, may_be_rounded
from jaxeda.spaces.encoding import Encoding, Points


def solve(
    problem: Problem,
    algorithm: Algorithm | None = None,
    *,
    seeds: Seeds = 1,
    max_generations: int | None = None,
    max_evaluations: float | None = None,
    target: ArrayLike | None = None,
    initial_bits: Points = None,
    history: int | bool = False,
    track: Track | None = None,
    keep_state: bool = False,
    keep_best: int | None = None,
    recommend: int | None = None,
    max_seconds: float | None = None,
    progress: bool = False,
    devices: Any = None,
    chunk_size: int | None = None,
    checkpoint: Destination | None = None,
    checkpoint_seconds: float = 60,
    checkpoint_tag: str | None = None,
    callback: Callback | None = None,
) -> Result:
    """Run every seed on every instance. Seed s is `run(jax.random.key(s), ...)`, in any batch.

    It works in 64 bits if the problem `needs_x64` or calls Python.

    Args:
        problem: one instance, or a `problems.stack` of them.
        algorithm: by default, the one that suits the problem and the budget, which
            `result.algorithm` names. The manual's "Choosing an algorithm" has the rule.
        seeds: a count, meaning `range(count)`, or a sequence of ints in [0, 2^32).
        max_generations, max_evaluations, initial_bits: as in `run`, for each run.
        target: as in `run`. A stack may have one for each instance.
        history, track, keep_state, keep_best, recommend: as in `run`.
        max_seconds: for the whole job, after compilation. Runs stop at the end of a batch, and
            those that have not ended get the status `TIME`. With `max_evaluations=math.inf` it is
            the budget, and each run gets a share.
        progress: show a bar, in a terminal or a notebook.
        devices: some of `jax.devices()`, or a count. By default all cores of the CPU, or all local
            accelerators. With those of several processes, each must make the same call.
        chunk_size: how many runs go at once, on each core or over all devices; by default, fitted
            to their memory.
        checkpoint: a file to save to, and to resume from if it exists. Budgets may then grow.
        checkpoint_seconds: between saves. It is also saved at the end, on an error, on Ctrl-C
            and on SIGTERM.
        checkpoint_tag: names the version of a Python objective, which cannot be compared.
        callback: gets the result so far as the job goes on, and stops it by returning true.

    Returns:
        NumPy arrays with leading axes `[seeds]`, or `[instances, seeds]`, and int64 counts.

    >>> from jaxeda import problems
    >>> glasses = problems.stack([problems.spin_glass(4, seed) for seed in range(3)])
    >>> solve(glasses, seeds=8).success.shape
    (3, 8)
    """
    return solve_by(
        lambda job: job.run(progress, callback),
        problem,
        algorithm,
        seeds=seeds,
        devices=devices,
        chunk_size=chunk_size,
        max_seconds=max_seconds,
        checkpoint=checkpoint,
        checkpoint_seconds=checkpoint_seconds,
        checkpoint_tag=checkpoint_tag,
        recommend=recommend,
        max_generations=max_generations,
        max_evaluations=max_evaluations,
        target=target,
        initial_bits=initial_bits,
        history=history,
        track=track,
        keep_state=keep_state,
        keep_best=keep_best,
    )


def solve_by(
    run: Callable[[Job], Result],
    problem: Problem,
    algorithm: Algorithm | None,
    *,
    seeds: Seeds,
    devices: Any = None,
    chunk_size: int | None = None,
    max_seconds: float | None = None,
    checkpoint: Destination | None = None,
    checkpoint_seconds: float = 60,
    checkpoint_tag: str | None = None,
    recommend: int | None = None,
    largest: int = 0,
    **options: Any,
) -> Result:
    """Make the job of a call of `solve`, and `run` it. `options` are `Plan.of`'s.

    If 64 bits do not confirm what it found in 32, the job is done again in 64, unless it was cut
    short.
    """
    opened: contextlib.AbstractContextManager[Checkpoint | None] = contextlib.nullcontext()
    if checkpoint is not None:
        devices = check_devices(devices)
        opened = open_checkpoint(checkpoint, devices, checkpoint_seconds, checkpoint_tag)
    with opened as file:
        make = plan_pick if algorithm is None else make_plan
        if algorithm is None:
            saved = file.settings if file else {}
            algorithm, recommend = pick(problem, seeds, recommend, saved, **options)
        algorithm = file.continuing(algorithm) if file else algorithm

        def attempt() -> Result:
            plan = make(problem, algorithm, recommend, **options)
            return run(Job(plan, seeds, devices, chunk_size, max_seconds, file, largest))

        is_wide = check_problem(problem).wants_x64(options.get("target")) or (file and file.x64)
        result = None if is_wide else attempt()
        try:
            if result is not None and _is_confirmed(problem, result):
                return result
            with own_x64():
                if result is not None and Status.TIME in result.status:
                    return _restated(problem, result)
                return attempt()
        except KeyboardInterrupt as error:
            if result is not None:  # The job in 32 bits had ended.
                vars(error)["result"] = result
            raise


def _is_confirmed(problem: Problem, result: Result) -> bool:
    """Whether the best runs' answers hold in 64 bits."""
    if not may_be_rounded(problem, result.best_fitness):
        return True
    best = result._ranking()[..., :MOST_ANSWERS, None]
    return answers_hold(problem, np.take_along_axis(result.best_bits, best, -2))


def _restated(problem: Problem, result: Result) -> Result:
    """Give the runs their best points' true values. A success stands if it was true of those."""
    score = jax.device_get(problem._score_bits(result.best_bits, None))
    has_point, fitness = result.evaluations_to_best > 0, np.asarray(result.best_fitness)
    if not problem.noisy:
        fitness = np.where(has_point.T, score.values.T, fitness.T).T
    feasible = has_point & score.feasible
    is_true = np.isclose(fitness, result.best_fitness, VISIBLE, 0)
    success = result.success & feasible & is_true.reshape(*feasible.shape, -1).all(-1)
    status = np.where(result.success & ~success, Status.TIME, result.status).astype(np.int32)
    violation = result.violation if score.violation is None else score.violation
    violation = np.where(has_point, violation, result.violation)
    changes = {"feasible": feasible, "violation": violation, "success": success, "status": status}
    return result.replace(best_fitness=fitness, **changes)


def maximize(f: Callable[..., Any], num_bits: int | Encoding, **options: Any) -> Result:
    """Maximise `f`, which maps an int32 vector of `num_bits` zeros and ones to a scalar in JAX.

    With an `Encoding` as `num_bits`, `f` gets its points.
    Takes `solve`'s keywords, `algorithm` among them, and those of `problems.from_function`.

    >>> maximize(lambda x: x[0] + x[1] - x[2], num_bits=3).best_run().best_bits.tolist()
    [1, 1, 0]
    """
    return _optimize(f, num_bits, "max", **options)


def minimize(f: Callable[..., Any], num_bits: int | Encoding, **options: Any) -> Result:
    """As `maximize`, for the smallest value."""
    return _optimize(f, num_bits, "min", **options)


def _optimize(
    f: Callable[..., Any], num_bits: int | Encoding, sense: Sense, /, **options: Any
) -> Result:
    names = "args", "optimum", "noisy", "tolerance", "violation", "repair", "differentiable"
    own = {name: options.pop(name) for name in names if name in options}
    return solve(from_function(f, num_bits, sense, **own), **options)
