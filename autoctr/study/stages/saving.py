"""After the finals and finishing: the test scores, `best/` and the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import optuna

from autoctr.bundle.bundle import Bundle, blend, load_bundle, model_of, write_bundle
from autoctr.bundle.finish import add_test_metrics, quality_warnings
from autoctr.bundle.provenance import provenance_of
from autoctr.config.data import DataConfig
from autoctr.config.train import Metric
from autoctr.learners.base import Fit
from autoctr.learners.calibration import NO_CHANGE
from autoctr.learners.fit import calibrated
from autoctr.metrics.paired import Interval, PairedScorer, interval
from autoctr.metrics.scores import Metrics, measure_rows
from autoctr.space.settings import SearchConfig
from autoctr.study.ensemble import Composition, choose_on_validation
from autoctr.study.finishing.finishing import Finished
from autoctr.study.result import result_html, trials_frame
from autoctr.study.runner import TrialRunner
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import (
    BestModel,
    Distillation,
    Ensemble,
    Entry,
    Finalist,
    Selection,
    total_costs,
)

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SearchResult:
    folder: Path
    study: optuna.Study
    metric: Metric
    trials: list[Entry]  # in the order they started
    baselines: list[Entry]
    finalists: list[Finalist]  # by their mean over seeds, best first
    winner: Entry  # the best single run, which may be a baseline. `best` is what won the search
    single: Bundle  # that run's model, as it was validated
    ensemble: Ensemble | None
    best: Bundle  # the winner, as saved in `folder / "best"`
    stopped: str  # why
    warnings: list[str]
    report: Path | None = None
    selection: Selection | None = None  # its `model` says what `best` is made of, and how it was finished

    def trials_dataframe(self) -> "pd.DataFrame":
        """A row for each of `trials`, with its validation metrics, costs and parameters. It needs pandas."""
        return trials_frame(self)

    def _repr_html_(self) -> str:
        return result_html(self)


def save_best(
    runner: TrialRunner,
    data: DataConfig,
    finalists: list[Finalist],
    finished: Finished | None,
    distillation: Distillation | None,
) -> tuple[Selection, Bundle, Bundle]:
    """Also returns the best single run's model and `best/`. All is chosen before a test row is scored."""
    folder, dataset, leader = runner.folder, runner.dataset, finalists[0].run
    chosen = finished.chosen if finished else choose_on_validation(leader, runner.candidates(), runner)
    single = _bundle(leader, runner, data)
    best = validated = single if chosen.members == [leader] else _validated(chosen, runner, data)
    blend_calibrator = model_of(validated).calibrator if chosen.members[1:] else NO_CHANGE
    if finished:
        config = validated.config.with_finish(finished.finish)
        best = Bundle(config, finished.dataset.encoder, finished.model, validated.metrics)
        if finished.out_of_fold:
            best.metrics["out_of_fold"] = finished.out_of_fold
        elif chosen.members[1:]:
            finished.model.calibrator = blend_calibrator
    logits = add_test_metrics(best, finished.dataset if finished else dataset)
    single_logits = None if best is single else add_test_metrics(single, dataset)
    best.provenance = provenance_of(finished.dataset if finished else dataset)
    write_bundle(best, folder.best)
    costs = total_costs(finished.costs if finished else chosen.members)
    model = BestModel(
        config=best.config.to_document(),
        members=chosen.members,
        weights=chosen.weights,
        finish=best.config.finish.kind,
        folds=best.config.folds,
        parameters=costs.parameters or 0,
        latency_ms=costs.latency_ms or 0,
        request_ms=costs.request_ms,
        megabytes=costs.megabytes,
        metrics=best.metrics,
        blend_calibrator=blend_calibrator,
    )
    summary = Selection(
        finalists=finalists,
        ensemble=chosen.ensemble,
        single=single.metrics,
        best=best.metrics,
        warnings=[
            *(f"These scores may be too good: {leak}" for leak in dataset.summary.leaks),
            *quality_warnings(best, dataset),
        ],
        distillation=distillation,
        model=model,
        gaps=_gaps(leader, runner),
    )
    if logits is not None and dataset.test is not None:
        folder.store_best_test_logits(logits)
        scorer = PairedScorer(dataset.test, "auc")
        own = scorer.estimate(logits)
        summary.test_margin = interval(own, own._replace(influence=0 * own.influence)).margin
        summary.test_gain = None if single_logits is None else interval(own, scorer.estimate(single_logits))
    return summary, single, best


def _bundle(run: Entry, runner: TrialRunner, data: DataConfig) -> Bundle:
    """The first release left the study's `data` out of a baseline's config."""
    bundle = runner.folder.bundle(run)
    data = runner.dataset.pinned(data)
    bundle.config = bundle.config.model_copy(update={"data": data})
    return bundle


def _validated(chosen: Composition, runner: TrialRunner, data: DataConfig) -> Bundle:
    """The chosen model before finishing, as `train` would give it."""
    members, valid = [_bundle(run, runner, data) for run in chosen.members], runner.dataset.valid
    if len(members) == 1:
        return members[0]
    bundle = blend(members, chosen.weights)
    logits = np.average(list(map(runner.folder.logits, chosen.members)), axis=0, weights=chosen.weights)
    logits = logits if len(logits) == len(valid) else model_of(bundle).logits(valid)
    result = Fit(model_of(bundle), bundle.config, measure_rows(logits, valid), logits)
    bundle.metrics["valid"] = calibrated(result, runner.dataset.training).valid
    return bundle


def _gaps(leader: Entry, runner: TrialRunner) -> dict[str, Interval]:
    estimates = {
        run.key: runner.evaluator.estimate(runner.folder.logits(run)) for run in runner.folder.stored_runs()
    }
    return {key: interval(one, estimates[leader.key]) for key, one in estimates.items() if key != leader.key}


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
        selection=record.summary,
    )


def stored_result(folder: StudyFolder, settings: SearchConfig) -> SearchResult:
    summary, winner = folder.record.summary, folder.record.winner
    assert summary and winner
    single = folder.bundle(winner)
    single.metrics = cast(dict[str, Metrics], summary.single)
    best = folder.best_model()
    is_single = best and best.members == [winner] and best.finish == "none"
    return result_of(folder, settings, single, single if is_single else load_bundle(folder.best))
