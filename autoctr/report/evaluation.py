"""Scoring the winner and the baselines for the report, on as many rows as its time allows."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autoctr.bundle.bundle import Bundle, model_of
from autoctr.bundle.importance import MOST_SHUFFLED_ROWS, Importance, derived_cells, permutation_importance
from autoctr.config.config import Config
from autoctr.config.train import Device, Metric
from autoctr.data.dataset import Dataset
from autoctr.data.schema import Rows
from autoctr.data.training import spread_over
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model
from autoctr.learners.ensemble import EnsembleModel
from autoctr.metrics.paired import Lift, PairedScorer, lift, ratio_interval
from autoctr.metrics.scores import Floats, label_views, measure_rows, score_of_logits
from autoctr.report.analysis.inputs import MeasuredInputs, measure_inputs, transform_counts
from autoctr.report.analysis.internals import Internals, measure_internals
from autoctr.report.analysis.quality import Calibration, calibration, roc_curve, scorecard
from autoctr.report.analysis.sampling import round_down, sample, seconds_per_row, usable_metric
from autoctr.report.analysis.segments import UnseenScores, UserScores, unseen_scores, user_scores
from autoctr.report.study_results import StudyResults
from autoctr.study.evaluator import Evaluator
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry, ranked

NO_TIME = "there was no time for it. Run 'autoctr report' on this study, if need be with a longer --time"
_FEWEST_ROWS, _MOST_ROWS = 1000, 1_000_000
_SHUFFLED_ROWS, _SHUFFLED_CLICKS = 20_000, 1000
_FURTHER_PASSES = 5  # the intact rows twice, and the idle columns shuffled together
_INTERNALS_ROWS = 2000
_FOR_SCORES, _FOR_SHUFFLING = 0.6, 0.9  # shares of the time that is left when each step starts
_SECONDS_FOR_CURVES = 3e-6  # for one row of the winner


class ModelScores(NamedTuple):
    card: dict[str, float]
    roc: tuple[Floats, Floats]
    ratio_interval: tuple[float, float]  # of predicted over observed clicks


class RivalScores(NamedTuple):
    """The winner against a baseline, or against the top finalist as it was validated."""

    entry: Entry
    scores: ModelScores
    lift: Lift  # of the winner over it, in the study's metric
    other_lifts: dict[Metric, Lift]  # in AUC and logloss


@dataclass(frozen=True)
class HeldOutScores:
    subject: str  # what was scored
    split: str  # "test" or "validation"
    rows: int
    of_rows: int
    metric: Metric
    by_group: bool  # whether the intervals treat groups, not rows, as the sampling units
    own: ModelScores
    comparisons: list[RivalScores]
    calibration: Calibration
    users: UserScores | None
    unseen_scores: list[UnseenScores]
    calibration_by_label: dict[str, Calibration] = field(default_factory=dict)  # of several labels


class _BlendMember(NamedTuple):
    entry: Entry
    config: Config
    model: Model


@dataclass
class ModelAnalysis:
    """All that the report computes from models. `skip_reason` says why any part is None."""

    scored: HeldOutScores | None = None
    importance: Importance | None = None
    inputs: MeasuredInputs | None = None  # also None for a model of all columns and no transform
    internals: list[tuple[Entry, Internals]] | None = None
    skip_reason: str = NO_TIME
    missing: dict[str, str] = field(default_factory=dict)  # why a baseline was not scored
    behind: dict[str, Lift] = field(default_factory=dict)  # each stored run against the best of them, by key


def evaluate_models(
    folder: StudyFolder,
    study: StudyResults,
    dataset: Dataset | str,
    deadline: float,
    device: Device | None = None,
) -> ModelAnalysis:
    """If the data is not available, `dataset` says why. `deadline` is on the monotonic clock."""
    if study.leader is None:
        return ModelAnalysis(skip_reason="no trial has given a model")
    if isinstance(dataset, str):
        return ModelAnalysis(skip_reason=dataset)
    if time.monotonic() > deadline:
        return ModelAnalysis()
    analysis, members, model = ModelAnalysis(), [], None
    try:
        bundle = folder.best_before_finishing(device) if study.winner else folder.bundle(study.leader, device)
        members, model = _members(bundle, study), model_of(bundle)
    except AutoCTRError as error:
        analysis.skip_reason = f"the {study.subject}'s model cannot be loaded. {error}".rstrip(".")
    stored = _stored_test_logits(folder, study, dataset)
    if model is None and stored is None:
        return analysis
    rivals = _rivals(folder, study, members, analysis, deadline, device)
    analysis.scored = _score_held_out(model, stored, rivals, dataset, study, deadline)
    analysis.behind = _behind_the_best(folder, study, dataset.valid, deadline)
    if model and time.monotonic() < deadline:
        rows = sample(dataset.valid, _INTERNALS_ROWS)
        looks = (
            (entry, measure_internals(member, config.model, rows))
            for entry, config, member in members
            if config.model.kind == "network"
        )
        analysis.internals = [(entry, inside) for entry, inside in looks if inside]
        if shuffled := _rows_to_shuffle(model, dataset, deadline):
            analysis.inputs = measure_inputs(model, dataset.schema, shuffled, study.metric)
            analysis.importance = permutation_importance(model, shuffled, dataset.encoder.plan, study.metric)
    return analysis


def _members(bundle: Bundle, study: StudyResults) -> list[_BlendMember]:
    runs, model = [run for run, _ in study.members], model_of(bundle)
    if not (study.is_blend and isinstance(model, EnsembleModel)):
        return [_BlendMember(runs[0], bundle.config, model)]
    return list(map(_BlendMember, runs, (config for config, _ in bundle.config.members()), model.members))


def _stored_test_logits(folder: StudyFolder, study: StudyResults, dataset: Dataset) -> Floats | None:
    """Those that the search got through the winner's own encoder, if they still give its recorded score."""
    recorded = study.metrics.get("test")
    if not recorded or dataset.test is None or (logits := folder.best_test_logits()) is None:
        return None
    if logits.shape != dataset.test.targets.shape:
        return None
    logloss = -score_of_logits(logits, dataset.test, "logloss")
    return logits if math.isclose(logloss, recorded["logloss"], rel_tol=1e-6) else None


