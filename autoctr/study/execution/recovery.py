"""Ending the trials whose process has gone."""

from contextlib import suppress

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState
from pydantic import ValidationError

from autoctr.space.settings import SearchConfig
from autoctr.study.execution.live import LiveFolder
from autoctr.study.storage.records import Entry, Outcome
from autoctr.study.storage.trials import Discard, deserves_retry, discard, discard_reason, record

_LOST_TWICE = "its process was killed twice, most likely for lack of memory"


def orphans(trials: list[FrozenTrial], live: LiveFolder) -> list[FrozenTrial]:
    """The running trials that no process works on."""
    running = [trial for trial in trials if trial.state == TrialState.RUNNING]
    claims = live.claims() if running else set()
    return [trial for trial in running if trial.number not in claims]


def recover(
    study: optuna.Study, live: LiveFolder, settings: SearchConfig, reason: Discard = Discard.LOST
) -> None:
    """Record or discard each orphan. The caller must hold the trial lock."""
    trials = study.get_trials(deepcopy=False)
    lost = [one.params for one in trials if deserves_retry(one) and discard_reason(one) is Discard.LOST]
    for orphan in orphans(trials, live):
        entry = live.saved_result(orphan.number)
        if not entry and reason is Discard.LOST and "config" in orphan.user_attrs and orphan.params in lost:
            with suppress(ValidationError):
                entry = Entry.model_validate(
                    orphan.user_attrs | {"outcome": Outcome.FAILED, "seconds": 0, "reason": _LOST_TWICE}
                )
        trial = optuna.Trial(study, orphan._trial_id)
        if entry:
            with suppress(UpdateFinishedTrialError):
                record(trial, entry, settings)
        else:
            discard(trial, reason)
        live.forget(orphan.number)
