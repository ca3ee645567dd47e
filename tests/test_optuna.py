"""`OptunaSampler` repeats no point, whoever else uses the study and however trials end."""

import math
import pickle

import optuna
import pytest
from optuna.distributions import IntDistribution
from optuna.testing import pytest_samplers
from optuna.trial import create_trial

from jaxeda.integrations import OptunaSampler, optuna_sampler
from jaxeda.study import suggestions

SPACE = {name: IntDistribution(0, 3) for name in "abc"}


def objective(trial):
    return sum(trial.suggest_int(name, 0, 3) for name in SPACE)


def assert_distinct(study, count):
    points = [tuple(sorted(trial.params.items())) for trial in study.trials]
    assert len(set(points)) == len(points) == count


def new_study(**options):
    return optuna.create_study(sampler=OptunaSampler(seed=0), direction="maximize", **options)


@pytest.fixture
def no_model(monkeypatch):
    """Suggest at random, which compiles nothing."""
    monkeypatch.setattr(suggestions, "RANDOM_POINTS", 10**6)


@pytest.fixture
def twins(tmp_path):
    """Two samplers with one seed, which share only a database."""
    storage = f"sqlite:///{tmp_path / 'trials.db'}"
    return [new_study(storage=storage, study_name="one", load_if_exists=True) for _ in range(2)]


def test_two_samplers_that_take_turns_within_trials(twins):
    for _ in range(8):
        trials = [study.ask() for study in twins]
        for name in SPACE:
            for trial in trials:
                trial.suggest_int(name, 0, 3)
        for study, trial in zip(twins, trials, strict=True):
            study.tell(trial, objective(trial))
    assert_distinct(twins[0], 16)


def test_a_point_that_is_claimed_during_the_search_is_given_up(twins, monkeypatch):
    def overtaken(*args):
        monkeypatch.undo()
        twins[1].ask().suggest_int("a", 0, 3)
        return suggestions.suggestions(*args)

    twins[0].add_trial(create_trial(params=dict.fromkeys(SPACE, 0), distributions=SPACE, value=0))
    monkeypatch.setattr(optuna_sampler, "suggestions", overtaken)
    own = twins[0].ask(SPACE)
    rival = optuna_sampler.trials.table(twins[0].trials[2:], SPACE)[0].tolist()
    assert min(rival) >= 0 and rival != [own.params[name] for name in SPACE]


def test_a_long_claim_is_shared_in_pieces_that_any_database_holds():
    study, space = new_study(), {f"parameter {i:0300}": SPACE["a"] for i in range(12)}
    study.tell(study.ask(space), 0)
    trial = study.ask(dict([*space.items()][:1]))
    claimed = optuna_sampler.trials.table(study.trials[1:], space)[0].tolist()
    assert claimed == [trial.suggest_int(name, 0, 3) for name in space]
    assert max(map(len, study.trials[1].system_attrs.values())) <= 1000


@pytest.mark.parametrize("earlier", [0, 12])
def test_partly_enqueued_trials(earlier, request):
    if not earlier:
        request.getfixturevalue("no_model")
    study = new_study()
    study.optimize(objective, earlier)
    left = 16 - sum(trial.params["a"] == 3 for trial in study.trials)
    for _ in range(left):
        study.enqueue_trial({"a": 3})
    study.optimize(objective, left)
    assert_distinct(study, earlier + left)


def test_a_waiting_trial_is_pending(no_model):
    study = new_study()
    study.optimize(objective, 1)
    running = [study.ask() for _ in range(62)]
    study.enqueue_trial(dict.fromkeys(SPACE, 1))
    for trial in running:
        objective(trial)
    study.optimize(objective, 1)
    assert_distinct(study, 64)


@pytest.mark.parametrize("ending", ["hyperband", "pruned", "failed", "running"])
def test_the_whole_space_is_tried_however_trials_end(ending, no_model):
    def staged(trial):
        value = objective(trial)
        for step in range(9):
            trial.report(value, step)
            if ending == "pruned" or trial.should_prune():
                raise optuna.TrialPruned
        return value if ending == "hyperband" else None

    study = new_study(pruner=optuna.pruners.HyperbandPruner(1, 9), study_name="brackets")
    if ending == "running":
        [study.ask(SPACE) for _ in range(64)]
    else:
        study.optimize(staged, 64)
    assert_distinct(study, 64)


def test_conditional_parameters_repeat_no_whole_trial(no_model):
    study = new_study()
    study.optimize(lambda t: t.suggest_int(t.suggest_categorical("kind", ["x", "y"]), 0, 15), 16)
    assert_distinct(study, 16)


@pytest.mark.skipif(not hasattr(optuna.Trial, "set_constraint"), reason="needs Optuna 5")
def test_the_search_keeps_to_constraints():
    """They leave a twentieth of the space, and the optimum is on their edge."""

    def constrained(trial):
        x, y = trial.suggest_float("x", 0, 1), math.log10(trial.suggest_float("y", 1, 10, log=True))
        trial.set_constraint("near", (x - 0.3) ** 2 + (y - 0.6) ** 2 - 0.18**2)
        trial.set_constraint("below", 1000 * (y - 0.6))
        return x + y

    study = new_study()
    study.optimize(constrained, 30)
    values = [t.value for t in study.trials if max(t.constraints.values()) <= 0]
    assert len(values) >= 12 and max(values) > 1.08 - 0.02


def test_two_objectives_reach_their_front():
    def both(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", -1, 1)
        return x, x + abs(y)

    study = optuna.create_study(sampler=OptunaSampler(seed=0), directions=["maximize", "minimize"])
    study.optimize(both, 25)
    assert sum(abs(trial.params["y"]) < 0.05 for trial in study.best_trials) >= 8
    with pytest.raises(ValueError, match="up to 4 objectives"):
        optuna.create_study(sampler=OptunaSampler(), directions=["minimize"] * 5).ask(SPACE)


def test_a_float_too_narrow_for_a_grid_goes_to_the_independent_sampler(no_model):
    study = new_study()
    study.optimize(lambda trial: trial.suggest_float("x", 1e12, 1e12 + 1), 3)
    assert len({trial.value for trial in study.trials}) == 3


def test_equal_choices_do_not_stall_it(no_model):
    study = new_study()
    study.optimize(lambda trial: trial.suggest_categorical("a", [1, True, 2]), 4)
    assert {trial.value for trial in study.trials} == {1, 2}


def test_a_wide_logarithmic_integer_keeps_its_scale():
    study = new_study()
    study.optimize(lambda trial: trial.suggest_int("n", 1, 10**6, log=True), 9)
    assert sum(trial.value < 10**4 for trial in study.trials) >= 4


def test_a_pickled_sampler_goes_on_as_it_would_have(no_model):
    (study := new_study()).optimize(objective, 3)
    copy = pickle.loads(pickle.dumps(study))
    assert copy.ask(SPACE).params == study.ask(SPACE).params


def test_optunas_own_case_of_relative_sampling():
    kinds = IntDistribution(3, 9, step=2), optuna.distributions.FloatDistribution(-1, 1, step=0.1)
    pytest_samplers.RelativeSamplerTestCase().test_sample_relative_numerical(OptunaSampler, *kinds)