def _behind_the_best(
    folder: StudyFolder, study: StudyResults, valid: Rows, deadline: float
) -> dict[str, Lift]:
    """Only the baselines and the best few trials have kept their validation logits."""
    rows, found, best = Evaluator(valid, study.metric).rows, {}, None
    scorer = PairedScorer(rows, study.metric)
    for run in ranked([*folder.stored_trials(), *study.baselines], study.metric):
        if time.monotonic() > deadline:
            break
        with suppress(AutoCTRError):
            if (logits := folder.logits(run)).shape == rows.targets.shape and np.isfinite(logits).all():
                own = scorer.estimate(logits)
                best = best or own
                found[run.key] = lift(own, best)
    return found


def _rivals(
    folder: StudyFolder,
    study: StudyResults,
    members: list[_BlendMember],
    analysis: ModelAnalysis,
    deadline: float,
    device: Device | None,
) -> list[tuple[Entry, Model]]:
    """The baselines and the top finalist, less any that is the winner itself."""
    assert study.leader
    finalist = [] if study.leader.trial is None else [study.leader]
    runs = {run.key: run for run in (*study.baselines, *finalist) if run.has_model}
    if not (study.is_blend or study.is_finished):
        runs.pop(study.members[0][0].key, None)
    at_hand, loaded = {member.entry.key: member.model for member in members}, []
    for key, run in runs.items():
        why = NO_TIME
        try:
            if key in at_hand or time.monotonic() < deadline:
                loaded.append((run, at_hand.get(key) or model_of(folder.bundle(run, device))))
                continue
        except AutoCTRError:
            why = "its model is missing or damaged"
        if run.trial is None:
            analysis.missing[run.name] = why
    return loaded


