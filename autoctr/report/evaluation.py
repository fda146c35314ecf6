"""Scoring the winner and the baselines for the report, on as many rows as its time allows."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from autoctr.bundle.bundle import Bundle, load_bundle, model_of
from autoctr.bundle.importance import MOST_SHUFFLED_ROWS, Importance, derived_cells, permutation_importance
from autoctr.config.config import Config
from autoctr.config.train import Device, Metric
from autoctr.data.dataset import Dataset
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model
from autoctr.learners.ensemble import EnsembleModel
from autoctr.metrics.paired import Lift, PairedScorer, lift
from autoctr.metrics.scores import Floats
from autoctr.report.analysis.internals import Internals, measure_internals
from autoctr.report.analysis.quality import Calibration, calibration, roc_curve, scorecard
from autoctr.report.analysis.sampling import round_down, sample, seconds_per_row, usable_metric
from autoctr.report.analysis.segments import UnseenScores, UserScores, unseen_scores, user_scores
from autoctr.report.study_results import StudyResults
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry

NO_TIME = "there was no time for it. Run 'autoctr report' on this study, if need be with a longer --time"
_FEWEST_ROWS, _MOST_ROWS = 1000, 1_000_000
_SHUFFLED_ROWS, _SHUFFLED_CLICKS = 20_000, 1000
_FURTHER_PASSES = 4  # the intact rows, and the idle columns shuffled together
_INTERNALS_ROWS = 2000
_FOR_SCORES, _FOR_SHUFFLING = 0.6, 0.9  # shares of the time that is left when each step starts
_SECONDS_FOR_CURVES = 3e-6  # for one row of the winner


class ModelScores(NamedTuple):
    card: dict[str, float]
    roc: tuple[Floats, Floats]


class Comparison(NamedTuple):
    """The winner against a baseline or, if the winner is a blend, against the top finalist."""

    entry: Entry
    scores: ModelScores
    lift: Lift  # of the winner over it


@dataclass(frozen=True)
class HeldOutScores:
    split: str  # "test" or "validation"
    rows: int
    of_rows: int
    metric: Metric
    by_group: bool  # whether the intervals treat groups, not rows, as the sampling units
    own: ModelScores
    comparisons: list[Comparison]
    calibration: Calibration
    users: UserScores | None
    unseen_scores: list[UnseenScores]


class _BlendMember(NamedTuple):
    entry: Entry
    config: Config
    model: Model


@dataclass
class ModelAnalysis:
    """All that the report computes from models. `skip_reason` says why any part is None."""

    scored: HeldOutScores | None = None
    importance: Importance | None = None
    internals: list[tuple[Entry, Internals]] | None = None
    skip_reason: str = NO_TIME
    missing: dict[str, str] = field(default_factory=dict)  # why a baseline was not scored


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
    try:
        bundle = load_bundle(folder.best, device) if study.has_winner else folder.bundle(study.leader, device)
    except AutoCTRError as error:
        return ModelAnalysis(skip_reason=f"the {study.subject}'s model cannot be loaded. {error}".rstrip("."))
    analysis = ModelAnalysis()
    members = _members(bundle, study)
    comparisons = _baselines(folder, study, analysis, deadline, device)
    if study.blend:
        comparisons += [
            (member.entry, member.model) for member in members if member.entry.key == study.leader.key
        ]
    analysis.scored = _score_held_out(model_of(bundle), comparisons, dataset, study, deadline)
    if time.monotonic() < deadline:
        rows = sample(dataset.valid, _INTERNALS_ROWS)
        looks = (
            (entry, measure_internals(model, config.model, rows))
            for entry, config, model in members
            if config.model.kind == "network"
        )
        analysis.internals = [(entry, inside) for entry, inside in looks if inside]
        analysis.importance = _importance(model_of(bundle), dataset, study.metric, deadline)
    return analysis


def _members(bundle: Bundle, study: StudyResults) -> list[_BlendMember]:
    """The winner's models, starting with the top finalist."""
    leader, model = study.leader, model_of(bundle)
    assert leader
    if not (study.blend and isinstance(model, EnsembleModel)):
        return [_BlendMember(leader, bundle.config, model)]
    configs = (config for config, _ in bundle.config.members())
    members = map(_BlendMember, study.blend.members, configs, model.members)
    return sorted(members, key=lambda member: member.entry.key != leader.key)


def _baselines(
    folder: StudyFolder, study: StudyResults, analysis: ModelAnalysis, deadline: float, device: Device | None
) -> list[tuple[Entry, Model]]:
    loaded = []
    for entry in (entry for entry in study.baselines if entry.has_model):
        if time.monotonic() > deadline:
            analysis.missing[entry.name] = NO_TIME
            continue
        try:
            loaded.append((entry, model_of(folder.bundle(entry, device))))
        except AutoCTRError:
            analysis.missing[entry.name] = "its model is missing or damaged"
    return loaded


def _affordable(seconds_each: float, share: float, deadline: float) -> int:
    seconds = share * (deadline - time.monotonic())
    return _MOST_ROWS if math.isinf(seconds) else min(round_down(seconds / seconds_each), _MOST_ROWS)


def _score_held_out(
    model: Model,
    comparisons: list[tuple[Entry, Model]],
    dataset: Dataset,
    study: StudyResults,
    deadline: float,
) -> HeldOutScores:
    test = dataset.test if study.has_winner else None
    held_out = dataset.valid if test is None else test
    cost = seconds_per_row([model, *(other for _, other in comparisons)], held_out) + _SECONDS_FOR_CURVES
    rows = sample(held_out, max(_affordable(cost, _FOR_SCORES, deadline), _FEWEST_ROWS))
    scorer, logits = PairedScorer(rows, usable_metric(study.metric, rows)), model.logits(rows)
    own, compared = scorer.estimate(logits), []
    for entry, other in comparisons:
        theirs = other.logits(rows)
        compared.append(Comparison(entry, _scores(theirs, rows), lift(own, scorer.estimate(theirs))))
    return HeldOutScores(
        split="validation" if test is None else "test",
        rows=len(rows),
        of_rows=len(held_out),
        metric=scorer.metric,
        by_group=scorer.by_group,
        own=_scores(logits, rows),
        comparisons=compared,
        calibration=calibration(logits, rows),
        users=user_scores(logits, rows, dataset.encoder.plan),
        unseen_scores=unseen_scores(logits, rows, dataset.schema),
    )


def _scores(logits: Floats, rows: Rows) -> ModelScores:
    return ModelScores(scorecard(logits, rows), roc_curve(logits, rows))


def _importance(model: Model, dataset: Dataset, metric: Metric, deadline: float) -> Importance | None:
    """Uses validation rows, so that the test rows play no part in a decision to drop a column."""
    valid, plan = dataset.valid, dataset.encoder.plan
    for_clicks = _SHUFFLED_CLICKS * len(valid) // dataset.summary.positives["valid"]
    wanted = min(max(_SHUFFLED_ROWS, round_down(for_clicks)), MOST_SHUFFLED_ROWS)
    passes = len(derived_cells(plan)) + _FURTHER_PASSES
    affordable = _affordable(seconds_per_row([model], valid) * passes, _FOR_SHUFFLING, deadline)
    if affordable < min(_FEWEST_ROWS, len(valid)):
        return None
    rows = sample(valid, min(wanted, affordable))
    return permutation_importance(model, rows, plan, metric)
