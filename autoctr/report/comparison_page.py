"""The page that compares two models on fresh rows."""

import math
from datetime import UTC, datetime
from pathlib import Path

from autoctr.comparison.differences import MetricDifference, PairedLogits, as_change, name_of, split_key
from autoctr.comparison.result import (
    SEGMENTS_NOTE,
    Comparison,
    basis,
    gate_verdict,
    metrics_table,
    segments_summary,
    segments_table,
)
from autoctr.metrics.scores import RATIO
from autoctr.report.analysis.quality import calibration, lift_curve
from autoctr.report.page import charts
from autoctr.report.page.parts import (
    Figure,
    Notice,
    PagePart,
    PageSection,
    PageTable,
    Paragraph,
    Statements,
    Tone,
    Width,
)
from autoctr.report.page.render import write_page
from autoctr.report.sections.interpretation import importance_parts
from autoctr.report.sections.quality import calibration_figure

_HEADINGS: dict[Tone, str] = {
    "better": "The new model is better",
    "worse": "The new model is worse",
    "unclear": "No clear difference",
    "neutral": "AUC and logloss disagree",
}
_MOST_SEGMENTS_DRAWN = 20


def write_comparison(
    path: Path, title: str, found: Comparison, pair: PairedLogits | None, warnings: list[str]
) -> None:
    """There is no `pair` if too few rows were fresh."""
    if pair is not None:
        sections = [_verdict(found, warnings), _quality(pair)]
    else:
        sections = [
            PageSection("Verdict", gate_verdict(found), list(map(Paragraph, found.shortfalls)), "worse")
        ]
    if found.segments:
        sections.append(_segments(found))
    if importance := found.evaluation.importance:
        sections.append(
            PageSection("Columns", "What the new model uses", importance_parts(importance, "rows"))
        )
    write_page(path, title, f"{found.rows:,} rows · written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC", sections)


def _verdict(found: Comparison, warnings: list[str]) -> PageSection:
    clear = {found.metrics[key].finding for key in ("auc", "logloss")} - {"unclear"}
    tone: Tone = "neutral" if len(clear) > 1 else clear.pop() if clear else "unclear"
    heading = _HEADINGS[tone]
    parts: list[PagePart] = [Notice(text, is_warning=True) for text in warnings]
    if found.require:
        heading, tone = gate_verdict(found), "better" if found.passed else "worse"
    if found.shortfalls:
        parts.insert(0, Statements([("worse", reason, "") for reason in found.shortfalls], "whole"))
    changes = [(name_of(key), one) for key, one in found.metrics.items() if split_key(key)[0] != RATIO]
    parts += [
        PageTable("Scores", basis(found), *metrics_table(found)),
        *_changes(
            "Differences", "They cover which rows were drawn, not other seeds or days.", changes, "whole"
        ),
    ]
    return PageSection("Verdict", heading, parts, tone)


def _changes(
    title: str, caption: str, changes: list[tuple[str, MetricDifference]], width: Width = "half"
) -> list[Figure]:
    """With the signs of the tables, so the colours say which way is better."""
    if not (drawn := [(name, one) for name, one in changes if math.isfinite(one.high)]):
        return []
    lifts, findings = [(name, as_change(one)) for name, one in drawn], [one.finding for _, one in drawn]
    caption = f"Paired 95% intervals, green where the new model is better and red where worse. {caption}"
    return [Figure(title, caption, *charts.interval_plot(lifts, "new minus other", findings), width)]


def _quality(pair: PairedLogits) -> PageSection:
    parts: list[PagePart] = []
    for label, own in (pair.by_label() or {"": pair}).items():
        of = f": {label}" if label else ""
        parts += [
            calibration_figure(calibration(logits, own.rows), f"Calibration of the {model} model{of}")
            for model, logits in (("new", own.new), ("other", own.other))
        ]
        traces = [
            charts.line([0, 1], [1, 1], color=charts.GREY, dash="dot", width=1),
            charts.line(*lift_curve(own.other, own.rows), "other", color=charts.AMBER, width=1.5),
            charts.line(*lift_curve(own.new, own.rows), "new", color=charts.BLUE, width=2.5),
        ]
        x = charts.axis("share of rows, from the highest score", range=[0, 1.005], tickformat=".0%")
        caption = "The click rate of each model's top rows, over that of all rows. The dotted line is chance."
        parts.append(
            Figure(f"Lift curve{of}", caption, traces, charts.layout(x, charts.axis("lift")), "whole")
        )
    return PageSection("Quality", "Calibration and lift", parts)


def _segments(found: Comparison) -> PageSection:
    parts: list[PagePart] = [Paragraph(segments_summary(found))]
    if drawn := [one for one in found.segments if one.is_judged][:_MOST_SEGMENTS_DRAWN]:
        parts.append(PageTable("Segments", SEGMENTS_NOTE, *segments_table(found)))
    for key in ("logloss", "auc"):
        changes = [(one.value, one.metrics[key]) for one in drawn]
        parts += _changes(
            f"Change in {name_of(key)} by segment", "These are the table's first rows.", changes
        )
    return PageSection("Segments", f"By {found.by}", parts)
