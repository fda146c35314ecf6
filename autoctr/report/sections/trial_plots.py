"""What the figures of trials share."""

from collections.abc import Sequence

import numpy as np

from autoctr.console.text import run_name
from autoctr.report.page import charts
from autoctr.report.page.charts import Spec
from autoctr.report.study_results import Facts
from autoctr.study.storage.records import Entry

_FENCE = 2  # interquartile ranges beyond the worse quartile
_FEWEST_TO_CROP = 6


def score_axis(facts: Facts, scores: Sequence[float], always: Sequence[float] = ()) -> tuple[Spec, str]:
    """An axis that a few ruined trials do not flatten, and a sentence on those that it hides."""
    title, sign = f"validation {facts.metric_name}", -1 if facts.metric == "logloss" else 1
    merits = sign * np.array(scores)
    lower, upper = np.quantile(merits, [0.25, 0.75])
    fence = min([lower - _FENCE * (upper - lower), *(sign * score for score in always)])
    shown = np.r_[merits[merits >= fence], sign * np.array(always)]
    hidden = int((merits < fence).sum())
    if not hidden or len(scores) < _FEWEST_TO_CROP or not np.ptp(shown):
        return charts.axis(title), ""
    margin = 0.07 * np.ptp(shown)
    ends = sorted([sign * (shown.min() - margin), sign * (shown.max() + margin)])
    return charts.axis(title, range=ends), f" Off the scale, until you double-click: the worst {hidden}."


def describe_run(entry: Entry, facts: Facts) -> str:
    return f"{run_name(entry)}, {entry.name}: {entry.valid[facts.metric]:.4f}, {entry.outcome}"


def trial_points(facts: Facts, x: Sequence[float], entries: Sequence[Entry]) -> list[Spec]:
    """Filled for trials that ran to their end, hollow for pruned ones, a star for the top finalist."""
    looks: dict[str, Spec] = {
        "pruned": {"color": charts.AMBER, "symbol": "circle-open", "size": 7},
        "over limit": {"color": charts.GREY, "symbol": "x"},
        "finished": {"color": charts.BLUE, "opacity": 0.7},
        leader_name(facts): {"color": charts.INK, "symbol": "star", "size": 14},
    }

    def kind(entry: Entry) -> str:
        return (
            leader_name(facts) if facts.is_leader(entry) else "finished" if entry.has_model else entry.outcome
        )

    traces = []
    for name, look in looks.items():
        if own := [(at, entry) for at, entry in zip(x, entries, strict=True) if kind(entry) == name]:
            scores = [entry.valid[facts.metric] for _, entry in own]
            hover = [describe_run(entry, facts) for _, entry in own]
            traces.append(charts.points([at for at, _ in own], scores, name, hover, **look))
    return traces


def leader_name(facts: Facts) -> str:
    return "top finalist" if facts.blend else facts.subject


def baseline_colour(facts: Facts, name: str) -> str:
    place = [entry.name for entry in facts.baselines].index(name)
    return charts.BASELINE_COLOURS[place % len(charts.BASELINE_COLOURS)]
