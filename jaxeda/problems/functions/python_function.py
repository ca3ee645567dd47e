"""Objectives that JAX cannot trace. `solve` calls them from the host, and `run` by a callback."""

import contextlib
import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.precision import as_leaf
from jaxeda._core.pytree import static
from jaxeda._core.score import Score
from jaxeda.bits import Packed, pack, unpack
from jaxeda.bits.scored import Scored
from jaxeda.problems.base import Problem, common_fields
from jaxeda.problems.functions.host_call import host_call
from jaxeda.problems.functions.host_objective import HostObjective, Reply
from jaxeda.problems.functions.tracing import check_function
from jaxeda.spaces import Context, Encoding

# A problem names its objective by a leaf, so a new Python function compiles nothing.
_OBJECTIVES: weakref.WeakValueDictionary[int, HostObjective] = weakref.WeakValueDictionary()
_HANDLES = itertools.count()


@dataclasses.dataclass(frozen=True)
class _Owner:
    """Keeps objectives alive, and does no more. All are equal, so that they share a program."""

    objectives: Sequence[HostObjective] = dataclasses.field(compare=False, repr=False)


class PythonFunction(Problem, tag="PythonFunction"):
    """See `from_python`."""

    handle: Array
    owner: _Owner = static()

    @property
    def host_objectives(self) -> Sequence[HostObjective]:
        return [_OBJECTIVES[handle] for handle in dict.fromkeys(np.ravel(self.handle).tolist())]

    def assess(self, key: Array, points: Packed, counted: Array) -> Scored:
        stop, spares_calls = threading.Event(), self.spares_calls
        return self._from_host(
            points, counted, lambda own, reply, due: own(reply, due, None, stop, spares_calls)
        )

    def screen(self, points: Packed, due: Array) -> Scored:
        if not (self.constrained or self.repairs):
            return super().screen(points, due)
        return self._from_host(points, due, HostObjective.screen)

    def _from_host(
        self, points: Packed, due: Array, fill: Callable[[HostObjective, Reply, np.ndarray], None]
    ) -> Scored:
        """Have a callback `fill` in the rows that are `due`."""
        context, size, shape = self.context, (points.size,), jax.ShapeDtypeStruct
        values, repairs = size + fitness_rules.value_shape(self.sense), self.repairs

        def call(handles: Any, octets: Any, due: Any) -> tuple[np.ndarray, ...]:
            reply = blank_reply(octets, context)
            for objective, own in objectives_due(handles, due):
                fill(objective, reply, own)
            # As bytes, 64 bits get past a thread in which x64 is off.
            raw = reply.fitness[..., None].view(np.uint8)
            return (raw, reply.violation, reply.known, reply.bits)[: 3 + repairs]

        results = [
            shape((*values, self.dtype.itemsize), np.uint8),
            shape(size, np.float32),
            shape(size, bool),
            shape((*size, self.num_bits), np.int32),
        ]
        question = self.question(points, due)
        raw, violation, known, *bits = host_call(call, results[: 3 + repairs], *question)
        fitness = lax.bitcast_convert_type(raw, self.dtype).reshape(values)
        return self.scored(points, Reply(bits[0] if repairs else None, fitness, violation, known))

    def question(self, points: Packed, due: Array) -> tuple[Array, Array, Array]:
        """Return for the host the handle, the points as rows of bytes, and which are due."""
        octets = jnp.packbits(unpack(points), axis=-1)
        return self.handle, octets, jnp.broadcast_to(due, points.size)

    def scored(self, points: Packed, reply: Reply) -> Scored:
        """Read the host's reply to the `question` about these points."""
        score = Score.of(reply.fitness, self.sense, reply.violation if self.constrained else None)
        if self.spares_calls:
            score = score.replace(valid=score.feasible).reported()
        return Scored(pack(reply.bits) if self.repairs else points, score.only(reply.known))

    def working_bytes(self, size: int) -> int:
        return 16 * self.num_bits * size

    @classmethod
    def align(cls, problems: Sequence[Self]) -> Sequence[Self]:
        owner = _Owner([each for problem in problems for each in problem.host_objectives])
        return [problem.replace(owner=owner) for problem in problems]


def blank_reply(octets: np.ndarray, context: Context) -> Reply:
    """Return a reply with no value known, for points as rows of bytes `[..., rows, n / 8]`."""
    bits = np.unpackbits(octets, axis=-1, count=context.num_bits).astype(np.int32)
    rows = octets.shape[:-1]
    fitness = np.zeros(rows + fitness_rules.value_shape(context.sense), context.dtype)
    return Reply(bits, fitness, np.zeros(rows, np.float32), np.zeros(rows, bool))


