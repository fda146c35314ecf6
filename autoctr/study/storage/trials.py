"""Ending a trial in Optuna's study, with a result or without one."""

from contextlib import suppress
from enum import Enum

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from autoctr.migrations.studies import discard_name
from autoctr.space.settings import SearchConfig
from autoctr.study.constraints import excess
from autoctr.study.storage.records import Entry, Outcome

_CHANCE_LEVEL = {"logloss": 1.0, "ndcg": 0.0, "mrr": 0.0}  # or below it; 0.5 for any AUC


class Discard(Enum):
    """Why a trial ended without a result. The name is stored as state, and the value only for people."""

    LOST = "its process was killed or stopped responding"
    WORKER_STOPPED = "its worker had to stop"
    REPEAT = "the same config as an earlier trial"
    OUT_OF_TIME = "time ran out before its first validation"
    INTERRUPTED = "interrupted"
    TERMINATED = "terminated"


def record(trial: optuna.Trial, entry: Entry, settings: SearchConfig) -> None:
    """Takes many database writes, and is safe to repeat after a kill among them."""
    so_far = trial.storage.get_trial(trial._trial_id)
    for key, value in entry.model_dump(
        mode="json", exclude_defaults=True, exclude={"trial", "rerun"}
    ).items():
        if key not in so_far.user_attrs or so_far.user_attrs[key] != value:
            trial.set_user_attr(key, value)
    for key, share in excess([entry], settings).items():
        if f"max_{key}" not in so_far.constraints:
            trial.set_constraint(f"max_{key}", share)
    if entry.valid and entry.outcome is not Outcome.PRUNED:
        trial.study.tell(trial, entry.valid[settings.metric], skip_if_finished=True)
        return
    # TPE ignores failed trials. As one pruned at chance level, it teaches TPE to look elsewhere.
    if not so_far.intermediate_values:
        trial.report(_CHANCE_LEVEL.get(settings.metric, 0.5), 0)
    trial.study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)


def discard(trial: optuna.Trial, reason: Discard) -> None:
    """End a trial that says nothing about its config. TPE ignores it, and it uses none of the budget."""
    with suppress(UpdateFinishedTrialError):
        trial.set_user_attr("discarded", reason.name)
        trial.set_user_attr("reason", reason.value)
        trial.study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)


def discard_reason(trial: FrozenTrial) -> Discard | None:
    name = trial.user_attrs.get("discarded") or discard_name(trial.user_attrs)
    return Discard.__members__.get(str(name)) if trial.state == TrialState.FAIL else None


def deserves_retry(trial: FrozenTrial) -> bool:
    """A trial without a config was still being drawn, so there is nothing to retry."""
    is_drawn = "config" in trial.user_attrs and isinstance(trial.user_attrs.get("name"), str)
    return is_drawn and discard_reason(trial) in (Discard.LOST, Discard.WORKER_STOPPED)
