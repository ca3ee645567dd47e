"""Reading saved results and checkpoints, and bringing those of earlier formats up to date.

Nothing else in the package knows an earlier format.
"""

import ast
import re
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from jaxeda._core import saved_format
from jaxeda._core.counter import Counter
from jaxeda._core.precision import x64_mode
from jaxeda._core.score import Score
from jaxeda.algorithms import Algorithm, State, batches
from jaxeda.algorithms.auto import Auto
from jaxeda.algorithms.cursor import STARTS, Cursor
from jaxeda.algorithms.edas.eda import ModelBased
from jaxeda.algorithms.search.gomea import GOMEA
from jaxeda.algorithms.search.hill_climber import HillClimber
from jaxeda.algorithms.state import Record
from jaxeda.algorithms.turns import MemberState, PortfolioState
from jaxeda.loop.plan import Plan
from jaxeda.loop.progress import Progress
from jaxeda.loop.result import Result
from jaxeda.models import Factorized, Polytree, Transformed
from jaxeda.models.base import Data, Params
from jaxeda.models.categorical import digits
from jaxeda.spaces import Bits, Encoding, Subset, product_space

Fields = dict[str, Any]

_SAMPLES = 4096

_RENAMED = {
    ("cooling", "haste"): "speedup",
    ("kernel", "relevance"): "ard_weights",
    ("archive", "leaning"): "recent_mean",
}


def load(path: saved_format.Destination) -> Result:
    """Read a saved result, with NumPy arrays. A checkpoint gives its job's result so far."""
    result = read(path)["result"]
    return result.replace(_encoding=result._encoding and Encoding.from_saved(result._encoding))


def read(path: saved_format.Destination) -> Fields:
    """Return a file's content in today's form."""
    saved = saved_format.read(path, _build)
    if saved["version"] > 1:
        return saved
    settings = saved.get("job", {}).get("settings", {})
    climbers = ast.literal_eval(settings.get("algorithm.num_climbers", "None"))
    for name in saved.keys() & {"result", "results", "states"}:
        if (state := saved[name].state) is not None and isinstance(state.memory, _SearchMemory):
            saved[name] = saved[name].replace(state=_phased_state(state, climbers))
    return saved


def excuse_old_settings(saved: Fields, job: Fields, plan: Plan) -> None:
    """Earlier formats had other default tolerances, rates and precision, and `subsets` of bits."""
    old, new = saved["job"]["settings"], job["settings"]
    if saved["version"] > 2:
        return
    if _modelled_bits(saved, plan):
        for name in {name for name in old | new if ".subsets" in name}:
            old[name] = new.get(name)
    if (old.get(rate := "algorithm.learning_rate"), new.get(rate)) == ("0.1", "None"):
        old[rate] = "None"
    if old["problem"] not in ("'JaxFunction'", "'PythonFunction'"):
        old["tolerance"] = new["tolerance"]
    if (old["dtype"], new["dtype"]) in (("'float32'", "'float64'"), ("'int32'", "'int64'")):
        old["dtype"] = new["dtype"]
        old |= {name: new[name] for name in ("target", "tolerance") if _alike(old[name], new[name])}


def _alike(*settings: str) -> bool:
    """Whether two settings are the same numbers in float32. Many are held only as a digest."""
    if all("digest" in text for text in settings):
        return True
    first, second = (np.array(text.strip("[]").split(","), float) for text in settings)
    return np.array_equal(np.float32(first), np.float32(second))


def remodel(saved: Fields, plan: Plan) -> None:
    """Turn a checkpoint's models of categories into today's, by fitting to their samples."""
    if not (_modelled_bits(saved, plan) or _modelled_whole_lists(saved, plan)):
        return
    model = cast(ModelBased, plan.algorithm)._model()
    space = model._space(plan.context.space)

    def refit(params: Params) -> Params:
        key, legal_key, fit_key = jax.random.split(jax.random.key(0), 3)
        points = space.legal(legal_key, model.sample_packed(key, params, _SAMPLES))
        return model.fit_packed(fit_key, Data(points, space=space))

    for name in "results", "states":
        if (state := saved[name].state) is not None:
            params = jax.device_get(jax.lax.map(refit, state.params))
            saved[name] = saved[name].replace(state=state.replace(params=params))


def _modelled_bits(saved: Fields, plan: Plan) -> bool:
    """Whether the job's model takes its categories, where format 2's took their bits."""
    algorithm = plan.algorithm
    if saved["version"] > 2 or not isinstance(algorithm, ModelBased):
        return False
    is_new = isinstance(algorithm._model(), Polytree | Factorized | Transformed)
    return is_new and algorithm._categories(plan.context) is not None


def _modelled_whole_lists(saved: Fields, plan: Plan) -> bool:
    """Whether the job's model splits a long list of numbers, which format 2 took as unordered."""
    algorithm = plan.algorithm
    if not isinstance(algorithm, ModelBased) or algorithm._categories(plan.context) is None:
        return False
    return digits(saved["states"].state.space) != digits(plan.context.space)


