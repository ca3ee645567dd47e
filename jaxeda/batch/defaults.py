"""Which algorithm runs when the user names none."""

import ast
import math
from typing import Any

from jaxeda._core import checks
from jaxeda.algorithms import Algorithm
from jaxeda.algorithms.auto import Auto
from jaxeda.algorithms.edas.ecga import ECGA
from jaxeda.algorithms.edas.umda import UMDA
from jaxeda.algorithms.search.annealer import Annealer
from jaxeda.algorithms.search.gradient_annealer import HORIZON, GradientAnnealer
from jaxeda.algorithms.search.hill_climber import HillClimber
from jaxeda.algorithms.search.surrogate.search import SurrogateSearch
from jaxeda.batch.job import Seeds, check_seeds
from jaxeda.loop.limits import EVALUATIONS_PER_BIT, default_evaluations, is_infinite
from jaxeda.loop.plan import Plan, starts_for
from jaxeda.loop.recommendation import make_plan
from jaxeda.problems.base import Problem, check_problem
from jaxeda.problems.combinators import Shuffled
from jaxeda.problems.structured.assignments import Assignment
from jaxeda.problems.structured.factor_graphs import FactorGraph
from jaxeda.problems.structured.quadratic import Quadratic
from jaxeda.spaces import Permutation

_FEW_VARIABLES, _FEW_EVALUATIONS = 200, 1000
_FEWEST_BATCHES = 10  # That a surrogate learns from, however many workers wait.
_NOISY_BITS, _POPULATION_BITS = 1024, 2**30  # The most for a model of pairs, and in a population.
_NOISY_GENERATIONS, _RESERVED = 14, 10  # A budget holds so many of ECGA's, and a tenth is kept.
_ENDLESS = 100_000  # The evaluations to plan for with an endless budget.
_MANY_BITS, _AUTO_BITS = 2048, 2**15  # Past these, `Auto` climbs slowly; and takes over 2 GiB.
_CLIMBS = 10  # Evaluations for each bit, in which `Auto` does little else.
_CLIMBING_SHARE = 0.05  # A hill climb that can try fewer of the bits loses to UMDA.


def pick(
    problem: Problem,
    seeds: Seeds = 1,
    recommend: int | None = None,
    saved: dict[str, str] | None = None,
    *,
    max_generations: int | None = None,
    max_evaluations: float | None = None,
    initial_bits: Any = None,
    keep_state: bool = False,
    **_: object,
) -> tuple[Algorithm, int | None]:
    """Return the algorithm and `recommend` for a call of `solve`. A `saved` job keeps its own."""
    if not isinstance(check_problem(problem).sense, str):
        return Auto(), recommend
    recommend = checks.optional_integer("recommend", recommend)
    limit = None if is_infinite(max_evaluations) else max_evaluations
    budget = checks.optional_integer("max_evaluations", limit)
    needs_auto = bool(keep_state) or max_generations is not None  # Those mean Auto's.
    if saved:
        algorithm = _of_saved_job(problem, saved)
    elif problem.differentiable and not isinstance(problem.space, Permutation):
        total, is_raced = budget or HORIZON, problem.noisy and not needs_auto
        horizon = total - (recommend or is_raced * _for_race(total))
        algorithm = GradientAnnealer(horizon=max(horizon, 1))
    elif needs_auto:
        algorithm = Auto()
    else:
        starts = starts_for(initial_bits, problem, Auto())
        count, reserved = 0 if starts is None else len(starts), recommend or 0
        planned = _ENDLESS + reserved if is_infinite(max_evaluations) and problem.noisy else budget
        algorithm = _best_suited(problem, seeds, planned, reserved, count)
    if recommend or needs_auto or not problem.noisy:
        return algorithm, recommend
    if saved:
        return algorithm, int(saved.get("recommend", 0)) or None
    budget = budget or default_evaluations(algorithm, problem.context)
    return algorithm, _for_race(budget) or None


