"""When a search starts no more trials, and why."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from autoctr.study.storage.records import Entry, Outcome

_SAME_FAILURES = 8  # in a row
_HOPELESS_AFTER = 20  # trials in one run, while the study has no model


class StopReason(Enum):
    ALL_TRIED = "the space has only {} configs, and each has been tried"
    TRIAL_LIMIT = "the study has {} trials; a larger --trials resumes it"
    SAME_FAILURE = f"{_SAME_FAILURES} trials in a row failed in the same way: {{}}"
    NO_MODEL = "no trial gives a model"
    TIME_LIMIT = "time is up; the same command resumes"
    CALLBACK = "a callback asked for it"
    NOTHING_NEW = "no untried config could be found"


class Stop(NamedTuple):
    reason: StopReason
    detail: object = None

    def __str__(self) -> str:
        return self.reason.value.format(self.detail)


@dataclass(frozen=True)
class SearchState:
    trials: list[Entry]  # those that have ended, earlier runs included
    exhausted_size: int | None = None  # the number of configs in the space, once each has been tried
    is_out_of_time: bool = False
    will_start_trial: bool = True  # the executor has yet to start a trial, and is able to
    finds_nothing_new: bool = False  # the sampler gives only repeats, and no trial is running


@dataclass(frozen=True)
class StopPolicy:
    max_trials: int | None
    earlier_trials: int = 0  # of earlier runs, whose failures do not count against this one

    def check(self, state: SearchState) -> Stop | None:
        trials, recent = state.trials, state.trials[self.earlier_trials :]
        has_model = any(one.has_model for one in trials)
        if state.exhausted_size is not None:
            return Stop(StopReason.ALL_TRIED, state.exhausted_size)
        if self.max_trials is not None and len(trials) >= self.max_trials:
            return Stop(StopReason.TRIAL_LIMIT, len(trials))
        failures = [one.reason for one in recent[-_SAME_FAILURES:] if one.outcome is Outcome.FAILED]
        if len(failures) == _SAME_FAILURES and len(set(failures)) == 1:
            return Stop(StopReason.SAME_FAILURE, failures[0])
        if not has_model and len(recent) >= _HOPELESS_AFTER:
            return Stop(StopReason.NO_MODEL)
        if state.is_out_of_time and (has_model or not state.will_start_trial):  # a model comes before time
            return Stop(StopReason.TIME_LIMIT)
        return Stop(StopReason.NOTHING_NEW) if state.finds_nothing_new else None
