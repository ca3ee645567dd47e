"""What a stepped job compiles: a step of the search, and apart from it the objective.

Both work on bundles with a row for each slot. `orders` are the slots' seeds and instances. A plan
or a problem comes as a list of its `leaves`, which is quicker to pass.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import PyTreeDef

from jaxeda._core.lockstep import one_by_one, when
from jaxeda._core.padding import resized
from jaxeda._core.pytree import ArrayTree
from jaxeda.batch.compiling.program import OUTGROWN, RUNNING, report
from jaxeda.batch.compiling.ways import NEVER
from jaxeda.bits.bundles import Bundle, Layout
from jaxeda.bits.packed import head
from jaxeda.loop import engine, stepping
from jaxeda.loop.engine import Proposal
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Answer, Progress, Request
from jaxeda.loop.result import Result
from jaxeda.loop.stepping import ABSORB, END, ENTER, PROPOSE, Position
from jaxeda.problems.base import Problem
from jaxeda.problems.functions.host_objective import Reply
from jaxeda.problems.functions.python_function import PythonFunction
from jaxeda.problems.wrappers import unwrapped

Pair = tuple[Bundle, Bundle]


class Exchange(NamedTuple):
    """How a `member` asks for a batch's values, and is answered."""

    member: int
    position: Layout[Position]
    proposal: Layout[Proposal]
    answer: Layout[Answer]

    def is_at(self, positions: Bundle, *tasks: int) -> Array:
        """Return bool `[slots]`: in which the member is to do one of these tasks."""
        turn, task = positions.small[:, 0], positions.small[:, 1]  # Its first fields.
        return (turn == self.member) & (min(tasks) <= task) & (task <= max(tasks))


def step_slots(
    structure: PyTreeDef,
    layout: Layout[Progress],
    exchange: Exchange,
    is_cpu: bool,
    leaves: list[Array],
    orders: Array,
    pause_at: Array,
    runs: Bundle,
    positions: Bundle,
    proposals: Bundle,
    answers: Bundle,
) -> tuple[Bundle, Bundle, Bundle]:
    """Take each of a member's slots to its next proposal, or pause it at so many evaluations."""
    plan, index = jax.tree.unflatten(structure, leaves), exchange.member
    has_time = functools.partial(_is_before, pause_at)

    def absorb(slot: Pair, order: Array, proposal: Bundle, answer: Bundle) -> Pair:
        position, move = exchange.position.opened(slot[0])
        progress, close = layout.opened(slot[1])
        batch = exchange.proposal.unpack(proposal), exchange.answer.unpack(answer)
        own = plan.instance(order[1])
        position, progress = stepping.absorb(own, index, has_time, position, progress, *batch)
        return move(position), close(progress)

    def next_phase(slot: Pair, order: Array) -> Pair:
        position, move = exchange.position.opened(slot[0])
        progress, close = layout.opened(slot[1])
        key, own = plan.key(order[0]), plan.instance(order[1])
        position, progress = stepping.next_phase(key, own, index, has_time, position, progress)
        return move(position), close(progress)

    def propose(slot: Pair, order: Array, run: Bundle) -> Pair:
        position, move = exchange.position.opened(slot[0])
        own, progress = plan.instance(order[1]), layout.unpack(run)
        proposal = stepping.propose(position.key, own, index, progress)
        return move(position._replace(task=jnp.int32(ABSORB))), exchange.proposal.pack(proposal)

    def each(change: Callable[..., Pair], tasks: list[int], slots: Pair, *rest: ArrayTree) -> Pair:
        def if_due(is_due: Array, slot: Pair, *own: ArrayTree) -> Pair:
            return when(is_due, lambda slot: change(slot, *own), slot)

        is_due = exchange.is_at(slots[0], *tasks)
        if is_cpu:
            return one_by_one(change, is_due, slots, orders, *rest)
        return jax.vmap(if_due)(is_due, slots, orders, *rest)

    slots = each(absorb, [ABSORB], (positions, runs), proposals, answers)
    positions, runs = each(next_phase, [ENTER, END], slots)
    return runs, *each(propose, [PROPOSE], (positions, proposals), runs)


