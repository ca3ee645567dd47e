"""`SurrogateSearch` as one of Optuna's samplers."""

import threading
from typing import Any

import numpy as np

from jaxeda._core import checks, extras
from jaxeda.spaces import product_space
from jaxeda.spaces.values import MAX_VALUES
from jaxeda.study.suggestions import suggestions

optuna = extras.require("optuna", "OptunaSampler")
_STATE = optuna.trial.TrialState


class OptunaSampler(optuna.samplers.BaseSampler):  # type: ignore[name-defined]
    """Runs `SurrogateSearch` over a study's trials. Needs the extra `optuna`.

    It searches the categorical, integer and stepped parameters that all complete trials share.
    Failed and pruned trials count as failures, and running ones as pending. No point is repeated
    until all have been tried, unless there are other parameters too. It takes one objective.

    Args:
        seed: by default a new one.
        independent_sampler: for the other parameters, and the first trial; by default Optuna's TPE.
    """

    def __init__(self, seed: int | None = None, independent_sampler: Any = None) -> None:
        self._rng = np.random.default_rng(checks.optional_integer("seed", seed, 0))
        self._independent = independent_sampler or optuna.samplers.TPESampler(seed=seed)
        self._suggested: dict[tuple[str, int], dict[str, Any]] = {}  # To trials still running.
        self._lock = threading.Lock()

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, Any]:
        """Return the parameters that it searches."""
        self._raise_error_if_multi_objective(study)
        shared = optuna.search_space.intersection_search_space(study.get_trials(deepcopy=False))
        return _searchable(shared)

    def sample_relative(
        self, study: Any, trial: Any, search_space: dict[str, Any]
    ) -> dict[str, Any]:
        """Return their values for a trial."""
        space = _searchable(search_space)
        if not space:
            return {}
        kinds = space.values()
        variables = product_space(list(map(_count, kinds)), [hasattr(k, "step") for k in kinds])
        with self._lock:
            table, seed = self._table(study, trial, space), [int(self._rng.integers(2**31))]
            found = suggestions(seed, variables, *table, 1)
            if not len(found):  # All have been tried; the independent sampler may repeat the best.
                return {}
            values = dict(zip(space, map(_value, kinds, found[0].tolist()), strict=True))
            self._suggested[study.study_name, trial.number] = values
        return values

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        """Leave a parameter to the independent sampler."""
        self._raise_error_if_multi_objective(study)
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def before_trial(self, study: Any, trial: Any) -> None:
        """Tell the independent sampler."""
        self._independent.before_trial(study, trial)

    def after_trial(self, study: Any, trial: Any, state: Any, values: Any) -> None:
        """Tell the independent sampler."""
        self._independent.after_trial(study, trial, state, values)

    def reseed_rng(self) -> None:
        """Take a new seed."""
        self._rng = np.random.default_rng()
        self._independent.reseed_rng()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def _table(
        self, study: Any, own: Any, space: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the positions, gains and pending marks of the other trials."""
        sign = 1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1
        positions, gains, is_pending = [], [], []
        for trial in study.get_trials(deepcopy=False):
            if trial.state.is_finished():
                self._suggested.pop((study.study_name, trial.number), None)
            values = self._suggested.get((study.study_name, trial.number), {}) | trial.params
            fits = (
                name in values and trial.distributions.get(name, kind) == kind
                for name, kind in space.items()
            )
            if trial.number != own.number and all(fits):
                row = [_position(kind, values[name]) for name, kind in space.items()]
                pairs = zip(row, space.values(), strict=True)
                if all(0 <= at < _count(kind) for at, kind in pairs):
                    positions.append(row)
                    gain = sign * trial.value if trial.state == _STATE.COMPLETE else np.nan
                    gains.append(gain if gain > -np.inf else np.nan)
                    is_pending.append(not trial.state.is_finished())
        table = np.reshape(positions, (-1, len(space)))
        return table, np.array(gains, float), np.array(is_pending, bool)


def _searchable(space: dict[str, Any]) -> dict[str, Any]:
    return {name: kind for name, kind in space.items() if 1 < _count(kind) <= MAX_VALUES}


def _count(kind: Any) -> int:
    """Return a distribution's number of values, or 0 if it is continuous."""
    if hasattr(kind, "choices"):
        return len(kind.choices)
    return round((kind.high - kind.low) / kind.step) + 1 if kind.step else 0


def _position(kind: Any, value: Any) -> int:
    number = kind.to_internal_repr(value)
    return round(number if hasattr(kind, "choices") else (number - kind.low) / kind.step)


def _value(kind: Any, position: int) -> Any:
    if hasattr(kind, "choices"):
        return kind.choices[position]
    return min(kind.low + position * kind.step, kind.high)
