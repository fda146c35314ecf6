"""Ending trials in Optuna's study: with a result, without one, or after their process has gone."""

from contextlib import suppress

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState
from pydantic import ValidationError

from autoctr.space.settings import SearchConfig
from autoctr.study.constraints import excess
from autoctr.study.execution.live import Live
from autoctr.study.storage.records import Entry

# Why a trial was discarded. Those of the first two kinds are tried again.
LOST = "its process was killed or fell silent"
HANDED_BACK = "its worker had to stop"
REPEAT = "the same config as an earlier trial"
TOO_LATE = "time ran out before its first validation"
_LOST_TWICE = "its process was killed twice, most likely for lack of memory"
_USELESS = {"auc": 0.5, "group_auc": 0.5, "logloss": 1.0}


def settle(trial: optuna.Trial, entry: Entry, settings: SearchConfig) -> None:
    """Safe to repeat after it was broken off."""
    so_far = trial.storage.get_trial(trial._trial_id)
    for key, value in entry.model_dump(exclude_defaults=True, exclude={"trial"}).items():
        if key not in so_far.user_attrs or so_far.user_attrs[key] != value:
            trial.set_user_attr(key, value)
    for key, share in excess([entry], settings).items():
        if key not in so_far.constraints:
            trial.set_constraint(key, share)
    if entry.valid and entry.outcome != "pruned":
        trial.study.tell(trial, entry.valid[settings.metric], skip_if_finished=True)
        return
    # TPE ignores failed trials. As one pruned at chance level, it teaches TPE to look elsewhere.
    if not so_far.intermediate_values:
        trial.report(_USELESS[settings.metric], 0)
    trial.study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)


def discard(trial: optuna.Trial, reason: str) -> None:
    """End a trial that says nothing about its config. TPE ignores it, and it uses none of the budget."""
    with suppress(UpdateFinishedTrialError):
        trial.set_user_attr("reason", reason)
        trial.study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)


def deserves_retry(trial: FrozenTrial) -> bool:
    """One without a config was still being drawn."""
    attributes = trial.user_attrs
    return (
        trial.state == TrialState.FAIL
        and attributes.get("reason") in (LOST, HANDED_BACK)
        and "config" in attributes
        and isinstance(attributes.get("name"), str)
    )


def orphans(trials: list[FrozenTrial], live: Live) -> list[FrozenTrial]:
    running = [trial for trial in trials if trial.state == TrialState.RUNNING]
    claims = live.claims() if running else set()
    return [trial for trial in running if trial.number not in claims]


def recover(study: optuna.Study, live: Live, settings: SearchConfig, reason: str = LOST) -> None:
    """End the running trials that nobody works on. The caller must have the turn."""
    trials = study.get_trials(deepcopy=False)
    lost = [one.params for one in trials if deserves_retry(one) and one.user_attrs["reason"] == LOST]
    for orphan in orphans(trials, live):
        entry = live.deposited(orphan.number)
        if not entry and reason == LOST and "config" in orphan.user_attrs and orphan.params in lost:
            with suppress(ValidationError):
                entry = Entry.model_validate(
                    orphan.user_attrs | {"outcome": "failed", "seconds": 0, "reason": _LOST_TWICE}
                )
        trial = optuna.Trial(study, orphan._trial_id)
        if entry:
            with suppress(UpdateFinishedTrialError):
                settle(trial, entry, settings)
        else:
            discard(trial, reason)
        live.forget(orphan.number)
