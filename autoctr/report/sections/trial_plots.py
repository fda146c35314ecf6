"""Axes, markers and labels that the figures of trials share."""

from collections.abc import Sequence

import numpy as np

from autoctr.report.page import charts
from autoctr.report.page.charts import Spec
from autoctr.report.study_results import StudyResults
from autoctr.study.storage.records import Entry

_FENCE = 2  # interquartile ranges beyond the worse quartile
_FEWEST_TO_CROP = 6


def score_axis(
    study: StudyResults, scores: Sequence[float], always: Sequence[float] = ()
) -> tuple[Spec, str]:
    """A score axis that crops very bad outliers, and a sentence that says how many it hides."""
    title, sign = f"validation {study.metric_name}", -1 if study.metric == "logloss" else 1
    signed = sign * np.array(scores)
    lower, upper = np.quantile(signed, [0.25, 0.75])
    fence = min([lower - _FENCE * (upper - lower), *(sign * score for score in always)])
    shown = np.r_[signed[signed >= fence], sign * np.array(always)]
    hidden = int((signed < fence).sum())
    if not hidden or len(scores) < _FEWEST_TO_CROP or not np.ptp(shown):
        return charts.axis(title), ""
    margin = 0.07 * np.ptp(shown)
    ends = sorted([sign * (shown.min() - margin), sign * (shown.max() + margin)])
    return charts.axis(title, range=ends), f" Off the scale: the worst {hidden}."


def describe_run(entry: Entry, study: StudyResults) -> str:
    return f"{entry.title}: {entry.valid[study.metric]:.4f}, {entry.outcome}"


def trial_points(
    study: StudyResults, x: Sequence[float], entries: Sequence[Entry], size: int = 8
) -> list[Spec]:
    """Markers: filled for finished trials, hollow for pruned ones, and black for those in the winner."""
    looks: dict[str, Spec] = {
        "pruned": {"color": charts.AMBER, "symbol": "circle-open", "size": size - 1},
        "over limit": {"color": charts.GREY, "symbol": "x"},
        "finished": {"color": charts.BLUE, "opacity": 0.7, "size": size},
        member_name(study): {"color": charts.INK, "size": size + 2},
    }

    def kind(entry: Entry) -> str:
        return (
            member_name(study) if study.share_of(entry) else "finished" if entry.has_model else entry.outcome
        )

    traces = []
    for name, look in looks.items():
        if own := [(at, entry) for at, entry in zip(x, entries, strict=True) if kind(entry) == name]:
            scores = [entry.valid[study.metric] for _, entry in own]
            hover = [describe_run(entry, study) for _, entry in own]
            traces.append(charts.points([at for at, _ in own], scores, name, hover, **look))
    return traces


def member_name(study: StudyResults) -> str:
    return "in the winner" if study.winner else "leader"


def winner_point(study: StudyResults, x: float) -> Spec:
    score = study.metrics["valid"][study.metric]
    hover = f"{study.validated_subject}: validation {study.metric_name} {score:.4f}"
    look = {"color": charts.GOLD, "symbol": "star", "size": 17, "line": {"color": charts.INK, "width": 1}}
    return charts.points([x], [score], "winner", [hover], **look)


def baseline_colour(study: StudyResults, name: str) -> str:
    place = [entry.name for entry in study.baselines].index(name)
    return charts.BASELINE_COLOURS[place % len(charts.BASELINE_COLOURS)]
