"""Scoring the winner and the baselines for the report, on as many rows as its time allows."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from autoctr.bundle.bundle import Bundle, load_bundle, model_of
from autoctr.config.config import Config
from autoctr.config.train import Device, Metric
from autoctr.data.dataset import Dataset
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model
from autoctr.learners.ensemble import EnsembleModel
from autoctr.metrics.paired import Lift, PairedScorer, lift
from autoctr.metrics.scores import Floats
from autoctr.report.analysis.internals import Internals, look_inside
from autoctr.report.analysis.permutation import column_places, permutation_importance
from autoctr.report.analysis.quality import Calibration, calibration, roc_curve, scorecard
from autoctr.report.analysis.sampling import round_down, sample, seconds_per_row, usable_metric
from autoctr.report.analysis.segments import Novelty, UserScores, novelty, user_scores
from autoctr.report.study_results import Facts
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry

NO_TIME = "there was no time for it. Run 'autoctr report' on this study, if need be with a longer --time"
_FEWEST_ROWS, _MOST_ROWS = 1000, 1_000_000
_SHUFFLED_ROWS, _SHUFFLED_CLICKS, _MOST_SHUFFLED_ROWS = 20_000, 1000, 200_000
_INSIDE_ROWS = 2000
_FOR_SCORES, _FOR_SHUFFLING = 0.6, 0.9  # shares of the time that is left by then
_SECONDS_FOR_CURVES = 3e-6  # for one row of the winner


class Scores(NamedTuple):
    card: dict[str, float]
    roc: tuple[Floats, Floats]


class Rival(NamedTuple):
    """A baseline, or the top finalist in a blend."""

    entry: Entry
    scores: Scores
    lift: Lift  # of the winner over it


@dataclass(frozen=True)
class Judgement:
    split: str  # "test" or "validation"
    rows: int
    of_rows: int
    metric: Metric
    by_group: bool  # whether the intervals count groups as what was sampled
    own: Scores
    rivals: list[Rival]
    calibration: Calibration
    users: UserScores | None
    novelty: list[Novelty]


class Importance(NamedTuple):
    rows: int
    metric: Metric
    losses: dict[str, Lift]


class Member(NamedTuple):
    entry: Entry
    config: Config
    model: Model


@dataclass
class Findings:
    """Whatever is None here is explained by `obstacle`."""

    judgement: Judgement | None = None
    importance: Importance | None = None
    insides: list[tuple[Entry, Internals]] | None = None
    obstacle: str = NO_TIME
    missing: dict[str, str] = field(default_factory=dict)  # why a baseline was not scored


def examine(
    folder: StudyFolder, facts: Facts, dataset: Dataset | str, deadline: float, device: Device | None = None
) -> Findings:
    """`dataset` may instead be the reason why there is none. `deadline` is on the monotonic clock."""
    if facts.leader is None:
        return Findings(obstacle="no trial has given a model")
    if isinstance(dataset, str):
        return Findings(obstacle=dataset)
    if time.monotonic() > deadline:
        return Findings()
    try:
        bundle = load_bundle(folder.best, device) if facts.has_winner else folder.bundle(facts.leader, device)
    except AutoCTRError as error:
        return Findings(obstacle=f"the {facts.subject}'s model cannot be loaded. {error}".rstrip("."))
    findings = Findings()
    members = _members(bundle, facts)
    rivals = _baselines(folder, facts, findings, deadline, device)
    if facts.blend:
        rivals += [(member.entry, member.model) for member in members if member.entry.key == facts.leader.key]
    findings.judgement = _judge(model_of(bundle), rivals, dataset, facts, deadline)
    if time.monotonic() < deadline:
        rows = sample(dataset.valid, _INSIDE_ROWS)
        looks = (
            (entry, look_inside(model, config.model, rows))
            for entry, config, model in members
            if config.model.kind == "network"
        )
        findings.insides = [(entry, inside) for entry, inside in looks if inside]
        findings.importance = _shuffle(model_of(bundle), dataset, facts.metric, deadline)
    return findings


def _members(bundle: Bundle, facts: Facts) -> list[Member]:
    """The top finalist first."""
    leader, model = facts.leader, model_of(bundle)
    assert leader
    if not (facts.blend and isinstance(model, EnsembleModel)):
        return [Member(leader, bundle.config, model)]
    configs = (config for config, _ in bundle.config.members())
    members = map(Member, facts.blend.members, configs, model.members)
    return sorted(members, key=lambda member: member.entry.key != leader.key)


def _baselines(
    folder: StudyFolder, facts: Facts, findings: Findings, deadline: float, device: Device | None
) -> list[tuple[Entry, Model]]:
    loaded = []
    for entry in (entry for entry in facts.baselines if entry.has_model):
        if time.monotonic() > deadline:
            findings.missing[entry.name] = NO_TIME
            continue
        try:
            loaded.append((entry, model_of(folder.bundle(entry, device))))
        except AutoCTRError:
            findings.missing[entry.name] = "its model is missing or damaged"
    return loaded


def _affordable(seconds_each: float, share: float, deadline: float) -> int:
    seconds = share * (deadline - time.monotonic())
    return _MOST_ROWS if math.isinf(seconds) else min(round_down(seconds / seconds_each), _MOST_ROWS)


def _judge(
    model: Model, rivals: list[tuple[Entry, Model]], dataset: Dataset, facts: Facts, deadline: float
) -> Judgement:
    test = dataset.test if facts.has_winner else None
    held_out = dataset.valid if test is None else test
    cost = seconds_per_row([model, *(rival for _, rival in rivals)], held_out) + _SECONDS_FOR_CURVES
    rows = sample(held_out, max(_affordable(cost, _FOR_SCORES, deadline), _FEWEST_ROWS))
    scorer, logits = PairedScorer(rows, usable_metric(facts.metric, rows)), model.logits(rows)
    own, compared = scorer.estimate(logits), []
    for entry, rival in rivals:
        theirs = rival.logits(rows)
        compared.append(Rival(entry, _scores(theirs, rows), lift(own, scorer.estimate(theirs))))
    return Judgement(
        split="validation" if test is None else "test",
        rows=len(rows),
        of_rows=len(held_out),
        metric=scorer.metric,
        by_group=scorer.by_group,
        own=_scores(logits, rows),
        rivals=compared,
        calibration=calibration(logits, rows),
        users=user_scores(logits, rows, dataset.encoder.plan),
        novelty=novelty(logits, rows, dataset.schema),
    )


def _scores(logits: Floats, rows: Rows) -> Scores:
    return Scores(scorecard(logits, rows), roc_curve(logits, rows))


def _shuffle(model: Model, dataset: Dataset, metric: Metric, deadline: float) -> Importance | None:
    """On validation rows, so that dropping a column because of it does not use the test rows."""
    valid, places = dataset.valid, column_places(dataset.encoder.plan)
    for_clicks = _SHUFFLED_CLICKS * len(valid) // dataset.summary.positives["valid"]
    wanted = min(max(_SHUFFLED_ROWS, round_down(for_clicks)), _MOST_SHUFFLED_ROWS)
    affordable = _affordable(seconds_per_row([model], valid) * (len(places) + 1), _FOR_SHUFFLING, deadline)
    if affordable < min(_FEWEST_ROWS, len(valid)):
        return None
    rows = sample(valid, min(wanted, affordable))
    metric = usable_metric(metric, rows)
    return Importance(len(rows), metric, permutation_importance(model, rows, places, metric))
