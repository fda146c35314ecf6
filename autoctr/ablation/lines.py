"""Switches as questions of two options, and their results as lines beside the reference's."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import get_args

from autoctr.ablation.answers import Line
from autoctr.ablation.designs import Design, Question
from autoctr.ablation.race import Entrant, Race
from autoctr.ablation.run import Run
from autoctr.ablation.tuning import AXES, tuned_values
from autoctr.config.config import Config, changes_from
from autoctr.config.train import Metric
from autoctr.errors import AutoCTRError

REFERENCE = "as configured"


def switch_questions(reference: Config, switches: Mapping[str, Config]) -> list[Question]:
    """A learning rate or L2 that a switch sets is what it asks about, so neither side has that tuned."""
    tuned, questions = Design(REFERENCE, reference), []
    for name, config in switches.items():
        held = tuple(axis for axis in AXES if _sets(config, reference, axis))
        if not held:
            options = {REFERENCE: tuned, name: tuned.variant(name, config)}
        else:
            options = {
                one: Design(one, own, held=held) for one, own in ((REFERENCE, reference), (name, config))
            }
        if config != reference:
            questions.append(Question(name, reference.model.describe(), options))
    return questions


def _sets(config: Config, reference: Config, axis: int) -> bool:
    ours, theirs = (tuned_values(one, [axis]) for one in (config, reference))
    return ours.keys() == theirs.keys() and ours != theirs


def lines(race: Race, reference: Config, switches: Mapping[str, Config]) -> list[Line]:
    """The reference's, and then each switch's."""
    designs = (one.options[REFERENCE] for one in race.questions)
    base = race.progress(max(designs, key=lambda one: len(one.axes), default=Design(REFERENCE, reference)))
    if base.failure:
        raise AutoCTRError(base.failure)
    found = {name: _line(name, base, {}, "the reference") for name in switches}
    runs = [
        run for one in race.questions for design in one.options.values() for run in race.progress(design).runs
    ]
    by_metric = {metric: race.differences(metric) for metric in _common_metrics(runs)}
    for place, question in enumerate(race.questions):
        name, pair = question.name, (question.name, REFERENCE)
        own, changes = race.progress(question.options[name]), changes_from(reference, switches[name])
        differences = {metric: one[place][pair] for metric, one in by_metric.items() if one[place]}
        verdict = f"failed: {own.failure}" if own.failure else "too few seeds"
        if differences:
            judged = by_metric[race.metric][place]
            ahead = {"better": judged[pair], "worse": judged[REFERENCE, name]}
            verdict = next((word for word, one in ahead.items() if race.is_ahead(one)), "no clear difference")
        found[name] = _line(name, own, changes, verdict).model_copy(update={"differences": differences})
    return [_line(REFERENCE, base, {}, "the reference"), *found.values()]


def _common_metrics(runs: Sequence[Run]) -> list[Metric]:
    return [metric for metric in get_args(Metric) if all(metric in run.scores for run in runs)]


def _line(name: str, own: Entrant, changes: dict[str, object], verdict: str) -> Line:
    line = Line(name=name, changes=changes, verdict=verdict)
    if own.runs:
        line.parameters, line.tuned = round(own.cost[0]), own.tuned
        line.by_seed = {
            metric: [run.scores[metric].value for run in own.runs] for metric in _common_metrics(own.runs)
        }
        line.metrics = {metric: fmean(values) for metric, values in line.by_seed.items()}
    return line
