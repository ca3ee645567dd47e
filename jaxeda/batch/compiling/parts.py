"""The compiled parts of a stepped program: a search that any objective can use, and one of them."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Compiled

from jaxeda.batch.compiling.compiler import Compiler, Source
from jaxeda.batch.compiling.program import ORDER, resume, start
from jaxeda.batch.compiling.steps import Exchange, Objective, report_slots, step_slots
from jaxeda.bits.bundles import Bundle, Layout
from jaxeda.bits.scored import Gradients
from jaxeda.loop import stepping
from jaxeda.loop.engine import Proposal
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Answer, Progress
from jaxeda.problems.functions.python_function import blank_reply

_LARGEST_BUNDLED = 32


class Parts(dict[object, Compiled]):
    """By name: "start", "resume", "report", and for member i `("step", i)` and its `Objective`'s.

    Attributes:
        search, leaves: the plan without its objective and history, at its capacity.
        data: the leaves of the problem.
        progress, position: the layouts of a slot.
        members: those that are compiled, for each of which `blanks` has proposals and answers.
    """

    def __init__(self, plan: Plan, device: jax.Device, size: int, capacity: int) -> None:
        self._plan, self._size, self._is_cpu = plan, size, device.platform == "cpu"
        self.compiler, self.put = Compiler(device), functools.partial(jax.device_put, device=device)
        search = plan.replace(history_capacity=0, tallies=True, keep_state=False)
        self.search = self.put(search.without_objective().at_capacity(capacity))
        self.leaves, self._structure = jax.tree.flatten(self.search)
        self.data, self._problem = jax.tree.flatten(self.put(plan.problem))
        self.progress = Layout(start.eval_shape(self.search, ORDER), _LARGEST_BUNDLED)
        position = _any_position.eval_shape(self.search, self.progress.shapes)
        self.position = Layout(position, _LARGEST_BUNDLED)
        self.members: frozenset[int] = frozenset()
        self.blanks: dict[int, tuple[Bundle, Bundle]] = {}

    def no_runs(self) -> Progress:
        """Return zeros for all slots, in NumPy."""
        return self.progress.unpack(self.progress.zeros(self._size))

    def compile(self, members: set[int]) -> None:
        """Compile what these members lack."""
        if missing := sorted(members - self.members):
            self.update(self.compiler(self._sources(missing)))
            self.members = self.members.union(missing)

    def _sources(self, members: list[int]) -> Iterator[tuple[object, Source]]:
        """Yield the costly steps first, so that XLA compiles them while Python traces the rest."""
        size, exchanges = self._size, []
        orders, pause_at = self.put((np.zeros((size, 2), np.uint32), np.int32(0)))
        runs, positions = self.put((self.progress.zeros(size), self.position.zeros(size)))
        for index in members:
            key = self.position.shapes.key
            batch = _any_batch.eval_shape(self.search, index, key, self.progress.shapes)
            layouts = [Layout(each, _LARGEST_BUNDLED) for each in batch]
            exchanges.append(exchange := Exchange(index, self.position, *layouts))
            self.blanks[index] = self.put(tuple(layout.zeros(size) for layout in layouts))
            statics = self._structure, self.progress, exchange, self._is_cpu
            arguments = self.leaves, orders, pause_at, runs, positions, *self.blanks[index]
            yield ("step", index), Source(step_slots, statics, arguments, self._effort(index), (3,))
        for exchange in exchanges:
            yield from self._objective(exchange, orders, positions)
        if not self.members:
            yield "start", Source(start, (), (self.search, ORDER))
            yield (
                "report",
                Source(report_slots, (), (self.search, orders, self.no_runs(), pause_at)),
            )
            if self._plan.resumable:
                yield "resume", Source(resume, (), (self.search, ORDER, self.progress.shapes))

    def _objective(
        self, exchange: Exchange, orders: Array, positions: Bundle
    ) -> Iterator[tuple[object, Source]]:
        index, plan = exchange.member, self._plan
        member, proposals = plan.members[index], self.blanks[index][0]
        rows = member.sizes(plan.context).rows
        own = (Objective(self._problem, exchange, rows, plan.generator, member.reads_gradients),)
        asked = self.data, orders, positions, proposals
        if plan.problem.calls_python:
            reply = blank_reply(np.zeros((self._size, rows, 1), np.uint8), plan.context)
            yield ("question", index), Source(Objective.question, own, asked)
            replied = self.data, orders, proposals, reply
            yield ("answer", index), Source(Objective.answer, own, replied)
        else:
            yield ("assess", index), Source(Objective.assess, own, asked)

    def _effort(self, index: int) -> int:
        """Return 0 for a step that gives the same bits unoptimised, and takes little time."""
        plan = self._plan
        is_exact = vars(type(plan.algorithm)).get("_is_exact") and not plan.reserved
        is_minor = index > 0 or plan.problem.calls_python
        return 0 if is_exact and is_minor and isinstance(plan.context.sense, str) else 1


@jax.jit
def _any_position(plan: Plan, progress: Progress) -> stepping.Position:
    zero, key = jnp.int32(0), jax.random.key_data(plan.key(0))
    return stepping.Position(zero, zero, zero, plan.entry(progress), key)


@functools.partial(jax.jit, static_argnames="index")
def _any_batch(plan: Plan, index: int, key: Array, progress: Progress) -> tuple[Proposal, Answer]:
    proposal = stepping.propose(key, plan.instance(jnp.uint32(0)), index, progress)
    batch = plan.context.empty_batch(size := proposal.request.points.size)
    if plan.members[index].reads_gradients:
        zeros = jnp.zeros((size, *plan.context.space.relaxation.shape), jnp.float32)
        batch = batch.replace(
            gradients=Gradients(zeros, zeros if plan.context.constrained else None)
        )
    return proposal, proposal.request.answered(batch, jnp.zeros(size, bool))
