"""The Quality section: the winner's ROC curve, calibration, and scores by user and for unseen ids."""

import numpy as np

from autoctr.config.train import METRIC_NAMES
from autoctr.metrics.scores import RATIO, metrics_by_label
from autoctr.report.analysis.quality import Calibration
from autoctr.report.analysis.segments import FEWEST_OF_A_CLASS
from autoctr.report.evaluation import HeldOutScores, ModelAnalysis, ModelScores
from autoctr.report.page import charts
from autoctr.report.page.parts import Figure, Notice, PagePart, PageSection, PageTable, Paragraph, counted
from autoctr.report.sections.trial_plots import baseline_colour
from autoctr.report.sections.winner import rows_text
from autoctr.report.study_results import SCORE_NAMES, StudyResults
from autoctr.study.storage.records import Entry

_CARD = METRIC_NAMES | {"normalised_entropy": "normalised entropy"}
_USER_BINS = 20


def quality(study: StudyResults, analysis: ModelAnalysis) -> PageSection:
    heading, scored = "How good its predictions are", analysis.scored
    if scored is None:
        gap = f"ROC, calibration, per-user AUC and unseen-id scores are left out: {analysis.skip_reason}."
        return PageSection("Quality", heading, [Notice(gap)])
    calibrations = [
        calibration_figure(one, f"Calibration of {name}") for name, one in scored.calibration_by_label.items()
    ]
    figures = [
        _roc(study, scored),
        *(calibrations or [calibration_figure(scored.calibration, "Calibration")]),
    ]
    segments = sorted([_users(scored), _unseen_ids(study, scored)], key=lambda part: isinstance(part, Notice))
    return PageSection(
        "Quality",
        heading,
        [
            Paragraph(f"On {rows_text(scored)}."),
            _cards(scored),
            *_labels(scored),
            *_gains(scored),
            *figures,
            *segments,
        ],
    )


def _name(entry: Entry) -> str:
    return entry.name if entry.trial is None else "top finalist"


def _cards(scored: HeldOutScores) -> PageTable:
    keys = [key for key in _CARD if key in scored.own.card]

    def row(name: str, scores: ModelScores) -> list[str]:
        low, high = scores.ratio_interval
        ratio = f"{scores.card[RATIO]:.3f} ({low:.3f} to {high:.3f})"
        return [name, *(f"{scores.card[key]:.4f}" for key in keys), ratio]

    return PageTable(
        "Scores",
        "Normalised entropy is the logloss over that of always predicting the click rate: below 1 is better "
        "than that. Predicted over observed clicks should have 1 inside its 95% interval.",
        ["model", *(_CARD[key] for key in keys), "predicted over observed clicks"],
        [row(scored.subject, scored.own), *(row(_name(one.entry), one.scores) for one in scored.comparisons)],
        marked=[0],
    )


def _labels(scored: HeldOutScores) -> list[PageTable]:
    if not (own := metrics_by_label(scored.own.card)):
        return []
    others = {_name(one.entry): metrics_by_label(one.scores.card) for one in scored.comparisons}
    first, keys = next(iter(own)), [key for key in SCORE_NAMES if any(key in one for one in own.values())]
    rows = [
        [label, model, *(f"{cards[label][key]:.4f}" if key in cards[label] else "–" for key in keys)]
        for label in own
        for model, cards in ({scored.subject: own} | others).items()
    ]
    caption = (
        "Each label on the rows where it is known. Elsewhere on this page, a metric is the mean that "
        "data.metric_weights asks for. Normalised entropy, predicted over observed clicks, the ROC curve "
        f"and the scores of users and ids are those of '{first}'."
    )
    header, marked = (
        ["label", "model", *(SCORE_NAMES[key] for key in keys)],
        range(0, len(rows), len(others) + 1),
    )
    return [PageTable("Scores of each label", caption, header, rows, numbers_from=2, marked=list(marked))]


def _gains(scored: HeldOutScores) -> list[PageTable]:
    lifts = {_name(one.entry): {scored.metric: one.lift} | one.other_lifts for one in scored.comparisons}
    if not lifts:
        return []
    metrics = next(iter(lifts.values()))
    header = ["fall in logloss" if one == "logloss" else f"gain in {METRIC_NAMES[one]}" for one in metrics]
    rows = [
        [name, *(f"{lift.gain:+.4f} ({charts.range_text(lift)})" for lift in own.values())]
        for name, own in lifts.items()
    ]
    caption = f"With paired 95% intervals. Positive numbers favour the {scored.subject}."
    return [PageTable("Differences", caption, ["against", *header], rows)]


