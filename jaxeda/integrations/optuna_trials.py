"""Optuna's trials as rows of positions, and the points that running trials have claimed.

A trial gets its parameters one at a time. So that other processes know its whole point before
then, it claims that point in its system attributes.
"""

import contextlib
import itertools
import json

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from jaxeda.spaces import Interval
from jaxeda.study.evidence import in_usual_units

Distributions = dict[str, BaseDistribution]
UNKNOWN = -1

_Numbers = IntDistribution | FloatDistribution
_CLAIM, _LONGEST_ATTRIBUTE = "jaxeda:claim:{}", 1000  # A database holds 2,048, once escaped.


def others(study: Study, own: FrozenTrial) -> list[FrozenTrial]:
    """Return all other trials. Under `HyperbandPruner`, the study's method gives one bracket's."""
    return [each for each in Study.get_trials(study, deepcopy=False) if each.number != own.number]


def table(trials: list[FrozenTrial], space: Distributions) -> np.ndarray:
    """Return a `row` for each trial, as `[trials, V]`."""
    rows = [row(space, given(trial), _claimed(trial)) for trial in trials]
    return np.array(rows, int).reshape(-1, len(space))


def row(space: Distributions, values: dict[str, object], claimed: dict[str, float]) -> list[int]:
    """Return the position of each value, or else of its claim; `UNKNOWN` if it has none."""

    def position(name: str, kind: BaseDistribution) -> int:
        try:
            number = kind.to_internal_repr(values[name]) if name in values else claimed[name]
        except (KeyError, ValueError):
            return UNKNOWN
        if interval := _interval(kind):
            return int(interval.nearest(number)) if number in interval else UNKNOWN
        if isinstance(kind, _Numbers):
            number = (number - kind.low) / (kind.step or 1)
        return round(number) if 0 <= round(number) < count(kind) else UNKNOWN

    return list(itertools.starmap(position, space.items()))


def given(trial: FrozenTrial) -> dict[str, object]:
    """Return the values that no sampler can change: those that are set, or were enqueued."""
    return trial.system_attrs.get("fixed_params", {}) | trial.params


def claim(
    study: Study, trial: FrozenTrial, space: Distributions, values: dict[str, object]
) -> None:
    """Tell all who share the storage of some more `values` that a trial is about to take."""
    numbers = {name: space[name].to_internal_repr(value) for name, value in values.items()}
    text = json.dumps(_claimed(trial) | numbers)
    for index, start in enumerate(range(0, len(text), _LONGEST_ATTRIBUTE)):
        piece = text[start : start + _LONGEST_ATTRIBUTE]
        study._storage.set_trial_system_attr(trial._trial_id, _CLAIM.format(index), piece)


def _claimed(trial: FrozenTrial) -> dict[str, float]:
    pieces = (trial.system_attrs.get(_CLAIM.format(index), "") for index in itertools.count())
    try:  # A piece of a longer claim may follow.
        return json.JSONDecoder().raw_decode("".join(itertools.takewhile(bool, pieces)))[0]
    except json.JSONDecodeError:  # There is none, or it is being written.
        return {}


def gains(study: Study, trials: list[FrozenTrial]) -> np.ndarray:
    """Return `[trials, objectives]`, the more the better; NaN unless a trial is complete."""
    signs = [1 if each == StudyDirection.MAXIMIZE else -1 for each in study.directions]
    blank = [np.nan] * len(signs)
    values = [each.values if each.state == TrialState.COMPLETE else blank for each in trials]
    return np.array(values, float).reshape(-1, len(signs)) * signs


def excess(trials: list[FrozenTrial]) -> np.ndarray:
    """Return `[trials]`: the worst of the constraints that each states, or 0 if it states none.

    Each constraint is in units of its usual size. Optuna has them from release 5.
    """
    stated = [getattr(each, "constraints", {}) for each in trials]
    worst = np.full(len(trials), np.nan)
    for name in set().union(*stated):
        amounts = np.array([each.get(name, np.nan) for each in stated], float)
        worst = np.fmax(worst, in_usual_units(amounts))
    return np.where(np.isnan(worst), 0, worst.clip(-1e30, 1e30))


def count(kind: BaseDistribution) -> int:
    """Return a distribution's number of values; for a continuous one, that of its grid."""
    if interval := _interval(kind):
        return len(interval)
    if isinstance(kind, _Numbers):
        return round((kind.high - kind.low) / (kind.step or 1)) + 1
    return len(getattr(kind, "choices", ()))


def value_at(kind: BaseDistribution, position: int) -> object:
    """Return the value of a position."""
    if interval := _interval(kind):
        return interval[position]
    if isinstance(kind, _Numbers):
        return min(kind.low + position * (kind.step or 1), kind.high)
    return kind.to_external_repr(position)


def _interval(kind: BaseDistribution) -> Interval | None:
    if isinstance(kind, FloatDistribution) and not kind.step:
        with contextlib.suppress(ValueError):  # Too narrow for a grid.
            return Interval(kind.low, kind.high, kind.log)
    return None
