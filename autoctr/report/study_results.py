"""All that the report reads from a study's records."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.report.analysis.search_history import search_clock
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import RECORDED, Ensemble, Entry, Finalist, ranked


@dataclass(frozen=True)
class TrialResult:
    entry: Entry
    params: dict[str, Any]
    curve: list[tuple[int, float]]  # rows seen, and the study's metric
    ended_at: float  # on a clock that runs only while some trial does


@dataclass(frozen=True)
class StudyResults:
    metric: Metric
    trials: list[TrialResult]
    running: int
    abandoned: Counter[str]  # the reasons of trials that ended without a result for their config
    baselines: list[Entry]
    trial_rows: int | None
    ending: str | None  # why the last search stopped
    has_winner: bool  # if not, `leader` is the best trial so far, and must not be scored on test rows
    leader: Entry | None
    metrics: dict[str, dict[str, float]]  # the winner's or the leader's, by split
    warnings: list[str]
    finalists: list[Finalist]
    ensemble: Ensemble | None

    @property
    def entries(self) -> list[Entry]:
        return [trial.entry for trial in self.trials]

    @property
    def scored(self) -> list[TrialResult]:
        return [trial for trial in self.trials if self.metric in trial.entry.valid]

    @property
    def blend(self) -> Ensemble | None:
        """The ensemble, if it is the winner."""
        return self.ensemble if self.ensemble and self.ensemble.is_taken else None

    def is_leader(self, entry: Entry) -> bool:
        return self.leader is not None and entry.trial == self.leader.trial

    @property
    def subject(self) -> str:
        return "winner" if self.has_winner else "leader"

    @property
    def metric_name(self) -> str:
        return METRIC_NAMES[self.metric]

    @property
    def metric_title(self) -> str:
        return self.metric_name[0].upper() + self.metric_name[1:]


def read_results(folder: StudyFolder) -> StudyResults:
    record, everything = folder.record, folder.study.get_trials(deepcopy=False)
    recorded = [trial for trial in everything if trial.state in RECORDED]
    trials = [
        TrialResult(
            Entry.of_trial(trial, record.metric), trial.params, _curve(trial, record.rows_per_step), ended_at
        )
        for trial, ended_at in zip(recorded, search_clock([_span(trial) for trial in recorded]), strict=True)
    ]
    failed = (trial for trial in everything if trial.state == TrialState.FAIL)
    summary = record.summary
    leaders = ranked((trial.entry for trial in trials), record.metric)
    return StudyResults(
        metric=record.metric,
        trials=trials,
        running=sum(trial.state == TrialState.RUNNING for trial in everything),
        abandoned=Counter(str(trial.user_attrs.get("reason", "its worker was lost")) for trial in failed),
        baselines=list(record.baselines.values()),
        trial_rows=record.trial_rows,
        ending=record.ending.stopped if record.ending else None,
        has_winner=summary is not None,
        leader=summary.finalists[0].run if summary else next(iter(leaders), None),
        metrics=summary.best if summary else {"valid": leaders[0].valid} if leaders else {},
        warnings=summary.warnings if summary else [],
        finalists=summary.finalists if summary else [],
        ensemble=summary.ensemble if summary else None,
    )


def _curve(trial: FrozenTrial, rows_per_step: int) -> list[tuple[int, float]]:
    """The trial's learning curve. Step 0 is left out, since it holds only a placeholder for the sampler."""
    return sorted((step * rows_per_step, score) for step, score in trial.intermediate_values.items() if step)


def _span(trial: FrozenTrial) -> tuple[float, float]:
    assert trial.datetime_complete
    return (trial.datetime_start or trial.datetime_complete).timestamp(), trial.datetime_complete.timestamp()
