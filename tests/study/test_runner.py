import pytest
from optuna.trial import TrialState

from autoctr.errors import DivergedError, UnsuitableModelError
from tests.study.fakes import rate_of, rates


@pytest.mark.parametrize("metric", ["logloss", "group_auc", "ndcg"])
def test_the_metric_is_what_optuna_sees_and_what_chooses_the_winner(metric, fake):
    result = fake(
        3, metric=metric, sampler="grid", train=rates(0.1, 0.6, 0.3)["train"] | {"calibrate": False}
    )
    assert result.winner.trial == result.study.best_trial.number == 1
    for trial, entry in zip(result.study.trials, result.trials, strict=True):
        assert trial.value == entry.valid[metric] == trial.intermediate_values[1200]


@pytest.mark.parametrize(("pruner", "last"), [("percentile", "pruned"), ("none", "finished")])
def test_a_poor_trial_is_pruned_at_its_first_validation(pruner, last, fake):
    space = rates(0.4, 0.5, 0.6, 0.7, 0.01)
    space["train"]["epochs"] = 2
    result = fake(5, pruner=pruner, **space)
    assert [one.outcome for one in result.trials] == ["finished"] * 4 + [last]
    assert list(result.study.trials[-1].intermediate_values) == [1200, 2400][: 1 if last == "pruned" else 2]


def test_a_configs_own_error_is_an_outcome_that_the_sampler_learns_from(fake):
    errors = {0.1: DivergedError("overflow"), 0.2: UnsuitableModelError("too large"), 0.3: KeyError("slip")}

    def epoch_seconds(config):
        if error := errors.get(config.train.learning_rate):
            raise error
        return 1

    fake.epoch_seconds = epoch_seconds
    result = fake(4, **rates(0.1, 0.2, 0.3, 0.4))
    assert [one.outcome for one in result.trials] == ["diverged", "ruled out", "failed", "finished"]
    assert [(one.state, one.value) for one in result.study.trials[:3]] == [(TrialState.PRUNED, 0.5)] * 3
    assert result.trials[1].reason == "too large" and rate_of(result.winner) == 0.4
