"""The time that one trial may take from the others."""

import math
from collections.abc import Callable

from autoctr.metrics.scores import score_of
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.storage.records import Entry, ranked

_SHARE_OF_TIME = 0.1
_TIMES_THE_LEADER = 2.5
_SECONDS_TO_PREPARE = 30  # at least; compiling and click statistics also serve the later trials
_TO_SEE_A_TREND = 0.08  # a share of the allowance
_SECONDS_BETWEEN_UPDATES = 2  # other workers may find a new leader meanwhile
_FEWEST_ROUNDS, _DOUBLINGS_AHEAD = 10, 2


class TrialTimer:
    """A trial that is behind the best one may train for a tenth of the time, or a few times as long as that.

    It is overdue as soon as its pace shows that it would need more, or its rounds that it cannot catch up.
    """

    def __init__(
        self, budget: Budget, trials: Callable[[], list[Entry]], settings: SearchConfig, shares: float = 1
    ) -> None:
        self._timer, self._trials, self._metric = budget.timer(None), trials, settings.metric
        self._least = (
            shares * _SHARE_OF_TIME * budget.seconds if budget.seconds and settings.pruner != "none" else None
        )
        self._score = self._lead = self._updated = -math.inf
        self._allowance = math.inf
        self._first_step: tuple[float, float] | None = None  # the seconds and the progress at its end
        self._progress, self._rounds = 0.0, list[float]()
        self._update_leader()

    @property
    def elapsed(self) -> float:
        return self._timer.elapsed

    def note_score(self, score: float) -> None:
        self._score = max(self._score, score)
        self._update_leader()

    def _update_leader(self) -> None:
        if self._least and self.elapsed - self._updated > _SECONDS_BETWEEN_UPDATES:
            self._updated = self.elapsed
            for leader in ranked(self._trials(), self._metric)[:1]:
                self._lead = score_of(leader.valid, self._metric)
                self._allowance = max(self._least, _TIMES_THE_LEADER * leader.seconds)

    def note_progress(self, share: float) -> None:
        self._first_step, self._progress = self._first_step or (self.elapsed, share), share

    def note_round(self, score: float) -> None:
        self.note_score(score)
        self._rounds.append(self._score)

    def is_overdue(self) -> bool:
        if self._score >= self._lead:
            return False
        if self._first_step is None:
            return self.elapsed > max(self._allowance, _SECONDS_TO_PREPARE)
        seconds, share = self.elapsed - self._first_step[0], self._progress - self._first_step[1]
        if seconds < _TO_SEE_A_TREND * self._allowance:
            return False
        return (seconds / share if share else seconds) > self._allowance or self._cannot_catch_up()

    def _cannot_catch_up(self) -> bool:
        """Boosting gains less each time that its rounds double."""
        if len(self._rounds) < _FEWEST_ROUNDS:
            return False
        gain = self._score - self._rounds[len(self._rounds) // 2]
        return self._score + _DOUBLINGS_AHEAD * gain < self._lead
