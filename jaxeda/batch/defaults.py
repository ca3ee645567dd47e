"""Which algorithm runs when the user names none."""

import ast

from jaxeda._core import checks
from jaxeda.algorithms import Algorithm
from jaxeda.algorithms.auto import Auto
from jaxeda.algorithms.edas.ecga import ECGA
from jaxeda.algorithms.edas.umda import UMDA
from jaxeda.algorithms.search.annealer import Annealer
from jaxeda.algorithms.search.surrogate_search import SurrogateSearch
from jaxeda.batch.job import Seeds, check_seeds
from jaxeda.loop.limits import default_evaluations, is_infinite
from jaxeda.problems.base import Problem, check_problem
from jaxeda.problems.combinators import Shuffled
from jaxeda.problems.structured.quadratic import Quadratic

_FEW_VARIABLES, _FEW_EVALUATIONS = 200, 1000
_FEWEST_BATCHES = 10  # That a surrogate learns from, however many workers wait.
_NOISY_BITS = 1024  # Beyond, a model of pairs is too slow.
_NOISY_GENERATIONS, _RESERVED = 14, 10  # A budget holds so many generations, and a tenth is kept.


def pick(
    problem: Problem,
    seeds: Seeds = 1,
    recommend: int | None = None,
    saved: dict[str, str] | None = None,
    *,
    max_generations: int | None = None,
    max_evaluations: float | None = None,
    initial_bits: object = None,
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
    elif needs_auto or (problem.noisy and initial_bits is not None):  # May exceed a population.
        algorithm = Auto()
    else:
        algorithm = _best_suited(problem, seeds, budget, recommend or 0)
    if recommend or needs_auto or not problem.noisy:
        return algorithm, recommend
    if saved:
        return algorithm, int(saved.get("recommend", 0)) or None
    budget = budget or default_evaluations(algorithm, problem.context)
    return algorithm, min(budget // _RESERVED, 2000) or None


def _best_suited(problem: Problem, seeds: Seeds, budget: int | None, reserved: int) -> Algorithm:
    """Choose for a new job, of whose `budget` the user has `reserved` some for `recommend`."""
    n = problem.num_bits
    if problem.calls_python and budget:
        length = len(problem.space.counts)
        if length <= _FEW_VARIABLES and budget * len(check_seeds(seeds)) <= _FEW_EVALUATIONS:
            rows = min(problem.host_objectives[0].workers, (budget - reserved) // _FEWEST_BATCHES)
            return SurrogateSearch(ask_size=rows if rows > 1 else None)
    if problem.noisy and (size := ((budget or 4000 * n) - reserved) // _NOISY_GENERATIONS) >= 10:
        return _for_noise(n, min(size, 60 * n))
    return Annealer() if _is_given(problem) else Auto()


def _of_saved_job(problem: Problem, settings: dict[str, str]) -> Algorithm:
    """Return a checkpoint's algorithm, if it can have been a pick. Any other refuses `Auto`."""
    match settings["algorithm"]:
        case "ECGA" | "UMDA" if problem.noisy:
            size = ast.literal_eval(settings["algorithm.population_size"])
            return _for_noise(problem.num_bits, size)
        case "SurrogateSearch" if problem.calls_python:
            return SurrogateSearch(ask_size=ast.literal_eval(settings["algorithm.ask_size"]))
        case "Annealer" if _is_given(problem):
            return Annealer()
    return Auto()


def _is_given(problem: Problem) -> bool:
    """Whether the user gave its coefficients. A benchmark's are there to be found."""
    if isinstance(problem, Shuffled):
        return _is_given(problem.inner)
    return isinstance(problem, Quadratic) and not problem.is_benchmark


def _for_noise(num_bits: int, size: int | None) -> Algorithm:
    """A population averages the noise out, and a margin keeps it from settling by chance."""
    kind = ECGA if num_bits <= _NOISY_BITS else UMDA
    return kind(population_size=size, margin=0.1 / max(num_bits, 2))
