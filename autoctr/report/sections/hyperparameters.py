"""The Choices section: hyperparameter importance, and scores by the value of each choice."""

import shlex
from collections.abc import Sequence
from typing import Any

from autoctr.metrics.scores import score_of
from autoctr.report.analysis.design import Evidence, comparable, evidence
from autoctr.report.analysis.hyperparameters import (
    FEWEST_OF_A_VALUE,
    FEWEST_TRIALS,
    Effect,
    Level,
    effects,
    is_scale,
    levels_of,
)
from autoctr.report.page import charts
from autoctr.report.page.parts import (
    Code,
    Figure,
    Notice,
    PagePart,
    PageSection,
    PageTable,
    Paragraph,
    Statements,
    counted,
    listed,
)
from autoctr.report.sections.trial_plots import score_axis, trial_points
from autoctr.report.study_results import StudyResults
from autoctr.study.storage.records import Entry

_MOST_EFFECTS, _FEWEST_PLOTTED = 9, 3
_GOLDEN = 0.618034  # multiples of the golden ratio give an even jitter, which separates equal points
_ABLATE = (
    "A search favours what has worked, so its trials are no fair comparison. This command tunes every option "
    "alike, and compares them over fresh seeds."
)
_DASHBOARD = (
    "The dashboard's importances answer another question, so they differ. Its method, PED-ANOVA, asks how "
    "closely the best tenth of the finished trials agree on a value. Its shares add up to 1 even if nothing "
    "matters, and a value that the sampler kept copying gets a large one. The shares here ask whether the "
    "value goes with the rank of the finished trials, and are zero where chance explains as much."
)


def choices(study: StudyResults) -> PageSection:
    questions = evidence([(trial.entry, trial.params) for trial in study.scored], study.metric)
    command = shlex.join(["autoctr", "ablate", str(study.path.absolute()), "--time", "10m"])
    parts: list[PagePart] = [
        Statements(
            [("neutral", f"{one.question.capitalize()}.", _known(study, one)) for one in questions], "whole"
        ),
        Code("For a fair answer", command, _ABLATE),
        *_parameters(study),
    ]
    for one in (one for one in questions if one.within_family):
        family = one.within_family[0][1].family
        scope = f"Within {family}. " if family else ""
        parts.append(
            _by_value(study, one.question, one.within_family, f"{scope}They differ in other ways too.")
        )
    if any(isinstance(part, Figure) for part in parts):
        parts.append(
            Paragraph(
                f"Each dot is a finished trial. A value with {FEWEST_OF_A_VALUE} trials or more has a bar at "
                "its median, in a band that is the median's 95% interval. Brackets count trials."
            )
        )
    return PageSection("Choices", "Which choices mattered", parts)


def _known(study: StudyResults, found: Evidence) -> str:
    mixed = f" The towers of {counted(found.mixed, 'trial')} took different values, and are not counted."
    if not found.tried:
        return f"No trial took a single value.{mixed}" if found.mixed else "No scored trial has this choice."
    if len(found.tried) == 1:
        line = f"Only one value was tried, {min(found.tried)}, so nothing is known of the others."
    else:
        tried = [f"{option} ({count or 'none'} finished)" for option, count in found.tried.items()]
        line = f"Tried: {listed(tried)}. "
        scores = [f"{entry.valid[study.metric]:.4f} for {one} ({entry.label})" for one, entry in found.twins]
        line += (
            f"With all else equal, single runs scored {listed(scores)}."
            if scores
            else "No two finished trials differ only in this, so its effect is not known."
        )
    return line + mixed * bool(found.mixed)


def _parameters(study: StudyResults) -> list[PagePart]:
    counts = {entry.key for entry in comparable(study.entries)}
    trials = [trial for trial in study.scored if trial.entry.key in counts]
    found = effects(
        [one.params for one in trials],
        [score_of(one.entry.valid, study.metric) for one in trials],
        [one.entry.family for one in trials],
    )
    left_out = ""
    if others := len(study.trials) - len(trials):
        left_out = f" That leaves out {counted(others, 'trial')}: pruned, cut short, failed or on other rows."
    if not found:
        return [
            Notice(
                f"No choice can be tested: that takes {FEWEST_TRIALS} finished trials that differ in it."
                + left_out
            )
        ]
    shown = found[:_MOST_EFFECTS]
    parts: list[PagePart] = [
        Paragraph(_conclusion(found, len(trials)) + left_out),
        Notice(_DASHBOARD),
        _effects_figure(shown),
        _best_values(shown),
    ]
    for effect in (one for place, one in enumerate(shown) if one.best or place < _FEWEST_PLOTTED):
        pairs = [(trials[place].params[effect.parameter], trials[place].entry) for place in effect.trials]
        parts.append(_by_value(study, _title(effect), pairs, ""))
    return parts


