"""How a search divides its time among baselines, trials, finals, finishing and saving the result."""

from dataclasses import dataclass

from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.costs import LATENCY_ROWS
from autoctr.study.finishing.costs import FinishingCosts
from autoctr.study.selection.distilling import seconds_to_distill
from autoctr.study.stages.finals import seconds_to_reserve
from autoctr.study.storage.records import Entry

# Shares of the time budget.
_BEFORE_BASELINES, _FOR_BASELINES = 0.25, 0.12
_LEAST_TO_FINALIZE, _MOST_TO_FINALIZE = 0.01, 0.12
_MOST_UNUSED = 0.04
_FOR_FIRST_VALIDATION = 0.75
_TOO_SHORT_TO_START_OVER = 60  # seconds; in less, a slow first trial is most likely only warming up


@dataclass(frozen=True)
class SearchSchedule:
    """`leaders` are the trials and baselines that gave a model, best first."""

    budget: Budget
    settings: SearchConfig
    is_sampled: bool = False  # trials train on a sample of the rows
    test_rows: int = 0
    finishing: FinishingCosts | None = None  # None if the model is to be saved as it is
    rows_to_distill: int = 0  # the training rows, until distillation has had its turn

    def is_time_for_baselines(self) -> bool:
        """They wait for the first trials, so that a good model comes as early as possible."""
        return self.budget.elapsed >= _BEFORE_BASELINES * (self.budget.seconds or 0)

    def for_baselines(self, leaders: list[Entry]) -> Budget:
        seconds = self.budget.seconds
        return self.budget.timer(
            seconds and min(_FOR_BASELINES * seconds, self.for_finals(leaders).remaining)
        )

    def for_trials(self, leaders: list[Entry]) -> Budget:
        """Bagging replaces the finalists' further seeds. The share for their promotion includes a refit."""
        budget, seconds = self.for_finishing(leaders), self.budget.seconds
        if not (seconds and leaders):
            return budget
        finishing, is_for_bags = (0.0, False) if self.is_sampled else self.finishing_reserve(leaders)
        finals = seconds_to_reserve(leaders, self.settings, seconds, is_sampled=self.is_sampled)
        return budget.less(finishing if is_for_bags else finishing + finals)

    def finishing_reserve(self, leaders: list[Entry]) -> tuple[float, bool]:
        """The seconds to keep for finishing, and whether they are for bagging."""
        if not (self.finishing and self.budget.seconds and leaders):
            return 0, False
        if self.is_sampled:  # the leader, once it has been given all rows
            run = leaders[0]
            growth = self.finishing.train_rows / (
                run.setting("train", "sample_rows") or self.finishing.train_rows
            )
            config = (run.config or {}) | {"train": {"threads": self.finishing.cores}}
            promoted = run.model_copy(update={"seconds": growth * run.seconds, "config": config})
            return self.finishing.seconds_to_refit([promoted], self.budget.seconds), False
        return self.finishing.seconds_to_reserve(leaders, self.budget.seconds)

    def for_finals(self, leaders: list[Entry]) -> Budget:
        return self.for_finishing(leaders).less(self.finishing_reserve(leaders)[0])

    def for_late_trials(self, leaders: list[Entry], refitted: list[Entry]) -> Budget:
        """After the finals, it is known which runs are to be refitted."""
        budget, seconds = self.for_finishing(leaders), self.budget.seconds
        if not (self.finishing and seconds and refitted):
            return budget
        return budget.less(self.finishing.seconds(refitted, None) + _MOST_UNUSED * seconds)

    def for_first_validation(self) -> Budget:
        """A first trial that has not been validated by then gives way to another config."""
        budget = self.for_trials([])
        is_limited = budget.seconds and budget.remaining >= _TOO_SHORT_TO_START_OVER
        return budget.timer(_FOR_FIRST_VALIDATION * budget.remaining if is_limited else None)

    def for_finishing(self, leaders: list[Entry]) -> Budget:
        """Leaves time to choose the ensemble, score the test rows, save, and write the report."""
        seconds = self.budget.seconds or 0
        scoring = sum(one.latency_ms or 0 for one in leaders[:3]) / 1000 * self.test_rows / LATENCY_ROWS
        finalizing = min(_LEAST_TO_FINALIZE * seconds + scoring, _MOST_TO_FINALIZE * seconds)
        distilling = seconds_to_distill(leaders, self.settings, seconds, self.rows_to_distill)
        return self.budget.less(distilling + finalizing + self.budget.for_report)

    def has_spare_time(self, leaders: list[Entry], refitted: list[Entry]) -> bool:
        """Whether the finals, which run in whole rounds, have left enough time for more trials."""
        seconds = self.budget.seconds
        return (
            seconds is not None and self.for_late_trials(leaders, refitted).remaining > _MOST_UNUSED * seconds
        )
