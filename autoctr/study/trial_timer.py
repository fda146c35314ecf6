"""The time that one trial may take from the others."""

import math

from autoctr.metrics.scores import score_of
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.storage.records import Entry, ranked

_SHARE_OF_TIME = 0.1
_TIMES_THE_LEADER = 4
_LEAST_SECONDS = 20  # a process's first trials also compile
_SECONDS_TO_MEASURE_PACE = 2


class TrialTimer:
    """A trial that is behind the best one gets a tenth of the time, or a few times that one's seconds.

    One whose pace shows that it would need more is stopped at once.
    """

    def __init__(self, budget: Budget, trials: list[Entry], settings: SearchConfig) -> None:
        self._timer, self._score, self._lead = budget.timer(None), -math.inf, -math.inf
        self._first_step: tuple[float, float] | None = None  # its seconds and share
        self._seconds_to_go = 0.0
        leaders = ranked(trials, settings.metric)
        if budget.seconds and leaders and settings.pruner != "none":
            self._lead = score_of(leaders[0].valid, settings.metric)
            seconds = max(
                _SHARE_OF_TIME * budget.seconds, _TIMES_THE_LEADER * leaders[0].seconds, _LEAST_SECONDS
            )
            self._timer = budget.timer(seconds)

    @property
    def elapsed(self) -> float:
        return self._timer.elapsed

    def note_score(self, score: float) -> None:
        self._score = max(self._score, score)

    def note_progress(self, share: float) -> None:
        """The pace counts from the end of the first step, which may have compiled."""
        seconds, first_share = self._first_step = self._first_step or (self.elapsed, share)
        if (since := self.elapsed - seconds) > _SECONDS_TO_MEASURE_PACE and share > first_share:
            self._seconds_to_go = since * (1 - share) / (share - first_share)

    def is_overdue(self) -> bool:
        return self._score < self._lead and self._timer.remaining <= max(self._seconds_to_go, 0)