def report_slots(
    plan: Plan, orders: Array, runs: Progress, pause_at: Array
) -> tuple[Result, Array, Array]:
    """As `report`. The runs that have reached so many evaluations have outgrown this program."""
    result, stage, share = jax.vmap(report, (None, 0, 0))(plan, orders, runs)
    is_outgrown = (stage == RUNNING) & ~_is_before(pause_at, runs)
    return result, jnp.where(is_outgrown, OUTGROWN, stage), share


def _is_before(evaluations: Array, progress: Progress) -> Array:
    return jnp.minimum(progress.state.record.evaluations.to_int32(), NEVER - 1) < evaluations


class Objective(NamedTuple):
    """A problem's `structure`, a batch's `size` without padding, and the plan's `generator`."""

    structure: PyTreeDef
    exchange: Exchange
    size: int
    generator: str | None
    with_gradients: bool

    def assess(
        self, leaves: list[Array], orders: Array, positions: Bundle, proposals: Bundle
    ) -> Bundle:
        """Answer the slots that ask, with an objective in JAX."""

        def of_slot(blank: Bundle, order: Array, proposal: Bundle) -> Bundle:
            problem, request = self._asked(leaves, order, proposal)
            return self._bundled(
                engine.assess(problem, request, self.generator, self.with_gradients)
            )

        blank = jax.tree.map(jnp.zeros_like, self.exchange.answer.zeros(len(orders)))
        return one_by_one(of_slot, self.exchange.is_at(positions, ABSORB), blank, orders, proposals)

    def question(
        self, leaves: list[Array], orders: Array, positions: Bundle, proposals: Bundle
    ) -> tuple[Array, Array, Array]:
        """Return each slot's `PythonFunction.question`."""

        def of_slot(asks: Array, order: Array, proposal: Bundle) -> tuple[Array, Array, Array]:
            problem, request = self._asked(leaves, order, proposal)
            function, hidden = unwrapped(problem, request.points)
            due = request.due & asks & hidden.worth
            return cast(PythonFunction, function).question(hidden.points, due)

        return jax.vmap(of_slot)(self.exchange.is_at(positions, ABSORB), orders, proposals)

    def answer(
        self, leaves: list[Array], orders: Array, proposals: Bundle, replies: Reply
    ) -> Bundle:
        """Make answers of the host's replies to those."""

        def of_slot(order: Array, proposal: Bundle, reply: Reply) -> Bundle:
            problem, request = self._asked(leaves, order, proposal)
            function, hidden = unwrapped(problem, request.points)
            batch = hidden.reveal(cast(PythonFunction, function).scored(hidden.points, reply))
            return self._bundled(request.answered(batch, reply.known | ~hidden.worth))

        return jax.vmap(of_slot)(orders, proposals, replies)

    def _asked(
        self, leaves: list[Array], order: Array, proposal: Bundle
    ) -> tuple[Problem, Request]:
        """Return a slot's instance and its request, less the padding, which is never evaluated."""
        problem = jax.tree.unflatten(self.structure, leaves)
        if problem.batch_shape:
            problem = problem[order[1]]
        request = self.exchange.proposal.unpack(proposal).request
        return problem, request._replace(points=head(request.points, self.size))

    def _bundled(self, answer: Answer) -> Bundle:
        """Pad an answer with rows that are not counted."""
        answer = answer._replace(counted=jnp.broadcast_to(answer.counted, self.size))
        shapes, structure = jax.tree.flatten(self.exchange.answer.shapes)
        pairs = zip(jax.tree.leaves(answer), shapes, strict=True)
        leaves = [resized(x, like.shape) for x, like in pairs]
        return self.exchange.answer.pack(jax.tree.unflatten(structure, leaves))
