"""What `autoctr.compare` returns, and its tables as text for the terminal and the page."""

import math
from dataclasses import dataclass

from autoctr.bundle.bundle import Scored
from autoctr.bundle.evaluation import MOST_SEGMENTS
from autoctr.bundle.notebook import html_table
from autoctr.comparison.differences import (
    SEGMENT_METRICS,
    Differences,
    MetricDifference,
    Segment,
    name_of,
    split_key,
)
from autoctr.comparison.gate import Requirement
from autoctr.errors import quoted
from autoctr.metrics.scores import RATIO

Table = tuple[list[str], list[list[str]]]  # a header and rows


@dataclass(frozen=True)
class Comparison:
    """The new model against the other, on the rows that both scored and that are fresh to both."""

    rows: int
    group: str | None  # the column whose groups are the intervals' sampling units, if they are not rows
    metrics: Differences
    by: str | None
    segments: list[Segment]  # the values of `by`, worst first
    require: Requirement | None
    shortfalls: list[str]  # why `require` is not met
    evaluation: Scored  # what `Bundle.evaluate` gives for the new model

    @property
    def passed(self) -> bool | None:
        """None if nothing was required."""
        return None if self.require is None else not self.shortfalls

    def _repr_html_(self) -> str:
        gate = html_table(gate_verdict(self), (), [[one] for one in self.shortfalls or [""]])
        return (
            html_table(basis(self), *metrics_table(self))
            + html_table(f"{segments_summary(self)} {SEGMENTS_NOTE}", *segments_table(self))
            + (gate if self.require else "")
        )


def basis(found: Comparison) -> str:
    units = f" The rows of each '{found.group}' count as one sampling unit." if found.group else ""
    return f"Differences are new minus other on the same {found.rows:,} rows, with 95% intervals.{units}"


def gate_verdict(found: Comparison) -> str:
    claim = "better" if found.require == "better" else "no worse"
    return (
        f"Passed: the new model is {claim}"
        if found.passed
        else f"Failed: the new model is not shown to be {claim}"
    )


def metrics_table(found: Comparison) -> Table:
    rows = [
        [
            name_of(key),
            *(f"{value:.{_digits(key)}f}" for value in (one.new, one.other)),
            _difference_text(key, one),
            _finding_text(key, one),
        ]
        for key, one in found.metrics.items()
    ]
    return ["metric", "new", "other", "difference", "finding"], rows


def segments_table(found: Comparison) -> Table:
    """The segments that can be judged."""
    keys = [key for key in SEGMENT_METRICS if key in found.metrics]
    rows = []
    for segment in (one for one in found.segments if one.is_judged):
        own, findings = segment.metrics, segment.findings
        cells = [_difference_text(key, own[key]) if key in own else "–" for key in keys]
        finding = "mixed" if len(findings) > 1 else next(iter(findings), "unclear")
        rows.append(
            [segment.value, f"{segment.rows:,}", *cells, *(f"{x:.3f}" for x in own[RATIO][:2]), finding]
        )
    changes = (f"change in {name_of(key)}" for key in keys)
    return [found.by or "", "rows", *changes, "P/O new", "P/O other", "finding"], rows


def segments_summary(found: Comparison) -> str:
    """Whether any segment is clearly worse, which is weakest, and which cannot be judged."""

    def names(segments: list[Segment]) -> str:
        return quoted((one.value for one in segments), MOST_SEGMENTS + 1)

    judged, sentences = [one for one in found.segments if one.is_judged], []
    if judged:
        worse = [one for one in judged if "worse" in one.findings]
        sentences += [
            f"The new model is clearly worse in {names(worse)}." if worse else "No segment is clearly worse.",
            f"The weakest is '{judged[0].value}', where the logloss changes by "
            f"{_difference_text('logloss', judged[0].metrics['logloss'])}.",
        ]
    if others := [one for one in found.segments if not one.is_judged]:
        lacking = (
            f"clicks, non-clicks or values of '{found.group}'" if found.group else "clicks or non-clicks"
        )
        sentences.append(f"Too few {lacking} to judge: {names(others)}.")
    return " ".join(sentences)


SEGMENTS_NOTE = (
    "Changes are new minus other, weakest segment first. P/O is predicted over observed clicks. Among "
    "equally good models, about one segment in 20 looks worse by chance."
)
_NEARER = {"better": "nearer to 1", "worse": "further from 1", "unclear": "neither is clearly nearer to 1"}


def _digits(key: str) -> int:
    return 3 if split_key(key)[0] == RATIO else 4


def _difference_text(key: str, one: MetricDifference) -> str:
    if not math.isfinite(one.high):
        return "too few clicks or groups"
    return f"{one.difference:+.{_digits(key)}f} ± {one.high - one.difference:.{_digits(key)}f}"


def _finding_text(key: str, one: MetricDifference) -> str:
    return _NEARER[one.finding] if split_key(key)[0] == RATIO else one.finding
