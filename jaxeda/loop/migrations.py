"""Adapters that keep programs and files of release 0.1.0 working. No new code should need them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxeda._core.pytree import Pytree
from jaxeda._core.score import Score
from jaxeda.algorithms import State
from jaxeda.algorithms.search.portfolio import Turns
from jaxeda.algorithms.search.sequential import Sequential
from jaxeda.bits import Packed
from jaxeda.loop.plan import Plan

# The states of `Auto`, `GOMEA` and `HillClimber` in files of format version 1.


def excuse_old_defaults(saved: dict[str, Any], now: dict[str, Any]) -> None:
    """Only a user's function could be given a tolerance. The others' default has been corrected."""
    if saved["settings"]["problem"] not in ("'JaxFunction'", "'PythonFunction'"):
        saved["settings"]["tolerance"] = now["settings"]["tolerance"]


def upgraded_checkpoint(saved: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """Return a checkpoint's content in today's form.

    A run that the budget cut short was saved as it stood before that generation. It goes on from
    there, with the counts and the best point of its result.
    """
    results, states, adopt = saved["results"], saved["states"].state, plan.algorithm._adopt
    held = jax.tree.map(lambda rows: rows[saved["held"]], results)
    violation = held.violation if plan.problem.constrained else None
    best = Score(held.best_fitness, held.evaluations_to_best.to_int() > 0, violation, held.sense)
    names = [name for name, value in vars(states.record).items() if value is not None]
    record = states.record.replace(**{name: getattr(held, name, best) for name in names})
    states = jax.jit(jax.vmap(lambda state: plan.resume(adopt(state))))(
        states.replace(record=record)
    )
    if results.state is not None:
        results = results.replace(state=jax.jit(jax.vmap(adopt))(results.state))
    return saved | {"results": results, "states": states.replace(history=None)}


class SearchMemory(Pytree, tag="search-memory"):
    """The points to evaluate first, and None, a pyramid or a `_Portfolio`."""

    starts: Packed | None
    search: Any

    def upgraded(self, algorithm: Sequential, state: State) -> State:
        """Return the state between two generations, with all that it had learned."""
        new, old = algorithm.start(jax.random.key(0), state.record, self.starts), self.search
        memory = new.memory
        if isinstance(memory, Turns):
            changes = [{"pyramid": old.pyramid}, old.transforming, old.annealing]
            states = []
            for own, change in zip(memory.states, changes, strict=False):
                fields = dict(change if isinstance(change, dict) else vars(change))
                params = fields.pop("energy", own.params)
                states.append(own.replace(params=params, memory=_with(own.memory, fields)))
            memory = Turns(tuple(states))
        elif old is not None:
            memory = _with(memory, {"pyramid": old})
        return jax.tree.map(jnp.asarray, state.replace(memory=memory))


def _with(cursor: Any, fields: dict[str, Any]) -> Any:
    return cursor.replace(search=cursor.search.replace(**fields))


class _Portfolio(Pytree, tag="portfolio"):
    pyramid: Any
    transforming: Any
    annealing: Any


class _Transforming(Pytree, tag="transforming"):
    state: State
    spent: Array


class _Annealing(Pytree, tag="annealing"):
    energy: Any
    stage: Array