def _for_race(budget: int) -> int:
    return min(budget // _RESERVED, 2000)


def plan_pick(problem: Problem, picked: Algorithm, recommend: int | None, **options: Any) -> Plan:
    """As `make_plan`. `UMDA` gets a default budget for each bit, and begins at the starts."""
    n, limits = problem.num_bits, (options.get("max_evaluations"), options.get("max_generations"))
    if is_default := isinstance(picked, UMDA) and all(limit is None for limit in limits):
        own = default_evaluations(picked, problem.context)
        options["max_evaluations"] = max(EVALUATIONS_PER_BIT * n, own)
    plan = make_plan(problem, picked, recommend, **options)
    if isinstance(picked, UMDA) and (starts := plan.initial_bits) is not None:
        copies = math.ceil(picked.selection_size(n) / len(starts))  # They can fill the selection.
        plan = plan.replace(initial_bits=starts.repeat(copies, 0))
    return plan.replace(budget_source="default") if is_default else plan


def _best_suited(
    problem: Problem, seeds: Seeds, budget: int | None, reserved: int, num_starts: int
) -> Algorithm:
    """Choose for a new job, of whose `budget` the user has `reserved` some for `recommend`."""
    n = problem.num_bits
    if problem.calls_python and budget:
        length = len(problem.space.counts)
        if length <= _FEW_VARIABLES and budget * len(check_seeds(seeds)) <= _FEW_EVALUATIONS:
            rows = min(problem.host_objectives[0].workers, (budget - reserved) // _FEWEST_BATCHES)
            return SurrogateSearch(ask_size=rows if rows > 1 else None)
    if isinstance(problem.space, Permutation):
        return Annealer() if _is_given(problem) else Auto()
    left = (budget or EVALUATIONS_PER_BIT * n) - reserved
    if problem.noisy and not num_starts and n <= _NOISY_BITS and left >= max(4 * n, 100) * n:
        return ECGA(population_size=min(left // _NOISY_GENERATIONS, 60 * n), margin=0.1 / max(n, 2))
    can_climb = not problem.noisy and (num_starts or left >= _CLIMBING_SHARE * n)
    if can_climb or left < max(140, 2 * num_starts) or _is_given(problem):
        only_climbs = n > _AUTO_BITS or (n > _MANY_BITS and left <= _CLIMBS * n)
        return Annealer() if _is_given(problem) else HillClimber() if only_climbs else Auto()
    # Drift fixes a bit in about N generations, so the budget should hold N / 2 of them.
    size = max(min(math.isqrt(2 * left), _POPULATION_BITS // n), 10, num_starts)
    margin = max(1 / max(n, 10), 0.01 if num_starts and problem.space.is_product else 0)
    return UMDA(population_size=size, selection_ratio=0.3, margin=margin)


def _of_saved_job(problem: Problem, settings: dict[str, str]) -> Algorithm:
    """Return a checkpoint's algorithm, if it can have been a pick. Any other refuses `Auto`."""
    match settings["algorithm"]:
        case "ECGA" | "UMDA" as name if problem.noisy or problem.num_bits > _NOISY_BITS:
            fields = "population_size", "selection_ratio", "margin"
            own = {field: ast.literal_eval(settings[f"algorithm.{field}"]) for field in fields}
            return (ECGA if name == "ECGA" else UMDA)(**own)
        case "SurrogateSearch" if problem.calls_python:
            return SurrogateSearch(ask_size=ast.literal_eval(settings["algorithm.ask_size"]))
        case "GradientAnnealer" if problem.differentiable:
            return GradientAnnealer(horizon=ast.literal_eval(settings["algorithm.horizon"]))
        case "HillClimber" if problem.num_bits > _MANY_BITS:
            return HillClimber()
        case "Annealer" if _is_given(problem):
            return Annealer()
    return Auto()


def _is_given(problem: Problem) -> bool:
    """Whether the user gave its coefficients. A benchmark's are there to be found."""
    if isinstance(problem, Shuffled):
        return _is_given(problem.inner)
    return isinstance(problem, Quadratic | FactorGraph | Assignment) and not problem.is_benchmark
