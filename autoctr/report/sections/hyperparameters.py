"""The Choices section: hyperparameter importance, and scores by the value of each choice."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from autoctr.config.config import build_config
from autoctr.errors import AutoCTRError
from autoctr.metrics.scores import score_of
from autoctr.report.analysis.hyperparameters import (
    FEWEST_TRIALS,
    TRAITS,
    Effect,
    effects,
    is_scale,
    traits,
    value_text,
)
from autoctr.report.page import charts
from autoctr.report.page.parts import Figure, Notice, PagePart, PageSection, Paragraph, listed
from autoctr.report.sections.trial_plots import score_axis, trial_points
from autoctr.report.study_results import StudyResults
from autoctr.study.storage.records import Entry

_MOST_EFFECTS, _PLOTTED = 12, 3
_GOLDEN = 0.618034  # multiples of the golden ratio give an even jitter, which separates equal points


def choices(study: StudyResults) -> PageSection:
    trials = study.scored
    found = effects(
        [one.params for one in trials], [score_of(one.entry.valid, study.metric) for one in trials]
    )
    if found:
        parts: list[PagePart] = [
            Paragraph(_conclusion(found, len(trials))),
            _effects_figure(found[:_MOST_EFFECTS]),
        ]
    else:
        parts = [
            Notice(f"No choice can be tested: that takes {FEWEST_TRIALS} scored trials that differ in it.")
        ]
    for name in (effect.parameter for effect in found[:_PLOTTED]):
        parts.append(_by_value(study, name, [(t.params[name], t.entry) for t in trials if name in t.params]))
    described, idle = [(_traits(trial.entry), trial.entry) for trial in trials], []
    for trait in TRAITS:
        pairs = [(own[trait], entry) for own, entry in described if trait in own]
        if len({value for value, _ in pairs}) > 1:
            parts.append(_by_value(study, trait, pairs))
        else:
            idle.append(trait)
    if any(isinstance(part, Figure) for part in parts):
        parts.append(
            Paragraph(
                "Dots are finished trials, rings are pruned ones at their best point, and bars are medians. "
                "The sampler favours what worked, so choices are correlated; 'autoctr ablate' isolates one."
            )
        )
    if idle:
        parts.append(Notice(f"No figure by {listed(idle)}: the scored trials do not differ in that."))
    return PageSection("Choices", "Which choices mattered", parts)


def _traits(entry: Entry) -> dict[str, str | int]:
    try:
        return traits(build_config(entry.config)) if entry.config else {}
    except AutoCTRError:  # it has a user's own block, which is not registered here
        return {}


def _conclusion(found: list[Effect], trials: int) -> str:
    if clear := [f"{effect.parameter} (best: {effect.best})" for effect in found if effect.is_clear]:
        return f"Over {trials:,} trials, the score was clearly associated with {listed(clear)}."
    return f"Over {trials:,} trials no choice stands out from chance. The figures below are hints at most."


def _effects_figure(found: list[Effect]) -> Figure:
    notes = [f"best: {one.best}; {one.trials} trials" for one in found]
    hover = [f"{one.parameter}: {one.explained:.0%}, p = {one.p_value:.2g}" for one in found]
    colours = [charts.BLUE if one.is_clear else "#cbd5e1" for one in found]
    trace = charts.bars([one.explained for one in found], colours, hover)
    trace |= {"text": [charts.label(note) for note in notes], "textposition": "outside", "cliponaxis": False}
    reach = max(1.5 * max(one.explained for one in found), 0.1)
    x = charts.axis(
        "share of the ranking explained",
        tickformat=".0%",
        range=[0, reach],
        tickvals=[n / 5 for n in range(6)],
    )
    y = charts.named_axis([one.parameter for one in found], downwards=True, longest=56)
    caption = (
        "Each parameter is tested alone, among the trials that drew it, with the strongest evidence on top. "
        "Blue bars are significant, allowing for how many were tested."
    )
    return Figure(
        "Parameters of the space", caption, [trace], charts.layout(x, y, 70 + 24 * len(found)), "whole"
    )


def _by_value(study: StudyResults, name: str, pairs: Sequence[tuple[Any, Entry]]) -> Figure:
    values, entries = [value for value, _ in pairs], [entry for _, entry in pairs]
    scores = [entry.valid[study.metric] for entry in entries]
    if is_scale(values):
        is_wide = min(values) > 0 and max(values) >= 10 * min(values)
        x, traces = (
            charts.log_axis("", values) if is_wide else charts.axis(),
            trial_points(study, values, entries),
        )
    else:
        are_numbers = all(type(value) in (int, float) for value in values)
        levels = list(dict.fromkeys(map(value_text, sorted(values, key=None if are_numbers else value_text))))
        places = [levels.index(value_text(value)) for value in values]
        spread = [place + (number * _GOLDEN % 1 - 0.5) / 2 for number, place in enumerate(places)]
        x, traces = charts.named_axis(levels), trial_points(study, spread, entries)
        x["ticktext"] = [text.replace("_", "_<br>") if len(text) > 10 else text for text in x["ticktext"]]
        for level in range(len(levels)):
            middle = median(score for score, place in zip(scores, places, strict=True) if place == level)
            traces.append(
                charts.line([level - 0.35, level + 0.35], [middle, middle], color=charts.INK, width=2)
            )
    y, hidden = score_axis(study, scores)
    title = f"{study.metric_title} by {name}"
    return Figure(title, hidden.strip(), traces, charts.layout(x, y, 230, showlegend=False), "third")
