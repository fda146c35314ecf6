"""All that the report reads from a study's records."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.metrics.scores import RATIO
from autoctr.report.analysis.search_history import search_clock
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import RECORDED, BestModel, Entry, Finalist, Freshness, ranked

SCORE_NAMES = METRIC_NAMES | {RATIO: "predicted over observed"}


@dataclass(frozen=True)
class TrialResult:
    entry: Entry
    params: dict[str, Any]
    curve: list[tuple[int, float]]  # rows seen, and the study's metric
    ended_at: float  # on a clock that runs only while some trial does


@dataclass(frozen=True)
class StudyResults:
    path: Path
    metric: Metric
    trials: list[TrialResult]
    running: int
    abandoned: Counter[str]  # the reasons of trials that ended without a result for their config
    baselines: list[Entry]
    trial_rows: int | None
    ending: str | None  # why the last search stopped
    winner: BestModel | None  # the model in best/. Until there is one, no test row may be scored
    leader: Entry | None  # the top finalist, or until then the best trial
    metrics: dict[str, dict[str, float]]  # the winner's or the leader's, by split
    warnings: list[str]
    finalists: list[Finalist]
    kept: frozenset[str] = frozenset()  # the keys of the runs whose weights are on disk
    freshness: Freshness | None = None

    @property
    def entries(self) -> list[Entry]:
        return [trial.entry for trial in self.trials]

    @property
    def scored(self) -> list[TrialResult]:
        return [trial for trial in self.trials if self.metric in trial.entry.valid]

    @property
    def members(self) -> list[tuple[Entry, float]]:
        """The runs that the winner is made of, with their shares. Until there is one, the leader."""
        if self.winner is None:
            return [(self.leader, 1.0)] if self.leader else []
        total = sum(self.winner.weights)
        return [(run, w / total) for run, w in zip(self.winner.members, self.winner.weights, strict=True)]

    @property
    def is_blend(self) -> bool:
        return len(self.members) > 1

    @property
    def is_finished(self) -> bool:
        """Whether the winner went on to learn from the validation rows, so that they cannot score it."""
        return self.winner is not None and self.winner.finish != "none"

    @property
    def validated_subject(self) -> str:
        return "winner before finishing" if self.is_finished else self.subject

    def share_of(self, entry: Entry) -> float:
        """The part of the winner that comes from this trial or baseline, under any seed."""
        return sum(share for run, share in self.members if is_same_candidate(run, entry))

    @property
    def subject(self) -> str:
        return "winner" if self.winner else "leader"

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
    summary, winner = record.summary, folder.best_model()
    leaders = ranked((trial.entry for trial in trials), record.metric)
    return StudyResults(
        path=folder.path,
        metric=record.metric,
        trials=trials,
        running=sum(trial.state == TrialState.RUNNING for trial in everything),
        abandoned=Counter(str(trial.user_attrs.get("reason", "its worker was lost")) for trial in failed),
        baselines=list(record.baselines.values()),
        trial_rows=record.trial_rows,
        ending=record.ending.stopped if record.ending else None,
        winner=winner,
        leader=summary.finalists[0].run if summary else next(iter(leaders), None),
        metrics=winner.metrics if winner else {"valid": leaders[0].valid} if leaders else {},
        warnings=summary.warnings if summary else [],
        finalists=summary.finalists if summary else [],
        kept=frozenset(run.key for run in folder.stored_runs()),
        freshness=summary.freshness if summary else None,
    )


def is_same_candidate(one: Entry, other: Entry) -> bool:
    """Whether these are runs of one trial, or of one baseline."""
    return one.trial == other.trial and (one.trial is not None or one.name == other.name)


def _curve(trial: FrozenTrial, rows_per_step: int) -> list[tuple[int, float]]:
    """The trial's learning curve. Step 0 is left out, since it holds only a placeholder for the sampler."""
    return sorted((step * rows_per_step, score) for step, score in trial.intermediate_values.items() if step)


def _span(trial: FrozenTrial) -> tuple[float, float]:
    assert trial.datetime_complete
    return (trial.datetime_start or trial.datetime_complete).timestamp(), trial.datetime_complete.timestamp()
