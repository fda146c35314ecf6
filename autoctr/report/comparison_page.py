"""The page that compares two models on fresh rows."""

from datetime import UTC, datetime
from pathlib import Path

from autoctr.comparison.differences import PairedLogits, as_gain, name_of, split_key
from autoctr.comparison.result import (
    SEGMENTS_NOTE,
    Comparison,
    basis,
    gate_verdict,
    metrics_table,
    segments_table,
)
from autoctr.metrics.scores import RATIO
from autoctr.report.analysis.quality import calibration, lift_curve
from autoctr.report.page import charts
from autoctr.report.page.parts import Figure, Notice, PagePart, PageSection, PageTable, Statements, Tone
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
    path: Path, title: str, found: Comparison, pair: PairedLogits, warnings: list[str]
) -> None:
    sections = [_verdict(found, warnings), _quality(pair)]
    if found.by is not None:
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
    gains = [
        (name_of(key), as_gain(key, one)) for key, one in found.metrics.items() if split_key(key)[0] != RATIO
    ]
    parts += [
        PageTable("Scores", basis(found), *metrics_table(found)),
        Figure(
            "Lift of the new model",
            "Paired 95% intervals. They cover which rows were drawn, not other seeds or days.",
            *charts.interval_plot(gains, "gain, or fall in logloss"),
            "whole",
        ),
    ]
    return PageSection("Verdict", heading, parts, tone)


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
    drawn = [one for one in found.segments if one.metrics][:_MOST_SEGMENTS_DRAWN]
    parts: list[PagePart] = [PageTable("Segments", SEGMENTS_NOTE, *segments_table(found))]
    for key, title in (("logloss", "fall in logloss"), ("auc", "gain in AUC")) if drawn else ():
        lifts = [(one.value, as_gain(key, one.metrics[key])) for one in drawn]
        caption = "The table's first segments. Positive numbers favour the new model."
        parts.append(
            Figure(f"Lift in {name_of(key)} by segment", caption, *charts.interval_plot(lifts, title))
        )
    return PageSection("Segments", f"By {found.by}", parts)