def _title(effect: Effect) -> str:
    return f"{effect.parameter} in {effect.family}" if effect.family else effect.parameter


def _conclusion(found: list[Effect], trials: int) -> str:
    clear = [_title(effect) for effect in found if effect.is_clear]
    if len(clear) > _MOST_EFFECTS:
        clear[_MOST_EFFECTS:] = [f"{len(clear) - _MOST_EFFECTS} more"]
    finding = (
        f"the score was clearly associated with {listed(clear)}."
        if clear
        else "no choice stands out from chance. The figures below are hints at most."
    )
    return f"Over {trials:,} finished trials, {finding}"


def _effects_figure(found: list[Effect]) -> Figure:
    hover = [f"{_title(one)}: {one.explained:.0%}, p = {one.p_value:.2g}" for one in found]
    colours = [charts.BLUE if one.is_clear else "#cbd5e1" for one in found]
    trace = charts.bars([one.explained for one in found], colours, hover)
    reach = max(1.05 * max(one.explained for one in found), 0.1)
    x = charts.axis("share of ranks explained", tickformat=".0%", range=[0, reach], nticks=5)
    y = charts.named_axis([_title(one) for one in found], downwards=True, longest=52)
    caption = (
        "Each parameter is tested alone, among the trials that drew it. If several families drew it, only "
        "the commonest counts. Blue bars are significant, allowing for how many were tested."
    )
    return Figure("Parameters of the space", caption, [trace], charts.layout(x, y, 70 + 28 * len(found)))


def _best_values(found: list[Effect]) -> PageTable:
    rows = [
        [_title(one), one.best.name, f"{len(one.best.members):,} of {len(one.trials):,}"]
        if one.best
        else [_title(one), "too few trials" if one.is_clear else "none is clear", f"{len(one.trials):,}"]
        for one in found
    ]
    caption = (
        f"The best value has the best median among those with {FEWEST_OF_A_VALUE} trials or more. It takes "
        "two such values, and a significant parameter."
    )
    return PageTable("Best values", caption, ["parameter", "best value", "trials"], rows, 2, width="half")


def _by_value(study: StudyResults, name: str, pairs: Sequence[tuple[Any, Entry]], caption: str) -> Figure:
    values, entries = [value for value, _ in pairs], [entry for _, entry in pairs]
    scores = [entry.valid[study.metric] for entry in entries]
    levels = levels_of(values, scores)
    if is_scale(values):
        is_wide = min(values) > 0 and max(values) >= 10 * min(values)
        x, places = charts.log_axis("", values) if is_wide else charts.axis(), values
        spans = [(values[level.members[0]], values[level.members[-1]]) for level in levels]
    else:
        x = charts.named_axis([level.name for level in levels])
        x["ticktext"] = [
            f"{charts.wrapped(level.name, max(40 // len(levels), 8))}<br>({len(level.members)})"
            for level in levels
        ]
        level_of = {member: place for place, level in enumerate(levels) for member in level.members}
        places = [level_of[number] + (number * _GOLDEN % 1 - 0.5) / 2 for number in range(len(values))]
        spans = [(place - 0.35, place + 0.35) for place in range(len(levels))]
    traces = trial_points(study, places, entries, size=6)
    for level, span in zip(levels, spans, strict=True):
        traces += _median_bar(level, *span)
    y, hidden = score_axis(study, scores, [level.median for level in levels])
    title, layout = f"{study.metric_title} by {name}", charts.layout(x, y, 250, showlegend=False)
    return Figure(title, (caption + hidden).strip(), traces, layout, "third")


def _median_bar(level: Level, left: float, right: float) -> list[charts.Spec]:
    if level.interval is None:
        return []
    low, high = level.interval
    band = charts.line([left, right, right, left], [low, low, high, high], width=0)
    bar = charts.line([left, right], [level.median, level.median], color=charts.INK, width=2)
    return [
        band | {"fill": "toself", "fillcolor": "rgba(30, 41, 59, 0.12)"},
        bar | {"name": charts.label(level.name)},
    ]
