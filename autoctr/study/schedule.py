"""How a search divides its time among baselines, trials, finals and saving the result."""

from dataclasses import dataclass

from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.constraints import LATENCY_ROWS
from autoctr.study.selection.finalists import seconds_to_reserve
from autoctr.study.storage.records import Entry

# Shares of the time budget.
_BEFORE_BASELINES, _FOR_BASELINES = 0.3, 0.15
_LEAST_TO_FINALIZE, _MOST_TO_FINALIZE = 0.01, 0.12
_MOST_UNUSED = 0.04
_FOR_FIRST_VALIDATION = 0.75
_TOO_SHORT_TO_START_OVER = 60  # seconds; in less, a slow first trial is most likely only warming up


@dataclass(frozen=True)
class SearchSchedule:
    """`leaders` are the trials that gave a model, best first."""

    budget: Budget
    settings: SearchConfig
    is_sampled: bool = False  # trials train on a sample of the rows
    test_rows: int = 0

    def is_time_for_baselines(self) -> bool:
        """They wait for the first trials, so that a good model comes as early as possible."""
        return self.budget.elapsed >= _BEFORE_BASELINES * (self.budget.seconds or 0)

    def for_baselines(self) -> Budget:
        seconds = self.budget.seconds
        return self.budget.timer(seconds and min(_FOR_BASELINES * seconds, self.budget.remaining))

    def for_trials(self, leaders: list[Entry], *, before_finals: bool = True) -> Budget:
        budget, seconds = self.for_finals(leaders), self.budget.seconds
        if not (seconds and leaders and before_finals):
            return budget
        return budget.less(seconds_to_reserve(leaders, self.settings, seconds, is_sampled=self.is_sampled))

    def for_first_validation(self) -> Budget:
        """A first trial that has not been validated by then gives way to another config."""
        budget = self.for_trials([])
        is_limited = budget.seconds and budget.remaining >= _TOO_SHORT_TO_START_OVER
        return budget.timer(_FOR_FIRST_VALIDATION * budget.remaining if is_limited else None)

    def for_finals(self, leaders: list[Entry]) -> Budget:
        """Leaves time to choose the ensemble, score the test rows, save, and write the report."""
        seconds = self.budget.seconds or 0
        scoring = sum(one.latency_ms or 0 for one in leaders[:3]) / 1000 * self.test_rows / LATENCY_ROWS
        finalizing = min(_LEAST_TO_FINALIZE * seconds + scoring, _MOST_TO_FINALIZE * seconds)
        return self.budget.less(finalizing + self.budget.for_report)

    def has_spare_time(self, leaders: list[Entry]) -> bool:
        """Whether the finals, which run in whole rounds, have left enough time for more trials."""
        seconds = self.budget.seconds
        return seconds is not None and self.for_finals(leaders).remaining > _MOST_UNUSED * seconds
