from random import Random

import optuna
import pytest
from optuna.storages import RDBStorage

from autoctr.study.storage.database import Database, create_study


def two_views(tmp_path):
    create_study(tmp_path / "study.db", "study", "maximize")
    plain = optuna.load_study(study_name="study", storage=f"sqlite:///{tmp_path}/study.db")
    return Database(tmp_path / "study.db", "study").study, plain


@pytest.mark.slow
def test_it_sees_what_optunas_own_storage_sees(tmp_path):
    (ours, plain), random, running = two_views(tmp_path), Random(0), []
    changes = [
        lambda trial, step: trial.suggest_float(f"x{step}", 0, 1),
        lambda trial, step: trial.set_user_attr(f"a{step}", step),
        lambda trial, step: trial.set_constraint(f"c{step}", 1.0),
        lambda trial, step: (plain.tell(trial, step), running.remove(trial)),
        lambda trial, step: plain.enqueue_trial({"x": step}),
    ]
    for step in range(25):
        if len(running) < 3:
            running.append(plain.ask())
        changes[step % len(changes)](random.choice(running), step)
        assert ours.get_trials(deepcopy=False) == plain.get_trials(deepcopy=False)


def test_running_trials_are_not_read_again_until_they_change(tmp_path, monkeypatch):
    ours, plain = two_views(tmp_path)
    trials = [plain.ask() for _ in range(4)]
    ours.get_trials(), ours.get_trials()
    trials[0].report(0.5, 1)
    trials[2].report(0.6, 1)
    plain.tell(trials[2], 0.6)
    read, build = [], RDBStorage._build_frozen_trial_from_trial_model
    monkeypatch.setattr(
        RDBStorage, build.__name__, lambda self, trial: read.append(trial.number) or build(self, trial)
    )
    assert ours.get_trials() == ours.get_trials() and read == [2]
    assert ours.trials[2].intermediate_values == {1: 0.6}