def _affordable(seconds_each: float, share: float, deadline: float) -> int:
    seconds = share * (deadline - time.monotonic())
    return _MOST_ROWS if math.isinf(seconds) else min(round_down(seconds / seconds_each), _MOST_ROWS)


def _score_held_out(
    model: Model | None,
    stored: Floats | None,
    rivals: list[tuple[Entry, Model]],
    dataset: Dataset,
    study: StudyResults,
    deadline: float,
) -> HeldOutScores:
    """`model` is the winner before finishing, so the finished winner's test scores must be `stored`."""
    has_test_scores = stored is not None or (study.winner is not None and not study.is_finished)
    test = dataset.test if has_test_scores else None
    held_out = dataset.valid if test is None else test
    to_run = [other for _, other in rivals] + ([model] if model and stored is None else [])
    cost = seconds_per_row(to_run, held_out) + _SECONDS_FOR_CURVES
    places = spread_over(held_out, max(_affordable(cost, _FOR_SCORES, deadline), _FEWEST_ROWS))
    rows = held_out[places]
    if stored is None:
        assert model
        logits = model.logits(rows)
    else:
        logits = stored[places]
    metric = usable_metric(study.metric, rows)
    within: list[Metric] = ["group_auc", "request_auc"]
    metrics: list[Metric] = [metric, "auc", *(usable_metric(one, rows) for one in within), "logloss"]
    scorers = {one: PairedScorer(rows, one) for one in metrics}
    own, compared = {one: scorer.estimate(logits) for one, scorer in scorers.items()}, []

    def scores(logits: Floats) -> ModelScores:
        first = _of_first_label(logits)
        interval = ratio_interval(scorers["logloss"].predicted_over_observed(first))
        of_labels: Any = measure_rows(logits, rows) if rows.label_fields else {}
        return ModelScores(scorecard(first, rows) | of_labels, roc_curve(first, rows), interval)

    for entry, other in rivals:
        theirs = other.logits(rows)
        lifts = {one: lift(own[one], scorer.estimate(theirs)) for one, scorer in scorers.items()}
        compared.append(RivalScores(entry, scores(theirs), lifts.pop(metric), lifts))
    first = _of_first_label(logits)
    return HeldOutScores(
        subject=study.validated_subject if test is None else study.subject,
        split="validation" if test is None else "test",
        rows=len(rows),
        of_rows=len(held_out),
        metric=metric,
        by_group=scorers[metric].by_group,
        own=scores(logits),
        comparisons=compared,
        calibration=calibration(first, rows),
        users=user_scores(first, rows, dataset.encoder.plan),
        unseen_scores=unseen_scores(first, rows, dataset.schema),
        calibration_by_label={
            view.name: calibration(view.own(logits), view.rows) for view in label_views(rows)
        },
    )


def _of_first_label(logits: Floats) -> Floats:
    return logits.reshape(len(logits), -1)[:, 0]


def _rows_to_shuffle(model: Model, dataset: Dataset, deadline: float) -> Rows | None:
    """Uses validation rows, so that the test rows play no part in a decision to drop a column."""
    valid, plan = dataset.valid, dataset.encoder.plan
    for_clicks = _SHUFFLED_CLICKS * len(valid) // dataset.summary.positives["valid"]
    wanted = min(max(_SHUFFLED_ROWS, round_down(for_clicks)), MOST_SHUFFLED_ROWS)
    passes = len(derived_cells(plan)) + len(transform_counts(model)) + _FURTHER_PASSES
    affordable = _affordable(seconds_per_row([model], valid) * passes, _FOR_SHUFFLING, deadline)
    if affordable < min(_FEWEST_ROWS, len(valid)):
        return None
    return sample(valid, min(wanted, affordable))
