"""After the finals: the blend, the test scores and `best/`."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import optuna

from autoctr.bundle.bundle import Bundle, load_bundle, write_bundle
from autoctr.bundle.finish import add_test_metrics, quality_warnings
from autoctr.config.train import Metric
from autoctr.metrics.scores import Metrics
from autoctr.space.settings import SearchConfig
from autoctr.study.runner import TrialRunner
from autoctr.study.selection.ensemble import ensemble_bundle, find_ensemble
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import BestModel, Ensemble, Entry, Finalist, Selection


@dataclass(frozen=True)
class SearchResult:
    folder: Path
    study: optuna.Study
    metric: Metric
    trials: list[Entry]  # in the order they started
    baselines: list[Entry]
    finalists: list[Finalist]  # by their mean over seeds, best first
    winner: Entry  # the best single model's run
    single: Bundle  # its model
    ensemble: Ensemble | None
    best: Bundle  # as saved in `folder / "best"`: the ensemble if it was taken, or else `single`
    stopped: str  # why
    warnings: list[str]
    report: Path | None = None


def save_best(runner: TrialRunner, finalists: list[Finalist]) -> tuple[Selection, Bundle, Bundle]:
    """Also returns the single winner and what was saved. Everything is chosen before a test row is scored."""
    folder, settings, dataset, winner = runner.folder, runner.settings, runner.dataset, finalists[0].run
    folder.set_winner(winner)
    runner.delete_beaten_models()
    ensemble = find_ensemble(winner, folder, runner.evaluator, settings) if settings.ensemble else None
    best = single = folder.bundle(winner)
    members, weights = [winner], [1.0]
    if ensemble and ensemble.is_taken:
        best, members, weights = (
            ensemble_bundle(ensemble, folder, dataset),
            ensemble.members,
            ensemble.weights,
        )
        add_test_metrics(single, dataset)
    if (logits := add_test_metrics(best, dataset)) is not None:
        folder.store_best_test_logits(logits)
    write_bundle(best, folder.best)
    model = BestModel(
        config=best.config.to_document(),
        members=members,
        weights=weights,
        parameters=best.parameter_count,
        latency_ms=round(sum(member.latency_ms or 0 for member in members), 3),
        metrics=best.metrics,
    )
    summary = Selection(
        finalists=finalists,
        ensemble=ensemble,
        single=single.metrics,
        best=best.metrics,
        model=model,
        warnings=[
            *(f"These scores may be too good: {leak}" for leak in dataset.summary.leaks),
            *quality_warnings(best, dataset),
        ],
    )
    return summary, single, best


def result_of(folder: StudyFolder, settings: SearchConfig, single: Bundle, best: Bundle) -> SearchResult:
    record = folder.record
    assert record.summary and record.ending and record.winner
    return SearchResult(
        folder=folder.path,
        study=folder.study,
        metric=settings.metric,
        trials=folder.trials(),
        baselines=[record.baselines[name] for name in settings.baselines if name in record.baselines],
        finalists=record.summary.finalists,
        winner=record.winner,
        single=single,
        ensemble=record.summary.ensemble,
        best=best,
        stopped=record.ending.stopped,
        warnings=record.summary.warnings,
    )


def stored_result(folder: StudyFolder, settings: SearchConfig) -> SearchResult:
    summary, winner = folder.record.summary, folder.record.winner
    assert summary and winner
    single = folder.bundle(winner)
    single.metrics = cast(dict[str, Metrics], summary.single)
    is_blend = summary.ensemble and summary.ensemble.is_taken
    return result_of(folder, settings, single, load_bundle(folder.best) if is_blend else single)