def held_runs(saved: Fields, plan: Plan) -> Progress:
    """Return the runs that a checkpoint of this plan can go on with.

    Format 1 kept a run that the budget cut short as it stood before that generation. It goes on
    from there, with the counts and the best point of its result.
    """
    if saved["version"] > 1:
        return saved["states"]
    held, state = jax.tree.map(lambda x: x[saved["held"]], saved["results"]), saved["states"].state
    violation = held.violation if plan.problem.constrained else None
    best = Score(held.best_fitness, held.evaluations_to_best.to_int() > 0, violation, held.sense)
    names = [name for name, value in vars(state.record).items() if value is not None]
    record = state.record.replace(**{name: getattr(held, name, best) for name in names})
    return jax.jit(jax.vmap(plan.progress_from))(state.replace(record=record)).replace(history=None)


class _SearchMemory(NamedTuple):
    """Format 1's memory of a phased search: its starts, and None, a pyramid or `Auto`'s fields."""

    starts: Any
    search: Any


def _build(name: str, fields: Fields) -> Any:
    """Make today's form of a record of format 1 or 2, whose parts have been made already."""
    tag = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name.lstrip("_")).lower()  # Format 1 wrote "_AbCd".
    fields = {_RENAMED.get((tag, field), field): value for field, value in fields.items()}
    match tag:
        case "variables" if fields["chosen"] is not None:
            return Subset(len(fields["counts"]), fields["chosen"])
        case "variables":
            return product_space(fields["counts"], fields["ordered"])
        case "record":  # Its state now holds the space.
            space = fields.pop("variables", None) or Bits(fields["best_bits"].shape[-1])
            return Record(**fields), space
        case "state" if fields["record"] is None:
            return MemberState(fields["params"], fields["memory"])
        case "state":
            record, space = fields["record"]
            rows = fields.get("rows") or _generation_size(record)
            return State(fields["params"], record, fields["memory"], rows, space)
        case "kernel":
            fields["locality"] = np.zeros_like(fields["noise"])
        case "tuning":  # The feasibility model has a kernel of its own now, and starts with this.
            runs = fields["kernel"].noise.ndim
            fields = jax.tree.map(lambda leaf: np.stack([leaf, leaf], runs), fields)
        case "attempt":
            fields["state"] = fields["state"].replace(rows=fields["offspring"].points.size)
        case "progress":
            race, _ = fields.pop("race", None), fields.pop("before", None)
            return Progress(**fields) if race is None else _with_race(Progress(**fields), race)
        case "archive" if (score := fields["members"].score).others is not None:
            fields["thinned"] = score.valid.all(-1)  # A full front has probably lost points.
        case "kept" if fields["fitness"].ndim > fields["used"].ndim:
            fields["thinned"] = fields["used"].all(-1)
        case "search-memory":
            return _SearchMemory(**fields)
        case "portfolio" | "transforming" | "annealing":
            return fields
    return saved_format.build(tag, fields)


def _generation_size(record: Record) -> int:
    """Format 1 did not store it, but an algorithm with a population ran only whole generations."""
    return int(np.max(record.evaluations.to_int() // np.maximum(record.generations, 1), initial=1))


def _with_race(search: Progress, race: Progress) -> Progress:
    """Format 2 kept the race as a second run, with a record of its own."""
    state, raced, cursor = search.state, race.state.record, race.state.memory
    counts = {
        name: Counter.of(getattr(state.record, name).to_int() + getattr(raced, name).to_int())
        for name in ("evaluations", "invalid_evaluations")
    }
    cursor = cursor.replace(phase=np.where(raced.generations > 0, cursor.phase, np.int32(STARTS)))
    memory = PortfolioState((MemberState(None, state.memory), MemberState(None, cursor)))
    state = state.replace(record=state.record.replace(**counts), memory=memory)
    return Progress(state, search.history, search.running | race.running, search.tally)


def _phased_state(state: State[Any, _SearchMemory], climbers: int | None) -> State:
    """Return a state of format 1 between two generations, with all that it had learned."""
    starts, old = state.memory
    algorithm: Algorithm = HillClimber() if old is None else Auto()
    if old is not None and not isinstance(old, dict):
        levels, capacity = old.rows.shape[-3:-1]
        algorithm = GOMEA(num_climbers=climbers, num_levels=levels, level_size=capacity)
    with x64_mode(state.generations.dtype == np.int64):
        shapes = jax.eval_shape(batches.start, jax.random.key(0), algorithm, state.context, None)
    runs = state.generations.shape
    blank = jax.tree.map(lambda x: np.zeros(runs + x.shape, x.dtype), shapes.memory)

    def filled(cursor: Cursor, **learned: Any) -> Cursor:
        return cursor.replace(search=cursor.search.replace(**learned))

    if not isinstance(old, dict):
        memory = (blank if old is None else filled(blank, pyramid=old)).replace(starts=starts)
        return state.replace(memory=memory, rows=shapes.rows)
    mixing, *others = (each.memory for each in blank.states)
    members = [MemberState(None, filled(mixing, pyramid=old["pyramid"]).replace(starts=starts))]
    if ifca := old["transforming"]:
        own = ifca["state"].replace(rows=others[0].search.state.rows)
        members.append(MemberState(None, filled(others[0], state=own, spent=ifca["spent"])))
    if annealing := old["annealing"]:
        cursor = filled(others[1], stage=annealing["stage"])
        members.append(MemberState(annealing["energy"], cursor))
    return state.replace(memory=PortfolioState(tuple(members)), rows=shapes.rows)
