import numpy as np
import optuna
import pytest

from autoctr.space.settings import SearchConfig
from autoctr.study.pruner import make_pruner


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize("pruner", ["percentile", "median", "halving", "hyperband", "none"])
def test_each_pruner_drops_a_hopeless_trial_and_keeps_a_leader(pruner, direction):
    study = optuna.create_study(
        study_name="fixed", direction=direction, pruner=make_pruner(SearchConfig(pruner=pruner), 100)
    )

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
