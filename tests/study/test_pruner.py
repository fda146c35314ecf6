import numpy as np
import optuna
import pytest

from autoctr.space.load import load_space
from autoctr.study.pruner import SchedulePruner, make_pruner


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize("pruner", ["percentile", "median", "halving", "hyperband", "none"])
@pytest.mark.slow
def test_each_pruner_drops_a_hopeless_trial_and_keeps_a_leader(pruner, direction):
    space = load_space({"model": "lr", "search": {"pruner": pruner}})
    study = optuna.create_study(study_name="fixed", direction=direction, pruner=make_pruner(space, 100, 1))

    def survives(level, *, may_prune=True):
        trial, value = study.ask(), level if direction == "maximize" else -level
        for rows in range(100, 3100, 100):
            trial.report(value, rows)
            if trial.should_prune() and may_prune:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                return False
        study.tell(trial, value)
        return True

    for level in np.random.default_rng(0).uniform(0.6, 0.8, 20):
        survives(level, may_prune=False)
    assert survives(0.9)
    assert survives(0.5) == (pruner == "none")


@pytest.mark.parametrize(
    ("family", "curve", "is_pruned"),
    [
        ("fm", [0.60, 0.62], True),
        ("fm", [0.60, 0.725], False),  # behind, but the others' last gain would make it the best
        ("fm", [0.60, 0.60, 0.60, 0.60, 0.60, 0.60], False),  # nearly done
        ("lr", [0.60, 0.62], False),  # level with its own family
    ],
)
def test_annealed_trials_are_compared_at_the_same_share_of_their_schedules(family, curve, is_pruned):
    study = optuna.create_study(direction="maximize", pruner=SchedulePruner(50, steps_per_epoch=10))

    def trial_with(family, epochs, curve):
        trial = study.ask()
        trial.set_user_attr("family", family)
        trial.set_user_attr("config", {"train": {"anneal_epochs": epochs}})
        for epoch, value in enumerate(curve, 1):
            trial.report(value, 10 * epoch)
        return trial

    for gain in (0.05, 0.06, 0.07, 0.12):
        study.tell(trial_with("fm", 4, [0.80 - gain, 0.76, 0.77, 0.80]), 0.80)
        study.tell(trial_with("lr", 4, [0.61, 0.63, 0.63, 0.63]), 0.63)
    assert trial_with(family, 8, curve).should_prune() == is_pruned


@pytest.mark.parametrize(
    ("train", "first", "is_pruned"),
    [
        ({}, 0.62, True),
        ({}, 0.645, False),  # a slow start that it may make up
        ({"anneal_epochs": 2}, 0.62, True),
        ({"shuffle": False}, 0.62, False),  # nothing like it has finished
    ],
)
def test_on_a_large_log_one_finished_trial_prunes_others_at_a_glimpse(train, first, is_pruned):
    space, rows = load_space({"model": "lr", "train": {"anneal_epochs": 1}}), 3_200_000
    study = optuna.create_study(direction="maximize", pruner=make_pruner(space, rows, 1))
    leader, trial = study.ask(), study.ask()
    leader.set_user_attr("config", {"train": {"anneal_epochs": 1}})
    for share, value in {1 / 32: 0.60, 1 / 16: 0.65, 1: 0.70}.items():
        leader.report(value, int(share * rows))
    study.tell(leader, 0.70)
    trial.set_user_attr("config", {"train": {"anneal_epochs": 1} | train})
    trial.report(first, rows // 16)
    assert trial.should_prune() == is_pruned