def objectives_due(
    handles: np.ndarray, due: np.ndarray
) -> Iterator[tuple[HostObjective, np.ndarray]]:
    """Yield the objectives `handles` `[...]`, each with its own of the rows `due` `[..., rows]`."""
    for handle in np.unique(handles):
        if (own := due & (handles == handle)[..., None]).any():
            yield _OBJECTIVES[handle], own


def from_python(
    f: Callable[..., Any],
    num_bits: int | Encoding,
    sense: Senses = "max",
    batched: bool = False,
    optimum: float | None = None,
    dtype: DTypeLike = float,
    *,
    tolerance: float = 0,
    violation: Callable[..., Any] | None = None,
    repair: Callable[..., Any] | None = None,
    executor: Executor | None = None,
    cache: bool = False,
    noisy: bool = False,
) -> Problem:
    """Make a problem of any Python function on NumPy arrays.

    `f` is called for counted evaluations only, and `solve` re-raises what it raises.

    Args:
        f: maps int64 `[num_bits]` to a number or, if `batched`, `[rows, num_bits]` to `[rows]`,
            with the number of rows varying. With an `Encoding`, it gets its points or a batch.
        num_bits, sense, optimum, tolerance: as in `from_function`.
        batched: whether `f`, `violation` and `repair` take many points at once.
        dtype: holds the fitness, and whole numbers must fit exactly. Under `run` without x64,
            it has 32 bits at most, and values that would tie there are refused.
        violation, repair: as in `constrain`, but in Python. Runs do not call `f` at an infeasible
            point, which still counts towards the budget.
        executor: from `concurrent.futures`, to spread the calls of `f` over threads or processes.
        cache: remember every value for as long as the problem lives, so that `f` sees no point
            twice. A remembered value still counts as an evaluation. A checkpoint saves them too.
        noisy: whether `f` gives other values for the same point; see `recommend` in `run`.

    >>> from_python(lambda x: 2.5 if x[0] else -1, 2).evaluate([[1, 0], [0, 1]]).tolist()
    [2.5, -1.0]
    """
    check_function("The objective", f)
    with contextlib.suppress(ValueError):  # A cell is empty, or a dictionary is no pytree.
        if checks.has_tracers([cell.cell_contents for cell in getattr(f, "__closure__", ()) or ()]):
            raise TypeError("f captures a tracer, and Python has no gradient: use from_function.")
    for name, function in ("violation", violation), ("repair", repair):
        if function is not None:
            check_function(name, function)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be one from concurrent.futures, got {executor!r}.")
    fields = common_fields(num_bits, sense, dtype, optimum, tolerance)
    if (noisy := checks.switch("noisy", noisy)) and cache:
        raise ValueError(
            "A noisy objective cannot have a cache: each evaluation must be a new one."
        )
    handle = next(_HANDLES)
    _OBJECTIVES[handle] = objective = HostObjective(
        f,
        violation,
        repair,
        batched=checks.switch("batched", batched),
        executor=executor,
        cache={} if checks.switch("cache", cache) else None,
        dtype=fields["optimum"].dtype,
        sense=fields["sense"],
        encoding=fields.get("encoding"),
    )
    fields |= {"constrained": violation is not None, "repairs": repair is not None, "noisy": noisy}
    fields |= {"calls_python": True, "spares_calls": True}
    return PythonFunction(as_leaf(handle, np.int32), _Owner([objective]), **fields)


def from_ioh(problem: Any) -> Problem:
    """Make a problem of one of IOHexperimenter's pseudo-Boolean ones, with its known optimum.

    It is called once for each evaluation, so its own counts and any attached logger agree with the
    result's. To log runs apart, solve one seed at a time and call its `reset` between them.
    """
    if not hasattr(problem, "meta_data"):
        raise TypeError(f"Expected a problem from ioh.get_problem, got {problem!r}.")
    if {*problem.bounds.lb, *problem.bounds.ub} != {0, 1}:
        raise ValueError(f"{problem.meta_data.name} is not over bits: choose from the PBO suite.")
    known = bool(np.isfinite(best := problem.optimum.y))
    return from_python(
        lambda rows: problem(rows.tolist()),
        problem.meta_data.n_variables,
        "max" if problem.meta_data.optimization_type.name == "MAX" else "min",
        batched=True,
        optimum=best if known else None,
        tolerance=2 * float(np.finfo(np.float32).eps) * abs(best) if known else 0,
    )
