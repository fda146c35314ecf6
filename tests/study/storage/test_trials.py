import optuna
import pytest
from optuna.trial import TrialState

from autoctr.study.storage.trials import Discard, deserves_retry


@pytest.mark.parametrize(
    ("stored", "is_retried"),
    [
        ({"reason": "its process was killed or fell silent"}, True),  # as the first release wrote them
        ({"reason": "its worker had to stop"}, True),
        ({"reason": "the same config as an earlier trial"}, False),
        ({"reason": "in any words", "discarded": Discard.LOST.name}, True),
        ({"reason": "its worker had to stop", "discarded": Discard.TERMINATED.name}, False),
    ],
)
def test_which_discarded_trials_are_retried(stored, is_retried):
    trial = optuna.trial.create_trial(state=TrialState.FAIL, user_attrs={"name": "", "config": {}} | stored)
    assert deserves_retry(trial) == is_retried
