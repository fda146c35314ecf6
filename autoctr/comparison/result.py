"""What `autoctr.compare` returns, and its tables as text for the terminal and the page."""

import math
from dataclasses import dataclass

from autoctr.bundle.bundle import Scored
from autoctr.bundle.notebook import html_table
from autoctr.comparison.differences import Differences, MetricDifference, Segment, name_of, split_key
from autoctr.comparison.gate import Requirement
from autoctr.metrics.scores import RATIO

Table = tuple[list[str], list[list[str]]]  # a header and rows


@dataclass(frozen=True)
class Comparison:
    """The new model against the other, on the rows that both scored."""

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
            + html_table(SEGMENTS_NOTE, *segments_table(self))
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
            one.finding,
        ]
        for key, one in found.metrics.items()
    ]
    return ["metric", "new", "other", "difference", "finding"], rows


def segments_table(found: Comparison) -> Table:
    keys = [key for key in ("logloss", "auc", "group_auc") if key in found.metrics]
    rows = []
    for value, count, own in found.segments:
        cells = [_difference_text(key, own[key]) if key in own else "–" for key in keys]
        ratios = [f"{one:.3f}" for one in own[RATIO][:2]] if RATIO in own else ["–", "–"]
        findings = {own[key].finding for key in ("logloss", "auc") if key in own} - {"unclear"}
        finding = "mixed" if len(findings) > 1 else next(iter(findings), "unclear")
        rows.append([value, f"{count:,}", *cells, *ratios, finding if own else "one class"])
    return [found.by or "", "rows", *map(name_of, keys), "P/O new", "P/O other", "finding"], rows


SEGMENTS_NOTE = (
    "Differences by segment, worst first. P/O is predicted over observed clicks. Among equally good models, "
    "up to one segment in 20 looks worse by chance."
)


def _digits(key: str) -> int:
    return 3 if split_key(key)[0] == RATIO else 4


def _difference_text(key: str, one: MetricDifference) -> str:
    margin = f"{one.high - one.difference:.{_digits(key)}f}" if math.isfinite(one.high) else "∞"
    return f"{one.difference:+.{_digits(key)}f} ± {margin}"
