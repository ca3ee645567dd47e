"""`SurrogateSearch` as one of Optuna's samplers."""

import itertools
import threading
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from jaxeda._core import checks
from jaxeda._core.fitness_rules import MAX_OBJECTIVES
from jaxeda.integrations import optuna_trials as trials
from jaxeda.integrations.optuna_trials import UNKNOWN, Distributions
from jaxeda.spaces import product_space
from jaxeda.spaces.values import MAX_VALUES
from jaxeda.study.evidence import Evidence
from jaxeda.study.suggestions import suggestions

_MOST_LOG_VALUES = 64  # The model's scale is linear, and would neglect the small ones of more.
_MOST_TRIES = 20  # Choices that are equal, as 1 and True are, may make every try a repeat.
_LOCK = threading.RLock()  # Threads that chose at once would all find the same point.


class OptunaSampler(optuna.samplers.BaseSampler):
    """Runs `SurrogateSearch` over a study's trials. Needs the extra `optuna`.

    It searches the parameters that all complete trials share, except for integers with `log=True`
    and over 64 values, for up to four objectives. A feasibility model learns from the constraints
    that trials state, and from those that failed or were pruned. Running and waiting trials are
    pending. Unless there are other parameters, no point is repeated until all have been tried, by
    any process.

    Args:
        seed: by default a new one.
        independent_sampler: for the other parameters, and the first trial; by default Optuna's TPE.
    """

    def __init__(
        self,
        seed: int | None = None,
        independent_sampler: optuna.samplers.BaseSampler | None = None,
    ) -> None:
        self._rng = np.random.default_rng(checks.optional_integer("seed", seed, 0))
        self._independent = independent_sampler or optuna.samplers.TPESampler(seed=seed)

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Distributions:
        """Return the parameters that it searches: until a trial is complete, the fullest one's."""
        if (count := len(study.directions)) > MAX_OBJECTIVES:
            raise ValueError(
                f"OptunaSampler takes up to {MAX_OBJECTIVES} objectives, and the study has {count}."
            )
        others = trials.others(study, trial)
        if any(each.state == TrialState.COMPLETE for each in others):
            return _searchable(optuna.search_space.intersection_search_space(others))
        fullest: Distributions = max((each.distributions for each in others), key=len, default={})
        return _searchable(dict(sorted(fullest.items())))

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: Distributions
    ) -> dict[str, object]:
        """Return their values for a trial; none if all have been tried, so the best may recur."""
        space = _searchable(search_space)
        with _LOCK:
            values = self._suggest(study, trials.others(study, trial), space)
            return values and self._unrepeated(study, trial, space, values)

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> object:
        """Leave a parameter to the independent sampler, unless that would repeat a whole trial."""
        value = self._independent.sample_independent(study, trial, param_name, param_distribution)
        space = trial.distributions | {param_name: param_distribution}
        if any(trials.count(kind) > MAX_VALUES for kind in space.values()):
            return value
        with _LOCK:
            return self._unrepeated(study, trial, space, {param_name: value}, True)[param_name]

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        """Tell the independent sampler."""
        self._independent.before_trial(study, trial)

    def after_trial(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        state: TrialState,
        values: Sequence[float] | None,
    ) -> None:
        """Tell the independent sampler."""
        self._independent.after_trial(study, trial, state, values)

    def reseed_rng(self) -> None:
        """Take a new seed."""
        self._rng = np.random.default_rng()
        self._independent.reseed_rng()

    def _unrepeated(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        space: Distributions,
        values: dict[str, object],
        is_whole: bool = False,
    ) -> dict[str, object]:
        """Claim `values`, or others if with the trial's given ones they are another trial's.

        Looking only after the claim settles a race. If the space `is_whole`, a trial with more
        parameters is no rival.
        """
        given = trials.given(trial)
        is_given = np.array([name in given for name in space])
        free = {name: kind for name, kind in space.items() if name not in given}
        for _ in range(_MOST_TRIES if free else 0):
            trials.claim(study, trial, space, values)
            own, rivals = trials.row(space, values | given, {}), trials.others(study, trial)
            if is_whole:
                rivals = [each for each in rivals if each.params.keys() <= space.keys()]
            is_equal = (trials.table(rivals, space) == own) & (np.array(own) != UNKNOWN)
            rivals = list(itertools.compress(rivals, is_equal[:, is_given].all(1)))
            if not is_equal.all(1).any() or not (new := self._suggest(study, rivals, free)):
                break
            values = new
        return values

    def _suggest(
        self, study: optuna.Study, known: list[FrozenTrial], space: Distributions
    ) -> dict[str, object]:
        """Return values that none of the `known` trials has, unless there are none."""
        if not space:
            return {}
        kinds, table = space.values(), trials.table(known, space)
        ordered = [hasattr(kind, "step") for kind in kinds]
        variables = product_space(list(map(trials.count, kinds)), ordered)
        gains, excess = trials.gains(study, known), trials.excess(known)
        is_pending = np.array([not each.state.is_finished() for each in known], bool)
        evidence = Evidence(table.astype(np.int32), gains, is_pending, excess)
        fits, seed = (table != UNKNOWN).all(1), [int(self._rng.integers(2**31))]
        found = suggestions(seed, variables, evidence.take(fits), 1)
        return dict(zip(space, map(trials.value_at, kinds, found.ravel().tolist()), strict=False))


def _searchable(space: Distributions) -> Distributions:
    def most(kind: BaseDistribution) -> int:
        return _MOST_LOG_VALUES if isinstance(kind, IntDistribution) and kind.log else MAX_VALUES

    return {name: kind for name, kind in space.items() if 1 < trials.count(kind) <= most(kind)}