def _roc(study: StudyResults, scored: HeldOutScores) -> Figure:
    traces = [charts.line([0, 1], [0, 1], color=charts.GREY, dash="dot", width=1)]
    for entry, scores, _, _ in (other for other in scored.comparisons if other.entry.trial is None):
        colour = baseline_colour(study, entry.name)
        traces.append(charts.line(*scores.roc, entry.name, color=colour, width=1.2))
    traces.append(charts.line(*scored.own.roc, scored.subject, color=charts.BLUE, width=2.5))
    x, y = (
        charts.axis(f"share of {rows} above the threshold", range=[0, 1.005], tickformat=".0%")
        for rows in ("non-clicks", "clicks")
    )
    return Figure("ROC", "The dotted line is chance.", traces, charts.layout(x, y, 340))


def calibration_figure(bins: Calibration, title: str) -> Figure:
    predicted, observed, low, high, rows = bins
    hover = [
        f"{n:,} rows: predicted {p:.2%}, observed {o:.2%}"
        for n, p, o in zip(rows, predicted, observed, strict=True)
    ]
    errors = {"type": "data", "array": high - observed, "arrayminus": observed - low}
    dots = charts.points(predicted, observed, "", hover, color=charts.BLUE)
    dots["error_y"] = errors | {"color": charts.PALE_BLUE, "thickness": 1.5, "width": 0}
    top = 1.05 * max(predicted.max(), high.max())
    x, y = (
        charts.axis(f"{kind} click rate", range=[0, top], tickformat="~%")
        for kind in ("predicted", "observed")
    )
    return Figure(
        title,
        "Rows in equal bins by their prediction, with 95% intervals. The dotted line is perfect.",
        [charts.line([0, top], [0, top], color=charts.GREY, dash="dot", width=1), dots],
        charts.layout(x, y, 340, showlegend=False),
    )


def _users(scored: HeldOutScores) -> PagePart:
    if scored.users is None:
        return Notice("Per-user AUC is left out: no column is known to hold users. Name one with data.group.")
    column, users, aucs, sizes = scored.users
    if not len(aucs):
        return Notice(
            f"Per-user AUC is left out: no user in '{column}' has both a click and a non-click in these rows."
        )
    counts = np.bincount(np.rint(aucs * _USER_BINS).astype(int), minlength=_USER_BINS + 1)
    trace = {
        "type": "bar",
        "x": np.arange(_USER_BINS + 1) / _USER_BINS,
        "y": counts,
        "marker": {"color": charts.PALE_BLUE},
    }
    mean = float(np.average(aucs, weights=sizes))
    return Figure(
        f"Per-user AUC: {mean:.4f}",
        f"Of {counted(users, 'user')} in '{column}', {len(aucs):,} have both a click and a non-click. The "
        "line is the mean of their AUCs, weighted by rows. Users with few rows land on 0, ½ or 1.",
        [trace | {"hovertemplate": "%{y} users near %{x}<extra></extra>"}],
        charts.layout(
            charts.axis("a user's AUC"),
            charts.axis("users"),
            260,
            shapes=[charts.vertical_line(mean)],
            bargap=0.08,
        ),
        "half" if scored.unseen_scores else "whole",
    )


def _unseen_ids(study: StudyResults, scored: HeldOutScores) -> PagePart:
    if not scored.unseen_scores:
        return Notice("No id in these rows was unseen in training, so there are no scores for unseen ids.")
    rows = [
        [
            "any column" if column is None else column,
            f"{count / scored.rows:.1%}" if count >= scored.rows / 1000 else "<0.1%",
            *(f"{card['auc']:.4f}" if card else "–" for card in cards),
            *(f"{card['predicted_over_observed']:.2f}" if card else "–" for card in cards),
        ]
        for column, count, *cards in scored.unseen_scores
    ]
    return PageTable(
        "Rows with seen and unseen ids",
        "Unseen includes ids too rare in training to have their own slot. P/O is predicted over observed "
        f"clicks. A dash means under {FEWEST_OF_A_CLASS} clicks or non-clicks."
        + " In finishing, the winner also met the ids of the validation rows, which count as unseen here."
        * (study.is_finished and scored.split == "test"),
        ["id", "rows unseen", "AUC seen", "AUC unseen", "P/O seen", "P/O unseen"],
        rows,
        width="half" if scored.users and len(scored.users.aucs) else "whole",
    )
